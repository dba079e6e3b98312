/* The directories of a source that each hold one installed package. What looks like a secret in there is its author's
 * sample, which is published; masking it would keep the package from being removed or reinstalled. So presets mask
 * nothing there. Only paths decide, as a command could make any file that vouched for a directory. */
#pragma once

/* Globs; ends with NULL. */
extern const char *const dependency_directories[];
