/* Start-up: loads the workspaces, and puts right whatever the last daemon left unfinished. */
#pragma once

#include "protocol/base/error.h"

/* Waits for the repairs, up to a limit. Slower ones go on in the background, and their user's requests wait. */
int recovery_start(struct error *err);
