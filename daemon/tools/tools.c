#include "daemon/tools/tools.h"

const struct method tool_methods[] = {{0}};

int approval_obtain(struct request *request, struct workspace *workspace, struct run_request *asked, const char *reason,
                    struct error *err)
{
    (void)request, (void)workspace, (void)asked, (void)reason;
    return error_raise(err, ERROR_UNAVAILABLE, "escalation is not available");
}

void tools_stop(void)
{
}
