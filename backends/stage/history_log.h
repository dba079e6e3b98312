/* The file that holds a workspace's history, and that only grows until it is rewritten: a head, and then frames. Deltas
 * come as they are recorded, and a step closes those before it. docs/storage.md has the format. With the stage's lock.
 * Runs as the caller. */
#pragma once

#include "backends/layers/record/delta.h"

#define HISTORY_FILE "history"

/* Stored. */
enum history_kind {
    HISTORY_RUN, /* all of it, or a burst of its writes */
    HISTORY_FILE_CALL,
    HISTORY_DISCARD,
    HISTORY_ROLLBACK,
    HISTORY_REVERT,
    HISTORY_RESOLVE,
    HISTORY_BRANCH,
    HISTORY_MERGED, /* all the oldest steps */
    HISTORY_KIND_COUNT,
};

/* Stored as it is, and overwritten in place. */
struct history_head {
    int64_t format;
    int64_t size;
    int64_t steps;
    int64_t last_number;
    int64_t last_cursor;
    int64_t kept_until;     /* the contents of the deltas before this offset are kept, as far as they can be */
    int64_t unkept_bytes;   /* of the deltas from there on */
    int64_t open_since_ms;  /* when the first delta after the last step came; 0 without one */
    int64_t open_latest_ms; /* and the latest */
};

struct history_step {
    int64_t number;
    enum history_kind kind;
    int64_t at_ms;
    int64_t cursor;  /* of its run or file call, whose label fills the next two; else 0 */
    const char *run; /* may be NULL, like the next */
    const char *command;
    size_t end;    /* of its deltas, which begin at the end of the step before */
    size_t offset; /* behind it in the file */
};

struct history_label {
    int64_t cursor;
    enum history_kind kind;
    const char *run;
    const char *command;
};

/* Adds to the file. If that fails, the history starts anew: one with a gap would lead a rollback astray. */
struct history_writer {
    int fd;
    struct history_head head;
    struct buffer frames;
    bool has_failed;
};

/* False without a file, unless it is to be made. history_writer_close() must follow either way. */
bool history_writer_open(int dir_fd, const char *name, bool makes, struct history_writer *out);
void history_add_deltas(struct history_writer *writer, size_t tree, const struct buffer *deltas);
void history_add_label(struct history_writer *writer, const struct history_label *label);
/* A step without a number gets the next. */
void history_add_step(struct history_writer *writer, struct history_step step);
void history_add_content(struct history_writer *writer, const struct node *node, uint64_t stamp,
                         const struct buffer *content);
void history_writer_flush(struct history_writer *writer);
void history_writer_close(struct history_writer *writer);
#define cleanup_history_writer CLEANUP(history_writer_close)

/* The file as it was read, from some offset on. Zero-initialised is empty. */
struct history {
    struct buffer map;
    size_t valid_size; /* a power cut can leave the rest unwritten */
    struct {
        struct history_step *items;
        size_t count;
        size_t capacity;
    } steps;
    struct {
        struct stored_delta {
            const char *path;
            size_t tree;
            const char *entries;
        } * items;
        size_t count;
        size_t capacity;
    } deltas;
    struct {
        struct history_label *items;
        size_t count;
        size_t capacity;
    } labels;
    struct {
        struct stored_content {
            uint64_t key[3];
            const char *data;
            size_t size;
            uint64_t check;
        } * items;
        size_t count;
        size_t capacity;
    } contents;
};

/* `from` is 0, or where a frame begins. False if it could not be read to its end. */
bool history_read(struct history_writer *writer, int64_t from, struct history *out);
void history_free(struct history *history);
#define cleanup_history CLEANUP(history_free)

struct delta history_delta(const struct history *history, size_t position);
/* The positions of the deltas [first, end) of one tree, sorted by path, and for each path the oldest first. */
size_t *history_sort_deltas(const struct history *history, size_t tree, size_t first, size_t end, size_t *ret_count);
/* Where the content of the entry's staged side is, or NULL. It may yet prove damaged. */
const struct stored_content *history_find_content(const struct history *history, const struct entry *entry);
bool stored_content_is_whole(const struct stored_content *content);
