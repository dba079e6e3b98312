#include "daemon/server/run/file_sandbox.h"

#include "backends/sys/fd.h"
#include "daemon/server/service/admission.h"
#include "daemon/server/workspace/disk.h"
#include "daemon/server/workspace/sandbox.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

#define LIMIT_REPLY_BYTES (2 * LIMIT_FILE_CHUNK_BYTES)

/* Memory files in place of pipes: neither side waits for the other. */
static int stream_file_new(const struct buffer *content, struct error *err)
{
    cleanup_fd int fd = memory_file_new("file-call");
    int r = MIN(fd, 0);
    if (r == 0 && content)
        r = write_all(fd, content->data, content->size);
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

static int read_reply(int fd, struct file_reply *out, struct error *err)
{
    int r = lseek(fd, 0, SEEK_SET) < 0 ? -errno : read_all(fd, LIMIT_REPLY_BYTES, &out->bytes);
    if (r < 0)
        return error_set(err, r, "cannot read the answer of a file call");
    out->record = (struct record){.data = buffer_string(&out->bytes), .size = out->bytes.size};
    if (record_get_int(&out->record) == 1)
        return 0;
    record_get_error(&out->record, err);
    if (record_end(&out->record) < 0)
        return error_raise(err, ERROR_INTERNAL, "the answer of a file call is malformed");
    return error_negative(err->code);
}

static int call(const struct caller *caller, struct workspace *workspace, const struct file_request *request,
                const struct buffer *content, struct file_reply *out, struct error *err)
{
    cleanup_policy struct policy policy = {0};
    int r = workspace_run_policy(workspace, NULL, &policy, err);
    if (r == 0 && request->operation == FILE_WRITE)
        r = disk_check_write(workspace, &policy, request->count, err);
    if (r < 0)
        return r;
    cleanup_fd int input_fd = stream_file_new(content, err);
    if (input_fd < 0)
        return input_fd;
    cleanup_fd int reply_fd = stream_file_new(NULL, err);
    if (reply_fd < 0)
        return reply_fd;

    char id[ID_BYTES];
    id_generate('f', id);
    cleanup_strv struct strv argv = {0};
    file_request_encode(request, &argv);
    const struct sandbox_spec spec = {
        .kind = PLAN_FILE_CALL,
        .id = id,
        .policy = &policy,
        .argv = &argv,
        .stdio = {input_fd, reply_fd, reply_fd},
    };
    struct sandbox *sandbox = NULL;
    r = sandbox_open(caller, workspace, &spec, &sandbox, err);
    if (r < 0)
        return r;
    r = await_exit(sandbox, err);
    out->scan = sandbox_close(sandbox);
    return r < 0 ? r : read_reply(reply_fd, out, err);
}

int file_sandbox_call(const struct caller *caller, struct workspace *workspace, const struct file_request *request,
                      const struct buffer *content, struct file_reply *out, struct error *err)
{
    int r = admission_enter(err);
    if (r < 0)
        return r;
    /* The content is in the request, here, and in a memory file; a read's is in that file and in the reply. */
    size_t charged = 0;
    user_charge(&charged, 2 * (size_t)request->count);
    r = call(caller, workspace, request, content, out, err);
    user_charge(&charged, 0);
    admission_leave();
    return r;
}

void file_reply_free(struct file_reply *reply)
{
    buffer_free(&reply->bytes);
    json_release(&reply->scan);
}
