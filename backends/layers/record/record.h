/* Turns a scan into the top layer's next index: what each path holds now, and the base that it was made from. Runs as
 * the caller. */
#pragma once

#include "backends/layers/record/scan.h"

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
    struct buffer *deltas;       /* gets those of delta.h; may be NULL */
};

/* Returns 1 if the index changed, in memory; layer_write() is up to the caller. */
int record_scan(struct tree *tree, const struct scan *scan, const struct record_options *options, struct error *err);
