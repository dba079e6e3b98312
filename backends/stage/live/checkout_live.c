/* Does what stage/checkout.h describes through a live workspace's mount. Runs as the caller. */
#include "backends/stage/checkout.h"
#include "backends/stage/live/keeper_parts.h"

struct live_writer {
    struct checkout_writer writer;
    struct carrier carrier;
};

static int put_live(struct checkout_writer *writer, const char *path, const struct entry *entry,
                    const struct buffer *content)
{
    struct carrier *carrier = &((struct live_writer *)writer)->carrier;
    return content ? carry_file(carrier, path, &(struct cargo){entry->staged, -1, content, *entry})
                   : carry_directory(carrier, path, entry);
}

int keeper_tend_checkout(struct keeper *keeper, struct stage *stage, size_t index, bool follows, struct error *err)
{
    struct kept_tree *kept = &keeper->trees[index];
    if (!kept->checkout_is_due)
        return 0;
    const struct strv no_mount_points = {0};
    struct live_writer live = {{put_live, &stage->trees[index]},
                               carrier_start(stage, index, kept->view.fd, &no_mount_points)};
    cleanup_strv struct strv dropped = {0};
    int retained = checkout_retain(stage, &live.writer);
    int followed = follows ? checkout_follow(stage, &live.writer, &dropped) : 0;
    int r = carrier_finish(&live.carrier, 0, err);
    if (r == 0)
        r = keeper_revert_paths(keeper, stage, index, &dropped, err);

    /* Git may have been at work in one of the files. */
    bool is_left = MIN(retained, followed) < 0;
    kept->checkout_is_due = !follows || is_left;
    kept->retries_soon |= is_left;
    return r;
}
