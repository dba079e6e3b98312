/* What the host's git would take from its configuration for a directory: the system's, the user's and the repository's
 * files, and all that they include. Nothing is run, and no pipe is waited on. Runs as the caller. */
#pragma once

#include "backends/git/refs.h"

#define LIMIT_CONFIG_BYTES (256L * 1024)
#define LIMIT_CONFIG_FILES 64
#define LIMIT_INCLUDE_DEPTH 10 /* as in git */

/* Every path is absolute, is spelled as git would open it, and need not exist. */
struct git_settings {
    char *work_tree;  /* the directory or one above it; NULL outside a repository, like the next */
    char *common_dir; /* the git directory that all worktrees share */
    /* These two also have what an `includeIf` would bring, whatever its condition: a checkout may make it true. */
    struct strv files;
    struct strv hook_directories;
    char *excludes_file; /* NULL for none, and where the repository's own files name one */
    char *user_name;     /* NULL where it is not set, like the next */
    char *user_email;
};

/* `directory` is canonical; `home` may be NULL. What cannot be read or parsed counts as empty. */
void git_settings_read(const char *directory, const char *home, struct git_settings *out);
void git_settings_free(struct git_settings *settings);
#define cleanup_git_settings CLEANUP(git_settings_free)

/* Appends the name and then the value of each setting of one file, in order. Includes are listed and not followed. */
void git_config_list(const char *file, struct strv *out);
/* The path that a setting's value names, or NULL. `home` and `directory`, for a relative one, may be NULL. */
char *git_setting_path(const char *value, const char *home, const char *directory);

/* What the file "config" of a git directory says of its format. */
struct git_format git_format_read(const struct git_files *files);
