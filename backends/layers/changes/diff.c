#include "backends/layers/changes/diff.h"

#include <string.h>

#include "backends/layers/changes/killable.h"

/* libgit2 cannot be interrupted, and takes minutes over some large files. More content than this is compared in a
 * process that can be killed. */
#define IN_PROCESS_BYTES (128 * 1024UL)

static struct patch_side side_of(const struct change *change, const char *path, const struct node *node)
{
    return (struct patch_side){
        .path = tree_shown_path(change->tree, path),
        .mode = git_patch_mode(node->mode),
        .in_git = tree_git_path(change->tree, path) != NULL,
    };
}

static void append_as_comments(struct buffer *out, const struct buffer *text)
{
    for (size_t at = 0; at < text->size;) {
        const char *newline = memchr(text->data + at, '\n', text->size - at);
        size_t length = newline ? (size_t)(newline - text->data) + 1 - at : text->size - at;
        buffer_append_string(out, "# ");
        buffer_append(out, text->data + at, length);
        at += length;
    }
}

static int read_after(const struct change *change, struct buffer *out)
{
    if (change->after->size > LIMIT_DIFF_FILE_BYTES)
        return -EFBIG;
    cleanup_fd int fd = change_open_after(change);
    return fd < 0 ? fd : node_read(fd, change->after, LIMIT_DIFF_FILE_BYTES, out);
}

void diff_input_read(const struct change *change, struct diff_input *ret)
{
    *ret = (struct diff_input){
        .old = side_of(change, change->old.path, change->before),
        .new = side_of(change, change->new.path, change->after),
        .changes_type = !node_same_type(change->before, change->after),
    };
    struct patch_side *old = &ret->old;
    struct patch_side *new = &ret->new;
    old->unread = old->mode && change_read_before(change, LIMIT_DIFF_FILE_BYTES, &old->content) < 0;
    new->unread = new->mode &&read_after(change, &new->content) < 0;
}

static bool is_text(const struct patch_side *side)
{
    return !side->unread && content_is_text(&side->content);
}

size_t diff_input_least_bytes(const struct diff_input *input)
{
    size_t old = input->old.content.size;
    size_t new = input->new.content.size;
    return is_text(&input->old) && is_text(&input->new) ? MAX(old, new) - MIN(old, new) : 0;
}

void diff_input_free(struct diff_input *input)
{
    free(input->old.path);
    free(input->new.path);
    buffer_free(&input->old.content);
    buffer_free(&input->new.content);
    *input = (struct diff_input){0};
}

static int compare(const void *argument, struct buffer *out, struct error *err)
{
    const struct diff_input *input = argument;
    const struct patch_side *old = &input->old;
    const struct patch_side *new = &input->new;
    cleanup_buffer struct buffer comments = {0};
    struct buffer *old_out = old->in_git ? &comments : out;
    struct buffer *new_out = new->in_git ? &comments : out;

    /* Git spells a change of type as a deletion and an addition. */
    int r = 0;
    if (old->mode && new->mode && (input->changes_type || old->in_git != new->in_git)) {
        r = git_patch_append(old_out, old, &(struct patch_side){.path = old->path}, err);
        if (r == 0)
            r = git_patch_append(new_out, &(struct patch_side){.path = new->path}, new, err);
    } else {
        r = git_patch_append(new_out, old, new, err);
    }
    append_as_comments(out, &comments);
    return r;
}

int diff_write(const struct diff_input *input, const struct progress *progress, struct buffer *out, struct error *err)
{
    if (input->old.content.size + input->new.content.size <= IN_PROCESS_BYTES)
        return compare(input, out, err);
    return killable_run(compare, input, progress, "comparing", out, err);
}
