#include "backends/confine/landlock/calls.h"

#include "backends/confine/seccomp_filter.h"

void filter_rule_array(struct filter *filter, uint32_t action, int call, const struct scmp_arg_cmp *conditions,
                       size_t count)
{
    /* A negative number is a call that this architecture does not have. */
    if (filter->result >= 0 && call >= 0)
        filter->result = seccomp_rule_add_array(filter->context, action, call, (unsigned)count, conditions);
}

int calls_install_filter(const struct plan *plan, int abi, struct error *err)
{
    struct filter filter = {.context = seccomp_init(SCMP_ACT_ALLOW), .plan = plan, .abi = abi};
    filter.result = filter.context ? 0 : -ENOMEM;
    metadata_calls_add_rules(&filter);
    process_calls_add_rules(&filter);
    shm_calls_add_rules(&filter);
    socket_calls_add_rules(&filter);

    cleanup_buffer struct buffer program = {0};
    int r = filter.result < 0 ? filter.result : seccomp_filter_export(filter.context, &program);
    seccomp_release(filter.context);
    if (r < 0)
        return error_set(err, r, "cannot compile the filter that completes Landlock");

    int listener = seccomp_filter_listen(&program);
    if (listener == -EBUSY)
        return error_raise(err, ERROR_UNAVAILABLE,
                           "backend landlock needs seccomp notifications, and a sandbox around the daemon has them");
    return listener < 0 ? error_set(err, listener, "cannot install the filter that completes Landlock") : listener;
}
