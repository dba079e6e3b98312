/* Runs one experiment in a throwaway child, so that whatever it mounts or drops dies with it. */
#pragma once

#include <sys/types.h>

#include "protocol/base/error.h"

struct trial {
    pid_t pid;
    int report_fd;
};

/* The child's stdout and stderr are its report; `experiment` may exec. */
struct trial trial_start(int (*experiment)(const char *argument, struct error *err), const char *argument);
/* NULL when the experiment succeeded, else the first line of its report. One that hangs is killed. */
char *trial_finish(struct trial *trial);
