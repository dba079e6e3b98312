#include "backends/layers/record/record.h"

#include <assert.h>

#include "backends/layers/fs/parallel.h"
#include "backends/layers/record/recorder.h"

/* A modified file takes five system calls, so a large scan is divided among threads. */
#define LEAST_SHARE_SIGHTINGS 1000

struct share {
    struct recorder recorder;
    size_t next; /* of the scan's sightings; after a failure, the one that failed */
    size_t end;
    int result;
};

static size_t count_shares(struct tree *tree, const struct scan *scan)
{
    if (tree->is_snapshot || scan->count < 2L * LEAST_SHARE_SIGHTINGS)
        return 1;
    /* A layer opens its files when they are first asked for, which threads must not race to do. */
    for (size_t i = 0; i < tree->layer_count; i++)
        if (layer_files(tree->layers[i]) < 0)
            return 1;
    return MIN(parallel_width(), scan->count / LEAST_SHARE_SIGHTINGS);
}

static void *record_share(void *argument)
{
    struct share *share = argument;
    for (; share->next < share->end; share->next++) {
        share->result = recorder_add(&share->recorder, &share->recorder.scan->items[share->next]);
        if (share->result < 0)
            break;
    }
    return NULL;
}

static void append_draft(struct index_draft *draft, const struct index_draft *more)
{
    const struct entry *entries = (const void *)more->entries.data;
    for (size_t i = 0; i < more->entries.size / sizeof(*entries); i++)
        index_draft_add(draft, more->paths.data + entries[i].path_at, &entries[i]);
}

int record_scan(struct tree *tree, const struct scan *scan, const struct record_options *options, struct error *err)
{
    assert(tree->layer_count > 0);
    struct layer *top = tree->layers[0];
    if (scan->count == 0 && !top->damaged)
        return 0;

    pthread_mutex_t bases_lock = PTHREAD_MUTEX_INITIALIZER;
    const struct recorder model = {
        .tree = tree,
        .top = top,
        .scan = scan,
        .options = options,
        .origin = CURSOR_AT(tree->origin_fd),
        .staged = CURSOR_AT(scan->files_fd),
        /* A file that stays in the top layer can be overwritten, and then only its digest tells an edit from a touch.
         */
        .digest_all = !tree->is_snapshot && (options->live || scan->count <= FREEZE_ENTRIES),
        .bases_lock = &bases_lock,
    };
    struct share shares[LIMIT_PARALLEL] = {0};
    size_t count = count_shares(tree, scan);
    for (size_t i = 0; i < count; i++) {
        shares[i] = (struct share){model, .next = scan->count * i / count, .end = scan->count * (i + 1) / count};
        arc4random_buf(&shares[i].recorder.next_stamp, sizeof(model.next_stamp));
    }
    parallel_run(record_share, shares, sizeof(shares[0]), count);

    int r = 0;
    for (size_t i = 0; r == 0 && i < count; i++)
        if (shares[i].result < 0)
            r = error_set(err, shares[i].result, "cannot record the change to %s", scan->items[shares[i].next].path);
    for (size_t i = 1; i < count; i++) {
        append_draft(&shares[0].recorder.draft, &shares[i].recorder.draft);
        recorder_free(&shares[i].recorder);
    }
    if (r == 0)
        r = layer_amend(top, &shares[0].recorder.draft);
    recorder_free(&shares[0].recorder);
    return r;
}
