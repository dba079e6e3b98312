/* A layer is a directory of files, an index that says what each path was and is, and the saved content of bases. The
 * index is sorted and mapped, so a look-up costs the same in a layer of any size. Runs as the caller. */
#pragma once

#include "backends/changes/files.h"
#include "protocol/base/error.h"

#define STORE_FORMAT 1
#define NOT_SAVED (-1)

enum entry_flag {
    ENTRY_BASE_UNKNOWN = 1 << 0, /* the host changed the path while the run that changed it was going on */
    ENTRY_COVERS = 1 << 1,       /* hides all that lower layers hold beneath it; those paths have entries */
    ENTRY_MASKED = 1 << 2,       /* was masked when it was written */
};

/* Stored as it is. */
struct entry {
    struct node staged;
    struct node base;
    uint64_t stamp;   /* names the staged content; 0 when that is the base's, or there is none */
    int64_t since_ns; /* when the run that first changed the path began */
    int64_t saved_at; /* where the base's content starts among the layer's bases, or NOT_SAVED */
    uint32_t path_at;
    uint32_t flags;
};

bool entry_is_change(const struct entry *entry);

/* Where layers live: their files, and their indexes and bases. The two differ for a layer in memory. */
struct shelf {
    int files_fd;
    int records_fd;
};

struct layer {
    char *name;
    struct shelf shelf;
    int files_fd; /* opened on first use, like the next */
    int bases_fd;
    int64_t bases_size;
    struct buffer unwritten_bases; /* the end of the bases; written in large pieces */
    bool damaged;                  /* its index is unreadable, and it looks empty */

    const struct entry *entries;
    size_t count;
    /* Entries that only hide the host's version: the masked ones, and those that are no change and lead to none. */
    const uint32_t *idle;
    size_t idle_count;
    int64_t bytes;
    const char *paths;
    size_t paths_size;

    struct buffer index; /* mapped where its capacity is 0 */
};

/* A layer without an index is empty. */
int layer_open(struct shelf shelf, const char *name, struct layer **ret, struct error *err);
void layer_free(struct layer *layer);
void layer_release(struct layer **layer);
#define cleanup_layer CLEANUP(layer_release)
int layer_remove(struct shelf shelf, const char *name);

const char *layer_path(const struct layer *layer, const struct entry *entry);
const struct entry *layer_find(const struct layer *layer, const char *path);
/* The position of the first entry whose path is not less than `path`. */
size_t layer_seek(const struct layer *layer, const char *path);
/* Borrowed; or a negative errno. */
int layer_files(struct layer *layer);

/* Both return the entry's `saved_at`; without room for it, a base is not saved and cannot be merged. */
int64_t layer_save_base(struct layer *layer, const struct buffer *content);
int64_t layer_adopt_base(struct layer *layer, struct layer *from, const struct entry *entry);
int layer_read_base(struct layer *layer, const struct entry *entry, struct buffer *out);

/* The next index of a layer. Entries come in the order of their paths. */
struct index_draft {
    struct buffer entries;
    struct buffer paths;
};

void index_draft_add(struct index_draft *draft, const char *path, const struct entry *entry);
void index_draft_free(struct index_draft *draft);
#define cleanup_index_draft CLEANUP(index_draft_free)

/* Makes the draft the layer's index in memory, using it up. Returns whether that differs from the last one. */
bool layer_adopt(struct layer *layer, struct index_draft *draft);
int layer_store(struct layer *layer, bool durable, struct error *err);
