#include "daemon/init/evidence_collect.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <mntent.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "backends/confine/mount_calls.h"
#include "backends/sys/linux/landlock.h"
#include "backends/sys/privilege.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define LIMIT_INTERFACE_TABLE_BYTES (1 << 20)
#define LIMIT_LISTED_MOUNTS 64

static void note_namespace(struct evidence *facts, const struct host_facts *host, const struct host_facts *own,
                           enum namespace_kind kind)
{
    static const struct {
        enum dimension dimension;
        const char *own;
        const char *host;
    } names[NAMESPACE_COUNT] = {
        [NAMESPACE_MOUNT] = {DIMENSION_FILESYSTEM, "mount_namespace", "host_mount_namespace"},
        [NAMESPACE_PID] = {DIMENSION_PROCESS, "pid_namespace", "host_pid_namespace"},
        [NAMESPACE_NETWORK] = {DIMENSION_NETWORK, "network_namespace", "host_network_namespace"},
        [NAMESPACE_IPC] = {DIMENSION_PROCESS, "ipc_namespace", "host_ipc_namespace"},
        [NAMESPACE_UTS] = {DIMENSION_PROCESS, "uts_namespace", "host_uts_namespace"},
        [NAMESPACE_USER] = {DIMENSION_PROCESS, "user_namespace", "host_user_namespace"},
    };
    evidence_set_int(facts, names[kind].dimension, names[kind].own, own->namespaces[kind]);
    evidence_set_int(facts, names[kind].dimension, names[kind].host, host->namespaces[kind]);
}

static bool is_meant(const struct strv *meant, const char *path)
{
    STRV_EACH (item, meant) {
        size_t length = strlen(item);
        if (string_equal(item, path) || (item[length - 1] == '/' && strncmp(item, path, length - 1) == 0 &&
                                         (path[length - 1] == '/' || !path[length - 1])))
            return true;
    }
    return false;
}

static void note_mounts(struct evidence *facts, const struct strv *meant)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return;
    cleanup_strv struct strv writable = {0};
    cleanup_strv struct strv unexpected = {0};
    cleanup_free char *line = xmalloc(MOUNT_LINE_BYTES);
    int64_t read_only = 0;
    for (struct mntent entry; getmntent_r(table, &entry, line, MOUNT_LINE_BYTES);) {
        struct statvfs top;
        if (hasmntopt(&entry, MNTOPT_RO)) {
            read_only++;
        } else if (is_meant(meant, entry.mnt_dir)) {
            strv_take(&writable, xasprintf("%s (%s%s%s)", entry.mnt_dir, entry.mnt_type,
                                           hasmntopt(&entry, "nosuid") ? ", nosuid" : "",
                                           hasmntopt(&entry, "nodev") ? ", nodev" : ""));
        } else if (unexpected.count < LIMIT_LISTED_MOUNTS && statvfs(entry.mnt_dir, &top) == 0 &&
                   !(top.f_flag & ST_RDONLY)) {
            /* The table also lists mounts that others cover, hence the second look. */
            strv_add(&unexpected, entry.mnt_dir);
        }
    }
    endmntent(table);
    evidence_set_int(facts, DIMENSION_FILESYSTEM, "read_only_mounts", read_only);
    evidence_set_list(facts, DIMENSION_FILESYSTEM, "writable_mounts", &writable);
    evidence_set_list(facts, DIMENSION_FILESYSTEM, "unexpected_writable_mounts", &unexpected);
}

/* What covers a path cannot be opened. Without a mount namespace a socket stays in sight; whether it can be
 * connected to follows from other facts. */
static bool is_reachable(const char *path, bool own_root)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    if (S_ISSOCK(status.st_mode))
        return own_root;
    cleanup_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0;
}

static void note_filesystem(struct evidence *facts, const struct sandbox *sandbox, const struct host_facts *own)
{
    const struct host_facts *host = &sandbox->host;
    bool own_root = own->root_device != host->root_device || own->root_inode != host->root_inode;
    evidence_set_bool(facts, DIMENSION_FILESYSTEM, "host_root", !own_root);
    if (own_root)
        note_mounts(facts, &sandbox->writable);

    cleanup_strv struct strv reachable = {0};
    STRV_EACH (path, &sandbox->plan.secret)
        if (is_reachable(path, own_root))
            strv_add(&reachable, path);
    evidence_set_list(facts, DIMENSION_FILESYSTEM, "daemon_paths_reachable", &reachable);

    const char *writable = own_root ? "/dev/shm" : sandbox->paths.tmp;
    bool restricted = writable && !capability_is_effective(CAP_MKNOD) && landlock_is_active(writable);
    evidence_set_int(facts, DIMENSION_FILESYSTEM, "landlock_abi", restricted ? landlock_abi() : 0);
}

