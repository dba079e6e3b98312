/* Texts as lines: merging two that were made from a third, and taking some of the hunks between two. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/buffer.h"

/* Texts are merged up to this size. */
#define LIMIT_MERGE_BYTES (8L * 1024 * 1024)

/* Like git, we take a file for binary if it has a NUL early on. */
bool content_is_text(const struct buffer *content);

/* As git does it: false if the edits overlap, or touch. */
bool text_merge(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs, struct buffer *out);
/* False only if they overlap, or add different lines at one place. */
bool text_merge_closely(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs,
                        struct buffer *out);

/* Puts both sides of each conflict between git's markers, which name them "workspace" and "host". */
void text_merge_with_markers(const struct buffer *base, const struct buffer *workspace, const struct buffer *host,
                             struct buffer *out);
bool text_has_markers(const struct buffer *text);
/* Keeps the workspace's side of each. */
void text_drop_markers(const struct buffer *text, struct buffer *out);

/* Makes those hunks of the patch from `old` to `new` whose numbers, from 0, are among `chosen`. Returns how many hunks
 * the patch has, or a negative errno. */
int64_t text_take_hunks(const struct buffer *old, const struct buffer *new, const int64_t *chosen, size_t count,
                        struct buffer *out);
