/* The process is made in one of two ways. Forked, it reports to init and gets CONTROL_GO from init. A plain command's
 * process can instead borrow init's memory with vfork(), which saves 7% of a short run: it then talks to the server
 * itself, while init is suspended. It takes over init's duties for that time, and stands in for init's one thread, so
 * it may allocate. But if it is killed, it may leave the heap half changed. So init resumes only if the process has
 * said that it is at a safe point, and otherwise exits at once, which the server sees as a sandbox that died. */

#include "daemon/init/command.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "backends/sys/fd.h"
#include "backends/sys/linux/command_mark.h"
#include "backends/sys/privilege.h"
#include "daemon/init/attributes_apply.h"
#include "daemon/init/evidence_collect.h"
#include "daemon/init/job_control.h"
#include "daemon/init/notifier.h"
#include "daemon/init/refusals/refusals.h"
#include "daemon/init/shell/shell.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
/* The kernel's MAX_ARG_STRLEN. A longer script is read from a descriptor. */
#define LONGEST_ARGUMENT (128L * 1024 - 1)
#define SCRIPT_FD 200

static volatile bool is_at_safe_point;

static void set_default(struct strv *env, const char *name, const char *value)
{
    if (value && !strv_getenv(env, name))
        strv_setenv(env, name, value);
}

static void describe_environment(struct sandbox *sandbox)
{
    struct strv *env = &sandbox->command.env;
    strv_extend(env, &sandbox->plan.env);
    if (sandbox->plan.kind == PLAN_ESCALATED)
        return;
    set_default(env, "PATH", DEFAULT_PATH);
    set_default(env, "TMPDIR", sandbox->paths.tmp);
    set_default(env, "TMP", sandbox->paths.tmp);
    set_default(env, "TEMP", sandbox->paths.tmp);
    set_default(env, "TERM", sandbox->plan.tty_rows ? "xterm-256color" : NULL);
    /* Root's tar restores owners, which fails without capabilities. */
    set_default(env, "TAR_OPTIONS", geteuid() == 0 && !capability_is_effective(CAP_CHOWN) ? "--no-same-owner" : NULL);
    const char *home = strv_getenv(env, "HOME");
    if (!home || string_equal(home, sandbox->plan.home))
        strv_setenv(env, "HOME", sandbox->paths.home);
}

static int describe_script(struct command *command, const char *script, struct error *err)
{
    command->is_script = true;
    strv_add(&command->argv, "-c");
    size_t size = strlen(script);
    if (size <= LONGEST_ARGUMENT) {
        /* Or a script that begins with a dash would be taken for an option. */
        strv_add(&command->argv, "--");
        strv_add(&command->argv, script);
        return 0;
    }
    command->script_fd = memory_file_new("script", script, size);
    if (command->script_fd < 0)
        return error_set(err, command->script_fd, "cannot store the script");
    strv_take(&command->argv, xasprintf(". /proc/self/fd/%d", SCRIPT_FD));
    return 0;
}

static int describe_arguments(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->plan.kind == PLAN_SCRIPT)
        return describe_script(&sandbox->command, sandbox->plan.argv.items[0], err);
    if (sandbox->plan.kind == PLAN_SHELL)
        return shell_describe(sandbox, err);
    strv_extend(&sandbox->command.argv, &sandbox->plan.argv);
    return 0;
}

int command_describe(struct sandbox *sandbox, struct error *err)
{
    describe_environment(sandbox);
    return describe_arguments(sandbox, err);
}

/* A prebuilt sandbox learns its command, and the values of its variables, only with CONTROL_GO. The variables' names
 * are in the evidence already, so none is added; nor is a value replaced that init has set. */
static int take_late_command(struct sandbox *sandbox, const struct message *message, struct error *err)
{
    cleanup_strv struct strv given = {0};
    struct record record = message_record(message);
    if (late_command_decode(&record, &sandbox->plan, &given) < 0)
        return error_raise(err, ERROR_INTERNAL, "the prebuilt sandbox got a malformed command");
    struct strv *env = &sandbox->command.env;
    for (size_t i = 0; i < env->count; i++) {
        size_t length = strcspn(env->items[i], "=");
        if (!string_equal(env->items[i] + length, "=" VALUE_WITHHELD))
            continue;
        cleanup_free char *name = xmemdup(env->items[i], length);
        free(env->items[i]);
        env->items[i] = xasprintf("%s=%s", name, strv_getenv(&given, name) ?: "");
    }
    return describe_arguments(sandbox, err);
}

/* Gives the command a process group of its own, which is in the foreground of its terminal if it has one. */
static int start_group(const struct sandbox *sandbox)
{
    int input_fd = sandbox->streams[STDIN_FILENO];
    if (init_leads_terminal(sandbox))
        return setpgid(0, 0) < 0 || tcsetpgrp(input_fd, getpid()) < 0 ? -errno : 0;
    return setsid() < 0 || (sandbox->plan.tty_rows && ioctl(input_fd, TIOCSCTTY, 0) < 0) ? -errno : 0;
}

