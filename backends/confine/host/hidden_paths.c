#include "backends/confine/host/hidden_paths.h"

#include "backends/confine/private_files.h"
#include "backends/view/visibility.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

bool any_path_holds(const struct strv *directories, const char *path)
{
    STRV_EACH (directory, directories)
        if (path_is_within(path, directory))
            return true;
    return false;
}

bool paths_lie_within(const struct strv *paths, const char *directory)
{
    STRV_EACH (path, paths)
        if (path_is_within(path, directory))
            return true;
    return false;
}

void paths_add_resolved(struct strv *paths, const char *path)
{
    char *real = realpath(path, NULL);
    if (real)
        strv_take(paths, real);
}

void hidden_paths_collect(const struct plan *plan, struct strv *out)
{
    cleanup_strv struct strv listed = {0};
    hidden_paths_list(plan->home, &plan->read, &plan->write, &plan->hide, &listed);
    strv_extend(&listed, &plan->secret);
    const struct strv *private_files = geteuid() == 0 ? private_files_get() : &(const struct strv){0};
    STRV_EACH (path, private_files)
        if (!secret_is_granted(path, &plan->read, &plan->write))
            strv_add(&listed, path);

    STRV_EACH (path, &listed) {
        cleanup_free char *real = realpath(path, NULL);
        /* A history is often a link to /dev/null. */
        if (real && !path_is_within(real, "/dev"))
            strv_take(out, TAKE_PTR(real));
    }
    strv_sort_unique(out);
}

int hidden_paths_check(const struct sandbox *sandbox, struct error *err)
{
    cleanup_strv struct strv hidden = {0};
    hidden_paths_collect(&sandbox->plan, &hidden);
    for (size_t i = 0; i < sandbox->staging.tree_count; i++) {
        const struct staged_tree *tree = &sandbox->staging.trees[i];
        STRV_EACH (path, &hidden) {
            if (!path_is_within(path, tree->path) || string_equal(path, tree->path))
                continue;
            const struct mask *mask = mask_set_find(&tree->masks, path + strlen(tree->path) + 1);
            if (mask && mask->mode != MASK_READONLY)
                continue;
            error_format_kind(err, ERROR_UNAVAILABLE, "backend %s cannot hide %s, which lies in the source",
                              backend_names[sandbox->plan.backend], path);
            return error_negative(error_hint(err, "give it a pattern under \"masks\" in the policy"));
        }
    }
    return 0;
}

/* The source is staged and masked whatever the policy says of it; only `write` reaches inside. */
static bool tree_prevails(const struct staging *staging, bool write, const char *path)
{
    for (size_t i = 0; i < staging->tree_count; i++) {
        const struct staged_tree *tree = &staging->trees[i];
        const char *rest = path_is_within(path, tree->path) ? path + strlen(tree->path) : NULL;
        if (rest && (!write || !rest[0] || mask_set_find(&tree->masks, rest + 1)))
            return true;
    }
    return false;
}

static bool holds_masks(const struct staging *staging, const char *path)
{
    for (size_t i = 0; i < staging->tree_count; i++) {
        const struct staged_tree *tree = &staging->trees[i];
        if (path_is_within(path, tree->path) && !string_equal(path, tree->path) &&
            mask_set_find_beneath(&tree->masks, path + strlen(tree->path) + 1))
            return true;
    }
    return false;
}

/* A path beneath a credential store shows that path alone; nothing lifts what the policy or the daemon hides. */
static bool is_forbidden(const struct plan *plan, const char *path)
{
    cleanup_strv struct strv forbidden = {0};
    STRV_EACH (hidden, &plan->hide)
        paths_add_resolved(&forbidden, hidden);
    STRV_EACH (secret, &plan->secret)
        paths_add_resolved(&forbidden, secret);
    return any_path_holds(&forbidden, path);
}

/* Returns why the path is left out, or NULL. */
static const char *grant(const struct sandbox *sandbox, bool write, const char *path, struct strv *out)
{
    if (path_is_within(path, "/proc") || string_equal(path, "/dev") || path_is_within(path, "/dev/pts") ||
        (write && path_is_within(path, "/sys")))
        return "the sandbox has its own";
    if (is_forbidden(&sandbox->plan, path))
        return "it is hidden";
    if (tree_prevails(&sandbox->staging, write, path))
        return write ? "the source is staged" : NULL;
    if (holds_masks(&sandbox->staging, path))
        return "it holds a masked file, so it is staged like the rest of the source";
    strv_add(out, path);
    return NULL;
}

/* "/" means all that is not the sandbox's own. */
static void grant_whole_host(const struct sandbox *sandbox, bool write, struct strv *out)
{
    static char *const own[] = {".", "..", "sys", "run", "tmp", NULL};
    cleanup_dir DIR *root = opendir("/");
    for (const struct dirent *entry; root && (entry = readdir(root));) {
        cleanup_free char *path = xasprintf("/%s", entry->d_name);
        if (entry->d_type != DT_LNK && access(path, R_OK) == 0 &&
            !strv_contains(&(struct strv){.items = (char **)own, .count = ARRAY_SIZE(own) - 1}, entry->d_name))
            grant(sandbox, write, path, out);
    }
}

void granted_paths_collect(struct sandbox *sandbox, bool write, struct strv *out)
{
    STRV_EACH (path, write ? &sandbox->plan.write : &sandbox->plan.read) {
        cleanup_free char *real = realpath(path, NULL);
        const char *refusal = real ? NULL : strerror(errno);
        if (string_equal(real, "/"))
            grant_whole_host(sandbox, write, out);
        else if (real)
            refusal = grant(sandbox, write, real, out);
        if (refusal)
            strv_take(&sandbox->ready.warnings,
                      xasprintf("filesystem.%s: %s is left out: %s", write ? "write" : "read", path, refusal));
    }
}
