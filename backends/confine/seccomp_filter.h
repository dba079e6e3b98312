/* The system calls that a command may make, as two filters. The allow-list is long and slow to load, and leaves in
 * what building a sandbox takes, so that it can be inherited; the seal is short and takes those calls away. Compiling
 * takes milliseconds, so the launcher does it once. A backend that needs more installs a filter of its own. */
#pragma once

#include <seccomp.h>

#include "backends/confine/sandbox.h"

/* Does nothing the second time. seccomp_filter_install() calls it. */
int seccomp_filter_compile(struct error *err);
/* Sets no-new-privs and installs the allow-list alone, ahead of seccomp_filter_install(). */
int seccomp_filter_preload(struct error *err);
/* In the command's process: sets no-new-privs and installs both filters. With `notifies`, the calls that init mends or
 * names as refused wait for it, if the kernel has a listener to give. Returns 0 without a filter where the kernel has
 * no seccomp: the evidence tells. */
int seccomp_filter_install(const struct sandbox *sandbox, bool notifies, struct error *err);

enum refused_as {
    REFUSED_NEVER,
    REFUSED_UNLESS_NESTED,
    REFUSED_ALWAYS,
};

/* What it means that the seal holds a call of this number. After seccomp_filter_compile(). */
enum refused_as seccomp_call_refusal(int number);

/* A filter that is being written. It remembers its first failure, for filter_finish() to return. */
struct filter {
    scmp_filter_ctx context;
    int result;
    /* Which of the rules that it is given it takes. libseccomp lets a wide rule replace a narrow one, whatever their
     * actions; between two filters, the kernel lets a refusal win. */
    enum filter_part {
        FILTER_WHOLE,
        FILTER_REFUSALS,
        FILTER_HOLDS
    } part;
};

struct filter filter_begin(uint32_t default_action);
/* With any number of SCMP_A0(...) conditions, all of which must hold. */
#define filter_rule(filter, action, call, ...) \
    filter_rule_array(filter, action, call, (const struct scmp_arg_cmp[]){{0}, ##__VA_ARGS__} + 1, \
                      ARRAY_SIZE(((const struct scmp_arg_cmp[]){{0}, ##__VA_ARGS__})) - 1)
void filter_rule_array(struct filter *filter, uint32_t action, int call, const struct scmp_arg_cmp *conditions,
                       size_t count);
/* Frees the filter, and gives a program that also kills the calls of other architectures. */
int filter_finish(struct filter *filter, struct buffer *out);

/* The kernel reads only the low half of an int argument, so a refusal must ignore the high half too. */
#define ARG_IS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint32_t)(value))
#define ARG_HAS(index, mask, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, mask, value)

/* Installs a program that holds no call. */
int seccomp_filter_load(const struct buffer *program);
/* Installs a program, and returns the listener for the calls that it holds. A process can have only one. */
int seccomp_filter_listen(const struct buffer *program);
