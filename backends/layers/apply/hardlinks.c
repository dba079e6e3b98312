#include "backends/layers/apply/hardlinks.h"

#include "protocol/base/alloc.h"

static int compare_hardlinks(const void *left, const void *right)
{
    const struct node *a = &((const struct hardlink *)left)->staged;
    const struct node *b = &((const struct hardlink *)right)->staged;
    const int64_t keys[2][3] = {{(int64_t)a->inode, a->size, a->mtime_ns}, {(int64_t)b->inode, b->size, b->mtime_ns}};
    return memcmp(keys[0], keys[1], sizeof(keys[0]));
}

struct hardlink *hardlinks_find(const struct hardlinks *hardlinks, const struct node *staged)
{
    if (!(staged->flags & NODE_LINKED) || hardlinks->count == 0)
        return NULL;
    return bsearch(&(struct hardlink){*staged}, hardlinks->items, hardlinks->count, sizeof(struct hardlink),
                   compare_hardlinks);
}

void hardlink_set(struct hardlink *hardlink, const char *path, const struct node *written)
{
    free(hardlink->path);
    hardlink->path = xstrdup(path);
    hardlink->written = *written;
}

void hardlinks_gather(const struct tree *tree, struct hardlinks *out)
{
    TREE_EACH (item, tree) {
        if (!(item.entry->staged.flags & NODE_LINKED))
            continue;
        ARRAY_APPEND(out, (struct hardlink){item.entry->staged});
    }
    if (out->count == 0)
        return;
    /* A search for one file always ends at the same of its equal items. */
    qsort(out->items, out->count, sizeof(*out->items), compare_hardlinks);

    cleanup_cursor struct cursor cursor = CURSOR_AT(tree->host_fd);
    TREE_EACH (item, tree) {
        struct hardlink *hardlink = hardlinks_find(out, &item.entry->staged);
        if (hardlink && !hardlink->eldest && S_ISREG(item.entry->base.mode))
            hardlink->eldest = item.path;
        struct node host;
        if (hardlink && !entry_is_change(item.entry) && !tree_withholds(tree, item.path, item.entry) &&
            cursor_stat(&cursor, item.path, &host) == 0 &&
            content_is_same(&item.entry->base, tree->host_fd, item.path, &host, false)) {
            (void)node_digest_at(tree->host_fd, item.path, &host, false);
            hardlink_set(hardlink, item.path, &host);
        }
    }
}

bool hardlink_link(const struct hardlink *hardlink, int root_fd, mode_t mode, int dir_fd, const char *name,
                   struct node *ret)
{
    if (!hardlink || !hardlink->path || hardlink->written.mode != mode ||
        file_link(root_fd, hardlink->path, false, dir_fd, name) < 0)
        return false;
    *ret = hardlink->written;
    return true;
}

void hardlinks_free(struct hardlinks *hardlinks)
{
    for (size_t i = 0; i < hardlinks->count; i++)
        free(hardlinks->items[i].path);
    free(hardlinks->items);
    *hardlinks = (struct hardlinks){0};
}
