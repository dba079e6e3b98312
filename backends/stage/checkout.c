#include "backends/stage/checkout.h"

#include <fcntl.h>
#include <stdio.h>

#include "backends/git/index_merge.h"
#include "backends/git/index_quiet.h"
#include "backends/layers/repository/git_dir.h"
#include "backends/stage/stack.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define SCRATCH_FILE ".sandboxd-checkout"

/* In a git directory that worktrees share, only the source's own checkout is the workspace's concern. */
static void find_checkouts(const struct stage *stage, const struct tree *tree, struct git_dirs *out)
{
    git_dirs_find(tree, NULL, out);
    if (tree->role == TREE_SOURCE || out->count == 0)
        return;
    cleanup_free char *own = xmemdup(stage->state.git_index, path_parent_length(stage->state.git_index));
    git_dirs_free(out);
    git_dirs_add(out, tree, own, NULL);
}

static bool is_change_at(const struct tree *tree, const char *directory, const char *inner)
{
    cleanup_free char *path = path_join(directory, inner);
    const struct entry *entry = tree_find(tree, 0, path).entry;
    return entry && entry_is_change(entry);
}

/* The branch that HEAD names in the files of the workspace, as a new string; or NULL. */
static char *read_branch(const struct git_dir *dir)
{
    struct git_view view = git_dir_view(dir, GIT_WORKSPACE);
    cleanup_buffer struct buffer text = {0};
    if (dir->format.is_reftable || git_files_read(&view.files, HEAD_REF, LIMIT_PATH_BYTES, &text) < 0 ||
        !string_starts_with(buffer_string(&text), "ref: " BRANCH_PREFIX))
        return NULL;
    const char *name = text.data + strlen("ref: ");
    cleanup_free char *branch = xmemdup(name, strcspn(name, "\r\n"));
    return path_is_plain(branch) ? TAKE_PTR(branch) : NULL;
}

/* One file holds all the packed refs, and one all of a reftable's, so any change to those counts. */
static bool has_own_checkout(const struct git_dir *dir)
{
    const struct tree *tree = dir->tree;
    cleanup_free char *branch = read_branch(dir);
    return is_change_at(tree, dir->path, HEAD_REF) || is_change_at(tree, dir->path, REFTABLE_LIST_FILE) ||
           is_change_at(tree, dir->common, REFTABLE_LIST_FILE) || is_change_at(tree, dir->common, PACKED_REFS_FILE) ||
           (branch && is_change_at(tree, dir->common, branch));
}

static struct node shown_at(const struct tree *tree, const char *path)
{
    const struct entry *entry = tree_find(tree, 0, path).entry;
    return entry ? entry->staged : tree_covers(tree, 0, path) ? (struct node){0} : node_at(tree->host_fd, path);
}

/* Git makes the directories of refs and of objects when it needs them. */
static int put_file(struct checkout_writer *writer, const char *path, const struct entry *entry,
                    const struct buffer *content)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        cleanup_free char *parent = xmemdup(path, (size_t)(slash - path));
        struct node shown = shown_at(writer->tree, parent);
        if (S_ISDIR(shown.mode))
            continue;
        const struct entry *known = tree_find(writer->tree, 0, parent).entry;
        const struct node made = {S_IFDIR | 0755, .mtime_ns = realtime_ns()};
        const struct node base = known ? known->base : entry_is_change(entry) ? shown : made;
        int r = node_exists(&shown)
                    ? -ENOTDIR
                    : writer->put(writer, parent, &(struct entry){made, base, 0, entry->since_ns, NOT_SAVED}, NULL);
        if (r < 0)
            return r;
    }
    int r = writer->put(writer, path, entry, content);
    return r < 0 ? r : 1;
}

/* An entry that is no change from `content`, and has that saved. */
static struct entry entry_over(struct tree *tree, const char *path, struct node node, const struct buffer *content)
{
    node = (struct node){node.mode, tree_node_flags(tree, path, &node), (int64_t)content->size, node.mtime_ns};
    node_digest_content(&node, content);
    return (struct entry){node, node, 0, realtime_ns(), layer_save_base(tree->layers[0], content)};
}

