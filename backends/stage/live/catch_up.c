/* One turn of a keeper's work: record what commands wrote, show them what the host changed, and note who is alive.
 * Runs as the caller. */
#include <assert.h>

#include "backends/stage/live/keeper_parts.h"
#include "protocol/base/text.h"

#define FORGET_INTERVAL_US 2000000
/* Forgetting records the writes once more, and a run that ends has to wait for that. After a long turn it is put off.
 */
#define LONG_TURN_US 50000
#define BUSY_FORGET_INTERVAL_US 30000000
#define HOLDERS_NAMED 5
#define HELD_ATTEMPTS 4
#define HELD_PAUSE_US 25000

void keeper_take_events(struct keeper *keeper)
{
    events_take(keeper);
    if (!keeper->has_lost_events)
        return;
    keeper->has_lost_events = false;
    keeper->must_rescan_host = true;
    keeper->unnoticed_us = boottime_us();
    for (size_t i = 0; i < keeper->tree_count; i++)
        keeper->trees[i].must_rescan_layer = true;
}

void keeper_survey(struct keeper *keeper, struct census *out)
{
    if (!keeper->is_vacant && mount_helper_take_census(keeper->setup->helper_fd, true, out) < 0)
        census_free(out);
    for (size_t i = 0; i < keeper->tree_count; i++)
        pins_update(&keeper->trees[i].pins, keeper->trees[i].view.fd, out, i);
}

int keeper_forget_names(struct keeper *keeper)
{
    cleanup_census struct census census = {0};
    keeper_survey(keeper, &census);
    return mount_helper_forget_names(keeper->setup->helper_fd);
}

static void take_deferred(struct kept_tree *kept, struct host_changes *out)
{
    host_changes_move(out, &kept->deferred);
    kept->retries_soon = kept->is_behind = false;
    strv_free(&kept->unlistable);
    strv_free(&kept->warnings);
}

static int tend_checkout(struct keeper *keeper, struct stage *stage, size_t index, const struct host_changes *changes,
                         struct error *err)
{
    struct kept_tree *kept = &keeper->trees[index];
    for (size_t i = 0; !kept->checkout_is_due && i < changes->count; i++)
        kept->checkout_is_due =
            !changes->items[i].path[0] || tree_git_path(&stage->trees[index], changes->items[i].path);
    return keeper_tend_checkout(keeper, stage, index, true, err);
}

/* Returns 1 if there was anything to show. */
static int record_and_refresh(struct keeper *keeper, struct stage *stage, bool whole, struct error *err)
{
    int64_t began_ns = realtime_ns();
    pthread_mutex_lock(&keeper->events_lock);
    keeper->urgency = URGENCY_NONE;
    keeper_take_events(keeper);
    pthread_mutex_unlock(&keeper->events_lock);
    if (keeper->must_rescan_host || keeper->lacks_watches) {
        keeper->must_rescan_host = false;
        events_rescan(keeper, false);
        keeper->unnoticed_us = boottime_us();
    }
    keeper->host_scanned_ns = MAX(keeper->host_scanned_ns, began_ns);

    struct host_changes changes[TREE_ROLE_COUNT] = {0};
    for (size_t i = 0; i < keeper->tree_count; i++)
        take_deferred(&keeper->trees[i], &changes[i]);
    int r = writes_record(keeper, stage, whole, changes, err);
    for (size_t i = 0; i < keeper->tree_count; i++)
        take_deferred(&keeper->trees[i], &changes[i]);
    for (size_t i = 0; r == 0 && i < keeper->tree_count; i++)
        r = tend_checkout(keeper, stage, i, &changes[i], err);
    bool has_news = changes[TREE_SOURCE].count + changes[TREE_GIT_DIR].count > 0 ||
                    !mask_set_same_paths(&keeper->trees[TREE_SOURCE].masks, &stage->trees[TREE_SOURCE].masks);

    for (size_t i = 0; i < keeper->tree_count; i++)
        for (size_t n = 0; n < changes[i].count; n++)
            if (changes[i].items[n].flags & NOTE_RENAMED)
                pins_suggest(&keeper->trees[i].pins, changes[i].items[n].path);
    cleanup_census struct census census = {0};
    if (r == 0 && has_news)
        keeper_survey(keeper, &census);
    for (size_t i = 0; i < keeper->tree_count; i++) {
        if (r == 0 && has_news)
            r = refresh_tree(keeper, stage, i, &changes[i], &census, false, err);
        host_changes_move(&keeper->trees[i].deferred, &changes[i]);
    }
    return r < 0 ? r : has_news;
}

