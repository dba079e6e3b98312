/* The commits of a repository, read as they are needed, and which of them lie between others. */
#pragma once

#include "backends/git/objects.h"

#define LIMIT_COMMITS_READ 200000
#define LIMIT_SUBJECT_BYTES 200

struct commit {
    struct object_id id;
    int error; /* why it could not be read; the members below are then empty */
    struct object_id tree;
    struct id_list parents; /* none for the oldest commits of a shallow clone */
    int64_t time;
    char *subject;

    /* For commits.c. */
    uint64_t walk;
    bool is_known;
    bool is_queued;
};

struct commit_list {
    struct commit **items;
    size_t count;
    size_t capacity;
};

/* Zero-initialise all but `store`. */
struct commit_graph {
    struct object_store *store;
    struct buffer shallow; /* the text of git's file of that name */
    void *table;           /* a tsearch(3) tree */
    size_t count;
    uint64_t walks;
};

/* The commit, or the one that a tag of this id names. Never NULL. Its `error` is -ENOTSUP for a tree or a blob. */
struct commit *graph_find(struct commit_graph *graph, const struct object_id *id);
/* Lists, the newest first, the commits that `tip` leads to and none of `known` does. Wrong clocks can only make it list
 * too many. Fails with the `error` of a commit that it would list, and beyond the limit with -E2BIG. */
int graph_list(struct commit_graph *graph, const struct object_id *tip, const struct id_list *known,
               struct commit_list *out);
bool graph_is_ancestor(struct commit_graph *graph, const struct object_id *ancestor, const struct object_id *of);
void graph_free(struct commit_graph *graph);
