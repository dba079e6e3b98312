#include "protocol/wire/message.h"

#include <poll.h>
#include <string.h>

#include "backends/sys/fd.h"
#include "protocol/base/io.h"

struct header {
    uint32_t type;
    uint32_t size; /* of the payload that follows, or SPILLED */
};

#define INLINE_BYTES (SOCKET_ATOMIC_BYTES - sizeof(struct header))
#define SPILLED UINT32_MAX /* the payload is in the last descriptor */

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
    return memory_file_new("sandboxd-message", payload->data, payload->size);
}

static int read_spilled(int fd, struct buffer *out)
{
    /* Any other kind of file could make the reader wait. */
    if (!fd_is_memory_file(fd) || lseek(fd, 0, SEEK_SET) < 0)
        return -EBADMSG;
    return read_all(fd, MESSAGE_MAX_BYTES, out);
}

int message_send(int socket_fd, uint32_t type, const struct buffer *payload, const struct fd_list *fds)
{
    int passed[MESSAGE_MAX_FDS + 1];
    size_t count = fds ? fds->count : 0;
    for (size_t i = 0; i < count; i++)
        passed[i] = fds->fds[i];

    struct header header = {.type = type};
    struct iovec parts[2] = {{&header, sizeof(header)}};
    cleanup_fd int spilled = -1;
    if (payload && payload->size > INLINE_BYTES) {
        spilled = spill(payload);
        if (spilled < 0)
            return spilled;
        passed[count++] = spilled;
        header.size = SPILLED;
    } else if (payload) {
        parts[1] = (struct iovec){payload->data, payload->size};
        header.size = (uint32_t)payload->size;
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
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &packet, MSG_NOSIGNAL));
    if (sent < 0)
        return -errno;
    if ((size_t)sent == sizeof(header) + parts[1].iov_len)
        return 0;
    /* The socket's buffer has been made too small for an atomic send. Nothing may follow the piece that went. */
    (void)shutdown(socket_fd, SHUT_WR);
    return -EPIPE;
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

static int read_inline(int socket_fd, size_t size, struct buffer *out)
{
    if (size == 0)
        return 0;
    if (size > INLINE_BYTES || recv(socket_fd, buffer_reserve(out, size), size, MSG_DONTWAIT) != (ssize_t)size)
        return -EBADMSG;
    buffer_commit(out, size);
    return 0;
}

int message_receive(int socket_fd, struct message *ret)
{
    struct header header = {0};
    struct iovec part = {&header, sizeof(header)};
    union control control;
    struct msghdr packet = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control.bytes, .msg_controllen = sizeof(control)};

    /* A peer that closed with our messages unread leaves one ECONNRESET before the end of the stream. */
    ssize_t size = 0;
    do
        size = recvmsg(socket_fd, &packet, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size <= 0)
        return size < 0 ? -errno : 0;

    cleanup_message struct message message = {.type = header.type};
    cleanup_fd int spilled = -1;
    int taken = take_fds(&packet, header.size == SPILLED, &message, &spilled);
    if (packet.msg_flags & MSG_TRUNC)
        return -EPROTOTYPE;
    if ((size_t)size < sizeof(header))
        return -EBADMSG;
    /* Also when descriptors were lost, so that the next read begins at a header. */
    int r = header.size == SPILLED ? read_spilled(spilled, &message.payload)
                                   : read_inline(socket_fd, header.size, &message.payload);
    if (taken < 0 || r < 0)
        return taken < 0 ? taken : r;

    *ret = message;
    message = (struct message){0};
    return 1;
}

bool message_await(int socket_fd, int lifeline_fd, struct message *message)
{
    message_free(message);
    struct pollfd fds[] = {{socket_fd, POLLIN}, {lifeline_fd, POLLIN}};
    return TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) > 0 && !fds[1].revents &&
           message_receive(socket_fd, message) > 0;
}

void message_free(struct message *message)
{
    buffer_free(&message->payload);
    fd_list_close(&message->fds);
}
