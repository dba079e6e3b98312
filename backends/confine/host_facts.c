#include "backends/confine/host_facts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/sys/linux/kernel_file.h"
#include "protocol/base/io.h"

/* It lists the groups, of which there may be 65,536. */
#define LIMIT_STATUS_BYTES (1 << 20)

static int64_t namespace_id(int dir_fd, const char *name)
{
    /* "mnt:[4026531841]" */
    char link[64] = {0};
    const char *id = readlinkat(dir_fd, name, link, sizeof(link) - 1) < 0 ? NULL : strchr(link, '[');
    return id ? strtoll(id + 1, NULL, 10) : 0;
}

void host_facts_read(struct host_facts *ret)
{
    static const char *const names[NAMESPACE_COUNT] = {"mnt", "pid", "net", "ipc", "uts", "user"};
    *ret = (struct host_facts){0};
    cleanup_fd int dir_fd = open("/proc/self/ns", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; dir_fd >= 0 && i < NAMESPACE_COUNT; i++)
        ret->namespaces[i] = namespace_id(dir_fd, names[i]);

    struct stat root;
    if (stat("/", &root) == 0) {
        ret->root_device = root.st_dev;
        ret->root_inode = root.st_ino;
    }
    cleanup_buffer struct buffer status = {0};
    (void)read_file_at(AT_FDCWD, "/proc/self/status", LIMIT_STATUS_BYTES, &status);
    ret->seccomp_filters = MAX(kernel_text_number(&status, "Seccomp_filters:"), 0);
    ret->descriptor_slots = MAX(kernel_text_number(&status, "FDSize:"), 0);
}
