/* Sensitive changes are those that some program on the host would act on later without being asked to: hooks, editor
 * tasks, agent settings, CI workflows. Names are compared without case, as some file systems do. */

#include <string.h>
#include <strings.h>

#include "backends/layers/changes/judge.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* clang-format off */
const char *const sensitive_names[] = {
    /* Shells and hook managers */
    ".envrc", ".mise.toml", "mise.toml", ".gitconfig", ".githooks", ".husky", ".pre-commit-config.yaml",
    ".lefthook.yml", "lefthook.yml",
    /* Editors */
    ".vscode/tasks.json", ".vscode/launch.json", ".vscode/settings.json", ".vscode/mcp.json", ".zed/tasks.json",
    ".zed/debug.json", ".zed/settings.json", ".idea/workspace.xml", ".idea/runConfigurations", ".idea/tools",
    ".idea/watcherTasks.xml", ".devcontainer", ".devcontainer.json", ".dir-locals.el", ".exrc", ".nvim.lua",
    /* Agents and MCP */
    ".mcp.json", ".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".windsurf", ".continue", ".roo", ".kiro",
    ".opencode", "opencode.json", ".aider.conf.yml",
    /* CI */
    ".github/workflows", ".github/actions", ".gitea/workflows", ".forgejo/workflows", ".gitlab-ci.yml", ".circleci",
    ".buildkite", ".travis.yml", ".drone.yml", ".woodpecker", ".woodpecker.yml", "azure-pipelines.yml",
    "bitbucket-pipelines.yml", "Jenkinsfile", NULL,
};
/* clang-format on */

/* Installed packages are full of their authors' editor and CI files, which nothing on the host reads there. */
static const char *const package_directories[] = {"node_modules", "site-packages", NULL};

/* Spares nearly every full comparison. The two cases of a letter differ in one bit. */
static bool may_begin_alike(const char *a, const char *b)
{
    return ((a[0] ^ b[0]) & ~('a' ^ 'A')) == 0;
}

/* A link above a place decides what that place holds. */
static bool is_at_any(const char *path, bool is_link, const char *const *list)
{
    for (size_t i = 0; list[i]; i++)
        if (may_begin_alike(path, list[i]) &&
            (path_is_within_any_case(path, list[i]) || (is_link && path_is_within_any_case(list[i], path))))
            return true;
    return false;
}

static bool ends_with(const char *text, size_t length, const char *suffix)
{
    return length >= strlen(suffix) && strncasecmp(text + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

static bool is_sensitive_path(const char *path, bool is_link)
{
    bool in_package = false;
    const char *inner = path;
    do {
        const char *rest = inner;
        inner = path_after_first(rest);
        /* A file named .git says where the git directory is. */
        if (inner
                ? ends_with(rest, (size_t)(inner - 1 - rest), GIT_DIR_NAME) && (is_link || git_can_run_commands(inner))
                : path_is_within_any_case(rest, GIT_DIR_NAME))
            return true;
        if (in_package ? path_is_within_any_case(rest, ".envrc") : is_at_any(rest, is_link, sensitive_names))
            return true;
        in_package |= is_at_any(rest, false, package_directories);
    } while (inner);
    return !in_package && ends_with(path, strlen(path), ".code-workspace");
}

static bool holds_head(const struct tree *tree, const char *path, size_t length)
{
    cleanup_free char *head = xasprintf("%.*sHEAD", (int)length, path);
    const struct entry *entry = tree_find(tree, 0, head).entry;
    struct node host;
    return (entry && node_exists(&entry->staged)) || (node_stat(tree->host_fd, head, &host) == 0 && node_exists(&host));
}

/* Git takes any directory with a HEAD, objects and refs for a repository, whatever its name. */
static bool is_in_unnamed_repository(const struct tree *tree, const char *path)
{
    if (tree_git_path(tree, path) || git_is_sample(path))
        return false;
    if (strcmp(path_name(path), "HEAD") == 0)
        return true;
    for (const char *rest = path; rest; rest = path_after_first(rest))
        if (git_is_command_place(rest) && holds_head(tree, path, (size_t)(rest - path)))
            return true;
    return false;
}

/* What makes changes sensitive beyond their names. */
struct criteria {
    struct glob_list *globs;
    const struct tree *tree;
    struct strv places; /* those that the host leads to in that tree, relative to it */
};

static void choose_places(struct criteria *criteria, const struct tree *tree, const struct strv *led_to)
{
    criteria->tree = tree;
    strv_free(&criteria->places);
    STRV_EACH (place, led_to)
        if (path_is_within(place, tree->path) && !string_equal(place, tree->path))
            strv_add(&criteria->places, place + strlen(tree->path) + 1);
}

static bool is_sensitive_side(const struct criteria *criteria, const char *path, const struct node *node)
{
    const struct tree *tree = criteria->tree;
    const struct glob_list *globs = criteria->globs;
    if (!node_exists(node) || S_ISDIR(node->mode))
        return false;
    cleanup_free char *shown = tree_shown_path(tree, path);
    return is_sensitive_path(shown, S_ISLNK(node->mode)) || is_in_unnamed_repository(tree, path) ||
           (criteria->places.count > 0 &&
            is_at_any(path, S_ISLNK(node->mode), (const char *const *)criteria->places.items)) ||
           (globs && glob_list_matches(globs, shown, false)) ||
           (globs && S_ISLNK(node->mode) && glob_list_matches(globs, shown, true));
}

int change_list_mark_sensitive(struct change_list *list, const struct strv *globs, const struct strv *led_to,
                               struct error *err)
{
    struct criteria criteria = {0};
    int r = globs->count > 0 ? glob_list_new(globs, &criteria.globs, err) : 0;
    for (size_t i = 0; i < list->count && r == 0; i++) {
        struct change *change = &list->items[i];
        if (change->tree != criteria.tree)
            choose_places(&criteria, change->tree, led_to);
        bool sides_differ = change->op != CHANGE_MODIFIED || !node_same_type(change->before, change->after);
        change->sensitive = is_sensitive_side(&criteria, change->new.path, change->after) ||
                            (sides_differ && is_sensitive_side(&criteria, change->old.path, change->before));
    }
    glob_list_free(criteria.globs);
    strv_free(&criteria.places);
    return r;
}
