/* Makes a live workspace show what it should at one path that the host has changed: the host's version where the
 * workspace has no work of its own, and a merge where it has. Runs as the caller. */
#include "backends/git/index_quiet.h"
#include "backends/layers/database.h"
#include "backends/layers/merge.h"
#include "backends/stage/history.h"
#include "backends/stage/live/keeper_parts.h"
#include "backends/stage/live/versions.h"
#include "protocol/base/text.h"

/* The facts about the path. */
struct subject {
    const char *path;
    unsigned flags;
    struct node host;
    struct node shown;
    bool has_entry;
    struct entry entry;
    bool is_watched;
};

static bool shows_same_file(const struct node *shown, const struct node *host)
{
    if (S_ISDIR(host->mode) || !node_exists(host))
        return shown->mode == host->mode;
    return node_same_version(shown, host);
}

bool show_must_not_look(const struct tree *tree, const char *path)
{
    return git_is_lock(tree_git_path(tree, path)) && S_ISREG(node_at(tree->host_fd, path).mode);
}

bool show_is_stale(const struct showing *showing, const char *path, const struct node *host)
{
    const struct tree *tree = showing->carrier.tree;
    struct node shown;
    return !tree_find(tree, 0, path).entry && !mask_set_conceals(&tree->masks, path) &&
           !show_must_not_look(tree, path) &&
           (stat_beneath(showing->kept->view.fd, path, &shown) < 0 || !shows_same_file(&shown, host));
}

static void note_rebased(const struct showing *showing, const struct subject *subject, const struct buffer *text)
{
    HOLD(&showing->keeper->events_lock);
    versions_note_rebased(&showing->kept->notes, subject->path, &subject->entry.base, text);
}

static bool may_merge(const struct tree *tree, struct subject *subject)
{
    const struct entry *entry = &subject->entry;
    return S_ISREG(entry->staged.mode) && S_ISREG(entry->base.mode) && S_ISREG(subject->host.mode) &&
           !(entry->flags & ENTRY_BASE_UNKNOWN) && !tree_withholds(tree, subject->path, entry) &&
           !tree_git_path(tree, subject->path) && (entry->saved_at != NOT_SAVED || entry->stamp == 0) &&
           !content_is_same(&entry->base, tree->host_fd, subject->path, &subject->host, false);
}

/* Merges the host's edit into the staged file. The base becomes the host's version, and the stamp stays, so that no run
 * lists the merge as its change. */
static int show_merge(struct showing *showing, struct subject *subject)
{
    struct tree *tree = showing->carrier.tree;
    if (!may_merge(tree, subject))
        return 0;
    cleanup_buffer struct buffer theirs = {0};
    cleanup_buffer struct buffer merged = {0};
    cleanup_buffer struct buffer old_base = {0};
    struct item item = tree_find(tree, 0, subject->path);
    struct node after;
    if (!merge_read_text(tree->host_fd, subject->path, &subject->host, false, &theirs))
        return 0;
    if (stat_beneath(tree->host_fd, subject->path, &after) < 0 || !shows_same_file(&after, &subject->host))
        return -EAGAIN;
    bool only_mode = subject->entry.stamp == 0;
    if (!only_mode && !merge_item(&item, &theirs, &merged))
        return 0;

    const struct buffer *content = only_mode ? &theirs : &merged;
    bool has_old_base = layer_read_base(item.layer, item.entry, &old_base) == 0;
    struct cargo cargo = {.fd = -1, .content = content, .entry = subject->entry, .is_announced = subject->is_watched};
    bool takes_hosts_mode = subject->entry.staged.mode == subject->entry.base.mode;
    cargo.node = (struct node){takes_hosts_mode ? subject->host.mode : subject->entry.staged.mode,
                               .size = (int64_t)content->size, .mtime_ns = realtime_ns()};
    cargo.entry.base = subject->host;
    cargo.entry.base.mode = takes_hosts_mode ? subject->host.mode : subject->entry.base.mode;
    node_digest_content(&cargo.entry.base, &theirs);
    cargo.entry.saved_at = layer_save_base(tree->layers[0], &theirs);
    cargo.entry.flags |= ENTRY_MERGED;
    /* The host has made the same edit. */
    if (buffer_equal(content, &theirs))
        cargo.entry.stamp = 0;
    history_note_merge(showing->carrier.stage, tree, &item, content, &theirs);
    int r = carry_file(&showing->carrier, subject->path, &cargo);
    if (r < 0)
        return r;
    note_rebased(showing, subject, has_old_base ? &old_base : NULL);
    return 1;
}

