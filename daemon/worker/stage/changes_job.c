/* workspace.changes. A list of more than one page is kept in a file, so that each further page costs only its own
 * length and all pages show one moment. */

#include <fcntl.h>
#include <inttypes.h>

#include "backends/stage/ops/review.h"
#include "backends/sys/beneath.h"
#include "daemon/worker/stage/change_json.h"
#include "protocol/base/alloc.h"
#include "protocol/limits.h"

#define LISTING_FILE "listing"
#define KEY_CHARS 16

struct query {
    struct change_filter *filter;
    bool sensitive_only;
    bool folds_ignored;
    bool folds_git;
    int64_t limit;
    uint64_t key; /* names the changes and the selection; 0 on the first page */
    size_t first;
};

/* The file is this, the offset of each change and of their end, the result without its changes, and the changes. */
struct listing_head {
    uint64_t key;
    uint64_t count;
};

static int decode_query(struct job *job, struct query *query, struct error *err)
{
    const char *cursor = NULL;
    int r = FIELDS_DECODE(job->params, "params", err, FILTER_FIELDS(query->filter),
                          FIELD_BOOL("sensitive_only", &query->sensitive_only),
                          FIELD_BOOL("fold_ignored", &query->folds_ignored), FIELD_BOOL("fold_git", &query->folds_git),
                          FIELD_INT("limit", &query->limit, 1, INT64_MAX), FIELD_STRING("cursor", &cursor));
    query->limit = MIN(query->limit, LIMIT_PAGE_ITEMS);
    if (r < 0 || !cursor)
        return r;
    char *end;
    query->key = strtoull(cursor, &end, 16);
    if (end - cursor == KEY_CHARS && *end == '-')
        query->first = strtoull(end + 1, &end, 10);
    if (*end || query->key == 0 || query->first == 0)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.cursor is not a next_cursor of workspace.changes");
    return 0;
}

static uint64_t key_of(const struct query *query, const char *revision)
{
    cleanup_buffer struct buffer text = {0};
    record_put_string(&text, revision);
    record_put_strv(&text, &query->filter->include);
    record_put_strv(&text, &query->filter->exclude);
    record_put_int(&text, query->sensitive_only);
    record_put_int(&text, query->folds_ignored);
    record_put_int(&text, query->folds_git);
    record_put_int(&text, query->filter->drops_ignored);
    return digest_of(text.data, text.size).low | 1;
}

static void set_next_cursor(struct json_object *result, uint64_t key, size_t end, size_t count)
{
    cleanup_free char *cursor = end < count ? xasprintf("%016" PRIx64 "-%zu", key, end) : NULL;
    json_set_string(result, "next_cursor", cursor);
}

static void encode_change(struct buffer *out, const struct change *change)
{
    const struct node *node = change_node(change);
    record_put_int(out, change->op);
    record_put_int(out, change->sensitive);
    record_put_int(out, change->ignored);
    record_put_int(out, node->mode);
    record_put_int(out, node->size);
    record_put_string(out, change->new.path);
    record_put_string(out, change->op == CHANGE_RENAMED ? change->old.path : NULL);
    record_put_string(out, change->tree->role == TREE_GIT_DIR ? change->tree->path : NULL);
    record_put_string(out, change->conflict);
}

static struct json_object *decode_change(struct record *record)
{
    struct change change = {.op = (enum change_op)record_get_range(record, 0, CHANGE_OP_COUNT - 1)};
    change.sensitive = record_get_int(record);
    change.ignored = record_get_int(record);
    struct node node = {.mode = (uint32_t)record_get_int(record)};
    node.size = record_get_int(record);
    cleanup_free char *path = record_get_string(record);
    cleanup_free char *old_path = record_get_string(record);
    cleanup_free char *root = record_get_string(record);
    cleanup_free char *conflict = record_get_string(record);

    const struct tree tree = {.path = root, .role = root ? TREE_GIT_DIR : TREE_SOURCE};
    change.tree = &tree;
    change.before = change.after = &node;
    change.new.path = path;
    change.old.path = old_path;
    change.conflict = conflict;
    return change_to_json(&change);
}

/* Without room for it, the next page is worked out afresh. */
static void write_listing(int dir_fd, uint64_t key, struct json_object *overview, const struct change_list *list)
{
    cleanup_buffer struct buffer file = {0};
    buffer_append(&file, &(struct listing_head){key, list->count}, sizeof(struct listing_head));
    size_t table_size = (list->count + 1) * sizeof(uint64_t);
    buffer_reserve(&file, table_size);
    buffer_commit(&file, table_size);
    json_write(&file, overview);
    for (size_t i = 0; i <= list->count; i++) {
        memcpy(file.data + sizeof(struct listing_head) + i * sizeof(uint64_t), &(uint64_t){file.size},
               sizeof(uint64_t));
        if (i < list->count)
            encode_change(&file, &list->items[i]);
    }
    unlinkat(dir_fd, LISTING_FILE, 0);
    (void)file_replace(dir_fd, LISTING_FILE, &file, false);
}

