/* The file that says which layers make up a workspace and its checkpoints. Replacing it is the one step in which a
 * workspace changes shape, so a crash leaves it old or new. */
#pragma once

#include "backends/layers/tree.h"

#define LIMIT_CHECKPOINTS 1000

#define STATE_FILE "state"

struct checkpoint {
    char *name;
    int64_t created_at;
    struct strv layers[TREE_ROLE_COUNT];
};

struct state {
    bool shared;     /* has been forked or is a fork, so other workspaces may use its frozen layers */
    char *git_dir;   /* the path of TREE_GIT_DIR, or NULL */
    char *git_index; /* the worktree's index within it */
    struct strv layers[TREE_ROLE_COUNT];
    struct checkpoint *checkpoints;
    size_t checkpoint_count;
    char *apply; /* in a state that is waiting for an apply to succeed, that apply */
};

/* -ENOENT if it is missing, -EBADMSG if it is damaged. */
int state_read(int dir_fd, const char *name, struct state *out, struct error *err);
int state_write(const struct state *state, int dir_fd, const char *name, bool durable, struct error *err);
struct checkpoint *state_find_checkpoint(const struct state *state, const char *name);
struct checkpoint *state_add_checkpoint(struct state *state);
/* Adds the names of all the layers in use. */
void state_list_layers(const struct state *state, struct strv *names);
void checkpoint_free(struct checkpoint *checkpoint);
void state_free(struct state *state);
#define cleanup_state CLEANUP(state_free)
