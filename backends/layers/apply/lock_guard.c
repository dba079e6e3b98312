/* Makes a conflict of each action that would take a locked file from under a host program. Runs as the caller. */

#include "backends/layers/apply/locks.h"
#include "backends/layers/apply/plan.h"
#include "backends/layers/database.h"
#include "protocol/base/alloc.h"

static void mark_locked(struct plan_of_tree *plan, struct action *action, const char *holder, const char *what)
{
    char *reason = xasprintf("%s has locked %s; close it there first", holder, what);
    strv_take(&plan->texts, reason);
    action->locked = true;
    action->conflict = reason;
}

static void guard_unit(struct plan_of_tree *plan, char *const *members, struct lock_list *locks, struct cursor *host)
{
    cleanup_free char *holder = NULL;
    for (size_t i = 0; !holder && i < DATABASE_MEMBER_COUNT; i++) {
        struct node node;
        if (cursor_stat(host, members[i], &node) == 0)
            holder = lock_find_holder(locks, host, members[i], &node);
    }
    for (size_t i = 0; holder && i < DATABASE_MEMBER_COUNT; i++) {
        struct action *action = plan_find(plan, members[i], strlen(members[i]));
        if (action && !action->skipped)
            mark_locked(plan, action, holder, "this database");
    }
}

void plan_guard_locks(struct plan_of_tree *plan)
{
    cleanup_lock_list struct lock_list locks = {0};
    cleanup_cursor struct cursor host = CURSOR_AT(plan->tree->host_fd);
    for (size_t i = 0; i < plan->databases.count; i += DATABASE_MEMBER_COUNT)
        guard_unit(plan, &plan->databases.items[i], &locks, &host);

    for (struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
        if (action->skipped || action->locked)
            continue;
        cleanup_free char *holder = lock_find_holder(&locks, &host, action->item.path, &action->host);
        if (holder)
            mark_locked(plan, action, holder, "it");
    }
}
