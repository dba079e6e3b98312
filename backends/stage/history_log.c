#include "backends/stage/history_log.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "protocol/base/alloc.h"

#define FLUSH_BYTES (1024L * 1024)

/* A frame is its kind, the digest of its fields, those, and the bytes of a content. */
enum frame_kind {
    FRAME_DELTAS = 1,
    FRAME_LABEL,
    FRAME_STEP,
    FRAME_CONTENT,
};

static struct history_head empty_head(int64_t last_number)
{
    return (struct history_head){STORE_FORMAT, sizeof(struct history_head), .last_number = last_number,
                                 .kept_until = sizeof(struct history_head)};
}

bool history_writer_open(int dir_fd, const char *name, bool makes, struct history_writer *out)
{
    *out = (struct history_writer){open_beneath(dir_fd, name, O_RDWR | (makes ? O_CREAT : 0), 0600)};
    if (out->fd >= 0 &&
        (pread_exact(out->fd, &out->head, sizeof(out->head), 0) < 0 || out->head.format != STORE_FORMAT))
        out->head = empty_head(0);
    return out->fd >= 0;
}

void history_writer_flush(struct history_writer *writer)
{
    struct buffer *frames = &writer->frames;
    if (frames->size > 0 && !writer->has_failed)
        writer->has_failed = pwrite(writer->fd, frames->data, frames->size, writer->head.size) != (ssize_t)frames->size;
    writer->head.size += (int64_t)frames->size;
    buffer_truncate(frames, 0);
}

void history_writer_close(struct history_writer *writer)
{
    if (writer->fd >= 0) {
        history_writer_flush(writer);
        if (writer->has_failed && ftruncate(writer->fd, sizeof(writer->head)) == 0)
            writer->head = empty_head(writer->head.last_number);
        writer->has_failed |= pwrite(writer->fd, &writer->head, sizeof(writer->head), 0) < 0;
    }
    fd_close(&writer->fd);
    buffer_free(&writer->frames);
}

/* `content` may be NULL. */
static void add_frame(struct history_writer *writer, enum frame_kind kind, const struct buffer *fields,
                      const struct buffer *content)
{
    record_put_int(&writer->frames, kind);
    record_put_int(&writer->frames, (int64_t)digest_of(fields->data, fields->size).low);
    record_put_bytes(&writer->frames, fields->data, fields->size);
    record_put_bytes(&writer->frames, content ? buffer_string(content) : "", content ? content->size : 0);
    if (writer->frames.size > FLUSH_BYTES)
        history_writer_flush(writer);
}

void history_add_deltas(struct history_writer *writer, size_t tree, const struct buffer *deltas)
{
    cleanup_buffer struct buffer fields = {0};
    record_put_int(&fields, (int64_t)tree);
    record_put_int(&fields, (int64_t)digest_of(buffer_string(deltas), deltas->size).low);
    add_frame(writer, FRAME_DELTAS, &fields, deltas);
    writer->head.unkept_bytes += (int64_t)deltas->size;
    writer->head.open_latest_ms = realtime_ms();
    writer->head.open_since_ms = writer->head.open_since_ms ?: writer->head.open_latest_ms;
}

/* With its NUL, so that a reader can point to it. */
static void put_text(struct buffer *out, const char *text)
{
    record_put_bytes(out, text ?: "", text ? strlen(text) + 1 : 0);
}

static const char *take_text(struct record *record)
{
    size_t size = 0;
    const char *text = record_get_bytes(record, &size);
    return size > 0 && text[size - 1] == '\0' ? text : NULL;
}

void history_add_label(struct history_writer *writer, const struct history_label *label)
{
    cleanup_buffer struct buffer fields = {0};
    record_put_int(&fields, label->cursor);
    record_put_int(&fields, label->kind);
    put_text(&fields, label->run);
    put_text(&fields, label->command);
    add_frame(writer, FRAME_LABEL, &fields, NULL);
}

