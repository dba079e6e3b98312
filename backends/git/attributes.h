/* What a work tree's ".gitattributes" files say. Runs as the caller. */
#pragma once

#include "backends/git/files.h"

/* Whether git stores the file otherwise than by its line ends: through a filter, in another encoding, or without its
 * "$Id$". Errs towards yes, as no line is taken to unset that. Macros are not expanded. */
bool git_attributes_convert(const struct git_files *work_tree, const char *path);
