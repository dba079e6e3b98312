/* A keeper's life: setting it up, the thread that acts on events, and lending it to other jobs. */
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>

#include "backends/layers/database.h"
#include "backends/stage/history.h"
#include "backends/stage/live/keeper_parts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

/* A save is several events, and a checkout thousands. They are gathered for a moment, and for longer after a turn that
 * took long, so that a build on the host does not keep a processor busy here. */
#define HOST_DELAY_MS 10
#define WORKSPACE_DELAY_MS 250
#define LONGEST_REST_MS 400
#define REST_PER_WORK 4
#define RETRY_DELAY_MS 100
#define MOST_RETRIES 20
#define RESCAN_INTERVAL_MS 500
/* A review would wait for the scan of a large layer, so that is done in a pause, with at most a tenth of a processor.
 */
#define LARGE_LAYER_ENTRIES 2000
#define SCAN_DELAY_MS 500
#define REST_PER_SCAN 9

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct keeper *registry;

/* The stage's lock keeps everybody else away, so this never waits for long. */
static struct keeper *find_and_lock(const char *id)
{
    HOLD(&registry_lock);
    struct keeper *keeper = registry;
    while (keeper && !string_equal(keeper->setup->spec->id, id))
        keeper = keeper->next;
    if (keeper)
        pthread_mutex_lock(&keeper->acting_lock);
    return keeper;
}

/* A failure to load the masks can be ignored here: each refresh loads them again, and carries nothing if that fails. */
struct keeper *keeper_borrow(struct stage *stage)
{
    struct keeper *keeper = find_and_lock(stage->spec.id);
    if (!keeper || string_equal(keeper->policy.hash, stage->spec.policy->hash))
        return keeper;
    keeper->loan = (struct loan){stage, stage->spec.policy, stage->trees[TREE_SOURCE].masks};
    stage->trees[TREE_SOURCE].masks = (struct mask_set){0};
    stage->spec.policy = &keeper->policy;
    (void)stage_load_masks(stage, NULL, NULL);
    return keeper;
}

struct keeper *keeper_borrow_for_run(struct stage *stage)
{
    struct keeper *keeper = find_and_lock(stage->spec.id);
    if (keeper && !string_equal(keeper->policy.hash, stage->spec.policy->hash)) {
        policy_free(&keeper->policy);
        keeper->policy = policy_copy(stage->spec.policy);
    }
    return keeper;
}

int keeper_require(struct stage *stage, struct keeper **ret, struct error *err)
{
    *ret = keeper_borrow(stage);
    if (*ret)
        return 0;
    error_raise(err, ERROR_BUSY, "the workspace's mount is being taken over after a crash");
    return error_hint(err, "nothing is lost; try again");
}

void keeper_return(struct keeper **pointer)
{
    struct keeper *keeper = TAKE_PTR(*pointer);
    if (!keeper)
        return;
    struct stage *stage = TAKE_PTR(keeper->loan.stage);
    if (stage) {
        mask_set_free(&stage->trees[TREE_SOURCE].masks);
        stage->trees[TREE_SOURCE].masks = keeper->loan.masks;
        stage->spec.policy = keeper->loan.policy;
    }
    if (!keeper->is_vacant && (keeper->trees[TREE_SOURCE].retries_soon || keeper->trees[TREE_GIT_DIR].retries_soon ||
                               keeper->must_rescan_host))
        keeper_wake(keeper);
    pthread_mutex_unlock(&keeper->acting_lock);
}

static void enlist(struct keeper *keeper)
{
    HOLD(&registry_lock);
    keeper->next = registry;
    registry = keeper;
}

static void withdraw(struct keeper *keeper)
{
    pthread_mutex_lock(&registry_lock);
    for (struct keeper **link = &registry; *link; link = &(*link)->next) {
        if (*link == keeper) {
            *link = keeper->next;
            break;
        }
    }
    pthread_mutex_unlock(&registry_lock);
    pthread_mutex_lock(&keeper->acting_lock);
    pthread_mutex_unlock(&keeper->acting_lock);
}

