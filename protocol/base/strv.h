/* A list of owned strings. Zero-initialised is empty; once it holds anything, `items` ends with NULL, as exec wants. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "protocol/base/cleanup.h"

struct strv {
    char **items;
    size_t count;
    size_t capacity;
};

void strv_add(struct strv *strv, const char *text);
/* Takes ownership of `text`. */
void strv_take(struct strv *strv, char *text);
void strv_extend(struct strv *strv, const struct strv *more);
bool strv_contains(const struct strv *strv, const char *text);
/* The same items in the same order. */
bool strv_equal(const struct strv *a, const struct strv *b);
/* Sorts by bytes and drops repeats. */
void strv_sort_unique(struct strv *strv);
char *strv_join(const struct strv *strv, const char *separator);
/* In a list of NAME=VALUE, the value of `name`, or NULL. */
const char *strv_getenv(const struct strv *env, const char *name);
/* In a list of NAME=VALUE, replaces or adds `name`; a NULL value removes it. */
void strv_setenv(struct strv *env, const char *name, const char *value);
void strv_free(struct strv *strv);

#define cleanup_strv CLEANUP(strv_free)
#define STRV_EACH(item, strv) for (char *const *item##_ = (strv)->items, *item; item##_ && (item = *item##_); item##_++)
