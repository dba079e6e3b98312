/* A patch from workspace.diff, over all its pages. */
#pragma once

#include "client/sbxctl/cli.h"

struct patch_sink {
    struct buffer held; /* what has come and was not yet taken */
    /* Is given whole lines as they come. Without it, the patch collects in `held`. */
    void (*take)(void *context, const char *data, size_t size);
    void *context;
};

/* Takes ownership of `params`, and gives the last page. */
struct json_object *patch_fetch(struct cli *cli, struct json_object *params, struct patch_sink *sink);