bool keeper_has_waiting_changes(struct keeper *keeper)
{
    HOLD(&keeper->events_lock);
    return keeper->has_lost_events ||
           keeper->trees[TREE_SOURCE].notes.changed.count + keeper->trees[TREE_GIT_DIR].notes.changed.count > 0;
}

void keeper_wake(struct keeper *keeper)
{
    pthread_mutex_lock(&keeper->events_lock);
    keeper->urgency = URGENCY_HOST;
    pthread_mutex_unlock(&keeper->events_lock);
    (void)eventfd_write(keeper->wake_fd, 1);
}

static int64_t find_carry_budget(const struct stage_spec *spec)
{
    struct statvfs store;
    if (test_hook("CARRY_BYTES"))
        return strtoll(test_hook("CARRY_BYTES"), NULL, 10);
    if (spec->mode == MODE_TMPFS && fstatvfs(spec->store_fd, &store) == 0)
        return MIN((int64_t)(store.f_blocks * store.f_frsize / 4), LIMIT_CARRIED_BYTES);
    return LIMIT_CARRIED_BYTES;
}

/* The host may have changed a pending file, or put a log beside a pending database, since the last mount. */
static void check_pending_files(struct kept_tree *kept, const struct tree *tree, bool checks_copies)
{
    TREE_EACH (item, tree) {
        const struct entry *entry = item.entry;
        bool may_merge = S_ISREG(entry->base.mode) && (entry->saved_at != NOT_SAVED || entry->stamp == 0);
        if (S_ISDIR(entry->staged.mode) && entry->flags & ENTRY_COVERS)
            host_changes_add(&kept->deferred, item.path, NOTE_CHANGED_BENEATH);
        else if (entry_is_change(entry) ? may_merge || database_has_fitting_size(&entry->staged) : checks_copies)
            host_changes_add(&kept->deferred, item.path, 0);
    }
}

static int open_views(const struct keeper *keeper, const struct stage *stage, struct fd_list *out, struct error *err)
{
    cleanup_strv struct strv paths = {0};
    for (size_t i = 0; i < stage->tree_count; i++)
        strv_add(&paths, stage->trees[i].path);
    int r = mount_helper_open_trees(keeper->setup->helper_fd, &paths, out);
    return r < 0 ? error_set(err, r, "cannot reach the mounts of workspace %s", keeper->setup->spec->id) : 0;
}

static int learn_trees(struct keeper *keeper, struct error *err)
{
    const struct keeper_setup *setup = keeper->setup;
    cleanup_stage struct stage stage = {0};
    int r = stage_open(setup->spec, &stage, err);
    if (r == 0)
        r = stage_require_source(&stage, err);
    if (r == 0)
        r = stage_load_masks(&stage, NULL, err);
    struct fd_list views = {0};
    if (r == 0)
        r = open_views(keeper, &stage, &views, err);

    for (size_t i = 0; r == 0 && i < stage.tree_count; i++) {
        struct kept_tree *kept = &keeper->trees[keeper->tree_count++];
        kept->host = (struct watch_root){SIDE_HOST, i, fcntl(stage.trees[i].host_fd, F_DUPFD_CLOEXEC, 0)};
        kept->view = (struct watch_root){SIDE_VIEW, i, views.fds[i]};
        kept->notes = (struct notes){kept->host.fd, kept->view.fd, stage.trees[i].role};
        kept->masks = mask_set_copy(&stage.trees[i].masks);
        kept->must_rescan_layer = kept->checkout_is_due = setup->is_late;
        check_pending_files(kept, &stage.trees[i], setup->is_late);
        keeper->carried_bytes += layer_mirror_bytes(stage.trees[i].layers[0]);
    }
    keeper->host_scanned_ns = stage.run_log.since_ns;
    return r;
}

