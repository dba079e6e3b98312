#include "backends/git/index_quiet.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* The work tree of one of the set's indexes, or NULL. */
static const char *top_of(const struct mask_set *set, const char *path)
{
    for (size_t i = 0; i < set->git_indexes.count; i++)
        if (string_equal(set->git_indexes.items[i], path) && !mask_set_conceals(set, path))
            return set->git_tops.items[i];
    return NULL;
}

bool git_quiet_mark_entries(const struct mask_set *set, const char *path, struct index_file *index)
{
    const char *top = top_of(set, path);
    bool has_changed = false;
    for (size_t i = 0; top && i < index->count; i++) {
        struct index_entry *entry = &index->items[i];
        cleanup_free char *joined = top[0] ? path_join(top, entry->path) : NULL;
        if (entry->flags & INDEX_ASSUME_UNCHANGED || S_ISDIR(entry->mode) ||
            !mask_set_conceals(set, joined ?: entry->path))
            continue;
        entry->flags |= INDEX_ASSUME_UNCHANGED;
        has_changed = true;
    }
    return has_changed;
}

static bool read_marked(const struct mask_set *set, int root_fd, const char *path, struct buffer *out,
                        struct stat *ret_status)
{
    cleanup_free char *directory = xmemdup(path, path_parent_length(path));
    const struct plain_git_files beside = plain_git_files(root_fd, directory);
    cleanup_fd int fd = top_of(set, path) ? open_regular_beneath(root_fd, path) : -1;
    cleanup_buffer struct buffer bytes = {0};
    cleanup_index_file struct index_file index = {0};
    if (fd < 0 || fstat(fd, ret_status) < 0 || read_all(fd, LIMIT_GIT_INDEX_BYTES, &bytes) < 0 ||
        index_parse(&bytes, 0, &beside.files, &index) < 0 || !git_quiet_mark_entries(set, path, &index))
        return false;
    index_write(&index, out);
    return true;
}

bool git_quiet_read_marked(const struct mask_set *set, int source_fd, const char *path, struct buffer *out)
{
    return top_of(set, path) && read_marked(set, source_fd, path, out, &(struct stat){0});
}

/* A workspace's index may hold staged work, so it is replaced in one step. Git trusts no cached status that is as new
 * as its index, so the times are kept. */
static int replace_index(int root_fd, const char *path, const struct buffer *content, const struct stat *status)
{
    const char *name = NULL;
    cleanup_fd int dir_fd = open_parent_beneath(root_fd, path, &name);
    if (dir_fd < 0)
        return dir_fd;
    cleanup_free char *temporary = xasprintf("%s.marked", name);
    (void)unlinkat(dir_fd, temporary, 0);
    cleanup_fd int fd = open_beneath(dir_fd, temporary, O_WRONLY | O_CREAT | O_EXCL, status->st_mode & 0777);
    int r = fd < 0 ? fd : write_all(fd, content->data, content->size);
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    if (r == 0 && (futimens(fd, times) < 0 || fsync(fd) < 0 || renameat(dir_fd, temporary, dir_fd, name) < 0))
        r = -errno;
    if (r < 0)
        (void)unlinkat(dir_fd, temporary, 0);
    return r;
}

int git_quiet_mark(const struct mask_set *set, int from_fd, int to_fd, struct error *err)
{
    STRV_EACH (path, &set->git_indexes) {
        cleanup_buffer struct buffer marked = {0};
        struct stat status;
        int r = read_marked(set, from_fd, path, &marked, &status) ? replace_index(to_fd, path, &marked, &status) : 0;
        if (r < 0)
            return error_set(err, r, "cannot tell %s of the masked files", path);
    }
    return 0;
}
