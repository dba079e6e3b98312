#include "backends/masks/lifting.h"

#include <sys/stat.h>

#include "backends/masks/mask_rules.h"
#include "backends/masks/protection.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

static bool protects(const struct policy *policy, const char *path, mode_t type)
{
    struct protection *protection = NULL;
    bool covers = protection_new(policy, &protection, NULL) == 0 && protection_covers(protection, path, type);
    protection_free(protection);
    return covers;
}

/* Whether a mask stays that `unmask` does not lift. */
static bool is_locked(const struct policy *policy, const char *path, mode_t type)
{
    cleanup_policy struct policy locked = {.preset = PRESET_NONE};
    for (size_t i = 0; i < policy->mask_count; i++)
        if (policy->masks[i].locked)
            policy_add_mask(&locked, &policy->masks[i]);
    struct mask_rules *rules = NULL;
    if (mask_rules_new(&locked, &(struct strv){0}, &rules, NULL) < 0)
        return true;
    struct ruling ruling = mask_rules_judge_path(rules, path, S_ISDIR(type));
    mask_rules_free(rules);
    return ruling.origin != ORIGIN_NONE || ruling.readonly;
}

static void add_option(struct strv *options, const char *flag, const char *value)
{
    cleanup_free char *word = text_shell_word(value);
    strv_take(options, xasprintf("%s %s", flag, word));
}

char *mask_lifting_options(const struct policy *policy, const char *path, mode_t type, bool is_concealed)
{
    if (is_locked(policy, path, type))
        return NULL;
    cleanup_strv struct strv options = {0};
    STRV_EACH (glob, &policy->protect) {
        const struct policy alone = {.protect = {.items = (char *[]){glob, NULL}, .count = 1}};
        if (protects(&alone, path, type))
            add_option(&options, "--unprotect", glob);
    }

    struct policy masks_alone = *policy;
    masks_alone.protect = (struct strv){0};
    if (is_concealed || options.count == 0 || protects(&masks_alone, path, type)) {
        cleanup_free char *glob = glob_for_path(path);
        add_option(&options, "--unmask", glob);
    }
    return strv_join(&options, " ");
}
