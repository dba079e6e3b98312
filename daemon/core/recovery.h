/* Start-up: loads the workspaces, and puts right whatever the last daemon left unfinished. */
#pragma once

#include "protocol/base/error.h"

/* Returns once everything is loaded. The repairs go on in the background, and each user's requests wait for theirs. */
int recovery_start(struct error *err);
