/* What a policy's globs say of one entry of a source, going by its path alone. Pure. */
#pragma once

#include "backends/masks/secret_content.h"
#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/policy/policy.h"

/* Which kind of rule conceals an entry, from the weakest to the strongest. */
enum mask_origin {
    ORIGIN_NONE,
    ORIGIN_PRESET,
    ORIGIN_EXPLICIT,
    ORIGIN_LOCKED,
};

/* Zero-initialised, it is the ruling on the source's root. */
struct ruling {
    enum mask_origin origin;
    enum mask_mode mode;    /* with an origin; never MASK_READONLY */
    enum content_test test; /* with ORIGIN_PRESET */
    bool readonly;
    bool unmasked;
    bool is_dependency; /* an installed package, or in one: see dependencies.h */
    uint8_t git_depth;  /* 1 for a directory named .git, 2 for what is in it, 3 for all that is deeper */
};

struct mask_rules;

/* Appends all of the policy that the rules depend on. */
void mask_rules_key(const struct policy *policy, struct buffer *out);
/* `hidden` has more paths, relative to the source, that nothing may reveal. */
int mask_rules_new(const struct policy *policy, const struct strv *hidden, struct mask_rules **ret, struct error *err);
struct ruling mask_rules_judge(const struct mask_rules *rules, const struct ruling *parent, const char *path,
                               bool is_directory);
/* The same, judging each directory above `path` first. */
struct ruling mask_rules_judge_path(const struct mask_rules *rules, const char *path, bool is_directory);
/* Whether a walk has any reason to enter the directory. */
bool mask_rules_descend(const struct mask_rules *rules, const struct ruling *ruling, const char *path);
void mask_rules_free(struct mask_rules *rules);
