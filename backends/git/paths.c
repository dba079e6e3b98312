#include "backends/git/paths.h"

#include <string.h>
#include <strings.h>

#include "protocol/base/path.h"
#include "protocol/base/text.h"

const char *git_inner_path(const char *path)
{
    for (const char *at = path; (at = strstr(at, GIT_DIR_NAME)); at++) {
        const char *end = at + strlen(GIT_DIR_NAME);
        if ((at == path || at[-1] == '/') && (*end == '/' || *end == '\0'))
            return *end ? end + 1 : end;
    }
    return NULL;
}

/* A branch may be called "index" too. */
bool git_is_index(const char *inner)
{
    return inner && string_equal(path_name(inner), "index") && !strstr(inner, "refs/");
}

bool git_is_lock(const char *inner)
{
    return inner && string_equal(strrchr(inner, '.'), ".lock");
}

static const char *find_directory(const char *inner, const char *name)
{
    const char *found = inner ? strstr(inner, name) : NULL;
    if (!found || found == inner)
        return found;
    return string_starts_with(inner, "modules/") && found[-1] == '/' ? found : NULL;
}

const char *git_find_objects(const char *inner)
{
    const char *objects = find_directory(inner, "objects/");
    const char *ref = find_directory(inner, "refs/");
    return objects && ref && ref < objects ? NULL : objects;
}

bool git_is_object(const char *inner)
{
    const char *objects = git_find_objects(inner);
    return objects && !string_starts_with(objects, "objects/info") && !strstr(objects, "multi-pack-index");
}

/* `places` ends with NULL. */
static bool is_at_any(const char *inner, const char *const *places)
{
    for (size_t i = 0; inner && places[i]; i++)
        if (path_is_within(inner, places[i]))
            return true;
    return false;
}

/* A submodule's name may hold slashes, so its own git directory can begin at any component. */
static bool holds_in_any_directory(const char *inner, bool (*test)(const char *inner))
{
    bool is_nested =
        inner && (path_is_within_any_case(inner, "modules") || path_is_within_any_case(inner, "worktrees"));
    for (const char *rest = inner; rest; rest = is_nested ? path_after_first(rest) : NULL)
        if (test(rest))
            return true;
    return false;
}

bool git_is_checkout_state(const char *inner)
{
    static const char *const places[] = {
        "HEAD",         "index",     "logs/HEAD",  "ORIG_HEAD",        "COMMIT_EDITMSG", "AUTO_MERGE",  "MERGE_HEAD",
        "MERGE_MODE",   "MERGE_MSG", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD",    "REBASE_HEAD", "rebase-apply",
        "rebase-merge", "sequencer", NULL,
    };
    return is_at_any(inner, places);
}

static bool is_unfinished_place(const char *inner)
{
    return is_at_any(
        inner, (const char *[]){"MERGE_HEAD", "MERGE_AUTOSTASH", "rebase-apply", "rebase-merge", "sequencer", NULL});
}

bool git_is_unfinished(const char *inner)
{
    return holds_in_any_directory(inner, is_unfinished_place);
}

static bool is_shared_index_place(const char *inner)
{
    return string_starts_with(inner, "sharedindex.");
}

bool git_is_shared_index(const char *inner)
{
    return holds_in_any_directory(inner, is_shared_index_place);
}

bool git_is_ref_storage(const char *inner)
{
    return is_at_any(inner, (const char *[]){"HEAD", "refs", "packed-refs", "reftable", "logs", NULL});
}

bool git_is_state(const char *inner)
{
    return git_is_index(inner) || holds_in_any_directory(inner, git_is_ref_storage);
}

bool git_is_object_guide(const char *inner)
{
    return inner &&
           (string_starts_with(inner, "objects/info/commit-graph") || string_starts_with(inner, MULTI_PACK_INDEX));
}

static bool is_expendable_place(const char *inner)
{
    static const char *const places[] = {
        "ORIG_HEAD",          "FETCH_HEAD", "REBASE_HEAD",    "AUTO_MERGE",  "gc.log",
        "objects/info/packs", "info/refs",  "COMMIT_EDITMSG", "TAG_EDITMSG", NULL,
    };
    return is_at_any(inner, places) || git_is_object_guide(inner);
}

bool git_is_expendable(const char *inner)
{
    return holds_in_any_directory(inner, is_expendable_place);
}

bool git_may_name_commits(const char *inner, bool is_directory)
{
    if (inner && is_directory)
        return strchr(inner, '/') || string_equal(inner, "worktrees") || git_is_ref_storage(inner);
    return inner &&
           (strstr(inner, "refs") || strstr(inner, "HEAD") || strstr(inner, "tables.list") || git_is_index(inner));
}

bool git_is_command_place(const char *inner)
{
    static const char *const places[] = {
        "config",      "config.worktree",         "commondir", "hooks", "rebase-merge/git-rebase-todo",
        "info/grafts", "objects/info/alternates", "shallow"};
    for (size_t i = 0; inner && i < ARRAY_SIZE(places); i++)
        if (path_is_within_any_case(inner, places[i]))
            return true;
    return false;
}

bool git_is_sample(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && strcasecmp(suffix, ".sample") == 0;
}

bool git_can_run_commands(const char *inner)
{
    return inner && !git_is_sample(inner) && holds_in_any_directory(inner, git_is_command_place);
}

/* clang-format off */
const char *const git_hook_names[] = {
    "applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg",
    "commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "pre-receive", "update",
    "proc-receive", "post-receive", "post-update", "reference-transaction", "push-to-checkout", "pre-auto-gc",
    "post-rewrite", "sendemail-validate", "fsmonitor-watchman", "p4-changelist", "p4-prepare-changelist",
    "p4-post-changelist", "p4-pre-submit", "post-index-change", NULL,
};
/* clang-format on */
