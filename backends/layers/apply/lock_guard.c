/* Makes a conflict of each action that would take a locked file from under a host program, which would go on writing to
 * the old file. A lock taken through an overlay belongs to the overlay's own inode, and is not seen here. Runs as the
 * caller. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>

#include "backends/layers/apply/plan.h"
#include "backends/layers/database.h"
#include "backends/sys/file.h"
#include "backends/sys/process.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define NOT_LOCKED (-1)
#define UNKNOWN_PID 0

static pid_t find_listed_holder(struct buffer *table, struct cursor *host, const char *path)
{
    struct stat status;
    if (fstatat(cursor_parent(host, path), path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return NOT_LOCKED;
    return file_lock_holder(table, &status);
}

/* The only way to ask about flock is to take the lock for a moment. The mutex keeps two jobs from finding each other.
 */
static bool is_flocked(int fd)
{
    static pthread_mutex_t probing = PTHREAD_MUTEX_INITIALIZER;

    HOLD(&probing);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK;
    flock(fd, LOCK_UN);
    return false;
}

static pid_t find_holder(struct buffer *table, struct cursor *host, const char *path, const struct node *node)
{
    cleanup_fd int fd = cursor_open(host, path, node, false);
    if (fd < 0)
        return find_listed_holder(table, host, path);

    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK)
        return MAX(range.l_pid, UNKNOWN_PID);
    if (!is_flocked(fd))
        return NOT_LOCKED;
    pid_t pid = find_listed_holder(table, host, path);
    return MAX(pid, UNKNOWN_PID);
}

/* If the regular file `node` at `path` has a POSIX, OFD or flock lock, returns a new string that names the holder as
 * far as the kernel tells, such as "a host program (python3, pid 12)". Otherwise NULL. */
static char *name_holder(struct buffer *table, struct cursor *host, const char *path, const struct node *node)
{
    pid_t pid = S_ISREG(node->mode) ? find_holder(table, host, path, node) : NOT_LOCKED;
    if (pid == NOT_LOCKED)
        return NULL;

    /* A flock outlives the process that took it, if another has inherited the descriptor. */
    cleanup_free char *name = pid == UNKNOWN_PID ? NULL : process_name(pid);
    if (!name)
        return xstrdup("a host program");
    cleanup_free char *shown = text_escaped(name);
    return xasprintf("a host program (%s, pid %d)", shown, (int)pid);
}

static void mark_locked(struct plan_of_tree *plan, struct action *action, const char *holder, const char *what)
{
    char *reason = xasprintf("%s has locked %s; close it there first", holder, what);
    strv_take(&plan->texts, reason);
    action->is_firm = true;
    action->conflict = reason;
}

static void guard_unit(struct plan_of_tree *plan, char *const *members, struct buffer *table, struct cursor *host)
{
    cleanup_free char *holder = NULL;
    for (size_t i = 0; !holder && i < DATABASE_MEMBER_COUNT; i++) {
        struct node node;
        if (cursor_stat(host, members[i], &node) == 0)
            holder = name_holder(table, host, members[i], &node);
    }
    for (size_t i = 0; holder && i < DATABASE_MEMBER_COUNT; i++) {
        struct action *action = plan_find(plan, members[i], strlen(members[i]));
        if (action && !action->skipped)
            mark_locked(plan, action, holder, "this database");
    }
}

void plan_guard_locks(struct plan_of_tree *plan)
{
    cleanup_buffer struct buffer table = {0}; /* the kernel's list of locks, once that was needed */
    cleanup_cursor struct cursor host = CURSOR_AT(plan->tree->host_fd);
    for (size_t i = 0; i < plan->databases.count; i += DATABASE_MEMBER_COUNT)
        guard_unit(plan, &plan->databases.items[i], &table, &host);

    for (struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
        if (action->skipped || action->is_firm)
            continue;
        cleanup_free char *holder = name_holder(&table, &host, action->item.path, &action->host);
        if (holder)
            mark_locked(plan, action, holder, "it");
    }
}
