#include "protocol/wire/jobs.h"

const struct job_traits job_traits[JOB_KIND_COUNT] = {
    [JOB_SOURCE_INSPECT] = {.can_be_repeated = true},
    [JOB_STAGE_DESTROY] = {.can_be_repeated = true},
    [JOB_STAGE_USAGE] = {.reports_full_disk = true},
    [JOB_STAGE_STATUS] = {.can_be_repeated = true},
    [JOB_STAGE_KEEP] = {.lasts = true},
    [JOB_RUN_BEGIN] = {.can_be_repeated = true},
    [JOB_RUN_END] = {.can_be_repeated = true, .reports_full_disk = true},
    [JOB_STORE_RECOVER] = {.can_be_repeated = true},
    [JOB_NET_SERVE] = {.lasts = true},
    [JOB_CHANGES] = {.can_be_repeated = true},
    [JOB_DIFF] = {.can_be_repeated = true},
    [JOB_CHECK_PATH] = {.can_be_repeated = true},
    [JOB_MASKS] = {.can_be_repeated = true},
};

/* One pass over a structure's members, which writes them to `out`, reads them from `in`, or with neither frees them.
 * Each structure therefore lists its members once. */
struct pass {
    struct buffer *out;
    struct record *in;
};

static int64_t pass_range(struct pass pass, int64_t value, int64_t min, int64_t max)
{
    if (pass.out)
        record_put_int(pass.out, value);
    return pass.in ? record_get_range(pass.in, min, max) : value;
}

#define PASS_ENUM(pass, value, last) (*(value) = (__typeof__(*(value)))pass_range(pass, *(value), 0, last))

static void pass_bool(struct pass pass, bool *value)
{
    *value = pass_range(pass, *value, false, true);
}

static void pass_count(struct pass pass, int64_t *value)
{
    *value = pass_range(pass, *value, 0, INT64_MAX);
}

static void pass_string(struct pass pass, const char **value)
{
    if (pass.out)
        record_put_string(pass.out, *value);
    else if (pass.in)
        *value = record_get_string(pass.in);
    else
        free((char *)*value);
}

static void pass_strv(struct pass pass, struct strv *value)
{
    if (pass.out)
        record_put_strv(pass.out, value);
    else if (pass.in)
        record_get_strv(pass.in, value);
    else
        strv_free(value);
}

static void pass_bytes(struct pass pass, struct buffer *value)
{
    if (pass.out) {
        record_put_bytes(pass.out, buffer_string(value), value->size);
    } else if (pass.in) {
        size_t size = 0;
        const char *data = record_get_bytes(pass.in, &size);
        buffer_append(value, data, size);
    } else {
        buffer_free(value);
    }
}

static void pass_view(struct pass pass, struct view *view)
{
    if (pass.out)
        view_encode(view, pass.out);
    else if (pass.in)
        view_decode(pass.in, view);
    else
        view_free(view);
}

static void pass_view_request(struct pass pass, struct view_request *request)
{
    PASS_ENUM(pass, &request->backend, BACKEND_COUNT - 1);
    pass_strv(pass, &request->variables);
    pass_strv(pass, &request->daemon_paths);
    pass_bool(pass, &request->is_prebuilt);
    pass_string(pass, (const char **)&request->cwd);
    pass_count(pass, &request->known);
}

