#include "backends/layers/apply/undo.h"

#include <fcntl.h>
#include <inttypes.h>

#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/record.h"
#include "protocol/base/text.h"

#define UNDO_DIR "undo"
#define ABOUT_FILE "about"
#define PARTIAL_FILE "partial"
#define LIMIT_ABOUT_BYTES (64L * 1024)
#define TIME_DIGITS 16
#define REDO_SUFFIX "-redo"

static const char *const layer_names[TREE_ROLE_COUNT] = {[TREE_SOURCE] = "source", [TREE_GIT_DIR] = "git"};

char *undo_new_name(enum reversal kind)
{
    return xasprintf("%016" PRIx64 "%08x%s", (uint64_t)realtime_ns(), arc4random(),
                     kind == REVERSAL_REDO ? REDO_SUFFIX : "");
}

static int open_trees(struct undo *undo, const struct strv *roots, struct error *err)
{
    for (size_t i = 0; i < MIN(roots->count, TREE_ROLE_COUNT); i++) {
        struct tree *tree = &undo->trees[undo->tree_count++];
        *tree = (struct tree){
            .path = xstrdup(roots->items[i]), .host_fd = root_open(roots->items[i]), .role = (enum tree_role)i};
        tree->origin_fd = tree->host_fd;
        if (tree->host_fd < 0)
            return error_set(err, tree->host_fd, "cannot open %s", tree->path);
        int r = layer_open((struct layer_dirs){undo->dir_fd, undo->dir_fd}, layer_names[i], &tree->layers[0], err);
        if (r < 0)
            return r;
        tree->layer_count = 1;
        if (tree->layers[0]->damaged)
            return error_raise(err, ERROR_IO, "the undo data for %s is damaged", tree->path);
    }
    return 0;
}

int undo_create(int durable_fd, const struct strv *roots, struct undo *undo, struct error *err)
{
    cleanup_buffer struct buffer about = {0};
    record_put_int(&about, STORE_FORMAT);
    record_put_string(&about, undo->workspace);
    record_put_int(&about, undo->is_snapshot);
    record_put_strv(&about, roots);

    cleanup_fd int all_fd = directory_ensure(durable_fd, UNDO_DIR);
    undo->dir_fd = all_fd < 0 ? all_fd : directory_ensure(all_fd, undo->name);
    int r = MIN(undo->dir_fd, 0);
    for (size_t i = 0; r == 0 && i < MIN(roots->count, TREE_ROLE_COUNT); i++)
        r = mkdirat(undo->dir_fd, layer_names[i], 0700) < 0 ? -errno : 0;
    if (r == 0)
        r = file_replace(undo->dir_fd, ABOUT_FILE, &about, true);
    if (r == 0 && fsync(all_fd) < 0)
        r = -errno;
    return r < 0 ? error_set(err, r, "cannot keep undo data in the state directory") : open_trees(undo, roots, err);
}

/* With its group, ACLs and attributes. A directory's entries are kept by their own actions. */
static int keep_copy(int host_fd, const struct action *action, int dir_fd)
{
    const struct node *node = &action->host;
    const char *name = path_name(action->item.path);
    cleanup_file_access struct file_access access = {.may_lose_attributes = true};
    cleanup_fd int fd = node_open(host_fd, action->item.path, node, false);
    int r = fd < 0 ? fd : S_ISLNK(node->mode) ? 0 : file_access_read(fd, &access);
    if (r == 0)
        r = node_copy_as(fd, node, &access, dir_fd, name, NULL);
    mode_t mode = node->mode;
    return r == 0 && S_ISDIR(mode) ? node_prepare_directory(dir_fd, name, &access, &mode) : r;
}

int undo_keep(struct cursor *host, const struct action *action, struct cursor *cursor, struct flush *flush)
{
    const char *path = action->item.path;
    if (!node_has_content(&action->host) && !action_removes_directory(action))
        return 0;
    int dir_fd = cursor_ensure_parent(cursor, path, 0700);
    if (dir_fd < 0)
        return dir_fd;
    flush_add_parent(flush, path);

    /* A link keeps the owner and the attributes too, but a file with other names could still be written through them.
     */
    if (node_has_content(&action->host) && !(action->host.flags & NODE_LINKED) &&
        linkat(cursor_parent(host, path), path_name(path), dir_fd, path_name(path), 0) == 0)
        return 0;
    flush_add(flush, path);
    return keep_copy(host->root_fd, action, dir_fd);
}

static bool read_about(int dir_fd, struct undo *undo, struct strv *roots)
{
    cleanup_buffer struct buffer about = {0};
    if (dir_fd < 0 || read_file_at(dir_fd, ABOUT_FILE, LIMIT_ABOUT_BYTES, &about) < 0)
        return false;
    struct record record = {.data = buffer_string(&about), .size = about.size};
    record_get_range(&record, 1, STORE_FORMAT);
    undo->workspace = record_get_string(&record);
    undo->is_snapshot = record_get_int(&record);
    record_get_strv(&record, roots);
    return record_end(&record) == 0 && roots->count > 0;
}

