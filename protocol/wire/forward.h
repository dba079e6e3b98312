/* How the worker, outside, gets a connection to a port on a sandbox's private loopback. A socket stays in the network
 * namespace in which it was made, so the inside makes one and passes it out; the worker connects it.
 *
 * The dial channel is a pair of sockets. The worker has one end (ready.dial_fd). EVERY init of the session holds
 * the other, which travels among the session's descriptors, because any of them may exit first. A request has no
 * payload and carries its own reply socket, so it does not matter which init reads it. */
#pragma once

/* Both ends are close-on-exec; neither blocks. */
int forward_channel_new(int *ret_outside_fd, int *ret_inside_fd);

/* Inside: answers the requests that are waiting, and never blocks. Call it when `inside_fd` is readable. Returns
 * -EPIPE once the worker's end is closed; stop polling it then. */
int forward_serve(int inside_fd);

/* Outside: a new TCP socket of `family`, not yet connected and non-blocking, in the sandbox's network namespace.
 * Safe from several threads at once. */
int forward_socket(int outside_fd, int family, int timeout_ms);
