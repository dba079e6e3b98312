#include "daemon/init/link_origin.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define SQLITE_MAGIC "SQLite format 3"

static bool shows_as(int dir_fd, const char *name, const struct stat *other)
{
    struct stat status;
    return fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_ino == other->st_ino &&
           status.st_dev == other->st_dev;
}

/* Whatever another process has done to the name meanwhile stands. False if the stand-in is still there. */
static bool replace_stand_in(struct place file, const char *successor, const char *twin)
{
    if (renameat2(file.parent_fd, successor, file.parent_fd, file.name, RENAME_EXCHANGE) < 0)
        return errno == ENOENT;
    char text[NAME_MAX + 1] = "";
    if (readlinkat(file.parent_fd, successor, text, NAME_MAX) < 0 || !string_equal(text, twin))
        (void)renameat2(file.parent_fd, successor, file.parent_fd, file.name, RENAME_EXCHANGE);
    return true;
}

/* Locks belong to the inode that the name has now, so whoever holds or may take one would no longer keep others out. */
static bool is_in_use(struct place file, const struct stat *status)
{
    cleanup_fd int fd = S_ISREG(status->st_mode)
                            ? openat(file.parent_fd, file.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
                            : -1;
    if (fd < 0)
        return false;
    struct flock range = {.l_type = F_WRLCK};
    /* SQLite holds none between transactions. A lease, whose signal here does nothing, tells of an open writer. */
    char magic[sizeof(SQLITE_MAGIC)] = "";
    bool is_database = pread(fd, magic, sizeof(magic), 0) > 0 && memcmp(magic, SQLITE_MAGIC, sizeof(magic)) == 0;
    return (fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK) ||
           (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) ||
           (is_database && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN);
}

/* The overlay refuses to rename one name of a file over another, so a symbolic link stands in between. It is exchanged,
 * and goes back if another process has replaced the file meanwhile. */
static void rename_over(struct place file, const struct stat *status, const char *twin)
{
    int dir_fd = file.parent_fd;
    cleanup_free char *successor = xasprintf("%s.new", twin);
    cleanup_free char *stand_in = xasprintf("%s.old", twin);
    if (linkat(dir_fd, twin, dir_fd, successor, 0) < 0)
        return;
    bool has_gone =
        symlinkat(twin, dir_fd, stand_in) == 0 && renameat2(dir_fd, stand_in, dir_fd, file.name, RENAME_EXCHANGE) == 0;
    if (has_gone && (!shows_as(dir_fd, stand_in, status) || !replace_stand_in(file, successor, twin)))
        (void)renameat2(dir_fd, stand_in, dir_fd, file.name, RENAME_EXCHANGE);
    (void)unlinkat(dir_fd, stand_in, 0);
    (void)unlinkat(dir_fd, successor, 0);
}

/* Only a link tells whether the names would disagree. It is made beside the file: in a new directory it would leave a
 * mark that the first listing clears, which moves the directory's change time under tar's eyes. */
static void give_name_anew(struct place file)
{
    cleanup_free char *twin = xasprintf(".sandboxd-link-%08" PRIx32, arc4random());
    if (linkat(file.parent_fd, file.name, file.parent_fd, twin, 0) < 0)
        return;
    struct stat status;
    if (fstatat(file.parent_fd, file.name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        !shows_as(file.parent_fd, twin, &status) && !is_in_use(file, &status))
        rename_over(file, &status, twin);
    (void)unlinkat(file.parent_fd, twin, 0);
}

void link_origin_prepare(struct place file)
{
    struct stat directory;
    if (fstat(file.parent_fd, &directory) < 0)
        return;
    const struct fd_path path = fd_path(file.parent_fd);
    bool is_lifted = !(directory.st_mode & S_IWUSR) && chmod(path.text, (directory.st_mode & ALLPERMS) | S_IWUSR) == 0;
    give_name_anew(file);
    (void)utimensat(AT_FDCWD, path.text, (const struct timespec[]){{.tv_nsec = UTIME_OMIT}, directory.st_mtim}, 0);
    if (is_lifted)
        (void)chmod(path.text, directory.st_mode & ALLPERMS);
}
