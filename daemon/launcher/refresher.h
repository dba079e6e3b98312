/* LAUNCH_REFRESH comes before every command of a shell, and a fork would be most of its cost. So the child that serves
 * one stays for the next. While it is busy, which may be for good on a hung file system, another takes its place. */
#pragma once

#include <stdint.h>

struct refresher {
    int socket_fd; /* or -1 */
    int64_t expires_ms;
};

/* Dismisses an idle child. Returns when to call again, or INT64_MAX. */
int64_t refresher_tend(struct refresher *refresher);
