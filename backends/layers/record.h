/* Turns a scan into the top layer's next index: what each path holds now, and the base that it was made from. Runs as
 * the caller. */
#pragma once

#include "backends/layers/scan.h"

/* Bases are saved, and so can be merged, up to this size. */
#define LIMIT_MERGE_BYTES (8L * 1024 * 1024)

/* After its last scan, a top layer with more entries is frozen, which spares reading all its files for their digests.
 */
#define FREEZE_ENTRIES 128

struct exposures;

struct record_options {
    int64_t since_ns;        /* commands may have read the host's files from this moment on */
    int64_t unseen_after_ns; /* a writer may have missed what the host changed after this */
    bool may_miss_moves;     /* nobody has watched the host's directories since then */
    bool live;               /* commands may go on writing this layer */
    /* The repository's index at `since_ns`: editors rewrite it all the time without changing what it says. */
    const char *git_index_path;
    struct node git_index;
    struct exposures *exposures; /* what is known of the versions that commands saw (doubt.h); may be NULL */
};

/* Returns 1 if the index changed, in memory; layer_store() is up to the caller. */
int record_scan(struct tree *tree, const struct scan *scan, const struct record_options *options, struct error *err);

bool content_is_text(const struct buffer *content);
/* Whether `now`, at `path` under `root_fd`, has the type and content that `known` had. May add a digest to `now`. */
bool content_is_same(const struct node *known, int root_fd, const char *path, struct node *now, bool owned);
