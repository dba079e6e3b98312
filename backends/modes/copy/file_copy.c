#include "backends/modes/copy/file_copy.h"

#include <stdbool.h>
#include <string.h>

#include "backends/sys/file.h"
#include "protocol/base/alloc.h"

/* Small enough that a timeout or a cancel is noticed soon. */
#define KERNEL_CHUNK_BYTES (16L * 1024 * 1024)
#define BUFFER_BYTES (128L * 1024)
#define STAT_BLOCK_BYTES 512

struct transfer {
    int from_fd;
    int to_fd;
    bool sparse;
    const atomic_bool *stop;
    char *buffer; /* set once the kernel has declined to copy */
};

static bool is_zero(const char *data, size_t size)
{
    return data[0] == 0 && memcmp(data, data + 1, size - 1) == 0;
}

static ssize_t copy_through_buffer(const struct transfer *transfer, off_t offset, size_t size)
{
    ssize_t got = pread(transfer->from_fd, transfer->buffer, size, offset);
    if (got <= 0)
        return got < 0 ? -errno : 0;
    if (transfer->sparse && is_zero(transfer->buffer, (size_t)got))
        return got;
    ssize_t put = pwrite(transfer->to_fd, transfer->buffer, (size_t)got, offset);
    return put < 0 ? -errno : put;
}

static int copy_range(struct transfer *transfer, off_t offset, off_t end)
{
    while (offset < end) {
        if (atomic_load(transfer->stop))
            return -ECANCELED;
        off_t left = end - offset;
        ssize_t copied = transfer->buffer ? copy_through_buffer(transfer, offset, (size_t)MIN(left, BUFFER_BYTES))
                                          : file_copy_range(transfer->from_fd, transfer->to_fd, offset,
                                                            (size_t)MIN(left, KERNEL_CHUNK_BYTES));
        /* Some file systems answer the kernel's copy with nothing at all, so only a read proves the end. */
        if (!transfer->buffer && (copied == -EOPNOTSUPP || copied == 0))
            transfer->buffer = xmalloc(BUFFER_BYTES);
        else if (copied == 0)
            break;
        else if (copied > 0)
            offset += copied;
        else if (copied != -EINTR)
            return (int)copied;
    }
    return 0;
}

static int copy_sparse(struct transfer *transfer, off_t size)
{
    for (off_t offset = 0; offset < size;) {
        off_t start = offset;
        off_t end = size;
        int r = file_next_data(transfer->from_fd, offset, &start, &end);
        if (r == 0)
            break;
        /* With no map of the holes, they are found by reading. */
        if (r < 0 && !transfer->buffer)
            transfer->buffer = xmalloc(BUFFER_BYTES);
        r = copy_range(transfer, start, MIN(end, size));
        if (r < 0)
            return r;
        offset = end;
    }
    return ftruncate(transfer->to_fd, size) < 0 ? -errno : 0;
}

int file_copy_content(int from_fd, int to_fd, const struct stat *status, const atomic_bool *stop)
{
    if (status->st_size == 0 || file_clone(from_fd, to_fd) == 0)
        return 0;
    struct transfer transfer = {
        .from_fd = from_fd,
        .to_fd = to_fd,
        .sparse = status->st_blocks * STAT_BLOCK_BYTES < status->st_size,
        .stop = stop,
    };
    int r = transfer.sparse ? copy_sparse(&transfer, status->st_size) : copy_range(&transfer, 0, status->st_size);
    free(transfer.buffer);
    return r;
}
