/* The log of the daemon and its helpers: one escaped line an event on stderr, with a priority under the journal. */
#pragma once

#include <syslog.h>

#include "protocol/base/cleanup.h"

void log_line(int priority, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
