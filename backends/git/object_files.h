/* Judges the files beneath a git directory's "objects". Git checks few of the objects that it reads against their
 * names, so one new file could give any commit other content. `path` is relative to the git directory. */
#pragma once

#include "backends/git/objects.h"

/* -EBADMSG if git would take from the file an object that is not what its name says, or could not read one. -ETIME and
 * -EFBIG leave that open. The files of one pack are judged together. */
int object_file_check(struct object_store *store, const struct git_files *files, const char *path);
/* Whether `store` has every object that the file holds, or helps to find. */
bool object_file_is_needless(struct object_store *store, const struct git_files *files, const char *path);
