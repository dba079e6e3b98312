/* Turns what a scan has sighted into entries of an index, one path after another: finds each one's base, keeps that
 * base's content, and tells an edit from a touch. Several may share a scan of an overlay. Runs as the caller. */
#pragma once

#include <pthread.h>

#include "backends/layers/record/record.h"

struct recorder {
    struct tree *tree;
    struct layer *top;
    const struct scan *scan;
    const struct record_options *options;
    struct cursor origin;
    struct cursor staged;
    struct buffer content; /* of the base at hand, if `has_content` */
    bool has_content;
    struct exposure *exposure;      /* of the path at hand, or NULL */
    struct buffer judged_directory; /* the last that lies_in_moved_directory() looked at */
    bool directory_moved;
    bool digest_all;
    uint64_t next_stamp;
    pthread_mutex_t *bases_lock; /* for the saved bases of the tree's layers */
    struct index_draft draft;
};

/* Sightings must come in the order of their paths. */
int recorder_add(struct recorder *recorder, const struct sighting *sighting);
void recorder_free(struct recorder *recorder);
