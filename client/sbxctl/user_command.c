#include "client/sbxctl/user_command.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL_CANNOT_EXECUTE 126
#define SHELL_NOT_FOUND 127

pid_t user_command_start(const char *script, int input_fd)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error != 0)
        return -error;
    pid_t pid = 0;
    char *const argv[] = {"sh", "-c", (char *)script, NULL};
    error = posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO)
                ?: posix_spawn(&pid, "/bin/sh", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error != 0 ? -error : pid;
}

bool user_command_wait(pid_t pid)
{
    int status = 0;
    (void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return !WIFEXITED(status) ||
           (WEXITSTATUS(status) != SHELL_CANNOT_EXECUTE && WEXITSTATUS(status) != SHELL_NOT_FOUND);
}
