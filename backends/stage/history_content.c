#include "backends/stage/history_content.h"

#include "backends/sys/disk_space.h"
#include "protocol/base/alloc.h"

/* Whether the file that was `found` is the version, going by its content where the version has a digest. */
static bool read_if_same(int root_fd, bool owned, const char *path, const struct node *version, struct buffer *out)
{
    cleanup_fd int fd = node_open(root_fd, path, version, owned);
    struct node found;
    if (fd < 0 || node_stat(fd, "", &found) < 0 || !node_may_equal(&found, version) ||
        found.size > 2 * version->size + 4096 ||
        (!(version->flags & NODE_DIGEST) && found.mtime_ns != version->mtime_ns) ||
        node_read(fd, &found, SIZE_MAX, out) < 0)
        return false;
    found.flags |= version->flags & NODE_GIT_INDEX;
    if (version->flags & NODE_DIGEST)
        node_digest_content(&found, out);
    if (version->flags & NODE_DIGEST && !node_same_digest(&found, version))
        buffer_truncate(out, 0);
    return !(version->flags & NODE_DIGEST) || node_same_digest(&found, version);
}

int content_read(const struct history *history, const struct tree *tree, const char *path, const struct entry *entry,
                 size_t limit, struct buffer *out)
{
    const struct node *version = &entry->staged;
    if ((uint64_t)version->size > limit)
        return -EFBIG;
    if (version->size == 0 && S_ISREG(version->mode))
        return 0;
    const struct stored_content *stored = history ? history_find_content(history, entry) : NULL;
    if (stored && stored_content_is_whole(stored)) {
        buffer_append(out, stored->data, stored->size);
        return 0;
    }

    for (size_t i = 0; i < tree->layer_count; i++) {
        struct layer *layer = tree->layers[i];
        const struct entry *other = layer_find(layer, path);
        if (!other)
            continue;
        if (node_same_digest(&other->base, version) && layer_read_base(layer, other, out) == 0)
            return 0;
        struct node own = version->flags & NODE_DIGEST ? *version : other->staged;
        if (entries_have_same_content(entry, other) && read_if_same(layer_files(layer), true, path, &own, out))
            return 0;
    }
    bool is_found = read_if_same(tree->origin_fd, tree->is_snapshot, path, version, out) ||
                    (tree->is_snapshot && read_if_same(tree->host_fd, false, path, version, out));
    return is_found ? 0 : -ENODATA;
}

void contents_want(struct wanted_contents *wanted, const struct tree *tree, const char *path, const struct entry *entry)
{
    if (node_has_content(&entry->staged) && entry->staged.size > 0 && entry->staged.size <= LIMIT_STEP_FILE_BYTES &&
        !mask_set_find(&tree->masks, path))
        ARRAY_APPEND(wanted, (struct wanted_content){tree, path, *entry});
}

/* By size, and so that equal contents come together. */
static int compare_wanted(const void *left, const void *right)
{
    const struct entry *a = &((const struct wanted_content *)left)->entry;
    const struct entry *b = &((const struct wanted_content *)right)->entry;
    if (a->staged.size != b->staged.size)
        return a->staged.size < b->staged.size ? -1 : 1;
    if (a->staged.flags & b->staged.flags & NODE_DIGEST)
        return memcmp(&a->staged.digest, &b->staged.digest, sizeof(a->staged.digest));
    return (int)(a->staged.flags & NODE_DIGEST) - (int)(b->staged.flags & NODE_DIGEST)
               ?: (a->stamp > b->stamp) - (a->stamp < b->stamp);
}

void contents_keep(struct wanted_contents *wanted, const struct history *known, const struct history *from,
                   int64_t budget, struct history_writer *writer)
{
    if (wanted->count > 0) {
        /* The history never takes the room that runs need. */
        struct disk_space disk = disk_space_read(writer->fd, -1);
        budget = MIN(budget, (disk.free_bytes - disk.reserve_bytes) / 4);
        qsort(wanted->items, wanted->count, sizeof(*wanted->items), compare_wanted);
    }
    cleanup_buffer struct buffer content = {0};
    const struct wanted_content *last = NULL;
    for (const struct wanted_content *item = wanted->items; item < wanted->items + wanted->count; item++) {
        buffer_truncate(&content, 0);
        if ((last && compare_wanted(last, item) == 0) || history_find_content(known, &item->entry) ||
            content_read(from, item->tree, item->path, &item->entry, (size_t)MAX(budget, 0), &content) < 0)
            continue;
        history_add_content(writer, &item->entry.staged, item->entry.stamp, &content);
        budget -= (int64_t)content.size;
        last = item;
    }
    free(wanted->items);
    *wanted = (struct wanted_contents){0};
}
