/* Reads an INI file through inih, and turns what inih would let pass into mistakes: an over-long line, a NUL, text
 * after a section's name. Indentation means nothing. Every mistake is reported as "line N: ...". */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/base/strv.h"

#define INI_LINE_BYTES 4096

/* Called with a NULL key and value where a section begins. */
typedef int ini_visitor(void *context, const char *section, const char *key, const char *value, struct error *err);

/* Stops at the first mistake. */
int ini_file_parse(const struct buffer *file, ini_visitor *visit, void *context, struct error *err);
/* Splits a value at commas and blanks; quotes keep an item together. */
int ini_split_list(const char *value, struct strv *out, struct error *err);
