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
    [JOB_STORE_FIND_REVERSAL] = {.can_be_repeated = true},
    [JOB_NET_SERVE] = {.lasts = true},
    [JOB_JUDGE_REFUSALS] = {.can_be_repeated = true},
    [JOB_CHANGES] = {.can_be_repeated = true},
    [JOB_DIFF] = {.can_be_repeated = true},
    [JOB_HISTORY] = {.can_be_repeated = true},
    [JOB_CHECK_PATH] = {.can_be_repeated = true},
    [JOB_MASKS] = {.can_be_repeated = true},
};

/* A request's strings are const for the sake of the encoder's callers. */
static void pass_text(struct pass pass, const char **value)
{
    pass_string(pass, (char **)value);
}

static void pass_label(struct pass pass, struct run_label *label)
{
    pass_text(pass, &label->run);
    pass_text(pass, &label->command);
    PASS_BOOL(pass, &label->is_one_shot);
}

void pass_guest_request(struct pass pass, struct guest_request *request)
{
    pass_string(pass, &request->id);
    PASS_BOOL(pass, &request->has_proxy);
    pass_strv(pass, &request->allow);
    pass_strv(pass, &request->upstream);
    PASS_BOOL(pass, &request->has_door);
    pass_string(pass, &request->agent_path);
}

static void pass_arguments(struct pass pass, enum job_kind kind, union job_arguments *arguments)
{
    switch (kind) {
    case JOB_STAGE_CREATE:
        pass_text(pass, &arguments->create.branch);
        PASS_COUNT(pass, &arguments->create.timeout_ms);
        break;
    case JOB_STAGE_FORK:
        pass_text(pass, &arguments->fork.into);
        pass_text(pass, &arguments->fork.checkpoint);
        PASS_BOOL(pass, &arguments->fork.keeps_home);
        PASS_BOOL(pass, &arguments->fork.is_before);
        break;
    case JOB_DIFF:
    case JOB_EXPORT:
        pass_text(pass, &arguments->points.from);
        pass_text(pass, &arguments->points.to);
        break;
    case JOB_STAGE_DESTROY:
        PASS_BOOL(pass, &arguments->destroy.leaves_directories);
        break;
    case JOB_STAGE_USAGE:
        PASS_BOOL(pass, &arguments->usage.is_exact);
        break;
    case JOB_STAGE_KEEP:
        PASS_BOOL(pass, &arguments->keep.is_late);
        break;
    case JOB_RUN_BEGIN:
        PASS_RANGE(pass, &arguments->begin.start, 0, RUN_MOUNTS);
        PASS_COUNT(pass, &arguments->begin.abandoned);
        pass_view_request(pass, &arguments->begin.view);
        pass_label(pass, &arguments->begin.label);
        break;
    case JOB_RUN_CONFIRM:
        pass_text(pass, &arguments->confirm.source);
        pass_view_request(pass, &arguments->confirm.view);
        break;
    case JOB_RUN_END:
        PASS_COUNT(pass, &arguments->end.cursor);
        PASS_BOOL(pass, &arguments->end.is_last);
        pass_label(pass, &arguments->end.label);
        break;
    case JOB_STORE_GC:
        pass_strv(pass, &arguments->gc.keep);
        PASS_COUNT(pass, &arguments->gc.min_age_ms);
        PASS_COUNT(pass, &arguments->gc.undo_ms);
        break;
    case JOB_STORE_FIND_REVERSAL:
        PASS_BOOL(pass, &arguments->reversal.is_redo);
        break;
    case JOB_NET_SERVE:
        PASS_BOOL(pass, &arguments->net.has_proxy);
        PASS_BOOL(pass, &arguments->net.has_dial);
        PASS_BOOL(pass, &arguments->net.has_resolver);
        pass_guest_request(pass, &arguments->net.first);
        break;
    case JOB_JUDGE_REFUSALS:
        pass_refusals(pass, &arguments->refusals);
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
    PASS_RANGE(pass, &request->kind, 0, JOB_KIND_COUNT - 1);
    pass_text(pass, &request->workspace.id);
    pass_text(pass, &request->workspace.source);
    PASS_RANGE(pass, &request->workspace.mode, 0, MODE_COUNT - 1);
    pass_text(pass, &request->workspace.store_path);
    PASS_BOOL(pass, &request->workspace.is_live);
    pass_text(pass, &request->home);
    pass_text(pass, &request->state_dir);
    pass_text(pass, &request->policy);
    pass_text(pass, &request->params);
    pass_arguments(pass, request->kind, &request->arguments);
}

static void pass_reply(struct pass pass, struct job_reply *reply)
{
    pass_bytes(pass, &reply->result);
    pass_strv(pass, &reply->warnings);
    PASS_BOOL(pass, &reply->is_empty);
    PASS_COUNT(pass, &reply->bytes);
    pass_string(pass, &reply->workspace);
    pass_string(pass, &reply->source.path);
    pass_string(pass, &reply->source.overlay_obstacle);
    PASS_COUNT(pass, &reply->run.cursor);
    pass_bytes(pass, &reply->run.staging);
    pass_view(pass, &reply->run.view);
    pass_string(pass, &reply->run.masks_hash);
    pass_string(pass, &reply->run.masked_paths_hash);
    PASS_COUNT(pass, &reply->collected.layers);
    PASS_COUNT(pass, &reply->collected.undo_records);
    pass_strv(pass, &reply->collected.orphans);
}

void job_request_encode(const struct job_request *request, struct buffer *out)
{
    pass_request(PASS_WRITE(out), (struct job_request *)request);
}

int job_request_decode(const struct message *message, struct job_request *out)
{
    struct record record = message_record(message);
    pass_request(PASS_READ(&record), out);
    return out->policy && out->params ? record_end(&record) : -EBADMSG;
}

void job_request_free(struct job_request *request)
{
    pass_request(PASS_FREE, request);
    *request = (struct job_request){0};
}

void job_reply_encode(const struct job_reply *reply, struct buffer *out)
{
    pass_reply(PASS_WRITE(out), (struct job_reply *)reply);
}

int job_reply_decode(const struct message *message, struct job_reply *out)
{
    struct record record = message_record(message);
    pass_reply(PASS_READ(&record), out);
    return record_end(&record);
}

void job_reply_free(struct job_reply *reply)
{
    pass_reply(PASS_FREE, reply);
    *reply = (struct job_reply){0};
}
