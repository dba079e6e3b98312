/* The fixed limits of the public protocol. Those that an administrator can change are in daemon/server/config/config.h.
 */
#pragma once

#define KIB_BYTES 1024L
#define MIB_BYTES (1024 * KIB_BYTES)

#define PROTOCOL_VERSION 1

#define LIMIT_REQUEST_BYTES (16 * MIB_BYTES)
#define LIMIT_JSON_DEPTH 32
#define LIMIT_REQUEST_VALUES 100000 /* a parsed value costs far more memory than its text */
#define LIMIT_BATCH_REQUESTS 1024
#define LIMIT_METADATA_BYTES (128 * KIB_BYTES)
#define LIMIT_NAME_BYTES 128 /* workspaces and checkpoints */

#define LIMIT_RUN_CHANGES 1000
#define LIMIT_DENIALS 100 /* of a run: so many of hosts, and so many of paths and calls */
#define LIMIT_LISTED_PROCESSES 200
#define LIMIT_LISTED_COMMAND_BYTES 256 /* of a listed process's command line */
#define DEFAULT_PAGE_ITEMS 1000
#define LIMIT_PAGE_ITEMS 10000

#define DEFAULT_TIMEOUT_MS 600000
#define DEFAULT_OUTPUT_BYTES MIB_BYTES
#define LIMIT_OUTPUT_BYTES (16 * MIB_BYTES) /* kept for each stream of a run */
#define LIMIT_FILE_CHUNK_BYTES (4 * MIB_BYTES)
#define LIMIT_PATCH_BYTES (16 * MIB_BYTES) /* in one reply */

#define KILL_GRACE_MS 2000 /* between SIGTERM and SIGKILL */
