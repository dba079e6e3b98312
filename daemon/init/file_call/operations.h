/* One function for each file operation. Each appends its part of the reply (file_request.h) to `out`. */
#pragma once

#include "protocol/wire/file_request.h"

int file_read(const struct file_request *request, struct buffer *out, struct error *err);
int file_write(const struct file_request *request, struct buffer *out, struct error *err);
int file_list(const struct file_request *request, struct buffer *out, struct error *err);
int file_stat(const struct file_request *request, struct buffer *out, struct error *err);
int file_remove(const struct file_request *request, struct buffer *out, struct error *err);
