/* The system calls that Landlock does not cover, by family. Each family adds its rules to the filter, and answers the
 * calls that those rules hold for init. */
#pragma once

#include <seccomp.h>

#include "backends/confine/landlock/broker.h"

#define LANDLOCK_ABI_REFER 2
#define LANDLOCK_ABI_TRUNCATE 3
#define LANDLOCK_ABI_SCOPES 6
#define LANDLOCK_ABI_UNIX_SOCKETS 9

struct filter {
    scmp_filter_ctx context;
    const struct plan *plan;
    int abi;
    int result; /* the first failure */
};

/* With any number of SCMP_A0(...) conditions, all of which must hold. */
#define filter_rule(filter, action, call, ...) \
    filter_rule_array(filter, action, call, (const struct scmp_arg_cmp[]){{0}, ##__VA_ARGS__} + 1, \
                      ARRAY_SIZE(((const struct scmp_arg_cmp[]){{0}, ##__VA_ARGS__})) - 1)
void filter_rule_array(struct filter *filter, uint32_t action, int call, const struct scmp_arg_cmp *conditions,
                       size_t count);

/* The kernel reads only the low half of an int argument, so a refusal must ignore the high half too. */
#define ARG_IS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint32_t)(value))
#define ARG_HAS(index, mask, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, mask, value)

void metadata_calls_add_rules(struct filter *filter);
call_handler metadata_calls_answer;
void process_calls_add_rules(struct filter *filter);
call_handler process_calls_answer;
void shm_calls_add_rules(struct filter *filter);
call_handler shm_calls_answer;
void socket_calls_add_rules(struct filter *filter);
call_handler socket_calls_answer;

/* In the command's process. Returns the listener. */
int calls_install_filter(const struct plan *plan, int abi, struct error *err);
