#include "daemon/init/refusals/refused_paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/confine/path_calls.h"
#include "backends/sys/host_path.h"
#include "daemon/init/refusals/refusals.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* Without a root of its own, init sees all of the host, and only the view tells what the command is refused. */
static bool has_own_root(const struct sandbox *sandbox)
{
    return !backend_traits[sandbox->plan.backend].works_in_place;
}

static char *read_absolute_path(const struct held_call *held, const struct path_call *call)
{
    char path[PATH_MAX];
    if (held_call_read_string(held, call->path, path, sizeof(path)) < 0 || !path[0])
        return NULL;
    if (path[0] == '/')
        return xstrdup(path);
    char link[64];
    char base[PATH_MAX];
    if (call->dir_fd == AT_FDCWD)
        snprintf(link, sizeof(link), "/proc/%d/cwd", held->pid);
    else
        snprintf(link, sizeof(link), "/proc/%d/fd/%d", held->pid, call->dir_fd);
    ssize_t size = readlink(link, base, sizeof(base));
    return size > 0 && base[0] == '/' ? xasprintf("%.*s/%s", size == 1 ? 0 : (int)size, base, path) : NULL;
}

static char *resolve(const char *path, bool follows_link)
{
    char *resolved = NULL;
    if (follows_link || !path_is_plain(path_name(path)))
        return host_path_resolve(NULL, path, NULL, NULL, &resolved) < 0 ? NULL : resolved;
    cleanup_free char *parent = path_absolute_parent(path);
    cleanup_free char *directory = resolve(parent, true);
    return directory ? xasprintf("%s/%s", directory[1] ? directory : "", path_name(path)) : NULL;
}

/* A backend that works in place has the source and the home at other paths. NULL for its temporary directory. */
static char *spell_as_host(const struct sandbox *sandbox, const char *path)
{
    if (has_own_root(sandbox))
        return xstrdup(path);
    const struct view_entry *home = view_home(&sandbox->plan.view);
    if (path_is_within(path, sandbox->paths.source))
        return xasprintf("%s%s", sandbox->staging.trees[0].path, path + strlen(sandbox->paths.source));
    if (home && path_is_within(path, sandbox->paths.home))
        return xasprintf("%s%s", home->path, path + strlen(sandbox->paths.home));
    return path_is_within(path, sandbox->plan.store) ? NULL : xstrdup(path);
}

static const struct mask *mask_at(const struct sandbox *sandbox, const char *path)
{
    const struct staged_tree *tree = staging_tree_of(&sandbox->staging, path);
    return tree && path[strlen(tree->path)] ? mask_set_find(&tree->masks, path + strlen(tree->path) + 1) : NULL;
}

/* Most calls end here, with one look at the disk at the most. A link that leads out of such a place is seen only by a
 * trace. */
static bool is_plainly_writable(const struct sandbox *sandbox, const char *path)
{
    if (!path_is_plain(path + 1))
        return false;
    cleanup_free char *on_host = spell_as_host(sandbox, path);
    const struct view_entry *entry = on_host ? view_find(&sandbox->plan.view, on_host) : NULL;
    if (!entry)
        return !on_host;
    if (entry->access == VIEW_STAGED)
        return !mask_at(sandbox, on_host);
    if (entry->reason != REASON_TEMPORARY || !has_own_root(sandbox))
        return entry->access == VIEW_WRITE || string_equal(path, "/dev/null");
    cleanup_free char *parent = path_absolute_parent(path);
    return string_equal(parent, entry->path) ||
           (!view_first_beneath(&sandbox->plan.view, parent) && host_path_type(parent));
}

static bool succeeds(const char *path, enum refusal_kind kind)
{
    if (kind == REFUSED_READ)
        return access(path, F_OK) == 0;
    if (kind != REFUSED_REMOVE && host_path_type(path))
        return kind == REFUSED_MKDIR || access(path, W_OK) == 0;
    cleanup_free char *parent = path_absolute_parent(path);
    return access(parent, W_OK) == 0;
}

/* Tools keep their state in the home's dot-entries, and Go in ~/go. Whatever else a command writes in the home, or
 * beside a source in a temporary directory, it means to be found there afterwards. */
