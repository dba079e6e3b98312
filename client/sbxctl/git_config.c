#include "client/sbxctl/git_config.h"

#include <ctype.h>
#include <fcntl.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define LIMIT_FILES 64 /* which also ends a cycle of includes */
#define BLANKS " \t\r"

struct search {
    const char *key;
    char *value;
    int files;
};

/* Reads what follows an '=', and returns where its last line ends. */
static const char *read_value(const char *at, struct buffer *out)
{
    bool is_quoted = false;
    size_t kept = 0; /* blanks at the end count only within quotes */
    for (at += strspn(at, BLANKS); *at && *at != '\n' && (is_quoted || !strchr("#;", *at)); at++) {
        bool is_blank = !is_quoted && strchr(BLANKS, *at);
        if (*at == '"')
            is_quoted = !is_quoted;
        else if (*at != '\\' || !at[1])
            buffer_append_byte(out, *at);
        else if (*++at != '\n')
            buffer_append(out, *at == 'n' ? "\n" : *at == 't' ? "\t" : at, 1);
        kept = is_blank ? kept : out->size;
    }
    buffer_truncate(out, kept);
    return strchrnul(at, '\n');
}

/* NULL if the variable is unset or empty. */
static char *path_beneath(const char *variable, const char *name)
{
    const char *directory = getenv(variable);
    return directory && *directory ? path_join(directory, name) : NULL;
}

static char *included_path(const char *file, const char *value)
{
    if (string_starts_with(value, "~/"))
        return path_beneath("HOME", value + 2);
    return value[0] == '/' ? xstrdup(value) : xasprintf("%.*s%s", (int)(path_name(file) - file), file, value);
}

/* `file` may be NULL. What cannot be read counts as empty. */
static void search_file(struct search *search, const char *file) /* NOLINT(misc-no-recursion): see LIMIT_FILES */
{
    cleanup_buffer struct buffer text = {0};
    if (!file || search->files++ >= LIMIT_FILES || read_file_at(AT_FDCWD, file, MIB_BYTES, &text) < 0)
        return;

    cleanup_free char *section = xstrdup("");
    for (const char *at = buffer_string(&text); *(at += strspn(at, BLANKS "\n"));) {
        size_t length = strcspn(at, *at == '[' ? "]\n" : BLANKS "\n=#;");
        const char *next = at + length + strspn(at + length, BLANKS);
        if (*at == '[') {
            free(section);
            section = xmemdup(at + 1, length - 1);
            at = next + (*next == ']');
            continue;
        }
        if (!isalpha((unsigned char)*at) || *next != '=') {
            at = strchrnul(at, '\n');
            continue;
        }

        cleanup_free char *key = xasprintf("%s.%.*s", section, (int)length, at);
        cleanup_buffer struct buffer value = {0};
        at = read_value(next + 1, &value);
        if (strcasecmp(key, search->key) == 0) {
            free(search->value);
            search->value = buffer_take(&value);
        } else if (strcasecmp(key, "include.path") == 0) {
            cleanup_free char *included = included_path(file, buffer_string(&value));
            search_file(search, included);
        }
    }
}

char *git_config_find(const char *key)
{
    static const char *const false_words[] = {"", "0", "false", "no", "off", NULL};
    struct search search = {key};
    if (names_find(false_words, getenv("GIT_CONFIG_NOSYSTEM") ?: "") >= 0)
        search_file(&search, getenv("GIT_CONFIG_SYSTEM") ?: "/etc/gitconfig");

    const char *global = getenv("GIT_CONFIG_GLOBAL");
    cleanup_free char *first =
        path_beneath("XDG_CONFIG_HOME", "git/config") ?: path_beneath("HOME", ".config/git/config");
    cleanup_free char *second = path_beneath("HOME", ".gitconfig");
    search_file(&search, global ?: first);
    search_file(&search, global ? NULL : second);
    return search.value;
}
