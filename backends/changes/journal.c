#include "backends/changes/journal.h"

#include <fcntl.h>

#include "protocol/base/alloc.h"

bool journal_succeeded(int durable_fd, const char *name)
{
    cleanup_free char *begun = xasprintf("journal/%s.begun", name);
    cleanup_free char *undo = xasprintf("undo/%s", name);
    return faccessat(durable_fd, begun, F_OK, AT_EACCESS) < 0 && faccessat(durable_fd, undo, F_OK, AT_EACCESS) == 0;
}
