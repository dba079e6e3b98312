/* A system call of the command that a seccomp filter holds until init answers it (daemon/init/notifier.h). Handlers
 * run as the caller, without capabilities, and outside the command's filter and Landlock ruleset.
 *
 * The command can change its memory and its descriptors while a call waits. So a handler that guards anything copies
 * the arguments once, opens the target, checks what it opened, and makes the call itself. It lets the kernel carry on
 * only when the decision rested on registers alone, or when another guard has the last word. */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Besides a result or a negative errno, a handler may give these. */
#define REPLY_CONTINUE LONG_MIN    /* the kernel makes the call */
#define REPLY_LATER (LONG_MIN + 1) /* the handler has copied the call, and will use held_call_reply() */

struct held_call {
    const struct sandbox *sandbox;
    int listener;
    uint64_t id;
    pid_t pid; /* of the thread */
    struct seccomp_data data;
};

/* Returns false for a call that is not this handler's. */
typedef bool call_handler(const struct held_call *held, long *ret);

/* What was read by pid belongs to the command only if this is true afterwards. The functions below check that. */
bool held_call_is_waiting(const struct held_call *held);
int held_call_read(const struct held_call *held, uint64_t address, void *out, size_t size);
int held_call_read_string(const struct held_call *held, uint64_t address, char *out, size_t capacity);
/* Opens, as O_PATH, what the command means by `path` from `dir_fd`; with an empty path, `dir_fd` itself. */
int held_call_open(const struct held_call *held, int dir_fd, const char *path, bool follow);

/* The same open file as the command's descriptor `number`. Container engines forbid this: -EPERM or -ENOSYS. */
int held_call_borrow_fd(const struct held_call *held, int number);
/* Whether this host lets an init do that. */
bool held_calls_can_borrow(void);
/* Whether the call comes from a sandbox of the command's own making, with another namespace of this kind ("net"). */
bool held_call_is_nested(const struct held_call *held, const char *kind);

/* Gives the command a copy of `fd`: as `number`, or if that is -1 as the lowest free one. Returns the number. */
int held_call_give_fd(const struct held_call *held, int fd, int number, bool close_on_exec);
void held_call_reply(const struct held_call *held, long result);
