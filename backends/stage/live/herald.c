#include "backends/stage/live/herald.h"

#include "backends/layers/merge.h"
#include "protocol/base/alloc.h"
#include "protocol/policy/glob.h"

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

static bool ignore_file_matches(const struct tree *tree, const char *directory, const char *inner)
{
    cleanup_free char *name = path_join(directory, ".gitignore");
    cleanup_cursor struct cursor host = CURSOR_AT(tree->host_fd);
    cleanup_buffer struct buffer text = {0};
    struct node node;
    if (cursor_stat(&host, name, &node) < 0 || !S_ISREG(node.mode) ||
        !merge_read_text(tree->host_fd, name, &node, false, &text))
        return false;
    cleanup_strv struct strv patterns = {0};
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));)
        if (line[0] && line[0] != '#')
            strv_add(&patterns, line);
    cleanup_glob_list struct glob_list *globs = NULL;
    return glob_list_new(&patterns, &globs, NULL) == 0 && glob_list_matches(globs, inner, true);
}

/* libgit2 would follow links and wait on pipes. A wrong answer costs only room or an event. */
static bool is_ignored(const struct tree *tree, const char *path)
{
    bool ignored = ignore_file_matches(tree, "", path);
    for (const char *slash = strchr(path, '/'); slash && !ignored; slash = strchr(slash + 1, '/')) {
        cleanup_free char *directory = xmemdup(path, (size_t)(slash - path));
        ignored = ignore_file_matches(tree, directory, slash + 1);
    }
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

static struct allowance full_allowance(const struct keeper *keeper)
{
    return (struct allowance){LIMIT_HERALDED_ENTRIES, (keeper->carry_budget - keeper->carried_bytes) / HERALDED_SHARE};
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

bool herald_hide_one(struct showing *showing, const char *path)
{
    struct allowance left = full_allowance(showing->keeper);
    return hide_within(showing, path, &left);
}

void herald_hide(struct showing *showing, const struct strv *directories, struct strv *out_hidden)
{
    struct allowance left = full_allowance(showing->keeper);
    STRV_EACH (path, directories)
        if (is_news(showing, path) && hide_within(showing, path, &left))
            strv_add(out_hidden, path);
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
