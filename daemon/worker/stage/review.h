/* A workspace's pending changes, as the jobs that show or settle them see them. */
#pragma once

#include "daemon/worker/stage/job_stage.h"

struct review {
    struct stage stage;
    struct change_list changes; /* selected, with the sensitive ones marked */
    char *revision;             /* of all the changes, selected or not */
};

int review_open(struct job *job, const struct strv *include, const struct strv *exclude, struct review *out,
                struct error *err);
/* The same for a stage that is open and has caught up with its session. */
int review_list(struct review *review, const struct strv *include, const struct strv *exclude, struct error *err);
void review_close(struct review *review);
#define cleanup_review CLEANUP(review_close)
