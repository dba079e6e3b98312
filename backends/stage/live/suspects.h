/* Which commands may have made the writes that a keeper is about to record. Events do not name a process, but one that
 * has written no file and started no child since the last census cannot be the writer. So a server that only sits there
 * casts no doubt on what newer commands write. Times are in microseconds since boot. Pure. */
#pragma once

#include "protocol/wire/mount_requests.h"

struct suspects {
    struct census last;
    int64_t taken_us; /* 0 without a census */
    bool has_new_command;
    bool layer_is_in_memory; /* writes to it do not count as going to a disk */
};

/* Takes `census`. Every write that was made before `taken_us` must be on record by now. */
void suspects_restart(struct suspects *suspects, struct census *census, int64_t taken_us, bool command_begins);
/* When the oldest command that may have written since then began. */
int64_t suspects_oldest_writer(const struct suspects *suspects, const struct census *now);
/* When the oldest command that had a process then began, or else `taken_us`. */
int64_t suspects_oldest_command(const struct suspects *suspects);
