#include "client/sbxctl/progress.h"

#include <inttypes.h>

#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define TERMINAL_INTERVAL_MS 100
#define LOG_INTERVAL_MS 2000
#define ERASE_LINE "\r\033[K"

static int64_t next_ms; /* when to show the next update; 0 before the first */
static bool line_is_open;

void progress_update(const struct sbx_message *message)
{
    if (!string_equal(message->method, "workspace.progress"))
        return;
    bool terminal = print_is_terminal(stderr) && !string_equal(getenv("TERM"), "dumb");
    bool first = next_ms == 0;
    if (monotonic_ms() < next_ms)
        return;
    next_ms = monotonic_ms() + (terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS);
    if (first)
        return;

    int64_t done = json_get_int(message->value, "done", 0);
    int64_t total = json_get_int(message->value, "total", 0);
    fputs(terminal ? ERASE_LINE : "", stderr);
    print(stderr, PLAIN, "%s: %s", format_member(message->value, "phase", "working"), format_count(done).text);
    if (total > 0)
        print(stderr, PLAIN, " of %s (%" PRId64 "%%)", format_count(total).text, done * 100 / total);
    fputs(terminal ? "" : "\n", stderr);
    fflush(stderr);
    line_is_open = terminal;
}

void progress_finish(void)
{
    if (line_is_open) {
        fputs(ERASE_LINE, stderr);
        fflush(stderr);
    }
    line_is_open = false;
    next_ms = 0;
}
