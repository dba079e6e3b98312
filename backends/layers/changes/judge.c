#include "backends/layers/changes/judge.h"

#include <fcntl.h>

#include "backends/git/ignore.h"
#include "backends/git/tracking.h"
#include "backends/layers/repository/git_dir.h"
#include "backends/sys/host_path.h"
#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_INNER_REPOSITORIES 256 /* whose configuration is read */

/* Adds where the path leads on the host, and each link on the way, since changing one leads it elsewhere. A path that
 * `is_known` by its name needs no entry of its own. */
static void add_destination(const char *source, const char *path, bool is_known, struct strv *out)
{
    size_t before = out->count;
    cleanup_free char *resolved = NULL;
    if (host_path_resolve(source, path, NULL, out, &resolved) == 0 && (!is_known || out->count > before))
        strv_add(out, resolved);
}

/* The same, and for a directory also where the links directly in it lead. */
static void add_with_entries(const char *source, const char *path, bool is_known, struct strv *out)
{
    add_destination(source, path, is_known, out);
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, path, &names);
    STRV_EACH (name, &names) {
        cleanup_free char *entry = path_join(path, name);
        if (!git_is_sample(name) && S_ISLNK(host_path_type(entry)))
            add_destination(source, entry, true, out);
    }
}

static void add_hooks(const char *source, const char *directory, struct strv *out)
{
    cleanup_free char *resolved = NULL;
    if (host_path_resolve(source, directory, NULL, NULL, &resolved) < 0)
        return;
    if (!path_is_within(source, resolved)) {
        add_with_entries(source, directory, git_is_command_place(git_inner_path(directory)), out);
        return;
    }
    /* A directory that holds the whole source cannot count whole. */
    for (const char *const *name = git_hook_names; *name; name++) {
        cleanup_free char *hook = path_join(resolved, *name);
        add_destination(source, hook, false, out);
    }
}

static void add_places_of_git(const char *source, const struct git_settings *settings, struct strv *out)
{
    STRV_EACH (file, &settings->files)
        add_destination(source, file, git_is_command_place(git_inner_path(file)), out);
    STRV_EACH (directory, &settings->hook_directories)
        add_hooks(source, directory, out);
}

/* The host's submodules and other repositories inside the source that hold a change, relative and sorted. */
static void find_inner_repositories(const struct change_list *list, const struct tree *source, struct strv *out)
{
    const char *last = "";
    size_t shut = 0; /* how much of `last` names a directory that can hold none, with its '/' */
    for (const struct change *change = list->items; change < list->items + list->count; change++) {
        const char *path = change->new.path;
        if (change->tree != source || (shut > 0 && strncmp(path, last, shut) == 0))
            continue;
        shut = 0;
        for (const char *slash = strchr(path, '/'); slash && shut == 0; slash = strchr(slash + 1, '/')) {
            size_t length = (size_t)(slash - path);
            if (strncmp(path, last, length + 1) == 0)
                continue;
            cleanup_free char *directory = xmemdup(path, length);
            cleanup_free char *dot_git = path_join(directory, GIT_DIR_NAME);
            if (git_inner_path(directory) || !S_ISDIR(node_at(source->host_fd, directory).mode))
                shut = length + 1;
            else if (node_at(source->host_fd, dot_git).mode != 0)
                strv_add(out, directory);
        }
        last = path;
    }
    strv_sort_unique(out);
}

static void add_places_behind_links(const struct tree *source, struct strv *out)
{
    for (const char *const *name = sensitive_names; *name; name++) {
        cleanup_free char *top = xmemdup(*name, strcspn(*name, "/"));
        if (faccessat(source->host_fd, top, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        cleanup_free char *path = path_join(source->path, *name);
        add_with_entries(source->path, path, true, out);
    }
}

struct ignoring {
    struct git_ignore *rules;
    struct git_tracking tracking;
    const struct strv *inner_repositories;
};

/* Git ignores no file that it tracks, and only the source's own index is read. */
static bool may_be_tracked(struct ignoring *ignoring, const char *path)
{
    return paths_cover(ignoring->inner_repositories, path) || git_tracking_find(&ignoring->tracking, path) ||
           ignoring->tracking.unreadable;
}

static bool is_ignored_side(struct ignoring *ignoring, const char *path, const struct node *node)
{
    return !node_exists(node) ||
           (!git_inner_path(path) && git_ignore_matches(ignoring->rules, path, S_ISDIR(node->mode)));
}

static void mark_ignored(struct change_list *list, const struct tree *source, const struct git_settings *settings,
                         const struct strv *inner_repositories)
{
    struct ignoring ignoring = {
        git_ignore_new(source->path, settings), {.source = source->path, .directory = xstrdup("")}, inner_repositories};
    for (struct change *change = list->items; change < list->items + list->count; change++)
        change->ignored = change->tree == source && is_ignored_side(&ignoring, change->new.path, change->after) &&
                          is_ignored_side(&ignoring, change->old.path, change->before) &&
                          !(node_has_content(change->before) && may_be_tracked(&ignoring, change->old.path));
    git_ignore_free(&ignoring.rules);
    git_tracking_free(&ignoring.tracking);
}

static bool is_sensitive(struct sensitivity *sensitivity, const struct change *change)
{
    const struct tree *tree = change->tree;
    const char *inner = tree_git_path(tree, change->new.path);
    /* Git never rewrites an object, and the file behind a link is not the one that was checked. */
    bool is_rewritten = change->op == CHANGE_MODIFIED && ((change->new.entry && change->new.entry->stamp != 0) ||
                                                          !node_same_type(change->before, change->after));
    if (git_is_object(inner) ? is_rewritten || S_ISLNK(change->after->mode)
                             : node_has_content(change->after) && git_is_unfinished(inner))
        return true;
    if (change->op == CHANGE_DELETED)
        return sensitivity_test_deletion(sensitivity, tree, change->old.path, change->before->mode) &&
               !git_prunes_living_worktree(tree, &change->new);
    bool sides_differ = change->op != CHANGE_MODIFIED || !node_same_type(change->before, change->after);
    return (sensitivity_test(sensitivity, tree, change->new.path, change->after->mode) ||
            (sides_differ && sensitivity_test(sensitivity, tree, change->old.path, change->before->mode))) &&
           !git_prunes_living_worktree(tree, &change->new);
}

int change_list_judge(struct change_list *list, const struct tree *source, const char *home,
                      const struct strv *sensitive_globs, struct sensitivity *out, struct error *err)
{
    int r = list->count > 0 && sensitive_globs->count > 0 ? glob_list_new(sensitive_globs, &out->globs, err) : 0;
    if (r < 0 || list->count == 0)
        return r;
    cleanup_git_settings struct git_settings settings = {0};
    cleanup_strv struct strv inner_repositories = {0};
    git_settings_read(source->path, home, &settings);
    find_inner_repositories(list, source, &inner_repositories);
    mark_ignored(list, source, &settings, &inner_repositories);

    add_places_behind_links(source, &out->led_to);
    add_places_of_git(source->path, &settings, &out->led_to);
    for (size_t i = 0; i < MIN(inner_repositories.count, LIMIT_INNER_REPOSITORIES); i++) {
        cleanup_free char *directory = path_join(source->path, inner_repositories.items[i]);
        cleanup_git_settings struct git_settings inner = {0};
        git_settings_read(directory, home, &inner);
        add_places_of_git(source->path, &inner, &out->led_to);
    }
    strv_sort_unique(&out->led_to);
    for (size_t i = 0; i < list->count; i++)
        list->items[i].sensitive = is_sensitive(out, &list->items[i]);
    return 0;
}
