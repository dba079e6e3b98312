/* What a path means to git, going by its name alone. `inner` is a path inside a git directory, such as
 * "refs/heads/main"; wherever it is NULL, which stands for a path outside one, the answer is no. Pure. */
#pragma once

#include <stdbool.h>

#define GIT_DIR_NAME ".git"
#define GIT_INDEX_PATH GIT_DIR_NAME "/index"
#define MULTI_PACK_INDEX "objects/pack/multi-pack-index"
#define GIT_LINK_PREFIX "gitdir: " /* begins a file of that name, which says where the directory is */

/* The part of a work tree's `path` that is inside a git directory ("" for that directory itself), or NULL. */
const char *git_inner_path(const char *path);

bool git_is_index(const char *inner);
bool git_is_lock(const char *inner);
/* An object, whose name stands for its content, or a directory of those. */
bool git_is_object(const char *inner);
/* What belongs to one checkout and not to the repository: HEAD, the index, a merge or rebase in progress. */
bool git_is_checkout_state(const char *inner);
/* A merge, rebase or cherry-pick in progress, which git acts on at the next commit or "--continue". */
bool git_is_unfinished(const char *inner);
/* The other half of a split index. Like an object, it is named after its content. */
bool git_is_shared_index(const char *inner);
/* A commit graph or a multi-pack index, which git believes in place of the objects. */
bool git_is_object_guide(const char *inner);
/* Where a git directory keeps its refs and their logs, in either format. */
bool git_is_ref_storage(const char *inner);
/* That or an index, in the directory of a submodule or a linked worktree too: what is merged by its meaning. */
bool git_is_state(const char *inner);
/* Git's notes to itself, and what it derives from objects and refs. No work is lost with them. */
bool git_is_expendable(const char *inner);
/* A file that may name objects and so keep them reachable, or a directory that may hold such files. */
bool git_may_name_commits(const char *inner, bool is_directory);

/* Where "objects/..." begins in `inner`: at its top, or at the top of a submodule's part. Else NULL. */
const char *git_find_objects(const char *inner);

/* The next three ignore case, as some file systems do. */
/* Whether `inner`, directly in a git directory, is configuration, a hook, a rebase's list of commands, or a file
 * that gives commits other content or parents. */
bool git_is_command_place(const char *inner);
/* The same, in the directories of submodules and linked worktrees too. A sample hook is never run. */
bool git_can_run_commands(const char *inner);
bool git_is_sample(const char *path);
/* Ends with NULL. */
extern const char *const git_hook_names[];
