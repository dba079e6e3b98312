#include "backends/masks/mask_rules.h"

#include "backends/masks/backup_names.h"
#include "backends/masks/dependencies.h"
#include "backends/masks/preset_masks.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/record.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

#define GIT_DEEP 3

struct effect {
    enum mask_mode mode;
    enum content_test test;
};

struct rule_list {
    struct strv patterns;
    struct effect *effects; /* one for each pattern; UNMASK and DEPENDENCIES have none */
    struct glob_list *globs;
};

enum list {
    LOCKED,
    EXPLICIT,
    PROTECT,
    UNMASK,
    PRESET_FILES,
    PRESET_DIRECTORIES,
    DEPENDENCIES,
    LIST_COUNT,
};

struct mask_rules {
    struct rule_list lists[LIST_COUNT];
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

static void rule_list_add(struct rule_list *list, const char *pattern, enum mask_mode mode, enum content_test test)
{
    strv_add(&list->patterns, pattern);
    list->effects = xreallocarray(list->effects, list->patterns.count, sizeof(struct effect));
    list->effects[list->patterns.count - 1] = (struct effect){mode, test};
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
        if (list->effects[i].mode != MASK_READONLY || !slash || !slash[1] || slash[1 + strspn(slash + 1, "*")] ||
            pattern + strspn(pattern, "./*") >= slash)
            continue;
        list->patterns.items[i] = xasprintf("/%.*s/", (int)(slash - pattern), pattern);
        free(pattern);
    }
}

static void add_preset(struct rule_list *lists, enum policy_preset preset)
{
    for (const struct preset_group *group = preset_groups; preset != PRESET_NONE && group->patterns; group++) {
        if (group->is_strict && preset == PRESET_AGENT)
            continue;
        struct rule_list *list = &lists[group->names_directories ? PRESET_DIRECTORIES : PRESET_FILES];
        for (const char *const *pattern = group->patterns; *pattern; pattern++)
            rule_list_add(list, *pattern, MASK_HIDE, group->test);
    }
    for (const char *const *pattern = dependency_directories; preset != PRESET_NONE && *pattern; pattern++)
        strv_add(&lists[DEPENDENCIES].patterns, *pattern);
}

int mask_rules_new(const struct policy *policy, const struct strv *hidden, struct mask_rules **ret, struct error *err)
{
    struct mask_rules *rules = xcalloc(1, sizeof(*rules));
    struct rule_list *lists = rules->lists;
    for (size_t i = 0; i < policy->mask_count; i++) {
        const struct mask_rule *rule = &policy->masks[i];
        rule_list_add(&lists[rule->locked ? LOCKED : EXPLICIT], rule->pattern, rule->mode, CONTENT_ANY);
    }
    STRV_EACH (path, hidden) {
        cleanup_free char *pattern = glob_for_path(path);
        rule_list_add(&lists[LOCKED], pattern, MASK_HIDE, CONTENT_ANY);
    }
    STRV_EACH (pattern, &policy->protect)
        rule_list_add(&lists[PROTECT], pattern, MASK_READONLY, CONTENT_ANY);
    strv_extend(&lists[UNMASK].patterns, &policy->unmask);
    add_preset(lists, policy->preset);
    rule_list_widen(&lists[LOCKED]);
    rule_list_widen(&lists[PROTECT]);
    if (policy->unmask.count == 0)
        rule_list_widen(&lists[EXPLICIT]);

    for (size_t i = 0; i < LIST_COUNT; i++) {
        int r = glob_list_new(&lists[i].patterns, &lists[i].globs, err);
        if (r < 0) {
            mask_rules_free(rules);
            return r;
        }
    }
    *ret = rules;
    return 0;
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
    if (list->effects[index].mode == MASK_READONLY) {
        ruling->readonly = true;
    } else {
        ruling->origin = origin;
        ruling->mode = list->effects[index].mode;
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
    if (ruling->git_depth == GIT_DEEP || parent->is_dependency)
        return;
    const struct rule_list *list = &rules->lists[is_directory ? PRESET_DIRECTORIES : PRESET_FILES];
    ssize_t index = glob_list_select(list->globs, path, is_directory);
    if (index >= 0) {
        ruling->origin = ORIGIN_PRESET;
        ruling->test = list->effects[index].test;
    }
}

static struct ruling judge_name(const struct mask_rules *rules, const struct ruling *parent, const char *path,
                                bool is_directory)
{
    struct ruling ruling = {
        .mode = MASK_HIDE,
        .readonly = parent->readonly || glob_list_select(rules->lists[PROTECT].globs, path, is_directory) >= 0,
        .unmasked = parent->unmasked || glob_list_select(rules->lists[UNMASK].globs, path, is_directory) >= 0,
        .is_dependency = parent->is_dependency ||
                         (is_directory && glob_list_select(rules->lists[DEPENDENCIES].globs, path, true) >= 0),
    };
    if (parent->git_depth > 0)
        ruling.git_depth = MIN(parent->git_depth + 1, GIT_DEEP);
    else if (is_directory)
        ruling.git_depth = string_equal(path_name(path), ".git");

    judge_by_list(&rules->lists[LOCKED], ORIGIN_LOCKED, parent, path, is_directory, &ruling);
    if (ruling.origin != ORIGIN_NONE || ruling.unmasked)
        return ruling;

    /* A read-only mask shows a preset's secret only by naming it: "config/" must not reveal config/.env. */
    const char *pattern = judge_by_list(&rules->lists[EXPLICIT], ORIGIN_EXPLICIT, parent, path, is_directory, &ruling);
    if (ruling.origin == ORIGIN_NONE && !(pattern && string_equal(path_name(pattern), path_name(path))))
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
    if (ruling->origin != ORIGIN_NONE || (rules->lists[PRESET_FILES].patterns.count > 0 && ruling->git_depth <= 1))
        return true;
    /* Wherever something is concealed, a hard link to it may lie in any other directory. */
    if (ruling->git_depth == 0 && rules->lists[LOCKED].patterns.count + rules->lists[EXPLICIT].patterns.count > 0)
        return true;
    return glob_list_reaches_beneath(rules->lists[LOCKED].globs, path) ||
           glob_list_reaches_beneath(rules->lists[EXPLICIT].globs, path) ||
           glob_list_reaches_beneath(rules->lists[PROTECT].globs, path);
}

void mask_rules_free(struct mask_rules *rules)
{
    if (!rules)
        return;
    for (struct rule_list *list = rules->lists; list < rules->lists + LIST_COUNT; list++) {
        strv_free(&list->patterns);
        free(list->effects);
        glob_list_free(list->globs);
    }
    free(rules);
}
