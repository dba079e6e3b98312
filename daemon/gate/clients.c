#include "daemon/gate/clients.h"

#include <string.h>

#include "backends/sys/process.h"
#include "daemon/gate/tenant.h"
#include "protocol/base/log.h"
#include "protocol/wire/vouchers.h"

#define ACCEPTS_PER_TURN 16
#define LONGEST_ANCESTRY 1024

/* A launcher is a subreaper, so nothing that a run starts can leave its line of descent. A peer whose pid is 0 is
 * outside our pid namespace, and so no descendant. */
static enum admittance trace_ancestry(pid_t pid)
{
    for (int depth = 0; depth < LONGEST_ANCESTRY && pid >= 0; depth++) {
        if (pid <= 1)
            return CLIENT_OUTSIDE;
        TENANT_EACH(tenant)
        if (pid == tenant->launcher_pid)
            return CLIENT_CONFINED;
        /* A process that is reaped while its parent is looked up shows none; a second look then finds it gone. */
        pid_t parent = process_parent(pid);
        pid = parent == 0 ? process_parent(pid) : parent;
    }
    return CLIENT_UNTRACED;
}

static enum admittance judge(const struct credentials *peer, pid_t pid)
{
    if (geteuid() != 0 && peer->uid != geteuid())
        return CLIENT_FOREIGN;
    enum admittance admittance = trace_ancestry(pid);
    /* An ancestor may have exited during the first walk. */
    if (admittance == CLIENT_UNTRACED)
        admittance = trace_ancestry(pid);

    struct error err;
    if (geteuid() != 0 || admittance == CLIENT_CONFINED || voucher_issue(gate.state_dir, peer, &err) == 0)
        return admittance;
    log_error("%s", err.message);
    return CLIENT_UNVOUCHED;
}

/* A server asks the kernel for the credentials again, and tells its client if they cannot be read. */
static void admit(int fd)
{
    CLEANUP(credentials_free) struct credentials peer = {.uid = uid_of_peer(fd)};
    pid_t pid = 0;
    enum admittance admittance = credentials_of_peer(fd, &peer, &pid, NULL) < 0 ? CLIENT_UNVOUCHED : judge(&peer, pid);
    if (peer.uid == (uid_t)-1)
        close(fd);
    else
        tenant_add_client(geteuid() == 0 ? tenant_get(peer.uid) : gate.tenants[0], fd, admittance);
}

bool clients_accept(int listener_fd)
{
    for (int turn = 0; turn < ACCEPTS_PER_TURN; turn++) {
        int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED))
            break;
        if (fd < 0) {
            /* Out of descriptors, most likely. Clients wait in the backlog meanwhile. */
            log_warning("cannot accept a client: %s", strerror(errno));
            return false;
        }
        admit(fd);
    }
    return true;
}
