#include "backends/confine/bwrap/session.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backends/confine/memory_files.h"
#include "backends/confine/mount_calls.h"
#include "backends/confine/pid_range.h"
#include "backends/sys/beneath.h"
#include "backends/view/system_directories.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_NOTES_BYTES (64L * 1024 * 1024)

enum session_fd {
    SESSION_USER,
    SESSION_MOUNT,
    SESSION_NETWORK,
    SESSION_UTS,
    SESSION_NOTES, /* a record of sandbox->writable, then of the masks in force */
    SESSION_DIAL,  /* only with published ports */
};

static const char *const namespace_files[SESSION_NOTES] = {"/proc/self/ns/user", "/proc/self/ns/mnt",
                                                           "/proc/self/ns/net", "/proc/self/ns/uts"};

static char *mask_key(const struct staged_tree *tree, const struct mask *mask)
{
    return xasprintf("%s:%s/%s", mask->mode == MASK_READONLY ? "protect" : "conceal", tree->path, mask->path);
}

static void list_masks(const struct staging *staging, struct strv *out)
{
    for (size_t tree = 0; tree < staging->tree_count; tree++)
        for (size_t i = 0; i < staging->trees[tree].masks.count; i++)
            strv_take(out, mask_key(&staging->trees[tree], &staging->trees[tree].masks.items[i]));
    strv_sort_unique(out);
}

int bwrap_session_offer(struct sandbox *sandbox, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(namespace_files); i++) {
        int fd = open(namespace_files[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return error_set(err, -errno, "cannot open %s", namespace_files[i]);
        fd_list_add(&sandbox->ready.session, fd);
    }
    cleanup_strv struct strv masks = {0};
    cleanup_buffer struct buffer notes = {0};
    list_masks(&sandbox->staging, &masks);
    record_put_strv(&notes, &sandbox->writable);
    record_put_strv(&notes, &masks);
    int notes_fd = memory_file_new("session", notes.data, notes.size);
    if (notes_fd < 0)
        return error_set(err, notes_fd, "cannot describe the session");
    fd_list_add(&sandbox->ready.session, notes_fd);
    if (sandbox->dial_fd >= 0)
        fd_list_add(&sandbox->ready.session, fcntl(sandbox->dial_fd, F_DUPFD_CLOEXEC, 0));
    return 0;
}

static void read_notes(int fd, struct strv *writable, struct strv *masks)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size > LIMIT_NOTES_BYTES)
        return;
    cleanup_buffer struct buffer content = {0};
    ssize_t size = pread(fd, buffer_reserve(&content, (size_t)status.st_size), (size_t)status.st_size, 0);
    struct record record = {.data = content.data, .size = (size_t)MAX(size, 0)};
    record_get_strv(&record, writable);
    record_get_strv(&record, masks);
}

/* Entering the namespace that one is in is an error for some kinds, and needs a right that we lack for others. */
static int enter(int fd, const char *own_file)
{
    struct stat wanted;
    struct stat own;
    bool is_inside = fstat(fd, &wanted) == 0 && stat(own_file, &own) == 0 && wanted.st_dev == own.st_dev &&
                     wanted.st_ino == own.st_ino;
    return is_inside ? 0 : or_errno(setns(fd, 0));
}

/* bubblewrap may nest two user namespaces. The outer one owns the others; the command lives in the inner one. */
static int enter_as_owner(const int *session)
{
    cleanup_fd int owner = ioctl(session[SESSION_MOUNT], NS_GET_USERNS);
    int r = owner < 0 ? -errno : enter(owner, namespace_files[SESSION_USER]);
    for (int kind = SESSION_UTS; r >= 0 && kind >= SESSION_MOUNT; kind--)
        r = enter(session[kind], namespace_files[kind]);
    return r;
}

/* Root owns the kernel's settings and the host's device nodes, and needs no capability to change them. */
int bwrap_shield_kernel(const struct view *view, struct error *err)
{
    if (geteuid() != 0)
        return 0;
    for (const char *const *path = harmless_devices; *path; path++) {
        int r = mount_bind(AT_FDCWD, *path, AT_FDCWD, *path, false, MOUNT_DEVICE);
        if (r < 0 && r != -ENOENT)
            return error_set(err, r, "cannot make %s read-only", *path);
    }
    VIEW_EACH (entry, view) {
        int r = entry->access == VIEW_DEVICE
                    ? mount_bind(AT_FDCWD, entry->path, AT_FDCWD, entry->path, false, MOUNT_DEVICE)
                    : 0;
        if (r < 0 && r != -ENOENT)
            return error_set(err, r, "cannot make %s read-only", entry->path);
    }
    cleanup_fd int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = root_fd < 0 ? -errno : mount_shield_proc(root_fd);
    return r < 0 ? error_set(err, r, "cannot shield the kernel's files in /proc") : 0;
}

static int cover(const char *root, const struct mask *mask, bool is_known)
{
    cleanup_fd int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int fd = root_fd < 0 ? -errno : open_beneath(root_fd, mask->path, O_PATH, 0);
    struct statx status;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &status) < 0)
        return fd == -ENOENT || fd == -ELOOP || fd == -ENOTDIR ? 0 : -EACCES;
    if (is_known && status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return 0;
    if (mask->mode == MASK_READONLY)
        return mount_bind(fd, "", fd, "", true, MOUNT_ATTR_RDONLY);
    if (S_ISDIR(status.stx_mode))
        return or_errno(mount("tmpfs", fd_path(fd).text, "tmpfs", MS_RDONLY, NULL));
    return mount_bind(AT_FDCWD, "/dev/null", fd, "", false, MOUNT_ATTR_RDONLY);
}

