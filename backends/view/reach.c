/* Shows the paths that no grant names: those that links, variables, PATH and git's configuration lead to. Every such
 * step goes through here, so that each obeys the same rules. Nothing is shown that a rule hides, or that holds the home
 * or a source; a link that the caller may not have made is reported; and all that is shown gets searched for secrets.
 */

#include <limits.h>
#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* clang-format off */
static const char *const project_marks[] = {
    ".git", ".hg", ".svn", "package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "Gemfile", "pom.xml",
    "Makefile", "CMakeLists.txt", "meson.build", NULL,
};
/* clang-format on */

bool directory_holds_any(const char *directory, const char *const *names)
{
    for (; *names; names++) {
        cleanup_free char *path = xasprintf("%s/%s", directory, *names);
        if (host_path_type(path) != 0)
            return true;
    }
    return false;
}

bool directory_is_project(const char *directory)
{
    return directory_holds_any(directory, project_marks);
}

bool draft_lies_in_project(const struct view_draft *draft, const char *path)
{
    cleanup_free char *above = xstrdup(path);
    for (size_t length; (length = path_parent_length(above)) > 0;) {
        above[length] = '\0';
        if (draft->home && path_is_within(draft->home, above))
            break;
        if (directory_is_project(above))
            return true;
    }
    return false;
}

bool draft_distrusts(const struct view_draft *draft, const char *path)
{
    const struct view_entry *entry = view_find(draft->view, path);
    return (entry && entry->access == VIEW_WRITE) || staging_tree_of(draft->spec->staging, path);
}

static bool is_steering(const struct view_draft *draft, const char *link)
{
    const struct view_entry *entry = view_find(draft->view, link);
    struct stat status;
    if (entry && entry->access == VIEW_SYSTEM)
        return false;
    return draft_distrusts(draft, link) || path_is_within_any(link, &draft->forbidden) || lstat(link, &status) < 0 ||
           (status.st_uid != draft->caller && status.st_uid != 0);
}

/* `known` is a resolved directory, or NULL. */
static bool reach_from(const struct view_draft *draft, const char *known, const char *path, struct reach *ret)
{
    if (host_path_resolve(known, path, NULL, &ret->links, &ret->path) < 0 || !ret->path[1])
        return false;
    STRV_EACH (link, &ret->links)
        ret->is_steered |= is_steering(draft, link);
    ret->type = host_path_type(ret->path);
    return ret->type != 0;
}

bool draft_reach(const struct view_draft *draft, const char *path, struct reach *ret)
{
    return path && path[0] == '/' && access(path, F_OK) == 0 && reach_from(draft, draft->home, path, ret);
}

bool draft_reach_link(struct view_draft *draft, const char *link, struct reach *ret)
{
    char text[PATH_MAX] = {0};
    if (readlink(link, text, sizeof(text) - 1) <= 0)
        return false;
    cleanup_free char *start = xmemdup(link, text[0] == '/' ? 0 : path_parent_length(link));
    const char *rest = text + (text[0] == '/');
    for (; string_starts_with(rest, "../"); rest += strlen("../"))
        start[path_parent_length(start)] = '\0';
    cleanup_free char *path = xasprintf("%s/%s", start, rest);

    /* A home may have hundreds of links, and neighbours mostly lead into one directory. */
    bool is_near = draft->last_reached && path_is_within(path, draft->last_reached);
    strv_add(&ret->links, link);
    if (!reach_from(draft, is_near ? draft->last_reached : draft->home, path, ret))
        return false;
    free(draft->last_reached);
    draft->last_reached = xmemdup(ret->path, path_parent_length(ret->path));
    return true;
}

void reach_free(struct reach *reach)
{
    free(reach->path);
    strv_free(&reach->links);
}

