/* The entry point of a file call. Runs as the caller, inside the sandbox. */
#include <signal.h>

#include "daemon/init/command.h"
#include "daemon/init/file_call/operations.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

static int (*const operations[FILE_OPERATION_COUNT])(const struct file_request *, struct buffer *, struct error *) = {
    [FILE_READ] = file_read, [FILE_WRITE] = file_write,   [FILE_LIST] = file_list,
    [FILE_STAT] = file_stat, [FILE_REMOVE] = file_remove,
};

static void explain(struct error *err)
{
    if (err->hint[0])
        return;
    if (err->kind == ERROR_NOT_FOUND)
        error_hint(err, "a relative path starts at the source; file.list shows what a directory holds");
    else if (err->kind == ERROR_PERMISSION_DENIED)
        error_hint(err, "a command in the workspace is refused too; 'sbxctl policy check PATH' tells whether the "
                        "policy is the cause");
}

static int perform(struct buffer *reply, struct error *err)
{
    cleanup_buffer struct buffer input = {0};
    int r = read_all(STDIN_FILENO, LIMIT_REQUEST_BYTES, &input);
    if (r < 0)
        return error_set(err, r, "cannot receive the file call");
    struct record record = {.data = buffer_string(&input), .size = input.size};
    struct file_request request = {0};
    pass_file_request(PASS_READ(&record), &request);
    if (record.failed || !request.path)
        return error_raise(err, ERROR_INTERNAL, "a file call is malformed");
    /* A call that was cut short must not leave half a file. */
    if (request.operation == FILE_WRITE && record.size != (size_t)request.count)
        return error_raise(err, ERROR_IO, "only part of the content of %s arrived", request.path);
    request.content = record.data;
    return operations[request.operation](&request, reply, err);
}

int file_call_main(void)
{
    signal(SIGXFSZ, SIG_IGN);
    cleanup_buffer struct buffer reply = {0};
    struct error err = {0};
    record_put_int(&reply, 1);
    if (perform(&reply, &err) < 0) {
        explain(&err);
        buffer_truncate(&reply, 0);
        record_put_int(&reply, 0);
        record_put_error(&reply, &err);
    }
    return write_all(STDOUT_FILENO, reply.data, reply.size) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