/* Since the session began, the host may have added a secret, or replaced a file and so detached the mount on it. A copy
 * has been brought up to date already. */
static int cover_new_masks(const struct staged_tree *tree, const struct strv *known)
{
    int r = 0;
    for (size_t i = 0; r >= 0 && i < tree->masks.count; i++) {
        const struct mask *mask = &tree->masks.items[i];
        cleanup_free char *key = mask_key(tree, mask);
        bool is_known = paths_contain(known, key);
        if (tree->kind == STAGED_DIRECT || mask->mode == MASK_READONLY || (tree->kind == STAGED_OVERLAY && !is_known))
            r = cover(tree->path, mask, is_known);
    }
    return r;
}

/* The same outside the trees. What was hidden from the start is missing, or is a mount already. */
static int cover_hidden_entries(const struct view *view)
{
    int r = 0;
    VIEW_EACH (entry, view)
        if (r >= 0 && entry->access == VIEW_HIDDEN && entry->type != 0 && view_shows_host(view_find_under(view, entry)))
            r = cover("/", &(struct mask){.path = entry->path + 1, .mode = MASK_HIDE}, true);
    return r;
}

/* Returns in a child, which is pid 1 of the new namespace. */
static int enter_session(const struct tool *tool)
{
    const struct sandbox *sandbox = tool->sandbox;
    const int *session = tool->session.fds;
    int r = enter_as_owner(session);
    if (r < 0)
        return r;
    pid_t init = unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC) < 0 ? -1 : fork();
    if (init < 0)
        return -errno;
    if (init > 0) {
        close_range(0, UINT_MAX, 0);
        TEMP_FAILURE_RETRY(waitpid(init, NULL, 0));
        _exit(EXIT_SUCCESS);
    }
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return -errno;
    pid_range_enter(sandbox->plan.pid_range);
    for (size_t i = 0; r >= 0 && i < sandbox->staging.tree_count; i++)
        r = cover_new_masks(&sandbox->staging.trees[i], &tool->session_masks);
    if (r >= 0)
        r = cover_hidden_entries(&sandbox->plan.view);
    return r < 0 ? r : enter(session[SESSION_USER], namespace_files[SESSION_USER]);
}

int bwrap_session_join(struct tool *tool, struct error *err)
{
    struct sandbox *sandbox = tool->sandbox;
    tool->session = sandbox->handles;
    sandbox->handles = (struct fd_list){0};
    if (tool->session.count <= SESSION_DIAL)
        return error_raise(err, ERROR_INTERNAL, "the workspace's live sandbox was not made by bubblewrap");
    /* The outer init has added one descriptor at the end. */
    if (tool->session.count > SESSION_DIAL + 1)
        sandbox->dial_fd = TAKE_FD(tool->session.fds[SESSION_DIAL]);
    read_notes(tool->session.fds[SESSION_NOTES], &sandbox->writable, &tool->session_masks);
    tool->enter = enter_session;
    tool->name = "joining bubblewrap's namespaces";
    tool->hint = "wait for the workspace's live run to end, or use another workspace";
    bwrap_session_refresh(tool);
    return 0;
}

/* Does `work` in a child that has entered the session. Returns whether it succeeded. */
static bool call_in_session(const struct tool *tool, int (*work)(const struct tool *tool))
{
    pid_t child = tool->session.count > SESSION_NOTES ? fork() : -1;
    if (child == 0)
        _exit(enter_as_owner(tool->session.fds) < 0 || work(tool) < 0);
    int status = 0;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) > 0 && status == 0;
}

static int limit_each_tmpfs(const struct tool *tool)
{
    int64_t bytes = memory_files_limit(&tool->sandbox->plan.limits);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < tool->mounts.count; i++) {
        const struct mount *mount = &tool->mounts.items[i];
        bool is_channel = string_equal(mount->target, SHELL_CHANNEL_DIRECTORY);
        /* What a grant has put on top is the host's, and must keep its size. */
        if (mount->kind == MOUNT_TMPFS && !mount->is_covered)
            r = tmpfs_limit(AT_FDCWD, mount->target, is_channel ? SHELL_CHANNEL_BYTES : bytes);
    }
    return r;
}

void bwrap_session_limit_memory(const struct tool *tool, struct strv *warnings)
{
    if (!call_in_session(tool, limit_each_tmpfs))
        strv_add(warnings, "/dev/shm and /run could not be bounded in bubblewrap's sandbox");
}

/* Reconfiguring a file system drops its cached names. */
static int reconfigure_trees(const struct tool *tool)
{
    const struct staging *staging = &tool->sandbox->staging;
    for (size_t i = 0; i < staging->tree_count; i++) {
        cleanup_fd int context = fspick(AT_FDCWD, staging->trees[i].path, FSPICK_CLOEXEC | FSPICK_SYMLINK_NOFOLLOW);
        if (context >= 0)
            fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
    }
    return 0;
}

void bwrap_session_refresh(const struct tool *tool)
{
    if (tool->sandbox->staging.trees[0].kind == STAGED_OVERLAY)
        (void)call_in_session(tool, reconfigure_trees);
}
