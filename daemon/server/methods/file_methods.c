/* The methods file.*: params in, one call in a sandbox (protocol/wire/file_request.h), and its record out as JSON. */

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/sys/fd.h"
#include "daemon/server/methods/request.h"
#include "daemon/server/service/admission.h"
#include "daemon/server/workspace/disk.h"
#include "daemon/server/workspace/sandbox.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/wire/file_request.h"

#define LIMIT_REPLY_BYTES (2 * LIMIT_FILE_CHUNK_BYTES)
/* Leaves room to add any chunk. */
#define LIMIT_OFFSET (INT64_MAX / 2)

struct file_call {
    const char *workspace_id;
    char *path;
    struct buffer content;
    struct file_request request;
    struct buffer reply;
    struct record record;     /* the operation's own part of `reply` */
    struct json_object *scan; /* see sandbox.h */
};

static void file_call_free(struct file_call *call)
{
    free(call->path);
    buffer_free(&call->content);
    buffer_free(&call->reply);
    json_object_put(call->scan);
}

#define cleanup_file_call CLEANUP(file_call_free)
#define FILE_FIELDS(call) \
    FIELD_STRING("workspace", &(call)->workspace_id, .required = true), \
        FIELD_PATH("path", &(call)->path, .required = true)

/* Holds the request and the content of `call`, or with NULL nothing. Memory files stand in for pipes, so that neither
 * side waits for the other. */
static int stream_file_new(struct file_call *call, struct error *err)
{
    cleanup_buffer struct buffer request = {0};
    if (call)
        pass_file_request(PASS_WRITE(&request), &call->request);
    cleanup_fd int fd = memory_file_new("file-call", NULL, 0);
    int r = fd < 0 ? fd : write_all(fd, request.data, request.size);
    if (r == 0 && call)
        r = write_all(fd, call->content.data, call->content.size);
    if (r == 0 && lseek(fd, 0, SEEK_SET) < 0)
        r = -errno;
    return r < 0 ? error_set(err, r, "the daemon cannot buffer a file call") : TAKE_FD(fd);
}

/* A client that goes away does not stop it, which could leave a file half written. */
static int await_exit(struct sandbox *sandbox, struct error *err)
{
    int r = sandbox_send(sandbox, CONTROL_GO, NULL, NULL, err);
    if (r < 0)
        return r;
    if (!sandbox_await_exit(sandbox, DEFAULT_TIMEOUT_MS))
        return error_raise(err, ERROR_IO, "the file system did not answer in %d s", DEFAULT_TIMEOUT_MS / 1000);

    const struct outcome *outcome = &sandbox->outcome;
    if (!sandbox->has_outcome) {
        *err = sandbox->failure;
        return error_negative(err->code);
    }
    if (outcome->exit_code == 0)
        return 0;
    if (outcome->limit != LIMIT_HIT_NONE)
        return error_raise(err, ERROR_LIMIT_EXCEEDED, "the file call reached one of the policy's limits");
    return error_raise(err, ERROR_IO, "the file call ended without an answer (exit code %d, signal %d)",
                       outcome->exit_code, outcome->signal);
}

static int check_reply(const struct file_call *call, struct error *err)
{
    if (record_end(&call->record) < 0)
        return error_raise(err, ERROR_INTERNAL, "the answer of a file call is malformed");
    return 0;
}

static int read_reply(int fd, struct file_call *call, struct error *err)
{
    int r = lseek(fd, 0, SEEK_SET) < 0 ? -errno : read_all(fd, LIMIT_REPLY_BYTES, &call->reply);
    if (r < 0)
        return error_set(err, r, "cannot read the answer of a file call");
    call->record = (struct record){.data = buffer_string(&call->reply), .size = call->reply.size};
    if (record_get_int(&call->record) == 1)
        return 0;
    record_get_error(&call->record, err);
    return check_reply(call, err) ?: error_negative(err->code);
}

