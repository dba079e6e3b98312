/* Init's answer to CONTROL_LIST_PROCESSES. A process can make a read of its command line wait, so its own init does
 * that and not the server; init also knows each pid as the commands do. Runs as the caller, in init. */
#pragma once

#include "protocol/wire/message.h"

/* `shell` is the pid of a persistent shell, or 0. It and its subshells are shown without the script that starts it. */
void process_report_send(const struct message *request, pid_t shell);
/* Takes the next message of the control socket and answers it, if it is that request. Does not wait for one. */
bool process_report_serve_next(int control_fd);