void history_add_step(struct history_writer *writer, struct history_step step)
{
    cleanup_buffer struct buffer fields = {0};
    writer->head.last_number = step.number ?: writer->head.last_number + 1;
    record_put_int(&fields, writer->head.last_number);
    record_put_int(&fields, step.kind);
    record_put_int(&fields, step.at_ms ?: realtime_ms());
    record_put_int(&fields, step.cursor);
    put_text(&fields, step.cursor ? NULL : step.command);
    add_frame(writer, FRAME_STEP, &fields, NULL);
    writer->head.steps++;
    writer->head.last_cursor = step.cursor;
    writer->head.open_since_ms = 0;
}

/* A digest leaves trailing zeros out, and that of git's index says nothing of its size. */
static void key_of(const struct node *node, uint64_t stamp, uint64_t key[static 3])
{
    bool has_digest = node->flags & NODE_DIGEST;
    key[0] = has_digest ? node->digest.low : stamp;
    key[1] = has_digest ? node->digest.high : 0;
    key[2] = has_digest && node->flags & NODE_GIT_INDEX ? 0 : (uint64_t)node->size;
}

void history_add_content(struct history_writer *writer, const struct node *node, uint64_t stamp,
                         const struct buffer *content)
{
    struct node digested = {node->mode, node->flags & NODE_GIT_INDEX, (int64_t)content->size};
    uint64_t key[3];
    node_digest_content(&digested, content);
    key_of(&digested, 0, key);

    cleanup_buffer struct buffer fields = {0};
    for (size_t i = 0; i < ARRAY_SIZE(key); i++)
        record_put_int(&fields, (int64_t)key[i]);
    record_put_int(&fields, node->flags & NODE_DIGEST ? 0 : (int64_t)stamp);
    record_put_int(&fields, (int64_t)digest_of(buffer_string(content), content->size).low);
    add_frame(writer, FRAME_CONTENT, &fields, content);
}

static bool take_deltas(struct record *fields, struct record deltas, struct history *out)
{
    struct stored_delta delta = {.tree = (size_t)record_get_range(fields, 0, TREE_ROLE_COUNT - 1)};
    if ((uint64_t)record_get_int(fields) != digest_of(deltas.data, deltas.size).low)
        return false;
    while (deltas.size > 0 && (delta.path = delta_take(&deltas, &delta.entries)))
        ARRAY_APPEND(&out->deltas, delta);
    return !deltas.failed;
}

/* It can be found by its digest, and by its stamp where its entry had none. */
static void take_content(struct record *fields, const struct record *bytes, struct history *out)
{
    struct stored_content content = {.data = bytes->data, .size = bytes->size};
    for (size_t i = 0; i < ARRAY_SIZE(content.key); i++)
        content.key[i] = (uint64_t)record_get_int(fields);
    uint64_t stamp = (uint64_t)record_get_int(fields);
    content.check = (uint64_t)record_get_int(fields);
    ARRAY_APPEND(&out->contents, content);
    key_of(&(struct node){.size = (int64_t)content.size}, stamp, content.key);
    if (stamp != 0)
        ARRAY_APPEND(&out->contents, content);
}

static bool take_frame(struct record *file, struct history *out)
{
    int64_t kind = record_get_range(file, FRAME_DELTAS, FRAME_CONTENT);
    uint64_t check = (uint64_t)record_get_int(file);
    struct record fields = {0};
    struct record bytes = {0};
    fields.data = record_get_bytes(file, &fields.size);
    bytes.data = record_get_bytes(file, &bytes.size);
    if (file->failed || digest_of(fields.data, fields.size).low != check)
        return false;

    if (kind == FRAME_DELTAS)
        return take_deltas(&fields, bytes, out);
    if (kind == FRAME_CONTENT) {
        take_content(&fields, &bytes, out);
    } else if (kind == FRAME_LABEL) {
        struct history_label *label = ARRAY_APPEND(&out->labels, (struct history_label){record_get_int(&fields)});
        label->kind = (enum history_kind)record_get_range(&fields, 0, HISTORY_KIND_COUNT - 1);
        label->run = take_text(&fields);
        label->command = take_text(&fields);
    } else {
        struct history_step *step = ARRAY_APPEND(&out->steps, (struct history_step){record_get_int(&fields)});
        step->kind = (enum history_kind)record_get_range(&fields, 0, HISTORY_KIND_COUNT - 1);
        step->at_ms = record_get_int(&fields);
        step->cursor = record_get_int(&fields);
        step->command = take_text(&fields);
        step->end = out->deltas.count;
        step->offset = out->map.size - file->size;
    }
    return true;
}

