/* The lines that a patch adds and removes in each file, as `git diff --stat` shows them. */
#pragma once

#include "client/sbxctl/changes/patch.h"

struct file_stat {
    char *path;
    char *old_path; /* of a rename */
    int64_t insertions;
    int64_t deletions;
    bool is_binary;
};

/* Zero-initialised is empty. */
struct patch_stat {
    struct file_stat *items;
    size_t count;
    size_t capacity;
    struct patch_reader reader;
};

/* Counts whole lines of a patch. `context` is the patch_stat. */
void patch_stat_take(void *context, const char *data, size_t size);
void patch_stat_print(const struct patch_stat *counts);
/* Sets `files`. */
void patch_stat_to_json(const struct patch_stat *counts, struct json_object *result);
void patch_stat_free(struct patch_stat *counts);
