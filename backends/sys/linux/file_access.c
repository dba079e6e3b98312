/* Attributes are reached through a descriptor's path, which also works for a handle. */
#include "backends/sys/file_access.h"

#include <endian.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/error.h"
#include "protocol/base/text.h"

#define ACCESS_ACL ACL_ATTRIBUTE_PREFIX "access"
#define DEFAULT_ACL ACL_ATTRIBUTE_PREFIX "default"
#define NFS_ACL "system.nfs4_acl"
#define LIMIT_ATTRIBUTE_BYTES (16L * 1024 * 1024) /* of one file, in all */
#define GROUP_SHIFT 3
#define OWNER_SHIFT 6

static size_t acl_count(const struct buffer *acl)
{
    const size_t header = sizeof(struct posix_acl_xattr_header);
    return acl->size < header ? 0 : (acl->size - header) / sizeof(struct posix_acl_xattr_entry);
}

static struct posix_acl_xattr_entry *acl_first(const struct buffer *acl)
{
    static struct posix_acl_xattr_entry none;
    return acl_count(acl) ? (void *)(acl->data + sizeof(struct posix_acl_xattr_header)) : &none;
}

static struct posix_acl_xattr_entry *acl_find(const struct buffer *acl, unsigned tag)
{
    for (struct posix_acl_xattr_entry *entry = acl_first(acl); entry < acl_first(acl) + acl_count(acl); entry++)
        if (le16toh(entry->e_tag) == tag)
            return entry;
    return NULL;
}

static bool acl_drop_names(struct buffer *acl, bool only_unknown)
{
    struct posix_acl_xattr_entry *entries = acl_first(acl);
    const size_t count = acl_count(acl);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_named = le16toh(entries[i].e_tag) == ACL_USER || le16toh(entries[i].e_tag) == ACL_GROUP;
        if (!is_named || (only_unknown && le32toh(entries[i].e_id) != (uint32_t)ACL_UNDEFINED_ID))
            entries[kept++] = entries[i];
    }
    if (kept < count)
        buffer_truncate(acl, acl->size - (count - kept) * sizeof(*entries));
    return kept < count;
}

bool acl_drop_unknown_names(struct buffer *acl)
{
    return acl_drop_names(acl, true);
}

/* As chmod(2) does it, for an ACL with a mask. */
static void acl_set_mode(struct buffer *acl, mode_t mode, mode_t withheld)
{
    for (struct posix_acl_xattr_entry *entry = acl_first(acl); entry < acl_first(acl) + acl_count(acl); entry++) {
        unsigned tag = le16toh(entry->e_tag);
        unsigned rights = tag == ACL_USER_OBJ    ? mode >> OWNER_SHIFT
                          : tag == ACL_MASK      ? mode >> GROUP_SHIFT
                          : tag == ACL_OTHER     ? mode
                          : tag == ACL_GROUP_OBJ ? le16toh(entry->e_perm) & ~(withheld >> GROUP_SHIFT)
                                                 : le16toh(entry->e_perm);
        entry->e_perm = htole16(rights & S_IRWXO);
    }
}

static bool means_none(int code)
{
    return code == -ENODATA || code == -EOPNOTSUPP;
}

/* An attribute that is missing leaves `out` empty. With a NULL `name`, reads the list of names. */
static int read_value(int fd, const char *name, struct buffer *out)
{
    /* The kernel clears as much memory as it is offered. */
    for (size_t room = 256;; room = XATTR_SIZE_MAX) {
        char *data = buffer_reserve(out, room);
        int size = (int)or_errno(name ? getxattr(fd_path(fd).text, name, data, room)
                                      : listxattr(fd_path(fd).text, data, room));
        buffer_commit(out, (size_t)MAX(size, 0));
        if (size != -ERANGE || room == XATTR_SIZE_MAX)
            return size >= 0 || means_none(size) ? 0 : size;
    }
}

