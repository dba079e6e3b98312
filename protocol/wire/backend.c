#include "protocol/wire/backend.h"

#include <stddef.h>

const char *const backend_names[] = {"auto", "native", "bwrap",   "landlock", "container",
                                     "host", "macos",  "windows", NULL};

const struct backend_traits backend_traits[BACKEND_COUNT] = {
    [BACKEND_NATIVE] = {.confines = true, .init_mounts = true, .can_share_processes = true},
    [BACKEND_BWRAP] = {.confines = true},
    [BACKEND_LANDLOCK] = {.confines = true, .works_in_place = true},
    [BACKEND_CONTAINER] = {.confines = true, .uses_image = true},
    [BACKEND_HOST] = {.works_in_place = true, .can_share_processes = true},
};