static bool is_bound(const struct showing *showing, const char *path, bool or_beneath)
{
    cleanup_free char *absolute = path_join(showing->carrier.tree->path, path);
    const struct strv *points = &showing->census->mount_points;
    return or_beneath ? paths_cover(points, absolute) : paths_contain(points, absolute);
}

static int charge(struct showing *showing, const struct subject *subject)
{
    struct keeper *keeper = showing->keeper;
    int64_t growth = subject->host.size - (subject->entry.flags & ENTRY_MIRROR ? subject->entry.staged.size : 0);
    if (growth > 0 && keeper->carried_bytes + growth > keeper->carry_budget && !showing->carrier.overrules)
        return -EDQUOT;
    keeper->carried_bytes = MAX(keeper->carried_bytes + growth, 0);
    return 0;
}

static int carry_hosts_file(struct showing *showing, const struct subject *subject)
{
    const struct tree *tree = showing->carrier.tree;
    const struct mask *mask = mask_set_find(&tree->masks, subject->path);
    struct cargo cargo = {
        .node = subject->host,
        .entry = {.base = subject->host, .since_ns = realtime_ns(), .saved_at = NOT_SAVED, .flags = ENTRY_MIRROR},
        .keeps_inode = subject->flags & NOTE_CHANGED && !(subject->flags & NOTE_RENAMED),
        .is_bound = mask && string_equal(mask->path, subject->path) && node_exists(&subject->shown),
        .is_announced = subject->is_watched,
    };
    cargo.node.flags |= tree_node_flags(tree, subject->path, &cargo.node);
    cargo.entry.flags |= mask ? ENTRY_MASKED : 0;

    cleanup_buffer struct buffer marked = {0};
    if (git_quiet_read_marked(&tree->masks, tree->host_fd, subject->path, &marked)) {
        cargo.content = &marked;
        cargo.node.size = (int64_t)marked.size;
    }
    cleanup_fd int fd =
        node_has_content(&cargo.node) ? node_open(tree->host_fd, subject->path, &cargo.node, false) : -1;
    if (node_has_content(&cargo.node) && fd < 0)
        return fd == -EACCES ? fd : -EAGAIN;
    cargo.fd = fd;

    int64_t carried_before = showing->keeper->carried_bytes;
    int r = charge(showing, subject);
    if (r == 0)
        r = carry_file(&showing->carrier, subject->path, &cargo);
    if (r < 0)
        showing->keeper->carried_bytes = carried_before;
    return r;
}

/* A lock that outlived the host's command would stop git in the workspace for good. Nor can a socket be copied. */
static bool may_be_carried(const struct tree *tree, const struct subject *subject)
{
    return !git_is_lock(tree_git_path(tree, subject->path)) &&
           (node_has_content(&subject->host) || S_ISDIR(subject->host.mode) || S_ISFIFO(subject->host.mode));
}

/* Removes the workspace's copy, so that the host's file shows through. This needs no disk space, but watchers hear only
 * of a deletion. */
static int show_through(struct showing *showing, const struct subject *subject)
{
    const struct tree *tree = showing->carrier.tree;
    if (tree_covers(tree, 0, subject->path) || tree_find(tree, 1, subject->path).entry ||
        mask_set_find(&tree->masks, subject->path))
        return -EDQUOT;
    int r = carry_removal(&showing->carrier, subject->path, NULL);
    if (r == 0)
        r = carry_screen(&showing->carrier, subject->path, false);
    if (r == 0 && subject->entry.flags & ENTRY_MIRROR)
        showing->keeper->carried_bytes = MAX(showing->keeper->carried_bytes - subject->entry.staged.size, 0);
    if (r == 0)
        r = mount_helper_forget_names(showing->keeper->setup->helper_fd);
    return r == 0 && show_is_stale(showing, subject->path, &subject->host) ? -EDQUOT : r;
}

