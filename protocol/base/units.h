/* Durations and sizes as people type them. Both return -EINVAL or -ERANGE. */
#pragma once

#include <stdint.h>

/* "250ms", "1.5s", "10m", "2h", "7d", "1m30s"; a bare number counts seconds. */
int duration_parse_ms(const char *text, int64_t *ret);
/* "4096", "64K", "1.5GiB", "2 MB"; every unit is a power of 1024. */
int size_parse_bytes(const char *text, int64_t *ret);
