#include "backends/layers/record/delta.h"

static struct entry unchanged(const struct entry *other)
{
    return (struct entry){other->base, other->base, .since_ns = other->since_ns, .saved_at = NOT_SAVED};
}

struct delta delta_of(const char *path, const struct entry *before, const struct entry *after)
{
    if (!before && !after)
        return (struct delta){path};
    return (struct delta){path, before ? *before : unchanged(after), after ? *after : unchanged(before)};
}

bool entries_hold_the_same(const struct entry *a, const struct entry *b)
{
    return a->staged.mode == b->staged.mode && (!node_has_content(&a->staged) || entries_have_same_content(a, b));
}

bool entries_have_same_content(const struct entry *a, const struct entry *b)
{
    if (!node_same_type(&a->staged, &b->staged))
        return false;
    if (a->staged.flags & b->staged.flags & NODE_DIGEST)
        return node_same_digest(&a->staged, &b->staged);
    /* An apply keeps a file's time. */
    return a->staged.size == b->staged.size &&
           (a->stamp != 0 && b->stamp != 0 ? a->stamp == b->stamp : a->staged.mtime_ns == b->staged.mtime_ns);
}

void delta_put(struct buffer *out, const struct tree *tree, const struct delta *delta)
{
    const struct entry sides[] = {delta->before, delta->after};
    bool is_change = entry_is_change(&sides[0]) || entry_is_change(&sides[1]);
    bool is_same = sides[0].stamp == sides[1].stamp && sides[0].staged.mode == sides[1].staged.mode;
    if (!is_change || is_same || (sides[0].flags | sides[1].flags) & ENTRY_MASKED ||
        (tree->masks.count > 0 && mask_set_find(&tree->masks, delta->path)))
        return;
    record_put_bytes(out, delta->path, strlen(delta->path) + 1);
    record_put_bytes(out, sides, sizeof(sides));
}

const char *delta_take(struct record *record, const char **ret_entries)
{
    size_t path_size = 0;
    size_t size = 0;
    const char *path = record_get_bytes(record, &path_size);
    *ret_entries = record_get_bytes(record, &size);
    record->failed |= path_size == 0 || path[path_size - 1] != '\0' || size != 2 * sizeof(struct entry);
    return record->failed ? NULL : path;
}
