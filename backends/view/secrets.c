/* Hides the secrets, sockets and FIFOs that lie in what the view shows of the home, of `read` paths, and of
 * whatever else it has reached. The links that a search meets may show more, which is then searched in turn. */

#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/sys/socket.h"
#include "backends/view/draft.h"
#include "backends/view/search_rules.h"
#include "backends/view/system_directories.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_LINK_ROUNDS 3 /* how many links, each inside what the last has shown, are followed */

static void hide_finding(struct view_draft *draft, const struct place *found)
{
    const char *path = found->path;
    /* Naming a file shows it, and naming a credential store shows all that is in it. */
    if (strv_contains(&draft->granted, path) ||
        (found->reason == REASON_SECRET && path_is_within_any(path, &draft->stores)))
        return;
    if (strv_contains(&draft->identity, path)) {
        cleanup_free char *warning =
            xasprintf("%s: holds a password or a token, but git needs the file (move it to a credential helper)", path);
        if (!strv_contains(&draft->view->warnings, warning))
            strv_add(&draft->view->warnings, warning);
    } else if (S_ISLNK(found->type)) {
        cleanup_free char *target = realpath(path, NULL);
        if (target && !staging_tree_of(draft->spec->staging, target))
            store_hide_target(draft, target, REASON_SECRET);
    } else {
        draft_add(draft, path, VIEW_HIDDEN, found->reason, found->type);
        if (S_ISREG(found->type) && path_is_in_settings(found->alias ?: path, draft->home))
            settings_copy(draft, path, found->alias ?: path);
    }
}

static void search_and_hide(struct view_draft *draft, enum search_scope scope, int round, const struct places *roots,
                            struct places *out_links)
{
    if (roots->count == 0)
        return;
    cleanup_places struct places found = {0};
    cleanup_strv struct strv unsearched = {0};
    struct search_request request = {scope, round, draft->spec->policy->preset, draft->home, draft->view, roots};
    search_run(&request, &found, &unsearched);
    PLACES_EACH(finding, &found)
    {
        if (finding->reason == REASON_LINK)
            places_add(out_links, finding);
        else
            hide_finding(draft, finding);
    }
    STRV_EACH (root, &unsearched) {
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

static bool reads_directory(const struct view *view)
{
    VIEW_EACH (entry, view)
        if (entry->access == VIEW_READ && S_ISDIR(entry->type))
            return true;
    return false;
}

void secrets_hide(struct view_draft *draft)
{
    cleanup_places struct places home = {0};
    cleanup_places struct places read_paths = {0};
    bool writes_home = false;
    VIEW_EACH (entry, draft->view) {
        if (!S_ISDIR(entry->type))
            continue;
        writes_home |= entry->reason == REASON_WRITE && string_equal(entry->path, draft->home);
        if (entry->reason == REASON_READ && view_find(draft->view, entry->path) == entry &&
            !is_system_directory(entry->path))
            places_add(&read_paths, &(struct place){entry->path, .type = S_IFDIR});
    }
    if (draft->borrows_home || writes_home)
        places_add(&home, &(struct place){draft->home, .type = S_IFDIR});

    cleanup_places struct places links = {0};
    search_and_hide(draft, SEARCH_HOME, 0, &home, &links);
    draft->has_searched_home = true;
    search_and_hide(draft, SEARCH_READ_PATHS, 0, &read_paths, &links);
    for (int round = 0; round < LIMIT_LINK_ROUNDS; round++) {
        PLACES_EACH(link, &links)
        links_follow(draft, link);
        places_free(&links);
        search_and_hide(draft, SEARCH_REACHED, round, &draft->unsearched, &links);
        places_free(&draft->unsearched);
    }
    if (reads_directory(draft->view) || draft->spec->staging->trees[0].kind == STAGED_DIRECT)
        hide_bound_sockets(draft);
}
