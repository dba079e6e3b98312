#include "daemon/gate/admittance.h"

#include "backends/sys/process.h"
#include "daemon/gate/tenant.h"
#include "protocol/base/log.h"
#include "protocol/wire/vouchers.h"

#define LONGEST_ANCESTRY 256

/* A launcher is a subreaper, so nothing that a run starts can leave its line of descent. A peer whose pid is 0 is
 * outside our pid namespace, and so no descendant. */
static enum admittance trace_ancestry(pid_t pid)
{
    for (int depth = 0; depth < LONGEST_ANCESTRY && pid >= 0; depth++) {
        if (pid <= 1)
            return CLIENT_OUTSIDE;
        TENANT_EACH (tenant)
            if (pid == tenant->launcher_pid)
                return CLIENT_CONFINED;
        /* A process that is reaped while its parent is looked up shows none; a second look then finds it gone. */
        pid_t parent = process_parent(pid);
        pid = parent == 0 ? process_parent(pid) : parent;
    }
    return CLIENT_UNTRACED;
}

enum admittance admittance_of(int fd)
{
    CLEANUP(credentials_free) struct credentials peer = {0};
    pid_t pid = 0;
    /* The server asks the kernel again, and tells its client why that fails. */
    if (credentials_of_peer(fd, &peer, &pid, NULL) < 0)
        return CLIENT_UNVOUCHED;
    if (geteuid() != 0 && peer.uid != geteuid())
        return CLIENT_FOREIGN;
    enum admittance admittance = trace_ancestry(pid);
    /* An ancestor may have exited during the first walk. */
    if (admittance == CLIENT_UNTRACED)
        admittance = trace_ancestry(pid);

    struct error err;
    if (geteuid() != 0 || admittance == CLIENT_CONFINED || voucher_issue(gate.state_dir, &peer, &err) == 0)
        return admittance;
    log_error("%s", err.message);
    return CLIENT_UNVOUCHED;
}