static int call_in_sandbox(const struct caller *caller, struct workspace *workspace, struct file_call *call,
                           struct error *err)
{
    cleanup_policy struct policy policy = {0};
    int r = workspace_run_policy(workspace, NULL, &policy, err);
    if (r == 0 && call->request.operation == FILE_WRITE)
        r = disk_check_write(workspace, &policy, call->request.count, err);
    if (r < 0)
        return r;
    cleanup_fd int input_fd = stream_file_new(call, err);
    if (input_fd < 0)
        return input_fd;
    cleanup_fd int reply_fd = stream_file_new(NULL, err);
    if (reply_fd < 0)
        return reply_fd;

    char id[ID_BYTES];
    id_generate('f', id);
    struct doing doing = {0};
    if (call->request.operation == FILE_WRITE || call->request.operation == FILE_REMOVE) {
        cleanup_free char *command =
            xasprintf("file.%s %s", call->request.operation == FILE_WRITE ? "write" : "remove", call->request.path);
        doing_set_command(&doing, command);
    }
    const struct sandbox_spec spec = {
        .kind = PLAN_FILE_CALL,
        .id = id,
        .doing = &doing,
        .policy = &policy,
        .stdio = {input_fd, reply_fd, reply_fd},
    };
    struct sandbox *sandbox = NULL;
    r = sandbox_open(caller, workspace, &spec, &sandbox, err);
    if (r < 0)
        return r;
    r = await_exit(sandbox, err);
    call->scan = sandbox_close(sandbox);
    return r < 0 ? r : read_reply(reply_fd, call, err);
}

static int perform(struct request *request, struct file_call *call, struct error *err)
{
    cleanup_workspace struct workspace *workspace = NULL;
    int r = workspace_find(&request->caller, call->workspace_id, &workspace, err);
    if (r < 0)
        return r;
    const char *path = call->path ?: ".";
    if (strlen(path) >= PATH_MAX)
        return error_raise(err, ERROR_INVALID_PATH, "params.path is over the limit of %d bytes", PATH_MAX - 1);
    call->request.path = path[0] ? path : ".";
    json_set_string(request->result, "path", path);

    r = admission_enter(err);
    if (r < 0)
        return r;
    /* The content is in the request, here, and in a memory file; a read's is in that file and in the reply. */
    size_t charged = 0;
    user_charge(&charged, 2 * (size_t)call->request.count);
    r = call_in_sandbox(&request->caller, workspace, call, err);
    user_charge(&charged, 0);
    admission_leave();
    return r;
}

static void describe_info(struct record *record, struct json_object *out)
{
    mode_t bits = (mode_t)record_get_range(record, 0, UINT32_MAX);
    char mode[8];
    snprintf(mode, sizeof(mode), "%03o", bits & ALLPERMS);
    json_set_string(out, "kind",
                    S_ISREG(bits)   ? "file"
                    : S_ISDIR(bits) ? "directory"
                    : S_ISLNK(bits) ? "symlink"
                                    : "other");
    json_set_int(out, "size", record_get_int(record));
    json_set_string(out, "mode", mode);
    json_set_int(out, "mtime_ms", record_get_int(record));
}

static int method_file_read(struct request *request, struct error *err)
{
    cleanup_file_call struct file_call call = {.request = {FILE_READ, .count = LIMIT_FILE_CHUNK_BYTES}};
    int r = REQUEST_DECODE(request, err, FILE_FIELDS(&call), FIELD_INT("offset", &call.request.offset, 0, LIMIT_OFFSET),
                           FIELD_INT("length", &call.request.count, 0, LIMIT_FILE_CHUNK_BYTES));
    if (r == 0)
        r = perform(request, &call, err);
    if (r < 0)
        return r;

    struct record *record = &call.record;
    json_set_int(request->result, "offset", call.request.offset);
    json_set_int(request->result, "size", record_get_int(record));
    json_set_bool(request->result, "eof", record_get_int(record));
    size_t size = 0;
    const char *content = record_get_bytes(record, &size);
    json_set_bytes(request->result, "content", content ?: "", size);
    return check_reply(&call, err);
}

