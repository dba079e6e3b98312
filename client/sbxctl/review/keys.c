#include "client/sbxctl/review/keys.h"

#include <poll.h>

#include "client/sbxctl/signals.h"
#include "protocol/base/text.h"

#define SEQUENCE_GAP_MS 50 /* after this, ESC was the key itself */
#define LONGEST_SEQUENCE 16

static int byte_read(int timeout_ms)
{
    struct pollfd waits[] = {{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = signals_fd(), .events = POLLIN}};
    if (poll(waits, ARRAY_SIZE(waits), timeout_ms) <= 0 || !waits[0].revents)
        return KEY_NONE;
    unsigned char byte = 0;
    ssize_t got = read(STDIN_FILENO, &byte, 1);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return KEY_NONE;
    return got == 1 ? byte : KEY_HANGUP;
}

static int sequence_read(void)
{
    static const struct {
        const char *text;
        int key;
    } known[] = {
        {"A", KEY_UP},  {"B", KEY_DOWN},  {"C", KEY_RIGHT}, {"D", KEY_LEFT},     {"H", KEY_HOME},
        {"F", KEY_END}, {"1~", KEY_HOME}, {"4~", KEY_END},  {"5~", KEY_PAGE_UP}, {"6~", KEY_PAGE_DOWN},
    };
    char text[LONGEST_SEQUENCE + 1] = "";
    for (size_t size = 0; size < LONGEST_SEQUENCE; size++) {
        int byte = byte_read(SEQUENCE_GAP_MS);
        if (byte >= KEY_UP)
            break;
        text[size] = (char)byte;
        if (byte >= '@')
            break;
    }
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (string_equal(known[i].text, text))
            return known[i].key;
    return KEY_NONE;
}

int key_read(void)
{
    int key = byte_read(-1);
    if (key == '\n')
        return KEY_ENTER;
    if (key == KEY_CONTROL('H'))
        return KEY_BACKSPACE;
    if (key != KEY_ESCAPE)
        return key;
    int next = byte_read(SEQUENCE_GAP_MS);
    if (next == '[' || next == 'O')
        return sequence_read();
    return next == KEY_NONE || next == KEY_ESCAPE ? KEY_ESCAPE : KEY_NONE;
}

bool key_is_waiting(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}
