/* The daemon's command line, with the defaults for root and for anybody else filled in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "protocol/base/error.h"

struct options {
    char *socket_path;
    mode_t socket_mode;
    char *state_dir;
    char *config_path;
    bool config_is_optional; /* it is the default one, which need not exist */
    int64_t idle_exit_ms;    /* 0: never */
};

/* Returns 1 when it has printed the help or the version, and there is nothing left to do. */
int daemon_options_parse(int argc, char **argv, struct options *out, struct error *err);