/* Of the workspace, or with that NULL, of the source. Leaves the record's trees closed. */
static int find_last(int durable_fd, enum reversal kind, const char *workspace, const char *source, struct undo *out,
                     struct strv *out_roots, struct error *err)
{
    cleanup_strv struct strv names = {0};
    int r = directory_list(durable_fd, UNDO_DIR, &names);
    if (r < 0)
        return error_set(err, r, "cannot list the undo data in the state directory");
    strv_sort_unique(&names);

    for (size_t i = names.count; i-- > 0;) {
        if ((strstr(names.items[i], REDO_SUFFIX) ? REVERSAL_REDO : REVERSAL_UNDO) != kind)
            continue;
        cleanup_free char *path = path_join(UNDO_DIR, names.items[i]);
        out->dir_fd = open_beneath(durable_fd, path, O_RDONLY | O_DIRECTORY, 0);
        if (read_about(out->dir_fd, out, out_roots) &&
            (workspace ? string_equal(out->workspace, workspace)
                       : string_equal(out_roots->items[TREE_SOURCE], source))) {
            out->name = xstrdup(names.items[i]);
            return 0;
        }
        undo_close(out);
        strv_free(out_roots);
    }
    if (kind == REVERSAL_REDO) {
        error_raise(err, ERROR_NOT_FOUND, "there is no undo to take back for %.900s", workspace ?: source);
        return error_hint(err, "an undo can be taken back once, and only until its data expires");
    }
    error_raise(err, ERROR_NOT_FOUND, "there is no apply to undo for %.900s", workspace ?: source);
    return error_hint(err, "an apply can be undone once, and only until its undo data expires");
}

int undo_open_last(int durable_fd, enum reversal kind, const char *workspace, struct undo *out, struct error *err)
{
    cleanup_strv struct strv roots = {0};
    int r = find_last(durable_fd, kind, workspace, NULL, out, &roots, err);
    return r < 0 ? r : open_trees(out, &roots, err);
}

int undo_find_workspace(int durable_fd, enum reversal kind, const char *source, char **ret, struct error *err)
{
    cleanup_undo struct undo undo = UNDO_NONE;
    cleanup_strv struct strv roots = {0};
    int r = find_last(durable_fd, kind, NULL, source, &undo, &roots, err);
    *ret = TAKE_PTR(undo.workspace);
    return r;
}

void undo_close(struct undo *undo)
{
    for (size_t i = 0; i < undo->tree_count; i++)
        tree_close(&undo->trees[i]);
    fd_close(&undo->dir_fd);
    free(undo->name);
    free(undo->workspace);
    *undo = UNDO_NONE;
}

int undo_mark_partial(int durable_fd, const char *name)
{
    cleanup_free char *path = path_join(UNDO_DIR, name);
    cleanup_fd int fd = open_beneath(durable_fd, path, O_RDONLY | O_DIRECTORY, 0);
    return fd < 0 ? fd : file_replace(fd, PARTIAL_FILE, &(struct buffer){0}, true);
}

bool undo_is_of_whole_apply(int durable_fd, const char *name)
{
    cleanup_free char *about = xasprintf(UNDO_DIR "/%s/" ABOUT_FILE, name);
    cleanup_free char *partial = xasprintf(UNDO_DIR "/%s/" PARTIAL_FILE, name);
    return faccessat(durable_fd, about, F_OK, AT_EACCESS) == 0 && faccessat(durable_fd, partial, F_OK, AT_EACCESS) < 0;
}

void undo_remove(int durable_fd, const char *name)
{
    /* This file goes first: without it, what a crash leaves of the rest does not count as a record. */
    cleanup_free char *about = path_join(name, ABOUT_FILE);
    cleanup_fd int all_fd = open_beneath(durable_fd, UNDO_DIR, O_HANDLE | O_DIRECTORY, 0);
    unlinkat(all_fd, about, 0);
    (void)tree_remove(all_fd, name);
}

int64_t undo_expire(int durable_fd, int64_t age_ms)
{
    cleanup_strv struct strv names = {0};
    int64_t removed = 0;
    (void)directory_list(durable_fd, UNDO_DIR, &names);
    STRV_EACH (name, &names) {
        cleanup_free char *time = xmemdup(name, MIN(strlen(name), TIME_DIGITS));
        if ((realtime_ns() - strtoll(time, NULL, 16)) / NS_PER_MS < age_ms || journal_is_open(durable_fd, name))
            continue;
        undo_remove(durable_fd, name);
        removed++;
    }
    return removed;
}
