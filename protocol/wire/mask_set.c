#include "protocol/wire/mask_set.h"

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

void mask_set_add(struct mask_set *set, const struct mask *mask)
{
    ARRAY_APPEND(set, *mask)->path = xstrdup(mask->path);
}

void mask_set_sort(struct mask_set *set)
{
    path_table_sort(set->items, set->count, sizeof(*set->items));
}

struct mask_set mask_set_copy(const struct mask_set *set)
{
    struct mask_set copy = {0};
    for (size_t i = 0; i < set->count; i++)
        mask_set_add(&copy, &set->items[i]);
    strv_extend(&copy.git_indexes, &set->git_indexes);
    strv_extend(&copy.git_tops, &set->git_tops);
    return copy;
}

/* The first mask whose path begins with the `size` bytes at `prefix`, or NULL. */
static const struct mask *find_prefix(const struct mask_set *set, const char *prefix, size_t size)
{
    size_t low = 0;
    size_t high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(set->items[middle].path, prefix, size) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set->count && strncmp(set->items[low].path, prefix, size) == 0 ? &set->items[low] : NULL;
}

const struct mask *mask_set_find(const struct mask_set *set, const char *path)
{
    const struct mask *found = NULL;
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        size_t size = (size_t)(end - path);
        const struct mask *mask = find_prefix(set, path, size);
        if (!mask)
            break;
        if (mask->path[size])
            continue;
        if (mask->mode != MASK_READONLY)
            return mask;
        found = found ? found : mask;
    }
    return found;
}

bool mask_set_conceals(const struct mask_set *set, const char *path)
{
    const struct mask *mask = mask_set_find(set, path);
    return mask && mask->mode != MASK_READONLY;
}

const struct mask *mask_set_find_beneath(const struct mask_set *set, const char *directory)
{
    if (set->count == 0)
        return NULL;
    cleanup_free char *prefix = xasprintf("%s%s", directory, directory[0] ? "/" : "");
    return find_prefix(set, prefix, strlen(prefix));
}

bool mask_set_same_paths(const struct mask_set *a, const struct mask_set *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (a->items[i].mode != b->items[i].mode || strcmp(a->items[i].path, b->items[i].path) != 0)
            return false;
    return a->count == b->count;
}

static void pass_mask(struct pass pass, void *item)
{
    struct mask *mask = item;
    pass_string(pass, &mask->path);
    PASS_RANGE(pass, &mask->mode, MASK_HIDE, MASK_READONLY);
    PASS_RANGE(pass, &mask->file_mode, 0, UINT16_MAX);
    PASS_INT(pass, &mask->stamp);
}

static bool mask_set_is_sound(const struct mask_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const char *path = set->items[i].path;
        if (!path || !path_is_plain(path) || (i > 0 && strcmp(set->items[i - 1].path, path) >= 0))
            return false;
    }
    STRV_EACH (path, &set->git_indexes)
        if (!path_is_plain(path))
            return false;
    return set->git_indexes.count == set->git_tops.count;
}

void pass_mask_set(struct pass pass, struct mask_set *set)
{
    PASS_ARRAY(pass, &set->items, &set->count, LIMIT_MASKS, pass_mask);
    pass_strv(pass, &set->git_indexes);
    pass_strv(pass, &set->git_tops);
    if (pass.in && !mask_set_is_sound(set))
        pass.in->failed = true;
}

void mask_set_free(struct mask_set *set)
{
    pass_mask_set(PASS_FREE, set);
    *set = (struct mask_set){0};
}
