/* The kernel's mount calls, on descriptors alone: no user's text ever becomes a mount option. Each returns a negative
 * errno on failure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/mount.h>

#include "protocol/base/error.h"
#include "protocol/base/strv.h"

#define MOUNT_WRITABLE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define MOUNT_READ_ONLY (MOUNT_WRITABLE | MOUNT_ATTR_RDONLY)
/* A device on a read-only mount can be written to, but root cannot change its mode on the host. */
#define MOUNT_DEVICE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY)
/* A mount point may be PATH_MAX long, and four times that once it is escaped. */
#define MOUNT_LINE_BYTES (64 * 1024)

/* Moves the process into a copy of its mount namespace. That is a slave, so that nothing leaks out but a directory that
 * is mounted on demand still arrives. */
int mount_namespace_new(struct error *err);
/* A new file system, not yet attached. `options` is pairs of name and value that end with NULL, or NULL. */
int mount_new(const char *type, const char *const *options, unsigned attributes);
/* A private bind of `path` ("" is `dir_fd` itself; a link is not followed), not yet attached. */
int mount_clone(int dir_fd, const char *path, bool recursive, unsigned attributes);
/* Attaches `mount_fd` on `path` ("" is `dir_fd` itself; a link is not followed). */
int mount_attach(int mount_fd, int dir_fd, const char *path);
/* Both of the above. */
int mount_bind(int from_fd, const char *from, int to_fd, const char *to, bool recursive, unsigned attributes);
int mount_seal(int mount_fd);
/* For a root caller, who owns the kernel's files and needs no capability for most of them. In the /proc under
 * `root_fd`, makes the settings read-only, and covers what tells of the host's keys and timers. */
int mount_shield_proc(int root_fd);
/* Attaches a new tmpfs of mode 0700 on `path`, and returns its root. */
int mount_tmpfs(int dir_fd, const char *path);

/* Mounts an overlay on the directory `name` of `dir_fd`, and returns its root. `lowers` has the highest first,
 * and the host's directory last. */
int mount_overlay(int dir_fd, const char *name, const int *lowers, size_t lower_count, int upper_fd, int work_fd);

/* Opens the place for a mount at the absolute `path` under `root_fd`, following no link. With `create`, makes what is
 * missing and moves aside what is in the way. */
int mount_point_open(int root_fd, const char *path, bool is_directory, bool create);

/* Appends the mount points of a process, each as that process sees it. One whose table cannot be read has none. */
void mount_points_list(const char *proc_directory, struct strv *out);
