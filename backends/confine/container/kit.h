/* A directory with all that the inner init needs in an image that may have no C library, or another one: the launcher's
 * executable, the libraries and the loader that it runs on, and the socket to connect to. Runs as the caller. */
#pragma once

#include "protocol/base/error.h"
#include "protocol/base/strv.h"

#define KIT_MOUNT_POINT "/.sandboxd"

/* Fills `directory`, and adds to `command` what starts the inner init. Returns the listening socket. */
int kit_assemble(const char *directory, int self_fd, struct strv *command, struct error *err);
