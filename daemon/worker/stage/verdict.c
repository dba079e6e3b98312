#include "daemon/worker/stage/verdict.h"

#include "backends/layers/selection.h"
#include "protocol/base/alloc.h"

void settled_free(struct settled *settled)
{
    for (size_t i = 0; i < LIMIT_STAGE_TREES; i++)
        strv_free(&settled->trees[i].paths);
}

int verdict_plan(const struct review *review, struct settled *settled, struct apply *apply, struct error *err)
{
    const struct stage *stage = &review->stage;
    int r = stage_require_source(stage, err);
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        settled->trees[i].applied = true;
        selection_for_apply(&review->changes, &stage->trees[i], &settled->trees[i].paths);
        r = plan_make(&stage->trees[i], &settled->trees[i].paths, apply->progress, &apply->plans[apply->plan_count++],
                      err);
    }
    return r;
}

size_t json_set_conflicts(struct json_object *object, const struct apply *apply, size_t limit, struct strv *paths)
{
    struct json_object *conflicts = json_set_array(object, "conflicts");
    size_t count = 0;
    for (const struct plan_of_tree *plan = apply->plans; plan < apply->plans + apply->plan_count; plan++) {
        for (const struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
            if (!action->conflict || count++ >= limit)
                continue;
            struct json_object *conflict = json_new_object();
            json_set_string(conflict, "path", action->item.path);
            json_set_string(conflict, "reason", action->conflict);
            if (plan->tree->is_git_dir)
                json_set_string(conflict, "root", plan->tree->path);
            json_append(conflicts, conflict);
            if (paths)
                strv_add(paths, action->item.path);
        }
    }
    return count;
}

/* No undo could bring back what a program writes to a file that was replaced under it. */
static void overrule_all_but_locks(struct apply *apply)
{
    for (struct plan_of_tree *plan = apply->plans; plan < apply->plans + apply->plan_count; plan++)
        for (size_t i = 0; i < plan->count; i++)
            if (!plan->actions[i].locked)
                plan->actions[i].conflict = NULL;
}

int verdict_refuse_conflicts(struct job *job, struct apply *apply, bool force, struct error *err)
{
    if (force)
        overrule_all_but_locks(apply);
    cleanup_strv struct strv paths = {0};
    cleanup_json struct json_object *found = json_new_object();
    size_t count = json_set_conflicts(found, apply, LIMIT_PATHS_IN_ERROR, &paths);
    if (count == 0)
        return 0;

    struct json_object *conflicts = json_object_get(json_get(found, "conflicts"));
    json_set(job->details, "conflicts", conflicts);
    json_set_strv(job->details, "paths", &paths);
    cleanup_free char *others = count > 1 ? xasprintf(" (and %zu more in conflict)", count - 1) : xstrdup("");
    int r = error_raise(err, ERROR_CONFLICT, "nothing was %s: %.600s: %s%s", apply->reverts ? "undone" : "applied",
                        paths.items[0], json_get_string(json_object_array_get_idx(conflicts, 0), "reason"), others);
    if (force)
        error_hint(err, "--force does not replace a locked file; end the program that holds it, and try again");
    else if (apply->reverts)
        error_hint(err, "save the newer edits elsewhere, then undo with --force, which overwrites them");
    else
        error_hint(err, "see the workspace's side with 'sbxctl diff PATH'; leave a path out with --exclude PATH, or "
                        "overwrite the host's side with --force, which 'sbxctl undo' reverts");
    return r;
}
