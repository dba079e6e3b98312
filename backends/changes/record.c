#include "backends/changes/record.h"

#include <string.h>

#include "backends/changes/crew.h"
#include "backends/changes/recorder.h"

#define TEXT_PROBE_BYTES 8000
/* A modified file takes five system calls, so a large scan is divided among threads. */
#define LEAST_SHARE_SIGHTINGS 1000

struct share {
    struct recorder recorder;
    size_t next; /* of the scan's sightings; after a failure, the one that failed */
    size_t end;
    int result;
};

bool content_is_text(const struct buffer *content)
{
    return !memchr(buffer_string(content), '\0', MIN(content->size, TEXT_PROBE_BYTES));
}

bool content_is_same(const struct node *known, int root_fd, const char *path, struct node *now, bool owned)
{
    if (!node_may_equal(known, now))
        return false;
    if (!node_has_content(known) || node_untouched(known, now))
        return true;
    if (!(known->flags & NODE_DIGEST))
        return node_same_file(known, now);
    now->flags |= known->flags & NODE_GIT_INDEX;
    return node_digest_at(root_fd, path, now, owned) == 0 && node_same_digest(known, now);
}

/* A file that stays in the top layer can be overwritten, and then only its digest tells an edit from a touch. */
static bool stays_on_top(const struct scan *scan, const struct record_options *options)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < scan->count; i++)
        bytes += scan->items[i].node.size;
    return options->live || (scan->count <= FREEZE_ENTRIES && bytes <= FREEZE_BYTES);
}

static size_t count_shares(struct tree *tree, const struct scan *scan)
{
    if (tree->is_snapshot || scan->count < 2L * LEAST_SHARE_SIGHTINGS)
        return 1;
    /* A layer opens its files when they are first asked for, which threads must not race to do. */
    for (size_t i = 0; i < tree->layer_count; i++)
        if (layer_files(tree->layers[i]) < 0)
            return 1;
    return MIN(crew_size(), scan->count / LEAST_SHARE_SIGHTINGS);
}

/* A snapshot's scan names only what is new, so the top layer's other entries stay. This keeps those that come before
 * `path`, or with NULL all that are left. */
static void keep_entries(struct recorder *recorder, size_t *kept, const char *path)
{
    const struct layer *top = recorder->top;
    for (; recorder->tree->is_snapshot && *kept < top->count; ++*kept) {
        const char *own = layer_path(top, &top->entries[*kept]);
        int order = path ? strcmp(own, path) : -1;
        if (order > 0)
            break;
        if (order < 0)
            index_draft_add(&recorder->draft, own, &top->entries[*kept]);
    }
}

static void *record_share(void *argument)
{
    struct share *share = argument;
    size_t kept = 0;
    for (; share->next < share->end; share->next++) {
        const struct sighting *sighting = &share->recorder.scan->items[share->next];
        keep_entries(&share->recorder, &kept, sighting->path);
        share->result = recorder_add(&share->recorder, sighting);
        if (share->result < 0)
            return NULL;
    }
    keep_entries(&share->recorder, &kept, NULL);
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
    struct layer *top = tree->layers[0];
    if (scan->count == 0 && top->count == 0 && !top->damaged)
        return 0;

    pthread_mutex_t bases_lock = PTHREAD_MUTEX_INITIALIZER;
    const struct recorder model = {
        .tree = tree,
        .top = top,
        .scan = scan,
        .options = options,
        .origin = CURSOR_AT(tree->origin_fd),
        .staged = CURSOR_AT(scan->files_fd),
        .digest_all = !tree->is_snapshot && stays_on_top(scan, options),
        .bases_lock = &bases_lock,
    };
    struct share shares[LIMIT_CREW] = {0};
    size_t count = count_shares(tree, scan);
    for (size_t i = 0; i < count; i++) {
        shares[i] = (struct share){model, .next = scan->count * i / count, .end = scan->count * (i + 1) / count};
        arc4random_buf(&shares[i].recorder.next_stamp, sizeof(model.next_stamp));
    }
    crew_run(record_share, shares, sizeof(shares[0]), count);

    int r = 0;
    for (size_t i = 0; r == 0 && i < count; i++)
        if (shares[i].result < 0)
            r = error_set(err, shares[i].result, "cannot record the change to %s", scan->items[shares[i].next].path);
    for (size_t i = 1; i < count; i++) {
        append_draft(&shares[0].recorder.draft, &shares[i].recorder.draft);
        recorder_free(&shares[i].recorder);
    }
    if (r == 0)
        r = layer_adopt(top, &shares[0].recorder.draft);
    recorder_free(&shares[0].recorder);
    return r;
}
