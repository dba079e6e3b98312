/* Turns a file of the work tree into a blob. No filter of git's is run, so what can be told without one stands in. */
#include "backends/git/attributes.h"
#include "backends/git/bytes.h"
#include "backends/git/patch.h"
#include "backends/layers/merge.h"
#include "backends/stage/history_content.h"
#include "backends/stage/ops/branch.h"

/* Whether git has hashed this very file, through whatever filters it has, by git's own test. */
static const struct index_entry *find_staged(const struct committing *committing, const char *path,
                                             const struct node *file)
{
    const struct index_entry *entry = index_find(&committing->index, path);
    if (!entry || entry->flags & INDEX_STAGE || entry->more_flags || file->mtime_ns >= committing->index_ns)
        return NULL;
    struct byte_reader time = BYTE_READER(entry->status + 8, 8);
    int64_t seconds = (int64_t)bytes_take_number(&time, 4);
    bool is_same = seconds * NS_PER_SECOND + (int64_t)bytes_take_number(&time, 4) == file->mtime_ns &&
                   (int64_t)bytes_take_number(&BYTE_READER(entry->owner_and_size + 8, 4), 4) == file->size;
    return is_same && object_exists(committing->store, &entry->id) ? entry : NULL;
}

static bool read_text(const struct committing *committing, const struct git_leaf *leaf, struct buffer *out)
{
    return S_ISREG(leaf->mode) && object_read_as(committing->store, &leaf->id, OBJECT_BLOB, out) == 0 &&
           out->size <= LIMIT_MERGE_BYTES && content_is_text(out);
}

static void drop_carriage_returns(struct buffer *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] != '\r' || text->data[i + 1] != '\n')
            text->data[kept++] = text->data[i];
    buffer_truncate(text, kept);
}

/* The staged file also has what the host had changed and the workspace's HEAD lacks. That is not the workspace's work,
 * and is taken out where the lines allow. */
static void keep_own_edits(const struct committing *committing, const struct item *item, const struct git_leaf *tip,
                           struct buffer *content)
{
    struct git_leaf root;
    cleanup_buffer struct buffer root_text = {0};
    cleanup_buffer struct buffer tip_text = {0};
    cleanup_buffer struct buffer base = {0};
    cleanup_buffer struct buffer own = {0};
    if (!item->entry || !content_is_text(content) || layer_read_base(item->layer, item->entry, &base) < 0 ||
        trees_find(committing->store, &committing->root_tree, item->path, &root) < 0 ||
        !read_text(committing, &root, &root_text) || !read_text(committing, tip, &tip_text))
        return;
    /* Git converts line ends here. */
    if (strstr(buffer_string(&base), "\r\n") && !strchr(buffer_string(&root_text), '\r')) {
        drop_carriage_returns(&base);
        drop_carriage_returns(content);
    }
    if (buffer_equal(&base, &root_text) || buffer_equal(content, &tip_text) ||
        merge_is_contained(&root_text, &base, &tip_text) || !text_merge(&base, content, &root_text, &own))
        return;
    buffer_truncate(content, 0);
    buffer_append(content, buffer_string(&own), own.size);
}

static struct entry work_file(const struct tree *tree, struct item *item)
{
    item->entry = item->entry && entry_is_change(item->entry) ? item->entry : NULL;
    const struct node origin = item->entry ? (struct node){0} : node_at(tree->origin_fd, item->path);
    return item->entry ? *item->entry : (struct entry){origin, origin};
}

static bool is_blob_of(const struct object_id *id, const struct buffer *content)
{
    struct object_id real = object_id_of(id->size ?: SHA1_ID_BYTES, OBJECT_BLOB, buffer_string(content), content->size);
    return id_equal(id, &real);
}

bool committing_lacks_staged(const struct committing *committing, const char *path)
{
    const struct index_entry *staged = index_find(&committing->index, path);
    struct git_leaf tip = {0};
    (void)trees_find(committing->store, &committing->tip_tree, path, &tip);
    if (!staged || staged->more_flags || id_equal(&tip.id, &staged->id))
        return false;
    struct item item = tree_find(committing->source, 0, path);
    const struct entry file = work_file(committing->source, &item);
    cleanup_buffer struct buffer content = {0};
    return !find_staged(committing, path, &file.staged) &&
           (content_read(NULL, committing->source, path, &file, LIMIT_OBJECT_BYTES, &content) < 0 ||
            !is_blob_of(&staged->id, &content));
}

static bool is_converted(const struct tree *tree, const char *path)
{
    const struct plain_git_files host = plain_git_files(tree->host_fd, "");
    return git_attributes_convert(&host.files, path);
}

/* Whether git has made the staged blob from `content` by dropping its carriage returns. */
static bool has_other_line_ends(const struct index_entry *staged, const struct buffer *content)
{
    cleanup_buffer struct buffer text = {0};
    buffer_append(&text, buffer_string(content), content->size);
    drop_carriage_returns(&text);
    return text.size < content->size && is_blob_of(&staged->id, &text);
}

int committing_take_file(struct committing *committing, struct git_leaf *leaf, struct error *err)
{
    const struct tree *tree = committing->source;
    struct item item = tree_find(tree, 0, leaf->path);
    const struct entry file = work_file(tree, &item);
    const struct git_leaf tip = *leaf;
    *leaf = (struct git_leaf){leaf->path, git_patch_mode(file.staged.mode)};
    if (leaf->mode == 0)
        return 0;

    /* The index is the command's, so it is believed only where the file alone cannot tell. */
    cleanup_buffer struct buffer content = {0};
    int r = content_read(NULL, tree, leaf->path, &file, LIMIT_OBJECT_BYTES, &content);
    const struct index_entry *staged = find_staged(committing, leaf->path, &file.staged);
    bool needs_git = S_ISREG(leaf->mode) && is_converted(tree, leaf->path);
    if (staged && (needs_git || r == -EFBIG || has_other_line_ends(staged, &content))) {
        leaf->id = staged->id;
        return 0;
    }
    if (needs_git && r == 0 && !is_blob_of(&tip.id, &content)) {
        error_raise(err, ERROR_UNAVAILABLE,
                    "nothing was applied: git stores %.800s through a filter, which only git can run", leaf->path);
        return error_hint(err, "'git add' it inside the workspace first, or leave it out with --exclude");
    }
    if (r == 0 && S_ISREG(leaf->mode))
        keep_own_edits(committing, &item, &tip, &content);
    size_t before = committing->objects->count;
    if (r == 0)
        leaf->id = object_add(committing->store, OBJECT_BLOB, &content, committing->objects);
    committing->bytes += committing->objects->count > before ? (int64_t)content.size : 0;
    if (r == -ENODATA)
        return apply_refuse_restless(leaf->path, err);
    if (r == 0 && committing->bytes <= LIMIT_BRANCH_BYTES)
        return 0;
    error_raise(err, ERROR_LIMIT_EXCEEDED,
                "nothing was applied: with %.600s the uncommitted files are over %ld MiB, or that one is over %ld MiB",
                leaf->path, LIMIT_BRANCH_BYTES >> 20, LIMIT_OBJECT_BYTES >> 20);
    return error_hint(err, "commit them inside the workspace first, or leave them out with --exclude");
}