static int take_streams(const struct sandbox *sandbox, struct error *err)
{
    for (int i = 0; i < SANDBOX_STREAMS; i++)
        if (dup2(sandbox->streams[i], i) < 0)
            return error_set(err, -errno, "cannot set up the command's streams");
    if (close_range(SANDBOX_STREAMS, UINT_MAX, CLOSE_RANGE_CLOEXEC) < 0)
        return error_set(err, -errno, "cannot close the descriptors that the command must not inherit");
    return 0;
}

static int enter_directory(struct sandbox *sandbox, struct error *err)
{
    cleanup_free char *path = sandbox_working_directory(sandbox);
    if (chdir(path) < 0) {
        error_set(err, -errno, "cannot enter the working directory %s", path);
        return error_hint(err, "cwd must be a directory that the command can see: one in the source, or in /tmp");
    }
    cleanup_free char *resolved = getcwd(NULL, 0);
    strv_setenv(&sandbox->command.env, "PWD", resolved);
    return 0;
}

/* A cgroup is entered while its files can still be read; rlimits come last, so that they cannot fail the rest. */
static int confine_process(struct sandbox *sandbox, struct error *err)
{
    /* While SIGTTOU is still blocked. */
    int r = start_group(sandbox);
    if (r < 0)
        return error_set(err, r, "cannot start the command's process group");
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);

    r = take_streams(sandbox, err);
    if (r == 0)
        r = enter_directory(sandbox, err);
    if (r == 0 && sandbox->limiter.cgroup_fd >= 0)
        r = limiter_enter(&sandbox->limiter, &sandbox->ready.evidence, err);
    if (r == 0 && sandbox->backend->confine)
        r = sandbox->backend->confine(sandbox, err);
    if (r == 0)
        r = job_control_shield_init(sandbox, err);
    if (r < 0)
        return r;
    evidence_collect(sandbox);
    return sandbox->limiter.cgroup_fd >= 0 ? 0 : limiter_enter(&sandbox->limiter, &sandbox->ready.evidence, err);
}

static void exec_program(const char *program, char **argv)
{
    is_at_safe_point = true;
    execvp(program, argv);
    is_at_safe_point = false;
}

static void exec_shell(const struct strv *arguments)
{
    static const char *const shells[] = {"bash", "/bin/bash", "sh", "/bin/sh"};
    for (size_t i = 0; i < ARRAY_SIZE(shells); i++) {
        cleanup_strv struct strv argv = {0};
        strv_add(&argv, basename(shells[i]));
        strv_extend(&argv, arguments);
        exec_program(shells[i], argv.items);
        if (errno != ENOENT && errno != EACCES)
            return;
    }
}

/* execvp() says EACCES even when that came only from a directory of PATH that cannot be searched. */
static bool is_in_path(const char *program)
{
    for (const char *item = getenv("PATH"); item;) {
        int length = (int)strcspn(item, ":");
        cleanup_free char *path = xasprintf("%.*s%s%s", length, item, length ? "/" : "", program);
        if (access(path, F_OK) == 0)
            return true;
        item = item[length] ? item + length + 1 : NULL;
    }
    return false;
}

