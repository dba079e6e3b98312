#include "backends/masks/source_tree.h"

#include <fcntl.h>

#include "backends/sys/beneath.h"
#include "backends/sys/file_access.h"
#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

struct walk {
    struct source_tree *tree;
    int source_fd;
    gid_t own_group;
    struct buffer path;
    bool changed;
    struct error *err;
};

/* What one reading of a directory found. */
struct reading {
    struct walk *walk;
    int fd;
    const struct ruling *ruling;
    struct tree_directory fresh;
    size_t capacity; /* of its entries */
};

size_t path_push(struct buffer *path, const char *name)
{
    size_t before = path->size;
    if (before > 0)
        buffer_append_byte(path, '/');
    buffer_append_string(path, name);
    return before;
}

static int compare_inodes(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void inode_set_sort(struct inode_set *set)
{
    if (set->count > 1)
        qsort(set->items, set->count, sizeof(uint64_t), compare_inodes);
}

const uint64_t *inode_set_find(const struct inode_set *set, uint64_t inode)
{
    return set->count > 0 ? bsearch(&inode, set->items, set->count, sizeof(inode), compare_inodes) : NULL;
}

bool tree_directory_has_any(const struct tree_directory *directory, const struct inode_set *set)
{
    for (size_t i = 0; set->count > 0 && i < directory->plain.count; i++)
        if (inode_set_find(set, directory->plain.items[i]))
            return true;
    return false;
}

static void directory_clear(struct source_tree *tree, struct tree_directory *directory)
{
    for (size_t i = 0; i < directory->entry_count; i++) {
        struct tree_entry *entry = &directory->entries[i];
        if (entry->directory)
            directory_clear(tree, entry->directory);
        free(entry->directory);
        free(entry->name);
    }
    tree->size -= directory->entry_count;
    tree->other_group_count -= directory->in_other_group != NULL;
    free(directory->in_other_group);
    lease_drop(tree->watcher, &directory->lease);
    free(directory->entries);
    free(directory->plain.items);
    *directory = (struct tree_directory){0};
}

static void note_group(struct reading *reading, const char *name)
{
    struct stat status;
    if (reading->fresh.in_other_group || fstatat(reading->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        status.st_gid == reading->walk->own_group || status.st_uid != geteuid() || !is_own_group(status.st_gid))
        return;
    reading->fresh.in_other_group = xstrdup(name);
    reading->walk->tree->other_group_count++;
}

static int reading_add(void *context, const struct listed_entry *item)
{
    struct reading *reading = context;
    struct walk *walk = reading->walk;
    struct tree_directory *fresh = &reading->fresh;
    const char *name = item->name;
    int type = listed_entry_type(reading->fd, item);
    if (type <= 0)
        return type;
    struct tree_entry entry = {.inode = inode_key(fresh->device, item->inode), .type = (mode_t)type};
    fresh->has_git |= name[0] == '.' && string_equal(name, ".git");

    size_t before = path_push(&walk->path, name);
    entry.ruling = mask_rules_judge(walk->tree->rules, reading->ruling, walk->path.data, S_ISDIR(entry.type));
    buffer_truncate(&walk->path, before);
    if (walk->tree->notes_groups && entry.ruling.origin == ORIGIN_NONE)
        note_group(reading, name);

    /* Inside a concealed directory even an unmasked entry matters: it keeps the directory from going as a whole. */
    if (!S_ISDIR(entry.type) && entry.ruling.origin == ORIGIN_NONE && reading->ruling->origin == ORIGIN_NONE &&
        entry.ruling.readonly == reading->ruling->readonly) {
        if (S_ISREG(entry.type) && !entry.ruling.unmasked)
            ARRAY_APPEND(&fresh->plain, entry.inode);
        return 0;
    }
    if (walk->tree->size == LIMIT_SOURCE_ENTRIES)
        return -E2BIG;
    walk->tree->size++;
    entry.name = xstrdup(name);
    fresh->entries = array_reserve(fresh->entries, &reading->capacity, fresh->entry_count + 1, sizeof(entry));
    fresh->entries[fresh->entry_count++] = entry;
    return 0;
}

/* Replaces what `directory` knew with `fresh`, keeping the subtrees that are still the same directories. */
static void directory_adopt(struct walk *walk, struct tree_directory *directory, struct tree_directory *fresh)
{
    const struct inode_set *secrets = &walk->tree->secrets;
    walk->changed |= fresh->mode != directory->mode || fresh->device != directory->device ||
                     fresh->entry_count != directory->entry_count || fresh->has_git != directory->has_git ||
                     tree_directory_has_any(directory, secrets) || tree_directory_has_any(fresh, secrets);
    path_table_sort(fresh->entries, fresh->entry_count, sizeof(struct tree_entry));
    for (size_t i = 0; i < fresh->entry_count; i++) {
        struct tree_entry *entry = &fresh->entries[i];
        struct tree_entry *old = path_table_find(directory->entries, directory->entry_count, sizeof(*old), entry->name);
        if (old && old->inode == entry->inode && old->type == entry->type)
            entry->directory = TAKE_PTR(old->directory);
        else
            walk->changed = true;
    }
    directory_clear(walk->tree, directory);
    *directory = *fresh;
}

/* A command has our rights and no more, so it gets into a directory only by searching it or by changing its mode. */
static bool command_could_enter(const struct walk *walk)
{
    struct stat status;
    cleanup_fd int fd = open_beneath(walk->source_fd, buffer_string(&walk->path), O_HANDLE | O_DIRECTORY, 0);
    if (fd < 0 || fstat(fd, &status) < 0)
        return true;
    return status.st_uid == geteuid() || faccessat(fd, ".", X_OK, 0) == 0;
}

static void directory_give_up(struct walk *walk, struct tree_directory *directory, bool unknown)
{
    walk->changed |= directory->mode != 0 || directory->unknown != unknown;
    directory_clear(walk->tree, directory);
    directory->unknown = unknown;
}

static int directory_reread(struct walk *walk, struct tree_directory *directory, const struct ruling *ruling)
{
    cleanup_fd int fd = open_beneath(walk->source_fd, buffer_string(&walk->path), O_RDONLY | O_DIRECTORY, 0);
    bool is_gone = fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP;
    if (walk->path.size > 0 && (is_gone || fd == -EACCES)) {
        directory_give_up(walk, directory, !is_gone && command_could_enter(walk));
        return 0;
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;

    struct reading reading = {walk, fd, ruling, {directory->lease, status.st_dev, status.st_mode}};
    directory->lease = (struct lease){0};
    lease_take(walk->tree->watcher, &reading.fresh.lease, fd, &status);
    int r = directory_each(fd, reading_add, &reading);
    directory_adopt(walk, directory, &reading.fresh);
    return r;
}

static int report_failure(const struct walk *walk, int code)
{
    if (code == -E2BIG)
        return error_raise(walk->err, ERROR_LIMIT_EXCEEDED, "the source has more than %d directories and masked files",
                           LIMIT_SOURCE_ENTRIES);
    return error_set(walk->err, code, "cannot look for secrets in ./%s", buffer_string(&walk->path));
}

static int directory_refresh(struct walk *walk, struct tree_directory *directory, const struct ruling *ruling,
                             int depth)
{
    if (depth > LIMIT_SOURCE_DEPTH) {
        directory_give_up(walk, directory, true);
        return 0;
    }
    if (!lease_is_valid(walk->tree->watcher, &directory->lease)) {
        int r = directory_reread(walk, directory, ruling);
        if (r < 0)
            return report_failure(walk, r);
        /* One that could not be opened is tried again when its parent reports a change. */
        walk->tree->fully_watched &= directory->lease.watch || directory->mode == 0;
    }

    for (size_t i = 0; i < directory->entry_count; i++) {
        struct tree_entry *entry = &directory->entries[i];
        if (!S_ISDIR(entry->type))
            continue;
        size_t before = path_push(&walk->path, entry->name);
        if (!entry->directory && mask_rules_descend(walk->tree->rules, &entry->ruling, walk->path.data))
            entry->directory = xcalloc(1, sizeof(*directory));
        int r = entry->directory ? directory_refresh(walk, entry->directory, &entry->ruling, depth + 1) : 0;
        if (r < 0)
            return r;
        buffer_truncate(&walk->path, before);
    }
    return 0;
}

int source_tree_refresh(struct source_tree *tree, int source_fd, struct error *err)
{
    struct walk walk = {.tree = tree, .source_fd = source_fd, .own_group = getegid(), .err = err};
    tree->fully_watched = true;
    int r = directory_refresh(&walk, &tree->root, &(struct ruling){0}, 0);
    buffer_free(&walk.path);
    return r < 0 ? r : walk.changed;
}

static char *find_other_group(const struct tree_directory *directory)
{
    if (directory->in_other_group)
        return xstrdup(directory->in_other_group);
    for (size_t i = 0; i < directory->entry_count; i++) {
        const struct tree_entry *entry = &directory->entries[i];
        cleanup_free char *inner = entry->directory ? find_other_group(entry->directory) : NULL;
        if (inner)
            return path_join(entry->name, inner);
    }
    return NULL;
}

char *source_tree_find_other_group(const struct source_tree *tree)
{
    return tree->other_group_count > 0 ? find_other_group(&tree->root) : NULL;
}

void source_tree_free(struct source_tree *tree)
{
    directory_clear(tree, &tree->root);
    free(tree->secrets.items);
    watcher_free(tree->watcher);
    mask_rules_free(tree->rules);
    *tree = (struct source_tree){0};
}
