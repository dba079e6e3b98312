/* Kinds of descriptor that POSIX lacks. New ones are close-on-exec, and errors are negative errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Flag of open(): for a descriptor that only names a file of any kind, and needs no permission on it. */
extern const int O_HANDLE;
/* Flag of open(): reading leaves the access time alone. Gives EPERM on another user's file. */
extern const int O_KEEP_ATIME;
/* Event of poll(): the peer of a socket sends no more. */
extern const short POLL_PEER_CLOSED;

struct fd_path {
    char text[32];
};

/* A path that leads to what `fd` is, for calls that take no descriptor, or no handle. */
struct fd_path fd_path(int fd);

/* Marks `first` and every higher descriptor close-on-exec. */
int fds_close_on_exec_from(int first);

/* A file without a name, which no read ever waits for. It holds `data`, and is open at its start. `label` is for
 * whoever lists descriptors. */
int memory_file_new(const char *label, const void *data, size_t size);
/* One of this size, which nobody can make larger. */
int memory_file_new_capped(const char *label, off_t size);
bool fd_is_memory_file(int fd);

bool pipe_enlarge(int fd, int bytes);
/* Moves up to `size` bytes into or out of a pipe without copying them, and returns how many. May wait. */
ssize_t pipe_move(int to_fd, int from_fd, size_t size);

/* A timer for waits below a millisecond. Once it has expired, eight bytes can be read from it. */
int timer_fd_new(void);
int timer_fd_start(int fd, long nanoseconds);