static void forget_before(struct keeper *keeper, int64_t oldest_us)
{
    pthread_mutex_lock(&keeper->events_lock);
    for (size_t i = 0; i < keeper->tree_count; i++)
        notes_forget(&keeper->trees[i].notes, oldest_us);
    pthread_mutex_unlock(&keeper->events_lock);
    keeper->last_shown_us = keeper->last_shown_us < oldest_us ? 0 : keeper->last_shown_us;
    keeper->unnoticed_us = keeper->unnoticed_us < oldest_us ? 0 : keeper->unnoticed_us;
    keeper->forgot_us = boottime_us();
}

/* Takes a new census. Writes that are made meanwhile are recorded first, against the previous census. */
static int restart_suspects(struct keeper *keeper, struct stage *stage, bool run_begins, struct error *err)
{
    int64_t taken_us = boottime_us();
    cleanup_census struct census census = {0};
    if (!keeper->is_vacant && mount_helper_take_census(keeper->setup->helper_fd, false, &census) < 0)
        census.is_partial = true;
    int r = keeper->is_vacant ? 0 : writes_record(keeper, stage, false, NULL, err);
    if (r < 0)
        return r;

    suspects_restart(&keeper->suspects, &census, taken_us, run_begins);
    if (keeper->is_vacant || taken_us - keeper->forgot_us >= FORGET_INTERVAL_US)
        forget_before(keeper, suspects_oldest_command(&keeper->suspects));
    return 0;
}

static bool watches_inode(const struct census *census, const struct resident *resident, size_t tree, uint64_t inode)
{
    const struct census_watch *watches = (const void *)census->watches.data;
    for (size_t i = 0; i < census->watches.size / sizeof(*watches); i++)
        if (watches[i].pid == resident->pid && watches[i].tree == tree && watches[i].inode == inode)
            return true;
    return false;
}

static void name_holder(const struct resident *holder, struct buffer *names)
{
    cleanup_free char *name = text_escaped(holder->name);
    buffer_printf(names, "%s%s (pid %ld)", names->size > 0 ? ", " : "", name, (long)holder->pid);
}

static void name_holders_of(const struct census *census, const char *absolute, struct buffer *names)
{
    const struct resident *holder = NULL;
    for (int i = 0; i < HOLDERS_NAMED && (holder = census_find_holder(census, absolute, holder)); i++)
        name_holder(holder, names);
}

/* The overlay finds its cached inode of a directory by the topmost lower layer that has the name. Where that is not the
 * host's, a watch keeps the inode alive, and with it the host's old directory. */
static void name_watchers_of(const struct census *census, size_t tree, int view_fd, const char *path,
                             struct buffer *names)
{
    struct node shown = node_at(view_fd, path);
    for (size_t i = 0, named = 0; i < census->count && named < HOLDERS_NAMED; i++) {
        if (!watches_inode(census, &census->residents[i], tree, shown.inode))
            continue;
        name_holder(&census->residents[i], names);
        named++;
    }
}

static int refuse_unlistable(struct keeper *keeper, const struct stage *stage, size_t index, struct error *err)
{
    const char *path = keeper->trees[index].unlistable.items[0];
    cleanup_free char *absolute = path_join(stage->trees[index].path, path);
    cleanup_census struct census census = {0};
    cleanup_buffer struct buffer holders = {0};
    (void)mount_helper_take_census(keeper->setup->helper_fd, true, &census);
    name_holders_of(&census, absolute, &holders);
    if (holders.size == 0)
        name_watchers_of(&census, index, keeper->trees[index].view.fd, path, &holders);
    /* A directory that has moved is held under its old name. */
    if (holders.size == 0)
        name_holders_of(&census, stage->trees[index].path, &holders);

    error_raise(err, ERROR_BUSY,
                "the host has replaced, moved or removed the directory %.300s, which would list wrongly in the "
                "workspace for as long as this holds the old one: %s",
                path, holders.data ?: "a mount in one of its sandboxes");
    return error_hint(err, "end that process, or all of the workspace's with 'sbxctl stop'; no file is lost");
}

static int refuse_replaced_root(const struct kept_tree *kept, const struct tree *tree, struct error *err)
{
    struct stat mounted;
    struct stat now;
    if (fstat(kept->host.fd, &mounted) == 0 && fstat(tree->host_fd, &now) == 0 && mounted.st_dev == now.st_dev &&
        mounted.st_ino == now.st_ino)
        return 0;
    error_raise(err, ERROR_BUSY, "%s has been replaced, and the workspace's processes are still in the old one",
                tree->path);
    return error_hint(err, "end them with 'sbxctl stop'; no file is lost");
}

