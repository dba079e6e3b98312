#include "backends/confine/seccomp_filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

/* Every other call fails with ENOSYS, which programs take as "fall back": clone3, whose flags a filter cannot read,
 * io_uring, the key rings, and whatever the kernel gains next. Names that this architecture lacks are skipped. */
static const char allowed_calls[] =
    /* Files. */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 open openat openat2 creat close "
    "close_range lseek dup dup2 dup3 fcntl flock fsync fdatasync sync syncfs sync_file_range fallocate fadvise64 "
    "readahead truncate ftruncate sendfile splice tee vmsplice copy_file_range pipe pipe2 stat fstat lstat newfstatat "
    "statx statfs fstatfs access faccessat faccessat2 getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir "
    "unlink unlinkat symlink symlinkat readlink readlinkat mknod mknodat chmod fchmod fchmodat fchmodat2 chown "
    "fchown lchown fchownat umask utime utimes utimensat futimesat getxattr lgetxattr fgetxattr listxattr llistxattr "
    "flistxattr setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr name_to_handle_at cachestat "
    "io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents "
    /* Waiting. */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd "
    "eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime inotify_init inotify_init1 "
    "inotify_add_watch inotify_rm_watch futex futex_waitv futex_wake futex_wait futex_requeue pause restart_syscall "
    /* Memory. */
    "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall memfd_create "
    "membarrier mbind get_mempolicy set_mempolicy pkey_alloc pkey_free pkey_mprotect map_shadow_stack mseal "
    "remap_file_pages "
    /* Processes. Tracing reaches only those of the same sandbox. */
    "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid getsid "
    "setsid set_tid_address set_robust_list get_robust_list rseq arch_prctl prctl personality ptrace process_vm_readv "
    "process_vm_writev pidfd_open pidfd_send_signal getrlimit setrlimit prlimit64 getrusage getpriority setpriority "
    "ioprio_get ioprio_set sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
    "sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_max sched_get_priority_min "
    "sched_rr_get_interval getcpu seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self "
    /* Identity, which without capabilities cannot change. */
    "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid setresuid setresgid "
    "setgroups setfsuid setfsgid capget capset "
    /* Signals and time. */
    "kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
    "rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack alarm getitimer setitimer timer_create timer_settime timer_gettime "
    "timer_getoverrun timer_delete time times gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep "
    /* Sockets and IPC. */
    "socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt sendto "
    "recvfrom sendmsg recvmsg sendmmsg recvmmsg shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd "
    "msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr "
    "uname sysinfo getrandom";

/* The allow-list passes these on to the seal. */
static const char judged_calls[] = "clone unshare ioctl";
static const char building_calls[] =
    "mount umount2 pivot_root fsopen fsconfig fsmount fspick open_tree move_mount mount_setattr";
static const char naming_calls[] = "rename renameat renameat2 link linkat";

/* These get the answer that programs expect when they lack a privilege. */
static const char forbidden_calls[] = "chroot setns sethostname setdomainname settimeofday clock_settime reboot swapon "
                                      "swapoff syslog bpf perf_event_open userfaultfd";

enum filter {
    FILTER_ALLOW_LIST,
    FILTER_SEAL,
    FILTER_SEAL_NOTIFYING,
    FILTER_COUNT,
};

static struct buffer programs[FILTER_COUNT];
static bool allow_list_is_loaded;

static int add_calls(scmp_filter_ctx filter, uint32_t action, const char *names)
{
    while (*names) {
        size_t length = strcspn(names, " ");
        cleanup_free char *name = xmemdup(names, length);
        int number = seccomp_syscall_resolve_name(name);
        int r = number < 0 ? 0 : seccomp_rule_add(filter, action, number, 0);
        if (r < 0)
            return r;
        names += length + (names[length] == ' ');
    }
    return 0;
}

static int deny_masked(scmp_filter_ctx filter, int call, unsigned argument, uint64_t mask, uint64_t value)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                            SCMP_CMP64(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

/* AF_VSOCK, for one, ignores network namespaces. */
static int add_sockets(scmp_filter_ctx filter)
{
    static const int families[] = {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK};
    int r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                             SCMP_A0_64(SCMP_CMP_GT, AF_NETLINK));
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(families); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, SCMP_A0_64(SCMP_CMP_EQ, families[i]));
    return r;
}

