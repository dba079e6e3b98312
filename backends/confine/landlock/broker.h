/* The system calls that Landlock does not cover, by family. Each family adds its rules to a filter, and answers in init
 * the calls that those rules hold. */
#pragma once

#include <stdatomic.h>

#include "backends/confine/landlock/proxy_door.h"
#include "backends/confine/landlock/rules.h"
#include "backends/confine/seccomp_filter.h"
#include "backends/sys/linux/landlock.h"

struct broker {
    struct strv own; /* see rules.h */
    struct proxy_door proxy;
    int shm_fd; /* the directory that stands in for /dev/shm */
    atomic_int connecting;
};

static inline struct broker *broker_of(const struct held_call *held)
{
    return held->sandbox->backend_data;
}

/* held_call_open() that gives -EACCES unless the command may write there. */
int broker_open_writable(const struct held_call *held, int dir_fd, const char *path, bool follow);
/* In the command's process. Returns the listener. */
int broker_install_filter(const struct plan *plan, int abi, struct error *err);

void metadata_calls_add_rules(struct filter *filter, const struct plan *plan, int abi);
call_handler metadata_calls_answer;
void process_calls_add_rules(struct filter *filter, int abi);
call_handler process_calls_answer;
void shm_calls_add_rules(struct filter *filter);
call_handler shm_calls_answer;
void socket_calls_add_rules(struct filter *filter, enum network_mode network, int abi);
call_handler socket_calls_answer;
