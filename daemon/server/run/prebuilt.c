#include "daemon/server/run/prebuilt.h"

#include <poll.h>
#include <string.h>
#include <uv.h>

#include "backends/sys/file.h"
#include "daemon/server/loop/watch.h"
#include "daemon/server/run/run_parts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/test_hook.h"

#define LIMIT_SERIES 8
#define LIMIT_SERIES_PREBUILTS 2
#define SERIES_IDLE_MS 120000
/* Where prebuilt sandboxes keep going stale, up to 2 to this power of runs go by without one. */
#define LONGEST_BACK_OFF 5

/* The runs of one key. */
struct series {
    struct link link;
    struct buffer key;
    struct list ready; /* the oldest first */
    size_t building;
    int64_t used_ms;
    int64_t runs;
    int misses;   /* prebuilt sandboxes in a row that were of no use */
    int skipping; /* how many runs are still to end without ordering one */
};

static struct {
    struct list series; /* the least recently used first */
    int64_t epoch;      /* rises when all that is being built is out of date */
    struct task *expiry_task;
} all;

/* Nobody can tell a prebuilt sandbox from another, so tests learn of them from the log. */
static void trace(const char *event, const struct workspace *workspace)
{
    if (test_hook("LOG_PREBUILT"))
        log_info("prebuilt %s %s over %s", event, workspace->id, workspace->source);
}

static struct series *series_find(const struct prebuilt_key *key)
{
    LIST_EACH (struct series, series, &all.series, link)
        if (series->key.size == key->bytes.size && memcmp(series->key.data, key->bytes.data, key->bytes.size) == 0)
            return series;
    return NULL;
}

void prebuilt_release(struct prebuilt **pointer)
{
    cleanup_free struct prebuilt *prebuilt = TAKE_PTR(*pointer);
    if (!prebuilt)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(prebuilt->streams); i++)
        fd_close(&prebuilt->streams[i]);
    if (prebuilt->sandbox)
        sandbox_abandon(prebuilt->sandbox);
}

static void dismiss(struct prebuilt *prebuilt)
{
    cleanup_workspace struct workspace *workspace = workspace_ref(prebuilt->sandbox->workspace);
    trace("dismissed", workspace);
    prebuilt_release(&prebuilt);
    workspace_remove_later(workspace);
}

static void series_empty(struct series *series)
{
    LIST_EACH (struct prebuilt, prebuilt, &series->ready, link) {
        list_remove(&series->ready, &prebuilt->link);
        dismiss(prebuilt);
    }
}

static void series_end(struct series *series)
{
    series_empty(series);
    list_remove(&all.series, &series->link);
    buffer_free(&series->key);
    free(series);
}

static void series_note_miss(struct series *series)
{
    series->skipping = (1 << series->misses) - 1;
    series->misses = MIN(series->misses + 1, LONGEST_BACK_OFF);
}

void prebuilts_dismiss(void)
{
    all.epoch++;
    LIST_EACH (struct series, series, &all.series, link)
        series_end(series);
    task_wake(all.expiry_task);
}

/* A prebuilt sandbox would miss the new mount, and would keep a file system that was unmounted alive. */
static void on_mounts_changed(void *context, unsigned events)
{
    (void)context, (void)events;
    prebuilts_dismiss();
}

static struct series *oldest_series(void)
{
    return LINK_OWNER(all.series.first, struct series, link);
}

/* Ends each series that has been idle for too long, and all of them when the host's mounts change. */
static void expire_series(void *unused)
{
    (void)unused;
    cleanup_fd int mounts_fd = mount_table_open();
    struct watch *mounts = mounts_fd < 0 ? NULL : watch_new(mounts_fd, on_mounts_changed, NULL);
    watch_set(mounts, WATCH_HANG_UP);
    for (struct series *oldest = NULL; (oldest = oldest_series());) {
        int64_t deadline = oldest->used_ms + SERIES_IDLE_MS;
        if (!mounts || monotonic_ms() >= deadline)
            series_end(oldest);
        else
            task_park(deadline);
    }
    watch_free(&mounts);
    all.expiry_task = NULL;
}

static struct series *series_use(const struct prebuilt_key *key)
{
    struct series *series = series_find(key);
    if (series) {
        list_remove(&all.series, &series->link);
    } else {
        if (all.series.count == LIMIT_SERIES)
            series_end(oldest_series());
        series = xcalloc(1, sizeof(*series));
        buffer_append(&series->key, key->bytes.data, key->bytes.size);
    }
    list_append(&all.series, &series->link);
    series->used_ms = monotonic_ms();
    series->runs++;
    if (!all.expiry_task)
        all.expiry_task = task_start(expire_series, NULL);
    return series;
}