static int add_allow_list(scmp_filter_ctx filter)
{
    static const char *const lists[] = {allowed_calls, judged_calls, building_calls, naming_calls};
    int r = seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2); /* a binary tree */
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(lists); i++)
        r = add_calls(filter, SCMP_ACT_ALLOW, lists[i]);
    if (r == 0)
        r = add_calls(filter, SCMP_ACT_ERRNO(EPERM), forbidden_calls);
    return r < 0 ? r : add_sockets(filter);
}

static int add_seal(scmp_filter_ctx filter, bool notifying)
{
    int r = add_calls(filter, SCMP_ACT_ERRNO(EPERM), building_calls);
    /* Every other namespace takes a capability, which only a new user namespace could give. */
    if (r == 0)
        r = deny_masked(filter, SCMP_SYS(clone), 0, CLONE_NEWUSER, CLONE_NEWUSER);
    if (r == 0)
        r = deny_masked(filter, SCMP_SYS(unshare), 0, CLONE_NEWUSER, CLONE_NEWUSER);
    /* The two requests that type into a terminal. The kernel reads only 32 bits of the number. */
    if (r == 0)
        r = deny_masked(filter, SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCSTI);
    if (r == 0)
        r = deny_masked(filter, SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCLINUX);
    return r < 0 || !notifying ? r : add_calls(filter, SCMP_ACT_NOTIFY, naming_calls);
}

int seccomp_filter_export(void *context, struct buffer *out)
{
    cleanup_fd int fd = memory_file_new("seccomp");
    int r = fd < 0 ? fd : seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    if (r == 0)
        r = seccomp_export_bpf(context, fd);
    if (r < 0)
        return r;
    return lseek(fd, 0, SEEK_SET) < 0 ? -errno : read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), out);
}

static int compile(enum filter which)
{
    scmp_filter_ctx filter = seccomp_init(which == FILTER_ALLOW_LIST ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_ALLOW);
    if (!filter)
        return -EINVAL;
    int r = which == FILTER_ALLOW_LIST ? add_allow_list(filter) : add_seal(filter, which == FILTER_SEAL_NOTIFYING);
    if (r == 0)
        r = seccomp_filter_export(filter, &programs[which]);
    seccomp_release(filter);
    return r;
}

int seccomp_filter_compile(struct error *err)
{
    if (programs[FILTER_SEAL].size)
        return 0;
    int r = compile(FILTER_ALLOW_LIST);
    if (r == 0)
        r = compile(FILTER_SEAL);
    if (r < 0)
        return error_set(err, r, "cannot compile the seccomp filter");
    /* libseccomp refuses this one where the kernel has no notifications, and then the plain one serves. */
    (void)compile(FILTER_SEAL_NOTIFYING);
    return 0;
}

static int load(const struct buffer *code, unsigned flags)
{
    struct sock_fprog program = {(unsigned short)(code->size / sizeof(struct sock_filter)), (void *)code->data};
    /* SPEC_ALLOW: older kernels would otherwise slow every build down with mitigations meant for browsers. */
    long r = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
    return r < 0 ? -errno : (int)r;
}

int seccomp_filter_preload(struct error *err)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set(err, -errno, "cannot set no-new-privs");
    if (allow_list_is_loaded || test_hook("NO_SECCOMP"))
        return 0;
    int r = seccomp_filter_compile(err);
    if (r < 0)
        return r;
    r = load(&programs[FILTER_ALLOW_LIST], 0);
    allow_list_is_loaded = r == 0;
    bool absent = r == -ENOSYS || r == -EINVAL || r == -EPERM;
    return r < 0 && !absent ? error_set(err, r, "cannot install the seccomp filter") : 0;
}

int seccomp_filter_listen(const struct buffer *program)
{
    /* The second flag (Linux 5.19) keeps a signal from restarting a call that init is making for the command. */
    int r = load(program, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    return r == -EINVAL ? load(program, SECCOMP_FILTER_FLAG_NEW_LISTENER) : r;
}

int seccomp_filter_install(const struct sandbox *sandbox, bool holds_renames, struct error *err)
{
    int r = seccomp_filter_preload(err);
    if (r < 0 || !allow_list_is_loaded)
        return r;

    cleanup_fd int listener = holds_renames ? seccomp_filter_listen(&programs[FILTER_SEAL_NOTIFYING]) : -1;
    if (listener >= 0)
        return sandbox_send_listener(sandbox, listener, err);
    r = load(&programs[FILTER_SEAL], 0);
    return r < 0 ? error_set(err, r, "cannot install the seccomp filter") : 0;
}