static bool goes_astray(const struct view *view, const struct view_entry *entry, const char *path)
{
    cleanup_free char *parent = path_absolute_parent(path);
    if (entry && entry->reason == REASON_TEMPORARY)
        return !string_equal(parent, entry->path) && view_first_beneath(view, parent);
    const struct view_entry *home = view_home(view);
    if (!entry || !home || !path_is_within(path, home->path) || !path[strlen(home->path)] || view_shows_host(entry))
        return false;
    const char *relative = path + strlen(home->path) + 1;
    return relative[0] != '.' && !path_is_within(relative, "go");
}

/* Writing over a concealed file is the worker's to report, as `masked_write`. */
static void note_in_source(const struct sandbox *sandbox, const char *inside, const struct mask *mask,
                           struct refusal *refusal)
{
    refusal->is_read_only = mask->mode == MASK_READONLY;
    /* A mount can only make a hidden file empty. Elsewhere, one that is there is the command's own. */
    bool is_own = mask->mode == MASK_HIDE && sandbox->staging.trees[0].kind != STAGED_DIRECT && host_path_type(inside);
    if (is_own || refusal->is_read_only == (refusal->kind == REFUSED_READ))
        return;
    refusal->reason = REASON_SOURCE;
    refusal->place = mask->path;
    refusals_add(refusal);
}

static bool needs_no_grant(const struct sandbox *sandbox, const struct view_entry *entry, const char *path)
{
    bool is_on_the_way = view_first_beneath(&sandbox->plan.view, path) || !path[1] ||
                         (entry && entry->access == VIEW_PRIVATE && string_equal(entry->path, path));
    return view_shows_host(entry) || (entry && entry->content) ||
           (!entry && backend_traits[sandbox->plan.backend].uses_image) ||
           (!has_own_root(sandbox) &&
            (is_on_the_way || path_is_within(sandbox->plan.store, path) || S_ISLNK(host_path_type(path))));
}

static void note_outside(const struct sandbox *sandbox, const char *inside, const struct view_entry *entry,
                         struct refusal *refusal)
{
    const char *path = refusal->target;
    bool reads = refusal->kind == REFUSED_READ;
    if (path_is_within(path, "/proc") || path_is_within(path, "/sys") ||
        (!has_own_root(sandbox) && path_is_within(path, "/dev")) || (reads && needs_no_grant(sandbox, entry, path)))
        return;
    bool is_covered = reads && entry && entry->access == VIEW_HIDDEN;
    bool is_own = has_own_root(sandbox) || !string_equal(inside, path);
    if (is_own && !is_covered && succeeds(inside, refusal->kind)) {
        bool is_new = refusal->kind == REFUSED_WRITE || (refusal->kind == REFUSED_MKDIR && !host_path_type(inside));
        refusal->went_astray = is_new && goes_astray(&sandbox->plan.view, entry, path);
        if (!refusal->went_astray)
            return;
    }
    refusal->reason = entry ? entry->reason : REASON_COUNT;
    refusal->place = entry ? entry->path : NULL;
    refusals_add(refusal);
}

bool refused_paths_note(const struct held_call *held)
{
    struct path_call call;
    if (!path_call_decode(&held->data, &call))
        return false;
    const struct sandbox *sandbox = held->sandbox;
    if (sandbox->plan.kind == PLAN_FILE_CALL || (call.kind == REFUSED_READ && !sandbox->plan.is_traced))
        return true;
    cleanup_free char *given = read_absolute_path(held, &call);
    if (!given || (!sandbox->plan.is_traced && is_plainly_writable(sandbox, given)))
        return true;

    cleanup_free char *inside = resolve(given, call.follows_link);
    cleanup_free char *on_host = inside ? spell_as_host(sandbox, inside) : NULL;
    if (!on_host)
        return true;
    struct refusal refusal = {on_host, call.kind};
    const struct view_entry *entry = view_find(&sandbox->plan.view, on_host);
    const struct mask *mask = mask_at(sandbox, on_host);
    if (mask)
        note_in_source(sandbox, inside, mask, &refusal);
    else if (sandbox->plan.view.count > 0 && !(entry && (entry->access == VIEW_STAGED || entry->access == VIEW_WRITE)))
        note_outside(sandbox, inside, entry, &refusal);
    return true;
}

bool refused_path_stands(const struct sandbox *sandbox, const struct refusal *refusal)
{
    if (refusal->went_astray || refusal->reason == REASON_SOURCE || !has_own_root(sandbox))
        return true;
    const struct view_entry *entry = view_find(&sandbox->plan.view, refusal->target);
    return (refusal->kind == REFUSED_READ && entry && entry->access == VIEW_HIDDEN) ||
           !succeeds(refusal->target, refusal->kind);
}
