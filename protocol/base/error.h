/* An error on its way to the user: a negative errno for the code, a kind for programs, and sentences for people.
 * Functions return a negative errno and fill a `struct error`, which may be NULL. */
#pragma once

#include "protocol/base/cleanup.h"

enum error_kind {
    ERROR_IO,
    ERROR_UNAVAILABLE,
    ERROR_POLICY_DENIED,
    ERROR_NOT_FOUND,
    ERROR_CONFLICT,
    ERROR_LIMIT_EXCEEDED,
    ERROR_BUSY,
    ERROR_PERMISSION_DENIED,
    ERROR_IS_DIRECTORY,
    ERROR_INVALID_PATH,
    /* These have JSON-RPC codes of their own. */
    ERROR_PARSE,
    ERROR_INVALID_REQUEST,
    ERROR_METHOD_NOT_FOUND,
    ERROR_INVALID_PARAMS,
    ERROR_INTERNAL,
    ERROR_KIND_COUNT,
};

struct error {
    int code;
    enum error_kind kind;
    char message[1024];
    char hint[512]; /* what to do next; empty when the kind's general advice will do */
};

int error_format_errno(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
int error_format_kind(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);

/* Lets compilers and analysers see that a reported error is never a success. */
static inline int error_negative(int code)
{
    return code < 0 ? code : -EIO;
}

/* A system call failed: appends ": " and the text of `code`, derives the kind from it, and returns it. */
#define error_set(err, code, ...) error_negative(error_format_errno(err, code, __VA_ARGS__))

/* A refusal of our own: takes the message as it is, and returns an errno that suits `kind`. */
#define error_raise(err, kind, ...) error_negative(error_format_kind(err, kind, __VA_ARGS__))

/* Adds advice to an error that was just set. Returns its code. */
int error_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts "TEXT: " before the message of an error that was just set. Returns its code. */
int error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

const char *error_kind_name(enum error_kind kind);
/* Unknown names read as ERROR_IO. */
enum error_kind error_kind_from_name(const char *name);
/* The error's own hint, or the general advice for its kind. */
const char *error_advice(const struct error *err);