/* What commands see at a path that is no change. */
static int read_shown(const struct tree *tree, const char *path, struct node *ret, struct buffer *out)
{
    struct item item = tree_find(tree, 0, path);
    if (item.entry && item.entry->flags & ENTRY_BORROWED)
        item = tree_find(tree, 1, path);
    cleanup_fd int fd = node_open(item.entry ? layer_files(item.layer) : tree->host_fd, path,
                                  &(struct node){.mode = S_IFREG}, item.entry != NULL);
    int r = fd < 0 ? fd : node_stat(fd, "", ret);
    if (r < 0 || (!item.entry && git_quiet_read_marked(&tree->masks, tree->host_fd, path, out)))
        return r;
    return node_read(fd, ret, LIMIT_GIT_BASE_BYTES, out);
}

/* `packed` stands in for a file that does not exist. It may be NULL. */
static int retain(struct checkout_writer *writer, const char *directory, const char *inner, const char *packed)
{
    struct tree *tree = writer->tree;
    cleanup_free char *path = path_join(directory, inner);
    const struct entry *known = tree_find(tree, 0, path).entry;
    if ((known && entry_is_kept(known)) || mask_set_find(&tree->masks, path))
        return 0;
    cleanup_buffer struct buffer content = {0};
    struct node node = {S_IFREG | 0644, .mtime_ns = realtime_ns()};
    if (read_shown(tree, path, &node, &content) < 0) {
        if (!packed || node_exists((struct node[]){shown_at(tree, path)}))
            return 0;
        buffer_printf(&content, "%s\n", packed);
    }
    struct entry entry = entry_over(tree, path, node, &content);
    entry.flags = ENTRY_RETAINED;
    return put_file(writer, path, &entry, &content);
}

/* Keeps the first failure, and else whether anything was put. */
static int join_results(int so_far, int result)
{
    return so_far < 0 ? so_far : result < 0 ? result : so_far | result;
}

/* The host's git removes tables as it merges them. */
static int retain_tables(struct checkout_writer *writer, const struct git_view *view)
{
    cleanup_strv struct strv tables = {0};
    int r = retain(writer, view->path, REFTABLE_LIST_FILE, NULL);
    (void)reftable_list(&view->files, &tables);
    STRV_EACH (table, &tables)
        r = join_results(r, retain(writer, view->path, table, NULL));
    return r;
}

static int retain_branch(struct checkout_writer *writer, const struct git_dir *dir)
{
    cleanup_free char *branch = read_branch(dir);
    cleanup_free char *path = branch ? path_join(dir->common, branch) : NULL;
    const struct entry *known = path ? tree_find(dir->tree, 0, path).entry : NULL;
    if (!branch || (known && entry_is_kept(known)))
        return 0;
    struct object_id id = {0};
    cleanup_free char *resolved = NULL;
    bool is_born = git_dir_read_head(dir, GIT_WORKSPACE, &id, &resolved) == 0 && id.size > 0;
    return retain(writer, dir->common, branch, is_born ? id_to_hex(&id).text : NULL);
}

int checkout_retain(const struct stage *stage, struct checkout_writer *writer)
{
    cleanup_git_dirs struct git_dirs dirs = {0};
    find_checkouts(stage, writer->tree, &dirs);
    int r = 0;
    for (size_t i = 0; i < dirs.count; i++) {
        const struct git_dir *dir = dirs.items[i];
        cleanup_free char *head = path_join(dir->path, HEAD_REF);
        if (!dir->is_on_host || !S_ISREG(shown_at(dir->tree, head).mode) || !has_own_checkout(dir))
            continue;
        r = join_results(r, retain(writer, dir->path, "index", NULL));
        if (dir->format.is_reftable) {
            r = join_results(r, retain_tables(writer, (struct git_view[]){git_dir_view(dir, GIT_WORKSPACE)}));
            r = join_results(r, retain_tables(writer, (struct git_view[]){git_dir_common_view(dir, GIT_WORKSPACE)}));
        } else {
            r = join_results(r, retain(writer, dir->path, HEAD_REF, NULL));
            r = join_results(r, retain_branch(writer, dir));
        }
    }
    return r;
}

static int put_objects(struct checkout_writer *writer, const struct git_dir *dir, const struct git_writes *objects)
{
    int r = 0;
    for (size_t i = 0; r >= 0 && i < objects->count; i++) {
        cleanup_free char *path = path_join(dir->common, objects->items[i].path);
        const struct buffer *content = &objects->items[i].content;
        const struct entry entry = {{S_IFREG | 0444, 0, (int64_t)content->size, realtime_ns()},
                                    .stamp = entry_new_stamp(),
                                    .since_ns = realtime_ns(),
                                    .saved_at = NOT_SAVED};
        r = put_file(writer, path, &entry, content);
    }
    return r;
}

