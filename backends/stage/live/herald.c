#include "backends/stage/live/herald.h"

#include <git2.h>

#include "protocol/base/alloc.h"

#define LIMIT_HERALDED_ENTRIES 2000
/* Of what is left of the budget. */
#define HERALDED_SHARE 4

struct allowance {
    int64_t entries;
    int64_t bytes;
};

static int spend(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd, (void)path;
    struct allowance *allowance = context;
    allowance->bytes -= S_ISREG(status->st_mode) ? status->st_size : 0;
    return --allowance->entries < 0 || allowance->bytes < 0 ? -EDQUOT : 0;
}

static bool is_ignored(const struct tree *tree, const char *path)
{
    git_repository *repository = NULL;
    int ignored = 0;
    cleanup_free char *absolute = xasprintf("%s/%s/", tree->path, path);
    if (git_repository_open_ext(&repository, tree->path, 0, NULL) == 0)
        (void)git_ignore_path_is_ignored(&ignored, repository, absolute);
    git_repository_free(repository);
    return ignored;
}

static bool is_news(const struct showing *showing, const char *path)
{
    const struct tree *tree = showing->carrier.tree;
    cleanup_cursor struct cursor host = CURSOR_AT(tree->host_fd);
    struct node node;
    return path[0] && pins_concern(&showing->kept->pins, path) && !pins_have(&showing->kept->pins, path) &&
           !tree_find(tree, 0, path).entry && !tree_git_path(tree, path) && !mask_set_find(&tree->masks, path) &&
           !mask_set_find_beneath(&tree->masks, path) && cursor_stat(&host, path, &node) == 0 && S_ISDIR(node.mode) &&
           !is_ignored(tree, path);
}

void herald_hide(struct showing *showing, const struct strv *directories, struct strv *out_hidden)
{
    const struct keeper *keeper = showing->keeper;
    struct allowance left = {LIMIT_HERALDED_ENTRIES, (keeper->carry_budget - keeper->carried_bytes) / HERALDED_SHARE};
    STRV_EACH (path, directories) {
        struct allowance after = left;
        if (!is_news(showing, path) ||
            walk_tree(&(struct walk){showing->carrier.tree->host_fd, false, spend, NULL, &after}, path) < 0 ||
            carry_screen(&showing->carrier, path, true) < 0)
            continue;
        left = after;
        strv_add(out_hidden, path);
    }
}

void herald_check(struct showing *showing, const struct strv *hidden)
{
    cleanup_cursor struct cursor view = CURSOR_AT(showing->kept->view.fd);
    STRV_EACH (path, hidden) {
        struct node shown;
        if (cursor_stat(&view, path, &shown) < 0 || node_exists(&shown))
            (void)carry_screen(&showing->carrier, path, false);
    }
}
