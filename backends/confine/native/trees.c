/* The staged trees of a view, each at its own path, and its temporary directories. */

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/confine/native/site.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"

struct lowers {
    int fds[LIMIT_STAGED_LAYERS + 2];
    size_t count;
};

static void lowers_close(struct lowers *lowers)
{
    for (size_t i = 0; i < lowers->count; i++)
        fd_close(&lowers->fds[i]);
}

/* A real open, since O_PATH checks no permission. */
static int open_source(const struct staged_tree *tree, struct error *err)
{
    cleanup_fd int fd = open(tree->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) < 0)
        return error_set(err, -errno, "cannot open the source %s", tree->path);
    if (status.st_dev != tree->device || status.st_ino != tree->inode) {
        error_raise(err, ERROR_CONFLICT, "%s was replaced while the sandbox was being built", tree->path);
        return error_hint(err, "try again");
    }
    return TAKE_FD(fd);
}

static bool conceals_anything(const struct mask_set *masks)
{
    for (size_t i = 0; i < masks->count; i++)
        if (masks->items[i].mode != MASK_READONLY)
            return true;
    return false;
}

static int build_mask_layer(struct site *site, const struct staged_tree *tree, int source_fd, struct error *err)
{
    cleanup_fd int fd = rootfs_scratch_directory(&site->rootfs, 0700);
    if (fd < 0)
        return error_set(err, fd, "cannot make the mask layer");
    int r = mask_layer_build(&tree->masks, source_fd, fd, err);
    return r < 0 ? r : TAKE_FD(fd);
}

/* `graft` learns whether binds have to conceal. */
static int open_lowers(struct site *site, struct graft *graft, struct lowers *lowers, struct error *err)
{
    STRV_EACH (layer, &graft->tree->frozen) {
        int fd = open_beneath(site->store_fd, layer, O_PATH | O_DIRECTORY, 0);
        if (fd < 0)
            return error_set(err, fd, "cannot open the workspace's layer %s", layer);
        lowers->fds[lowers->count++] = fd;
    }
    if (conceals_anything(&graft->tree->masks)) {
        int fd = build_mask_layer(site, graft->tree, graft->source_fd, err);
        /* An empty stand-in for a directory takes an attribute that tmpfs has only since Linux 6.6. */
        graft->binds_conceal = fd == -EOPNOTSUPP;
        if (fd < 0 && !graft->binds_conceal)
            return fd;
        if (fd >= 0) {
            lowers->fds[lowers->count++] = fd;
            site->shared.fds[SHARED_SOURCE_MASKS] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        }
    }
    int fd = fcntl(graft->source_fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return error_set(err, -errno, "cannot open the source %s", graft->path);
    lowers->fds[lowers->count++] = fd;
    return 0;
}

static int mount_tree(struct site *site, struct graft *graft, size_t index, struct error *err)
{
    CLEANUP(lowers_close) struct lowers lowers = {0};
    int r = open_lowers(site, graft, &lowers, err);
    if (r < 0)
        return r;
    int fd = site_mount_overlay(site, lowers.fds, lowers.count, graft->tree->upper, graft->tree->work,
                                SHARED_TREE_CONTEXTS + index, err);
    if (fd >= 0)
        return fd;
    error_prefix(err, "%s", graft->path);
    if (fd != -ENOSPC && fd != -EDQUOT) {
        err->kind = ERROR_UNAVAILABLE;
        error_hint(err, "use --mode copy, which works on any file system");
    }
    return fd;
}

static int open_origin(struct site *site, struct graft *graft, size_t index, struct error *err)
{
    const struct staged_tree *tree = graft->tree;
    if (tree->kind == STAGED_DIRECT) {
        graft->binds_conceal = true;
        int fd = fcntl(graft->source_fd, F_DUPFD_CLOEXEC, 0);
        return fd < 0 ? error_set(err, -errno, "cannot open the source %s", tree->path) : fd;
    }
    graft->share_fd = &site->shared.fds[SHARED_TREES + index];
    const struct plan *plan = &site->sandbox->plan;
    if (tree->kind == STAGED_OVERLAY && !plan->joins && !plan->reuses_trees)
        return mount_tree(site, graft, index, err);
    /* The session's mask layer knows nothing of the secrets that have appeared since it was mounted. */
    graft->binds_conceal = tree->kind == STAGED_OVERLAY && (plan->joins || site->shared.fds[SHARED_SOURCE_MASKS] < 0);
    return site_open_shared(site, SHARED_TREES + index, tree->upper, err);
}

static int add_temporary(struct site *site, const char *path, enum shared_part part, const char *in_store,
                         struct error *err)
{
    int fd = site_open_shared(site, part, in_store, err);
    if (fd >= 0)
        grafts_add(&site->grafts, GRAFT_PRIVATE, path, fd)->share_fd = &site->shared.fds[part];
    return MIN(fd, 0);
}

static void add_parents(struct strv *out, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        strv_take(out, xmemdup(path, (size_t)(slash - path)));
}

/* The set of masks is compared as a whole. What is left are the files that binds hold, which the overlay then caches,
 * and the times that the mask layer copies from directories. */
static void note_premises(struct premises *premises, const struct staged_tree *tree)
{
    if (!premises->wanted)
        return;
    premises_add(premises, PREMISE_BOUND, tree->path);
    premises_add_beneath(premises, PREMISE_BOUND, tree->path, ".git");

    cleanup_strv struct strv mirrored = {0};
    STRV_EACH (path, &tree->masks.git_indexes) {
        strv_add(&mirrored, path);
        add_parents(&mirrored, path);
    }
    for (size_t i = 0; i < tree->masks.count; i++) {
        const struct mask *mask = &tree->masks.items[i];
        premises_add_beneath(premises, PREMISE_BOUND, tree->path, mask->path);
        if (mask->mode != MASK_READONLY)
            add_parents(&mirrored, mask->path);
    }
    strv_sort_unique(&mirrored);
    STRV_EACH (path, &mirrored)
        premises_add_beneath(premises, PREMISE_STATE, tree->path, path);
}

int trees_add(struct site *site, struct error *err)
{
    const struct staging *staging = &site->sandbox->staging;
    for (size_t i = 0; i < staging->tree_count; i++) {
        struct graft *graft = grafts_add(&site->grafts, GRAFT_TREE, staging->trees[i].path, -1);
        graft->tree = &staging->trees[i];
        note_premises(site->premises, graft->tree);
        if (graft->tree->kind != STAGED_DIRECTORY) {
            graft->source_fd = open_source(graft->tree, err);
            if (graft->source_fd < 0)
                return graft->source_fd;
        }
        graft->origin_fd = open_origin(site, graft, i, err);
        if (graft->origin_fd < 0)
            return graft->origin_fd;
    }
    int r = add_temporary(site, "/tmp", SHARED_TMP, staging->tmp, err);
    return r < 0 || !staging->var_tmp ? r : add_temporary(site, "/var/tmp", SHARED_VAR_TMP, staging->var_tmp, err);
}
