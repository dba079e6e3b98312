#include "daemon/proxy/guest.h"

#include <fcntl.h>

#include "protocol/base/alloc.h"

struct guest *guest_new(const struct guest_request *request, struct fd_list *fds, size_t first)
{
    if (fds->count != first + request->has_door + (request->agent_path != NULL))
        return NULL;
    struct guest *guest = xmalloc(sizeof(*guest));
    *guest = (struct guest){
        .id = xstrdup_or_null(request->id),
        .access.lock = PTHREAD_MUTEX_INITIALIZER,
        .has_proxy = request->has_proxy,
        .door_fd = request->has_door ? TAKE_FD(fds->fds[first]) : -1,
        .agent_fd = request->agent_path ? TAKE_FD(fds->fds[first + request->has_door]) : -1,
        .agent_path = xstrdup_or_null(request->agent_path),
    };
    (void)fcntl(guest->door_fd, F_SETFL, O_NONBLOCK);
    (void)fcntl(guest->agent_fd, F_SETFL, O_NONBLOCK);
    strv_extend(&guest->upstream, &request->upstream);
    access_change(&guest->access, &request->allow, NULL, 0);
    return guest;
}

void guest_free(struct guest *guest)
{
    fd_close(&guest->door_fd);
    fd_close(&guest->agent_fd);
    strv_free(&guest->access.allow);
    strv_free(&guest->upstream);
    free(guest->agent_path);
    free(guest->id);
    free(guest);
}
