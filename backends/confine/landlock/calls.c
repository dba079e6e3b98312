#include "backends/confine/landlock/calls.h"

#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "protocol/base/io.h"

static const struct call_family *const families[] = {&metadata_calls, &process_calls, &shm_calls, &socket_calls};

void filter_rule_array(struct filter *filter, uint32_t action, int call, const struct scmp_arg_cmp *conditions,
                       size_t count)
{
    /* A negative number is a call that this architecture does not have. */
    if (filter->result >= 0 && call >= 0)
        filter->result = seccomp_rule_add_array(filter->context, action, call, (unsigned)count, conditions);
}

static int compile(const struct plan *plan, int abi, struct buffer *program)
{
    struct filter filter = {.context = seccomp_init(SCMP_ACT_ALLOW), .plan = plan, .abi = abi};
    if (!filter.context)
        return -ENOMEM;
    filter.result = seccomp_attr_set(filter.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        families[i]->add_rules(&filter);

    cleanup_fd int memory = memfd_create("filter", MFD_CLOEXEC);
    int r = memory < 0 ? -errno : filter.result;
    if (r >= 0)
        r = seccomp_export_bpf(filter.context, memory);
    seccomp_release(filter.context);
    if (r < 0)
        return r;
    return lseek(memory, 0, SEEK_SET) < 0 ? -errno
                                          : read_all(memory, BPF_MAXINSNS * sizeof(struct sock_filter), program);
}

int calls_install_filter(const struct plan *plan, int abi, struct error *err)
{
    cleanup_buffer struct buffer code = {0};
    int r = compile(plan, abi, &code);
    if (r < 0)
        return error_set(err, r, "cannot compile the filter that completes Landlock");

    /* libseccomp cannot ask for this flag, which keeps a signal from restarting a call that the broker has made. */
    struct sock_fprog program = {.len = code.size / sizeof(struct sock_filter), .filter = (void *)code.data};
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    long listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);
    if (listener < 0 && errno == EINVAL)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    if (listener < 0 && errno == EBUSY)
        return error_raise(err, ERROR_UNAVAILABLE,
                           "backend landlock needs seccomp notifications, and a sandbox around the daemon has them");
    return listener < 0 ? error_set(err, -errno, "cannot install the filter that completes Landlock") : (int)listener;
}

long calls_answer(const struct request *request)
{
    long result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        if (families[i]->answer(request, &result))
            return result;
    return -ENOSYS;
}
