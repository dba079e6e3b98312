/* Caches that tools rebuild by themselves are nobody's work, so running the code on both sides blocks no apply. */
#include "backends/layers/apply/plan.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static const struct {
    const char *directory;
    const char *extension; /* of the files that count; NULL for all */
} caches[] = {{"__pycache__", ".pyc"}, {".pytest_cache"}, {".mypy_cache"}, {".ruff_cache"}};

/* Where the name of the cache's directory begins in the action's path, or NULL. */
static const char *find_cache(const struct action *action)
{
    const char *path = action->item.path;
    bool is_directory = S_ISDIR(action->host.mode) || S_ISDIR(action->wanted.mode);
    for (const char *rest = path; rest; rest = path_after_first(rest))
        for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
            if (path_is_within(rest, caches[i].directory) &&
                (is_directory || !caches[i].extension || string_equal(strrchr(path, '.'), caches[i].extension)))
                return rest;
    return NULL;
}

/* The host may have removed the cache, but nothing above it, and has put no link or file in its place. */
static bool has_its_place(const struct tree *tree, const char *path, const char *cache)
{
    const char *name;
    cleanup_free char *directory = xmemdup(path, (size_t)(cache - path) + strcspn(cache, "/"));
    cleanup_fd int above_fd = open_parent_beneath(tree->host_fd, directory, &name);
    cleanup_fd int parent_fd = open_parent_beneath(tree->host_fd, path, &name);
    return above_fd >= 0 && (parent_fd >= 0 || parent_fd == -ENOENT);
}

void plan_excuse_caches(struct plan_of_tree *plan)
{
    for (struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
        const char *cache = action->conflict && !action->in_database ? find_cache(action) : NULL;
        bool changes_kind = node_exists(&action->host) && node_exists(&action->wanted) &&
                            !node_same_type(&action->host, &action->wanted);
        if (!cache || changes_kind || !has_its_place(plan->tree, action->item.path, cache))
            continue;
        action->conflict = NULL;
        action->skipped |= node_exists(&action->host) && !action->inside && !action_removes_directory(action);
    }
}
