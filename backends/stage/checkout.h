/* Keeps git's HEAD, its branch and the index of a workspace consistent while the host's show through an overlay. If one
 * followed the host and another did not, the next commit inside would undo the host's, or repeat it.
 *
 * While the workspace has moved neither HEAD nor its branch, it follows the host, whose index is merged into its own.
 * Once it has, it retains all three as they are, until that move is applied or discarded. Runs as the caller. */
#pragma once

#include "backends/stage/stage.h"

/* How the tree's layers can be changed at this moment. Embed it as the first member. */
struct checkout_writer {
    /* Puts a file or a directory, `entry->staged`, where the workspace has none or has a file. */
    int (*put)(struct checkout_writer *writer, const char *path, const struct entry *entry,
               const struct buffer *content);
    struct tree *tree;
};

/* Each returns 1 if it has put anything, and a negative errno if something is left for another try. */
int checkout_retain(const struct stage *stage, struct checkout_writer *writer);
/* Also adds the paths that must leave the layers, sorted. */
int checkout_follow(const struct stage *stage, struct checkout_writer *writer, struct strv *out_dropped);

/* The same two for layers that no command can reach. */
int checkout_retain_unmounted(struct stage *stage, struct error *err);
int checkout_follow_unmounted(struct stage *stage, struct error *err);
