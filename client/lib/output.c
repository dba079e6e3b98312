/* The raw bytes that follow a run.output notification. */
#include <string.h>

#include "backends/sys/fd.h"
#include "client/lib/connection.h"

#define SPLICE_MIN_BYTES 8192 /* below this, one read takes several messages and is cheaper */

/* Makes `held` point at the next bytes, waiting for them if need be. */
static int hold(struct sbx *sbx)
{
    while (sbx->held_size == 0 && sbx->output_left > 0) {
        sbx->held_size = frame_take_raw(&sbx->reader, sbx->output_left, &sbx->held);
        sbx->output_left -= sbx->held_size;
        if (sbx->held_size > 0)
            break;
        ssize_t got = connection_fill(sbx, 0);
        if (got <= 0)
            return got < 0 ? (int)got : -ECONNRESET;
    }
    return 0;
}

static ssize_t release(struct sbx *sbx, size_t size)
{
    sbx->held += size;
    sbx->held_size -= size;
    return (ssize_t)size;
}

ssize_t sbx_output_read(struct sbx *sbx, void *data, size_t size)
{
    int r = hold(sbx);
    if (r < 0 || sbx->held_size == 0)
        return r;
    size = MIN(size, sbx->held_size);
    memcpy(data, sbx->held, size);
    return release(sbx, size);
}

static bool is_worth_splicing(const struct sbx *sbx)
{
    return sbx->held_size == 0 && sbx->reader.start == sbx->reader.pending.size && sbx->output_left >= SPLICE_MIN_BYTES;
}

ssize_t sbx_output_write(struct sbx *sbx, int fd)
{
    if (is_worth_splicing(sbx)) {
        ssize_t moved = pipe_fill_from(fd, sbx->fd, sbx->output_left);
        if (moved > 0) {
            sbx->output_left -= (size_t)moved;
            sbx->splicing = true;
            return moved;
        }
        if (moved == -EINTR || moved == -EPIPE)
            return moved;
        /* Not a pipe, or either end may be at fault: plain calls tell which. */
    }

    int r = hold(sbx);
    if (r < 0 || sbx->held_size == 0)
        return r;
    ssize_t written = write(fd, sbx->held, sbx->held_size);
    return written < 0 ? -errno : release(sbx, (size_t)written);
}
