/* How the daemon hands jobs to a worker. A worker is one process for one set of credentials, with a thread for each
 * job, so that a slow job delays no other.
 *
 * On the worker's socket (descriptor 3) the daemon sends WORKER_JOB with the descriptors below and two lines of JSON:
 * {"method", "workspace", "home", "state_dir", "params"}, and the policy or null; then maybe a NUL and an attachment.
 * On the job's own socket the worker answers with any number of JOB_EVENT, then one JOB_RESULT or JOB_ERROR. The daemon
 * asks a job to stop by shutting that socket down for writing. When the worker's socket ends, the worker exits at once:
 * every job survives being killed. */
#pragma once

#define WORKER_SOCKET_FD 3

enum worker_message {
    WORKER_JOB = 1,
    JOB_EVENT,  /* a JSON object */
    JOB_RESULT, /* a JSON object */
    JOB_ERROR,  /* the `error` member of a JSON-RPC reply */
};

enum job_fd {
    JOB_FD_SOCKET,
    JOB_FD_STORE,   /* the store that holds the workspace: layers/UID, open/UID or a memory store */
    JOB_FD_DURABLE, /* always layers/UID: journals, undo data, locks */
    JOB_FD_EXTRA,   /* from here on, whatever the method takes */
};
