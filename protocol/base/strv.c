#include "protocol/base/strv.h"

#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/path.h"

void strv_take(struct strv *strv, char *text)
{
    strv->items = array_reserve(strv->items, &strv->capacity, strv->count + 2, sizeof(char *));
    strv->items[strv->count++] = text;
    strv->items[strv->count] = NULL;
}

void strv_add(struct strv *strv, const char *text)
{
    strv_take(strv, xstrdup(text));
}

void strv_extend(struct strv *strv, const struct strv *more)
{
    for (size_t i = 0; i < more->count; i++)
        strv_add(strv, more->items[i]);
}

bool strv_contains(const struct strv *strv, const char *text)
{
    for (size_t i = 0; i < strv->count; i++)
        if (strcmp(strv->items[i], text) == 0)
            return true;
    return false;
}

bool strv_equal(const struct strv *a, const struct strv *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = strcmp(a->items[i], b->items[i]) == 0;
    return equal;
}

void strv_sort_unique(struct strv *strv)
{
    size_t sorted = 1;
    while (sorted < strv->count && strcmp(strv->items[sorted - 1], strv->items[sorted]) < 0)
        sorted++;
    if (sorted >= strv->count)
        return;
    qsort(strv->items, strv->count, sizeof(char *), path_table_compare);
    size_t kept = 1;
    for (size_t i = 1; i < strv->count; i++) {
        if (strcmp(strv->items[kept - 1], strv->items[i]) == 0)
            free(strv->items[i]);
        else
            strv->items[kept++] = strv->items[i];
    }
    strv->count = kept;
    strv->items[kept] = NULL;
}

char *strv_join(const struct strv *strv, const char *separator)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < strv->count; i++) {
        if (i > 0)
            buffer_append_string(&joined, separator);
        buffer_append_string(&joined, strv->items[i]);
    }
    return buffer_take(&joined);
}

static size_t find_variable(const struct strv *env, const char *name)
{
    size_t length = strlen(name);
    size_t i = 0;
    while (i < env->count && !(strncmp(env->items[i], name, length) == 0 && env->items[i][length] == '='))
        i++;
    return i;
}

const char *strv_getenv(const struct strv *env, const char *name)
{
    size_t i = find_variable(env, name);
    return i < env->count ? env->items[i] + strlen(name) + 1 : NULL;
}

void strv_setenv(struct strv *env, const char *name, const char *value)
{
    char *entry = value ? xasprintf("%s=%s", name, value) : NULL;
    size_t i = find_variable(env, name);
    if (i < env->count) {
        free(env->items[i]);
        memmove(&env->items[i], &env->items[i + 1], (env->count - i) * sizeof(char *));
        env->count--;
    }
    if (entry)
        strv_take(env, entry);
}

void strv_free(struct strv *strv)
{
    for (size_t i = 0; i < strv->count; i++)
        free(strv->items[i]);
    free(strv->items);
    *strv = (struct strv){0};
}
