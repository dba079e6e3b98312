#include "backends/confine/container/kit.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "backends/confine/inner/inner.h"
#include "backends/confine/inner/outer.h"

#define INIT_NAME "init"
#define LOADER_NAME "loader"
#define SOCKET_NAME "channel"
#define COPY_CHUNK_BYTES (16L * 1024 * 1024)

struct kit {
    int dir_fd;
    bool has_loader;
};

static int add_file(int dir_fd, const char *name, int from_fd)
{
    cleanup_fd int fd = from_fd < 0 ? -1 : openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0500);
    ssize_t sent = fd < 0 ? -1 : 1;
    for (off_t offset = 0; sent > 0;)
        sent = sendfile(fd, from_fd, &offset, COPY_CHUNK_BYTES);
    return sent < 0 ? -errno : 0;
}

/* The executable and the kernel's own library have no path. */
static int add_library(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    struct kit *kit = context;
    if (library->dlpi_name[0] != '/')
        return 0;
    bool is_loader = library->dlpi_addr == getauxval(AT_BASE);
    kit->has_loader |= is_loader;
    cleanup_fd int fd = open(library->dlpi_name, O_RDONLY | O_CLOEXEC);
    return add_file(kit->dir_fd, is_loader ? LOADER_NAME : strrchr(library->dlpi_name, '/') + 1, fd);
}

/* By way of the descriptor, since the directory's path may not fit a socket address. */
static int listen_in(int dir_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME, dir_fd);
    cleanup_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, 1) < 0)
        return -errno;
    return TAKE_FD(fd);
}

int kit_assemble(const char *directory, int self_fd, struct strv *command, struct error *err)
{
    cleanup_fd int dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct kit kit = {.dir_fd = dir_fd};
    int r = dir_fd < 0 ? -errno : add_file(dir_fd, INIT_NAME, self_fd);
    if (r >= 0)
        r = dl_iterate_phdr(add_library, &kit);
    if (r >= 0)
        r = listen_in(dir_fd);
    if (r < 0)
        return error_set(err, r, "cannot prepare the container's init");

    if (kit.has_loader)
        ADD_ARGUMENTS(command, KIT_MOUNT_POINT "/" LOADER_NAME, "--library-path", KIT_MOUNT_POINT);
    ADD_ARGUMENTS(command, KIT_MOUNT_POINT "/" INIT_NAME, INNER_OPTION, KIT_MOUNT_POINT "/" SOCKET_NAME);
    return r;
}
