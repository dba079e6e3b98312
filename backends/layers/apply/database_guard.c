/* Plans for a database as a whole. A unit that the workspace changed is written with all its members, unchanged ones
 * too, so the host ends up with exactly the workspace's and the undo record with exactly the host's. Runs as the
 * caller. */

#include <fcntl.h>

#include "backends/layers/apply/plan.h"
#include "backends/layers/database.h"
#include "protocol/base/alloc.h"

static bool may_be_member(const struct action *action)
{
    const struct entry *entry = action->item.entry;
    return database_has_fitting_size(&entry->staged) || database_has_fitting_size(&entry->base) ||
           database_has_companion_name(action->item.path);
}

/* Fills plan->databases, and lists the members of the units that hold no work in `unchanged`. */
static void find_units(struct plan_of_tree *plan, struct strv *unchanged)
{
    cleanup_strv struct strv databases = {0};
    for (const struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
        cleanup_strv struct strv members = {0};
        if (may_be_member(action) && database_find_unit(plan->tree, action->item.path, &members))
            strv_add(&databases, members.items[DATABASE_MAIN]);
    }
    strv_sort_unique(&databases);
    STRV_EACH (database, &databases) {
        cleanup_strv struct strv members = {0};
        if (database_find_unit(plan->tree, database, &members))
            strv_extend(database_is_changed(plan->tree, &members) ? &plan->databases : unchanged, &members);
    }
    strv_sort_unique(unchanged);
}

/* A directory that happens to have a member's name is an ordinary path. */
static bool involves_directory(const struct action *action)
{
    return S_ISDIR(action->wanted.mode) || S_ISDIR(action->host.mode) ||
           (action->item.entry && S_ISDIR(action->item.entry->base.mode));
}

static void drop_actions(struct plan_of_tree *plan, const struct strv *paths)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++)
        if (!paths_contain(paths, plan->actions[i].item.path) || involves_directory(&plan->actions[i]))
            plan->actions[kept++] = plan->actions[i];
    plan->count = kept;
}

static bool is_masked(const struct tree *tree, const char *path)
{
    const struct entry *entry = tree_find(tree, 0, path).entry;
    return entry ? tree_withholds(tree, path, entry) : mask_set_find(&tree->masks, path) != NULL;
}

/* Presents the snapshot's files at the sorted `paths` as a layer of entries that are no change. */
static struct layer *layer_of_origin(const struct tree *tree, const struct strv *paths)
{
    cleanup_index_draft struct index_draft draft = {0};
    STRV_EACH (path, paths) {
        struct node node;
        if (tree_find(tree, 0, path).entry || owned_stat(tree->origin_fd, path, &node) < 0 || !node_has_content(&node))
            continue;
        (void)node_digest_at(tree->origin_fd, path, &node, true);
        index_draft_add(&draft, path, &(struct entry){.staged = node, .base = node, .saved_at = NOT_SAVED});
    }
    return layer_in_memory(&draft, fcntl(tree->origin_fd, F_DUPFD_CLOEXEC, 0));
}

/* Over an overlay, a database without an entry is the host's own file, and stays. */
static void list_missing_members(const struct plan_of_tree *plan, struct strv *missing)
{
    for (size_t i = 0; i < plan->databases.count; i++) {
        const char *path = plan->databases.items[i];
        bool shows_through = i % DATABASE_MEMBER_COUNT == DATABASE_MAIN && !plan->tree->is_snapshot &&
                             !tree_find(plan->tree, 0, path).entry;
        if (!shows_through && !is_masked(plan->tree, path) && !plan_find(plan, path, strlen(path)))
            strv_add(missing, path);
    }
    strv_sort_unique(missing);
}

