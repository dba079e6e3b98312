#include "backends/git/trees.h"

#include <assert.h>
#include <sys/stat.h>

#include "backends/git/bytes.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"

#define LIMIT_TREE_DEPTH 256
#define LIMIT_OPEN_TREE_BYTES (64L * 1024 * 1024) /* of those above a path */
#define BYTES_PER_LEAF 128

/* One tree. Its entries are sorted by name alone, which is not git's order. */
struct listing {
    struct git_leaf *items;
    size_t count;
    size_t capacity;
    struct buffer content;
    struct strv added_names;
};

static void listing_free(struct listing *listing)
{
    free(listing->items);
    buffer_free(&listing->content);
    strv_free(&listing->added_names);
}

#define cleanup_listing CLEANUP(listing_free)

static int listing_read(struct object_store *store, const struct object_id *id, struct listing *out)
{
    int r = id->size > 0 ? object_read_as(store, id, OBJECT_TREE, &out->content) : 0;
    size_t id_size = object_store_id_size(store);
    for (struct byte_reader reader = BYTE_READER(out->content.data, out->content.size); r == 0 && reader.left > 0;) {
        const char *text = bytes_take_string(&reader);
        const uint8_t *bytes = bytes_take(&reader, id_size);
        char *end = NULL;
        unsigned mode = bytes ? (unsigned)strtoul(text, &end, 8) : 0;
        if (mode == 0 || end[0] != ' ' || !end[1])
            return -EBADMSG;
        ARRAY_APPEND(out, (struct git_leaf){end + 1, mode, id_from_bytes(bytes, id_size)});
    }
    path_table_sort(out->items, out->count, sizeof(*out->items));
    /* Of two entries with one name, a reader might take either. */
    for (size_t i = 1; i < out->count; i++)
        if (strcmp(out->items[i - 1].path, out->items[i].path) == 0)
            return -EBADMSG;
    return r;
}

struct comparison {
    struct object_store *store;
    tree_difference_fn *visit;
    void *context;
    size_t open_bytes;
};

static struct git_leaf part_of(const struct git_leaf *leaf, const char *path, bool wants_tree)
{
    return leaf && S_ISDIR(leaf->mode) == wants_tree ? (struct git_leaf){path, leaf->mode, leaf->id}
                                                     : (struct git_leaf){path};
}

/* NOLINTBEGIN(misc-no-recursion): LIMIT_TREE_DEPTH bounds it */
static int compare(const struct comparison *comparison, const struct git_leaf *old, const struct git_leaf *new,
                   int depth);

/* One of the two may be NULL. */
static int compare_entries(const struct comparison *comparison, const char *directory, const struct git_leaf *old,
                           const struct git_leaf *new, int depth)
{
    if (old && new && old->mode == new->mode && id_equal(&old->id, &new->id))
        return 0;
    assert(old || new);
    cleanup_free char *path = path_join(directory, old ? old->path : new->path);
    const struct git_leaf files[] = {part_of(old, path, false), part_of(new, path, false)};
    const struct git_leaf trees[] = {part_of(old, path, true), part_of(new, path, true)};
    int r = object_store_spend(comparison->store, strlen(path) + BYTES_PER_LEAF);
    if (r == 0 && (files[0].mode || files[1].mode))
        r = comparison->visit(comparison->context, &files[0], &files[1]);
    return r < 0 || (!trees[0].mode && !trees[1].mode) ? r : compare(comparison, &trees[0], &trees[1], depth + 1);
}

static int compare(const struct comparison *comparison, const struct git_leaf *old, const struct git_leaf *new,
                   int depth)
{
    cleanup_listing struct listing before = {0};
    cleanup_listing struct listing after = {0};
    int r = depth > LIMIT_TREE_DEPTH ? -ELOOP : listing_read(comparison->store, &old->id, &before);
    if (r == 0)
        r = listing_read(comparison->store, &new->id, &after);
    struct comparison inner = *comparison;
    inner.open_bytes += before.content.size + after.content.size;
    if (inner.open_bytes > LIMIT_OPEN_TREE_BYTES)
        return -E2BIG;
    for (size_t b = 0, a = 0; r == 0 && (b < before.count || a < after.count);) {
        int order = b == before.count ? 1 : a == after.count ? -1 : strcmp(before.items[b].path, after.items[a].path);
        r = compare_entries(&inner, old->path, order <= 0 ? &before.items[b] : NULL,
                            order >= 0 ? &after.items[a] : NULL, depth);
        b += order <= 0;
        a += order >= 0;
    }
    return r;
}
/* NOLINTEND(misc-no-recursion) */

