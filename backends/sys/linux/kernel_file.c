#include "backends/sys/linux/kernel_file.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define LIMIT_KERNEL_FILE_BYTES (1 << 20)

int kernel_file_write(int dir_fd, const char *path, const char *format, ...)
{
    cleanup_fd int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return size < 0 || (size_t)size >= sizeof(text) ? -E2BIG : write_all(fd, text, (size_t)size);
}

int64_t kernel_text_number(const struct buffer *text, const char *key)
{
    for (const char *line = buffer_string(text); line;) {
        if (string_starts_with(line, key)) {
            const char *start = line + strlen(key);
            char *end = NULL;
            int64_t value = strtoll(start, &end, 0);
            return end == start || value < 0 ? -EINVAL : value;
        }
        line = strchr(line, '\n');
        line = line ? line + 1 : NULL;
    }
    return -ENODATA;
}

int64_t kernel_file_number(int dir_fd, const char *path, const char *key)
{
    cleanup_buffer struct buffer text = {0};
    int r = read_file_at(dir_fd, path, LIMIT_KERNEL_FILE_BYTES, &text);
    return r < 0 ? r : kernel_text_number(&text, key);
}

int64_t process_file_number(pid_t pid, const char *file, const char *key)
{
    cleanup_free char *path = xasprintf("/proc/%d/%s", pid, file);
    return kernel_file_number(AT_FDCWD, path, key);
}
