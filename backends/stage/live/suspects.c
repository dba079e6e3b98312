#include "backends/stage/live/suspects.h"

void suspects_restart(struct suspects *suspects, struct census *census, int64_t taken_us, bool command_begins)
{
    census_free(&suspects->last);
    suspects->last = *census;
    *census = (struct census){0};
    suspects->taken_us = suspects->last.is_partial ? 0 : taken_us;
    suspects->has_new_command = command_begins;
}

static const struct resident *find_same(const struct census *census, const struct resident *resident)
{
    const struct resident *found = census_find(census, resident->pid);
    return found && found->started == resident->started ? found : NULL;
}

static bool may_have_written(const struct suspects *suspects, const struct resident *then, const struct resident *now)
{
    return now->disk_bytes < 0 || now->disk_bytes != then->disk_bytes || now->child_faults != then->child_faults ||
           (suspects->layer_is_in_memory && now->any_bytes != then->any_bytes);
}

int64_t suspects_oldest_writer(const struct suspects *suspects, const struct census *now)
{
    if (now->is_partial)
        return 0;
    const struct census *last = &suspects->last;
    int64_t oldest = INT64_MAX;
    for (const struct resident *then = last->residents; then < last->residents + last->count; then++)
        if (!find_same(now, then))
            oldest = MIN(oldest, then->command_began);
    /* A shell carries the mark of its latest command, so its start is taken from the new census, not the last. */
    for (const struct resident *one = now->residents; one < now->residents + now->count; one++) {
        const struct resident *then = find_same(last, one);
        if (!then || may_have_written(suspects, then, one))
            oldest = MIN(oldest, one->command_began);
    }

    /* Something was written, yet no counter has moved: a rename or a removal shows in none. So all are suspects. */
    if (oldest == INT64_MAX && !suspects->has_new_command)
        return suspects_oldest_command(suspects);
    return MIN(oldest, suspects->taken_us);
}

int64_t suspects_oldest_command(const struct suspects *suspects)
{
    int64_t oldest = suspects->taken_us;
    for (size_t i = 0; i < suspects->last.count; i++)
        oldest = MIN(oldest, suspects->last.residents[i].command_began);
    return oldest;
}
