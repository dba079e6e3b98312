/* Allocation that never returns NULL. Every input has a size limit, so a failure here means that the machine is out
 * of memory; the process then aborts, and recovery treats that like any other crash. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "protocol/base/cleanup.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

_Noreturn void out_of_memory(void);

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *pointer, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
/* Copies exactly `size` bytes and adds a NUL. */
NEVER_NULL char *xmemdup(const void *data, size_t size);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);
NEVER_NULL char *xvasprintf(const char *format, va_list args) PRINTF_LIKE(1, 0);

static inline char *xstrdup_or_null(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

/* Returns `items` with room for at least `needed` elements, growing geometrically. */
void *array_reserve(void *items, size_t *capacity, size_t needed, size_t size) __attribute__((warn_unused_result));

/* Adds an element to a structure with `items`, `count` and `capacity`, and gives the address that it has for now. */
#define ARRAY_APPEND(list, ...) \
    ({ \
        __auto_type list_ = (list); \
        __typeof__(*list_->items) added_ = (__VA_ARGS__); \
        list_->items = (__typeof__(added_) *)array_reserve((void *)list_->items, &list_->capacity, list_->count + 1, \
                                                           sizeof(__typeof__(added_))); \
        list_->items[list_->count++] = added_; \
        &list_->items[list_->count - 1]; \
    })
