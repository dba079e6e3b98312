/* The zlib streams in git's objects and reftables. */
#pragma once

#include "backends/git/bytes.h"

/* Appends the stream that begins at `offset`, and returns how long it is in the file. -EFBIG beyond `limit` bytes. */
int64_t inflate_file(int fd, uint64_t offset, size_t limit, struct buffer *out);
/* Appends the stream that begins at the reader, which is left behind it. False beyond `limit` bytes. */
bool bytes_inflate(struct byte_reader *reader, size_t limit, struct buffer *out);
void bytes_deflate(const struct buffer *content, struct buffer *out);
