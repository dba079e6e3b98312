/* The paths that a policy names: `read`, `write` and `hide`. Links are resolved here, on the host, and never in the
 * sandbox, where the command could have planted them. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/sys/listing.h"
#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

static void forbid(struct view_draft *draft, const char *path, enum view_reason reason)
{
    cleanup_free char *resolved = NULL;
    /* A path that cannot be resolved cannot be reached by the command either. */
    if (host_path_resolve(NULL, path, NULL, NULL, &resolved) < 0)
        return;
    strv_add(&draft->forbidden, resolved);
    if (resolved[1])
        draft_add(draft, resolved, VIEW_HIDDEN, reason, host_path_type(resolved));
}

void grants_add_forbidden(struct view_draft *draft)
{
    STRV_EACH (path, &draft->spec->request->daemon_paths)
        forbid(draft, path, REASON_DAEMON);
    STRV_EACH (path, &draft->spec->policy->hide)
        forbid(draft, path, REASON_HIDE);
}

/* The source is staged and masked whatever the policy says of it; only `write` reaches inside. Returns why this one
 * does not, or NULL. */
static const char *refusal_in_tree(const struct view_draft *draft, const struct staged_tree *tree, const char *path)
{
    const char *rest = path + strlen(tree->path);
    if (!rest[0] || mask_set_find(&tree->masks, rest + 1))
        return "the source is staged";
    if (!backend_traits[draft->spec->request->backend].init_mounts && mask_set_find_beneath(&tree->masks, rest + 1))
        return "it holds a masked file, so it is staged like the rest of the source";
    return NULL;
}

/* Returns why the path is left out, or NULL. */
static const char *grant_resolved(struct view_draft *draft, enum view_access access, const char *path)
{
    if (path_is_within(path, "/proc") || string_equal(path, "/dev") || path_is_within(path, "/dev/pts") ||
        (access == VIEW_WRITE && path_is_within(path, "/sys")))
        return "the sandbox has its own";
    if (path_is_within_any(path, &draft->forbidden))
        return "it is hidden";
    strv_add(&draft->granted, path);
    const struct staged_tree *tree = staging_tree_of(draft->spec->staging, path);
    if (tree && access == VIEW_READ)
        return NULL;
    const char *refusal = tree ? refusal_in_tree(draft, tree, path) : NULL;
    mode_t type = host_path_type(path);
    if (draft->spec->request->is_replay && (S_ISSOCK(type) || S_ISFIFO(type)))
        draft_add(draft, path, VIEW_HIDDEN, REASON_CHANNEL, type);
    else if (!refusal)
        draft_add(draft, path, access, access == VIEW_READ ? REASON_READ : REASON_WRITE, type);
    return refusal;
}

/* "/" means all that is not the sandbox's own. */
static void grant_whole_host(struct view_draft *draft, enum view_access access)
{
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, "/", &names);
    strv_sort_unique(&names);
    STRV_EACH (name, &names) {
        cleanup_free char *path = xasprintf("/%s", name);
        const struct view_entry *entry = view_find(draft->view, path);
        bool is_own = string_equal(path, "/sys") || (entry && entry->access == VIEW_PRIVATE);
        if (!is_own && !S_ISLNK(host_path_type(path)) && faccessat(AT_FDCWD, path, R_OK, 0) == 0)
            (void)grant_resolved(draft, access, path);
    }
    strv_take(&draft->view->wide_grants,
              xasprintf("the whole host is %s", access == VIEW_READ ? "readable" : "writable"));
}

static void grant_each(struct view_draft *draft, enum view_access access, const struct strv *paths, const char *key)
{
    STRV_EACH (path, paths) {
        cleanup_free char *resolved = draft_follow(draft, path);
        const char *refusal = NULL;
        if (!resolved)
            refusal = strerror(errno);
        else if (!resolved[1])
            grant_whole_host(draft, access);
        else
            refusal = grant_resolved(draft, access, resolved);
        if (refusal)
            strv_take(&draft->view->warnings, xasprintf("%s: %s is left out: %s", key, path, refusal));
    }
}

