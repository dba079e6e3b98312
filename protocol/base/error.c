#include "protocol/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int code;
    const char *advice;
} kinds[ERROR_KIND_COUNT] = {
    [ERROR_IO] = {"io", EIO, "check the disk and the daemon's log, then try again"},
    [ERROR_UNAVAILABLE] = {"unavailable", EOPNOTSUPP, "'sbxctl doctor' shows what this host supports"},
    [ERROR_POLICY_DENIED] = {"policy_denied", EPERM, "'sbxctl policy show' prints the policy in force"},
    [ERROR_NOT_FOUND] = {"not_found", ENOENT, "check the name; 'sbxctl ls' and 'sbxctl log' list the ids"},
    [ERROR_CONFLICT] = {"conflict", ESTALE, "'sbxctl status' shows the current state"},
    [ERROR_LIMIT_EXCEEDED] = {"limit_exceeded", E2BIG, "ask for less at a time; daemon.info lists the limits"},
    [ERROR_BUSY] = {"busy", EBUSY, "try again when the work in progress has ended"},
    [ERROR_PERMISSION_DENIED] = {"permission_denied", EACCES, "check the owner and the mode of the path"},
    [ERROR_IS_DIRECTORY] = {"is_directory", EISDIR, "name a file, not a directory"},
    [ERROR_INVALID_PATH] = {"invalid_path", ENOTDIR, "check each part of the path"},
    [ERROR_PARSE] = {"parse_error", EBADMSG, "send one JSON document a line, in UTF-8"},
    [ERROR_INVALID_REQUEST] = {"invalid_request", EPROTO, "send a JSON-RPC 2.0 request with named params"},
    [ERROR_METHOD_NOT_FOUND] = {"method_not_found", ENOSYS, "rpc.discover lists the methods"},
    [ERROR_INVALID_PARAMS] = {"invalid_params", EINVAL, "rpc.discover describes the params of each method"},
    [ERROR_INTERNAL] = {"internal", ENOTRECOVERABLE, "this is a bug in sandboxd; the daemon's log may say more"},
};

static enum error_kind kind_of_errno(int code)
{
    switch (-code) {
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERROR_PERMISSION_DENIED;
    case EISDIR:
        return ERROR_IS_DIRECTORY;
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
        return ERROR_INVALID_PATH;
    case E2BIG:
    case EFBIG:
        return ERROR_LIMIT_EXCEEDED;
    case EBUSY:
        return ERROR_BUSY;
    case ENOSYS:
    case EOPNOTSUPP:
        return ERROR_UNAVAILABLE;
    default:
        return ERROR_IO;
    }
}

PRINTF_LIKE(4, 0) static void fill(struct error *err, int code, enum error_kind kind, const char *format, va_list args)
{
    /* The arguments may point into the error itself. */
    char message[sizeof(err->message)] = "";
    vsnprintf(message, sizeof(message), format, args);
    memcpy(err->message, message, sizeof(message));
    err->code = code;
    err->kind = kind;
    err->hint[0] = '\0';
}

int error_format_errno(struct error *err, int code, const char *format, ...)
{
    code = error_negative(code);
    if (!err)
        return code;

    va_list args;
    va_start(args, format);
    fill(err, code, kind_of_errno(code), format, args);
    va_end(args);

    /* A long path gives way to the cause. */
    char scratch[128];
    const char *cause = strerror_r(-code, scratch, sizeof(scratch));
    size_t end = MIN(strlen(err->message), sizeof(err->message) - strlen(cause) - 3);
    snprintf(err->message + end, sizeof(err->message) - end, ": %s", cause);
    return code;
}

int error_format_kind(struct error *err, enum error_kind kind, const char *format, ...)
{
    if (err) {
        va_list args;
        va_start(args, format);
        fill(err, -kinds[kind].code, kind, format, args);
        va_end(args);
    }
    return -kinds[kind].code;
}

int error_hint(struct error *err, const char *format, ...)
{
    if (!err)
        return -EIO;
    char hint[sizeof(err->hint)] = "";
    va_list args;
    va_start(args, format);
    vsnprintf(hint, sizeof(hint), format, args);
    va_end(args);
    memcpy(err->hint, hint, sizeof(hint));
    return err->code;
}

int error_prefix(struct error *err, const char *format, ...)
{
    if (!err)
        return -EIO;
    char joined[2 * sizeof(err->message) + 2] = "";
    va_list args;
    va_start(args, format);
    vsnprintf(joined, sizeof(err->message), format, args);
    va_end(args);
    size_t end = strlen(joined);
    snprintf(joined + end, sizeof(joined) - end, ": %s", err->message);
    memcpy(err->message, joined, sizeof(err->message) - 1);
    err->message[sizeof(err->message) - 1] = '\0';
    return err->code;
}

const char *error_kind_name(enum error_kind kind)
{
    return kinds[kind].name;
}

enum error_kind error_kind_from_name(const char *name)
{
    for (int kind = 0; name && kind < ERROR_KIND_COUNT; kind++)
        if (strcmp(kinds[kind].name, name) == 0)
            return (enum error_kind)kind;
    return ERROR_IO;
}

const char *error_advice(const struct error *err)
{
    return err->hint[0] ? err->hint : kinds[err->kind].advice;
}
