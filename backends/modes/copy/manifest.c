#include "backends/modes/copy/manifest.h"

#include <string.h>

#include "backends/layers/fs/files.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/record.h"

#define MANIFEST_VERSION 1
#define LIMIT_MANIFEST_BYTES (2L * 1024 * 1024 * 1024)

static const struct node absent;

void manifest_add(struct manifest *manifest, const char *path, const struct node *node)
{
    manifest->entries =
        array_reserve(manifest->entries, &manifest->capacity, manifest->count + 1, sizeof(*manifest->entries));
    manifest->entries[manifest->count++] = (struct manifest_entry){.path = xstrdup(path), .node = *node};
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct manifest_entry *)a)->path, ((const struct manifest_entry *)b)->path);
}

void manifest_sort(struct manifest *manifest)
{
    if (manifest->count > 1)
        qsort(manifest->entries, manifest->count, sizeof(*manifest->entries), compare_entries);
}

const struct node *manifest_find(const struct manifest *manifest, const char *path)
{
    const struct manifest_entry key = {.path = (char *)path};
    const struct manifest_entry *found =
        manifest->count ? bsearch(&key, manifest->entries, manifest->count, sizeof(key), compare_entries) : NULL;
    return found ? &found->node : NULL;
}

void manifest_free(struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++)
        free(manifest->entries[i].path);
    free(manifest->entries);
    *manifest = (struct manifest){0};
}

static int visit(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd;
    struct node node = node_from_stat(status);
    manifest_add(context, path, &node);
    return 0;
}

static int pass_over_closed(void *context, int fd, const char *path)
{
    (void)context;
    (void)path;
    return fd >= 0 || fd == -EACCES ? 0 : fd;
}

int manifest_take(int root_fd, bool owned, struct manifest *out, struct error *err)
{
    struct walk walk = {
        .root_fd = root_fd, .owned = owned, .visit = visit, .enter = owned ? NULL : pass_over_closed, .context = out};
    int r = walk_tree(&walk, "");
    if (r < 0)
        return error_set(err, r, "cannot walk the workspace's tree");
    manifest_sort(out);
    return 0;
}

int manifest_load(int dir_fd, const char *name, struct manifest *out, struct error *err)
{
    cleanup_buffer struct buffer content = {0};
    int r = read_file_at(dir_fd, name, LIMIT_MANIFEST_BYTES, &content);
    if (r < 0)
        return error_set(err, r, "cannot read the workspace's file list");
    struct record record = {.data = buffer_string(&content), .size = content.size};
    if (record_get_int(&record) > MANIFEST_VERSION)
        return error_raise(err, ERROR_UNAVAILABLE, "this workspace was made by a newer version of sandboxd");

    while (record.size > 0 && !record.failed) {
        cleanup_free char *path = record_get_string(&record);
        size_t size = 0;
        const char *bytes = record_get_bytes(&record, &size);
        struct node node;
        record.failed |= !path || size != sizeof(node);
        if (!record.failed)
            manifest_add(out, path, memcpy(&node, bytes, sizeof(node)));
    }
    return record_end(&record) < 0 ? error_raise(err, ERROR_IO, "the workspace's file list is damaged") : 0;
}

int manifest_save(const struct manifest *manifest, int dir_fd, const char *name, struct error *err)
{
    cleanup_buffer struct buffer content = {0};
    record_put_int(&content, MANIFEST_VERSION);
    for (size_t i = 0; i < manifest->count; i++) {
        record_put_string(&content, manifest->entries[i].path);
        record_put_bytes(&content, &manifest->entries[i].node, sizeof(struct node));
    }
    int r = file_replace(dir_fd, name, &content, false);
    return r < 0 ? error_set(err, r, "cannot write the workspace's file list") : 0;
}

static const struct manifest_entry *peek(const struct manifest_pair *pair, size_t side)
{
    return pair->next[side] < pair->sides[side]->count ? &pair->sides[side]->entries[pair->next[side]] : NULL;
}

bool manifest_pair_next(struct manifest_pair *pair)
{
    const struct manifest_entry *before = peek(pair, 0);
    const struct manifest_entry *after = peek(pair, 1);
    int order = before && after ? compare_entries(before, after) : 0;
    if (order > 0)
        before = NULL;
    if (order < 0)
        after = NULL;
    if (!before && !after)
        return false;

    pair->path = before ? before->path : after->path;
    pair->before = before ? &before->node : &absent;
    pair->after = after ? &after->node : &absent;
    pair->next[0] += before != NULL;
    pair->next[1] += after != NULL;
    return true;
}

bool manifest_pair_untouched(const struct manifest_pair *pair)
{
    if (!node_has_content(pair->before))
        return pair->before->mode == pair->after->mode;
    return node_untouched(pair->before, pair->after);
}