static int parse_mode(const char *text, int64_t *ret, struct error *err)
{
    size_t length = strlen(text);
    if (length == 0 || length > 4 || strspn(text, "01234567") != length)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.mode must be octal digits, such as \"755\"");
    *ret = strtol(text, NULL, 8);
    return 0;
}

static int method_file_write(struct request *request, struct error *err)
{
    cleanup_file_call struct file_call call = {.request = {FILE_WRITE, .offset = -1, .mode = -1}};
    const char *mode = NULL;
    int r = REQUEST_DECODE(request, err, FILE_FIELDS(&call), FIELD_BYTES("content", &call.content, .required = true),
                           FIELD_INT("offset", &call.request.offset, 0, LIMIT_OFFSET), FIELD_STRING("mode", &mode));
    if (r == 0 && mode)
        r = parse_mode(mode, &call.request.mode, err);
    call.request.count = (int64_t)call.content.size;
    if (r == 0)
        r = perform(request, &call, err);
    if (r < 0)
        return r;

    json_set_int(request->result, "size", record_get_int(&call.record));
    /* A write to a masked name succeeds, and is never applied. */
    json_extend(json_set_array(request->result, "denials"), json_get(call.scan, "denials"));
    return check_reply(&call, err);
}

/* A cursor is the last name of its page, in base64. */
static int describe_page(struct file_call *call, struct json_object *result, struct error *err)
{
    struct record *record = &call->record;
    bool more = record_get_int(record);
    struct json_object *entries = json_set_array(result, "entries");
    cleanup_buffer struct buffer cursor = {0};
    for (int64_t left = record_get_range(record, 0, call->request.count); left > 0; left--) {
        cleanup_free char *name = record_get_string(record);
        struct json_object *entry = json_new_object();
        json_append(entries, entry);
        json_set_string(entry, "name", name);
        describe_info(record, entry);
        if (more && left == 1 && name)
            base64_encode(&cursor, name, strlen(name));
    }
    json_set_string(result, "next_cursor", cursor.data);
    return check_reply(call, err);
}

static int method_file_list(struct request *request, struct error *err)
{
    cleanup_file_call struct file_call call = {.request = {FILE_LIST, .count = DEFAULT_PAGE_ITEMS}};
    const char *cursor = "";
    int r = REQUEST_DECODE(request, err, FIELD_STRING("workspace", &call.workspace_id, .required = true),
                           FIELD_PATH("path", &call.path), FIELD_STRING("cursor", &cursor),
                           FIELD_INT("limit", &call.request.count, 1, LIMIT_PAGE_ITEMS));
    if (r < 0)
        return r;
    cleanup_buffer struct buffer after = {0};
    if (base64_decode(&after, cursor, strlen(cursor)) < 0 || after.size > NAME_MAX)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.cursor must be the next_cursor of an earlier reply");
    call.request.after = buffer_string(&after);
    r = perform(request, &call, err);
    return r < 0 ? r : describe_page(&call, request->result, err);
}

static int method_file_stat(struct request *request, struct error *err)
{
    cleanup_file_call struct file_call call = {.request = {FILE_STAT}};
    int r = REQUEST_DECODE(request, err, FILE_FIELDS(&call));
    if (r == 0)
        r = perform(request, &call, err);
    if (r < 0)
        return r;

    describe_info(&call.record, request->result);
    cleanup_free char *target = record_get_string(&call.record);
    json_set_optional(request->result, "target", target);
    return check_reply(&call, err);
}

static int method_file_remove(struct request *request, struct error *err)
{
    cleanup_file_call struct file_call call = {.request = {FILE_REMOVE}};
    int r = REQUEST_DECODE(request, err, FILE_FIELDS(&call), FIELD_BOOL("recursive", &call.request.recursive));
    return r < 0 ? r : perform(request, &call, err);
}

const struct method file_methods[] = {
    {"file.read", method_file_read}, {"file.write", method_file_write},   {"file.list", method_file_list},
    {"file.stat", method_file_stat}, {"file.remove", method_file_remove}, {0},
};
