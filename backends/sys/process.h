/* This process, other processes and the machine, beyond POSIX. Errors are negative errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A pid handle is a descriptor that names one process for good, and becomes readable when that ends. */
int pid_handle_open(pid_t pid);
int pid_handle_signal(int fd, int signal);
/* -1 once the process is gone. */
pid_t pid_handle_pid(int fd);

/* Neither waits for the process. 0 for one whose parent is out of sight, -1 for one that is gone. */
pid_t process_parent(pid_t pid);
/* A new string of any bytes, or NULL. */
char *process_name(pid_t pid);

void process_set_name(const char *name);
/* Has this process killed when the thread that made it ends. False if `parent` has ended already. */
bool process_die_with_parent(pid_t parent);
/* This process's executable, as a new string, or NULL. */
char *program_path(void);
/* Gives free heap memory back to the system. */
void memory_trim(void);
/* Otherwise each thread may get a heap of its own, whose free end memory_trim() never gives back. */
void memory_use_one_arena(void);

/* How many processors this process may use. */
size_t processor_count(void);
/* Such as "TERM", or NULL. */
const char *signal_name(int signal);
/* A new string that differs after each boot; empty if the system has none. */
char *boot_id_read(void);
/* Since the boot, with the time that the machine has slept. */
int64_t boottime_us(void);
