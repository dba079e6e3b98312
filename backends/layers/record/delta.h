/* A delta is how one path's entry changed. Pure. */
#pragma once

#include "backends/layers/tree.h"
#include "protocol/base/record.h"

/* A side at which the path had no entry has one that is no change, made of the other's base. */
struct delta {
    const char *path;
    struct entry before;
    struct entry after;
};

/* Either entry may be NULL. */
struct delta delta_of(const char *path, const struct entry *before, const struct entry *after);
/* Both compare the staged sides, as far as that can be done without reading. The first leaves permissions out. */
bool entries_have_same_content(const struct entry *a, const struct entry *b);
bool entries_hold_the_same(const struct entry *a, const struct entry *b);

/* Appends the delta, unless it changes nothing or the path is masked. */
void delta_put(struct buffer *out, const struct tree *tree, const struct delta *delta);
/* Points to the path and to the two entries of the next one, which are not aligned. */
const char *delta_take(struct record *record, const char **ret_entries);
