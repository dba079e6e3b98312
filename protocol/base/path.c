#include "protocol/base/path.h"

#include <string.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

size_t path_parent_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) : 0;
}

char *path_absolute_parent(const char *path)
{
    return xmemdup(path, path_parent_length(path) ?: 1);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_join(const char *directory, const char *name)
{
    return directory[0] && name[0] ? xasprintf("%s/%s", directory, name) : xstrdup(directory[0] ? directory : name);
}

const char *path_after_first(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

bool path_is_within_any_case(const char *path, const char *place)
{
    /* Spares nearly every full comparison. The two cases of a letter differ in one bit. */
    if (place[0] && (path[0] ^ place[0]) & ~('a' ^ 'A'))
        return false;
    size_t length = strlen(place);
    return strncasecmp(path, place, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

bool path_is_within_any(const char *path, const struct strv *directories)
{
    STRV_EACH (directory, directories)
        if (path_is_within(path, directory))
            return true;
    return false;
}

int path_table_compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void path_table_sort(void *items, size_t count, size_t size)
{
    if (count > 1)
        qsort(items, count, size, path_table_compare);
}

void *path_table_find(const void *items, size_t count, size_t size, const char *path)
{
    return count > 0 ? bsearch((const void *)&path, items, count, size, path_table_compare) : NULL;
}

bool paths_contain(const struct strv *sorted, const char *path)
{
    return path_table_find((const void *)sorted->items, sorted->count, sizeof(char *), path);
}

bool paths_cover(const struct strv *sorted, const char *path)
{
    cleanup_free char *above = sorted->count > 0 ? xstrdup(path) : NULL;
    for (; above && !paths_contain(sorted, above); above[path_parent_length(above)] = '\0')
        if (!above[0])
            return false;
    return above != NULL;
}
