#include "client/sbxctl/terminal.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "protocol/base/io.h"

#define MODE_PREFIX "\033[?"
#define LONGEST_SEQUENCE 24

/* The private modes that make a shell unusable when they are left switched. */
static struct {
    long number;
    char normal;        /* 'h' or 'l' */
    const char *prefix; /* of the sequences that switch it */
    bool switched;
} modes[] = {
    {1049, 'l', "\033[?1049"}, /* the alternate screen */
    {25, 'h', "\033[?25"},     /* the cursor */
    {7, 'h', "\033[?7"},       /* wrapping */
    {1, 'l', "\033[?1"},       /* cursor keys */
    {1000, 'l', "\033[?1000"}, /* mouse clicks */
    {1002, 'l', "\033[?1002"}, /* mouse drags */
    {1003, 'l', "\033[?1003"}, /* mouse moves */
    {1004, 'l', "\033[?1004"}, /* focus events */
    {1006, 'l', "\033[?1006"}, /* mouse encoding */
    {2004, 'l', "\033[?2004"}, /* bracketed paste */
};

static struct termios saved;
static volatile sig_atomic_t is_raw;
static bool mid_line;
static bool was_driven;
/* An escape sequence can be split between two writes. */
static char sequence[LONGEST_SEQUENCE + 1];
static size_t sequence_size;

struct terminal_size terminal_size(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct winsize size = {0};
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
            return (struct terminal_size){size.ws_row, size.ws_col};
    }
    return (struct terminal_size){24, 80};
}

bool terminal_is_controlling(void)
{
    return tcgetpgrp(STDIN_FILENO) > 0;
}

bool terminal_is_taken(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

/* Sets each mode that the output has switched either to normal, or back to what the output chose. */
static void write_modes(bool to_normal)
{
    for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
        if (!modes[i].switched)
            continue;
        write_all(STDOUT_FILENO, modes[i].prefix, strlen(modes[i].prefix));
        write_all(STDOUT_FILENO, (modes[i].normal == 'h') == to_normal ? "h" : "l", 1);
    }
}

static void on_fatal_signal(int number)
{
    terminal_restore();
    raise(number);
}

static void restore_on_any_signal(void)
{
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction old;
        bool is_fatal = number != SIGCHLD && number != SIGCONT && number != SIGURG && number != SIGWINCH &&
                        number != SIGTSTP && number != SIGTTIN && number != SIGTTOU;
        if (is_fatal && sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(number, &(struct sigaction){.sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND}, NULL);
    }
}

void terminal_make_raw(void)
{
    /* In the background the first call waits for the foreground, so that the shell's own settings are not saved. */
    if (is_raw || TEMP_FAILURE_RETRY(tcdrain(STDIN_FILENO)) < 0 || tcgetattr(STDIN_FILENO, &saved) < 0)
        return;
    restore_on_any_signal();
    struct termios raw = saved;
    cfmakeraw(&raw);
    is_raw = true;
    TEMP_FAILURE_RETRY(tcsetattr(STDIN_FILENO, TCSADRAIN, &raw));
}

void terminal_resume(void)
{
    if (is_raw)
        return;
    terminal_make_raw();
    if (is_raw)
        write_modes(false);
}

/* `sequence` is ESC [ ? followed by numbers, and `action` is the letter that ended it. */
static void note_modes(char action)
{
    for (char *next = sequence + strlen(MODE_PREFIX); *next; next += *next == ';') {
        long number = strtol(next, &next, 10);
        for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
            if (modes[i].number == number)
                modes[i].switched = action != modes[i].normal;
            was_driven |= modes[i].switched;
        }
    }
}

static void observe_byte(char byte)
{
    bool in_prefix = sequence_size < strlen(MODE_PREFIX);
    bool continues = in_prefix ? byte == MODE_PREFIX[sequence_size] : byte == ';' || (byte >= '0' && byte <= '9');
    if (continues && sequence_size < LONGEST_SEQUENCE) {
        sequence[sequence_size++] = byte;
        sequence[sequence_size] = '\0';
        return;
    }
    if (!in_prefix && (byte == 'h' || byte == 'l'))
        note_modes(byte);
    sequence_size = 0;
    if (byte == MODE_PREFIX[0])
        observe_byte(byte);
}

void terminal_observe(const char *data, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        bool was_in_sequence = sequence_size > 0;
        observe_byte(data[at]);
        if (!was_in_sequence && sequence_size == 0)
            mid_line = data[at] != '\n' && data[at] != '\r';
    }
}

bool terminal_was_driven(void)
{
    return was_driven;
}

bool terminal_is_mid_line(void)
{
    return mid_line;
}

void terminal_restore(void)
{
    if (!is_raw)
        return;
    is_raw = false;
    write_modes(true);
    TEMP_FAILURE_RETRY(tcsetattr(STDIN_FILENO, TCSANOW, &saved));
}
