/* Between the project's errors and the public ones, whose layout is fixed. */
#pragma once

#include "client/lib/sbx.h"
#include "protocol/base/error.h"

/* Both return the error's code. */
int error_export(const struct error *err, struct sbx_error *ret);
int error_import(const struct sbx_error *error, int code, struct error *ret);
