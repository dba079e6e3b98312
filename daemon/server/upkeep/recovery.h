/* Start-up: loads the workspaces, and puts right whatever the last server left unfinished. */
#pragma once

#include "protocol/base/error.h"

/* Waits for the database only. The repairs go on in the background, and requests wait for them. */
int recovery_start(struct error *err);
