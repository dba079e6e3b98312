#include "backends/masks/mask_rules.h"

#include "backends/masks/backup_names.h"
#include "backends/masks/preset_masks.h"
#include "protocol/base/alloc.h"
#include "protocol/base/record.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

#define GIT_DEEP 3

struct rule_list {
    struct strv patterns;
    enum mask_mode *modes;
    struct glob_list *globs;
};

struct mask_rules {
    struct rule_list locked;
    struct rule_list explicit;
    struct rule_list protect;
    struct glob_list *unmask;
    struct preset_masks preset;
    struct glob_list *preset_files;
    struct glob_list *preset_directories;
};

void mask_rules_key(const struct policy *policy, struct buffer *out)
{
    record_put_int(out, policy->preset);
    record_put_strv(out, &policy->unmask);
    record_put_strv(out, &policy->protect);
    for (size_t i = 0; i < policy->mask_count; i++) {
        record_put_string(out, policy->masks[i].pattern);
        record_put_int(out, policy->masks[i].mode);
        record_put_int(out, policy->masks[i].locked);
    }
}

static void rule_list_add(struct rule_list *list, const char *pattern, enum mask_mode mode)
{
    strv_add(&list->patterns, pattern);
    list->modes = xreallocarray(list->modes, list->patterns.count, sizeof(mode));
    list->modes[list->patterns.count - 1] = mode;
}

/* With no exception to make, "all that is in a directory" becomes the directory, which also keeps new files out. */
static void rule_list_widen(struct rule_list *list)
{
    STRV_EACH (pattern, &list->patterns)
        if (pattern[0] == '!')
            return;
    for (size_t i = 0; i < list->patterns.count; i++) {
        char *pattern = list->patterns.items[i];
        const char *slash = strrchr(pattern, '/');
        if (list->modes[i] != MASK_READONLY || !slash || !slash[1] || slash[1 + strspn(slash + 1, "*")] ||
            pattern + strspn(pattern, "./*") >= slash)
            continue;
        list->patterns.items[i] = xasprintf("/%.*s/", (int)(slash - pattern), pattern);
        free(pattern);
    }
}

static void rule_list_free(struct rule_list *list)
{
    strv_free(&list->patterns);
    free(list->modes);
    glob_list_free(list->globs);
}

int mask_rules_new(const struct policy *policy, const struct strv *hidden, struct mask_rules **ret, struct error *err)
{
    struct mask_rules *rules = xcalloc(1, sizeof(*rules));
    for (size_t i = 0; i < policy->mask_count; i++) {
        const struct mask_rule *rule = &policy->masks[i];
        rule_list_add(rule->locked ? &rules->locked : &rules->explicit, rule->pattern, rule->mode);
    }
    STRV_EACH (path, hidden) {
        cleanup_free char *pattern = glob_for_path(path);
        rule_list_add(&rules->locked, pattern, MASK_HIDE);
    }
    STRV_EACH (pattern, &policy->protect)
        rule_list_add(&rules->protect, pattern, MASK_READONLY);
    rule_list_widen(&rules->locked);
    rule_list_widen(&rules->protect);
    if (policy->unmask.count == 0)
        rule_list_widen(&rules->explicit);
    preset_masks_get(policy->preset, &rules->preset);

    const struct {
        const struct strv *patterns;
        struct glob_list **globs;
    } lists[] = {
        {&rules->locked.patterns, &rules->locked.globs},   {&rules->explicit.patterns, &rules->explicit.globs},
        {&rules->protect.patterns, &rules->protect.globs}, {&policy->unmask, &rules->unmask},
        {&rules->preset.files, &rules->preset_files},      {&rules->preset.directories, &rules->preset_directories},
    };
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        int r = glob_list_new(lists[i].patterns, lists[i].globs, err);
        if (r < 0) {
            mask_rules_free(rules);
            return r;
        }
    }
    *ret = rules;
    return 0;
}

