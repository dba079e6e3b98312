/* Settings in XML: Maven's and NuGet's. An element that may hold a secret goes with all that is in it. */

#include "backends/masks/redact.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_XML_DEPTH 64
#define BLANKS " \t\r\n"

struct element {
    size_t start; /* in the output */
    bool is_dropped;
    bool is_server;      /* of which Maven needs only the id */
    bool has_free_names; /* the names in it are the user's own */
};

struct reading {
    struct buffer *out;
    struct element open[LIMIT_XML_DEPTH]; /* the first stands for the document */
    size_t depth;
};

static bool is_name(const char *name, size_t size, const char *wanted)
{
    return strlen(wanted) == size && strncmp(name, wanted, size) == 0;
}

/* NuGet has <add key="name" value="..."/>. */
static bool attributes_name_secret(const char *tag, size_t size)
{
    const char *key = memmem(tag, size, "key=", strlen("key="));
    const char *name = key ? key + strlen("key=\"") : NULL;
    return (name && name < tag + size && redact_name_is_secret(name, strcspn(name, "\"'>"))) ||
           memmem(tag, size, "assword", strlen("assword"));
}

static bool close_element(struct reading *reading)
{
    if (reading->depth == 0)
        return false;
    const struct element *element = &reading->open[reading->depth--];
    if (element->is_dropped)
        buffer_truncate(reading->out, element->start);
    return true;
}

static bool take_tag(struct reading *reading, const char *tag, size_t size)
{
    if (tag[1] == '/' || tag[1] == '?') {
        buffer_append(reading->out, tag, size);
        return tag[1] == '?' || close_element(reading);
    }
    if (reading->depth + 1 == LIMIT_XML_DEPTH || tag[1] == '!')
        return false;
    const struct element *parent = &reading->open[reading->depth++];
    const char *name = tag + 1;
    size_t length = strcspn(name, BLANKS "/>");
    struct element element = {reading->out->size, .is_server = is_name(name, length, "server"),
                              .has_free_names = is_name(name, length, "properties")};
    element.is_dropped = redact_name_is_secret(name, length) || attributes_name_secret(tag, size) ||
                         (parent->is_server && !is_name(name, length, "id")) ||
                         !redact_clean_value(tag, size, reading->out);
    reading->open[reading->depth] = element;
    return tag[size - 2] != '/' || close_element(reading);
}

static void take_text(struct reading *reading, const char *text, size_t size)
{
    bool is_blank = strspn(text, BLANKS) >= size;
    if (reading->depth == 0 && !is_blank)
        return;
    bool is_free = reading->depth > 0 && reading->open[reading->depth - 1].has_free_names;
    if (!redact_clean_value(text, size, reading->out) || (is_free && !redact_value_is_plain(text, size)))
        reading->open[reading->depth].is_dropped = true;
}

/* The size of the tag at `at`, or 0 if it has no end. */
static size_t measure_tag(const char *at)
{
    for (const char *end = at; (end = strpbrk(end, ">\"'")); end++) {
        if (*end == '>')
            return (size_t)(end + 1 - at);
        if (!(end = strchr(end + 1, *end)))
            break;
    }
    return 0;
}

bool redact_xml(const char *text, struct buffer *out)
{
    struct reading reading = {out};
    for (size_t size; *text; text += size) {
        bool is_comment = string_starts_with(text, "<!--");
        if (is_comment || string_starts_with(text, "<![CDATA[")) {
            const char *end = strstr(text, is_comment ? "-->" : "]]>");
            if (!end)
                return false;
            size = (size_t)(end - text) + strlen("-->");
            reading.open[reading.depth].is_dropped |= !is_comment;
        } else if (*text == '<') {
            size = measure_tag(text);
            if (size == 0 || !take_tag(&reading, text, size))
                return false;
        } else {
            size = strcspn(text, "<");
            take_text(&reading, text, size);
        }
    }
    return reading.depth == 0 && strchr(buffer_string(out), '<');
}