static uint64_t read_offset(int fd, size_t position)
{
    uint64_t offset = 0;
    (void)pread_exact(fd, &offset, sizeof(offset), (int64_t)(sizeof(struct listing_head) + position * sizeof(offset)));
    return offset;
}

static bool read_range(int fd, uint64_t start, uint64_t end, struct buffer *out)
{
    if (end <= start || end - start > MESSAGE_MAX_BYTES ||
        pread_exact(fd, buffer_reserve(out, end - start), end - start, (int64_t)start) < 0)
        return false;
    buffer_commit(out, end - start);
    return true;
}

static bool answer_from_listing(struct job *job, const struct query *query)
{
    cleanup_free char *path = path_join(job->stage.id, LISTING_FILE);
    cleanup_fd int fd = open_beneath(stage_records_fd(&job->stage), path, O_RDONLY, 0);
    struct listing_head head;
    if (fd < 0 || pread_exact(fd, &head, sizeof(head), 0) < 0 || head.key != query->key || query->first >= head.count)
        return false;

    size_t end = MIN(head.count, query->first + (size_t)query->limit);
    cleanup_buffer struct buffer text = {0};
    cleanup_buffer struct buffer page = {0};
    cleanup_json struct json_object *result = NULL;
    if (!read_range(fd, sizeof(head) + (head.count + 1) * sizeof(uint64_t), read_offset(fd, 0), &text) ||
        !read_range(fd, read_offset(fd, query->first), read_offset(fd, end), &page) ||
        json_parse_reply(text.data, text.size, &result, NULL) < 0)
        return false;

    struct record record = {.data = page.data, .size = page.size};
    struct json_object *changes = json_set_array(result, "changes");
    for (size_t i = query->first; i < end; i++)
        json_append(changes, decode_change(&record));
    if (record_end(&record) < 0)
        return false;
    set_next_cursor(result, query->key, end, head.count);
    json_object_put(job->result);
    job->result = TAKE_PTR(result);
    return true;
}

int changes_job(struct job *job, struct error *err)
{
    cleanup_change_filter struct change_filter filter = {0};
    struct query query = {.filter = &filter, .limit = DEFAULT_PAGE_ITEMS};
    int r = decode_query(job, &query, err);
    if (r < 0 || (query.key && answer_from_listing(job, &query)))
        return r;

    cleanup_review struct review review = {0};
    r = review_open(&job->stage, NULL, &review, err) ?: review_judge(&review, &filter, err);
    if (r < 0)
        return r;
    uint64_t key = key_of(&query, review.revision);
    if (query.key && query.key != key) {
        error_raise(err, ERROR_CONFLICT, "the changes, or the selection, are no longer those of the first page");
        return error_hint(err, "list them again, without a cursor");
    }

    struct change_list *list = &review.changes;
    review_git(&review);
    json_set_refs(job->result, &review.git);
    for (size_t i = 0; query.sensitive_only && i < list->count; i++)
        if (!list->items[i].sensitive)
            list->items[i].tree = NULL;
    change_list_compact(list);
    CLEANUP(conflict_list_free) struct conflict_list conflicts = {0};
    review_mark_conflicts(&review);
    apply_list_conflicts(&review.apply, false, LIMIT_PATHS_LISTED, &conflicts);
    json_set_conflicts(job->result, &conflicts);
    struct summary whole = change_list_summary(list);
    int64_t sensitive = change_list_count_sensitive(list);
    if (query.folds_ignored || query.folds_git)
        json_set_folded(job->result, list, query.folds_ignored, query.folds_git);
    json_set_overview(job->result, list);
    json_set_int(job->result, "sensitive", sensitive);
    json_set_summary(job->result, whole);
    json_set_string(job->result, "revision", review.revision);
    json_set_bool(job->result, "unsynced", review.stage.run_log.unsynced);

    size_t first = MIN(query.first, list->count);
    size_t end = MIN(list->count, first + (size_t)query.limit);
    if (end < list->count)
        write_listing(review.stage.dir_fd, key, job->result, list);
    struct json_object *changes = json_set_array(job->result, "changes");
    for (size_t i = first; i < end; i++)
        json_append(changes, change_to_json(&list->items[i]));
    set_next_cursor(job->result, key, end, list->count);
    return 0;
}
