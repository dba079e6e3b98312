#include "client/sbxctl/foreground/input.h"

#include <poll.h>
#include <sys/stat.h>

#include "client/sbxctl/terminal.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

#define CHUNK_BYTES (256 * KIB_BYTES)
/* What is typed during a short command is nearly always the shell's next line, so a terminal is left alone at first. */
#define TYPE_AHEAD_GRACE_MS 400

static bool is_exhausted(void)
{
    struct stat status;
    struct stat null;
    if (fstat(STDIN_FILENO, &status) < 0 ||
        (S_ISCHR(status.st_mode) && stat("/dev/null", &null) == 0 && status.st_rdev == null.st_rdev))
        return true;
    struct pollfd state = {.fd = STDIN_FILENO, .events = POLLIN};
    return S_ISFIFO(status.st_mode) && poll(&state, 1, 0) > 0 && state.revents == POLLHUP;
}

void input_init(struct input *input, bool for_tty)
{
    /* A terminal inside never sees the end of its input unless it is told. */
    *input = (struct input){.open = for_tty || !is_exhausted()};
    input->shared_terminal = input->open && !for_tty && isatty(STDIN_FILENO);
    if (input->shared_terminal)
        input->resume_ms = monotonic_ms() + TYPE_AHEAD_GRACE_MS;
}

int input_poll_fd(struct input *input, int *timeout_ms)
{
    if (!input->open || input->request != 0)
        return -1;
    int64_t wait_ms = input->resume_ms - monotonic_ms();
    if (wait_ms <= 0)
        return STDIN_FILENO;
    if (*timeout_ms < 0 || wait_ms < *timeout_ms)
        *timeout_ms = (int)wait_ms;
    return -1;
}

int input_forward(struct input *input, struct cli *cli, const char *run)
{
    if (input->shared_terminal && terminal_is_taken()) {
        input->resume_ms = monotonic_ms() + BACKGROUND_RECHECK_MS;
        return 0;
    }

    static char chunk[CHUNK_BYTES];
    ssize_t got = read(STDIN_FILENO, chunk, sizeof(chunk));
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return 0;

    struct json_object *params = json_new_object_with("run", run);
    input->open = got > 0;
    if (input->open)
        sbx_set_bytes(params, "data", chunk, (size_t)got);
    else
        json_set_bool(params, "eof", true);
    input->request = cli_send(cli, "run.input", params);
    return (int)MIN(input->request, 0);
}

void input_acknowledge(struct input *input, const struct sbx_message *message)
{
    if (input->request == 0 || message->id != input->request)
        return;
    input->request = 0;
    /* The command has closed its input, or has ended. */
    if (message->type == SBX_ERROR)
        input->open = false;
}
