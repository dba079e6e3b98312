/* Hides the secrets, sockets and FIFOs that lie in what the view shows of the home and of `read` paths. */

#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/sys/socket.h"
#include "backends/view/draft.h"
#include "backends/view/search.h"
#include "backends/view/system_directories.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

static void hide_finding(struct view_draft *draft, const struct view_entry *found)
{
    const char *path = found->path;
    /* Naming a file shows it, and naming a credential store shows all that is in it. */
    if (strv_contains(&draft->granted, path) ||
        (found->reason == REASON_SECRET && path_is_within_any(path, &draft->stores)))
        return;
    if (strv_contains(&draft->identity, path)) {
        strv_take(&draft->view->warnings,
                  xasprintf("%s: holds a password or a token, but git needs the file (move it to a credential helper)",
                            path));
    } else if (S_ISLNK(found->type)) {
        cleanup_free char *target = realpath(path, NULL);
        if (target && !staging_tree_of(draft->spec->staging, target))
            store_hide_target(draft, target, REASON_SECRET);
    } else {
        draft_add(draft, path, VIEW_HIDDEN, found->reason, found->type);
    }
}

static void search_and_hide(struct view_draft *draft, enum search_scope scope, const struct strv *roots)
{
    if (roots->count == 0)
        return;
    cleanup_view struct view found = {0};
    search_run(&(struct search_request){scope, draft->spec->policy->preset, draft->home, draft->view, roots}, &found);
    VIEW_EACH (entry, &found)
        hide_finding(draft, entry);
    STRV_EACH (root, &found.unsearched) {
        strv_add(&draft->view->unsearched, root);
        if (scope == SEARCH_READ_PATHS)
            strv_take(&draft->view->warnings,
                      xasprintf("filesystem.read: %s was searched only in part, so a secret deep in it may be readable",
                                root));
    }
}

static bool is_system_directory(const char *path)
{
    return names_find(system_directories, path) >= 0 || path_is_within(path, "/sys") || path_is_within(path, "/dev");
}

/* The search leaves out package trees and the source, and has limits. The kernel knows every bound socket. */
static void hide_bound_sockets(struct view_draft *draft)
{
    cleanup_strv struct strv sockets = {0};
    bound_sockets_list(&sockets);
    STRV_EACH (bound, &sockets) {
        cleanup_free char *path = realpath(bound, NULL);
        const struct view_entry *above = path ? view_find(draft->view, path) : NULL;
        if (!above || string_equal(above->path, path))
            continue;
        bool is_direct =
            above->access == VIEW_STAGED && staging_tree_of(draft->spec->staging, path)->kind == STAGED_DIRECT;
        if ((above->access == VIEW_READ || is_direct) && S_ISSOCK(host_path_type(path)))
            draft_add(draft, path, VIEW_HIDDEN, REASON_CHANNEL, S_IFSOCK);
    }
}

void secrets_hide(struct view_draft *draft)
{
    cleanup_strv struct strv home = {0};
    cleanup_strv struct strv read_paths = {0};
    bool reads_directory = false;
    bool writes_home = false;
    VIEW_EACH (entry, draft->view) {
        if (!S_ISDIR(entry->type))
            continue;
        reads_directory |= entry->reason == REASON_READ;
        writes_home |= entry->reason == REASON_WRITE && string_equal(entry->path, draft->home);
        if (entry->reason == REASON_READ && view_find(draft->view, entry->path) == entry &&
            !is_system_directory(entry->path))
            strv_add(&read_paths, entry->path);
    }
    if (draft->borrows_home || writes_home)
        strv_add(&home, draft->home);
    search_and_hide(draft, SEARCH_HOME, &home);
    search_and_hide(draft, SEARCH_READ_PATHS, &read_paths);
    if (reads_directory || draft->spec->staging->trees[0].kind == STAGED_DIRECT)
        hide_bound_sockets(draft);
}
