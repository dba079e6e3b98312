#include "backends/layers/changes/diff.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "backends/sys/process.h"
#include "protocol/base/io.h"

/* libgit2 cannot be interrupted, and takes minutes over some large files. More content than this is compared in a
 * process that can be killed. */
#define IN_PROCESS_BYTES (128 * 1024UL)
#define ASK_INTERVAL_MS 50
#define READ_BYTES (64 * 1024UL)
#define EXIT_WITH_ERROR 2 /* the pipe then carries a `struct error` in place of the output */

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

void diff_input_read(const struct change *change, struct diff_input *ret)
{
    *ret = (struct diff_input){
        .old = side_of(change, change->old.path, change->before),
        .new = side_of(change, change->new.path, change->after),
    };
    struct patch_side *old = &ret->old;
    struct patch_side *new = &ret->new;
    old->unread = old->mode && change_read(change, true, LIMIT_DIFF_FILE_BYTES, &old->content) < 0;
    new->unread = new->mode &&change_read(change, false, LIMIT_DIFF_FILE_BYTES, &new->content) < 0;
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

static int compare(const struct diff_input *input, struct buffer *out, struct error *err)
{
    const struct patch_side *old = &input->old;
    const struct patch_side *new = &input->new;
    cleanup_buffer struct buffer comments = {0};
    struct buffer *old_out = old->in_git ? &comments : out;
    struct buffer *new_out = new->in_git ? &comments : out;

    /* Git spells a change of type as a deletion and an addition. */
    int r = 0;
    if (old->mode && new->mode && (S_ISLNK(old->mode) != S_ISLNK(new->mode) || old->in_git != new->in_git)) {
        r = git_patch_append(old_out, old, &(struct patch_side){.path = old->path}, err);
        if (r == 0)
            r = git_patch_append(new_out, &(struct patch_side){.path = new->path}, new, err);
    } else {
        r = git_patch_append(new_out, old, new, err);
    }
    append_as_comments(out, &comments);
    return r;
}

/* Other threads' locks stay held in the child, so compare() must take none but the allocator's. */
static _Noreturn void run_child(const struct diff_input *input, pid_t parent, int output_fd)
{
    if (dup2(output_fd, STDOUT_FILENO) < 0 || !process_die_with_parent(parent))
        _exit(EXIT_FAILURE);
    /* A copy of another thread's descriptor would keep that thread's flock. */
    closefrom(STDERR_FILENO + 1);
    struct buffer output = {0};
    struct error err = {0};
    if (compare(input, &output, &err) < 0)
        _exit(write_all(STDOUT_FILENO, &err, sizeof(err)) < 0 ? EXIT_FAILURE : EXIT_WITH_ERROR);
    _exit(write_all(STDOUT_FILENO, output.data, output.size) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int collect(int fd, const struct progress *progress, struct buffer *out, struct error *err)
{
    for (;;) {
        int r = progress_report(progress, "comparing", 0, 0, err);
        if (r < 0)
            return r;
        if (poll(&(struct pollfd){fd, POLLIN}, 1, ASK_INTERVAL_MS) <= 0)
            continue;
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, READ_BYTES), READ_BYTES));
        if (size < 0)
            return error_set(err, -errno, "cannot read from the process for comparing");
        buffer_commit(out, (size_t)size);
        if (size == 0)
            return 0;
    }
}

int diff_write(const struct diff_input *input, const struct progress *progress, struct buffer *out, struct error *err)
{
    if (input->old.content.size + input->new.content.size <= IN_PROCESS_BYTES)
        return compare(input, out, err);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, -errno, "cannot make a pipe for comparing");
    cleanup_fd int read_fd = ends[0];
    cleanup_fd int write_fd = ends[1];
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        return error_set(err, -errno, "cannot start a process for comparing");
    if (child == 0)
        run_child(input, parent, write_fd);
    fd_close(&write_fd);

    size_t start = out->size;
    int r = collect(read_fd, progress, out, err);
    if (r < 0)
        (void)kill(child, SIGKILL);
    int status = -1;
    (void)TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (r < 0 || status == 0)
        return r;

    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_WITH_ERROR && out->size - start == sizeof(*err)) {
        memcpy(err, out->data + start, sizeof(*err));
        return error_negative(err->code);
    }
    return error_raise(err, ERROR_IO,
                       "the process for comparing died before it finished; it may have run out of memory");
}
