#include "daemon/server/run/output.h"

#include <stdio.h>

#include "protocol/base/text.h"

static bool has_gap(const struct output *output)
{
    return output->total > (int64_t)output->kept.size;
}

static void overwrite_ring(struct output *output, const char *data, size_t size)
{
    char *ring = output->kept.data + output->head_size;
    size_t ring_size = output->kept.size - output->head_size;
    if (size >= ring_size) {
        memcpy(ring, data + size - ring_size, ring_size);
        output->oldest = 0;
        return;
    }
    size_t before_wrap = MIN(size, ring_size - output->oldest);
    memcpy(ring + output->oldest, data, before_wrap);
    memcpy(ring, data + before_wrap, size - before_wrap);
    output->oldest = (output->oldest + size) % ring_size;
}

void output_append(struct output *output, const char *data, size_t size)
{
    size_t fitting = MIN(size, output->cap - output->kept.size);
    buffer_append(&output->kept, data, fitting);
    output->total += (int64_t)size;
    if (fitting < size) {
        output->head_size = output->cap / 2;
        overwrite_ring(output, data + fitting, size - fitting);
    }
}

void output_stop_growing(struct output *output, size_t floor)
{
    output->cap = MIN(output->cap, MAX(output->kept.size, floor));
}

bool output_has_news(const struct output *output, int64_t from)
{
    /* The last bytes of a ring may wrap; half a character there costs a reader one empty reply. */
    size_t end = output->oldest > 0 ? output->head_size + output->oldest : output->kept.size;
    return output->total - (int64_t)utf8_incomplete_tail(buffer_string(&output->kept), end) > from;
}

void output_to_stored(const struct output *output, struct stored_stream *out)
{
    const char *kept = buffer_string(&output->kept);
    size_t wrap = output->head_size + output->oldest;
    buffer_append(&out->kept, kept, output->head_size);
    buffer_append(&out->kept, kept + wrap, output->kept.size - wrap);
    buffer_append(&out->kept, kept + output->head_size, output->oldest);
    out->head_size = (int64_t)output->head_size;
    out->total = output->total;
}

void output_from_stored(struct stored_stream *stored, struct output *out)
{
    *out = (struct output){
        .cap = stored->kept.size,
        .kept = stored->kept,
        .head_size = (size_t)MIN(MAX(stored->head_size, 0), (int64_t)stored->kept.size),
        .total = MAX(stored->total, (int64_t)stored->kept.size),
    };
    stored->kept = (struct buffer){0};
}

/* A gap must not cut a character in two, or text would come back as bytes. Returns the size of the head that stays,
 * and moves `tail` to a character's start. */
static size_t trim_around_gap(const struct buffer *kept, size_t head_size, size_t *tail)
{
    for (size_t skipped = 0; skipped < 3 && *tail < kept->size && (kept->data[*tail] & 0xc0) == 0x80; skipped++)
        ++*tail;
    return head_size - utf8_incomplete_tail(buffer_string(kept), head_size);
}

int64_t output_describe(const struct output *output, const char *name, int64_t from, bool more_follows,
                        struct json_object *out)
{
    struct stored_stream stream = {0};
    output_to_stored(output, &stream);
    cleanup_buffer struct buffer kept = stream.kept;

    /* In the stream, the head ends at `head_end` and the tail begins at `tail_start`. */
    size_t tail = output->head_size;
    int64_t head_end = (int64_t)(has_gap(output) ? trim_around_gap(&kept, output->head_size, &tail) : tail);
    int64_t tail_start = output->total - (int64_t)(kept.size - tail);
    from = MIN(from, output->total);

    size_t head_from = (size_t)MIN(from, head_end);
    size_t head_size = (size_t)head_end - head_from;
    size_t tail_from = tail + (size_t)MAX(from - tail_start, 0);
    size_t held_back = more_follows ? utf8_incomplete_tail(kept.data + tail_from, kept.size - tail_from) : 0;
    size_t tail_size = kept.size - tail_from - held_back;
    memmove(kept.data + head_end, kept.data + tail_from, tail_size);
    json_set_bytes(out, name, kept.data + head_from, head_size + tail_size);

    char key[32];
    int64_t omitted = tail_start - MAX(from, head_end);
    snprintf(key, sizeof(key), "%s_truncated", name);
    json_set_bool(out, key, omitted > 0);
    snprintf(key, sizeof(key), "%s_bytes", name);
    json_set_int(out, key, output->total);
    if (omitted > 0) {
        snprintf(key, sizeof(key), "%s_omitted", name);
        struct json_object *gap = json_set_object(out, key);
        json_set_int(gap, "offset", (int64_t)head_size);
        json_set_int(gap, "bytes", omitted);
    }
    return output->total - (int64_t)held_back;
}