static void note_process(struct evidence *facts, const struct host_facts *host, const struct host_facts *own)
{
    const enum dimension self = DIMENSION_PROCESS;
    evidence_set_int(facts, self, "uid", geteuid());
    evidence_set_int(facts, self, "gid", getegid());
    evidence_set_int(facts, self, "seccomp_mode", prctl(PR_GET_SECCOMP, 0, 0, 0, 0));
    evidence_set_int(facts, self, "seccomp_filters_added", own->seccomp_filters - host->seccomp_filters);
    evidence_set_bool(facts, self, "no_new_privs", prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1);
    struct capabilities sets;
    if (capabilities_read(&sets) < 0)
        return;
    evidence_set_int(facts, self, "capabilities_effective", (int64_t)sets.effective);
    evidence_set_int(facts, self, "capabilities_permitted", (int64_t)sets.permitted);
    evidence_set_int(facts, self, "capabilities_inheritable", (int64_t)sets.inheritable);
    evidence_set_int(facts, self, "capabilities_bounding", (int64_t)capabilities_read_bounding_set());
}

static bool interface_is_down(const char *name)
{
    cleanup_fd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    return ioctl(fd, SIOCGIFFLAGS, &request) == 0 && !(request.ifr_flags & IFF_UP);
}

/* Some kernels put tunnel devices, which are down, into every network namespace. */
static void note_interfaces(struct evidence *facts)
{
    cleanup_buffer struct buffer table = {0};
    if (read_file_at(AT_FDCWD, "/proc/self/net/dev", LIMIT_INTERFACE_TABLE_BYTES, &table) < 0 || !table.data)
        return;
    cleanup_strv struct strv names = {0};
    for (char *rest = table.data, *line = NULL; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, ":");
        name += strspn(name, " ");
        if (line && (string_equal(name, "lo") || !interface_is_down(name)))
            strv_add(&names, name);
    }
    evidence_set_list(facts, DIMENSION_NETWORK, "interfaces", &names);
}

static void note_socket_families(struct evidence *facts)
{
    static const struct {
        int family;
        const char *name;
    } families[] = {{AF_UNIX, "unix"}, {AF_INET, "inet"}, {AF_INET6, "inet6"}};
    cleanup_strv struct strv names = {0};
    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        cleanup_fd int stream = socket(families[i].family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        cleanup_fd int datagram = socket(families[i].family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (stream >= 0 || datagram >= 0)
            strv_add(&names, families[i].name);
    }
    evidence_set_list(facts, DIMENSION_NETWORK, "socket_families", &names);
}

/* Asking about each number is many times quicker than listing /proc/self/fd. */
static void note_descriptors(struct evidence *facts, const struct host_facts *own)
{
    if (own->descriptor_slots == 0)
        return;
    cleanup_strv struct strv inherited = {0};
    for (int fd = SANDBOX_STREAMS; fd < own->descriptor_slots; fd++)
        if (fcntl(fd, F_GETFD) == 0)
            strv_take(&inherited, xasprintf("%d", fd));
    evidence_set_list(facts, DIMENSION_ENVIRONMENT, "inherited_descriptors", &inherited);
}

static void note_variables(struct evidence *facts, const struct strv *env)
{
    cleanup_strv struct strv names = {0};
    STRV_EACH (variable, env)
        strv_take(&names, xmemdup(variable, strcspn(variable, "=")));
    strv_sort_unique(&names);
    evidence_set_list(facts, DIMENSION_ENVIRONMENT, "variables", &names);
}

static void note_layer_limit(struct evidence *facts, const struct plan *plan)
{
    if (plan->limits.layer_bytes)
        evidence_set_int(facts, DIMENSION_RESOURCES, plan->store ? "sampled_layer_bytes" : "tmpfs_layer_bytes",
                         plan->limits.layer_bytes);
}

void evidence_collect(struct sandbox *sandbox)
{
    struct evidence *facts = &sandbox->ready.evidence;
    struct host_facts own;
    host_facts_read(&own);
    for (enum namespace_kind kind = 0; kind < NAMESPACE_COUNT; kind++)
        note_namespace(facts, &sandbox->host, &own, kind);
    note_filesystem(facts, sandbox, &own);
    note_process(facts, &sandbox->host, &own);
    if (sandbox->plan.shares_processes)
        evidence_set_bool(facts, DIMENSION_PROCESS, "shared_processes", true);
    if (sandbox->plan.nested)
        evidence_set_bool(facts, DIMENSION_PROCESS, "nested", true);
    if (sandbox->ready.agent_fd >= 0)
        evidence_set_bool(facts, DIMENSION_PROCESS, "ssh_agent", true);
    if (own.namespaces[NAMESPACE_NETWORK] != sandbox->host.namespaces[NAMESPACE_NETWORK])
        note_interfaces(facts);
    else
        note_socket_families(facts);
    note_variables(facts, &sandbox->command.env);
    note_descriptors(facts, &own);
    if (sandbox->plan.kind != PLAN_ESCALATED && backend_traits[sandbox->plan.backend].confines)
        note_layer_limit(facts, &sandbox->plan);
}
