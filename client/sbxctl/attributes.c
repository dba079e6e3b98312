#include "client/sbxctl/attributes.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include "backends/sys/rlimits.h"

static void set_limit(struct json_object *pair, const char *key, rlim_t value)
{
    if (value == RLIM_INFINITY || value >= INT64_MAX)
        json_set(pair, key, NULL);
    else
        json_set_int(pair, key, (int64_t)value);
}

void attributes_inherit(struct json_object *params)
{
    mode_t mask = umask(0777);
    umask(mask);
    json_set_int(params, "umask", mask);
    json_set_int(params, "nice", getpriority(PRIO_PROCESS, 0));

    struct json_object *rlimits = json_set_object(params, "rlimits");
    for (size_t i = 0; i < RLIMIT_KINDS; i++) {
        struct rlimit limit;
        if (rlimit_kinds[i].resource == RLIMIT_NOT_PASSED || getrlimit(rlimit_kinds[i].resource, &limit) < 0)
            continue;
        struct json_object *pair = json_set_object(rlimits, rlimit_kinds[i].name);
        set_limit(pair, "soft", limit.rlim_cur);
        set_limit(pair, "hard", limit.rlim_max);
    }
}
