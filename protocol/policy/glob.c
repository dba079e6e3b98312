/* A pattern is a row of segments, one for each component of a path; fnmatch(3) matches a segment and this file the
 * row. A walk tries every pattern on every name, so patterns are filed under the last byte that they can match. */

#include "protocol/policy/glob.h"

#include <fnmatch.h>
#include <limits.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define WILDCARDS "*?[]\\"
#define ANY_BYTE 0 /* no name ends in NUL, so that bucket holds the patterns that end in a wildcard */

struct segment {
    const char *text; /* NULL for "**" */
    size_t size;
    size_t head; /* how many literal bytes it begins with; `size` when it has no wildcard */
    size_t tail; /* and ends with */
};

struct pattern {
    char *storage;
    struct segment *segments;
    size_t count;
    bool negated;
    bool directories_only;
    ssize_t previous; /* in the same bucket, or -1 */
};

struct glob_list {
    struct pattern *patterns;
    size_t count;
    ssize_t last[UCHAR_MAX + 1]; /* the last pattern of each bucket, or -1 */
    bool opens[UCHAR_MAX + 1];   /* whether a name that begins with this byte can match in the bucket ANY_BYTE */
};

/* Returns where the bracket expression at `open` closes, or NULL. */
static const char *bracket_end(const char *open)
{
    const char *at = open + 1;
    at += *at == '!' || *at == '^';
    at += *at == ']';
    for (; *at && *at != ']'; at++) {
        const char *class_end = at[0] == '[' && at[1] == ':' ? strstr(at + 2, ":]") : NULL;
        if (class_end)
            at = class_end + 1;
        else if (at[0] == '\\' && at[1])
            at++;
    }
    return *at ? at : NULL;
}

/* Returns what is wrong with one segment, or NULL. */
static const char *segment_fault(const char *text)
{
    if (string_equal(text, ".."))
        return "it cannot hold \"..\"";
    for (const char *at = text; *at; at++) {
        if (*at == '\\') {
            if (!*++at)
                return "a backslash has nothing to escape";
        } else if (*at == '[') {
            at = bracket_end(at);
            if (!at)
                return "a '[' is never closed";
        }
    }
    return NULL;
}

static struct segment segment_compile(const char *text)
{
    struct segment segment = {.text = text, .size = strlen(text), .head = strcspn(text, WILDCARDS)};
    while (segment.tail < segment.size && !strchr(WILDCARDS, text[segment.size - segment.tail - 1]))
        segment.tail++;
    return segment;
}

static void pattern_add_any_depth(struct pattern *pattern)
{
    if (pattern->count == 0 || pattern->segments[pattern->count - 1].text)
        pattern->segments[pattern->count++] = (struct segment){0};
}

/* Drops unescaped spaces from the end, then the slashes that ask for a directory. */
static void pattern_trim(struct pattern *pattern, char *text)
{
    size_t size = strlen(text);
    while (size > 0 && text[size - 1] == ' ' && (size == 1 || text[size - 2] != '\\'))
        size--;
    for (; size > 1 && text[size - 1] == '/'; size--)
        pattern->directories_only = true;
    text[size] = '\0';
}

/* Returns what is wrong with the pattern, or NULL. */
static const char *pattern_compile(struct pattern *pattern, const char *source)
{
    if (strlen(source) > LIMIT_GLOB_BYTES)
        return "it is longer than 4095 bytes";
    pattern->negated = source[0] == '!';
    char *rest = pattern->storage = xstrdup(source + pattern->negated);
    pattern_trim(pattern, rest);
    if (!rest[0])
        return "it is empty";

    size_t slashes = 0;
    for (const char *at = rest; *at; at++)
        slashes += *at == '/';
    pattern->segments = xcalloc(slashes + 3, sizeof(struct segment));
    if (slashes == 0)
        pattern_add_any_depth(pattern);

    for (const char *text; (text = strsep(&rest, "/"));) {
        const char *fault = segment_fault(text);
        if (fault)
            return fault;
        if (strlen(text) >= 2 && !text[strspn(text, "*")])
            pattern_add_any_depth(pattern);
        else if (text[0] && !string_equal(text, "."))
            pattern->segments[pattern->count++] = segment_compile(text);
    }

    /* A last "**" is everything inside a directory, but not the directory; the root stands for everything. */
    if (pattern->count == 0)
        pattern->directories_only = false;
    if (pattern->count == 0 || !pattern->segments[pattern->count - 1].text)
        pattern->segments[pattern->count++] = segment_compile("*");
    return NULL;
}

