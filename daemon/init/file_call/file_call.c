/* The entry point of a file call. Runs as the caller, inside the sandbox. */
#include "protocol/wire/file_request.h"

#include <signal.h>

#include "daemon/init/command.h"
#include "daemon/init/file_call/operations.h"
#include "protocol/base/io.h"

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

int file_call_main(char **argv)
{
    signal(SIGXFSZ, SIG_IGN);

    cleanup_buffer struct buffer reply = {0};
    struct file_request request = {0};
    struct error err = {0};

    record_put_int(&reply, 1);
    int r = file_request_decode(argv, &request, &err);
    if (r >= 0)
        r = operations[request.operation](&request, &reply, &err);
    if (r < 0) {
        explain(&err);
        buffer_truncate(&reply, 0);
        record_put_int(&reply, 0);
        record_put_error(&reply, &err);
    }
    return write_all(STDOUT_FILENO, reply.data, reply.size) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
