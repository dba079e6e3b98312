/* Timeouts, cancellations and signals for a shell's command. Runs as the caller, in init. */
#include "daemon/init/shell/interrupt.h"

#include "backends/shell/script.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

/* CPU time and not time on the clock, so that a shell is not killed merely because the machine is busy. */
#define STUCK_CPU_MS 100
#define STUCK_AFTER_MS (KILL_GRACE_MS + 1000)

void interrupt_begin(struct interrupt *interrupt, const struct members *members, int signal)
{
    if (interrupt->signal != 0)
        return;
    struct process shell = {0};
    process_read(members->shell, &shell);
    *interrupt = (struct interrupt){.signal = signal, .began_ms = monotonic_ms(), .shell_cpu_ms = shell.cpu_ms};
}

static void recall_shell(struct interrupt *interrupt, pid_t pid, bool has_processes)
{
    struct process shell = {0};
    if (process_read(pid, &shell) < 0)
        return;
    if (has_processes || !shell.running)
        interrupt->abandoning = true;

    bool spins = !interrupt->abandoning && shell.cpu_ms - interrupt->shell_cpu_ms >= STUCK_CPU_MS;
    if (spins || monotonic_ms() - interrupt->began_ms >= STUCK_AFTER_MS) {
        kill(pid, SIGKILL);
    } else if (interrupt->abandoning) {
        /* Repeated, because the trap ignores a signal that comes before the command has begun. */
        kill(pid, SCRIPT_ABANDON_SIGNAL);
        kill(pid, SIGCONT);
    }
}

bool interrupt_step(struct interrupt *interrupt, const struct members *members, bool shell_is_back)
{
    struct process_list list = {0};
    members_list(members, false, &list);
    /* First, or the shell would go on to the next command of the list as soon as this one dies. */
    if (!shell_is_back)
        recall_shell(interrupt, members->shell, list.count > 0);

    bool overdue = monotonic_ms() - interrupt->began_ms >= KILL_GRACE_MS;
    for (size_t i = 0; i < list.count; i++) {
        const struct process *process = &list.items[i];
        /* What a process starts after its signal is its way of cleaning up, and gets the grace period too. */
        bool warned = process_list_find(&interrupt->signalled, process->pid) ||
                      process_list_find(&interrupt->signalled, process->parent);
        if (overdue) {
            process_signal(process, SIGKILL);
        } else if (!warned) {
            process_signal(process, interrupt->signal);
            process_signal(process, SIGCONT);
        }
    }
    process_list_free(&interrupt->signalled);
    interrupt->signalled = list;
    return list.count > 0;
}

void interrupt_free(struct interrupt *interrupt)
{
    process_list_free(&interrupt->signalled);
    *interrupt = (struct interrupt){0};
}

void interrupt_forward(struct interrupt *interrupt, const struct members *members, int signal)
{
    cleanup_process_list struct process_list list = {0};
    members_list(members, false, &list);

    /* These would end the shell of a one-shot run, and with it the rest of the list. */
    if (signal == SIGINT || signal == SIGTERM || signal == SIGKILL || signal == SIGHUP || signal == SIGQUIT) {
        if (list.count == 0)
            interrupt_begin(interrupt, members, signal);
        else
            kill(members->shell, SCRIPT_ABANDON_SIGNAL);
    }
    for (size_t i = 0; i < list.count; i++)
        process_signal(&list.items[i], signal);
}