int glob_list_new(const struct strv *patterns, struct glob_list **ret, struct error *err)
{
    cleanup_glob_list struct glob_list *list = xcalloc(1, sizeof(*list));
    list->patterns = xcalloc(patterns->count + 1, sizeof(struct pattern));
    for (size_t i = 0; i < ARRAY_SIZE(list->last); i++)
        list->last[i] = -1;

    for (size_t i = 0; i < patterns->count; i++) {
        struct pattern *pattern = &list->patterns[list->count++];
        const char *fault = pattern_compile(pattern, patterns->items[i]);
        if (fault) {
            error_raise(err, ERROR_INVALID_PARAMS, "\"%.200s\" is not a valid glob: %s", patterns->items[i], fault);
            return error_hint(err, "globs follow gitignore's rules; a backslash makes the next character literal");
        }
        const struct segment *name = &pattern->segments[pattern->count - 1];
        unsigned char bucket = name->tail > 0 ? (unsigned char)name->text[name->size - 1] : ANY_BYTE;
        pattern->previous = list->last[bucket];
        list->last[bucket] = (ssize_t)i;
        for (size_t byte = 0; bucket == ANY_BYTE && byte < ARRAY_SIZE(list->opens); byte++)
            list->opens[byte] |= name->head == 0 || (unsigned char)name->text[0] == byte;
    }
    *ret = TAKE_PTR(list);
    return 0;
}

/* Nearly every name differs from a pattern at once, which is not worth a call. */
static bool same_bytes(const char *a, const char *b, size_t size)
{
    return size == 0 || (a[0] == b[0] && memcmp(a, b, size) == 0);
}

static bool segment_matches(const struct segment *segment, const char *name, size_t size)
{
    if (segment->head == segment->size)
        return size == segment->size && same_bytes(name, segment->text, size);
    if (size < segment->head || size < segment->tail || !same_bytes(name, segment->text, segment->head) ||
        !same_bytes(name + size - segment->tail, segment->text + segment->size - segment->tail, segment->tail))
        return false;
    if (segment->head + segment->tail + 1 == segment->size && segment->text[segment->head] == '*')
        return size >= segment->head + segment->tail;

    cleanup_free char *copy = name[size] ? xmemdup(name, size) : NULL;
    return fnmatch(segment->text, copy ? copy : name, 0) == 0;
}

/* Whether the first `count` segments match the components in [at, end), each of which ends in '/'. Only the last
 * "**" is ever retried, which bounds the work by the product of the two lengths. */
static bool row_matches(const struct segment *segments, size_t count, const char *at, const char *end)
{
    size_t next = 0;
    size_t retry_next = 0;
    const char *retry_at = NULL;
    while (at < end) {
        const char *slash = rawmemchr(at, '/');
        if (next < count && !segments[next].text) {
            retry_next = ++next;
            retry_at = at;
            if (next == count)
                return true;
        } else if (next < count && segment_matches(&segments[next], at, (size_t)(slash - at))) {
            next++;
            at = slash + 1;
        } else if (retry_at) {
            next = retry_next;
            at = retry_at = (const char *)rawmemchr(retry_at, '/') + 1;
        } else {
            return false;
        }
    }
    return next == count || (next + 1 == count && !segments[next].text);
}

/* The entry is the first `size` bytes of `path`. */
static ssize_t select_entry(const struct glob_list *list, const char *path, size_t size, bool is_directory)
{
    if (size == 0)
        return GLOB_NONE;
    const char *slash = memrchr(path, '/', size);
    const char *name = slash ? slash + 1 : path;

    ssize_t exact = list->last[(unsigned char)path[size - 1]];
    ssize_t open = list->opens[(unsigned char)name[0]] ? list->last[ANY_BYTE] : -1;
    while (exact >= 0 || open >= 0) {
        ssize_t *later = exact > open ? &exact : &open;
        const struct pattern *pattern = &list->patterns[*later];
        if ((is_directory || !pattern->directories_only) &&
            segment_matches(&pattern->segments[pattern->count - 1], name, size - (size_t)(name - path)) &&
            row_matches(pattern->segments, pattern->count - 1, path, name))
            return pattern->negated ? GLOB_NEGATED : *later;
        *later = pattern->previous;
    }
    return GLOB_NONE;
}

ssize_t glob_list_select(const struct glob_list *list, const char *path, bool is_directory)
{
    return list->count == 0 ? GLOB_NONE : select_entry(list, path, strlen(path), is_directory);
}

bool glob_list_matches(const struct glob_list *list, const char *path, bool is_directory)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (select_entry(list, path, (size_t)(slash - path), true) >= 0)
            return true;
    return glob_list_select(list, path, is_directory) >= 0;
}

static bool pattern_reaches_beneath(const struct pattern *pattern, const char *directory)
{
    for (size_t i = 0; i < pattern->count; i++) {
        if (!directory[0] || !pattern->segments[i].text)
            return true;
        size_t size = strcspn(directory, "/");
        if (!segment_matches(&pattern->segments[i], directory, size))
            return false;
        directory += size + (directory[size] == '/');
    }
    return false;
}

bool glob_list_reaches_beneath(const struct glob_list *list, const char *directory)
{
    for (size_t i = 0; i < list->count; i++)
        if (!list->patterns[i].negated && pattern_reaches_beneath(&list->patterns[i], directory))
            return true;
    return false;
}

void glob_list_free(struct glob_list *list)
{
    if (!list)
        return;
    for (size_t i = 0; i < list->count; i++) {
        free(list->patterns[i].storage);
        free(list->patterns[i].segments);
    }
    free(list->patterns);
    free(list);
}

char *glob_for_path(const char *path)
{
    struct buffer pattern = {0};
    buffer_append_byte(&pattern, '/');
    text_backslash(&pattern, path, strlen(path), WILDCARDS " ");
    return buffer_take(&pattern);
}
