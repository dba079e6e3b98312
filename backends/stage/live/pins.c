#include "backends/stage/live/pins.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "backends/layers/fs/files.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"

#define ALL_FOUND (-EALREADY)
#define LIMIT_FORMER_PINS 4096

static atomic_long open_pins;

/* The search for the names of inodes that have come to be watched. */
struct search {
    struct pins *pins;
    int view_fd;
    struct inode_set wanted;
    bool *found; /* for each of them */
    size_t left;
    bool descends;
};

static int hold(int view_fd, const char *path)
{
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    if ((rlim_t)atomic_load(&open_pins) >= MIN(files.rlim_cur / 4, (rlim_t)LIMIT_PINS))
        return -1;
    int fd = open_beneath(view_fd, path, O_PATH | O_NOFOLLOW, 0);
    atomic_fetch_add(&open_pins, fd >= 0);
    return fd;
}

void pins_suggest(struct pins *pins, const char *path)
{
    if (pins->former.count == LIMIT_FORMER_PINS)
        strv_free(&pins->former);
    strv_add(&pins->former, path);
}

static void let_go(struct pins *pins, struct pin *pin)
{
    atomic_fetch_sub(&open_pins, pin->fd >= 0);
    fd_close(&pin->fd);
    pins_suggest(pins, pin->path);
    free(pin->path);
}

static int pin_if_wanted(struct search *search, const char *path, uint64_t inode)
{
    const uint64_t *wanted = inode_set_find(&search->wanted, inode);
    bool *found = wanted ? search->found + (wanted - search->wanted.items) : NULL;
    if (!found || *found)
        return 0;
    ARRAY_APPEND(search->pins, (struct pin){xstrdup(path), inode, hold(search->view_fd, path)});
    *found = true;
    return --search->left == 0 ? ALL_FOUND : 0;
}

static int visit(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd;
    struct search *search = context;
    return pin_if_wanted(search, path, status->st_ino) ?: search->descends ? 0 : WALK_SKIP;
}

static int pass_over_unreadable(void *context, int fd, const char *path)
{
    (void)context, (void)fd, (void)path;
    return 0;
}

/* First where watches were before, then in the directories that are watched, which grow in number as the search goes
 * on, and only then everywhere. */
static void search_names(struct search *search)
{
    struct pins *pins = search->pins;
    cleanup_cursor struct cursor view = CURSOR_AT(search->view_fd);
    strv_add(&pins->former, "");
    strv_sort_unique(&pins->former);
    STRV_EACH (path, &pins->former) {
        struct node node;
        if (search->left > 0 && cursor_stat(&view, path, &node) == 0 && node_exists(&node))
            (void)pin_if_wanted(search, path, node.inode);
    }

    const struct walk walk = {search->view_fd, false, visit, pass_over_unreadable, search};
    for (size_t i = 0; search->left > 0 && i < pins->count; i++) {
        cleanup_free char *directory = xstrdup(pins->items[i].path);
        (void)walk_tree(&walk, directory);
    }
    search->descends = true;
    if (search->left > 0)
        (void)walk_tree(&walk, "");
}

static void list_watched(const struct census *census, size_t tree, struct inode_set *out)
{
    const struct census_watch *watches = (const void *)census->watches.data;
    for (size_t i = 0; i < census->watches.size / sizeof(*watches); i++)
        if (watches[i].tree == tree)
            ARRAY_APPEND(out, watches[i].inode);
    inode_set_sort(out);
}

void pins_update(struct pins *pins, int view_fd, const struct census *census, size_t tree)
{
    struct inode_set watched = {0};
    list_watched(census, tree, &watched);
    size_t kept = 0;
    for (size_t i = 0; i < pins->count; i++) {
        if (inode_set_find(&watched, pins->items[i].inode))
            pins->items[kept++] = pins->items[i];
        else
            let_go(pins, &pins->items[i]);
    }
    pins->count = kept;

    struct search search = {pins, view_fd};
    for (size_t i = 0; i < watched.count; i++)
        if ((i == 0 || watched.items[i] != watched.items[i - 1]) && !inode_set_find(&pins->sought, watched.items[i]))
            ARRAY_APPEND(&search.wanted, watched.items[i]);
    search.left = search.wanted.count;
    search.found = xcalloc(search.left + 1, sizeof(bool));
    if (search.left > 0)
        search_names(&search);
    if (pins->count > kept)
        path_table_sort(pins->items, pins->count, sizeof(*pins->items));

    free(search.found);
    free(search.wanted.items);
    free(pins->sought.items);
    pins->sought = watched;
}

bool pins_have(const struct pins *pins, const char *path)
{
    return path_table_find(pins->items, pins->count, sizeof(*pins->items), path);
}

bool pins_concern(const struct pins *pins, const char *path)
{
    cleanup_free char *parent = pins->count > 0 ? xmemdup(path, path_parent_length(path)) : NULL;
    return parent && (pins_have(pins, path) || pins_have(pins, parent));
}

void pins_release(struct pins *pins, const struct strv *paths)
{
    size_t kept = 0;
    pins->sought.count = paths->count > 0 ? 0 : pins->sought.count;
    for (size_t i = 0; i < pins->count; i++) {
        if (paths_cover(paths, pins->items[i].path)) {
            let_go(pins, &pins->items[i]);
            continue;
        }
        pins->items[kept++] = pins->items[i];
        if (paths->count > 0)
            ARRAY_APPEND(&pins->sought, pins->items[i].inode);
    }
    inode_set_sort(&pins->sought);
    pins->count = kept;
}

void pins_free(struct pins *pins)
{
    for (size_t i = 0; i < pins->count; i++)
        let_go(pins, &pins->items[i]);
    free(pins->items);
    strv_free(&pins->former);
    free(pins->sought.items);
    *pins = (struct pins){0};
}