static void pass_arguments(struct pass pass, enum job_kind kind, union job_arguments *arguments)
{
    switch (kind) {
    case JOB_STAGE_CREATE:
        pass_string(pass, &arguments->create.branch);
        pass_count(pass, &arguments->create.timeout_ms);
        break;
    case JOB_STAGE_FORK:
        pass_string(pass, &arguments->fork.into);
        pass_string(pass, &arguments->fork.checkpoint);
        break;
    case JOB_STAGE_DESTROY:
        pass_bool(pass, &arguments->destroy.leaves_directories);
        break;
    case JOB_STAGE_USAGE:
        pass_bool(pass, &arguments->usage.is_exact);
        break;
    case JOB_STAGE_KEEP:
        pass_bool(pass, &arguments->keep.is_late);
        break;
    case JOB_RUN_BEGIN:
        PASS_ENUM(pass, &arguments->begin.start, RUN_MOUNTS);
        pass_count(pass, &arguments->begin.abandoned);
        pass_view_request(pass, &arguments->begin.view);
        break;
    case JOB_RUN_CONFIRM:
        pass_string(pass, &arguments->confirm.source);
        pass_view_request(pass, &arguments->confirm.view);
        break;
    case JOB_RUN_END:
        pass_count(pass, &arguments->end.cursor);
        pass_bool(pass, &arguments->end.is_last);
        break;
    case JOB_STORE_GC:
        pass_strv(pass, &arguments->gc.keep);
        pass_count(pass, &arguments->gc.min_age_ms);
        pass_count(pass, &arguments->gc.undo_ms);
        break;
    case JOB_NET_SERVE:
        pass_bool(pass, &arguments->net.has_proxy);
        pass_bool(pass, &arguments->net.has_dial);
        pass_strv(pass, &arguments->net.upstream);
        break;
    case JOB_CHECK_PATH:
        pass_view_request(pass, &arguments->check_path.view);
        break;
    default:
        break;
    }
}

static void pass_request(struct pass pass, struct job_request *request)
{
    PASS_ENUM(pass, &request->kind, JOB_KIND_COUNT - 1);
    pass_string(pass, &request->workspace.id);
    pass_string(pass, &request->workspace.source);
    PASS_ENUM(pass, &request->workspace.mode, MODE_COUNT - 1);
    pass_string(pass, &request->workspace.store_path);
    pass_bool(pass, &request->workspace.is_live);
    pass_string(pass, &request->home);
    pass_string(pass, &request->state_dir);
    pass_string(pass, &request->policy);
    pass_string(pass, &request->params);
    pass_arguments(pass, request->kind, &request->arguments);
}

static void pass_reply(struct pass pass, struct job_reply *reply)
{
    pass_bytes(pass, &reply->result);
    pass_strv(pass, &reply->warnings);
    pass_bool(pass, &reply->is_empty);
    pass_count(pass, &reply->bytes);
    pass_string(pass, (const char **)&reply->source.path);
    pass_string(pass, (const char **)&reply->source.overlay_obstacle);
    pass_count(pass, &reply->run.cursor);
    pass_bytes(pass, &reply->run.staging);
    pass_view(pass, &reply->run.view);
    pass_string(pass, (const char **)&reply->run.masks_hash);
    pass_string(pass, (const char **)&reply->run.masked_paths_hash);
    pass_count(pass, &reply->collected.layers);
    pass_count(pass, &reply->collected.undo_records);
    pass_strv(pass, &reply->collected.orphans);
}

void job_request_encode(const struct job_request *request, struct buffer *out)
{
    struct job_request copy = *request;
    pass_request((struct pass){.out = out}, &copy);
}

int job_request_decode(const struct message *message, struct job_request *out)
{
    struct record record = message_record(message);
    pass_request((struct pass){.in = &record}, out);
    return out->policy && out->params ? record_end(&record) : -EBADMSG;
}

void job_request_free(struct job_request *request)
{
    pass_request((struct pass){0}, request);
    *request = (struct job_request){0};
}

void job_reply_encode(const struct job_reply *reply, struct buffer *out)
{
    struct job_reply copy = *reply;
    pass_reply((struct pass){.out = out}, &copy);
}

int job_reply_decode(const struct message *message, struct job_reply *out)
{
    struct record record = message_record(message);
    pass_reply((struct pass){.in = &record}, out);
    return record_end(&record);
}

void job_reply_free(struct job_reply *reply)
{
    pass_reply((struct pass){0}, reply);
    *reply = (struct job_reply){0};
}
