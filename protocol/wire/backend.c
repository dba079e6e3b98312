#include "protocol/wire/backend.h"

#include <stddef.h>

const char *const backend_names[] = {"auto", "native", "bwrap",   "landlock", "container",
                                     "host", "macos",  "windows", NULL};

const struct backend_traits backend_traits[BACKEND_COUNT] = {
    [BACKEND_NATIVE] = {.rank = 1,
                        .needs = MECHANISM_BIT(MECHANISM_NAMESPACES),
                        .overlay_needs = MECHANISM_BIT(MECHANISM_OVERLAY),
                        .confines = true,
                        .init_mounts = true,
                        .can_share_processes = true},
    [BACKEND_BWRAP] = {.rank = 2,
                       .needs = MECHANISM_BIT(MECHANISM_BWRAP),
                       .overlay_needs = MECHANISM_BIT(MECHANISM_BWRAP_OVERLAY),
                       .confines = true},
    [BACKEND_CONTAINER] = {.rank = 3,
                           .needs = MECHANISM_BIT(MECHANISM_CONTAINER_ENGINE),
                           .confines = true,
                           .uses_image = true},
    [BACKEND_LANDLOCK] = {.rank = 4,
                          .needs = MECHANISM_BIT(MECHANISM_LANDLOCK) | MECHANISM_BIT(MECHANISM_SECCOMP),
                          .confines = true,
                          .works_in_place = true},
    [BACKEND_HOST] = {.rank = 5, .works_in_place = true, .can_share_processes = true},
};
