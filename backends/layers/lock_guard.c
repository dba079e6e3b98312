/* Makes a conflict of each action that would take a locked file from under a host program. Runs as the caller. */

#include <pthread.h>

#include "backends/layers/database.h"
#include "backends/layers/locks.h"
#include "backends/layers/plan.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* Beyond this many different reasons in the life of a process, they no longer name the program. */
#define LIMIT_NAMED_REASONS 4096

/* A conflict's reason outlives its plan, so each different one is kept for good. */
static const char *keep_reason(const char *holder, const char *what)
{
    static pthread_mutex_t keeping = PTHREAD_MUTEX_INITIALIZER;
    static struct strv kept;

    cleanup_free char *reason = xasprintf("%s has locked %s; close it there first", holder, what);
    pthread_mutex_lock(&keeping);
    size_t i = 0;
    while (i < kept.count && !string_equal(kept.items[i], reason))
        i++;
    if (i == kept.count && i < LIMIT_NAMED_REASONS)
        strv_add(&kept, reason);
    const char *found = i < kept.count ? kept.items[i] : "a host program has locked it; close it there first";
    pthread_mutex_unlock(&keeping);
    return found;
}

static void mark_locked(struct action *action, const char *holder, const char *what)
{
    action->locked = true;
    action->conflict = keep_reason(holder, what);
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
            mark_locked(action, holder, "this database");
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
            mark_locked(action, holder, "it");
    }
}