/* The base becomes the host's index. A path that both have staged, and that cannot be merged, is left unmerged as git
 * leaves it, so that no commit takes one side unasked. */
static int merge_index(struct checkout_writer *writer, struct git_dir *dir)
{
    struct tree *tree = writer->tree;
    cleanup_free char *path = path_join(dir->path, "index");
    const struct entry *known = tree_find(tree, 0, path).entry;
    struct node host = node_at(tree->host_fd, path);
    if (!known || !entry_is_change(known) || known->flags & (ENTRY_BASE_UNKNOWN | ENTRY_MASKED) ||
        !S_ISREG(known->staged.mode) || !S_ISREG(host.mode) ||
        content_is_same(&known->base, tree->host_fd, path, &host, false))
        return 0;

    const struct git_view views[] = {git_dir_view(dir, GIT_BASE), git_dir_view(dir, GIT_WORKSPACE),
                                     git_dir_view(dir, GIT_HOST)};
    cleanup_buffer struct buffer hosts_bytes = {0};
    cleanup_index_file struct index_file base = {0};
    cleanup_index_file struct index_file ours = {0};
    cleanup_index_file struct index_file theirs = {0};
    cleanup_index_merge struct index_merge merge = {dir->graph.store, &base, &ours, &theirs, .leaves_unmerged = true};
    size_t id_size = dir->format.id_size;
    if (index_read(&views[0].files, id_size, &base) < 0 || index_read(&views[1].files, id_size, &ours) < 0 ||
        git_files_read(&views[2].files, "index", LIMIT_GIT_BASE_BYTES, &hosts_bytes) < 0 ||
        index_parse(&hosts_bytes, id_size, &views[2].files, &theirs) < 0 || index_merge_run(&merge) < 0)
        return 0;

    cleanup_buffer struct buffer content = {0};
    cleanup_strv struct strv own_work = {0};
    (void)index_list_differences(dir->graph.store, &theirs, &merge.merged, &own_work);
    git_quiet_mark_entries(&tree->masks, path, &merge.merged);
    index_write(&merge.merged, &content);
    struct entry entry = entry_over(tree, path, host, &hosts_bytes);
    entry.staged = (struct node){known->staged.mode, NODE_GIT_INDEX, (int64_t)content.size,
                                 MIN(known->staged.mtime_ns, host.mtime_ns)};
    entry.since_ns = known->since_ns;
    entry.stamp = own_work.count > 0 ? known->stamp : 0;
    int r = put_objects(writer, dir, &merge.objects);
    return r < 0 ? r : put_file(writer, path, &entry, &content);
}

/* Git removes the directories that it has emptied, and that would hide what the host's git puts there later. */
static bool hides_hosts_files(const struct tree *tree, const struct item *item)
{
    const char *inner = tree_git_path(tree, item->path);
    cleanup_strv struct strv names = {0};
    if (!S_ISDIR(item->entry->base.mode) || node_exists(&item->entry->staged) ||
        (!git_is_object(inner) && !git_is_state(inner)) || directory_list(tree->host_fd, item->path, &names) < 0)
        return false;
    STRV_EACH (name, &names) {
        cleanup_free char *path = path_join(item->path, name);
        if (!tree_find(tree, 0, path).entry)
            return true;
    }
    return false;
}

static void add_with_deleted_parents(const struct tree *tree, const char *path, struct strv *out)
{
    cleanup_strv struct strv deleted = {0};
    cleanup_free char *above = xstrdup(path);
    for (const struct entry *entry; (entry = tree_find(tree, 0, above).entry) && !node_exists(&entry->staged);
         above[path_parent_length(above)] = '\0')
        strv_add(&deleted, above);
    /* Whoever removes a whole repository means it. */
    if (tree_git_path(tree, above))
        strv_extend(out, &deleted);
}

static bool is_retained_for(const struct git_dir *dir, const char *path)
{
    const struct git_dir common = {dir->common};
    const char *inner = git_dir_inner(dir, path);
    return string_equal(inner, "index") || git_is_ref_storage(inner) ||
           git_is_ref_storage(git_dir_inner(&common, path));
}

