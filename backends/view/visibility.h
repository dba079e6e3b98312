/* Which parts of the host a sandbox shows. Every backend builds its file system from these lists, and
 * policy.check_path answers from them, so that the two cannot disagree. Nothing here touches a file.
 *
 * From the weakest rule to the strongest:
 *   1. system directories are read-only, and /tmp, /var/tmp, /dev/shm and /run are private;
 *   2. the home directory is private, and with HOME_OVERLAY shows the entries that home_entry_is_visible() accepts;
 *   3. `read` paths are read-only and `write` paths are the host's own; where they nest, the deeper one counts;
 *   4. the source is staged, whatever lies above it;
 *   5. hidden_paths_list() and the daemon's own files do not exist, or cannot be opened. */
#pragma once

#include "protocol/policy/policy.h"

/* The same under every preset; those that exist are shown, links as links. Each list ends with NULL. */
extern const char *const system_directories[];
/* Absolute; what a root caller could read in the system directories. */
extern const char *const system_secrets[];
/* Relative to the home directory; files or directories, at any depth. */
extern const char *const home_credential_stores[];

/* The stores that begin with `prefix` are also looked for in the directory that `variable` names. */
struct relocation {
    const char *variable;
    const char *prefix;
};
/* Ends with an empty entry. */
extern const struct relocation home_relocations[];
/* Whether its value decides what a sandbox shows. */
bool variable_shapes_sandbox(const char *name);

/* Whether HOME_OVERLAY shows the entry `name` of `home`: a dot-entry that is no credential store, or an entry that
 * holds a directory of `search_path` (the command's PATH, or NULL). Stores deeper in a visible entry stay hidden. */
bool home_entry_is_visible(const char *home, const char *name, const char *search_path);

/* Whether a `read` or `write` path names `secret` itself, which lifts the built-in rule that hides it. A path above
 * the secret lifts nothing; one beneath it shows only that path. All three are absolute. */
bool secret_is_granted(const char *secret, const struct strv *read, const struct strv *write);

/* Appends, as absolute paths, all that must be hidden if it exists: system secrets and credential stores that are not
 * granted, then `hide`. `home` may be NULL. */
void hidden_paths_list(const char *home, const struct strv *read, const struct strv *write, const struct strv *hide,
                       struct strv *out);

/* Appends a policy's `paths` with "~" replaced by `home`. With no home, such paths are left out. */
void policy_paths_expand(const struct strv *paths, const char *home, struct strv *out);
/* The same in place, for `read`, `write` and `hide`. The hash stays that of the policy as it was given. */
void policy_expand_home(struct policy *policy, const char *home);
