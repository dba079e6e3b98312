/* A span is the difference between two states of a workspace: what a step did, or what lies between two points. A
 * point is a checkpoint, the state after a step or a run, or another workspace. Runs as the caller. */
#pragma once

#include "backends/layers/changes/change_list.h"
#include "backends/stage/history_content.h"

#define LAST_RUN "last"
#define STEP_PREFIX "s"

struct span_delta {
    struct delta delta; /* comes first, for path_table_find() */
    /* Others may have changed the path between two of the span's steps. Their edit is then made in `before` too, so
     * that it is no part of the span; or, where that fails, the delta is mixed. */
    struct buffer rebased;
    bool is_rebased;
    bool is_mixed;
};

/* Sorted by path. */
struct span_deltas {
    struct span_delta *items;
    size_t count;
    size_t capacity;
};

/* It borrows from the stage, whose layers must stay as they are. Zero-initialised is closed. */
struct span {
    struct tree_contents contents;
    const struct stage *stage;
    struct history history;
    struct span_deltas deltas[TREE_ROLE_COUNT];
    struct tree ends[2][TREE_ROLE_COUNT]; /* the layers of a checkpoint or a workspace at either end */
    struct tree trees[TREE_ROLE_COUNT];   /* see span_list() */
};

void span_open(const struct stage *stage, struct span *out);
/* Leaves it open, for another. */
void span_clear(struct span *span);
void span_close(struct span *span);
#define cleanup_span CLEANUP(span_close)

/* Steps of the history, by their positions there. With a `cursor`, only those among them that have it. */
struct step_range {
    size_t first;
    size_t end;
    int64_t cursor;
};

/* `name` is a step, a run or LAST_RUN. */
int span_find_steps(const struct span *span, const char *name, struct step_range *ret, struct error *err);
void span_set_steps(struct span *span, struct step_range range);

struct point_name {
    const char *name;      /* NULL for the present */
    const char *workspace; /* the id of the one that has that name, or NULL */
};

int span_set_points(struct span *span, struct point_name from, struct point_name to, struct error *err);
/* From the state after these steps to the present, as the entries were, whatever the host did meanwhile. */
void span_set_since(struct span *span, struct step_range range);

/* Reads one side into the empty `out`. Errors are those of content_read(). */
int span_read(const struct span *span, size_t tree, const struct span_delta *delta, bool is_before, size_t limit,
              struct buffer *out);
/* Lists it as if it were pending in `span->trees`. */
void span_list(struct span *span, struct change_list *out);
