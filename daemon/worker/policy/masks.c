/* policy.masks: what the policy masks in the source now, a page at a time. */

#include <fcntl.h>

#include "backends/masks/mask_index.h"
#include "daemon/worker/job.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

static struct json_object *mask_to_json(const struct mask *mask)
{
    struct json_object *object = json_new_object();
    json_set_string(object, "path", mask->path);
    json_set_string(object, "mode", mask_mode_names[mask->mode]);
    return object;
}

/* A cursor is the last path of the page before, in base64. */
static void write_page(struct json_object *result, const struct mask_set *set, const char *after, size_t limit)
{
    size_t next = 0;
    while (next < set->count && strcmp(set->items[next].path, after) <= 0)
        next++;
    struct json_object *masks = json_set_array(result, "masks");
    while (next < set->count && json_length(masks) < limit)
        json_append(masks, mask_to_json(&set->items[next++]));

    cleanup_buffer struct buffer cursor = {0};
    if (next < set->count)
        base64_encode(&cursor, set->items[next - 1].path, strlen(set->items[next - 1].path));
    json_set_string(result, "next_cursor", cursor.data);
}

int masks_job(struct job *job, struct error *err)
{
    int64_t limit = DEFAULT_PAGE_ITEMS;
    const char *cursor = "";
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_INT("limit", &limit, 1, LIMIT_PAGE_ITEMS),
                          FIELD_STRING("cursor", &cursor));
    if (r < 0)
        return r;
    cleanup_buffer struct buffer after = {0};
    if (base64_decode(&after, cursor, strlen(cursor)) < 0)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.cursor must be a next_cursor of policy.masks");

    cleanup_fd int source_fd = open(job->stage.source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (source_fd < 0)
        return error_set(err, -errno, "cannot open %s", job->stage.source);
    cleanup_mask_set struct mask_set set = {0};
    cleanup_strv struct strv warnings = {0};
    r = mask_index_get(job->stage.source, source_fd, &job->policy, &set, &warnings, err);
    if (r < 0)
        return r;

    write_page(job->result, &set, buffer_string(&after), (size_t)limit);
    json_set_strv(job->result, "warnings", &warnings);
    return 0;
}