static int carry_hosts_version(struct showing *showing, struct subject *subject)
{
    struct carrier *carrier = &showing->carrier;
    bool carries = may_be_carried(carrier->tree, subject);
    bool changes_kind = S_ISDIR(subject->shown.mode) != S_ISDIR(subject->host.mode);
    if (node_exists(&subject->shown) && (!carries || changes_kind)) {
        int r = carry_removal(carrier, subject->path, NULL);
        if (r < 0)
            return r;
        subject->shown = (struct node){0};
    } else if (!carries && subject->has_entry && node_exists(&subject->entry.staged)) {
        carry_entry(carrier, subject->path, &(struct entry){.flags = ENTRY_REMOVED});
    }
    if (!carries)
        return 0;
    if (!S_ISDIR(subject->host.mode)) {
        int r = carry_hosts_file(showing, subject);
        return r == -EDQUOT || r == -ENOSPC ? show_through(showing, subject) : r;
    }
    const struct entry entry = {subject->host, subject->host, 0, realtime_ns(), NOT_SAVED, .flags = ENTRY_MIRROR};
    return carry_directory(carrier, subject->path, &entry);
}

/* Whether the workspace's copy, which is no change, has what the host has. Its base then follows the host's times, so
 * that the next comparison reads nothing. */
static bool copy_is_current(struct showing *showing, struct subject *subject)
{
    const struct tree *tree = showing->carrier.tree;
    struct entry *entry = &subject->entry;
    if (entry->base.mode != subject->host.mode || subject->shown.mode != subject->host.mode ||
        !content_is_same(&entry->base, tree->host_fd, subject->path, &subject->host, false))
        return false;
    if (!S_ISREG(subject->host.mode) || node_untouched(&entry->base, &subject->host))
        return true;
    if (entry->base.mtime_ns != subject->host.mtime_ns && !(entry->base.flags & NODE_GIT_INDEX))
        return false;
    if (layer_find(tree->layers[0], subject->path) && subject->host.flags & NODE_DIGEST) {
        entry->base = subject->host;
        carry_entry(&showing->carrier, subject->path, entry);
    }
    return true;
}

/* The mount shows the right thing, so only watchers have anything to learn. A write is the only way to tell them. */
static int tell_watchers(struct showing *showing, struct subject *subject)
{
    struct carrier *carrier = &showing->carrier;
    if (!node_exists(&subject->host))
        return carry_news_of_removal(carrier, subject->path, subject->flags & NOTE_CHANGED_BENEATH);
    if (S_ISDIR(subject->host.mode))
        return carry_news_of_directory(carrier, subject->path);
    return may_be_carried(carrier->tree, subject) ? carry_hosts_file(showing, subject) : 0;
}

/* Telling of a removal makes the name for an instant, which git would take for a lock that is held. */
static bool is_worth_telling(const struct tree *tree, const char *path)
{
    return !string_starts_with(path_name(path), ".sandboxd-") && !git_is_lock(tree_git_path(tree, path));
}

static int show_hosts_version(struct showing *showing, struct subject *subject)
{
    const struct tree *tree = showing->carrier.tree;
    bool is_current =
        subject->has_entry ? copy_is_current(showing, subject) : shows_same_file(&subject->shown, &subject->host);
    /* Which entries of git's index need a mark depends on the masks too. */
    if (is_current && strv_contains(&tree->masks.git_indexes, subject->path))
        is_current = !(subject->flags & NOTE_MODE) && subject->has_entry;
    if (!is_current) {
        /* A directory that holds the workspace's work stays. */
        int r = carry_hosts_version(showing, subject);
        return r == -ENOTEMPTY ? 0 : r < 0 ? r : 1;
    }

    bool is_news = subject->flags & NOTE_CHANGED && (!subject->has_entry || S_ISDIR(subject->host.mode));
    bool is_known_directory = subject->has_entry && subject->entry.base.inode == subject->entry.staged.inode;
    int r = is_news && subject->is_watched && !is_known_directory && is_worth_telling(tree, subject->path)
                ? tell_watchers(showing, subject)
                : 0;
    return r == -EAGAIN || r == -ESTALE ? r : is_news;
}

