/* A thread of init that answers the calls that the filter holds back. It runs as the caller, without capabilities and
 * outside the ruleset.
 *
 * The command can change its memory and its descriptors while a call waits. So a handler that guards anything copies
 * the arguments once, opens the target, checks what it opened, and makes the call itself. It lets the kernel carry on
 * only when the decision rested on registers alone, or when Landlock has the last word anyway. */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdatomic.h>

#include "backends/confine/landlock/proxy_door.h"
#include "backends/confine/landlock/rules.h"

/* Besides a result or a negative errno, a handler may give these. */
#define REPLY_CONTINUE LONG_MIN
#define REPLY_SENT (LONG_MIN + 1)

struct broker {
    struct grants grants;
    enum network_mode network;
    struct proxy_door proxy;
    int shm_fd;     /* the directory that stands in for /dev/shm */
    int handoff[2]; /* the command's process sends the listener down this pair */
    int listener;
    atomic_int connecting;
};

struct request {
    struct broker *broker;
    struct seccomp_notif call;
};

int broker_start(struct broker *broker, struct error *err);
/* In the command's process. */
int broker_hand_over(struct broker *broker, int listener, struct error *err);

void request_reply(const struct request *request, long result);
/* Gives the caller a copy of `fd`: as `number`, or if that is -1 as the lowest free one. Returns the number. */
int request_give_fd(const struct request *request, int fd, int number, bool close_on_exec);
int request_read(const struct request *request, uint64_t address, void *out, size_t size);
int request_read_string(const struct request *request, uint64_t address, char *out, size_t capacity);
/* Opens, as O_PATH, what the caller means by `path` from `dir_fd`; with an empty path, `dir_fd` itself. Gives -EACCES
 * unless the command may write there. */
int request_open_writable(const struct request *request, int dir_fd, const char *path, bool follow);
/* A number from /proc/PID/`file`, which has lines of "Key:\tnumber"; negative when there is none. */
long proc_field(pid_t pid, const char *file, const char *key, int base);
