/* In a user namespace an ACL reads with the id -1 for each user or group that is not mapped, and cannot be set again.
 * That would fail `cp -p` and make `sed -i` complain. For a file of the workspace, this sets the ACL without those
 * entries; an apply takes them from the host. Any other setxattr(2) is handed back to the kernel. This is a convenience
 * and checks nothing. */
#pragma once

#include "backends/confine/sandbox.h"

call_handler acl_calls_answer;