void keeper_plan_scan(struct keeper *keeper, const struct stage *stage)
{
    if (stage->trees[TREE_SOURCE].layers[0]->count < LARGE_LAYER_ENTRIES)
        return;
    keeper->scan_due_ms = MAX(monotonic_ms() + SCAN_DELAY_MS, keeper->scan_rested_ms);
    keeper_wake(keeper);
}

static int scan_ahead(struct keeper *keeper, struct stage *stage, struct error *err)
{
    int64_t began_ms = monotonic_ms();
    if (began_ms < keeper->scan_due_ms)
        return 0;
    int r = keeper_catch_up(keeper, stage, KEEPER_REVIEW, err);
    keeper->scan_due_ms = NEVER;
    keeper->scan_rested_ms = monotonic_ms() + (monotonic_ms() - began_ms) * REST_PER_SCAN;
    return r;
}

static int take_turn(struct keeper *keeper, bool is_first, struct error *err)
{
    cleanup_stage struct stage stage = {0};
    struct stage_spec own = *keeper->setup->spec;
    own.policy = &keeper->policy;
    int r = stage_open(&own, &stage, err);
    keeper->burst_due_ms = NEVER;
    if (r < 0)
        return r;

    pthread_mutex_lock(&keeper->acting_lock);
    r = stage_load_masks(&stage, NULL, err);
    if (r == 0)
        r = is_first || !keeper->is_vacant ? keeper_catch_up(keeper, &stage, KEEPER_BY_ITSELF, err)
                                           : scan_ahead(keeper, &stage, err);
    int64_t wait_ms = keeper->is_vacant ? NEVER : history_end_burst(&stage, false);
    keeper->burst_due_ms = wait_ms == NEVER ? NEVER : monotonic_ms() + wait_ms;
    pthread_mutex_unlock(&keeper->acting_lock);
    if (r < 0 || !is_first)
        return r;
    /* Nobody can borrow the keeper, and so report, before the stage is closed. */
    enlist(keeper);
    keeper->setup->report(keeper->setup->context, JOB_EVENT_READY);
    return 0;
}

static int64_t delay_of_events(struct keeper *keeper)
{
    eventfd_t ignored;
    (void)eventfd_read(keeper->wake_fd, &ignored);
    HOLD(&keeper->events_lock);
    return keeper->urgency == URGENCY_HOST ? HOST_DELAY_MS : WORKSPACE_DELAY_MS;
}

/* When to take a turn although no event has come. */
static int64_t plan_next_turn(struct keeper *keeper, bool has_failed, int *retries)
{
    HOLD(&keeper->acting_lock);
    keeper->scan_due_ms = has_failed ? NEVER : keeper->scan_due_ms;
    bool retries_soon =
        keeper->trees[TREE_SOURCE].retries_soon || keeper->trees[TREE_GIT_DIR].retries_soon || keeper->must_rescan_host;
    *retries = retries_soon ? *retries + 1 : 0;
    int64_t delay_ms = keeper->is_vacant                          ? NEVER
                       : retries_soon && *retries <= MOST_RETRIES ? RETRY_DELAY_MS
                       : keeper->lacks_watches                    ? RESCAN_INTERVAL_MS
                                                                  : NEVER;
    return MIN(delay_ms == NEVER ? NEVER : monotonic_ms() + delay_ms,
               keeper->is_vacant ? keeper->scan_due_ms : keeper->burst_due_ms);
}