bool draft_is_undecided(const struct view_draft *draft, const char *path)
{
    const struct view_entry *entry = view_find(draft->view, path);
    if (!entry)
        return path[0] && !path_is_within(path, "/sys");
    if (entry->access != VIEW_PRIVATE || string_equal(entry->path, path))
        return false;
    return entry->reason == REASON_HOME || entry->reason == REASON_EMPTY_HOME || string_equal(entry->path, "/tmp") ||
           string_equal(entry->path, "/var/tmp");
}

bool draft_shows(const struct view_draft *draft, const char *path)
{
    const struct view_entry *entry = view_find(draft->view, path);
    return view_shows_host(entry) || (entry && entry->access == VIEW_STAGED);
}

/* Such as /home, /var or /mnt, or a directory of projects. */
static bool holds_too_much(const struct view_draft *draft, const char *directory)
{
    VIEW_EACH_BENEATH (entry, draft->view, directory)
        if (entry->access == VIEW_SYSTEM || entry->access == VIEW_PRIVATE || entry->access == VIEW_STAGED)
            return true;
    struct stat status;
    return (draft->home && path_is_within(draft->home, directory)) || lstat(directory, &status) < 0 ||
           status.st_mode & S_ISVTX || (path_parent_length(directory) == 0 && status.st_uid == 0);
}

static bool lies_in_borrowed_home(const struct view_draft *draft, const char *path)
{
    return draft->borrows_home && path_is_within(path, draft->home);
}

bool draft_show(struct view_draft *draft, const char *path, mode_t type, struct showing how)
{
    if (!draft_is_undecided(draft, path))
        return draft_shows(draft, path);
    if (!(S_ISREG(type) || (S_ISDIR(type) && !holds_too_much(draft, path))) ||
        draft->unsearched.count == LIMIT_SEARCH_ROOTS)
        return false;

    bool is_at_home = lies_in_borrowed_home(draft, path);
    /* Variables differ from run to run, and a mount serves a run that shares the overlay of another's home. */
    bool is_borrowed = is_at_home && !(how.reason == REASON_NAMED && S_ISREG(type));
    if (!is_at_home && how.is_written && S_ISDIR(type) && draft->borrowed_elsewhere < LIMIT_BORROWED_ELSEWHERE &&
        !path_is_within(path, view_home(draft->view)->path)) {
        draft->borrowed_elsewhere++;
        is_borrowed = true;
    }
    draft_add(draft, path, is_borrowed ? VIEW_BORROWED : VIEW_READ, how.reason, type);
    /* The search of the home is enough for the tools and the settings that lie there in their usual places. */
    bool is_usual = how.alias ? string_equal(how.alias, path) : how.reason == REASON_TOOL;
    if (!is_at_home || draft->has_searched_home || !is_usual)
        places_add(&draft->unsearched, &(struct place){(char *)path, (char *)how.alias, type});
    return true;
}

void draft_show_links(struct view_draft *draft, const struct strv *links)
{
    STRV_EACH (link, links) {
        const struct view_entry *entry = view_find(draft->view, link);
        cleanup_free char *target = NULL;
        if (entry && entry->access != VIEW_PRIVATE)
            continue;
        if (lies_in_borrowed_home(draft, link))
            draft_add(draft, link, VIEW_BORROWED, REASON_LINK, S_IFLNK);
        else if (host_path_resolve(NULL, link, NULL, NULL, &target) == 0)
            view_add(&draft->links, &(struct view_entry){link, VIEW_LINK, REASON_LINK, S_IFLNK, .target = target});
    }
}

bool draft_show_reached(struct view_draft *draft, const char *path, struct showing how)
{
    cleanup_reach struct reach reach = {0};
    if (!draft_reach(draft, path, &reach) || reach.is_steered || !draft_show(draft, reach.path, reach.type, how))
        return false;
    draft_show_links(draft, &reach.links);
    return true;
}

void draft_show_copy(struct view_draft *draft, const char *path, enum view_reason reason, const char *content,
                     bool is_whole)
{
    enum view_access access = is_whole ? VIEW_READ : VIEW_HIDDEN;
    draft_add(draft, path, access, reason, S_IFREG);
    view_set_content(draft->view, path, access, content);
}
