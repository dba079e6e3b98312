/* filesystem.devices: the nodes that a policy names, and what their drivers' libraries read of the kernel's files. A
 * directory stands for the nodes in it, so that nothing else that lies there is shown. */

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "backends/sys/file.h"
#include "backends/sys/host_path.h"
#include "backends/sys/listing.h"
#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_DEVICE_NODES 512
#define LIMIT_DEVICE_DEPTH 4

/* clang-format off */
/* The sandbox has its own. */
static const char *const own_places[] = {"/dev/pts", "/dev/ptmx", "/dev/shm", "/dev/mqueue", "/dev/fd", NULL};
static const char *const gpu_nodes[] = {"/dev/nvidia", "/dev/dri/", "/dev/kfd", "/dev/accel/", "/dev/dxg", NULL};
/* What CUDA, ROCm, libdrm and Level Zero look through. */
static const char *const gpu_descriptions[] = {
    "/sys/bus/pci", "/sys/class/drm", "/sys/class/kfd", "/sys/class/accel", "/sys/class/hwmon", "/sys/devices/pci*",
    "/sys/devices/platform", "/sys/devices/virtual/kfd", "/sys/module/nvidia*", "/sys/module/amdgpu", "/sys/module/i915",
    "/sys/module/xe", NULL,
};
/* By the beginnings of their paths. */
static const struct {
    const char *prefix;
    const char *width;
} wide_devices[] = {
    {"/dev/mem", "the host's memory"}, {"/dev/kmem", "the host's memory"}, {"/dev/port", "the host's hardware"},
    {"/dev/input/", "a keyboard or a pointer"}, {"/dev/uinput", "a keyboard or a pointer"},
    {"/dev/hidraw", "a keyboard or a security key"}, {"/dev/console", "a terminal of the host"},
    {"/dev/vcs", "a terminal of the host"}, {"/dev/tty", "a terminal of the host"}, {"/dev/video", "a camera"},
    {"/dev/snd/", "a microphone"}, {"/dev/fb", "the screen"}, {"/dev/bus/usb/", "a USB device"},
    {"/dev/sg", "a disk"}, {"/dev/nvme", "a disk"}, {"/dev/mapper/", "a disk"}, {"/dev/vfio/", "the host's hardware"},
    {"/dev/vsock", "a way to the hypervisor"}, {"/dev/vhost-", "a way to virtual machines"},
};
/* clang-format on */

struct granting {
    struct view_draft *draft;
    size_t nodes;
    bool has_gpu;
};

const char *device_describe_width(const struct view_entry *device)
{
    if (S_ISBLK(device->type))
        return "a disk";
    for (size_t i = 0; i < ARRAY_SIZE(wide_devices); i++)
        if (string_starts_with(device->path, wide_devices[i].prefix) && !string_equal(device->path, "/dev/tty"))
            return wide_devices[i].width;
    return NULL;
}

static bool is_own(const char *path)
{
    for (const char *const *place = own_places; *place; place++)
        if (path_is_within(path, *place))
            return true;
    return false;
}

/* Backend native and an engine mount a whole sysfs, and every backend a whole procfs. */
static void show_description(struct view_draft *draft, const char *path)
{
    const struct backend_traits *backend = &backend_traits[draft->spec->request->backend];
    cleanup_free char *resolved = backend->init_mounts || backend->uses_image ? NULL : draft_follow(draft, path);
    if (resolved && path_is_within(resolved, "/sys") && !view_find(draft->view, resolved))
        draft_add(draft, resolved, VIEW_SYSTEM, REASON_DRIVER, S_IFDIR);
}

static void show_gpu_descriptions(struct view_draft *draft)
{
    for (const char *const *pattern = gpu_descriptions; *pattern; pattern++) {
        glob_t matches = {0};
        bool has_matches = glob(*pattern, 0, NULL, &matches) == 0;
        for (size_t i = 0; has_matches && i < matches.gl_pathc; i++)
            show_description(draft, matches.gl_pathv[i]);
        globfree(&matches);
    }
}

static void add_node(struct granting *granting, const struct reach *node)
{
    struct view_draft *draft = granting->draft;
    granting->nodes++;
    draft_add(draft, node->path, VIEW_DEVICE, REASON_DEVICE, node->type);
    STRV_EACH (link, &node->links)
        if (!string_equal(link, node->path) && path_is_within(link, "/dev")) {
            cleanup_free char *target = realpath(link, NULL);
            if (target)
                view_add(draft->view, &(struct view_entry){link, VIEW_LINK, REASON_LINK, S_IFLNK, .target = target});
        }
    cleanup_free char *description = device_description_path(node->path);
    if (description)
        show_description(draft, description);
    for (const char *const *prefix = gpu_nodes; *prefix; prefix++)
        granting->has_gpu |= string_starts_with(node->path, *prefix);
    if (access(node->path, R_OK) < 0 && access(node->path, W_OK) < 0)
        strv_take(&draft->view->warnings,
                  xasprintf("filesystem.devices: you may not open %s on the host, so the command may not either",
                            node->path));
}

/* Returns why `path` grants nothing, or NULL. A link in a directory counts only if it stays in `top`. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by LIMIT_DEVICE_DEPTH */
static const char *add_path(struct granting *granting, const char *path, const char *top, int depth)
{
    cleanup_reach struct reach reach = {0};
    if (!draft_reach(granting->draft, path, &reach))
        return "does not exist";
    if (is_own(path) || is_own(reach.path))
        return "is one that the sandbox has of its own";
    if (!path_is_within(reach.path, top) || string_equal(reach.path, "/dev"))
        return "does not lead to a place beneath /dev";
    if (path_is_within_any(reach.path, &granting->draft->forbidden))
        return "is in filesystem.hide";
    if (S_ISCHR(reach.type) || S_ISBLK(reach.type)) {
        add_node(granting, &reach);
        return NULL;
    }
    if (!S_ISDIR(reach.type) || depth == LIMIT_DEVICE_DEPTH)
        return "is no device";
    size_t before = granting->nodes;
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, path, &names);
    strv_sort_unique(&names);
    for (size_t i = 0; i < names.count && granting->nodes <= LIMIT_DEVICE_NODES; i++) {
        cleanup_free char *inner = path_join(path, names.items[i]);
        (void)add_path(granting, inner, depth == 0 ? reach.path : top, depth + 1);
    }
    return granting->nodes > before ? NULL : "is a directory that holds no device";
}

int devices_add(struct view_draft *draft, struct error *err)
{
    struct granting granting = {draft};
    STRV_EACH (path, &draft->spec->policy->devices) {
        const char *refusal = add_path(&granting, path, "/dev", 0);
        if (granting.nodes > LIMIT_DEVICE_NODES)
            return error_raise(err, ERROR_LIMIT_EXCEEDED, "filesystem.devices names more than %d nodes",
                               LIMIT_DEVICE_NODES);
        if (refusal && !draft->spec->lists_missing) {
            error_format_kind(err, ERROR_INVALID_PATH, "filesystem.devices: %s %s", path, refusal);
            return error_negative(
                error_hint(err, "name a device node that 'ls -l /dev' shows, or a directory of them"));
        }
    }
    if (granting.has_gpu)
        show_gpu_descriptions(draft);
    return 0;
}
