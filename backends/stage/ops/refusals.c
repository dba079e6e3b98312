/* Why an apply or an undo must not go ahead, and what to do about it. */
#include "backends/stage/ops/transaction.h"
#include "protocol/base/alloc.h"

#define SENSITIVE_HINT "then apply with --allow-sensitive (allow_sensitive)"

int refuse_other_revision(const struct review *review, const char *revision, const char *done, struct report *report,
                          struct error *err)
{
    int r = review_check_revision(review, revision, done, err);
    report->revision = r < 0 ? xstrdup(review->revision) : NULL;
    return r;
}

int refuse_unfit(const struct review *review, const struct apply_options *options, struct report *report,
                 struct error *err)
{
    if (review->stage.run_log.unsynced && !options->accept_unsynced && !options->force && review->changes.count > 0) {
        report->is_unsynced = true;
        error_raise(err, ERROR_CONFLICT,
                    "nothing was applied: the machine went down before the workspace's changes had all reached the "
                    "disk, so some may be cut short");
        return error_hint(err,
                          "check them with 'sbxctl diff', then apply with --accept-unsynced (accept_unsynced), which "
                          "unlike --force overrides no conflict");
    }
    const char *too_deep = change_list_find_too_deep(&review->changes);
    if (!too_deep)
        return 0;
    error_raise(err, ERROR_LIMIT_EXCEEDED, "nothing was applied: the paths under %.200s are longer than %d bytes",
                too_deep, LIMIT_PATH_BYTES);
    return error_hint(err, "leave that directory out with --exclude, or flatten it in the workspace");
}

static int refuse_incomplete(const char *what, struct error *err)
{
    error_raise(err, ERROR_CONFLICT,
                "nothing was applied: %.500s needs git objects that are not selected, or that the host has pruned",
                what);
    return error_hint(err, "select all of .git, or apply the files alone with --exclude .git");
}

int refuse_contents(const char *ref, const struct contents *contents, bool allows_sensitive, struct report *report,
                    struct error *err)
{
    if (contents->is_incomplete)
        return refuse_incomplete(ref, err);
    bool is_excluded = contents->excluded.count > 0;
    const struct strv *paths = is_excluded ? &contents->excluded : &contents->sensitive;
    if (!is_excluded && (allows_sensitive || (paths->count == 0 && !contents->is_unread)))
        return 0;
    strv_extend(&report->paths, paths);
    cleanup_free char *named = paths->count > 0 ? report_name_paths(paths) : NULL;
    if (is_excluded) {
        error_raise(err, ERROR_POLICY_DENIED,
                    "nothing was applied: the new commits of %.200s hold what is excluded: %s", ref, named);
        return error_hint(
            err, "leave the commits out too with --exclude .git, or take the file out of them in the workspace");
    }
    if (named)
        error_raise(err, ERROR_POLICY_DENIED,
                    "nothing was applied: the new commits of %.200s hold sensitive changes, which could run on the "
                    "host later: %s",
                    ref, named);
    else
        error_raise(err, ERROR_POLICY_DENIED,
                    "nothing was applied: the new commits of %.200s cannot all be checked for sensitive changes", ref);
    return error_hint(err, "read them with 'sbxctl run -- git log -p --all', " SENSITIVE_HINT
                           ", or leave the commits out with --exclude .git");
}

int refuse_git_changes(const struct git_review *git, bool allows_sensitive, struct report *report, struct error *err)
{
    if (git->incomplete)
        return refuse_incomplete(git->incomplete, err);
    for (const struct ref_change *change = git->items; change < git->items + git->count; change++) {
        int r = refuse_contents(change->ref, &change->contents, allows_sensitive, report, err);
        if (r < 0)
            return r;
        if (allows_sensitive || !ref_change_is_sensitive(change))
            continue;
        error_raise(err, ERROR_POLICY_DENIED,
                    "nothing was applied: %.700s was %s in the workspace, which is a sensitive change", change->ref,
                    ref_op_names[change->op]);
        return error_hint(err, "see what would be lost with 'sbxctl status', " SENSITIVE_HINT
                               "; or put the work on a new branch with --branch NAME");
    }
    return 0;
}

int refuse_sensitive(const struct change_list *list, struct report *report, struct error *err)
{
    cleanup_strv struct strv files = {0};
    for (size_t i = 0; i < list->count && report->paths.count < LIMIT_PATHS_IN_ERROR; i++) {
        if (list->items[i].sensitive)
            strv_add(&report->paths, list->items[i].new.path);
        if (list->items[i].sensitive && !change_is_git_state(&list->items[i]))
            strv_add(&files, list->items[i].new.path);
    }
    if (report->paths.count == 0)
        return 0;
    cleanup_free char *named = report_name_paths(files.count > 0 ? &files : &report->paths);
    error_raise(err, ERROR_POLICY_DENIED, "nothing was applied: sensitive changes could run on the host later: %s",
                named);
    return error_hint(err, "read them with 'sbxctl diff', " SENSITIVE_HINT ", or leave them out with --exclude");
}

int refuse_conflicts(const struct apply *apply, const char *done, bool force, struct report *report, struct error *err)
{
    struct conflict_list firm = {0};
    apply_list_conflicts(apply, true, 0, &firm);
    apply_list_conflicts(apply, force, LIMIT_PATHS_IN_ERROR, &report->conflicts);
    if (report->conflicts.total == 0)
        return 0;

    report_refuse_conflicts(report, done, err);
    bool has_diverged = apply->plans[TREE_SOURCE].has_diverged || apply->plans[TREE_GIT_DIR].has_diverged;
    if (firm.total == report->conflicts.total)
        return error_hint(err,
                          "--force does not override this: end the program that has locked a file, edit markers out "
                          "in the workspace, or leave the path out with --exclude");
    if (apply->reverts)
        return error_hint(
            err, "--force overwrites the newer edits, and keeps them for the next 'sbxctl undo' or 'sbxctl redo'");
    if (has_diverged)
        return error_hint(err,
                          "'sbxctl apply --branch NAME' puts the workspace's commits and its uncommitted work on a "
                          "new branch, which you can then merge or rebase");
    return error_hint(err,
                      "'sbxctl resolve PATH --take markers' puts both versions in the workspace, and --take host or "
                      "--take workspace picks one; or leave the path out with --exclude PATH, or overwrite the "
                      "host's side with --force, which 'sbxctl undo' reverts");
}
