/* Makes rename(2) of a directory work on an overlay, which by itself answers EXDEV for one that has a part in a lower
 * layer. Every rename of the command arrives here by seccomp notification. Anything but a directory on an overlay is
 * handed back to the kernel; a directory is renamed by init, which sees the same mounts with the same credentials.
 * Links arrive too: for both names to be one file (link_origin.h), and for the sake of git, which insists that a link
 * keeps the inode number that the file had before.
 * This is a convenience and checks nothing. */
#pragma once

#include "backends/confine/sandbox.h"

call_handler rename_calls_answer;