int trees_compare(struct object_store *store, const struct object_id *old, const struct object_id *new,
                  tree_difference_fn *visit, void *context)
{
    if (id_equal(old, new))
        return 0;
    return compare(&(struct comparison){store, visit, context}, &(struct git_leaf){"", .id = *old},
                   &(struct git_leaf){"", .id = *new}, 0);
}

int trees_find(struct object_store *store, const struct object_id *root, const char *path, struct git_leaf *ret)
{
    *ret = (struct git_leaf){path, GIT_MODE_TREE, *root};
    for (const char *rest = path; rest && ret->mode && ret->mode != GIT_MODE_SUBMODULE; rest = path_after_first(rest)) {
        cleanup_listing struct listing listing = {0};
        cleanup_free char *name = xmemdup(rest, strcspn(rest, "/"));
        int r = S_ISDIR(ret->mode) ? listing_read(store, &ret->id, &listing) : 0;
        if (r < 0)
            return r;
        const struct git_leaf *found = path_table_find(listing.items, listing.count, sizeof(*listing.items), name);
        *ret = found ? (struct git_leaf){path, found->mode, found->id} : (struct git_leaf){path};
    }
    return 0;
}

/* A tree sorts as if its name ended in a slash. */
static int compare_as_git_does(const void *left, const void *right)
{
    const struct git_leaf *sides[] = {left, right};
    size_t common = MIN(strlen(sides[0]->path), strlen(sides[1]->path));
    int next[2];
    for (size_t i = 0; i < 2; i++)
        next[i] = (unsigned char)sides[i]->path[common] ?: S_ISDIR(sides[i]->mode) ? '/' : 0;
    return memcmp(sides[0]->path, sides[1]->path, common) ?: next[0] - next[1];
}

static void listing_write(struct listing *listing, size_t id_size, struct buffer *out)
{
    if (listing->count > 1)
        qsort(listing->items, listing->count, sizeof(*listing->items), compare_as_git_does);
    for (size_t i = 0; i < listing->count; i++) {
        if (!listing->items[i].mode)
            continue;
        buffer_printf(out, "%o %s%c", listing->items[i].mode, listing->items[i].path, '\0');
        buffer_append(out, listing->items[i].id.bytes, id_size);
    }
}

struct editing {
    struct object_store *store;
    struct git_writes *out;
};

/* The entry of this name, which is made if the first `sorted` entries lack it. */
static struct git_leaf *listing_entry(struct listing *listing, size_t sorted, const char *name, size_t length)
{
    cleanup_free char *copy = xmemdup(name, length);
    struct git_leaf *found = path_table_find(listing->items, sorted, sizeof(*listing->items), copy);
    if (found)
        return found;
    struct git_leaf *added = ARRAY_APPEND(listing, (struct git_leaf){copy});
    strv_take(&listing->added_names, TAKE_PTR(copy));
    return added;
}

/* The edits all begin with the directory's path, which is `skip` bytes long. A tree that ends up empty becomes none.
 * NOLINTNEXTLINE(misc-no-recursion): LIMIT_TREE_DEPTH bounds it */
static int edit(const struct editing *editing, struct object_id *id, const struct git_leaf *edits, size_t count,
                size_t skip, int depth)
{
    cleanup_listing struct listing listing = {0};
    int r = depth > LIMIT_TREE_DEPTH ? -ELOOP : listing_read(editing->store, id, &listing);
    for (size_t first = 0, end, sorted = listing.count; r == 0 && first < count; first = end) {
        const char *name = edits[first].path + skip;
        size_t length = strcspn(name, "/");
        struct git_leaf *entry = listing_entry(&listing, sorted, name, length);
        struct git_leaf wanted = {entry->path, edits[first].mode, edits[first].id};
        end = first + 1;
        if (name[length]) {
            while (end < count && strncmp(edits[end].path + skip, name, length + 1) == 0)
                end++;
            wanted = part_of(entry, entry->path, true);
            r = edit(editing, &wanted.id, edits + first, end - first, skip + length + 1, depth + 1);
            wanted.mode = wanted.id.size > 0 ? GIT_MODE_TREE : 0;
        }
        /* Removing a file leaves a tree of that name alone, and the other way round. */
        if (wanted.mode || S_ISDIR(entry->mode) == (name[length] != '\0'))
            *entry = wanted;
    }
    cleanup_buffer struct buffer content = {0};
    listing_write(&listing, object_store_id_size(editing->store), &content);
    bool is_needed = r == 0 && (content.size > 0 || depth == 0);
    *id = is_needed ? object_add(editing->store, OBJECT_TREE, &content, editing->out) : (struct object_id){0};
    return r;
}

int trees_edit(struct object_store *store, const struct object_id *root, const struct git_leaf *edits, size_t count,
               struct git_writes *out, struct object_id *ret)
{
    *ret = *root;
    return edit(&(struct editing){store, out}, ret, edits, count, 0, 0);
}
