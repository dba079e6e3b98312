#include "client/lib/errors.h"

#include <stdio.h>

int error_export(const struct error *err, struct sbx_error *ret)
{
    if (ret) {
        snprintf(ret->kind, sizeof(ret->kind), "%s", error_kind_name(err->kind));
        snprintf(ret->message, sizeof(ret->message), "%s", err->message);
        snprintf(ret->hint, sizeof(ret->hint), "%s", error_advice(err));
    }
    return error_negative(err->code);
}

int error_import(const struct sbx_error *error, int code, struct error *ret)
{
    error_format_kind(ret, error_kind_from_name(error->kind), "%s", error->message);
    error_hint(ret, "%s", error->hint);
    return error_negative(code);
}
