/* What decides, besides its mode, who may use a file or a directory: its group, its ACLs and its extended attributes.
 * Runs as the caller. Errors are negative errno. */
#pragma once

#include <sys/stat.h>

#include "protocol/base/buffer.h"

#define ACL_ATTRIBUTE_PREFIX "system.posix_acl_"
/* Holds, in decimal, the group that a command gave a file and its user namespace could not name. */
#define WANTED_GROUP_ATTRIBUTE "user.sandboxd.group"

/* Zero-initialised, it leaves a new file as its directory made it. */
struct file_access {
    bool is_whole;            /* an ACL that it lacks is one that the file must not inherit */
    bool may_lose_attributes; /* those that the file system has no room for */
    bool has_group;
    gid_t group;
    bool hands_group_down; /* a set-group-id directory; giving that bit is left to the mode */
    mode_t withheld;       /* of S_IRWXG: what the file's group must not get, whatever the mode says */
    struct buffer acl;
    struct buffer default_acl;
    struct buffer attributes; /* each is a name, a NUL, a size_t and that many bytes */
};

/* All that a trusted file has, but for what belongs to its content (capabilities, signatures) or to an overlay. `fd`
 * may be a handle. */
int file_access_read(int fd, struct file_access *out);
/* Of a file that a command may have made: only what gives nobody else any right. That is what its ACL keeps from its
 * group, and a group of the caller's other than the one that new files get anyway. */
int file_access_read_untrusted(int fd, struct file_access *out);
/* For a copy that commands will see: the attributes `user.*` if asked for, and the ACL without the users and groups
 * that it names, whom a user namespace may not know. */
int file_access_read_outline(int fd, bool with_attributes, struct file_access *out);
bool file_access_equal(const struct file_access *a, const struct file_access *b);

/* Gives all that and `mode` to a file that only its owner can use so far, and at no moment more. Where the group or the
 * ACL cannot be kept, `mode` loses what would go to the wrong people. */
int file_access_give(int fd, const struct file_access *access, mode_t *mode);

/* Makes new files in the directory `to_fd` get the modes that they would get in `from_fd`, by its default ACL. Both
 * may be handles. */
int directory_mirror_defaults(int from_fd, int to_fd);

/* Drops the entries whose user or group read as unknown, and returns whether there were any. */
bool acl_drop_unknown_names(struct buffer *acl);

/* Whether the process may give its files this group. */
bool is_own_group(gid_t group);
/* Whether it has any but its primary one. */
bool has_other_groups(void);

void file_access_free(struct file_access *access);
#define cleanup_file_access CLEANUP(file_access_free)