void plan_complete_databases(struct plan_of_tree *plan)
{
    cleanup_strv struct strv unchanged = {0};
    find_units(plan, &unchanged);
    drop_actions(plan, &unchanged);

    cleanup_strv struct strv missing = {0};
    list_missing_members(plan, &missing);
    if (missing.count > 0 && plan->tree->is_snapshot)
        plan->origin = layer_of_origin(plan->tree, &missing);

    const struct tree origin = {.layers = {plan->origin}, .layer_count = plan->origin ? 1 : 0};
    size_t sorted = plan->count;
    STRV_EACH (path, &missing) {
        struct item item = tree_find(plan->tree, 0, path);
        plan_add(plan, item.entry ? item : tree_find(&origin, 0, path));
    }
    plan_sort(plan, sorted);

    STRV_EACH (path, &plan->databases) {
        struct action *action = plan_find(plan, path, strlen(path));
        if (action)
            action->in_database = true;
    }
}

/* To SQLite, an empty log is no log. */
static bool is_blank(const struct node *log)
{
    return !node_exists(log) || (S_ISREG(log->mode) && log->size == 0);
}

static bool host_is_as_seen(const struct tree *tree, struct action *action, enum database_member member)
{
    const struct entry *entry = action->item.entry;
    if (!entry)
        return is_blank(&action->host);
    if (entry->flags & ENTRY_BASE_UNKNOWN)
        return false;
    return (member != DATABASE_MAIN && is_blank(&entry->base) && is_blank(&action->host)) ||
           content_is_same(&entry->base, tree->host_fd, action->item.path, &action->host, false);
}

/* For a database that has no entry, and so no base: whether the host wrote it after the workspace began on its logs. */
static bool was_written_since_logs(const struct tree *tree, char *const *members)
{
    struct node now;
    if (stat_beneath(tree->host_fd, members[DATABASE_MAIN], &now) < 0)
        return true;
    for (size_t i = DATABASE_WAL; i < DATABASE_SHM; i++) {
        const struct entry *log = tree_find(tree, 0, members[i]).entry;
        if (log && now.ctime_ns > log->since_ns)
            return true;
    }
    return false;
}

static const char *find_conflict(const struct tree *tree, char *const *members, struct action *const *actions)
{
    static const char *const reasons[DATABASE_SHM] = {
        [DATABASE_MAIN] = "the database changed on the host and in the workspace",
        [DATABASE_WAL] = "the database's write-ahead log (-wal) on the host is not the one that the workspace saw",
        [DATABASE_JOURNAL] =
            "the database's rollback journal (-journal) on the host is not the one that the workspace saw",
    };
    for (size_t i = 0; i < DATABASE_SHM; i++) {
        if (is_masked(tree, members[i]))
            return "the policy masks or protects another file of this database";
        if (actions[i] && !host_is_as_seen(tree, actions[i], i))
            return reasons[i];
    }
    if (actions[DATABASE_MAIN])
        return actions[DATABASE_MAIN]->conflict;
    return was_written_since_logs(tree, members) ? reasons[DATABASE_MAIN] : NULL;
}

static bool host_has_the_same(struct action *const *actions)
{
    for (size_t i = 0; i < DATABASE_SHM; i++) {
        const struct action *action = actions[i];
        if (action && !action->skipped &&
            (i == DATABASE_MAIN || !is_blank(&action->host) || !is_blank(&action->wanted)))
            return false;
    }
    return true;
}

static void guard_unit(struct plan_of_tree *plan, char *const *members)
{
    struct action *actions[DATABASE_MEMBER_COUNT];
    for (size_t i = 0; i < DATABASE_MEMBER_COUNT; i++)
        actions[i] = plan_find(plan, members[i], strlen(members[i]));

    bool is_done = host_has_the_same(actions);
    const char *conflict = is_done ? NULL : find_conflict(plan->tree, members, actions);
    for (size_t i = 0; i < DATABASE_MEMBER_COUNT; i++) {
        struct action *action = actions[i];
        if (!action)
            continue;
        if (involves_directory(action)) {
            action->skipped |= !action->item.entry;
            action->conflict = action->conflict ?: conflict;
            continue;
        }
        action->skipped = is_done || (!node_exists(&action->wanted) && !node_exists(&action->host));
        action->conflict = action->skipped || i == DATABASE_SHM ? NULL : conflict;
    }
}

void plan_guard_databases(struct plan_of_tree *plan)
{
    for (size_t i = 0; i < plan->databases.count; i += DATABASE_MEMBER_COUNT)
        guard_unit(plan, &plan->databases.items[i]);
}
