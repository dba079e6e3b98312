#include "daemon/server/methods/request.h"

#include <inttypes.h>

#include "daemon/server/methods/connection.h"
#include "protocol/base/alloc.h"
#include "protocol/rpc.h"

void request_notify(struct request *request, const char *method, struct json_object *params)
{
    json_set(params, "request", json_object_get(request->id));
    struct buffer line = {0};
    rpc_write_notification(&line, method, params);
    connection_send_line(request->connection, &line);
    json_object_put(params);
}

static void take_param(struct request *request, const char *key)
{
    struct json_object *value = NULL;
    if (json_object_object_get_ex(request->params, key, &value)) {
        json_set(request->taken, key, json_object_get(value));
        json_object_object_del(request->params, key);
    }
}

int request_take(struct request *request, const struct field *fields, struct error *err)
{
    request->taken = json_new_object();
    size_t count = 0;
    for (; fields[count].name; count++) {
        cleanup_free char *exact_key = xasprintf("%s_base64", fields[count].name);
        take_param(request, fields[count].name);
        take_param(request, exact_key);
    }
    return fields_decode(request->taken, "params", fields, count, err);
}

int cursor_parse(const char *cursor, int64_t *ret, struct error *err)
{
    if (!cursor)
        return 0;
    char *end = NULL;
    int64_t position = strtoll(cursor, &end, 10);
    if (end == cursor || *end || position < 0)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.cursor must be the next_cursor of an earlier reply");
    *ret = position;
    return 0;
}

void cursor_set_next(struct json_object *result, bool more, int64_t position)
{
    cleanup_free char *cursor = more ? xasprintf("%" PRId64, position) : NULL;
    json_set_string(result, "next_cursor", cursor);
}
