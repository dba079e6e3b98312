/* Merges the host's and the workspace's edits to one text file. Runs as the caller. */

#include <git2.h>

#include "backends/changes/plan.h"
#include "backends/changes/record.h"
#include "protocol/base/alloc.h"

static bool read_text(int root_fd, const char *path, const struct node *node, bool owned, struct buffer *out)
{
    cleanup_fd int fd = node_open(root_fd, path, node, owned);
    return fd >= 0 && node_read(fd, node, LIMIT_MERGE_BYTES, out) == 0 && content_is_text(out);
}

static git_merge_file_input input_of(const struct buffer *content)
{
    return (git_merge_file_input){
        .version = GIT_MERGE_FILE_INPUT_VERSION, .ptr = buffer_string(content), .size = content->size};
}

static bool merge_texts(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs,
                        struct buffer *out)
{
    const git_merge_file_input inputs[] = {input_of(base), input_of(ours), input_of(theirs)};
    git_merge_file_result result = {0};
    bool clean = git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], NULL) == 0 && result.automergeable;
    if (clean)
        buffer_append(out, result.ptr ? result.ptr : "", result.len);
    git_merge_file_result_free(&result);
    return clean;
}

bool action_merge(const struct tree *tree, struct action *action)
{
    const struct item *item = &action->item;
    /* Lines that merge cleanly can still make a ref or a log that names the wrong commit. */
    if (!S_ISREG(item->entry->base.mode) || !S_ISREG(action->host.mode) || tree_git_path(tree, item->path))
        return false;

    cleanup_buffer struct buffer base = {0};
    cleanup_buffer struct buffer ours = {0};
    cleanup_buffer struct buffer theirs = {0};
    cleanup_buffer struct buffer merged = {0};
    if (!read_text(tree->host_fd, item->path, &action->host, false, &theirs))
        return false;
    if (item->entry->stamp == 0)
        buffer_append(&merged, buffer_string(&theirs), theirs.size);
    else if (layer_read_base(item->layer, item->entry, &base) < 0 ||
             !read_text(layer_files(item->layer), item->path, &item->entry->staged, true, &ours) ||
             !merge_texts(&base, &ours, &theirs, &merged))
        return false;

    action->merged = true;
    action->wanted =
        (struct node){.mode = action->wanted.mode, .size = (int64_t)merged.size, .mtime_ns = realtime_ns()};
    action->content = xmalloc(sizeof(*action->content));
    *action->content = merged;
    merged = (struct buffer){0};
    return true;
}
