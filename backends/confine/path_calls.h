/* The system calls that name a path, which a filter holds so that init can tell what the sandbox has kept from the
 * command (daemon/init/refusals/refused_paths.h). Init lets each go on unchanged, so this guards nothing. */
#pragma once

#include "backends/confine/seccomp_filter.h"
#include "protocol/wire/refusal.h"

struct path_call {
    int dir_fd;
    uint64_t path; /* its address in the command's memory */
    enum refusal_kind kind;
    bool follows_link;
};

/* Holds the calls that make or rewrite a file or a directory by its path, and with `is_traced` all of them. */
void path_calls_add_rules(struct filter *filter, bool is_traced);
/* False for a call that is not one of them. */
bool path_call_decode(const struct seccomp_data *data, struct path_call *ret);
