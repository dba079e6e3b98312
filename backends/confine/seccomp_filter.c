#include "backends/confine/seccomp_filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "backends/confine/path_calls.h"
#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

/* Every other call fails with ENOSYS, which programs take as "fall back": clone3, whose flags a filter cannot read,
 * io_uring, the key rings, and whatever the kernel gains next. Names that this architecture lacks are skipped. */
static const char allowed_calls[] =
    /* Files. */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 open openat openat2 creat close "
    "close_range lseek dup dup2 dup3 fcntl flock fsync fdatasync sync syncfs sync_file_range fallocate fadvise64 "
    "readahead truncate ftruncate sendfile splice tee vmsplice copy_file_range pipe pipe2 stat fstat lstat newfstatat "
    "statx statfs fstatfs access faccessat faccessat2 getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir "
    "unlink unlinkat symlink symlinkat readlink readlinkat mknod mknodat chmod fchmod fchmodat fchmodat2 "
    "umask utime utimes utimensat futimesat getxattr lgetxattr fgetxattr listxattr llistxattr "
    "flistxattr removexattr lremovexattr fremovexattr name_to_handle_at cachestat "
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
/* Init needs this one for a held connect(). */
static const char init_calls[] = "pidfd_getfd";
/* Init answers these where an overlay or a user namespace would not answer as the host does. */
static const char mended_calls[] =
    "rename renameat renameat2 link linkat chown fchown lchown fchownat setxattr lsetxattr fsetxattr";

/* These get the answer that programs expect when they lack a privilege. */
static const char nesting_calls[] = "chroot setns sethostname setdomainname";
static const char forbidden_calls[] =
    "settimeofday clock_settime reboot swapon swapoff syslog bpf perf_event_open userfaultfd";

static struct buffer allow_list;
static struct buffer seal;
static struct buffer notifying_seals[2]; /* for a private network, and for the host's */
static bool allow_list_is_loaded;
static uint8_t refused_calls[1024]; /* an enum refused_as for each number */

struct filter filter_begin(uint32_t default_action)
{
    scmp_filter_ctx context = seccomp_init(default_action);
    int r = context ? seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) : -EINVAL;
    return (struct filter){context, r};
}

void filter_rule_array(struct filter *filter, uint32_t action, int call, const struct scmp_arg_cmp *conditions,
                       size_t count)
{
    /* A negative number is a call that this architecture does not have. */
    bool is_wanted = filter->part == FILTER_WHOLE || (action == SCMP_ACT_NOTIFY) == (filter->part == FILTER_HOLDS);
    if (filter->result >= 0 && call >= 0 && is_wanted)
        filter->result = seccomp_rule_add_array(filter->context, action, call, (unsigned)count, conditions);
}

int filter_finish(struct filter *filter, struct buffer *out)
{
    cleanup_fd int fd = filter->result < 0 ? filter->result : memory_file_new("seccomp", NULL, 0);
    int r = fd < 0 ? fd : seccomp_export_bpf(filter->context, fd);
    seccomp_release(filter->context);
    if (r < 0)
        return r;
    return lseek(fd, 0, SEEK_SET) < 0 ? -errno : read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), out);
}

static void add_calls(struct filter *filter, uint32_t action, const char *names)
{
    cleanup_free char *list = xstrdup(names);
    for (char *rest = list; rest;)
        filter_rule(filter, action, seccomp_syscall_resolve_name(strsep(&rest, " ")));
}

static int compile_allow_list(void)
{
    struct filter filter = filter_begin(SCMP_ACT_ERRNO(ENOSYS));
    if (filter.result == 0)
        filter.result = seccomp_attr_set(filter.context, SCMP_FLTATR_CTL_OPTIMIZE, 2); /* a binary tree */
    static const char *const lists[] = {allowed_calls, judged_calls, building_calls,
                                        nesting_calls, init_calls,   mended_calls};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        add_calls(&filter, SCMP_ACT_ALLOW, lists[i]);
    /* With no tracer this is a refusal too, but one that the seal's answer comes before. */
    add_calls(&filter, SCMP_ACT_TRACE(0), forbidden_calls);

    /* AF_VSOCK, for one, ignores network namespaces. */
    static const int families[] = {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK};
    filter_rule(&filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), SCMP_A0_64(SCMP_CMP_GT, AF_NETLINK));
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        filter_rule(&filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), SCMP_A0_64(SCMP_CMP_EQ, families[i]));
    return filter_finish(&filter, &allow_list);
}

