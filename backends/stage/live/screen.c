/* A watcher learns of a new directory only from its being made, and the overlay lets nobody make what the host has
 * already. So such a directory is hidden for a moment, and then carried in with all that it holds. Runs as the caller.
 */
#include "backends/git/ignore.h"
#include "backends/stage/live/keeper_parts.h"

#define LIMIT_SCREENED_ENTRIES 2000
/* Of what is left of the budget. */
#define SCREENED_SHARE 4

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

static bool is_news(const struct showing *showing, const char *path)
{
    const struct tree *tree = showing->carrier.tree;
    return path[0] && pins_concern(&showing->kept->pins, path) && !pins_have(&showing->kept->pins, path) &&
           !tree_find(tree, 0, path).entry && !tree_git_path(tree, path) && !mask_set_find(&tree->masks, path) &&
           !mask_set_find_beneath(&tree->masks, path) && S_ISDIR(node_at(tree->host_fd, path).mode);
}

static struct allowance full_allowance(const struct keeper *keeper)
{
    return (struct allowance){LIMIT_SCREENED_ENTRIES, (keeper->carry_budget - keeper->carried_bytes) / SCREENED_SHARE};
}

static bool hide_within(struct showing *showing, const char *path, struct allowance *left)
{
    struct allowance after = *left;
    if (walk_tree(&(struct walk){showing->carrier.tree->host_fd, false, spend, NULL, &after}, path) < 0 ||
        carry_screen(&showing->carrier, path, true) < 0)
        return false;
    *left = after;
    return true;
}

bool screen_directory(struct showing *showing, const char *path)
{
    struct allowance left = full_allowance(showing->keeper);
    return hide_within(showing, path, &left);
}

void screen_new_directories(struct showing *showing, const struct strv *directories, struct strv *out_hidden)
{
    struct allowance left = full_allowance(showing->keeper);
    const char *source = showing->carrier.tree->path;
    cleanup_git_settings struct git_settings settings = {0};
    cleanup_git_ignore struct git_ignore *ignore = NULL;
    STRV_EACH (path, directories) {
        if (!is_news(showing, path))
            continue;
        if (!ignore) {
            git_settings_read(source, showing->carrier.stage->spec.home, &settings);
            ignore = git_ignore_new(source, &settings);
        }
        if (!git_ignore_matches(ignore, path, true) && hide_within(showing, path, &left))
            strv_add(out_hidden, path);
    }
}

void screen_lift_held(struct showing *showing, const struct strv *hidden)
{
    cleanup_cursor struct cursor view = CURSOR_AT(showing->kept->view.fd);
    STRV_EACH (path, hidden) {
        struct node shown;
        if (cursor_stat(&view, path, &shown) < 0 || node_exists(&shown))
            (void)carry_screen(&showing->carrier, path, false);
    }
}
