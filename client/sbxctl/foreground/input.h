/* Standard input on its way to a run. One run.input is under way at a time, and the daemon answers it only once the
 * command has taken the bytes, so a command that does not read holds back whoever writes to us. */
#pragma once

#include "client/sbxctl/cli.h"

struct input {
    bool open;
    bool shared_terminal; /* the user's shell reads it too */
    int64_t request;      /* the one under way, or 0 */
    int64_t resume_ms;    /* no reading before this */
};

/* Looks at what stdin is. With nothing to forward, `open` stays false. */
void input_init(struct input *input, bool for_tty);
/* The descriptor to poll, or -1 for now; may lower *timeout_ms, in which -1 is no limit. */
int input_poll_fd(struct input *input, int *timeout_ms);
/* Reads once and sends it. */
int input_forward(struct input *input, struct cli *cli, const char *run);
/* Takes note of a reply, if it is ours. */
void input_acknowledge(struct input *input, const struct sbx_message *message);