static int compare_cursors(const void *left, const void *right)
{
    int64_t a = ((const struct history_label *)left)->cursor;
    int64_t b = ((const struct history_label *)right)->cursor;
    return (a > b) - (a < b);
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(((struct stored_content *)NULL)->key));
}

static void label_steps(struct history *history)
{
    size_t count = history->labels.count;
    if (count == 0)
        return;
    qsort(history->labels.items, count, sizeof(struct history_label), compare_cursors);
    for (struct history_step *step = history->steps.items; step < history->steps.items + history->steps.count; step++) {
        const struct history_label *label = bsearch(&(struct history_label){step->cursor}, history->labels.items, count,
                                                    sizeof(*label), compare_cursors);
        if (label) {
            step->kind = label->kind;
            step->run = label->run;
            step->command = label->command;
        }
    }
}

bool history_read(struct history_writer *writer, int64_t from, struct history *out)
{
    struct stat status;
    history_writer_flush(writer);
    size_t start = MAX((size_t)from, sizeof(writer->head));
    size_t size = writer->fd < 0 || writer->has_failed || fstat(writer->fd, &status) < 0
                      ? 0
                      : (size_t)MAX(MIN(status.st_size, writer->head.size), 0);
    void *map = size > start ? mmap(NULL, size, PROT_READ, MAP_SHARED, writer->fd, 0) : MAP_FAILED;
    out->valid_size = start;
    if (map == MAP_FAILED)
        return (int64_t)start == writer->head.size;
    out->map = (struct buffer){map, size};
    for (struct record file = {out->map.data + start, size - start}; file.size > 0 && take_frame(&file, out);)
        out->valid_size = size - file.size;
    if (out->contents.count > 0)
        qsort(out->contents.items, out->contents.count, sizeof(struct stored_content), compare_keys);
    label_steps(out);
    return (int64_t)out->valid_size == writer->head.size;
}

void history_free(struct history *history)
{
    if (history->map.data)
        munmap(history->map.data, history->map.size);
    free(history->steps.items);
    free(history->deltas.items);
    free(history->labels.items);
    free(history->contents.items);
    *history = (struct history){0};
}

struct delta history_delta(const struct history *history, size_t position)
{
    const struct stored_delta *stored = &history->deltas.items[position];
    struct delta delta = {stored->path};
    memcpy(&delta.before, stored->entries, sizeof(delta.before));
    memcpy(&delta.after, stored->entries + sizeof(delta.before), sizeof(delta.after));
    return delta;
}

static int compare_positions(const void *left, const void *right, void *deltas)
{
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    return strcmp(((struct stored_delta *)deltas)[a].path, ((struct stored_delta *)deltas)[b].path)
               ?: (a > b) - (a < b);
}

size_t *history_sort_deltas(const struct history *history, size_t tree, size_t first, size_t end, size_t *ret_count)
{
    size_t *positions = xcalloc(end - first + 1, sizeof(*positions));
    *ret_count = 0;
    for (size_t i = first; i < end; i++)
        if (history->deltas.items[i].tree == tree)
            positions[(*ret_count)++] = i;
    qsort_r(positions, *ret_count, sizeof(*positions), compare_positions, history->deltas.items);
    return positions;
}

const struct stored_content *history_find_content(const struct history *history, const struct entry *entry)
{
    uint64_t key[3];
    key_of(&entry->staged, entry->stamp, key);
    return history->contents.count > 0 ? bsearch(key, history->contents.items, history->contents.count,
                                                 sizeof(struct stored_content), compare_keys)
                                       : NULL;
}

bool stored_content_is_whole(const struct stored_content *content)
{
    return digest_of(content->data, content->size).low == content->check;
}
