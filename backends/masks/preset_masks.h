/* The globs that each preset masks in a source. */
#pragma once

#include "backends/masks/secret_content.h"
#include "protocol/policy/policy.h"

struct preset_masks {
    struct strv files;        /* never applied to a directory: a virtual environment may be called .env */
    enum content_test *tests; /* one for each of `files` */
    struct strv directories;
};

void preset_masks_get(enum policy_preset preset, struct preset_masks *out);
void preset_masks_free(struct preset_masks *masks);
