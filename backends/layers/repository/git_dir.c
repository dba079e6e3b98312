#include "backends/layers/repository/git_dir.h"

#include <fcntl.h>
#include <limits.h>

#include "backends/git/settings.h"
#include "backends/sys/host_path.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_ALTERNATES 16
#define WORKTREES "worktrees"

const char *git_dir_inner(const struct git_dir *dir, const char *path)
{
    size_t length = strlen(dir->path);
    return length == 0 ? path : strncmp(path, dir->path, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

static int open_plain(const struct tree *tree, bool is_origin, const char *path)
{
    struct node file = {.mode = S_IFREG};
    int fd = node_open(is_origin ? tree->origin_fd : tree->host_fd, path, &file, is_origin && tree->is_snapshot);
    return fd == -ESTALE || means_absent(fd) ? -ENOENT : fd;
}

static int open_staged(const struct item *item)
{
    const struct node *staged = &item->entry->staged;
    return S_ISREG(staged->mode) ? node_open(layer_files(item->layer), item->path, staged, true) : -ENOENT;
}

/* A new loose ref was made from the packed one, which the host may have moved since. */
static bool hides_newly_packed_ref(const struct git_view *view, const struct item *item)
{
    const struct tree *tree = view->dir->tree;
    cleanup_free char *refs = path_join(view->path, "refs");
    cleanup_free char *packed = path_join(view->path, PACKED_REFS_FILE);
    const struct entry *own = tree_find(tree, 0, packed).entry;
    return path_is_within(item->path, refs) && !tree->is_snapshot && !(own && entry_is_kept(own)) &&
           node_at(tree->host_fd, packed).ctime_ns > item->entry->since_ns;
}

static int open_base(const struct git_view *view, const struct item *item)
{
    const struct tree *tree = view->dir->tree;
    const struct entry *entry = item->entry;
    bool is_known = !(entry->flags & ENTRY_BASE_UNKNOWN);
    if (is_known && !S_ISREG(entry->base.mode) && (!S_ISREG(entry->staged.mode) || !hides_newly_packed_ref(view, item)))
        return -ENOENT;

    cleanup_buffer struct buffer content = {0};
    struct node origin = node_at(tree->origin_fd, item->path);
    if (is_known && S_ISREG(entry->base.mode) && layer_read_base(item->layer, entry, &content) < 0 &&
        content_is_same(&entry->base, tree->origin_fd, item->path, &origin, tree->is_snapshot))
        return open_plain(tree, true, item->path);
    return memory_file_new("git-base", content.data, content.size);
}

static int open_in_view(const struct git_files *files, const char *inner)
{
    const struct git_view *view = (const struct git_view *)files;
    const struct git_dir *dir = view->dir;
    cleanup_free char *path = path_join(view->path, inner);
    struct item item = view->side == GIT_HOST ? (struct item){0} : tree_find(dir->tree, 0, path);
    bool is_own = item.entry && entry_is_kept(item.entry) && !tree_withholds(dir->tree, path, item.entry);
    bool is_chosen = is_own && (!dir->chosen || !entry_is_change(item.entry) || paths_contain(dir->chosen, path));

    if (view->side == GIT_APPLIED)
        return is_chosen && entry_is_change(item.entry) ? open_staged(&item) : open_plain(dir->tree, false, path);
    if (view->side == GIT_HOST || view->side == GIT_OBJECTS) {
        int fd = open_plain(dir->tree, false, path);
        return fd == -ENOENT && is_chosen ? open_staged(&item) : fd;
    }
    if (!is_own)
        return open_plain(dir->tree, true, path);
    return view->side == GIT_WORKSPACE && is_chosen ? open_staged(&item) : open_base(view, &item);
}

static void list_in_view(const struct git_files *files, const char *directory, struct strv *out)
{
    const struct git_view *view = (const struct git_view *)files;
    const struct tree *tree = view->dir->tree;
    bool is_hosts = view->side != GIT_BASE && view->side != GIT_WORKSPACE;
    const struct plain_git_files plain = plain_git_files(is_hosts ? tree->host_fd : tree->origin_fd, view->path);
    plain.files.list(&plain.files, directory, out);

    cleanup_free char *path = path_join(view->path, directory);
    struct tree_pass pass = tree_pass_from(tree, 0, view->side == GIT_HOST ? 0 : tree->layer_count, path);
    for (struct item item; tree_pass_next(&pass, &item);)
        strv_add(out, item.path + strlen(path) - strlen(directory));
}

struct git_view git_dir_view(const struct git_dir *dir, enum git_side side)
{
    return (struct git_view){{open_in_view, list_in_view}, dir, dir->path, side};
}

struct git_view git_dir_common_view(const struct git_dir *dir, enum git_side side)
{
    return (struct git_view){{open_in_view, list_in_view}, dir, dir->common, side};
}

static bool host_has_head(const struct tree *tree, const char *directory)
{
    cleanup_free char *head = path_join(directory, HEAD_REF);
    return S_ISREG(node_at(tree->host_fd, head).mode);
}

static char *directory_before(const char *path, const char *rest)
{
    return xmemdup(path, rest > path ? (size_t)(rest - path) - 1 : 0);
}

/* An alternate can name further ones. */
static void list_alternates(const struct git_dir *dir, struct strv *out)
{
    cleanup_free char *own = xasprintf("%s/%s/objects", dir->tree->path, dir->common);
    for (size_t next = 0; next <= out->count; next++) {
        const char *directory = next == 0 ? own : out->items[next - 1];
        cleanup_free char *file = path_join(directory, "info/alternates");
        cleanup_buffer struct buffer text = {0};
        (void)host_file_read(file, (size_t)LIMIT_ALTERNATES * PATH_MAX, &text);
        for (char *rest = text.data, *line; out->count < LIMIT_ALTERNATES && (line = strsep(&rest, "\n"));)
            if (line[0] && line[0] != '#')
                strv_take(out, line[0] == '/' ? xstrdup(line) : path_join(directory, line));
    }
}

struct git_dir *git_dirs_add(struct git_dirs *dirs, const struct tree *tree, const char *path,
                             const struct strv *chosen)
{
    cleanup_free char *parent = xmemdup(path, path_parent_length(path));
    bool is_linked = string_equal(path_name(parent), WORKTREES) && tree_git_path(tree, parent);
    struct git_dir *dir = xmalloc(sizeof(*dir));
    *dir = (struct git_dir){xstrdup(path), is_linked ? xmemdup(parent, path_parent_length(parent)) : xstrdup(path),
                            tree, chosen, host_has_head(tree, path)};

    struct git_view host = git_dir_common_view(dir, GIT_HOST);
    struct git_view workspace = git_dir_common_view(dir, GIT_WORKSPACE);
    struct git_format own = git_format_read(&workspace.files);
    dir->format = dir->is_on_host ? git_format_read(&host.files) : own;
    dir->changes_format = own.id_size != dir->format.id_size || own.is_reftable != dir->format.is_reftable;

    cleanup_strv struct strv alternates = {0};
    list_alternates(dir, &alternates);
    dir->objects = git_dir_common_view(dir, GIT_OBJECTS);
    dir->graph.store = object_store_new(&dir->objects.files, dir->format.id_size, &alternates);
    (void)git_files_read(&workspace.files, "shallow", LIMIT_MERGE_BYTES, &dir->graph.shallow);
    ARRAY_APPEND(dirs, dir);
    return dir;
}

static bool is_own_state(const char *inner)
{
    return git_is_ref_storage(inner) || string_equal(inner, "index");
}

/* A submodule's name may hold slashes, so its directory can end at any component. */
static void add_directory_of(const struct tree *tree, const char *path, const struct strv *chosen, struct git_dirs *out)
{
    const char *inner = tree_git_path(tree, path);
    if (!git_is_state(inner))
        return;
    for (size_t i = out->count; i-- > 0;)
        if (is_own_state(git_dir_inner(out->items[i], path)))
            return;
    for (; inner; inner = path_after_first(inner)) {
        cleanup_free char *directory = is_own_state(inner) ? directory_before(path, inner) : NULL;
        if (!directory || (!host_has_head(tree, directory) && !string_equal(directory, GIT_DIR_NAME)))
            continue;
        out->is_incomplete |= out->count == LIMIT_GIT_DIRS;
        if (!out->is_incomplete)
            git_dirs_add(out, tree, directory, chosen);
        return;
    }
}

void git_dirs_find(const struct tree *tree, const struct strv *chosen, struct git_dirs *out)
{
    if (chosen) {
        STRV_EACH (path, chosen)
            add_directory_of(tree, path, chosen, out);
        return;
    }
    TREE_EACH (item, tree)
        if (entry_is_kept(item.entry))
            add_directory_of(tree, item.path, NULL, out);
}

void git_dirs_free(struct git_dirs *dirs)
{
    for (size_t i = 0; i < dirs->count; i++) {
        struct git_dir *dir = dirs->items[i];
        graph_free(&dir->graph);
        object_store_free(dir->graph.store);
        free(dir->path);
        free(dir->common);
        free(dir);
    }
    free((void *)dirs->items);
    *dirs = (struct git_dirs){0};
}

static struct git_format format_of(const struct git_dir *dir, enum git_side side)
{
    struct git_view common = git_dir_common_view(dir, side);
    return side == GIT_WORKSPACE && dir->changes_format ? git_format_read(&common.files) : dir->format;
}

int git_dir_read_refs(const struct git_dir *dir, enum git_side side, struct ref_state *out)
{
    cleanup_free char *logs = path_join(dir->path, "logs");
    cleanup_strv struct strv names = {0};
    strv_add(&names, STASH_REF);
    struct tree_pass pass = tree_pass_from(dir->tree, 0, dir->tree->layer_count, logs);
    for (struct item item; tree_pass_next(&pass, &item);)
        if (entry_is_change(item.entry) && (S_ISREG(item.entry->staged.mode) || S_ISREG(item.entry->base.mode)))
            strv_add(&names, item.path + strlen(logs) + 1);
    strv_sort_unique(&names);

    struct git_view view = git_dir_view(dir, side);
    struct git_format format = format_of(dir, side);
    int r = refs_read(&view.files, format, &out->refs) ?: ref_logs_read(&view.files, format, &names, &out->logs);
    if (r < 0)
        ref_state_free(out);
    return side == GIT_BASE ? 0 : r;
}

int git_dir_read_head(const struct git_dir *dir, enum git_side side, struct object_id *ret, char **ret_branch)
{
    struct git_view own_view = git_dir_view(dir, side);
    struct git_view common_view = git_dir_common_view(dir, side);
    cleanup_ref_set struct ref_set own = {0};
    cleanup_ref_set struct ref_set common = {0};
    bool is_linked = !string_equal(dir->path, dir->common);
    int r = refs_read(&own_view.files, format_of(dir, side), &own);
    if (r == 0 && is_linked)
        r = refs_read(&common_view.files, format_of(dir, side), &common);
    const char *branch = HEAD_REF;
    *ret = refs_resolve(is_linked ? &common : &own, refs_find(&own, HEAD_REF), &branch);
    *ret_branch = xstrdup(branch);
    return r == 0 && !refs_find(&own, HEAD_REF) ? -ENOENT : r;
}

void git_dir_list_moved(const struct tree *tree, const char *path, struct strv *out)
{
    cleanup_git_dirs struct git_dirs dirs = {0};
    const struct git_dir *dir = git_dirs_add(&dirs, tree, path, NULL);
    CLEANUP(ref_state_free) struct ref_state base = {0};
    CLEANUP(ref_state_free) struct ref_state workspace = {0};
    cleanup_strv struct strv moved = {0};
    (void)git_dir_read_refs(dir, GIT_BASE, &base);
    (void)git_dir_read_refs(dir, GIT_WORKSPACE, &workspace);
    refs_list_differences(&base.refs, &workspace.refs, &moved);
    STRV_EACH (name, &moved)
        if (string_starts_with(name, "refs/"))
            strv_add(out, name);
}

void git_dir_list_known(const struct git_dir *dir, struct id_list *out)
{
    const struct git_view views[] = {git_dir_view(dir, GIT_HOST), git_dir_view(dir, GIT_BASE),
                                     git_dir_common_view(dir, GIT_HOST), git_dir_common_view(dir, GIT_BASE)};
    for (size_t i = 0; i < (string_equal(dir->path, dir->common) ? 2 : 4); i++) {
        cleanup_ref_set struct ref_set refs = {0};
        (void)refs_read(&views[i].files, dir->format, &refs);
        for (size_t n = 0; n < refs.count; n++)
            if (refs.items[n].id.size > 0)
                ARRAY_APPEND(out, refs.items[n].id);
    }
}

static bool is_deleted(const struct tree *tree, const char *path)
{
    const struct entry *entry = tree_find(tree, 0, path).entry;
    return entry && entry_is_change(entry) && !node_exists(&entry->staged);
}

/* `directory` is "worktrees/NAME" in a git directory. Its file "gitdir" names the worktree's ".git". */
static bool worktree_lives(const struct tree *tree, const char *directory)
{
    const struct plain_git_files files = plain_git_files(tree->host_fd, directory);
    cleanup_buffer struct buffer line = {0};
    if (!is_deleted(tree, directory) || git_files_read(&files.files, "gitdir", PATH_MAX, &line) < 0 || line.size == 0)
        return false;
    line.data[strcspn(line.data, "\r\n")] = '\0';
    cleanup_free char *named =
        line.data[0] == '/' ? xstrdup(line.data) : xasprintf("%s/%s/%s", tree->path, directory, line.data);
    cleanup_free char *real = realpath(named, NULL);
    return real && (!path_is_within(real, tree->path) || !is_deleted(tree, real + strlen(tree->path) + 1));
}

bool git_prunes_living_worktree(const struct tree *tree, const struct item *item)
{
    const char *inner = item->entry && !node_exists(&item->entry->staged) ? tree_git_path(tree, item->path) : NULL;
    if (!inner || !path_is_within(inner, WORKTREES))
        return false;
    cleanup_free char *common = directory_before(item->path, inner);
    cleanup_free char *head = path_join(common, HEAD_REF);
    cleanup_free char *all = path_join(common, WORKTREES);
    cleanup_strv struct strv names = {0};
    const char *name = path_after_first(inner);
    if (name)
        strv_take(&names, xmemdup(name, strcspn(name, "/")));
    else
        (void)directory_list(tree->host_fd, all, &names);

    bool lives = false;
    STRV_EACH (each, &names) {
        cleanup_free char *directory = path_join(all, each);
        lives |= worktree_lives(tree, directory);
    }
    return lives && !is_deleted(tree, head);
}
