/* The keeper of a workspace's overlay: it lives as long as the mount, and drives it from inotify's events. It records
 * what commands write without walking the layer, shows them what the host changes, and knows which version of a host's
 * file each write was made from. docs/architecture.md has the whole picture. Runs as the caller.
 *
 * One job of the worker is the keeper. Other jobs borrow it while they have the workspace's stage open. */
#pragma once

#include "backends/layers/changes/change_list.h"
#include "backends/layers/rewrite.h"
#include "backends/stage/stage.h"
#include "protocol/wire/jobs.h"

struct keeper;

struct keeper_setup {
    const struct stage_spec *spec;
    int helper_fd; /* see protocol/wire/mount_requests.h */
    bool is_late;  /* commands have run in the mount already */
    int stop_fd;   /* a socket, whose hang-up ends the keeper */
    /* Gets JOB_EVENT_READY once the workspace shows what it should and other jobs can find the keeper, and
     * JOB_EVENT_WRITTEN. It is called from any thread, one at a time. */
    void (*report)(void *context, enum job_message event);
    void *context;
};

/* Keeps the mount until it is told to stop. */
int keeper_serve(const struct keeper_setup *setup, struct error *err);

/* The keeper of the open stage's mount, or NULL. Until it is returned, the stage has the policy and the masks of the
 * workspace's latest run, which are the ones that decide what live processes may be shown. */
struct keeper *keeper_borrow(struct stage *stage);
/* The same for a run that begins: its policy becomes the keeper's. */
struct keeper *keeper_borrow_for_run(struct stage *stage);
/* The same for a stage that is live, and so must have one. Fails if the keeper has just died. */
int keeper_require(struct stage *stage, struct keeper **ret, struct error *err);
void keeper_return(struct keeper **pointer);
#define cleanup_keeper CLEANUP(keeper_return)

enum keeper_occasion {
    KEEPER_BY_ITSELF,
    KEEPER_RUN_BEGINS, /* fails with ERROR_BUSY if the command would see a directory wrongly */
    KEEPER_RUN_ENDS,
    KEEPER_LAST_RUN_ENDS,
    KEEPER_REVIEW, /* trusts no event: the whole top layer is scanned, if anything can have written it */
};

/* Brings the indexes up to date, and unless a run ends, the workspace's view of the host too. The stage must have its
 * masks loaded. */
int keeper_catch_up(struct keeper *keeper, struct stage *stage, enum keeper_occasion occasion, struct error *err);

/* Call it after the run log's list of runs has changed. */
void keeper_note_runs(struct stage *stage);

/* Changes that leave a live workspace; `dropped` has an element for each tree. Their files are not touched first: they
 * are relabelled as mirrors of the host's, in one step, and then brought up to date like any other mirror. */

/* For a stage beside the open one, before an apply. Takes effect with stage_conclude_apply(). */
int keeper_propose_applied(struct stage *beside, const struct dropped *dropped, struct error *err);
/* After that apply has succeeded. */
int keeper_note_applied(struct keeper *keeper, struct stage *stage, const struct dropped *dropped, struct error *err);
/* keeper_catch_up() must follow the next two. */
int keeper_discard(struct keeper *keeper, struct stage *stage, const struct dropped *dropped, struct error *err);
/* Path by path, so a failure leaves it half done; repeating it does the rest. */
int keeper_roll_back(struct keeper *keeper, struct stage *stage, const struct checkpoint *checkpoint,
                     struct error *err);

/* A change among these whose file a command is still writing, or NULL. */
const struct change *keeper_find_restless(struct keeper *keeper, const struct change_list *changes);
