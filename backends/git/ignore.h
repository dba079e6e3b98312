/* Which paths of a source the host's ignore rules match: its ".gitignore" files, those of a repository above it,
 * "info/exclude" and the user's excludes file. libgit2 is not asked, as it would follow links and wait on pipes. Runs
 * as the caller. */
#pragma once

#include "backends/git/settings.h"

struct git_ignore;

struct git_ignore *git_ignore_new(const char *source, const struct git_settings *settings);
/* `path` is relative to the source. Sorted paths are the cheapest, as only the rules above the last one are kept. */
bool git_ignore_matches(struct git_ignore *ignore, const char *path, bool is_directory);
void git_ignore_free(struct git_ignore **pointer);
#define cleanup_git_ignore CLEANUP(git_ignore_free)
