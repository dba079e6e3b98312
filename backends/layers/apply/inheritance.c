#include "backends/layers/apply/inheritance.h"

#include <fcntl.h>

static int open_handle(struct cursor *cursor, const char *path, bool owned)
{
    const int flags = O_HANDLE | O_NOFOLLOW;
    int parent = cursor_parent(cursor, path);
    int fd = parent < 0 ? parent : open_beneath(parent, path_name(path), flags, 0);
    return fd == -EACCES && owned ? open_owned(cursor->root_fd, path, flags) : fd;
}

/* Leaves `out` as it is if the path holds nothing of that type. */
static int read_model(struct cursor *cursor, const char *path, bool owned, mode_t type, struct file_access *out)
{
    cleanup_fd int fd = open_handle(cursor, path, owned);
    struct node node = {0};
    int r = fd < 0 ? fd : node_stat(fd, "", &node);
    if (r < 0 || (node.mode ^ type) & S_IFMT)
        return means_absent(r) ? 0 : r;
    return file_access_read(fd, out);
}

/* A kept file has less than the recorded mode where the store could not hold its group or its ACL. A directory that
 * is only the way to kept files has mode 0700. */
static int read_kept(const struct action *action, struct cursor *kept, struct file_access *out)
{
    const struct node *recorded = &action->item.entry->staged;
    struct node node = {0};
    (void)owned_stat(kept->root_fd, action->item.path, &node);
    if (S_ISDIR(recorded->mode) && node.mode != (recorded->mode | S_IRWXU))
        return 0;
    out->withheld = node_exists(&node) ? recorded->mode & ~node.mode & S_IRWXG : 0;
    return read_model(kept, action->item.path, true, action->wanted.mode, out);
}

static int read_staged(const struct action *action, struct cursor *staged, struct file_access *out)
{
    cleanup_fd int fd = open_handle(staged, action->item.path, true);
    cleanup_file_access struct file_access asked = {0};
    int r = fd < 0 ? fd : file_access_read_untrusted(fd, &asked);
    if (r < 0)
        return means_absent(r) ? 0 : r;
    out->withheld = asked.withheld;
    if (!out->has_group) {
        out->has_group = asked.has_group;
        out->group = asked.group;
    }
    return 0;
}

static const char *model_of(const struct action *action)
{
    return node_same_type(&action->host, &action->wanted) ? action->item.path : action->moved_from;
}

int inheritance_find(const struct plan_of_tree *plan, const struct action *action, bool is_reversal,
                     struct cursor *host, struct cursor *staged, struct file_access *out)
{
    const char *model = model_of(action);
    cleanup_cursor struct cursor elsewhere = CURSOR_AT(plan->tree->host_fd);
    int r =
        model ? read_model(model == action->item.path ? host : &elsewhere, model, false, action->wanted.mode, out) : 0;
    if (r < 0 || !action->item.entry || out->acl.size > 0 || (is_reversal && out->is_whole))
        return r;
    cursor_move(staged, layer_files(action->item.layer));
    return is_reversal ? read_kept(action, staged, out) : read_staged(action, staged, out);
}

bool inheritance_has_moved_on(const struct file_access *present, int kept_fd)
{
    cleanup_file_access struct file_access kept = {0};
    /* The apply itself may have had to drop a group, and release 0.1.0 dropped all the rest. */
    return present->is_whole && kept_fd >= 0 && file_access_read(kept_fd, &kept) == 0 && is_own_group(kept.group) &&
           !file_access_equal(present, &kept) &&
           (present->group != kept.group || present->acl.size + present->attributes.size > 0);
}

bool inheritance_allows_link(const struct plan_of_tree *plan, const struct action *action, const char *path)
{
    const char *model = model_of(action);
    cleanup_cursor struct cursor host = CURSOR_AT(plan->tree->host_fd);
    cleanup_file_access struct file_access own = {0};
    cleanup_file_access struct file_access other = {0};
    return !model || (read_model(&host, model, false, S_IFREG, &own) == 0 &&
                      read_model(&host, path, false, S_IFREG, &other) == 0 && file_access_equal(&own, &other));
}
