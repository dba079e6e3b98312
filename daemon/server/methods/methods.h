/* The entries of `tool_methods`. */
#pragma once

#include "daemon/server/methods/request.h"

int method_shell_open(struct request *request, struct error *err);
int method_shell_exec(struct request *request, struct error *err);
int method_shell_close(struct request *request, struct error *err);

int method_file_read(struct request *request, struct error *err);
int method_file_write(struct request *request, struct error *err);
int method_file_list(struct request *request, struct error *err);
int method_file_stat(struct request *request, struct error *err);
int method_file_remove(struct request *request, struct error *err);

int method_approval_list(struct request *request, struct error *err);
int method_approval_decide(struct request *request, struct error *err);
/* Withdraws every request that waits for a person. Does not wait. */
void approvals_withdraw_all(void);
