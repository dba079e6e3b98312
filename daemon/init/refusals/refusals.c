#include "daemon/init/refusals/refusals.h"

#include <pthread.h>

#include "backends/confine/seccomp_filter.h"
#include "daemon/init/refusals/refused_paths.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct refusals noted;

/* All that is written in a directory which went astray follows it there. */
static bool is_covered(const struct refusal *refusal, const struct refusal *earlier)
{
    if (earlier->went_astray && refusal->went_astray)
        return path_is_within(refusal->target, earlier->target);
    return earlier->kind == refusal->kind && string_equal(earlier->target, refusal->target);
}

void refusals_add(const struct refusal *refusal)
{
    HOLD(&lock);
    if (noted.count == LIMIT_REFUSALS)
        return;
    for (size_t i = 0; i < noted.count; i++)
        if (is_covered(refusal, &noted.items[i]))
            return;
    noted.items = xreallocarray(noted.items, noted.count + 1, sizeof(*refusal));
    struct refusal *copy = &noted.items[noted.count++];
    *copy = *refusal;
    copy->target = xstrdup(refusal->target);
    copy->place = xstrdup(refusal->place ?: "");
}

static struct refusals take_all(void)
{
    HOLD(&lock);
    struct refusals all = noted;
    noted = (struct refusals){0};
    return all;
}

void refusals_clear(void)
{
    struct refusals all = take_all();
    refusals_free(&all);
}

void refusals_send(const struct sandbox *sandbox)
{
    CLEANUP(refusals_free) struct refusals all = take_all();
    cleanup_free struct refusal *borrowed = xcalloc(all.count + 1, sizeof(*borrowed));
    struct refusals standing = {borrowed};
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].kind >= REFUSED_NAMESPACE_CALL || refused_path_stands(sandbox, &all.items[i]))
            borrowed[standing.count++] = all.items[i];
    if (standing.count == 0)
        return;
    cleanup_buffer struct buffer payload = {0};
    pass_refusals(PASS_WRITE(&payload), &standing);
    (void)message_send(sandbox->control_fd, EVENT_REFUSALS, &payload, NULL);
}

long refusals_refuse_call(const struct held_call *held)
{
    int number = held->data.nr;
    cleanup_free char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    bool is_for_nesting = seccomp_call_refusal(number) == REFUSED_UNLESS_NESTED;
    if (name)
        refusals_add(&(struct refusal){name, is_for_nesting ? REFUSED_NAMESPACE_CALL : REFUSED_OTHER_CALL});
    return -EPERM;
}
