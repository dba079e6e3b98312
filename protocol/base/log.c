#include "protocol/base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "protocol/base/io.h"
#include "protocol/base/text.h"

void log_line(int priority, const char *format, ...)
{
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    cleanup_buffer struct buffer line = {0};
    if (getenv("JOURNAL_STREAM"))
        buffer_printf(&line, "<%d>", priority);
    else
        buffer_printf(&line, "%s: ", program_invocation_short_name);
    text_escape(&line, message, strlen(message), false);
    buffer_append_byte(&line, '\n');
    (void)write_all(STDERR_FILENO, line.data, line.size);
}
