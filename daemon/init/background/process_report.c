#include "daemon/init/background/process_report.h"

#include <fcntl.h>
#include <stdio.h>

#include "backends/sys/process_tree.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"
#include "protocol/wire/control.h"

/* The beginning of a file of /proc/PID, with a space for each NUL. */
static char *read_words(pid_t pid, const char *name)
{
    char text[LIMIT_LISTED_COMMAND_BYTES];
    snprintf(text, sizeof(text), "/proc/%d/%s", (int)pid, name);
    cleanup_fd int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, sizeof(text));
    size_t size = (size_t)MAX(got, 0);
    size -= utf8_incomplete_tail(text, size);
    while (size > 0 && (text[size - 1] == '\0' || text[size - 1] == '\n'))
        size--;
    for (size_t i = 0; i < size; i++)
        if (text[i] == '\0')
            text[i] = ' ';
    return xmemdup(text, size);
}

static char *command_of(pid_t pid, const char *shell_command)
{
    cleanup_free char *command = read_words(pid, "cmdline");
    return command[0] && !string_equal(command, shell_command) ? TAKE_PTR(command) : read_words(pid, "comm");
}

void process_report_send(const struct message *request, pid_t shell)
{
    if (request->fds.count != 1)
        return;
    cleanup_process_list struct process_list tree = {0};
    (void)process_list_descendants(getpid(), &tree);
    int64_t alive = 0;
    for (size_t i = 0; i < tree.count; i++)
        alive += !tree.items[i].zombie;

    cleanup_free char *shell_command = shell > 0 ? read_words(shell, "cmdline") : NULL;
    cleanup_buffer struct buffer report = {0};
    record_put_int(&report, alive);
    for (size_t i = 0, listed = 0; i < tree.count && listed < LIMIT_LISTED_PROCESSES; i++) {
        if (tree.items[i].zombie)
            continue;
        cleanup_free char *command = command_of(tree.items[i].pid, shell_command);
        record_put_int(&report, tree.items[i].pid);
        record_put_string(&report, command);
        listed++;
    }
    (void)write_all(request->fds.fds[0], report.data, report.size);
}

bool process_report_serve_next(int control_fd)
{
    cleanup_message struct message request = {0};
    if (!message_is_next(control_fd, CONTROL_LIST_PROCESSES) || message_receive(control_fd, &request) <= 0)
        return false;
    process_report_send(&request, 0);
    return true;
}
