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

/* Spares the calls. The two cases of a letter differ in one bit. */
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

static void choose_places(struct sensitivity *sensitivity, const struct tree *tree)
{
    sensitivity->tree = tree;
    strv_free(&sensitivity->places);
    STRV_EACH (place, &sensitivity->led_to)
        if (path_is_within(place, tree->path) && !string_equal(place, tree->path))
            strv_add(&sensitivity->places, place + strlen(tree->path) + 1);
}

/* By the host's own configuration, or by the policy. */
static bool is_named(struct sensitivity *sensitivity, const struct tree *tree, const char *path, const char *shown,
                     bool is_link)
{
    if (tree != sensitivity->tree)
        choose_places(sensitivity, tree);
    const struct glob_list *globs = sensitivity->globs;
    const struct strv *places = &sensitivity->places;
    return (places->count > 0 && is_at_any(path, is_link, (const char *const *)places->items)) ||
           (globs && glob_list_matches(globs, shown, false)) ||
           (globs && is_link && glob_list_matches(globs, shown, true));
}

bool sensitivity_test(struct sensitivity *sensitivity, const struct tree *tree, const char *path, mode_t type)
{
    if (type == 0 || S_ISDIR(type))
        return false;
    cleanup_free char *shown = tree_shown_path(tree, path);
    return is_sensitive_path(shown, S_ISLNK(type)) || is_in_unnamed_repository(tree, path) ||
           is_named(sensitivity, tree, path, shown, S_ISLNK(type));
}

bool sensitivity_test_deletion(struct sensitivity *sensitivity, const struct tree *tree, const char *path, mode_t type)
{
    if (!sensitivity_test(sensitivity, tree, path, type))
        return false;
    for (const char *rest = path; rest && !tree_git_path(tree, path); rest = path_after_first(rest))
        if (is_at_any(rest, false, package_directories) && path_after_first(rest))
            return is_named(sensitivity, tree, path, path, S_ISLNK(type));
    return true;
}

void sensitivity_free(struct sensitivity *sensitivity)
{
    glob_list_free(sensitivity->globs);
    strv_free(&sensitivity->led_to);
    strv_free(&sensitivity->places);
    *sensitivity = (struct sensitivity){0};
}
