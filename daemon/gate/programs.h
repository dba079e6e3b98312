/* The daemon's other executables. They are opened once, so that an upgrade cannot mix two builds, and so that a user
 * who cannot reach their directory can still run them. */
#pragma once

#include <sys/types.h>

#include "protocol/wire/message.h"

enum program {
    PROGRAM_SERVER,
    PROGRAM_LAUNCHER,
    PROGRAM_WORKER,
    PROGRAM_COUNT,
};

int programs_open(struct error *err);

/* Starts a program as `user`, or with NULL as the gate's own user, and gives our end of its descriptor 3, which does
 * not block. `arguments` ends with NULL. */
pid_t program_start(enum program program, const struct credentials *user, const char *const *arguments, int *ret_fd,
                    struct error *err);

/* Runs a program as the gate's own user, and waits for it to end. It logs its own errors. `ret_answer`, which may be
 * NULL, gets the payload of the message that it sent. */
int program_run(enum program program, const char *const *arguments, struct buffer *ret_answer, struct error *err);
