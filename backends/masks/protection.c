#include "backends/masks/protection.h"

#include <string.h>
#include <sys/stat.h>

#include "backends/masks/mask_rules.h"
#include "protocol/base/alloc.h"
#include "protocol/policy/glob.h"

struct protection {
    struct mask_rules *rules;
    struct glob_list *ways; /* the patterns that spell out the directories above what they protect */
};

/* Adds the part of a pattern that lies at a fixed depth. "*.lock" has none: it can match beneath any directory, and
 * must not hold back every link. */
static void add_way(struct strv *ways, const char *pattern)
{
    const char *slash = strchr(pattern, '/');
    const char *stars = strstr(pattern, "**");
    if (slash && slash[1] && !(stars && stars < slash))
        strv_take(ways, stars ? xasprintf("%.*s*", (int)(stars - pattern), pattern) : xstrdup(pattern));
}

int protection_new(const struct policy *policy, struct protection **ret, struct error *err)
{
    cleanup_strv struct strv ways = {0};
    bool protects = policy->protect.count > 0;
    STRV_EACH (pattern, &policy->protect)
        add_way(&ways, pattern);
    for (size_t i = 0; i < policy->mask_count; i++) {
        if (policy->masks[i].mode == MASK_READONLY) {
            protects = true;
            add_way(&ways, policy->masks[i].pattern);
        }
    }
    *ret = NULL;
    if (!protects)
        return 0;

    /* A preset only conceals, and its many patterns would be tried on every path. */
    struct policy without_preset = *policy;
    without_preset.preset = PRESET_NONE;
    struct protection *protection = xcalloc(1, sizeof(*protection));
    int r = mask_rules_new(&without_preset, &(struct strv){0}, &protection->rules, err);
    if (r == 0)
        r = glob_list_new(&ways, &protection->ways, err);
    if (r < 0)
        protection_free(TAKE_PTR(protection));
    *ret = protection;
    return r;
}

bool protection_covers(const struct protection *protection, const char *path, mode_t type)
{
    if (!protection)
        return false;
    if (mask_rules_judge_path(protection->rules, path, S_ISDIR(type)).readonly)
        return true;
    /* A link can stand for a directory, and so decide what the protected names in that directory hold. */
    return S_ISLNK(type) && (mask_rules_judge_path(protection->rules, path, true).readonly ||
                             glob_list_reaches_beneath(protection->ways, path));
}

void protection_free(struct protection *protection)
{
    if (!protection)
        return;
    mask_rules_free(protection->rules);
    glob_list_free(protection->ways);
    free(protection);
}
