/* The processes of this machine, and who descends from whom. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "protocol/base/cleanup.h"

struct process {
    pid_t pid;
    pid_t parent;
    pid_t group;
    bool zombie;
    bool running; /* or waiting for a CPU */
    int64_t threads;
    int64_t started;      /* in clock ticks since boot */
    int64_t cpu_ms;       /* its own, and that of the children it has waited for */
    int64_t child_faults; /* the page faults of those children */
    int64_t rss_bytes;
};

/* Sorted by pid; zero-initialised is empty. */
struct process_list {
    struct process *items;
    size_t count;
    size_t capacity;
};

/* -ESRCH when there is no such process. */
int process_read(pid_t pid, struct process *ret);
int process_list_all(struct process_list *out);
/* Everything beneath `ancestor`, without it. */
int process_list_descendants(pid_t ancestor, struct process_list *out);
const struct process *process_list_find(const struct process_list *list, pid_t pid);
void process_list_free(struct process_list *list);

/* Signals the process, unless its pid has passed to another since it was listed. */
void process_signal(const struct process *process, int signal);

struct process_activity {
    uint64_t fingerprint; /* changes when any of the processes runs, begins or ends */
    int threads;
    int processes;
};

/* Adds everything beneath `pid`. Unlike the calls above, it never waits for a process, and it gives up after a few
 * hundred threads, so an event loop can use it. False if it gave up, or could not read one. */
bool process_activity_add(struct process_activity *activity, pid_t pid);

#define cleanup_process_list CLEANUP(process_list_free)
