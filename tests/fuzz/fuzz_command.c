/* Splitting a command by POSIX quoting, and holding a script to the allow and deny lists. */
#include "protocol/policy/command.h"
#include "tests/fuzz/fuzz.h"

static void append_quoted(struct buffer *out, const char *word)
{
    buffer_append_byte(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            buffer_append_string(out, "'\\''");
        else
            buffer_append_byte(out, *word);
    }
    buffer_append_string(out, "' ");
}

static void check_words_survive_quoting(const struct strv *words)
{
    cleanup_buffer struct buffer quoted = {0};
    cleanup_strv struct strv again = {0};
    STRV_EACH (word, words)
        append_quoted(&quoted, word);
    PROPERTY(command_split(buffer_string(&quoted), &again, NULL) == 0 && again.count == words->count);
    for (size_t i = 0; i < again.count; i++)
        PROPERTY(string_equal(again.items[i], words->items[i]));
}

static void check_lists(const char *script, const struct strv *words)
{
    CLEANUP(policy_free) struct policy allowing = {0};
    CLEANUP(policy_free) struct policy denying = {0};
    strv_add(&allowing.commands_allow, "make");
    strv_add(&allowing.commands_allow, "env");
    strv_add(&denying.commands_deny, "curl");

    /* Nothing that follows a denied program makes it acceptable. */
    cleanup_free char *denied = xasprintf("curl x\n%s", script);
    struct command_denial denial;
    PROPERTY(!command_is_allowed(&allowing, NULL, denied, &denial));
    PROPERTY(!command_is_allowed(&denying, NULL, denied, &denial));

    if (!command_is_allowed(&allowing, NULL, script, &denial) || !command_is_allowed(&denying, NULL, script, &denial) ||
        (words->count > 0 && !command_is_allowed(&denying, words, NULL, &denial)))
        PROPERTY(denial.reason[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_free char *text = xmemdup(data, size);
    cleanup_strv struct strv words = {0};
    struct error err;
    if (command_split(text, &words, &err) == 0)
        check_words_survive_quoting(&words);
    check_lists(text, &words);
    return 0;
}
