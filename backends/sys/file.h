/* What files and file systems offer beyond POSIX. Errors are negative errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "protocol/base/buffer.h"

/* These two may give -EOPNOTSUPP, and the caller then copies plainly. */

/* Makes `to_fd` share all the blocks of `from_fd`. */
int file_clone(int from_fd, int to_fd);
/* Copies up to `size` bytes at `offset` inside the kernel. Returns how many; 0 at the end of the file. */
ssize_t file_copy_range(int from_fd, int to_fd, off_t offset, size_t size);

enum rename_kind {
    RENAME_PLAIN,
    RENAME_TO_FREE_NAME, /* -EEXIST if the new name is taken */
    RENAME_SWAP,         /* both names exist, and trade their files in one step */
};

/* Within one directory. -EOPNOTSUPP where the file system does not know that kind. */
int file_rename(int dir_fd, const char *from, const char *to, enum rename_kind kind);

/* Extended attributes. Reading returns the value's size; `value` may be NULL. */
ssize_t attribute_get(int fd, const char *attribute, void *value, size_t size);
int attribute_set(int fd, const char *attribute, const char *value);
bool attribute_exists_at(int dir_fd, const char *name, const char *attribute);
/* False if an attribute stays that is not the system's security label. */
bool attributes_remove_all(int fd);
/* The flags that chattr(1) sets; 0 where there are none. */
int file_inode_flags(int fd);
/* The target of the link that was opened with O_HANDLE | O_NOFOLLOW. Returns its length. */
ssize_t link_read(int handle_fd, char *target, size_t size);

/* Whether any process has the file open for writing, or that cannot be told. Close `fd` soon: writers wait for it. */
bool fd_has_writers(int fd);
/* Who has locked the file: a pid, 0 for a process that cannot be named, or -1 for nobody that the system lists. Other
 * pid namespaces and other machines are not listed. `table` starts empty, and keeps the list for further calls. */
pid_t file_lock_holder(struct buffer *table, const struct stat *status);

/* Makes all of the file system durable. May wait long. */
int file_system_sync(int fd);
/* The name of the file system if it cannot lie under an overlay, else NULL. */
const char *file_system_unfit_for_overlay(int fd);

bool fd_is_mount_root(int fd);
/* A mount point beneath `path`, as a new string, or NULL. */
char *mount_point_beneath(const char *path);
/* A descriptor on which poll() reports POLLPRI once after each change of the mounts. */
int mount_table_open(void);

/* The directory in which the kernel describes the device of a node, as a new string, or NULL. It need not exist. */
char *device_description_path(const char *node);
