/* Leads a connect() that would go nowhere in the sandbox's private network to the sandbox's door
 * (protocol/wire/door.h), and one to a name server to the sandbox's resolver. This is a convenience and checks nothing:
 * a call that it hands back to the kernel stays inside the network namespace. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"

call_handler connect_calls_answer;
