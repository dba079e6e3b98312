#include "backends/layers/locks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sysmacros.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define LIMIT_LOCK_LIST_BYTES (16L * 1024 * 1024)
#define LIMIT_PROGRAM_NAME_BYTES 256
#define NOT_LOCKED (-1)
#define UNKNOWN_PID 0

/* The holder's pid according to /proc/locks, whose lines read "1: FLOCK ADVISORY WRITE 12 fe:01:3456 0 EOF". That list
 * leaves out other pid namespaces and other machines, so it is not the first thing to ask. */
static pid_t find_listed_holder(struct lock_list *list, struct cursor *host, const char *path)
{
    if (!list->was_read)
        (void)read_file_at(AT_FDCWD, "/proc/locks", LIMIT_LOCK_LIST_BYTES, &list->text);
    list->was_read = true;

    struct stat status;
    if (fstatat(cursor_parent(host, path), path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return NOT_LOCKED;
    cleanup_free char *file =
        xasprintf(" %02x:%02x:%" PRIu64 " ", major(status.st_dev), minor(status.st_dev), (uint64_t)status.st_ino);
    const char *text = buffer_string(&list->text);
    const char *found = strstr(text, file);
    const char *before_pid = found ? memrchr(text, ' ', (size_t)(found - text)) : NULL;
    if (!before_pid)
        return NOT_LOCKED;
    pid_t pid = (pid_t)strtol(before_pid, NULL, 10);
    return MAX(pid, UNKNOWN_PID);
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
    cleanup_free char *name_file = xasprintf("/proc/%d/comm", (int)pid);
    cleanup_buffer struct buffer name = {0};
    if (pid == UNKNOWN_PID || read_file_at(AT_FDCWD, name_file, LIMIT_PROGRAM_NAME_BYTES, &name) < 0 || name.size == 0)
        return xstrdup("a host program");
    buffer_truncate(&name, name.size - 1);
    cleanup_free char *shown = text_escaped(buffer_string(&name));
    return xasprintf("a host program (%s, pid %d)", shown, (int)pid);
}

void lock_list_free(struct lock_list *list)
{
    buffer_free(&list->text);
}