static _Noreturn void exit_without_exec(const char *program, int code)
{
    bool searched = !strchr(program, '/');
    bool missing = code == ENOENT || code == ENOTDIR || (code == EACCES && searched && !is_in_path(program));
    dprintf(STDERR_FILENO, "sandboxd: %s: %s\n", text_escaped(program),
            missing && searched ? "command not found" : strerror(code));
    is_at_safe_point = true;
    _exit(missing ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

static _Noreturn void exec_command(struct sandbox *sandbox)
{
    struct command *command = &sandbox->command;
    static char *no_variables[] = {NULL};
    environ = command->env.items ? command->env.items : no_variables;
    (void)command_mark_set(0);
    /* The second call is for a descriptor that has that number already. */
    if (command->script_fd >= 0 && (dup2(command->script_fd, SCRIPT_FD) < 0 || fcntl(SCRIPT_FD, F_SETFD, 0) < 0))
        exit_without_exec("sh", errno);
    attributes_apply(&sandbox->plan);
    if (sandbox->plan.kind == PLAN_FILE_CALL) {
        (void)close_range(SANDBOX_STREAMS, UINT_MAX, 0);
        _exit(file_call_main());
    }

    const char *program = command->is_script ? "sh" : command->argv.items[0];
    if (command->is_script)
        exec_shell(&command->argv);
    else
        exec_program(program, command->argv.items);
    exit_without_exec(program, errno);
}

/* False when the command is not to start: it was stopped, or the server or the launcher is gone. */
static bool await_go(const struct sandbox *sandbox, int peer_fd, struct message *ret)
{
    while (message_await(peer_fd, sandbox->lifeline_fd, ret) && ret->type != CONTROL_STOP)
        if (ret->type == CONTROL_GO)
            return true;
    return false;
}

/* Not inlined, so that after vfork() it has a stack frame of its own. */
static _Noreturn __attribute__((noinline)) void command_main(struct sandbox *sandbox, int peer_fd)
{
    struct error err = {0};
    struct message go = {0};
    int r = confine_process(sandbox, &err);
    struct ready for_init = READY_EMPTY;
    for_init.evidence = sandbox->ready.evidence;
    for_init.warnings = sandbox->ready.warnings;
    if (r == 0 && (r = ready_send(peer_fd, peer_fd == sandbox->link_fd ? &for_init : &sandbox->ready)) < 0)
        error_set(&err, r, "cannot report the evidence");
    if (r == 0 && !await_go(sandbox, peer_fd, &go)) {
        is_at_safe_point = true;
        (void)kill(getpid(), SIGKILL);
    }
    if (r == 0 && sandbox->plan.is_prebuilt)
        r = take_late_command(sandbox, &go, &err);
    if (r == 0)
        exec_command(sandbox);
    failure_send(peer_fd, &err);
    _exit(EXIT_FAILURE);
}

static void take_listener(const struct sandbox *sandbox, struct message *message)
{
    assert(message->type == EVENT_LISTENER && message->fds.count == 1);
    notifier_open(sandbox, TAKE_FD(message->fds.fds[0]));
    message_free(message);
}

/* Collecting the evidence may make calls that the filter holds, so those are answered meanwhile. */
static bool await_report(const struct sandbox *sandbox, struct message *ret)
{
    for (;;) {
        struct pollfd fds[] = {{sandbox->link_fd, POLLIN}, notifier_watch()};
        (void)poll(fds, ARRAY_SIZE(fds), -1);
        notifier_woken(&fds[1]);
        if (!fds[0].revents)
            continue;
        if (message_receive(sandbox->link_fd, ret) <= 0)
            return false;
        if (ret->type != EVENT_LISTENER)
            return true;
        take_listener(sandbox, ret);
    }
}

static int receive_report(struct sandbox *sandbox, struct error *err)
{
    cleanup_message struct message message = {0};
    if (!await_report(sandbox, &message))
        return error_raise(err, ERROR_IO, "the command's process died while it was being confined");
    if (message.type == EVENT_FAILED) {
        struct record record = message_record(&message);
        record_get_error(&record, err);
        return error_negative(err->code);
    }
    struct ready report;
    int r = ready_decode(&message, &report, err);
    evidence_free(&sandbox->ready.evidence);
    strv_free(&sandbox->ready.warnings);
    sandbox->ready.evidence = report.evidence;
    sandbox->ready.warnings = report.warnings;
    return r;
}

static int finish_forked(struct sandbox *sandbox, struct error *err)
{
    fd_close(&sandbox->command.script_fd);
    int r = receive_report(sandbox, err);
    if (r < 0)
        return r;
    /* Those were the attempts that the evidence rests on. */
    refusals_clear();
    if (sandbox->backend->confined)
        sandbox->backend->confined(sandbox);
    r = ready_send(sandbox->control_fd, &sandbox->ready);
    return r < 0 ? error_set(err, r, "cannot report to the daemon") : 0;
}

/* Not where Ctrl-Z, or other runs that share the pid namespace, could stop the process, and with it init. Nor in a
 * trace, whose calls wait for init. */
static bool can_lend_memory(const struct sandbox *sandbox)
{
    const struct plan *plan = &sandbox->plan;
    return sandbox->backend->may_share_memory && !plan->shares_processes && !plan->has_job_control &&
           !plan->is_traced && sandbox->command.script_fd < 0 &&
           (plan->kind == PLAN_COMMAND || plan->kind == PLAN_SCRIPT);
}

/* Returns once the process has called exec or has ended. */
static pid_t lend_memory(struct sandbox *sandbox)
{
    char **own_environment = environ;
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): see the top of this file */
    pid_t pid = vfork();
    if (pid == 0)
        command_main(sandbox, sandbox->control_fd);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    if (pid > 0 && !is_at_safe_point)
        _exit(EXIT_FAILURE);
    environ = own_environment;
    return pid;
}

int command_spawn(struct sandbox *sandbox, struct error *err)
{
    int own_fd = -1;
    int r = job_control_begin(sandbox, err);
    if (r < 0)
        return r;
    r = socket_pair_new(&own_fd, &sandbox->link_fd);
    if (r < 0)
        return error_set(err, r, "cannot make a socket pair");
    bool lends = can_lend_memory(sandbox);
    sandbox->command_pid = lends ? lend_memory(sandbox) : fork();
    if (sandbox->command_pid == 0) {
        close(own_fd);
        command_main(sandbox, sandbox->link_fd);
    }
    fd_close(&sandbox->link_fd);
    sandbox->link_fd = own_fd;
    if (sandbox->command_pid < 0)
        return error_set(err, -errno, "cannot start the command's process");
    for (size_t i = 0; i < SANDBOX_STREAMS; i++)
        fd_close(&sandbox->streams[i]);
    if (!lends)
        return finish_forked(sandbox, err);

    struct message message = {0};
    if (message_is_next(own_fd, EVENT_LISTENER) && message_receive(own_fd, &message) > 0)
        take_listener(sandbox, &message);
    fd_close(&sandbox->link_fd);
    return 0;
}
