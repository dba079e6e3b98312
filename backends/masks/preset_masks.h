/* The globs that each preset masks in a source. */
#pragma once

#include "backends/masks/secret_content.h"

struct preset_group {
    const char *const *patterns; /* ends with NULL */
    enum content_test test;
    bool names_directories; /* or else never one: a virtual environment may be called .env */
    bool is_strict;         /* preset `agent` leaves these alone */
};

/* Ends with a group that has no patterns. */
extern const struct preset_group preset_groups[];
