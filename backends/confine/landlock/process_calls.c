/* With no pid or IPC namespace, the caller's other processes are within reach. Calls that name a process may name only
 * one of the run, and the IPC that goes by global names is refused. */
#include <fcntl.h>
#include <linux/ioprio.h>
#include <linux/sockios.h>
#include <sys/resource.h>

#include "backends/confine/landlock/broker.h"
#include "backends/sys/process.h"
#include "backends/sys/process_tree.h"

#define LIMIT_ANCESTORS 4096

/* These name a process in their first argument, where 0 is the caller itself. */
static const int tuning_calls[] = {SCMP_SYS(prlimit64), SCMP_SYS(sched_setaffinity), SCMP_SYS(sched_setattr),
                                   SCMP_SYS(sched_setparam), SCMP_SYS(sched_setscheduler)};
static const int signal_calls[] = {SCMP_SYS(kill), SCMP_SYS(tkill), SCMP_SYS(tgkill), SCMP_SYS(rt_sigqueueinfo),
                                   SCMP_SYS(rt_tgsigqueueinfo)};
static const int ipc_calls[] = {SCMP_SYS(shmget),   SCMP_SYS(shmat),      SCMP_SYS(shmctl), SCMP_SYS(semget),
                                SCMP_SYS(semop),    SCMP_SYS(semtimedop), SCMP_SYS(semctl), SCMP_SYS(msgget),
                                SCMP_SYS(msgsnd),   SCMP_SYS(msgrcv),     SCMP_SYS(msgctl), SCMP_SYS(mq_open),
                                SCMP_SYS(mq_unlink)};

/* Init is a subreaper, so every process of the run descends from it. */
static long allow_if_ours(pid_t pid)
{
    pid_t parent = process_parent(pid);
    if (parent < 0)
        return -ESRCH;
    for (int step = 0; step < LIMIT_ANCESTORS && parent > 0; step++) {
        if (parent == getpid())
            return REPLY_CONTINUE;
        parent = process_parent(parent);
    }
    return -EPERM;
}

/* The run has sessions of its own, and a process group cannot span sessions. */
static long allow_if_our_group(pid_t negated)
{
    cleanup_process_list struct process_list ours = {0};
    if (negated == -1 || process_list_descendants(getpid(), &ours) < 0)
        return -EPERM;
    for (size_t i = 0; i < ours.count; i++)
        if (-ours.items[i].group == negated)
            return REPLY_CONTINUE;
    return -ESRCH;
}

static bool is_among(int number, const int *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

bool process_calls_answer(const struct held_call *held, long *ret)
{
    int number = held->data.nr;
    pid_t first = (pid_t)held->data.args[0];
    pid_t second = (pid_t)held->data.args[1];

    if (number == SCMP_SYS(kill) && first < 0)
        *ret = allow_if_our_group(first);
    else if (is_among(number, tuning_calls, ARRAY_SIZE(tuning_calls)) ||
             is_among(number, signal_calls, ARRAY_SIZE(signal_calls)))
        *ret = first == 0 ? REPLY_CONTINUE : allow_if_ours(first);
    else if (number != SCMP_SYS(setpriority) && number != SCMP_SYS(ioprio_set))
        return false;
    else if (first != (number == SCMP_SYS(setpriority) ? PRIO_PROCESS : IOPRIO_WHO_PROCESS))
        *ret = -EPERM;
    else
        *ret = second == 0 ? REPLY_CONTINUE : allow_if_ours(second);
    return true;
}

void process_calls_add_rules(struct filter *filter, int abi)
{
    for (size_t i = 0; i < ARRAY_SIZE(ipc_calls); i++)
        filter_rule(filter, SCMP_ACT_ERRNO(ENOSYS), ipc_calls[i]);
    for (size_t i = 0; i < ARRAY_SIZE(tuning_calls); i++)
        filter_rule(filter, SCMP_ACT_NOTIFY, tuning_calls[i], SCMP_A0(SCMP_CMP_NE, 0));
    filter_rule(filter, SCMP_ACT_NOTIFY, SCMP_SYS(setpriority));
    filter_rule(filter, SCMP_ACT_NOTIFY, SCMP_SYS(ioprio_set));
    if (abi >= LANDLOCK_ABI_SCOPES)
        return;

    for (size_t i = 0; i < ARRAY_SIZE(signal_calls); i++)
        filter_rule(filter, SCMP_ACT_NOTIFY, signal_calls[i]);
    filter_rule(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(pidfd_send_signal));
    /* The owner of a descriptor is sent a signal of the command's choice. */
    filter_rule(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(fcntl), ARG_IS(1, F_SETOWN));
    filter_rule(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(fcntl), ARG_IS(1, F_SETOWN_EX));
    filter_rule(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), ARG_IS(1, FIOSETOWN));
    filter_rule(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), ARG_IS(1, SIOCSPGRP));
}
