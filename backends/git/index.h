/* Git's index: gitformat-index(5), in versions 2 to 4, with either hash, split or sparse. libgit2 knows only the plain
 * kind, and reads one of the extensions by unbounded recursion. Pure, but for what `struct git_files` does. */
#pragma once

#include "backends/git/files.h"
#include "backends/git/object_id.h"

#define LIMIT_GIT_INDEX_BYTES (512L * 1024 * 1024)

#define INDEX_ASSUME_UNCHANGED 0x8000
#define INDEX_STAGE 0x3000
#define INDEX_STAGE_SHIFT 12
#define INDEX_SKIP_WORKTREE 0x4000 /* in `more_flags` */

struct index_entry {
    char *path; /* ends in a slash for a directory of a sparse index */
    unsigned mode;
    struct object_id id;
    uint16_t flags;
    uint16_t more_flags;
    /* What git has cached of the file. */
    uint8_t status[24];
    uint8_t owner_and_size[12];
};

/* Sorted by path, then by stage. Zero-initialised is empty. */
struct index_file {
    struct index_entry *items;
    size_t count;
    size_t capacity;
    size_t id_size;
    uint32_t version;
    struct buffer extensions; /* those that stay true as long as the entries stage the same */
    char *shared_name;        /* the file that the entries came from too, if the index was split */
};

/* `id_size` may be 0, for whichever fits. `beside` is the directory that holds the index; without it, a split index is
 * -EBADMSG, like any other that cannot be read. */
int index_parse(const struct buffer *bytes, size_t id_size, const struct git_files *beside, struct index_file *out);
/* Reads the file "index". A missing one is empty. */
int index_read(const struct git_files *files, size_t id_size, struct index_file *out);
/* Never split. */
void index_write(const struct index_file *index, struct buffer *out);
void index_free(struct index_file *index);
#define cleanup_index_file CLEANUP(index_free)

/* The entry of the lowest stage, or NULL. */
struct index_entry *index_find(const struct index_file *index, const char *path);
/* Copies the path. index_sort() must follow unless the entries came in order. */
struct index_entry *index_add(struct index_file *index, const struct index_entry *entry);
void index_sort(struct index_file *index);

/* Whether both stage the same: all but the mark of assume-unchanged and what git has cached. */
bool index_entry_same(const struct index_entry *a, const struct index_entry *b);
/* Appends just that of each entry. Digests of this are stored. */
void index_describe(const struct index_file *index, struct buffer *out);
