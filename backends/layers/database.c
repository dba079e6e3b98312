#include "backends/layers/database.h"

#include "protocol/base/alloc.h"

#define SMALLEST_PAGE_BYTES 512

static const char header[] = "SQLite format 3";
static const char *const suffixes[DATABASE_MEMBER_COUNT] = {
    [DATABASE_MAIN] = "", [DATABASE_WAL] = "-wal", [DATABASE_JOURNAL] = "-journal", [DATABASE_SHM] = "-shm"};

/* The length of `path` without a companion's suffix, or 0 if it has none. */
static size_t stem_length(const char *path)
{
    const char *name = path_name(path);
    const char *dash = strrchr(name, '-');
    for (size_t i = DATABASE_WAL; dash && dash > name && i < DATABASE_MEMBER_COUNT; i++)
        if (strcmp(dash, suffixes[i]) == 0)
            return (size_t)(dash - path);
    return 0;
}

bool database_has_companion_name(const char *path)
{
    return stem_length(path) > 0;
}

bool database_has_fitting_size(const struct node *node)
{
    return S_ISREG(node->mode) && node->size > 0 && node->size % SMALLEST_PAGE_BYTES == 0;
}

static bool has_header(int root_fd, const char *path, const struct node *node, bool owned)
{
    if (!database_has_fitting_size(node))
        return false;
    char start[sizeof(header)];
    cleanup_fd int fd = node_open(root_fd, path, node, owned);
    return fd >= 0 && pread_exact(fd, start, sizeof(start), 0) == 0 && memcmp(start, header, sizeof(header)) == 0;
}

static bool is_database(const struct tree *tree, const char *path)
{
    struct item item = tree_find(tree, 0, path);
    if (item.entry && has_header(layer_files(item.layer), path, &item.entry->staged, true))
        return true;
    struct node node = node_at(tree->host_fd, path);
    if (has_header(tree->host_fd, path, &node, false))
        return true;
    return tree->is_snapshot && owned_stat(tree->origin_fd, path, &node) == 0 &&
           has_header(tree->origin_fd, path, &node, true);
}

static bool add_unit(const struct tree *tree, const char *path, size_t length, struct strv *members)
{
    cleanup_free char *database = xmemdup(path, length);
    if (length == 0 || !is_database(tree, database))
        return false;
    for (size_t i = 0; i < DATABASE_MEMBER_COUNT; i++)
        strv_take(members, xasprintf("%s%s", database, suffixes[i]));
    return true;
}

bool database_find_unit(const struct tree *tree, const char *path, struct strv *out_members)
{
    return add_unit(tree, path, stem_length(path), out_members) || add_unit(tree, path, strlen(path), out_members);
}

bool database_is_changed(const struct tree *tree, const struct strv *members)
{
    for (size_t i = 0; i < DATABASE_SHM; i++) {
        const struct entry *entry = tree_find(tree, 0, members->items[i]).entry;
        if (entry && entry_is_change(entry) && (i == DATABASE_MAIN || entry->base.size > 0 || entry->staged.size > 0))
            return true;
    }
    return false;
}
