/* Gives chown(2) the host's answer in a user namespace, where the kernel says EINVAL for every id that is not mapped.
 * Programs forgive only EPERM. A call whose ids are all mapped is handed back to the kernel. This is a convenience and
 * checks nothing. */
#pragma once

#include "backends/confine/sandbox.h"

call_handler owner_calls_answer;