static const char *last_component(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Applies the masks of one origin. Returns the pattern that selects the entry, or NULL. */
static const char *judge_by_list(const struct rule_list *list, enum mask_origin origin, const struct ruling *parent,
                                 const char *path, bool is_directory, struct ruling *ruling)
{
    if (parent->origin == origin) {
        ruling->origin = origin;
        return NULL;
    }
    ssize_t index = glob_list_select(list->globs, path, is_directory);
    if (index < 0)
        return NULL;
    if (list->modes[index] == MASK_READONLY) {
        ruling->readonly = true;
    } else {
        ruling->origin = origin;
        ruling->mode = list->modes[index];
    }
    return list->patterns.items[index];
}

static void judge_by_preset(const struct mask_rules *rules, const struct ruling *parent, const char *path,
                            bool is_directory, struct ruling *ruling)
{
    if (parent->origin == ORIGIN_PRESET) {
        ruling->origin = ORIGIN_PRESET;
        return;
    }
    /* A branch may have any name. */
    if (ruling->git_depth == GIT_DEEP)
        return;
    ssize_t index =
        glob_list_select(is_directory ? rules->preset_directories : rules->preset_files, path, is_directory);
    if (index >= 0) {
        ruling->origin = ORIGIN_PRESET;
        ruling->test = is_directory ? CONTENT_ANY : rules->preset.tests[index];
    }
}

static struct ruling judge_name(const struct mask_rules *rules, const struct ruling *parent, const char *path,
                                bool is_directory)
{
    struct ruling ruling = {
        .mode = MASK_HIDE,
        .readonly = parent->readonly || glob_list_select(rules->protect.globs, path, is_directory) >= 0,
        .unmasked = parent->unmasked || glob_list_select(rules->unmask, path, is_directory) >= 0,
    };
    if (parent->git_depth > 0)
        ruling.git_depth = MIN(parent->git_depth + 1, GIT_DEEP);
    else if (is_directory)
        ruling.git_depth = string_equal(last_component(path), ".git");

    judge_by_list(&rules->locked, ORIGIN_LOCKED, parent, path, is_directory, &ruling);
    if (ruling.origin != ORIGIN_NONE || ruling.unmasked)
        return ruling;

    /* A read-only mask shows a preset's secret only by naming it: "config/" must not reveal config/.env. */
    const char *pattern = judge_by_list(&rules->explicit, ORIGIN_EXPLICIT, parent, path, is_directory, &ruling);
    if (ruling.origin == ORIGIN_NONE && !(pattern && string_equal(last_component(pattern), last_component(path))))
        judge_by_preset(rules, parent, path, is_directory, &ruling);
    return ruling;
}

static bool is_concealed_by_name(const struct ruling *ruling)
{
    return ruling->origin != ORIGIN_NONE && ruling->test == CONTENT_ANY;
}

/* A backup is concealed as its original would be. */
struct ruling mask_rules_judge(const struct mask_rules *rules, const struct ruling *parent, const char *path,
                               bool is_directory)
{
    struct ruling ruling = judge_name(rules, parent, path, is_directory);
    cleanup_strv struct strv originals = {0};
    if (!is_concealed_by_name(&ruling))
        backup_originals(path, &originals);
    STRV_EACH (original, &originals) {
        struct ruling other = judge_name(rules, parent, original, is_directory);
        if (other.origin == ORIGIN_NONE || (ruling.unmasked && other.origin != ORIGIN_LOCKED) ||
            (ruling.origin != ORIGIN_NONE && !is_concealed_by_name(&other)))
            continue;
        ruling.origin = other.origin;
        ruling.mode = other.mode;
        /* Git needs its configuration, but no copy of it. */
        ruling.test = other.test == CONTENT_GIT_LOGIN ? CONTENT_SETTINGS : other.test;
    }
    return ruling;
}

struct ruling mask_rules_judge_path(const struct mask_rules *rules, const char *path, bool is_directory)
{
    struct ruling ruling = {0};
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        cleanup_free char *directory = xmemdup(path, (size_t)(slash - path));
        ruling = mask_rules_judge(rules, &ruling, directory, true);
    }
    return mask_rules_judge(rules, &ruling, path, is_directory);
}

bool mask_rules_descend(const struct mask_rules *rules, const struct ruling *ruling, const char *path)
{
    if (ruling->origin != ORIGIN_NONE || (rules->preset.files.count > 0 && ruling->git_depth <= 1))
        return true;
    /* Wherever something is concealed, a hard link to it may lie in any other directory. */
    if (ruling->git_depth == 0 && rules->locked.patterns.count + rules->explicit.patterns.count > 0)
        return true;
    return glob_list_reaches_beneath(rules->locked.globs, path) ||
           glob_list_reaches_beneath(rules->explicit.globs, path) ||
           glob_list_reaches_beneath(rules->protect.globs, path);
}

void mask_rules_free(struct mask_rules *rules)
{
    if (!rules)
        return;
    rule_list_free(&rules->locked);
    rule_list_free(&rules->explicit);
    rule_list_free(&rules->protect);
    glob_list_free(rules->unmask);
    preset_masks_free(&rules->preset);
    glob_list_free(rules->preset_files);
    glob_list_free(rules->preset_directories);
    free(rules);
}