static int act_until_stopped(struct keeper *keeper, struct error *err)
{
    const struct keeper_setup *setup = keeper->setup;
    struct pollfd fds[] = {{setup->stop_fd, POLLRDHUP}, {setup->helper_fd, POLLRDHUP}, {keeper->wake_fd, POLLIN}};
    int retries = 0;
    bool has_complained = false;
    for (int64_t due_ms = plan_next_turn(keeper, false, &retries), rested_ms = 0;;) {
        int64_t wait_ms = due_ms == NEVER ? -1 : MAX(MAX(due_ms, rested_ms) - monotonic_ms(), 0);
        int ready = poll(fds, ARRAY_SIZE(fds), (int)wait_ms);
        if (fds[0].revents)
            return 0;
        if (fds[1].revents)
            return error_raise(err, ERROR_IO, "the process that holds the workspace's mount has died");
        if (ready != 0) {
            due_ms = MIN(due_ms, monotonic_ms() + delay_of_events(keeper));
            continue;
        }

        /* A failure is only logged. The next job meets the same one, and reports it to its client. */
        int64_t began_ms = monotonic_ms();
        struct error failure = {0};
        bool failed = take_turn(keeper, false, &failure) < 0;
        if (failed && !has_complained)
            log_warning("cannot keep %s up to date: %s", keeper->setup->spec->id, failure.message);
        has_complained = failed;

        int64_t rest_ms = (monotonic_ms() - began_ms) * REST_PER_WORK;
        due_ms = plan_next_turn(keeper, failed, &retries);
        rested_ms = monotonic_ms() + (keeper->lacks_watches ? rest_ms : MIN(rest_ms, LONGEST_REST_MS));
    }
}

static int keep(struct keeper *keeper, struct error *err)
{
    events_rescan(keeper, true);
    keeper->unnoticed_us = keeper->setup->is_late ? boottime_us() : 0;
    int r = take_turn(keeper, true, err);
    if (r < 0)
        return r;
    r = act_until_stopped(keeper, err);
    withdraw(keeper);
    return r;
}

static void *close_watches(void *argument)
{
    watches_close(argument);
    free(argument);
    return NULL;
}

static void keeper_free(struct keeper *keeper)
{
    for (struct kept_tree *kept = keeper->trees; kept < keeper->trees + keeper->tree_count; kept++) {
        notes_free(&kept->notes);
        pins_free(&kept->pins);
        host_changes_free(&kept->deferred);
        strv_free(&kept->unlistable);
        strv_free(&kept->unwatched);
        strv_free(&kept->warnings);
        mask_set_free(&kept->masks);
        fd_close(&kept->host.fd);
        fd_close(&kept->view.fd);
    }
    census_free(&keeper->suspects.last);
    policy_free(&keeper->policy);
    fd_close(&keeper->wake_fd);
    fd_close(&keeper->reader_stop_fd);

    /* Closing an inotify instance blocks for milliseconds, so a thread of its own does it. */
    struct watches *watches = xmalloc(sizeof(*watches));
    *watches = keeper->watches;
    pthread_t thread;
    if (pthread_create(&thread, NULL, close_watches, watches) == 0)
        pthread_detach(thread);
    else
        close_watches(watches);
}

int keeper_serve(const struct keeper_setup *setup, struct error *err)
{
    CLEANUP(keeper_free)
    struct keeper keeper = {
        .setup = setup,
        .reader_stop_fd = eventfd(0, EFD_CLOEXEC),
        .events_lock = PTHREAD_MUTEX_INITIALIZER,
        .acting_lock = PTHREAD_MUTEX_INITIALIZER,
        .wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
        .policy = policy_copy(setup->spec->policy),
        .suspects.layer_is_in_memory = setup->spec->mode == MODE_TMPFS,
        .forgot_us = boottime_us(),
        .burst_due_ms = NEVER,
        .scan_due_ms = NEVER,
        .carry_budget = find_carry_budget(setup->spec),
    };
    watches_open(&keeper.watches, &keeper.events_lock);
    int r = keeper.reader_stop_fd < 0 || keeper.wake_fd < 0
                ? error_set(err, -errno, "cannot keep the workspace's mount")
                : learn_trees(&keeper, err);
    if (r < 0)
        return r;

    pthread_t thread;
    r = -pthread_create(&thread, NULL, events_read, &keeper);
    if (r < 0)
        return error_set(err, r, "cannot start a thread to keep the workspace's mount");
    r = keep(&keeper, err);
    (void)eventfd_write(keeper.reader_stop_fd, 1);
    pthread_join(thread, NULL);
    return r;
}
