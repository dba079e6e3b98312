/* A resolved policy: a preset, the caller's object and the administrator's ceiling, folded into plain data.
 * protocol/policy/json turns JSON into this and back. */
#pragma once

#include <stdint.h>

#include "protocol/base/strv.h"

#define POLICY_HASH_CHARS 64
#define NO_LIMIT 0

#define LIMIT_POLICY_LIST 10000 /* globs or hosts in one list */
#define LIMIT_POLICY_PATHS 256  /* in one list of paths: each may cost a mount */
#define LIMIT_POLICY_PORTS 64
#define LIMIT_POLICY_ITEM_BYTES 4095
#define LIMIT_POLICY_BYTES (1024L * 1024) /* of all its strings together */

enum dimension {
    DIMENSION_FILESYSTEM,
    DIMENSION_PROCESS,
    DIMENSION_NETWORK,
    DIMENSION_ENVIRONMENT,
    DIMENSION_RESOURCES,
    DIMENSION_COUNT,
};

enum requirement {
    REQUIRE_OFF,
    REQUIRE_PREFERRED,
    REQUIRE_REQUIRED,
};

enum home_mode {
    HOME_OVERLAY,
    HOME_EMPTY,
    HOME_TOOLS, /* between the two in what it shows; last, because the numbers are hashed */
};

enum network_mode {
    NETWORK_NONE,
    NETWORK_ALLOWLIST,
    NETWORK_HOST,
};

enum mask_mode {
    MASK_HIDE,
    MASK_EMPTY,
    MASK_PLACEHOLDER,
    MASK_READONLY,
};

enum policy_preset {
    PRESET_AGENT,
    PRESET_SUPPLY_CHAIN,
    PRESET_STRICT,
    PRESET_NONE,
};

/* The public names, indexed by the enums; each list ends with NULL. */
extern const char *const dimension_names[];
extern const char *const requirement_names[];
extern const char *const network_mode_names[];
extern const char *const mask_mode_names[];
extern const char *const home_mode_names[];
extern const char *const preset_names[];

struct mask_rule {
    char *pattern;
    enum mask_mode mode;
    bool locked; /* `unmask` does not lift it; the ceiling's masks are locked */
};

/* NO_LIMIT where the policy sets none. */
struct resource_limits {
    int64_t memory_bytes;
    int64_t processes;
    int64_t cpu_ms;
    int64_t layer_bytes;
};

struct policy {
    enum policy_preset preset;
    enum requirement require[DIMENSION_COUNT];

    /* Absolute, or beginning with "~/". */
    struct strv read;
    struct strv write;
    struct strv hide;
    struct strv devices; /* beneath /dev */
    /* Globs in the source. */
    struct strv protect;
    struct strv sensitive;
    enum home_mode home;

    struct mask_rule *masks;
    size_t mask_count;
    struct strv unmask;

    enum network_mode network;
    struct strv network_allow;
    uint16_t publish[LIMIT_POLICY_PORTS];
    size_t publish_count;

    bool nested;    /* the command may build sandboxes of its own */
    bool ssh_agent; /* it may have the caller's agent sign */

    struct strv env_allow;
    struct strv commands_allow;
    struct strv commands_deny;
    bool node_permissions;
    struct resource_limits limits;
    char *container_image;

    char hash[POLICY_HASH_CHARS + 1];
    char *text; /* the whole of it as JSON, on one line */
};

bool home_mode_shows_more(enum home_mode mode, enum home_mode than);

/* Copies the pattern. */
void policy_add_mask(struct policy *policy, const struct mask_rule *rule);
struct policy policy_copy(const struct policy *policy);
void policy_free(struct policy *policy);

#define cleanup_policy CLEANUP(policy_free)
