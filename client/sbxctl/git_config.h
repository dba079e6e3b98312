/* The user's own git configuration: the system's and the global files, and what they include unconditionally. A
 * repository's is never read, and git is not run. */
#pragma once

/* The last value of `key`, such as "core.pager", as a new string; NULL if it has none. */
char *git_config_find(const char *key);