/* An empty value removes it. */
static int write_acl(int fd, const char *name, const struct buffer *acl)
{
    if (acl->size > 0)
        return or_errno(setxattr(fd_path(fd).text, name, acl->data, acl->size, 0));
    int r = or_errno(removexattr(fd_path(fd).text, name));
    return means_none(r) ? 0 : r;
}

static bool is_transferable(const char *name)
{
    static const char *const excluded[] = {
        ACL_ATTRIBUTE_PREFIX, "security.capability", "security.ima",   "security.evm",
        "user.overlay.",      "trusted.overlay.",    "user.sandboxd.",
    };
    for (size_t i = 0; i < ARRAY_SIZE(excluded); i++)
        if (string_starts_with(name, excluded[i]))
            return false;
    return true;
}

/* Reading `user.*` takes the right to read the file, which replacing it does not. */
static int add_attribute(int fd, const char *name, struct buffer *attributes)
{
    cleanup_buffer struct buffer value = {0};
    int r = read_value(fd, name, &value);
    if (r < 0)
        return r == -EACCES ? 0 : r;
    buffer_append(attributes, name, strlen(name) + 1);
    buffer_append(attributes, &value.size, sizeof(value.size));
    buffer_append(attributes, buffer_string(&value), value.size);
    return attributes->size > LIMIT_ATTRIBUTE_BYTES ? -E2BIG : 0;
}

/* Reads both ACLs, and the other attributes that begin with `prefix`. */
static int read_listed(int fd, const char *prefix, struct file_access *out)
{
    cleanup_buffer struct buffer names = {0};
    int r = read_value(fd, NULL, &names);
    for (size_t at = 0; r == 0 && at < names.size; at += strlen(names.data + at) + 1) {
        const char *name = names.data + at;
        if (string_equal(name, ACCESS_ACL) || string_equal(name, DEFAULT_ACL))
            r = read_value(fd, name, string_equal(name, ACCESS_ACL) ? &out->acl : &out->default_acl);
        else if (string_starts_with(name, prefix) && is_transferable(name))
            r = add_attribute(fd, name, &out->attributes);
    }
    return r;
}

int file_access_read(int fd, struct file_access *out)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    out->is_whole = out->has_group = true;
    out->group = status.st_gid;
    out->hands_group_down = S_ISDIR(status.st_mode) && status.st_mode & S_ISGID;
    return read_listed(fd, "", out);
}

static gid_t wanted_group(int fd, const struct stat *status)
{
    char text[16] = "";
    return getxattr(fd_path(fd).text, WANTED_GROUP_ATTRIBUTE, text, sizeof(text) - 1) > 0
               ? (gid_t)strtoul(text, NULL, 10)
               : status->st_gid;
}

int file_access_read_untrusted(int fd, struct file_access *out)
{
    struct stat status;
    cleanup_buffer struct buffer acl = {0};
    int r = fstat(fd, &status) < 0 ? -errno : read_value(fd, ACCESS_ACL, &acl);
    if (r < 0)
        return r;
    const struct posix_acl_xattr_entry *group = acl_find(&acl, ACL_GROUP_OBJ);
    out->withheld = group ? S_IRWXG & ~((mode_t)le16toh(group->e_perm) << GROUP_SHIFT) : 0;
    out->group = wanted_group(fd, &status);
    out->has_group = out->group != getegid() && is_own_group(out->group);
    return 0;
}

int file_access_read_outline(int fd, bool with_attributes, struct file_access *out)
{
    int r = with_attributes ? read_listed(fd, "user.", out) : read_value(fd, ACCESS_ACL, &out->acl);
    if (r < 0 && with_attributes)
        r = out->acl.size > 0 ? 0 : read_value(fd, ACCESS_ACL, &out->acl);
    out->may_lose_attributes = true;
    buffer_free(&out->default_acl);
    (void)acl_drop_names(&out->acl, false);
    return r;
}

bool file_access_equal(const struct file_access *a, const struct file_access *b)
{
    return a->group == b->group && buffer_equal(&a->acl, &b->acl) && buffer_equal(&a->attributes, &b->attributes);
}

