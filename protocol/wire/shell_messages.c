/* The messages of a persistent shell. */
#include "protocol/wire/shell_messages.h"

#define COMMAND_STREAMS 3

void shell_command_encode(const char *text, bool has_input, bool merges_stderr, struct buffer *out)
{
    record_put_string(out, text);
    record_put_int(out, has_input);
    record_put_int(out, merges_stderr);
}

int shell_command_decode(const struct message *message, char **ret_text, bool *ret_has_input, bool *ret_merges_stderr)
{
    struct record record = message_record(message);
    cleanup_free char *text = record_get_string(&record);
    bool has_input = record_get_range(&record, 0, 1);
    bool merges_stderr = record_get_range(&record, 0, 1);
    if (record_end(&record) < 0 || !text || message->fds.count != COMMAND_STREAMS)
        return -EBADMSG;
    *ret_text = TAKE_PTR(text);
    *ret_has_input = has_input;
    *ret_merges_stderr = merges_stderr;
    return 0;
}

void pass_shell_done(struct pass pass, struct shell_done *done)
{
    pass_outcome(pass, &done->outcome);
    pass_string(pass, &done->cwd);
}
