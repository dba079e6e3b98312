#include "backends/layers/apply/fault.h"

#include <fcntl.h>
#include <signal.h>

#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

static _Thread_local long steps_to_failure;
static _Thread_local long steps_to_death;

static long read_hook(const char *value)
{
    cleanup_buffer struct buffer text = {0};
    if (value && value[0] == '/')
        value = read_file_at(AT_FDCWD, value, 64, &text) < 0 ? NULL : buffer_string(&text);
    return value ? strtol(value, NULL, 10) : 0;
}

void fault_arm(void)
{
    steps_to_failure = read_hook(test_hook("APPLY_FAIL_AT"));
    steps_to_death = read_hook(test_hook("APPLY_KILL_AT"));
}

void fault_disarm(void)
{
    steps_to_failure = steps_to_death = 0;
}

int fault_step(void)
{
    if (steps_to_death > 0 && --steps_to_death == 0)
        kill(getpid(), SIGKILL);
    return steps_to_failure > 0 && --steps_to_failure == 0 ? -ENOSPC : 0;
}
