#include "backends/layers/apply/locks.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>

#include "backends/sys/file.h"
#include "backends/sys/process.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define NOT_LOCKED (-1)
#define UNKNOWN_PID 0

static pid_t find_listed_holder(struct lock_list *list, struct cursor *host, const char *path)
{
    struct stat status;
    if (fstatat(cursor_parent(host, path), path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return NOT_LOCKED;
    return file_lock_holder(&list->text, &status);
}

/* The only way to ask about flock is to take the lock for a moment. The mutex keeps two jobs from finding each other.
 */
static bool is_flocked(int fd)
{
    static pthread_mutex_t probing = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&probing);
    int r = flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : 0;
    if (r == 0)
        flock(fd, LOCK_UN);
    pthread_mutex_unlock(&probing);
    return r == -EWOULDBLOCK;
}

static pid_t find_holder(struct lock_list *list, struct cursor *host, const char *path, const struct node *node)
{
    cleanup_fd int fd = cursor_open(host, path, node, false);
    if (fd < 0)
        return find_listed_holder(list, host, path);

    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK)
        return MAX(range.l_pid, UNKNOWN_PID);
    if (!is_flocked(fd))
        return NOT_LOCKED;
    pid_t pid = find_listed_holder(list, host, path);
    return MAX(pid, UNKNOWN_PID);
}

char *lock_find_holder(struct lock_list *list, struct cursor *host, const char *path, const struct node *node)
{
    pid_t pid = S_ISREG(node->mode) ? find_holder(list, host, path, node) : NOT_LOCKED;
    if (pid == NOT_LOCKED)
        return NULL;

    /* A flock outlives the process that took it, if another has inherited the descriptor. */
    cleanup_free char *name = pid == UNKNOWN_PID ? NULL : process_name(pid);
    if (!name)
        return xstrdup("a host program");
    cleanup_free char *shown = text_escaped(name);
    return xasprintf("a host program (%s, pid %d)", shown, (int)pid);
}

void lock_list_free(struct lock_list *list)
{
    buffer_free(&list->text);
}
