#include "backends/stage/masks/git_quiet.h"

#include <fcntl.h>
#include <git2.h>
#include <sys/stat.h>

#include "backends/stage/masks/git_tracking.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

/* Says whether an entry should carry the mark. */
typedef bool mark_rule(const git_index_entry *entry, void *context);

static void index_release(git_index **index)
{
    git_index_free(*index);
}

/* NULL for anything but a regular file that libgit2 can read as an index. */
static git_index *index_open_at(int dir_fd, const char *name, struct stat *ret_status)
{
    if (fstatat(dir_fd, name, ret_status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(ret_status->st_mode) ||
        ret_status->st_size > LIMIT_GIT_INDEX_BYTES)
        return NULL;
    cleanup_free char *path = xasprintf("/proc/self/fd/%d/%s", dir_fd, name);
    git_index *index = NULL;
    return git_index_open(&index, path) < 0 ? NULL : index;
}

static bool is_marked(const git_index_entry *entry)
{
    return entry->flags & GIT_INDEX_ENTRY_VALID;
}

static int index_rewrite(int dir_fd, const char *name, mark_rule *rule, void *context)
{
    struct stat status;
    CLEANUP(index_release) git_index *index = index_open_at(dir_fd, name, &status);
    bool changed = false;
    for (size_t i = 0; index && i < git_index_entrycount(index); i++) {
        git_index_entry entry = *git_index_get_byindex(index, i);
        if (rule(&entry, context) == is_marked(&entry))
            continue;
        entry.flags ^= GIT_INDEX_ENTRY_VALID;
        if (git_index_add(index, &entry) < 0)
            return -EIO;
        changed = true;
    }
    if (!changed)
        return 0;
    if (git_index_write(index) < 0)
        return -EIO;
    /* git trusts no cached status that is as new as its index, so the time must stay. */
    const struct timespec times[] = {status.st_atim, status.st_mtim};
    return fchmodat(dir_fd, name, status.st_mode & 0777, 0) < 0 ||
                   utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0
               ? -errno
               : 0;
}

static int copy_parents(int source_fd, int tree_fd, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        cleanup_free char *directory = xmemdup(path, (size_t)(slash - path));
        const char *name = NULL;
        cleanup_fd int parent_fd = open_parent_beneath(tree_fd, directory, &name);
        struct stat status;
        if (parent_fd < 0)
            return parent_fd;
        if (fstatat(source_fd, directory, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            (mkdirat(parent_fd, name, status.st_mode & 0777) < 0 && errno != EEXIST))
            return -errno;
    }
    return 0;
}

static int copy_if_missing(int source_fd, int tree_fd, const char *path)
{
    cleanup_fd int present_fd = open_beneath(tree_fd, path, O_PATH | O_NOFOLLOW, 0);
    if (present_fd != -ENOENT)
        return 0;
    struct stat status;
    cleanup_fd int from_fd = open_beneath(source_fd, path, O_RDONLY, 0);
    if (from_fd < 0 || fstat(from_fd, &status) < 0)
        return from_fd < 0 ? from_fd : -errno;
    cleanup_buffer struct buffer content = {0};
    int r = read_all(from_fd, LIMIT_GIT_INDEX_BYTES, &content);
    if (r == 0)
        r = copy_parents(source_fd, tree_fd, path);
    cleanup_fd int fd = r < 0 ? r : open_beneath(tree_fd, path, O_WRONLY | O_CREAT | O_EXCL, status.st_mode & 0777);
    r = fd < 0 ? fd : write_all(fd, content.data, content.size);
    const struct timespec times[] = {status.st_atim, status.st_mtim};
    return r == 0 && futimens(fd, times) < 0 ? -errno : r;
}

struct work_tree {
    const struct mask_set *set;
    const char *top;
};

static bool is_concealed(const struct mask_set *set, const char *path)
{
    const struct mask *mask = mask_set_find(set, path);
    return mask && mask->mode != MASK_READONLY;
}

static bool mark_if_masked(const git_index_entry *entry, void *context)
{
    const struct work_tree *tree = context;
    cleanup_free char *path = xasprintf("%s%s%s", tree->top, tree->top[0] ? "/" : "", entry->path);
    return is_marked(entry) || is_concealed(tree->set, path);
}

int git_quiet_mark(const struct mask_set *set, int source_fd, int tree_fd, struct error *err)
{
    for (size_t i = 0; i < set->git_indexes.count; i++) {
        const char *path = set->git_indexes.items[i];
        if (is_concealed(set, path))
            continue;
        int r = copy_if_missing(source_fd, tree_fd, path);
        const char *name = NULL;
        cleanup_fd int dir_fd = r < 0 ? r : open_parent_beneath(tree_fd, path, &name);
        r = dir_fd < 0 ? dir_fd
                       : index_rewrite(dir_fd, name, mark_if_masked, &(struct work_tree){set, set->git_tops.items[i]});
        if (r < 0)
            return error_set(err, r, "cannot tell %s of the masked files", path);
    }
    return 0;
}

/* The source's own index, which is read only if a mark turns up. */
struct original {
    int source_fd;
    const char *path;
    bool loaded;
    git_index *index;
};

static bool mark_as_in_original(const git_index_entry *entry, void *context)
{
    struct original *original = context;
    if (!is_marked(entry))
        return false;
    if (!original->loaded) {
        const char *name = NULL;
        cleanup_fd int dir_fd = open_parent_beneath(original->source_fd, original->path, &name);
        original->index = dir_fd < 0 ? NULL : index_open_at(dir_fd, name, &(struct stat){0});
        original->loaded = true;
    }
    const git_index_entry *own = original->index ? git_index_get_bypath(original->index, entry->path, 0) : NULL;
    return own && is_marked(own);
}

int git_quiet_unmark(int source_fd, const char *path, int dir_fd, const char *name, struct error *err)
{
    const char *slash = strrchr(path, '/');
    if (!slash || !string_equal(slash, "/index") || !(string_starts_with(path, ".git/") || strstr(path, "/.git/")))
        return 0;
    struct original original = {.source_fd = source_fd, .path = path};
    int r = index_rewrite(dir_fd, name, mark_as_in_original, &original);
    git_index_free(original.index);
    return r < 0 ? error_set(err, r, "cannot prepare %s", path) : 0;
}
