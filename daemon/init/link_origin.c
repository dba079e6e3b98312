#include "daemon/init/link_origin.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

static bool shows_as(int dir_fd, const char *name, const struct stat *other)
{
    struct stat status;
    return fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_ino == other->st_ino &&
           status.st_dev == other->st_dev;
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
    if (has_gone && (!shows_as(dir_fd, stand_in, status) || renameat(dir_fd, successor, dir_fd, file.name) < 0))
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
        !shows_as(file.parent_fd, twin, &status))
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
