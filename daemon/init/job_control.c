#include "daemon/init/job_control.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "backends/confine/seccomp_filter.h"
#include "backends/sys/process_tree.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

#define WATCH_INTERVAL_MS 250
#define LIMIT_STATUS_BYTES (64 * KIB_BYTES)
#define STATE_KEY "\nState:\t"
#define PENDING_KEY "\nShdPnd:\t"

/* Until the client answers, a command that stops over and over causes no more events. */
static bool awaits_resume;
static int64_t watch_at_ms;

bool init_leads_terminal(const struct sandbox *sandbox)
{
    return sandbox->plan.has_job_control || sandbox_leads_terminal(sandbox);
}

int job_control_begin(const struct sandbox *sandbox, struct error *err)
{
    if (!sandbox->plan.has_job_control || sandbox_leads_terminal(sandbox))
        return 0;
    /* The command can make init's group the foreground one, which gets the terminal's signals. */
    sigset_t all;
    sigfillset(&all);
    /* A container's first process leads a session already. */
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || (getsid(0) != getpid() && setsid() < 0) ||
        ioctl(sandbox->streams[STDIN_FILENO], TIOCSCTTY, 0) < 0)
        return error_set(err, -errno, "cannot take the terminal");
    return 0;
}

/* Without a pid namespace, a process that joined init's group could kill init by signalling its own group. */
int job_control_shield_init(const struct sandbox *sandbox, struct error *err)
{
    const struct backend_traits *traits = &backend_traits[sandbox->plan.backend];
    if (!sandbox->plan.has_job_control || !traits->confines || !traits->works_in_place)
        return 0;
    struct filter filter = filter_begin(SCMP_ACT_ALLOW);
    filter_rule(&filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(setpgid), ARG_IS(1, getppid()));
    cleanup_buffer struct buffer code = {0};
    int r = filter_finish(&filter, &code);
    if (r >= 0)
        r = seccomp_filter_load(&code);
    return r < 0 ? error_set(err, r, "cannot keep the command out of init's process group") : 0;
}

void job_control_note_stop(const struct sandbox *sandbox, int signal)
{
    if (!sandbox->plan.has_job_control) {
        /* Nobody would resume the command after Ctrl-Z. */
        if (signal == SIGTSTP)
            (void)kill(-sandbox->command_pid, SIGCONT);
        return;
    }
    if (!awaits_resume)
        (void)message_send(sandbox->control_fd, EVENT_SUSPENDED, NULL, NULL);
    awaits_resume = true;
}

/* Whether the process is stopped, or would be if it were not in a wait that only a fatal signal ends. */
static bool is_stopping(pid_t pid)
{
    cleanup_free char *path = xasprintf("/proc/%d/status", (int)pid);
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    cleanup_buffer struct buffer status = {0};
    if (fd < 0 || read_all(fd, LIMIT_STATUS_BYTES, &status) < 0)
        return false;
    const char *text = buffer_string(&status);
    const char *pending = strstr(text, PENDING_KEY);
    bool has_signal = pending && (strtoull(pending + strlen(PENDING_KEY), NULL, 16) & 1ULL << (SIGTSTP - 1));
    return strstr(text, STATE_KEY "T") || (has_signal && strstr(text, STATE_KEY "D"));
}

static bool has_stopped_child(pid_t pid)
{
    cleanup_process_list struct process_list tree = {0};
    (void)process_list_descendants(pid, &tree);
    for (size_t i = 0; i < tree.count; i++)
        if (tree.items[i].parent == pid && is_stopping(tree.items[i].pid))
            return true;
    return false;
}

/* Ctrl-Z may catch a child between vfork() and exec. Its parent then cannot stop before the child has been resumed. */
int64_t job_control_watch(const struct sandbox *sandbox)
{
    if (!sandbox->plan.has_job_control || awaits_resume)
        return NEVER;
    if (monotonic_ms() >= watch_at_ms) {
        watch_at_ms = monotonic_ms() + WATCH_INTERVAL_MS;
        if (is_stopping(sandbox->command_pid) && has_stopped_child(sandbox->command_pid))
            job_control_note_stop(sandbox, SIGTSTP);
    }
    return watch_at_ms;
}

void job_control_resume(const struct sandbox *sandbox)
{
    /* The signal has gone to the foreground group, which may be a job of the command's own. */
    if (awaits_resume && tcgetpgrp(sandbox->ready.terminal_fd) != sandbox->command_pid)
        (void)kill(-sandbox->command_pid, SIGCONT);
    awaits_resume = false;
}
