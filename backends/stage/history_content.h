/* The content that a path had at some step. The history keeps it before a command can overwrite it; until then, and for
 * files that are too large, it is found only while a layer or the host still has it. Runs as the caller. */
#pragma once

#include "backends/stage/history_log.h"
#include "backends/stage/stage.h"

#define LIMIT_STEP_FILE_BYTES LIMIT_MERGE_BYTES
#define LIMIT_STEP_BYTES (128L * 1024 * 1024) /* the smallest files are kept first */

/* Reads the staged side of `entry` into the empty `out`: -ENODATA if it is nowhere, -EFBIG beyond `limit`. `history`
 * may be NULL. */
int content_read(const struct history *history, const struct tree *tree, const char *path, const struct entry *entry,
                 size_t limit, struct buffer *out);

/* An entry whose staged side is the base of this one. */
static inline struct entry entry_of_base(const struct entry *entry)
{
    return (struct entry){entry->base, entry->base, .saved_at = NOT_SAVED};
}

/* Versions that are to be kept. Zero-initialised is empty. */
struct wanted_contents {
    struct wanted_content {
        const struct tree *tree;
        const char *path; /* borrowed */
        struct entry entry;
    } * items;
    size_t count;
    size_t capacity;
};

void contents_want(struct wanted_contents *wanted, const struct tree *tree, const char *path,
                   const struct entry *entry);
/* Adds those that `known` lacks, and that can still be read. With `from`, they are looked for there too. Uses `wanted`
 * up. */
void contents_keep(struct wanted_contents *wanted, const struct history *known, const struct history *from,
                   int64_t budget, struct history_writer *writer);
