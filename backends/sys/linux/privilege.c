#include "backends/sys/privilege.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backends/sys/fd.h"
#include "protocol/base/io.h"
#include "protocol/base/record.h"

#define CAPABILITY_BITS 64

int capabilities_read(struct capabilities *ret)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[2] = {0};
    if (syscall(SYS_capget, &header, data) < 0)
        return -errno;
    *ret = (struct capabilities){
        .effective = (uint64_t)data[1].effective << 32 | data[0].effective,
        .permitted = (uint64_t)data[1].permitted << 32 | data[0].permitted,
        .inheritable = (uint64_t)data[1].inheritable << 32 | data[0].inheritable,
    };
    return 0;
}

static int capabilities_write(struct capabilities sets)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[2] = {
        {(uint32_t)sets.effective, (uint32_t)sets.permitted, (uint32_t)sets.inheritable},
        {(uint32_t)(sets.effective >> 32), (uint32_t)(sets.permitted >> 32), (uint32_t)(sets.inheritable >> 32)},
    };
    return syscall(SYS_capset, &header, data) < 0 ? -errno : 0;
}

bool capability_is_effective(int capability)
{
    struct capabilities sets = {0};
    return capabilities_read(&sets) == 0 && sets.effective & 1ULL << capability;
}

static int set_effective(bool on, struct error *err)
{
    struct capabilities sets = {0};
    int r = capabilities_read(&sets);
    sets.effective = on ? sets.permitted : 0;
    if (r == 0)
        r = capabilities_write(sets);
    return r < 0 ? error_set(err, r, "cannot switch capabilities %s", on ? "on" : "off") : 0;
}

int capabilities_switch(bool on, struct error *err)
{
    return geteuid() == 0 ? 0 : set_effective(on, err);
}

int capabilities_keep(uint64_t kept)
{
    struct capabilities sets = {0};
    int r = capabilities_read(&sets);
    return r < 0 ? r : capabilities_write((struct capabilities){.permitted = sets.permitted & kept});
}

uint64_t capabilities_read_bounding_set(void)
{
    uint64_t set = 0;
    for (int capability = 0; capability < CAPABILITY_BITS; capability++) {
        int present = prctl(PR_CAPBSET_READ, capability, 0, 0, 0);
        if (present < 0)
            break;
        set |= (uint64_t)present << capability;
    }
    return set;
}

static bool ids_are(uid_t uid, gid_t gid)
{
    uid_t uids[3];
    gid_t gids[3];
    if (getresuid(&uids[0], &uids[1], &uids[2]) < 0 || getresgid(&gids[0], &gids[1], &gids[2]) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(uids); i++)
        if (uids[i] != uid || gids[i] != gid)
            return false;
    return true;
}

static int change_ids(const struct credentials *caller, struct error *err)
{
    if (setgroups(caller->group_count, caller->groups) < 0) {
        int code = -errno;
        if (ids_are(caller->uid, getegid()))
            return 0;
        return error_set(err, code, "cannot take the groups of uid %u", caller->uid);
    }
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || setresgid(caller->gid, caller->gid, caller->gid) < 0 ||
        setresuid(caller->uid, caller->uid, caller->uid) < 0 || prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0) < 0)
        return error_set(err, -errno, "cannot become uid %u", caller->uid);
    if (!ids_are(caller->uid, caller->gid) || getgroups(0, NULL) != (int)caller->group_count)
        return error_raise(err, ERROR_INTERNAL, "the change to uid %u did not take effect", caller->uid);
    return 0;
}

int privilege_assume(const struct credentials *caller, struct error *err)
{
    int r = change_ids(caller, err);
    if (r < 0)
        return r;
    /* A change of ids resets this to fs.suid_dumpable. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_set(err, -errno, "cannot shield the process from tracing");
    return set_effective(caller->uid == 0, err);
}

int privilege_drop_bounding_set(struct error *err)
{
    /* Whoever has CAP_SETPCAP but not in the bounding set has been here before. */
    if (!capability_is_effective(CAP_SETPCAP) || prctl(PR_CAPBSET_READ, CAP_SETPCAP, 0, 0, 0) == 0)
        return 0;
    uint64_t set = capabilities_read_bounding_set();
    for (int capability = 0; capability < CAPABILITY_BITS; capability++)
        if (set & 1ULL << capability && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return error_set(err, -errno, "cannot empty the capability bounding set");
    return 0;
}

/* The ambient set is always part of the permitted one, so it empties with it. */
static int clear_capabilities(struct error *err)
{
    struct capabilities sets = {0};
    int r = capabilities_write(sets);
    if (r == 0)
        r = capabilities_read(&sets);
    if (r < 0)
        return error_set(err, r, "cannot drop capabilities");
    if (sets.effective || sets.permitted || sets.inheritable)
        return error_raise(err, ERROR_INTERNAL, "capabilities remain after they were dropped");
    return 0;
}

int privilege_drop_capabilities(struct error *err)
{
    int r = set_effective(true, err);
    if (r == 0)
        r = privilege_drop_bounding_set(err);
    if (r < 0)
        return r;
    /* Where the bounding set had to stay, this is what keeps exec from giving root its capabilities back. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set(err, -errno, "cannot set no-new-privs");
    return clear_capabilities(err);
}

int privilege_become(const struct credentials *caller, struct error *err)
{
    int r = privilege_assume(caller, err);
    return r < 0 || caller->uid == 0 ? r : clear_capabilities(err);
}

int privilege_call_without(int (*work)(const void *context, struct error *err), const void *context, struct error *err)
{
    struct capabilities held = {0};
    if (geteuid() == 0 || (capabilities_read(&held) == 0 && held.permitted == 0))
        return work(context, err);

    cleanup_fd int report_fd = memory_file_new("error", NULL, 0);
    pid_t child = report_fd < 0 ? report_fd : or_errno(fork());
    if (child < 0)
        return error_set(err, child, "cannot start a process without privilege");
    cleanup_buffer struct buffer report = {0};
    struct error failure = {0};
    if (child == 0) {
        if (privilege_drop_capabilities(&failure) == 0 && work(context, &failure) >= 0)
            _exit(EXIT_SUCCESS);
        record_put_error(&report, &failure);
        (void)write_all(report_fd, report.data, report.size);
        _exit(EXIT_FAILURE);
    }
    int status = -1;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0)
        return 0;
    if (lseek(report_fd, 0, SEEK_SET) < 0 || read_all(report_fd, 2 * sizeof(failure), &report) < 0 || !report.size)
        return error_raise(err, ERROR_IO, "the process that reads the source died");
    record_get_error(&(struct record){.data = report.data, .size = report.size}, err ?: &failure);
    return error_negative((err ?: &failure)->code);
}

int privilege_become_for_exec(const struct credentials *caller, struct error *err)
{
    int r = privilege_assume(caller, err);
    if (r < 0 || caller->uid == 0)
        return r;

    static const int harmless[] = {CAP_WAKE_ALARM, CAP_AUDIT_WRITE};
    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++) {
        uint64_t only = 1ULL << harmless[i];
        if (capabilities_write((struct capabilities){.permitted = only, .inheritable = only}) == 0 &&
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, harmless[i], 0, 0) == 0)
            return 0;
    }
    return clear_capabilities(err);
}

int privilege_drop_after_exec(struct error *err)
{
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_set(err, -errno, "cannot shield the process from tracing");
    return geteuid() == 0 ? 0 : clear_capabilities(err);
}

void privilege_allow_leak_check(void)
{
#ifdef __SANITIZE_ADDRESS__
    (void)prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
#endif
}
