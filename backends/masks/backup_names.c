#include "backends/masks/backup_names.h"

#include <ctype.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_ORIGINALS 8 /* for one name, which may be a copy of a copy */
#define SHORTEST_DATE 6

static bool is_separator(char byte)
{
    return byte == '.' || byte == '-' || byte == '_' || byte == ' ';
}

static bool is_backup_word(const char *word, size_t size)
{
    /* By length, which spares most names most comparisons. A space follows each. */
    static const char *const words[] = {
        [2] = "bk un ",
        [3] = "bak bkp old rej tmp swp swo swn ",
        [4] = "orig prev save copy ",
        [5] = "saved ",
        [6] = "backup ",
        [8] = "original ",
    };
    for (const char *at = size < ARRAY_SIZE(words) ? words[size] : NULL; at && *at; at += size + 1)
        if (at[0] == (word[0] | ' ') && at[1] == (word[1] | ' ') && strncasecmp(at, word, size) == 0)
            return true;
    return false;
}

/* Each of these returns how many of the first `size` bytes of `name` are left without one mark at their end. */

/* ".bak", "_old2", " copy 3", " (1)" */
static size_t without_word(const char *name, size_t size)
{
    bool is_bracketed = name[size - 1] == ')';
    size_t end = size - is_bracketed;
    while (end > 0 && isdigit((unsigned char)name[end - 1]))
        end--;
    if (is_bracketed)
        return end > 1 && name[end - 1] == '(' ? end - 1 - (name[end - 2] == ' ') : size;
    end -= end > 0 && end < size && is_separator(name[end - 1]);
    size_t start = end;
    while (start > 0 && isalpha((unsigned char)name[start - 1]))
        start--;
    return start > 1 && is_separator(name[start - 1]) && is_backup_word(name + start, end - start) ? start - 1 : size;
}

/* ".1", "-2024-05-01" */
static size_t without_number(const char *name, size_t size)
{
    size_t start = size;
    while (start > 0 && (isdigit((unsigned char)name[start - 1]) || name[start - 1] == '-' || name[start - 1] == '_'))
        start--;
    if (start > 1 && start < size && name[start - 1] == '.')
        return start - 1;
    while (start < size && !is_separator(name[start]))
        start++;
    return start > 0 && size - start > SHORTEST_DATE ? start : size;
}

static void add_original(struct strv *out, const char *path, const char *name, const char *stem, size_t size,
                         const char *ending)
{
    if (size > 0 && out->count < LIMIT_ORIGINALS)
        strv_take(out, xasprintf("%.*s%.*s%s", (int)(name - path), path, (int)size, stem, ending));
}

static void add_without_one_mark(const char *path, struct strv *out)
{
    const char *name = path_name(path);
    size_t size = strlen(name);
    if (size < 2)
        return;
    if (name[0] == '#' && name[size - 1] == '#') {
        add_original(out, path, name, name + 1, size - 2, "");
        return;
    }
    if (string_starts_with(name, "Copy of ")) {
        add_original(out, path, name, name + strlen("Copy of "), size - strlen("Copy of "), "");
        return;
    }

    /* "~" and ".~1~" */
    const char *numbered = name[size - 1] == '~' ? strstr(name, ".~") : NULL;
    size_t left = name[size - 1] != '~' ? without_word(name, size) : numbered ? (size_t)(numbered - name) : size - 1;
    if (left == size)
        left = without_number(name, size);
    if (left < size) {
        add_original(out, path, name, name, left, "");
        /* Vim puts a dot before the name of a swap or undo file. */
        if (left > 0 && name[0] == '.' && (string_starts_with(name + left, ".sw") || string_equal(name + left, ".un")))
            add_original(out, path, name, name + 1, left - 1, "");
        return;
    }
    const char *extension = strrchr(name + 1, '.');
    size_t stem = extension ? (size_t)(extension - name) : 0;
    if (extension && (left = without_word(name, stem)) < stem)
        add_original(out, path, name, name, left, extension);
}

void backup_originals(const char *path, struct strv *out)
{
    size_t next = out->count;
    add_without_one_mark(path, out);
    for (; next < out->count; next++)
        add_without_one_mark(out->items[next], out);
}