/* An idle sandbox sends no messages, so a readable socket means that it has died. */
static bool is_current(const struct prebuilt *prebuilt)
{
    return prebuilt->epoch == all.epoch && poll(&(struct pollfd){prebuilt->sandbox->control_fd, POLLIN}, 1, 0) == 0;
}

struct workspace *prebuilt_take(const struct caller *caller, const struct workspace_spec *wanted, struct run_spec *spec)
{
    spec->prebuilt_key = prebuilt_key_of_run(caller, wanted, spec);
    if (!spec->prebuilt_key || service.stopping)
        return NULL;
    struct series *series = series_use(spec->prebuilt_key);
    struct prebuilt *prebuilt = LINK_OWNER(series->ready.first, struct prebuilt, link);
    if (!prebuilt)
        return NULL;
    list_remove(&series->ready, &prebuilt->link);

    struct workspace *workspace = prebuilt->sandbox->workspace;
    bool fits = sandbox_confirm(prebuilt->sandbox, wanted->source, &spec->prebuilt_key->policy) &&
                is_current(prebuilt) && workspace_enlist(workspace, wanted);
    series = series_find(spec->prebuilt_key);
    trace(fits ? "taken" : "stale", workspace);
    if (fits) {
        if (series)
            series->misses = series->skipping = 0;
        spec->prebuilt = prebuilt;
        return workspace_ref(workspace);
    }
    dismiss(prebuilt);
    if (series) {
        series_empty(series);
        series_note_miss(series);
    }
    return NULL;
}

/* Whatever goes wrong, the next run meets it again and reports it. */
static bool build(struct prebuilt_key *key, struct prebuilt *prebuilt)
{
    struct caller caller = {.credentials = &key->credentials};
    cleanup_workspace struct workspace *workspace = NULL;
    CLEANUP(fd_list_close) struct fd_list theirs = {0};
    struct error ignored;
    if (run_pipes_open(prebuilt->streams, &theirs, &ignored) < 0 ||
        workspace_create_prebuilt(&caller, key->model, &key->workspace_policy, &workspace, &ignored) < 0)
        return false;

    memcpy(key->spec.stdio, theirs.fds, sizeof(key->spec.stdio));
    if (sandbox_open(&caller, workspace, &key->spec, &prebuilt->sandbox, &ignored) == 0)
        return true;
    workspace_remove_later(workspace);
    return false;
}

static void fill_order(void *argument)
{
    CLEANUP(prebuilt_key_release) struct prebuilt_key *key = argument;
    task_sleep(AFTER_REPLY_MS);
    struct prebuilt *prebuilt = xmalloc(sizeof(*prebuilt));
    *prebuilt = (struct prebuilt){.streams = {-1, -1, -1}, .epoch = all.epoch};
    bool is_built = series_find(key) && build(key, prebuilt);

    /* It may have ended meanwhile, and even begun again. */
    struct series *series = series_find(key);
    if (series && series->building > 0)
        series->building--;
    if (series && !is_built)
        series_note_miss(series);
    if (series && is_built && prebuilt->epoch == all.epoch && series->ready.count < LIMIT_SERIES_PREBUILTS) {
        list_append(&series->ready, &prebuilt->link);
        trace("ready", prebuilt->sandbox->workspace);
    } else if (is_built) {
        dismiss(prebuilt);
    } else {
        prebuilt_release(&prebuilt);
    }
    trace("answered", key->model);
}

bool prebuilt_is_in_demand(const struct prebuilt_key *key)
{
    const struct series *series = key ? series_find(key) : NULL;
    return series && series->runs > 1;
}

/* Building ahead saves no work, so it is for processors that would otherwise be idle. */
static bool has_idle_processor(void)
{
    return service.sandboxes_in_making < MAX(uv_available_parallelism(), 2);
}

void prebuilt_replenish(struct run *run)
{
    if (run->failure.code != 0 || !backend_traits[run->workspace->backend].init_mounts ||
        run->workspace->mode != MODE_OVERLAY || !prebuilt_is_in_demand(run->spec.prebuilt_key))
        return;
    /* The key has the wrong default policy where the client has named the source through a link. */
    if (strcmp(run->policy.hash, run->spec.prebuilt_key->policy.hash) != 0)
        return;
    struct series *series = series_find(run->spec.prebuilt_key);
    if (series->skipping > 0) {
        series->skipping--;
    } else if (series->ready.count + series->building < LIMIT_SERIES_PREBUILTS && has_idle_processor()) {
        struct prebuilt_key *key = TAKE_PTR(run->spec.prebuilt_key);
        key->model = workspace_ref(run->workspace);
        series->building++;
        trace("ordered", key->model);
        task_start(fill_order, key);
    }
}
