/* The encodings that the server and the confined child of a file call share. */
#include <inttypes.h>

#include "protocol/base/alloc.h"
#include "protocol/wire/file_request.h"

enum {
    ARGUMENT_OPERATION,
    ARGUMENT_PATH,
    ARGUMENT_OFFSET,
    ARGUMENT_AMOUNT,
    ARGUMENT_MODE,
    ARGUMENT_RECURSIVE,
    ARGUMENT_AFTER,
    ARGUMENT_COUNT,
};

static void add_number(struct strv *argv, int64_t number)
{
    strv_take(argv, xasprintf("%" PRId64, number));
}

void file_request_encode(const struct file_request *request, struct strv *argv)
{
    add_number(argv, request->operation);
    strv_add(argv, request->path);
    add_number(argv, request->offset);
    add_number(argv, request->count);
    add_number(argv, request->mode);
    add_number(argv, request->recursive);
    strv_add(argv, request->after ? request->after : "");
}

int file_request_decode(char **argv, struct file_request *ret, struct error *err)
{
    for (size_t i = 0; i < ARGUMENT_COUNT; i++)
        if (!argv[i])
            return error_raise(err, ERROR_INTERNAL, "a file call has too few arguments");

    int64_t operation = strtoll(argv[ARGUMENT_OPERATION], NULL, 10);
    if (operation < 0 || operation >= FILE_OPERATION_COUNT)
        return error_raise(err, ERROR_INTERNAL, "a file call names an unknown operation");

    *ret = (struct file_request){
        .operation = (enum file_operation)operation,
        .path = argv[ARGUMENT_PATH],
        .offset = strtoll(argv[ARGUMENT_OFFSET], NULL, 10),
        .count = strtoll(argv[ARGUMENT_AMOUNT], NULL, 10),
        .mode = strtoll(argv[ARGUMENT_MODE], NULL, 10),
        .recursive = strtoll(argv[ARGUMENT_RECURSIVE], NULL, 10) != 0,
        .after = argv[ARGUMENT_AFTER],
    };
    return 0;
}

void file_info_encode(const struct file_info *info, struct buffer *out)
{
    record_put_int(out, info->mode);
    record_put_int(out, info->size);
    record_put_int(out, info->mtime_ms);
}

void file_info_decode(struct record *record, struct file_info *out)
{
    out->mode = (uint32_t)record_get_range(record, 0, UINT32_MAX);
    out->size = record_get_int(record);
    out->mtime_ms = record_get_int(record);
}
