/* From a line to its requests, and from their results to a line. */
#pragma once

#include "daemon/server/methods/connection.h"

void dispatch_line(struct connection *connection, const char *line, size_t size);
/* Answers a line that could not be read. */
void dispatch_error(struct connection *connection, const struct error *err);

#define LIMIT_USER_REQUESTS 4096 /* open at once */