static bool has_writers(const struct tree *tree, const char *path)
{
    const struct entry *entry = layer_find(tree->layers[0], path);
    return entry && S_ISREG(entry->staged.mode) && file_has_writers(layer_files(tree->layers[0]), path);
}

/* Returns 1 while the workspace has a database of its own at the path, -ETXTBSY while it may be about to, and else 0.
 */
static int claims_database(const struct showing *showing, const struct subject *subject, bool *ret_is_log)
{
    const struct tree *tree = showing->carrier.tree;
    cleanup_strv struct strv members = {0};
    bool may_be_member = database_has_companion_name(subject->path) || database_has_fitting_size(&subject->host) ||
                         database_has_fitting_size(&subject->entry.staged);
    if (!may_be_member || !database_find_unit(tree, subject->path, &members))
        return 0;
    *ret_is_log = !string_equal(members.items[DATABASE_MAIN], subject->path);
    if (database_is_changed(tree, &members))
        return 1;
    STRV_EACH (member, &members)
        if (!showing->carrier.overrules && has_writers(tree, member))
            return -ETXTBSY;
    return 0;
}

/* SQLite would replay the host's log onto the workspace's database. */
static int hide_hosts_log(struct showing *showing, const struct subject *subject)
{
    const struct entry hidden = {.since_ns = realtime_ns(), .saved_at = NOT_SAVED, .flags = ENTRY_MIRROR};
    return subject->has_entry || !node_exists(&subject->shown)
               ? 0
               : carry_removal(&showing->carrier, subject->path, &hidden);
}

/* A mount on a name goes when the name is replaced, and with it whatever that mount concealed. A protected file is
 * therefore rewritten in place, and any other is left alone for as long as the host has one. */
static bool is_out_of_reach(const struct showing *showing, const struct subject *subject)
{
    const struct mask *mask = mask_set_find(&showing->carrier.tree->masks, subject->path);
    if (mask)
        return mask->mode != MASK_READONLY;
    return node_exists(&subject->host) && is_bound(showing, subject->path, !S_ISDIR(subject->host.mode));
}

static bool parent_is_shown(const struct showing *showing, const char *path)
{
    cleanup_cursor struct cursor view = CURSOR_AT(showing->kept->view.fd);
    return !means_absent(cursor_parent(&view, path));
}

int show_path(struct showing *showing, const struct host_change *change, const struct node *host)
{
    const struct tree *tree = showing->carrier.tree;
    const struct entry *entry = tree_find(tree, 0, change->path).entry;
    struct subject subject = {
        .path = change->path,
        .flags = change->flags,
        .host = *host,
        .has_entry = entry != NULL,
        .entry = entry ? *entry : (struct entry){.saved_at = NOT_SAVED},
        .is_watched = pins_concern(&showing->kept->pins, change->path),
    };
    if (!change->path[0] || is_out_of_reach(showing, &subject) || show_must_not_look(tree, change->path))
        return 0;
    if (!parent_is_shown(showing, change->path))
        return !entry && change->flags & NOTE_CHANGED;
    int r = stat_beneath(showing->kept->view.fd, change->path, &subject.shown);
    /* The overlay shows no directory of the host's under two names, and the old name is held. */
    if (r == -ESTALE && S_ISDIR(host->mode))
        r = !entry && screen_directory(showing, change->path) ? 0 : -EREMOTE;
    if (r < 0)
        return r;

    bool is_log = false;
    int claim = claims_database(showing, &subject, &is_log);
    if (claim != 0)
        return is_log && (r = hide_hosts_log(showing, &subject)) < 0 ? r : MIN(claim, 0);
    /* What was written under a mask is no work, and gives way when the mask is lifted. */
    if (entry && entry_is_kept(entry) && !(entry->flags & ENTRY_MASKED))
        return show_merge(showing, &subject);
    if (entry && entry_is_change(entry))
        subject.entry.base = (struct node){.mode = S_IFCHR};
    return show_hosts_version(showing, &subject);
}
