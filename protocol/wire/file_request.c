#include "protocol/wire/file_request.h"

void pass_file_request(struct pass pass, struct file_request *request)
{
    PASS_RANGE(pass, &request->operation, 0, FILE_OPERATION_COUNT - 1);
    pass_string(pass, (char **)&request->path);
    PASS_INT(pass, &request->offset);
    PASS_COUNT(pass, &request->count);
    PASS_INT(pass, &request->mode);
    PASS_BOOL(pass, &request->recursive);
    pass_string(pass, (char **)&request->after);
}