void grants_add(struct view_draft *draft)
{
    grant_each(draft, VIEW_READ, &draft->spec->policy->read, "filesystem.read");
    grant_each(draft, VIEW_WRITE, &draft->spec->policy->write, "filesystem.write");
}

/* Whether the command could rename the host's own directory `path`. */
static bool can_be_renamed(const struct view_draft *draft, const char *path)
{
    const struct view_entry *above = view_find(draft->view, path);
    if (!above || string_equal(above->path, path))
        return false;
    const struct staged_tree *tree = staging_tree_of(draft->spec->staging, path);
    bool writes_host = above->access == VIEW_WRITE || (above->access == VIEW_STAGED && tree->kind == STAGED_DIRECT);
    return writes_host && !(tree && refusal_in_tree(draft, tree, path)) && S_ISDIR(host_path_type(path));
}

/* Renaming a parent in a writable path would carry a hidden file, the home or the source itself to a name at which the
 * next run finds it bare. A mount point cannot be renamed. */
void grants_pin_parents(struct view_draft *draft)
{
    if (draft->spec->policy->write.count == 0 && draft->spec->staging->trees[0].kind != STAGED_DIRECT)
        return;
    cleanup_strv struct strv parents = {0};
    VIEW_EACH (entry, draft->view) {
        bool stays_put = entry->access == VIEW_PRIVATE || entry->access == VIEW_READ || entry->access == VIEW_STAGED ||
                         (entry->access == VIEW_HIDDEN && entry->reason != REASON_CHANNEL);
        for (const char *slash = entry->path; stays_put && (slash = strchr(slash + 1, '/'));)
            strv_take(&parents, xmemdup(entry->path, (size_t)(slash - entry->path)));
    }
    strv_sort_unique(&parents);
    STRV_EACH (parent, &parents)
        if (can_be_renamed(draft, parent))
            draft_add(draft, parent, VIEW_WRITE, REASON_PIN, S_IFDIR);
}

/* What makes a grant wide, or NULL. */
static const char *describe_width(const struct view_draft *draft, const struct view_entry *grant)
{
    if (draft->home && path_is_within(draft->home, grant->path))
        return string_equal(draft->home, grant->path) ? "the whole home" : "which holds the home";
    if (strv_contains(&draft->stores, grant->path))
        return "a credential store";
    if (S_ISSOCK(grant->type))
        return "a socket of the host";
    if (grant->access == VIEW_READ)
        return NULL;
    if (path_is_within(draft->spec->staging->trees[0].path, grant->path))
        return "which holds the source";
    const struct view_entry *under = view_find_under(draft->view, grant);
    bool is_trusted_by_host = (under && (under->access == VIEW_SYSTEM ||
                                         (under->access == VIEW_BORROWED && under->reason != REASON_CACHE))) ||
                              path_is_within_any(grant->path, &draft->stores);
    return is_trusted_by_host ? "settings or programs that the host uses" : NULL;
}

void grants_note_wide(struct view_draft *draft)
{
    /* The parts of the whole host need no lines of their own. */
    bool has_whole_host = draft->view->wide_grants.count > 0;
    if (draft->spec->policy->ssh_agent)
        strv_add(&draft->view->wide_grants,
                 "the caller's ssh agent signs for the command, with every key that it holds");
    VIEW_EACH (entry, draft->view) {
        const char *device = entry->access == VIEW_DEVICE ? device_describe_width(entry) : NULL;
        if (device)
            strv_take(&draft->view->wide_grants, xasprintf("%s, %s, can be opened", entry->path, device));
        if (entry->reason == REASON_GIT_OBJECTS && S_ISDIR(entry->type))
            strv_take(&draft->view->wide_grants,
                      xasprintf("%s, all the history of a repository that the source borrows from, is readable",
                                entry->path));
        if ((entry->reason != REASON_READ && entry->reason != REASON_WRITE) ||
            (has_whole_host && !strchr(entry->path + 1, '/')))
            continue;
        const char *width = describe_width(draft, entry);
        if (width)
            strv_take(&draft->view->wide_grants, xasprintf("%s, %s, is %s", entry->path, width,
                                                           entry->access == VIEW_READ ? "readable" : "writable"));
    }
}
