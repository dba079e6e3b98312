#include "client/sbxctl/changes/refs.h"

#include <stdarg.h>

#include "client/sbxctl/format.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define SHOWN_REFS 10
#define SHOWN_COMMITS 5
#define SUMMED_REFS 3
#define INDENT "      "
#define STASH "refs/stash"

struct ref_name {
    const char *kind; /* with a space at its end, or empty */
    const char *name;
};

static struct ref_name shorten(const char *ref)
{
    static const struct ref_name prefixes[] = {
        {"branch ", "refs/heads/"},
        {"tag ", "refs/tags/"},
        {"remote branch ", "refs/remotes/"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (string_starts_with(ref, prefixes[i].name))
            return (struct ref_name){prefixes[i].kind, ref + strlen(prefixes[i].name)};
    return (struct ref_name){string_equal(ref, "HEAD") ? "detached " : "", string_equal(ref, STASH) ? "stash" : ref};
}

PRINTF_LIKE(3, 4) static void add_line(struct ref_lines *lines, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    cleanup_free char *text = xvasprintf(format, args);
    va_end(args);
    ARRAY_APPEND(lines, (struct styled_text){text_escaped(text), style});
}

static void add_commits(struct ref_lines *lines, struct json_object *ref, bool are_dropped, bool all)
{
    struct json_object *commits = json_get(ref, are_dropped ? "dropped" : "commits");
    size_t shown = MIN(json_length(commits), all ? SIZE_MAX : SHOWN_COMMITS);
    char sign = are_dropped ? '-' : '+';
    for (size_t i = 0; i < shown; i++) {
        struct json_object *commit = json_items(commits)[i];
        add_line(lines, are_dropped ? RED : GREEN, INDENT "%c %.*s %s", sign, SHORT_ID_DIGITS,
                 format_member(commit, "id", ""), format_member(commit, "subject", ""));
    }
    int64_t more = json_get_int(ref, are_dropped ? "dropped_count" : "commit_count", 0) - (int64_t)shown;
    if (more > 0)
        add_line(lines, DIM, INDENT "%c and %s more", sign, format_count(more).text);
}

static void add_ref(struct ref_lines *lines, struct json_object *ref, bool all)
{
    cleanup_free char *full = json_get_path(ref, "ref");
    struct ref_name name = shorten(full ?: "");
    bool is_stash = string_equal(full, STASH);
    bool is_sensitive = json_get_bool(ref, "sensitive");
    int64_t added = json_get_int(ref, "commit_count", 0);
    int64_t dropped = json_get_int(ref, "dropped_count", 0);

    cleanup_buffer struct buffer text = {0};
    buffer_printf(&text, "%c %s%s %s", is_sensitive ? '!' : ' ', name.kind, name.name, format_member(ref, "op", ""));
    if (added > 0)
        buffer_printf(&text, ", %s%s", (is_stash ? format_count(added) : format_counted(added, "new commit")).text,
                      is_stash ? " pushed" : "");
    else if (json_get(ref, "new") && !is_stash)
        buffer_printf(&text, ", at %.*s", SHORT_ID_DIGITS, format_member(ref, "new", ""));
    if (dropped > 0)
        buffer_printf(&text, ", %s dropped",
                      (is_stash ? format_count(dropped) : format_counted(dropped, "commit")).text);
    if (json_get(ref, "git_dir"))
        buffer_printf(&text, "  [in %s]", format_member(ref, "git_dir", ""));
    add_line(lines, is_sensitive ? YELLOW : PLAIN, "%s%s", text.data, is_sensitive ? "  (sensitive)" : "");

    add_commits(lines, ref, false, all);
    add_commits(lines, ref, true, all);
    struct json_object *paths = json_get(ref, "sensitive_paths");
    for (size_t i = 0; i < json_length(paths); i++)
        add_line(lines, YELLOW, INDENT "! the commits change %s  (sensitive)", format_item(paths, i));
}

/* "branch main", "commit 1a2b3c4", or NULL if HEAD has stayed. */
static char *describe_checkout(struct json_object *result)
{
    cleanup_free char *target = json_get_path(result, "checked_out");
    if (!target)
        return NULL;
    struct ref_name name = shorten(target);
    return strchr(target, '/') ? xasprintf("%s%s", name.kind, name.name)
                               : xasprintf("commit %.*s", SHORT_ID_DIGITS, target);
}

void refs_describe(struct json_object *result, bool all, struct ref_lines *out)
{
    int64_t sensitive = 0;
    int64_t ordinary = 0;
    JSON_EACH (ref, json_get(result, "refs")) {
        if (!json_get_bool(ref, "sensitive"))
            continue;
        add_ref(out, ref, all);
        sensitive++;
    }
    JSON_EACH (ref, json_get(result, "refs")) {
        if (json_get_bool(ref, "sensitive") || (!all && ordinary == SHOWN_REFS))
            continue;
        add_ref(out, ref, all);
        ordinary++;
    }
    int64_t more = json_get_int(result, "ref_count", 0) - sensitive - ordinary;
    if (more > 0)
        add_line(out, DIM, "  and %s", format_counted(more, "more ref").text);
    cleanup_free char *checkout = describe_checkout(result);
    if (checkout)
        add_line(out, PLAIN, "  checked out %s", checkout);
}

void ref_lines_free(struct ref_lines *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        free(lines->items[i].text);
    free(lines->items);
    *lines = (struct ref_lines){0};
}

void refs_print(struct json_object *result, bool all)
{
    CLEANUP(ref_lines_free) struct ref_lines lines = {0};
    refs_describe(result, all, &lines);
    for (size_t i = 0; i < lines.count; i++)
        print_line(stdout, lines.items[i].style, "%s", lines.items[i].text);
}

char *refs_sum_up(struct json_object *result)
{
    cleanup_strv struct strv parts = {0};
    JSON_EACH (ref, json_get(result, "refs"))
        if (parts.count < SUMMED_REFS)
            strv_take(&parts,
                      xasprintf("%s %s", shorten(format_member(ref, "ref", "")).name, format_member(ref, "op", "")));
    int64_t more = json_get_int(result, "ref_count", 0) - (int64_t)parts.count;
    if (more > 0)
        strv_add(&parts, format_phrase("%s more", format_count(more).text).text);
    cleanup_free char *checkout = describe_checkout(result);
    if (checkout)
        strv_take(&parts, xasprintf("%s checked out", checkout));
    return parts.count > 0 ? strv_join(&parts, ", ") : xstrdup("no ref moves");
}

bool refs_are_sensitive(struct json_object *result)
{
    JSON_EACH (ref, json_get(result, "refs"))
        if (json_get_bool(ref, "sensitive"))
            return true;
    return false;
}