/* With no process alive, the server answers ERROR_BUSY by mounting anew. */
static int check_view(struct keeper *keeper, struct stage *stage, struct error *err)
{
    for (size_t i = 0; i < keeper->tree_count; i++) {
        struct kept_tree *kept = &keeper->trees[i];
        if (keeper->is_vacant && kept->is_behind)
            return error_raise(err, ERROR_BUSY, "the mount cannot show all that the host has changed");
        if (kept->unlistable.count > 0)
            return refuse_unlistable(keeper, stage, i, err);
        strv_extend(&stage->warnings, &kept->warnings);
    }
    return 0;
}

static void set_vacant(struct keeper *keeper, bool vacant)
{
    pthread_mutex_lock(&keeper->events_lock);
    keeper->is_vacant = vacant;
    pthread_mutex_unlock(&keeper->events_lock);
    keeper->knows_layers = false;
    if (vacant)
        forget_before(keeper, boottime_us());
    /* What came while nobody was listening, and a rescan that is now due every second, need the acting thread. */
    if (!vacant && (keeper->lacks_watches || keeper_has_waiting_changes(keeper)))
        keeper_wake(keeper);
}

static bool has_unlistable(const struct keeper *keeper)
{
    return keeper->trees[TREE_SOURCE].unlistable.count + keeper->trees[TREE_GIT_DIR].unlistable.count > 0;
}

static bool is_end_of_run(enum keeper_occasion occasion)
{
    return occasion == KEEPER_RUN_ENDS || occasion == KEEPER_LAST_RUN_ENDS;
}

static int catch_up(struct keeper *keeper, struct stage *stage, enum keeper_occasion occasion, struct error *err)
{
    assert(keeper->tree_count == stage->tree_count);
    bool ends = is_end_of_run(occasion);
    bool begins = occasion == KEEPER_RUN_BEGINS;
    int r = 0;
    for (size_t i = 0; r == 0 && !ends && i < keeper->tree_count; i++)
        r = refuse_replaced_root(&keeper->trees[i], &stage->trees[i], err);
    if (r < 0 && begins)
        return r;
    if (ends || r < 0) {
        r = writes_record(keeper, stage, occasion == KEEPER_REVIEW, NULL, err);
        for (size_t i = 0; r == 0 && ends && i < keeper->tree_count; i++)
            r = keeper_tend_checkout(keeper, stage, i, false, err);
        if (occasion == KEEPER_LAST_RUN_ENDS) {
            set_vacant(keeper, true);
            keeper_plan_scan(keeper, stage);
        }
        return r;
    }

    keeper->last_begin_ns = begins ? realtime_ns() : keeper->last_begin_ns;
    int64_t began_us = boottime_us();
    int shown = record_and_refresh(keeper, stage, occasion == KEEPER_REVIEW, err);
    /* A watcher holds a directory too, for as long as it lists it. */
    for (int attempt = 0; begins && shown >= 0 && attempt < HELD_ATTEMPTS && has_unlistable(keeper); attempt++) {
        usleep(HELD_PAUSE_US);
        shown = record_and_refresh(keeper, stage, false, err);
    }
    if (shown < 0)
        return shown;
    bool order_matters = keeper->last_shown_us > 0 || keeper->unnoticed_us > 0;
    int64_t interval_us = boottime_us() - began_us < LONG_TURN_US ? FORGET_INTERVAL_US : BUSY_FORGET_INTERVAL_US;
    bool may_forget = occasion == KEEPER_BY_ITSELF && boottime_us() - keeper->forgot_us >= interval_us;
    if (keeper->is_vacant || (order_matters && (begins || shown)) || may_forget)
        r = restart_suspects(keeper, stage, begins, err);
    if (r == 0 && begins && (r = check_view(keeper, stage, err)) == 0)
        set_vacant(keeper, false);
    return r;
}

int keeper_catch_up(struct keeper *keeper, struct stage *stage, enum keeper_occasion occasion, struct error *err)
{
    int64_t writes = stage->run_log.writes;
    int r = catch_up(keeper, stage, occasion, err);
    /* The end of a run brings a sync of its own, and an earlier one. */
    if (stage->run_log.writes != writes && !is_end_of_run(occasion))
        keeper->setup->report(keeper->setup->context, JOB_EVENT_WRITTEN);
    return r;
}

void keeper_note_runs(struct stage *stage)
{
    const struct run_log *run_log = &stage->run_log;
    cleanup_keeper struct keeper *keeper = keeper_borrow(stage);
    if (!keeper)
        return;
    int64_t age_us =
        run_log->run_count > 0 ? (realtime_ns() - run_log->runs[run_log->run_count - 1]) / 1000 : boottime_us();
    HOLD(&keeper->events_lock);
    for (size_t i = 0; i < keeper->tree_count; i++)
        keeper->trees[i].notes.newest_run_us = boottime_us() - age_us;
}
