/* What a search (search.h) makes of one entry of a directory. Runs as the caller. */
#pragma once

#include "backends/masks/mask_rules.h"

#define LIMIT_SETTINGS_BYTES (256L * 1024) /* a bigger file is taken for data, and is not read */

struct search_rules {
    struct mask_rules *masks;
    struct glob_list *packages;
    struct glob_list *secret_settings;
    char *home; /* may be NULL */
    bool finds_secrets;
};

enum search_verdict {
    SEARCH_IGNORE,
    SEARCH_ENTER,
    SEARCH_READ, /* the content decides: see search_file_is_secret() */
    SEARCH_SECRET,
    SEARCH_CHANNEL,
    SEARCH_LINK, /* among the settings */
};

void search_rules_init(struct search_rules *rules, enum policy_preset preset, const char *home);
void search_rules_free(struct search_rules *rules);

/* Whether `path` lies in a dot-entry of `home`, which may be NULL. */
bool path_is_in_settings(const char *path, const char *home);
/* By the absolute path and the S_IFMT bits alone. `parent` is the ruling on the directory that holds it. */
enum search_verdict search_rules_judge(const struct search_rules *rules, const struct ruling *parent, const char *path,
                                       mode_t type, struct ruling *ret);
/* The same for a file or a directory that has been reached from elsewhere. `alias` may be NULL. */
enum search_verdict search_rules_judge_root(const struct search_rules *rules, const char *path, const char *alias,
                                            mode_t type, struct ruling *ret);
/* For SEARCH_READ, on a file that was judged by `path`. */
bool search_file_is_secret(const struct ruling *ruling, const char *path, int dir_fd, const char *name, off_t size);
