#include "backends/git/patch.h"

#include <git2.h>
#include <string.h>
#include <sys/stat.h>

unsigned git_patch_mode(mode_t mode)
{
    if (S_ISLNK(mode))
        return GIT_FILEMODE_LINK;
    return !S_ISREG(mode) ? 0 : mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
}

static bool needs_escape(unsigned char byte)
{
    return byte < 0x20 || byte >= 0x7f || byte == '"' || byte == '\\';
}

/* Git's C-style quoting, which keeps every header line in printable ASCII. */
static void append_name(struct buffer *out, const char *prefix, const char *path)
{
    bool quoted = false;
    for (const char *at = path; *at; at++)
        quoted |= needs_escape((unsigned char)*at);

    buffer_append(out, "\"", quoted);
    buffer_append_string(out, prefix);
    for (const char *at = path; *at; at++) {
        if (*at == '"' || *at == '\\')
            buffer_printf(out, "\\%c", *at);
        else if (*at == '\n' || *at == '\t')
            buffer_append_string(out, *at == '\n' ? "\\n" : "\\t");
        else if (needs_escape((unsigned char)*at))
            buffer_printf(out, "\\%03o", (unsigned char)*at);
        else
            buffer_append_byte(out, *at);
    }
    buffer_append(out, "\"", quoted);
}

static void append_side_name(struct buffer *out, const char *lead, const char *prefix, const struct patch_side *side,
                             const char *end)
{
    buffer_append_string(out, lead);
    if (side->mode)
        append_name(out, prefix, side->path);
    else
        buffer_append_string(out, "/dev/null");
    buffer_append_string(out, end);
}

static bool same_content(const struct patch_side *old, const struct patch_side *new)
{
    return !old->unread && !new->unread &&buffer_equal(&old->content, &new->content);
}

static void append_header(struct buffer *out, const struct patch_side *old, const struct patch_side *new)
{
    buffer_append_string(out, "diff --git ");
    append_name(out, "a/", old->mode ? old->path : new->path);
    buffer_append_byte(out, ' ');
    append_name(out, "b/", new->mode ? new->path : old->path);
    buffer_append_byte(out, '\n');

    if (!old->mode)
        buffer_printf(out, "new file mode %o\n", new->mode);
    else if (!new->mode)
        buffer_printf(out, "deleted file mode %o\n", old->mode);
    else if (old->mode != new->mode)
        buffer_printf(out, "old mode %o\nnew mode %o\n", old->mode, new->mode);

    if (old->mode && new->mode && strcmp(old->path, new->path) != 0) {
        if (same_content(old, new))
            buffer_append_string(out, "similarity index 100%\n");
        append_side_name(out, "rename from ", "", old, "\n");
        append_side_name(out, "rename to ", "", new, "\n");
    }
}

static int compare_failure(const char *path, struct error *err)
{
    const git_error *last = git_error_last();
    return error_raise(err, ERROR_IO, "cannot compare the versions of %s: %s", path,
                       last ? last->message : "libgit2 failed");
}

/* A binary patch is applied only with the whole ids. */
static int append_index(struct buffer *out, const struct patch_side *old, const struct patch_side *new, bool whole,
                        struct error *err)
{
    const struct patch_side *sides[] = {old, new};
    char ids[2][GIT_OID_HEXSZ + 1];
    for (size_t i = 0; i < 2; i++) {
        git_oid id = {0};
        if (sides[i]->mode &&
            git_odb_hash(&id, buffer_string(&sides[i]->content), sides[i]->content.size, GIT_OBJECT_BLOB) < 0)
            return compare_failure(sides[i]->path, err);
        git_oid_tostr(ids[i], whole ? sizeof(ids[i]) : sizeof("1234567"), &id);
    }
    buffer_printf(out, "index %s..%s", ids[0], ids[1]);
    if (old->mode == new->mode)
        buffer_printf(out, " %o", old->mode);
    buffer_append_byte(out, '\n');
    return 0;
}

static int append_content(struct buffer *out, const struct patch_side *old, const struct patch_side *new,
                          struct error *err)
{
    git_diff_options options;
    git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
    options.flags = GIT_DIFF_SHOW_BINARY | GIT_DIFF_INDENT_HEURISTIC;
    git_patch *patch = NULL;
    CLEANUP(git_buf_dispose) git_buf text = {0};
    int status =
        git_patch_from_buffers(&patch, old->mode ? buffer_string(&old->content) : NULL, old->content.size, "x",
                               new->mode ? buffer_string(&new->content) : NULL, new->content.size, "x", &options);
    if (status == 0)
        status = git_patch_to_buf(&text, patch);
    git_patch_free(patch);
    if (status < 0 || !text.ptr)
        return compare_failure(new->path, err);

    /* What comes before the first of these is libgit2's header for a file named x. */
    const char *hunks = strstr(text.ptr, "\n@@ -");
    const char *body = hunks ? hunks : strstr(text.ptr, "\nGIT binary patch\n");
    if (!body)
        return error_raise(err, ERROR_IO, "libgit2 gave no difference for %s", new->path);
    int r = append_index(out, old, new, !hunks, err);
    if (hunks) {
        /* The tab tells where a name with spaces ends. */
        append_side_name(out, "--- ", "a/", old, old->mode && strchr(old->path, ' ') ? "\t\n" : "\n");
        append_side_name(out, "+++ ", "b/", new, new->mode &&strchr(new->path, ' ') ? "\t\n" : "\n");
    }
    buffer_append(out, body + 1, text.size - (size_t)(body + 1 - text.ptr));
    return r;
}

int git_patch_append(struct buffer *out, const struct patch_side *old, const struct patch_side *new, struct error *err)
{
    bool same = same_content(old, new);
    if (same && old->mode == new->mode && (!old->mode || strcmp(old->path, new->path) == 0))
        return 0;
    append_header(out, old, new);
    if (same)
        return old->mode && new->mode ? 0 : append_index(out, old, new, false, err);
    if (!old->unread && !new->unread)
        return append_content(out, old, new, err);

    append_side_name(out, "Binary files ", "a/", old, "");
    append_side_name(out, " and ", "b/", new, " differ\n");
    return 0;
}
