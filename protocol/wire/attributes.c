#include "protocol/wire/attributes.h"

static void pass_optional(struct pass pass, struct optional_number *number, int64_t min, int64_t max)
{
    PASS_BOOL(pass, &number->is_set);
    if (number->is_set)
        PASS_RANGE(pass, &number->value, min, max);
}

void pass_attributes(struct pass pass, struct attributes *attributes)
{
    pass_optional(pass, &attributes->umask, 0, UMASK_HIGHEST);
    pass_optional(pass, &attributes->nice, NICE_LOWEST, NICE_HIGHEST);
    for (size_t i = 0; i < RLIMIT_KINDS; i++) {
        pass_optional(pass, &attributes->rlimits[i].soft, 0, RLIMIT_UNLIMITED);
        pass_optional(pass, &attributes->rlimits[i].hard, 0, RLIMIT_UNLIMITED);
    }
    PASS_BOOL(pass, &attributes->merges_stderr);
}
