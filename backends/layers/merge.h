/* Merges the host's and the workspace's edits to one text file. Runs as the caller. */
#pragma once

#include "backends/layers/tree.h"

/* False for a file that is unreadable, too large to merge, or no text. */
bool merge_read_text(int root_fd, const char *path, const struct node *node, bool owned, struct buffer *out);

/* Merges the item's staged text with `theirs`, from its saved base. False if the edits meet. */
bool merge_item(const struct item *item, const struct buffer *theirs, struct buffer *out);

/* Whether `text` already has the edits that led from `before` to `after`. */
bool merge_is_contained(const struct buffer *before, const struct buffer *after, const struct buffer *text);

/* Whether the item's file was given conflict markers, and still has some. */
bool merge_is_unresolved(const struct item *item);