static int compile_seal(const struct plan *plan, bool notifying, struct buffer *out)
{
    /* Init refuses a held call of these itself, whatever its arguments, and notes the denial. */
    const uint32_t refuse = notifying ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EPERM);
    struct filter filter = filter_begin(SCMP_ACT_ALLOW);
    add_calls(&filter, refuse, forbidden_calls);
    add_calls(&filter, SCMP_ACT_ERRNO(ENOSYS), init_calls);
    /* A command that has killed its init could otherwise answer its own held calls. */
    filter_rule(&filter, SCMP_ACT_ERRNO(EBUSY), SCMP_SYS(seccomp),
                ARG_HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_NEW_LISTENER));
    /* In a cgroup namespace of its own, it could mount its cgroup and raise the limits. */
    if (plan->nested && limits_bound_processes(&plan->limits)) {
        filter_rule(&filter, refuse, SCMP_SYS(clone), ARG_HAS(0, CLONE_NEWCGROUP, CLONE_NEWCGROUP));
        filter_rule(&filter, refuse, SCMP_SYS(unshare), ARG_HAS(0, CLONE_NEWCGROUP, CLONE_NEWCGROUP));
    }
    if (!plan->nested) {
        add_calls(&filter, refuse, building_calls);
        add_calls(&filter, refuse, nesting_calls);
        /* Every other namespace takes a capability, which only a new user namespace could give. */
        filter_rule(&filter, refuse, SCMP_SYS(clone), ARG_HAS(0, CLONE_NEWUSER, CLONE_NEWUSER));
        filter_rule(&filter, refuse, SCMP_SYS(unshare), ARG_HAS(0, CLONE_NEWUSER, CLONE_NEWUSER));
    }
    /* The two requests that type into a terminal. */
    filter_rule(&filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), ARG_IS(1, TIOCSTI));
    filter_rule(&filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), ARG_IS(1, TIOCLINUX));
    if (notifying) {
        add_calls(&filter, SCMP_ACT_NOTIFY, mended_calls);
        path_calls_add_rules(&filter, plan->is_traced);
    }
    if (notifying && plan->network != NETWORK_HOST)
        filter_rule(&filter, SCMP_ACT_NOTIFY, SCMP_SYS(connect));
    return filter_finish(&filter, out);
}

static int compile_seals(const struct plan *plan, struct error *err)
{
    buffer_free(&seal);
    int r = compile_seal(plan, false, &seal);
    if (r < 0)
        return error_set(err, r, "cannot compile the seccomp filter");
    /* libseccomp refuses these where the kernel has no notifications, and then the plain one serves. */
    struct plan variant = *plan;
    for (size_t i = 0; i < ARRAY_SIZE(notifying_seals); i++) {
        variant.network = i ? NETWORK_HOST : NETWORK_NONE;
        buffer_free(&notifying_seals[i]);
        (void)compile_seal(&variant, true, &notifying_seals[i]);
    }
    return 0;
}

static void mark_calls(const char *names, enum refused_as how)
{
    cleanup_free char *list = xstrdup(names);
    for (char *rest = list; rest;) {
        int number = seccomp_syscall_resolve_name(strsep(&rest, " "));
        if (number >= 0 && (size_t)number < ARRAY_SIZE(refused_calls))
            refused_calls[number] = (uint8_t)how;
    }
}

int seccomp_filter_compile(struct error *err)
{
    if (seal.size)
        return 0;
    mark_calls(forbidden_calls, REFUSED_ALWAYS);
    mark_calls(building_calls, REFUSED_UNLESS_NESTED);
    mark_calls(nesting_calls, REFUSED_UNLESS_NESTED);
    mark_calls("clone unshare", REFUSED_UNLESS_NESTED);
    int r = compile_allow_list();
    return r < 0 ? error_set(err, r, "cannot compile the seccomp filter") : compile_seals(&(struct plan){0}, err);
}

enum refused_as seccomp_call_refusal(int number)
{
    return number >= 0 && (size_t)number < ARRAY_SIZE(refused_calls) ? refused_calls[number] : REFUSED_NEVER;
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
    r = load(&allow_list, 0);
    allow_list_is_loaded = r == 0;
    bool absent = r == -ENOSYS || r == -EINVAL || r == -EPERM;
    return r < 0 && !absent ? error_set(err, r, "cannot install the seccomp filter") : 0;
}

int seccomp_filter_load(const struct buffer *program)
{
    return load(program, 0);
}

int seccomp_filter_listen(const struct buffer *program)
{
    /* The second flag (Linux 5.19) keeps a signal from restarting a call that init is making for the command. */
    int r = load(program, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    return r == -EINVAL ? load(program, SECCOMP_FILTER_FLAG_NEW_LISTENER) : r;
}

int seccomp_filter_install(const struct sandbox *sandbox, bool notifies, struct error *err)
{
    int r = seccomp_filter_preload(err);
    if (r < 0 || !allow_list_is_loaded)
        return r;
    const struct plan *plan = &sandbox->plan;
    if ((plan->nested || plan->is_traced) && (r = compile_seals(plan, err)) < 0)
        return r;

    cleanup_fd int listener = notifies ? seccomp_filter_listen(&notifying_seals[plan->network == NETWORK_HOST]) : -1;
    if (listener >= 0)
        return sandbox_send_listener(sandbox, listener, err);
    r = load(&seal, 0);
    return r < 0 ? error_set(err, r, "cannot install the seccomp filter") : 0;
}
