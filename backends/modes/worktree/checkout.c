#include "backends/modes/worktree/checkout.h"

#include <fcntl.h>
#include <limits.h>
#include <strings.h>

#include "backends/git/paths.h"
#include "backends/layers/fs/files.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define ENTRIES_PER_TICK 64

struct checkout {
    const struct mode_tree *tree;
    struct setup_clock *clock;
    git_commit *commit;
    int root_fd;
    int64_t entries;
    struct error *err;
    int result;
};

int git_failure(struct error *err, const char *what)
{
    const git_error *last = git_error_last();
    return error_raise(err, ERROR_IO, "%s: %s", what, last ? last->message : "libgit2 gave no reason");
}

/* Git records one bit of the mode. The rest follows the host's file, so that an edit is not also a change of mode. */
static mode_t permissions(const struct checkout *checkout, const char *path, mode_t recorded)
{
    struct node host = node_at(checkout->tree->host_fd, path);
    if ((host.mode & (S_IFMT | S_IXUSR)) != (recorded & (S_IFMT | S_IXUSR)))
        return recorded & 0777;
    return (host.mode & 0777) | (S_ISDIR(recorded) ? S_IRWXU : S_IRUSR);
}

static int write_file(const struct checkout *checkout, git_blob *blob, const char *path, mode_t recorded)
{
    git_blob_filter_options options = GIT_BLOB_FILTER_OPTIONS_INIT;
    options.flags = GIT_BLOB_FILTER_ATTRIBUTES_FROM_COMMIT;
    options.attr_commit_id = *git_commit_id(checkout->commit);
    CLEANUP(git_buf_dispose) git_buf content = {0};
    if (git_blob_filter(&content, blob, path, &options) < 0)
        return git_failure(checkout->err, path);

    cleanup_fd int fd = open_beneath(checkout->root_fd, path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    int r = fd < 0 ? fd : write_all(fd, content.ptr, content.size);
    if (r >= 0)
        r = fd_chmod(fd, permissions(checkout, path, recorded));
    return r < 0 ? error_set(checkout->err, r, "cannot check out %s", path) : 0;
}

static int write_link(const struct checkout *checkout, git_blob *blob, const char *path, int parent)
{
    cleanup_free char *target = xmemdup(git_blob_rawcontent(blob), MIN(git_blob_rawsize(blob), (size_t)PATH_MAX));
    return symlinkat(target, parent, path_name(path)) < 0
               ? error_set(checkout->err, -errno, "cannot check out %s", path)
               : 0;
}

static int write_entry(const struct checkout *checkout, const git_tree_entry *entry, const char *path, int parent)
{
    git_filemode_t recorded = git_tree_entry_filemode(entry);
    /* A submodule is an empty directory until `git submodule update`. */
    if (recorded == GIT_FILEMODE_TREE || recorded == GIT_FILEMODE_COMMIT) {
        mode_t mode = permissions(checkout, path, S_IFDIR | 0755);
        if (mkdirat(parent, path_name(path), mode) < 0 || fchmodat(parent, path_name(path), mode, 0) < 0)
            return error_set(checkout->err, -errno, "cannot check out %s", path);
        return 0;
    }
    git_blob *blob = NULL;
    if (git_blob_lookup(&blob, git_commit_owner(checkout->commit), git_tree_entry_id(entry)) < 0)
        return git_failure(checkout->err, path);
    int r = recorded == GIT_FILEMODE_LINK ? write_link(checkout, blob, path, parent)
                                          : write_file(checkout, blob, path, recorded);
    git_blob_free(blob);
    return r;
}

static bool is_safe_name(const char *name)
{
    return path_is_plain(name) && !strchr(name, '/') && strcasecmp(name, GIT_DIR_NAME) != 0;
}

/* Returns 1 for a masked entry, which is not to be entered. */
static int check_out(struct checkout *checkout, const char *directory, const git_tree_entry *entry)
{
    const struct mode_tree *tree = checkout->tree;
    cleanup_free char *path = xasprintf("%s%s", directory, git_tree_entry_name(entry));
    if (!is_safe_name(git_tree_entry_name(entry)) || strlen(path) > LIMIT_PATH_BYTES)
        return error_raise(checkout->err, ERROR_INVALID_PATH, "the commit holds a path that cannot be checked out: %s",
                           path);
    int r = ++checkout->entries % ENTRIES_PER_TICK
                ? 0
                : setup_clock_tick(checkout->clock, checkout->entries, checkout->err);
    if (r < 0)
        return r;

    const char *name = NULL;
    cleanup_fd int parent = open_parent_beneath(checkout->root_fd, path, &name);
    if (parent < 0)
        return error_set(checkout->err, parent, "cannot check out %s", path);
    const struct mask *mask = mask_set_find(tree->masks, path);
    if (!mask || mask->mode == MASK_READONLY)
        return write_entry(checkout, entry, path, parent);
    r = mask->mode == MASK_HIDE ? 0 : mask_stand_in_create(mask, tree->host_fd, parent, name, checkout->err);
    return r < 0 ? r : 1;
}

static int visit(const char *directory, const git_tree_entry *entry, void *context)
{
    struct checkout *checkout = context;
    int r = check_out(checkout, directory, entry);
    checkout->result = MIN(r, 0);
    return r < 0 ? GIT_EUSER : r;
}

int checkout_files(const struct mode_tree *tree, struct setup_clock *clock, git_commit *commit, int root_fd,
                   struct error *err)
{
    git_tree *files = NULL;
    struct checkout checkout = {tree, clock, commit, root_fd, .err = err};
    clock->phase = "checking out";
    int walked = git_commit_tree(&files, commit);
    if (walked == 0)
        walked = git_tree_walk(files, GIT_TREEWALK_PRE, visit, &checkout);
    git_tree_free(files);
    if (walked < 0)
        return checkout.result < 0 ? checkout.result : git_failure(err, "cannot read the commit's tree");
    return 0;
}

int checkout_index(git_commit *commit, int git_fd, struct error *err)
{
    struct node old = {0};
    (void)node_stat(git_fd, "index", &old);
    if ((unlinkat(git_fd, "index", 0) < 0 && errno != ENOENT) ||
        (unlinkat(git_fd, "index.lock", 0) < 0 && errno != ENOENT))
        return error_set(err, -errno, "cannot replace the worktree's index");
    cleanup_free char *path = xasprintf("%s/index", fd_path(git_fd).text);
    git_tree *tree = NULL;
    git_index *index = NULL;
    bool written = git_commit_tree(&tree, commit) == 0 && git_index_open(&index, path) == 0 &&
                   git_index_read_tree(index, tree) == 0 && git_index_write(index) == 0;
    int r = written ? 0 : git_failure(err, "cannot write the worktree's index");
    git_index_free(index);
    git_tree_free(tree);
    /* libgit2 leaves the mode to the umask, and a mode that git then corrects would count as a change. */
    if (r >= 0 && fchmodat(git_fd, "index", S_ISREG(old.mode) ? old.mode & 0666 : 0644, 0) < 0)
        return error_set(err, -errno, "cannot write the worktree's index");
    return r;
}
