/* Tells a file that a command is in the middle of writing from one that is only open, such as a quiet log. Runs as the
 * caller. */
#include "backends/stage/live/keeper_parts.h"

/* How long a file must have been left alone. A loop may open, append and close for every line. */
#define CLOSED_QUIET_NS (150 * NS_PER_MS)
#define OPEN_QUIET_NS NS_PER_SECOND

/* A write through a mapping raises no event, and may leave the times as they were. */
static bool was_written_unseen(struct keeper *keeper, const struct change *change)
{
    struct node now = *change->after;
    now.flags &= ~(uint32_t)NODE_DIGEST;
    if (!(change->after->flags & NODE_DIGEST) ||
        (node_digest_at(layer_files(change->new.layer), change->new.path, &now, true) == 0 &&
         node_same_digest(&now, change->after)))
        return false;
    HOLD(&keeper->events_lock);
    (void)notes_add_event(&keeper->trees[change->tree->role].notes, change->new.path, NOTE_WRITTEN | NOTE_CLOSED);
    return true;
}

static bool is_restless(struct keeper *keeper, const struct change *change)
{
    if (!S_ISREG(change->after->mode) || change->new.layer != change->tree->layers[0])
        return false;
    int64_t quiet_ns = realtime_ns() - change->after->ctime_ns;
    bool is_from_future = quiet_ns < -NS_PER_SECOND;
    if (quiet_ns < CLOSED_QUIET_NS && !is_from_future)
        return true;
    return file_has_writers(layer_files(change->new.layer), change->new.path) &&
           ((quiet_ns < OPEN_QUIET_NS && !is_from_future) || was_written_unseen(keeper, change));
}

const struct change *keeper_find_restless(struct keeper *keeper, const struct change_list *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        if (is_restless(keeper, &changes->items[i]))
            return &changes->items[i];
    return NULL;
}
