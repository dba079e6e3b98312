/* The links among the home's settings: a dotfile manager's, and those that move a cache to another disk. Programs also
 * leave links there, to documents and projects that they have worked on, and those must show nothing. */

#include <sys/stat.h>

#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* Down to here, as in .local/share/tool, a link that leaves the home is taken for a directory that was moved. */
#define MOVED_DEPTH 3

static const char *const settings_words[] = {"dotfile", "dots", "config", "stow", "cache", NULL};
static const char *const personal_directories[] = {"Desktop", "Documents", "Downloads", "Music", "Pictures",
                                                   "Videos",  "Public",    "Templates", "Mail",  NULL};

static int depth_of(const char *relative)
{
    int depth = 1;
    for (const char *slash = relative; (slash = strchr(slash, '/')); slash++)
        depth++;
    return depth;
}

static bool speaks_of_settings(const char *path)
{
    for (const char *const *word = settings_words; *word; word++)
        if (strcasestr(path, *word))
            return true;
    return false;
}

/* As stow lays its packages out. */
static bool mirrors(const char *target, const char *name)
{
    size_t length = strlen(name + 1);
    return strlen(target) > length && string_equal(target + strlen(target) - length, name + 1);
}

static bool is_personal(const struct view_draft *draft, const char *path)
{
    const char *place = path_is_within(path, draft->home) ? path + strlen(draft->home) : "";
    cleanup_free char *first = place[0] ? xmemdup(place + 1, strcspn(place + 1, "/")) : NULL;
    return first && names_find(personal_directories, first) >= 0;
}

/* A command that may write a cache can leave a link there for later runs, under any name. */
static bool leads_from_cache_to_work(const struct view_draft *draft, const char *name, const char *target)
{
    cleanup_free char *top = xmemdup(name, strcspn(name, "/"));
    return name[strlen(top)] && home_entry_is_cache(top) && !draft_shows(draft, target) &&
           (is_personal(draft, target) || directory_is_project(target) || draft_lies_in_project(draft, target));
}

/* `name` is the link's path in the home. */
static bool leads_to_settings(const struct view_draft *draft, const char *name, const struct reach *target)
{
    bool is_at_home = path_is_within(target->path, draft->home);
    const char *place = is_at_home ? target->path + strlen(draft->home) + 1 : target->path;
    if (speaks_of_settings(place) || mirrors(place, name))
        return true;
    if (is_personal(draft, target->path))
        return false;
    const char *last = path_name(name) + (path_name(name)[0] == '.');
    if (S_ISDIR(target->type) && directory_is_project(target->path) && !strstr(path_name(place), last))
        return false;
    int depth = depth_of(name);
    return depth == 1 || path_is_within(name, ".config") || (depth <= MOVED_DEPTH && !is_at_home);
}

static bool is_in_program_directory(const char *name)
{
    cleanup_free char *directory = xmemdup(name, path_parent_length(name));
    return string_equal(path_name(directory), "bin") || string_equal(path_name(directory), "shims");
}

void links_follow(struct view_draft *draft, const struct place *link)
{
    const char *alias = link->alias ?: link->path;
    const char *name = alias + strlen(draft->home) + 1;
    cleanup_reach struct reach target = {0};
    if (!draft->shows_tools || !draft_reach_link(draft, link->path, &target) || target.is_steered ||
        leads_from_cache_to_work(draft, name, target.path))
        return;
    if (S_ISREG(target.type) && is_in_program_directory(name)) {
        tools_show_program(draft, link->path);
        return;
    }
    if (draft_is_undecided(draft, target.path) && !leads_to_settings(draft, name, &target))
        return;
    struct showing how = {home_entry_is_cache(name) ? REASON_CACHE : REASON_LINKED, alias,
                          .is_written = depth_of(name) == 1 || !path_is_within(name, ".config")};
    if (draft_show(draft, target.path, target.type, how))
        draft_show_links(draft, &target.links);
}
