#include "backends/changes/twins.h"

#include <fcntl.h>

#include "backends/changes/record.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"

static int compare_twins(const void *left, const void *right)
{
    const struct node *a = &((const struct twin *)left)->staged;
    const struct node *b = &((const struct twin *)right)->staged;
    const int64_t keys[2][3] = {{(int64_t)a->inode, a->size, a->mtime_ns}, {(int64_t)b->inode, b->size, b->mtime_ns}};
    return memcmp(keys[0], keys[1], sizeof(keys[0]));
}

struct twin *twins_find(const struct twins *twins, const struct node *staged)
{
    if (!(staged->flags & NODE_LINKED) || twins->count == 0)
        return NULL;
    return bsearch(&(struct twin){*staged}, twins->items, twins->count, sizeof(struct twin), compare_twins);
}

void twin_set(struct twin *twin, const char *path, const struct node *written)
{
    free(twin->path);
    twin->path = xstrdup(path);
    twin->written = *written;
}

void twins_gather(const struct tree *tree, struct twins *out)
{
    struct tree_pass pass = tree_pass_from(tree, 0, tree->layer_count, "");
    for (struct item item; tree_pass_next(&pass, &item);) {
        if (!(item.entry->staged.flags & NODE_LINKED))
            continue;
        out->items = array_reserve(out->items, &out->capacity, out->count + 1, sizeof(*out->items));
        out->items[out->count++] = (struct twin){item.entry->staged};
    }
    if (out->count == 0)
        return;
    /* A search for one file always ends at the same of its equal items. */
    qsort(out->items, out->count, sizeof(*out->items), compare_twins);

    cleanup_cursor struct cursor cursor = CURSOR_AT(tree->host_fd);
    pass = tree_pass_from(tree, 0, tree->layer_count, "");
    for (struct item item; tree_pass_next(&pass, &item);) {
        struct twin *twin = entry_is_change(item.entry) ? NULL : twins_find(out, &item.entry->staged);
        struct node host;
        if (twin && !tree_withholds(tree, item.path, item.entry) && cursor_stat(&cursor, item.path, &host) == 0 &&
            content_is_same(&item.entry->base, tree->host_fd, item.path, &host, false)) {
            (void)node_digest_at(tree->host_fd, item.path, &host, false);
            twin_set(twin, item.path, &host);
        }
    }
}

bool twin_link(const struct twin *twin, int root_fd, mode_t mode, int dir_fd, const char *name, struct node *ret)
{
    if (!twin || !twin->path || twin->written.mode != mode)
        return false;
    cleanup_fd int fd = open_beneath(root_fd, twin->path, O_PATH | O_NOFOLLOW, 0);
    if (fd < 0 || fd_link(fd, dir_fd, name) < 0)
        return false;
    *ret = twin->written;
    return true;
}

void twins_free(struct twins *twins)
{
    for (size_t i = 0; i < twins->count; i++)
        free(twins->items[i].path);
    free(twins->items);
    *twins = (struct twins){0};
}
