#include "backends/modes/copy/manifest.h"

#include <string.h>

#include "backends/layers/fs/files.h"
#include "protocol/base/io.h"
#include "protocol/base/record.h"

#define MANIFEST_VERSION 1
#define LIMIT_MANIFEST_BYTES (2L * 1024 * 1024 * 1024)

static const struct node absent;

static int visit(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd;
    scan_add(context, path, (struct sighting){.node = node_from_stat(status)});
    return 0;
}

int manifest_take(int root_fd, bool owned, struct scan *out, struct error *err)
{
    int r = walk_tree(&(struct walk){root_fd, owned, visit, owned ? NULL : walk_past_closed, out}, "");
    if (r < 0)
        return error_set(err, r, "cannot walk the workspace's tree");
    scan_sort(out);
    return 0;
}

int manifest_load(int dir_fd, const char *name, struct scan *out, struct error *err)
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
        struct sighting sighting = {0};
        record.failed |= !path || size != sizeof(sighting.node);
        if (record.failed)
            break;
        memcpy(&sighting.node, bytes, size);
        scan_add(out, path, sighting);
    }
    return record_end(&record) < 0 ? error_raise(err, ERROR_IO, "the workspace's file list is damaged") : 0;
}

int manifest_save(const struct scan *manifest, int dir_fd, const char *name, struct error *err)
{
    cleanup_buffer struct buffer content = {0};
    record_put_int(&content, MANIFEST_VERSION);
    for (size_t i = 0; i < manifest->count; i++) {
        record_put_string(&content, manifest->items[i].path);
        record_put_bytes(&content, &manifest->items[i].node, sizeof(struct node));
    }
    int r = file_replace(dir_fd, name, &content, false);
    return r < 0 ? error_set(err, r, "cannot write the workspace's file list") : 0;
}

static const struct sighting *peek(const struct manifest_pair *pair, size_t side)
{
    return pair->next[side] < pair->sides[side]->count ? &pair->sides[side]->items[pair->next[side]] : NULL;
}

bool manifest_pair_next(struct manifest_pair *pair)
{
    const struct sighting *before = peek(pair, 0);
    const struct sighting *after = peek(pair, 1);
    int order = before && after ? strcmp(before->path, after->path) : 0;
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
