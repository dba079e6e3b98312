#include "backends/git/index_quiet.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/git/index_marks.h"
#include "backends/git/paths.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

struct index_file {
    struct buffer content;
    struct stat status;
};

static void index_file_free(struct index_file *file)
{
    buffer_free(&file->content);
}

#define cleanup_index_file CLEANUP(index_file_free)

static bool index_file_read(int root_fd, const char *path, struct index_file *out)
{
    cleanup_fd int fd = open_beneath(root_fd, path, O_RDONLY, 0);
    return fd >= 0 && fstat(fd, &out->status) == 0 && S_ISREG(out->status.st_mode) &&
           out->status.st_size <= LIMIT_GIT_INDEX_BYTES && read_all(fd, LIMIT_GIT_INDEX_BYTES, &out->content) == 0;
}

/* Returns the new file. git trusts no cached status that is as new as its index, so the times are kept. */
static int index_file_create(const struct index_file *file, int dir_fd, const char *name)
{
    cleanup_fd int fd = open_beneath(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL, file->status.st_mode & 0777);
    int r = fd < 0 ? fd : write_all(fd, file->content.data, file->content.size);
    if (r < 0)
        return r;
    const struct timespec times[] = {file->status.st_atim, file->status.st_mtim};
    return futimens(fd, times) < 0 ? -errno : TAKE_FD(fd);
}

/* A workspace's index may hold staged work, so it is replaced in one step. */
static int index_file_replace(const struct index_file *file, int root_fd, const char *path)
{
    const char *name = NULL;
    cleanup_fd int dir_fd = open_parent_beneath(root_fd, path, &name);
    if (dir_fd < 0)
        return dir_fd;
    cleanup_free char *temporary = xasprintf("%s.marked", name);
    (void)unlinkat(dir_fd, temporary, 0);
    cleanup_fd int fd = index_file_create(file, dir_fd, temporary);
    int r = MIN(fd, 0);
    if (r == 0 && (fsync(fd) < 0 || renameat(dir_fd, temporary, dir_fd, name) < 0))
        r = -errno;
    if (r < 0)
        (void)unlinkat(dir_fd, temporary, 0);
    return r;
}

struct work_tree {
    const struct mask_set *set;
    const char *top;
};

static bool mark_if_masked(void *context, const char *path, bool is_marked)
{
    const struct work_tree *tree = context;
    cleanup_free char *joined = tree->top[0] ? xasprintf("%s/%s", tree->top, path) : NULL;
    return is_marked || mask_set_conceals(tree->set, joined ? joined : path);
}

static bool read_marked(const struct mask_set *set, size_t index, int from_fd, struct index_file *out)
{
    const char *path = set->git_indexes.items[index];
    return !mask_set_conceals(set, path) && index_file_read(from_fd, path, out) &&
           git_marks_edit(&out->content, mark_if_masked, &(struct work_tree){set, set->git_tops.items[index]}) > 0;
}

bool git_quiet_read_marked(const struct mask_set *set, int source_fd, const char *path, struct buffer *out)
{
    for (size_t i = 0; i < set->git_indexes.count; i++) {
        cleanup_index_file struct index_file file = {0};
        if (string_equal(set->git_indexes.items[i], path) && read_marked(set, i, source_fd, &file)) {
            buffer_append(out, file.content.data, file.content.size);
            return true;
        }
    }
    return false;
}

int git_quiet_mark(const struct mask_set *set, int from_fd, int to_fd, struct error *err)
{
    for (size_t i = 0; i < set->git_indexes.count; i++) {
        const char *path = set->git_indexes.items[i];
        cleanup_index_file struct index_file file = {0};
        if (!read_marked(set, i, from_fd, &file))
            continue;
        int r = index_file_replace(&file, to_fd, path);
        if (r < 0)
            return error_set(err, r, "cannot tell %s of the masked files", path);
    }
    return 0;
}

static bool note_mark(void *context, const char *path, bool is_marked)
{
    if (is_marked)
        strv_add(context, path);
    return is_marked;
}

static bool keep_listed_mark(void *context, const char *path, bool is_marked)
{
    return is_marked && paths_contain(context, path);
}

int git_quiet_unmark(int source_fd, const char *path, int dir_fd, const char *name)
{
    if (!git_is_index(git_inner_path(path)))
        return 0;

    cleanup_strv struct strv users_own = {0};
    cleanup_index_file struct index_file original = {0};
    if (index_file_read(source_fd, path, &original))
        (void)git_marks_edit(&original.content, note_mark, &users_own);
    strv_sort_unique(&users_own);

    cleanup_index_file struct index_file staged = {0};
    if (!index_file_read(dir_fd, name, &staged) || git_marks_edit(&staged.content, keep_listed_mark, &users_own) <= 0)
        return 0;
    /* No second name, which a crash would leave in the source: a staged file can be made again. */
    cleanup_fd int fd = unlinkat(dir_fd, name, 0) < 0 ? -errno : index_file_create(&staged, dir_fd, name);
    return fd < 0 ? fd : or_errno(fsync(fd));
}
