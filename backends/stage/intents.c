#include "backends/stage/intents.h"

#include <fcntl.h>

#include "backends/sys/beneath.h"
#include "protocol/base/io.h"
#include "protocol/base/record.h"

#define INTENTS_FILE "intents"
#define LIMIT_INTENTS_BYTES (1024L * 1024 * 1024)

int intents_add(const struct stage *stage, int *fd, size_t tree, const char *path, const struct entry *entry,
                const char *temporary)
{
    if (*fd < 0)
        *fd = open_beneath(stage->dir_fd, INTENTS_FILE, O_WRONLY | O_CREAT | O_APPEND, 0600);
    cleanup_buffer struct buffer bytes = {0};
    record_put_int(&bytes, (int64_t)tree);
    record_put_string(&bytes, path);
    record_put_string(&bytes, temporary);
    record_put_bytes(&bytes, entry, sizeof(*entry));
    return *fd < 0 ? *fd : write_all(*fd, bytes.data, bytes.size);
}

void intents_clear(const struct stage *stage)
{
    unlinkat(stage->dir_fd, INTENTS_FILE, 0);
}

static bool is_borne_out(int files_fd, const char *path, const struct node *intended)
{
    struct node found;
    if (owned_stat(files_fd, path, &found) < 0)
        return false;
    if (!node_exists(intended))
        return !node_exists(&found) || S_ISCHR(found.mode);
    found.flags |= intended->flags & NODE_GIT_INDEX;
    if (!node_has_content(intended))
        return node_same_type(&found, intended);
    return node_may_equal(&found, intended) && node_digest_at(files_fd, path, &found, true) == 0 &&
           node_same_digest(&found, intended);
}

/* Returns false at the end, or at an intent that was cut short. */
static bool recover_one(struct stage *stage, struct record *record)
{
    size_t tree = (size_t)record_get_range(record, 0, (int64_t)stage->tree_count - 1);
    cleanup_free char *path = record_get_string(record);
    cleanup_free char *temporary = record_get_string(record);
    size_t size = 0;
    const char *bytes = record_get_bytes(record, &size);
    struct entry entry;
    if (record->failed || !path || size != sizeof(entry))
        return false;
    memcpy(&entry, bytes, size);

    struct layer *top = stage->trees[tree].layers[0];
    const char *name = NULL;
    cleanup_fd int parent = temporary ? open_parent_beneath(layer_files(top), temporary, &name) : -1;
    if (parent >= 0)
        unlinkat(parent, name, 0);
    if (is_borne_out(layer_files(top), path, &entry.staged))
        (void)layer_amend_one(top, path, &entry);
    return true;
}

int intents_recover(struct stage *stage, struct error *err)
{
    cleanup_buffer struct buffer bytes = {0};
    if (stage->ops->kind != STAGED_OVERLAY ||
        read_file_at(stage->dir_fd, INTENTS_FILE, LIMIT_INTENTS_BYTES, &bytes) < 0)
        return 0;
    struct record record = {.data = buffer_string(&bytes), .size = bytes.size};
    while (recover_one(stage, &record))
        continue;

    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++)
        r = layer_write(stage->trees[i].layers[0], false, err);
    if (r == 0)
        intents_clear(stage);
    return r;
}
