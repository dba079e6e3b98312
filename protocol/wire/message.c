#include "protocol/wire/message.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "protocol/base/io.h"

#define INLINE_BYTES 32768

struct header {
    uint32_t type;
    uint32_t spilled; /* the payload is in the last descriptor */
};

union control {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE((MESSAGE_MAX_FDS + 1) * sizeof(int))];
};

void fd_list_add(struct fd_list *list, int fd)
{
    if (list->count == MESSAGE_MAX_FDS)
        abort();
    list->fds[list->count++] = fd;
}

void fd_list_close(struct fd_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        fd_close(&list->fds[i]);
    list->count = 0;
}

static int spill(const struct buffer *payload)
{
    if (payload->size > MESSAGE_MAX_BYTES)
        return -EMSGSIZE;
    cleanup_fd int fd = memfd_create("sandboxd-message", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    int r = write_all(fd, payload->data, payload->size);
    return r < 0 ? r : TAKE_FD(fd);
}

static int read_spilled(int fd, struct buffer *out)
{
    /* Only a memfd has seals, and only a memfd is sure not to block the reader. */
    if (fcntl(fd, F_GET_SEALS) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -EBADMSG;
    return read_all(fd, MESSAGE_MAX_BYTES, out);
}

int message_send(int socket_fd, uint32_t type, const struct buffer *payload, const struct fd_list *fds)
{
    int passed[MESSAGE_MAX_FDS + 1];
    size_t count = fds ? fds->count : 0;
    for (size_t i = 0; i < count; i++)
        passed[i] = fds->fds[i];

    struct header header = {.type = type, .spilled = payload && payload->size > INLINE_BYTES};
    struct iovec parts[2] = {{&header, sizeof(header)}};
    cleanup_fd int spilled = -1;
    if (header.spilled) {
        spilled = spill(payload);
        if (spilled < 0)
            return spilled;
        passed[count++] = spilled;
    } else if (payload) {
        parts[1] = (struct iovec){payload->data, payload->size};
    }

    union control control = {0};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};
    if (count > 0) {
        packet.msg_control = control.bytes;
        packet.msg_controllen = CMSG_SPACE(count * sizeof(int));
        control.alignment = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), passed, count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &packet, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

/* Moves the packet's descriptors into `message`, and the one that holds a spilled payload into `spilled`. */
static int take_fds(struct msghdr *packet, bool has_spill, struct message *message, int *spilled)
{
    struct cmsghdr *control = CMSG_FIRSTHDR(packet);
    bool has_rights = control && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_RIGHTS;
    size_t count = has_rights ? (control->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    int r = packet->msg_flags & MSG_CTRUNC ? -EMFILE : 0;
    for (size_t i = 0; i < count; i++) {
        int fd = -1;
        memcpy(&fd, CMSG_DATA(control) + i * sizeof(int), sizeof(int));
        if (has_spill && i == count - 1) {
            *spilled = fd;
        } else if (i < MESSAGE_MAX_FDS) {
            fd_list_add(&message->fds, fd);
        } else {
            close(fd);
            r = -EBADMSG;
        }
    }
    return r;
}

bool message_is_next(int socket_fd, uint32_t type)
{
    struct header header = {0};
    return recv(socket_fd, &header, sizeof(header), MSG_PEEK | MSG_DONTWAIT) == sizeof(header) && header.type == type;
}

int message_receive(int socket_fd, struct message *ret)
{
    struct header header = {0};
    char data[INLINE_BYTES];
    struct iovec parts[2] = {{&header, sizeof(header)}, {data, sizeof(data)}};
    union control control;
    struct msghdr packet = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = control.bytes, .msg_controllen = sizeof(control)};

    /* A peer that closed with our messages unread leaves one ECONNRESET in front of those that it did send. */
    ssize_t size = 0;
    do
        size = recvmsg(socket_fd, &packet, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size <= 0)
        return size < 0 ? -errno : 0;

    cleanup_message struct message message = {.type = header.type};
    cleanup_fd int spilled = -1;
    int r = take_fds(&packet, header.spilled, &message, &spilled);
    if (r == 0 && (packet.msg_flags & MSG_TRUNC || (size_t)size < sizeof(header)))
        r = -EBADMSG;
    if (r == 0 && header.spilled)
        r = read_spilled(spilled, &message.payload);
    else if (r == 0)
        buffer_append(&message.payload, data, (size_t)size - sizeof(header));
    if (r < 0)
        return r;

    *ret = message;
    message = (struct message){0};
    return 1;
}

void message_free(struct message *message)
{
    buffer_free(&message->payload);
    fd_list_close(&message->fds);
}
