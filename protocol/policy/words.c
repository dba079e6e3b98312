#include "protocol/policy/words.h"

#include <string.h>

const char *word_skip(const char *at, const char *blanks)
{
    for (at += strspn(at, blanks); at[0] == '\\' && at[1] == '\n';)
        at += 2 + strspn(at + 2, blanks);
    return at;
}

/* Notes what a shell makes of the byte at `at`, which is not escaped and not in single quotes. */
static void note_expansion(const char *at, bool quoted, struct word *word)
{
    if (*at == '$') {
        char next = *word_skip(at + 1, "");
        word->expands = true;
        word->runs_code |= next == '(' || next == '[' || (next == '\'' && !quoted);
        /* Quotes nest inside braces, which this reader does not follow. */
        word->runs_code |= next == '{' && at[1 + strcspn(at + 1, "}'\"\\$")] != '}';
    }
    word->runs_code |= *at == '`';
    word->expands |= !quoted && strchr("*?[{", *at);
}

/* Both take the byte after the opening quote, and return the closing one or NULL. */
static const char *read_single_quoted(const char *at, struct word *word)
{
    const char *close = strchr(at, '\'');
    if (close)
        buffer_append(&word->text, at, (size_t)(close - at));
    return close;
}

static const char *read_double_quoted(const char *at, struct word *word)
{
    for (; *at != '"'; at++) {
        if (!*at)
            return NULL;
        if (at[0] == '\\' && at[1] && strchr("$`\"\\\n", at[1])) {
            if (*++at == '\n')
                continue;
        } else if (!word->runs_code) {
            note_expansion(at, true, word);
        }
        buffer_append_byte(&word->text, *at);
    }
    return at;
}

const char *word_read(const char *at, const char *stops, struct word *out)
{
    for (; *at && !strchr(stops, *at); at++) {
        if (*at == '\'' || *at == '"') {
            at = *at == '"' ? read_double_quoted(at + 1, out) : read_single_quoted(at + 1, out);
            if (!at)
                return NULL;
        } else if (at[0] == '\\' && at[1]) {
            if (*++at != '\n')
                buffer_append_byte(&out->text, *at);
        } else {
            if (!out->runs_code)
                note_expansion(at, false, out);
            buffer_append_byte(&out->text, *at);
        }
    }
    return at;
}

void word_free(struct word *word)
{
    buffer_free(&word->text);
}