/* A label that the system sets by itself, or a file system without attributes, is no reason to fail. */
static int write_attributes(int fd, const struct file_access *access, bool only_nfs_acl)
{
    const struct buffer *attributes = &access->attributes;
    for (size_t at = 0; at < attributes->size;) {
        const char *name = attributes->data + at;
        size_t size = 0;
        at += strlen(name) + 1;
        memcpy(&size, attributes->data + at, sizeof(size));
        at += sizeof(size);
        bool is_due = string_equal(name, NFS_ACL) == only_nfs_acl;
        int r = is_due ? or_errno(fsetxattr(fd, name, attributes->data + at, size, 0)) : 0;
        if (!access->may_lose_attributes && (r == -ENOSPC || r == -EDQUOT || r == -EIO))
            return r;
        at += size;
    }
    return 0;
}

/* Returns what the group must not get for being another one: whatever the rest of the world lacks. */
static mode_t give_group(int fd, gid_t group, mode_t mode)
{
    struct stat status;
    bool has_it = (fstat(fd, &status) == 0 && status.st_gid == group) || fchown(fd, (uid_t)-1, group) == 0;
    return has_it ? 0 : S_IRWXG & ~(mode << GROUP_SHIFT);
}

/* In a file with an ACL the mode's group bits are a mask, and the group has an entry of its own. */
static int give_acl(int fd, const struct file_access *access, mode_t withheld, mode_t *mode)
{
    cleanup_buffer struct buffer acl = {0};
    int r = 0;
    if (access->acl.size > 0)
        buffer_append(&acl, access->acl.data, access->acl.size);
    else if (access->is_whole)
        r = write_acl(fd, ACCESS_ACL, &acl);
    else if (withheld)
        r = read_value(fd, ACCESS_ACL, &acl);

    const struct posix_acl_xattr_entry *group = acl_find(&acl, ACL_GROUP_OBJ);
    if (r == 0 && group && acl_find(&acl, ACL_MASK)) {
        acl_set_mode(&acl, *mode, withheld);
        r = write_acl(fd, ACCESS_ACL, &acl);
        if (r != -EOPNOTSUPP && r != -EINVAL)
            return r;
        r = 0;
        withheld |= S_IRWXG & ~((mode_t)le16toh(group->e_perm) << GROUP_SHIFT);
    }
    *mode &= ~withheld;
    return r;
}

int file_access_give(int fd, const struct file_access *access, mode_t *mode)
{
    mode_t withheld = access->withheld | (access->has_group ? give_group(fd, access->group, *mode) : 0);
    int r = write_attributes(fd, access, false);
    if (r == 0 && S_ISDIR(*mode) && access->is_whole &&
        (r = write_acl(fd, DEFAULT_ACL, &access->default_acl)) == -EOPNOTSUPP)
        r = 0;
    if (r == 0)
        r = give_acl(fd, access, withheld, mode);
    /* NFS keeps the mode in its ACL, so a change of mode must follow that, and any other chmod would spoil it. */
    if (r == 0)
        r = write_attributes(fd, access, true);
    struct stat status;
    if (r < 0 || (access->attributes.size > 0 && fstat(fd, &status) == 0 && status.st_mode == *mode))
        return r;
    return or_errno(fchmod(fd, *mode & ALLPERMS));
}

int directory_mirror_defaults(int from_fd, int to_fd)
{
    cleanup_buffer struct buffer acl = {0};
    int r = read_value(from_fd, DEFAULT_ACL, &acl);
    (void)acl_drop_names(&acl, false);
    if (r == 0)
        r = write_acl(to_fd, DEFAULT_ACL, &acl);
    return r == -EOPNOTSUPP ? 0 : r;
}

bool is_own_group(gid_t group)
{
    return group == getegid() || group_member(group);
}

bool has_other_groups(void)
{
    gid_t only = 0;
    int count = getgroups(1, &only);
    return count < 0 || (count == 1 && only != getegid());
}

void file_access_free(struct file_access *access)
{
    buffer_free(&access->acl);
    buffer_free(&access->default_acl);
    buffer_free(&access->attributes);
    *access = (struct file_access){0};
}
