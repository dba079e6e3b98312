#include "backends/confine/landlock/attempts.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "backends/sys/linux/landlock.h"

static bool was_refused(int result)
{
    return result < 0 && (errno == EACCES || errno == EPERM || errno == ENOSYS || errno == EAFNOSUPPORT);
}

/* Nothing listens at these addresses, so an unconfined process would get ECONNREFUSED. */
static bool can_connect(const void *address, socklen_t size)
{
    cleanup_fd int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return !was_refused(fd < 0 ? fd : connect(fd, address, size));
}

static bool can_open(int family, int type)
{
    cleanup_fd int fd = socket(family, type | SOCK_CLOEXEC, 0);
    return !was_refused(fd);
}

static void try_unix_sockets(struct sandbox *sandbox)
{
    struct sockaddr_un by_path = {.sun_family = AF_UNIX, .sun_path = "/dev/null"};
    struct sockaddr_un abstract = {.sun_family = AF_UNIX};
    snprintf(abstract.sun_path + 1, sizeof(abstract.sun_path) - 1, "sandboxd-%s", sandbox->plan.run_id);
    bool datagrams = can_open(AF_UNIX, SOCK_DGRAM);
    evidence_set_bool(&sandbox->ready.evidence, DIMENSION_FILESYSTEM, "can_connect_outside",
                      datagrams || can_connect(&by_path, sizeof(by_path)));
    evidence_set_bool(&sandbox->ready.evidence, DIMENSION_NETWORK, "can_connect_abstract",
                      datagrams || can_connect(&abstract, sizeof(abstract)));
}

static bool can_use_ip_directly(void)
{
    struct sockaddr_in port_zero = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    return can_open(AF_INET, SOCK_DGRAM) || can_open(AF_INET6, SOCK_STREAM) ||
           can_connect(&port_zero, sizeof(port_zero));
}

void attempts_record(struct sandbox *sandbox, int abi)
{
    struct evidence *evidence = &sandbox->ready.evidence;
    /* The store is the caller's and lies outside the workspace. It is a directory, so it cannot be truncated. */
    const char *outside = sandbox->plan.store;
    struct stat status;
    if (stat(outside, &status) == 0)
        evidence_set_bool(evidence, DIMENSION_FILESYSTEM, "can_chmod_outside",
                          !was_refused(chmod(outside, status.st_mode & 07777)));
    if (abi < LANDLOCK_ABI_TRUNCATE)
        evidence_set_bool(evidence, DIMENSION_FILESYSTEM, "can_truncate_outside", !was_refused(truncate(outside, 0)));
    if (abi < LANDLOCK_ABI_UNIX_SOCKETS)
        try_unix_sockets(sandbox);
    evidence_set_bool(evidence, DIMENSION_NETWORK, "can_use_ip_directly", can_use_ip_directly());

    struct shmid_ds segment;
    evidence_set_bool(evidence, DIMENSION_PROCESS, "can_use_sysv_ipc", !was_refused(shmctl(-1, IPC_STAT, &segment)));
    evidence_set_bool(evidence, DIMENSION_PROCESS, "can_signal_outside", !was_refused(kill(getppid(), 0)));
}