int checkout_follow(const struct stage *stage, struct checkout_writer *writer, struct strv *out_dropped)
{
    const struct tree *tree = writer->tree;
    cleanup_git_dirs struct git_dirs dirs = {0};
    find_checkouts(stage, tree, &dirs);
    cleanup_free bool *is_own = xcalloc(dirs.count + 1, sizeof(bool));
    int r = 0;
    for (size_t i = 0; i < dirs.count; i++) {
        is_own[i] = !dirs.items[i]->is_on_host || has_own_checkout(dirs.items[i]);
        r = is_own[i] ? r : join_results(r, merge_index(writer, dirs.items[i]));
    }

    TREE_EACH (item, tree) {
        if (!tree_git_path(tree, item.path))
            continue;
        bool is_needed = entry_is_change(item.entry) || !(item.entry->flags & ENTRY_RETAINED);
        for (size_t i = 0; !is_needed && i < dirs.count; i++)
            is_needed = is_own[i] && is_retained_for(dirs.items[i], item.path);
        if (!is_needed || git_prunes_living_worktree(tree, &item))
            strv_add(out_dropped, item.path);
        else if (hides_hosts_files(tree, &item))
            add_with_deleted_parents(tree, item.path, out_dropped);
    }
    strv_sort_unique(out_dropped);
    return r;
}

/* As the overlay would copy them up. */
static int copy_parents_up(struct tree *tree, const char *path)
{
    struct layer *top = tree->layers[0];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        cleanup_free char *parent = xmemdup(path, (size_t)(slash - path));
        if (layer_find(top, parent))
            continue;
        const struct entry *frozen = tree_find(tree, 1, parent).entry;
        const struct node host = node_at(tree->host_fd, parent);
        struct entry entry = frozen ? *frozen : (struct entry){host, host, 0, realtime_ns(), NOT_SAVED};
        entry.flags &= ~ENTRY_COVERS;
        int r = parents_ensure(layer_files(top), path, entry.staged.mode & 07777);
        if (r < 0 || (r = node_finish_directory(layer_files(top), parent, &entry.staged)) < 0)
            return r;
        layer_amend_one(top, parent, &entry);
    }
    return 0;
}

static int put_unmounted(struct checkout_writer *writer, const char *path, const struct entry *entry,
                         const struct buffer *content)
{
    struct layer *top = writer->tree->layers[0];
    const char *name = NULL;
    int r = copy_parents_up(writer->tree, path);
    cleanup_fd int dir_fd = r < 0 ? r : open_parent_beneath(layer_files(top), path, &name);
    if (dir_fd < 0)
        return dir_fd;
    struct entry put = *entry;
    if (content) {
        put.flags |= ENTRY_COVERS;
        r = node_write(content, &entry->staged, dir_fd, SCRATCH_FILE, &put.staged);
        if (r == 0)
            r = or_errno(renameat(dir_fd, SCRATCH_FILE, dir_fd, name));
        (void)unlinkat(dir_fd, SCRATCH_FILE, 0);
    } else {
        /* Only the overlay can put a directory in the place of a whiteout. */
        r = or_errno(mkdirat(dir_fd, name, entry->staged.mode & 07777));
    }
    if (r == 0)
        layer_amend_one(top, path, &put);
    return r;
}

/* What could not be put is tried again by the next run. */
static int store(struct stage *stage, struct tree *tree, int result, struct error *err)
{
    stage->run_log.writes += result != 0;
    return result != 0 ? layer_write(tree->layers[0], false, err) : 0;
}

int checkout_retain_unmounted(struct stage *stage, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && stage->ops->kind == STAGED_OVERLAY && i < stage->tree_count; i++)
        r = store(stage, &stage->trees[i],
                  checkout_retain(stage, &(struct checkout_writer){put_unmounted, &stage->trees[i]}), err);
    return r;
}

int checkout_follow_unmounted(struct stage *stage, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        struct tree *tree = &stage->trees[i];
        struct dropped dropped = {0};
        r = store(stage, tree, checkout_follow(stage, &(struct checkout_writer){put_unmounted, tree}, &dropped.paths),
                  err);
        if (r == 0 && dropped.paths.count > 0)
            r = stack_drop(stage, i, &dropped, err) ?: stage_save(stage, err);
        strv_free(&dropped.paths);
    }
    return r;
}
