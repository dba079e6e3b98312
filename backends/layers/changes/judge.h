/* Says of each change whether it is sensitive, and whether it is ignored. All that decides this is read from the host's
 * copy of the source, so a command can neither hide a change nor make one look harmless. Runs as the caller. */
#pragma once

#include "backends/git/settings.h"
#include "backends/layers/changes/change_list.h"

/* What makes paths sensitive beyond their names. Zero-initialised is nothing. */
struct sensitivity {
    struct glob_list *globs;
    struct strv led_to; /* further places, as absolute paths */
    const struct tree *tree;
    struct strv places; /* those of them in the tree that was last asked about, relative to it */
};

/* `source` is the tree of that role. `home` may be NULL. Fills `out` unless the list is empty. */
int change_list_judge(struct change_list *list, const struct tree *source, const char *home,
                      const struct strv *sensitive_globs, struct sensitivity *out, struct error *err);

/* For a file of this type. A directory as such runs nothing, so only what it holds is sensitive. */
bool sensitivity_test(struct sensitivity *sensitivity, const struct tree *tree, const char *path, mode_t type);
/* The same, but what an installed package brought along may go with it. */
bool sensitivity_test_deletion(struct sensitivity *sensitivity, const struct tree *tree, const char *path, mode_t type);
void sensitivity_free(struct sensitivity *sensitivity);
#define cleanup_sensitivity CLEANUP(sensitivity_free)

/* For the files of this module: the names that are sensitive at any depth, each with all that lies beneath it. Ends
 * with NULL. */
extern const char *const sensitive_names[];
