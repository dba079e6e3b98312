#include "backends/layers/record/doubt.h"

#include "backends/layers/merge.h"

struct exposure *exposures_find(const struct exposures *exposures, const char *path)
{
    return exposures ? path_table_find(exposures->items, exposures->count, sizeof(*exposures->items), path) : NULL;
}

void exposures_free(struct exposures *exposures)
{
    for (struct exposure *exposure = exposures->items; exposure < exposures->items + exposures->count; exposure++) {
        for (size_t i = 0; i < exposure->count; i++)
            buffer_free(&exposure->versions[i].text);
        free(exposure->versions);
        free(exposure->path);
    }
    free(exposures->items);
    *exposures = (struct exposures){0};
}

static bool is_same_version(const struct node *a, const struct node *b)
{
    if (a->flags & b->flags & NODE_DIGEST)
        return node_same_digest(a, b);
    return node_same_version(a, b);
}

static const struct host_version *latest_earlier_version(const struct exposure *exposure)
{
    for (size_t i = exposure->count; i-- > 0;)
        if (!exposure->versions[i].is_present)
            return &exposure->versions[i];
    return NULL;
}

static bool was_read(const struct exposure *exposure, const struct node *node)
{
    for (size_t i = 0; i < exposure->count; i++)
        if (exposure->versions[i].was_read && is_same_version(&exposure->versions[i].node, node))
            return true;
    return false;
}

static bool staged_has_content_of(const struct tree *tree, const char *path, struct entry *entry,
                                  const struct node *other)
{
    return other->flags & NODE_DIGEST && node_may_equal(&entry->staged, other) &&
           node_digest_at(layer_files(tree->layers[0]), path, &entry->staged, true) == 0 &&
           node_same_digest(&entry->staged, other);
}

/* A write copies the directories above it up, and a hard link its file. No event names those. */
static bool is_plain_copy(const struct tree *tree, const char *path, struct entry *entry,
                          const struct exposure *exposure)
{
    if (!exposure->is_behind || !exposure->was_only_copied_up)
        return false;
    return S_ISDIR(entry->staged.mode) ||
           (node_has_content(&entry->staged) && entry->staged.mtime_ns < entry->since_ns &&
            node_digest_at(layer_files(tree->layers[0]), path, &entry->staged, true) == 0);
}

bool doubt_choose_base(const struct tree *tree, const char *path, struct entry *entry, struct exposure *exposure)
{
    if (staged_has_content_of(tree, path, entry, &entry->base))
        return false;
    if (is_plain_copy(tree, path, entry, exposure)) {
        entry->base = entry->staged;
        return true;
    }

    const struct host_version *earlier = latest_earlier_version(exposure);
    bool is_known = earlier && node_exists(&earlier->node);
    bool came_first = is_known && exposure->is_behind &&
                      (exposure->was_written_first || staged_has_content_of(tree, path, entry, &earlier->node));
    /* Git reads its index just before it writes it, so an unread version is not the base. */
    bool is_older_index = is_known && entry->staged.flags & NODE_GIT_INDEX && !was_read(exposure, &entry->base) &&
                          (exposure->is_behind || exposure->changed_under_writer);
    if (came_first || is_older_index)
        entry->base = earlier->node;
    else
        exposure->changed_under_writer |= exposure->is_behind;
    return came_first || is_older_index;
}

bool doubt_read_base(const struct tree *tree, const char *path, const struct entry *entry,
                     const struct exposure *exposure, struct buffer *out)
{
    const struct node *base = &entry->base;
    buffer_truncate(out, 0);
    int64_t limit = tree_base_limit(tree, path);
    if (!node_has_content(base) || base->size > limit)
        return false;
    for (size_t i = 0; exposure && i < exposure->count; i++) {
        const struct host_version *version = &exposure->versions[i];
        if (version->has_text && node_same_digest(&version->node, base)) {
            buffer_append(out, buffer_string(&version->text), version->text.size);
            return true;
        }
    }

    struct node read = *base;
    cleanup_fd int fd = node_open(tree->origin_fd, path, base, tree->is_snapshot);
    if (fd < 0 || node_stat(fd, "", &read) < 0 || node_read(fd, &read, (size_t)limit, out) < 0)
        return false;
    read.flags |= base->flags & NODE_GIT_INDEX;
    node_digest_content(&read, out);
    return node_same_digest(&read, base);
}

/* Whether the staged text has the edits that led from `earlier` to `base`. Any of them may be NULL, for unknown. */
static bool keeps_edits(const struct buffer *earlier, const struct buffer *base, const struct buffer *staged)
{
    return earlier && base && staged && content_is_text(base) && merge_is_contained(earlier, base, staged);
}

static bool is_safe(const struct tree *tree, const char *path, const struct entry *entry,
                    const struct buffer *base_content, const struct exposure *exposure)
{
    cleanup_buffer struct buffer text = {0};
    bool is_text =
        S_ISREG(entry->staged.mode) && merge_read_text(layer_files(tree->layers[0]), path, &entry->staged, true, &text);
    const struct buffer *staged = is_text ? &text : NULL;

    /* Git takes a lock and then reads what it is about to change, so no copy of its files is ever an old one. */
    for (size_t i = 0; i < exposure->count && !tree_git_path(tree, path); i++) {
        const struct host_version *version = &exposure->versions[i];
        if (!version->is_present && !is_same_version(&version->node, &entry->base) &&
            !keeps_edits(version->has_text ? &version->text : NULL, base_content, staged))
            return false;
    }

    /* If no command has read the base, the write cannot have meant to delete a line of it, and must keep them all. */
    bool is_blind =
        exposure->changed_under_writer && node_has_content(&entry->base) && !was_read(exposure, &entry->base);
    return !is_blind || keeps_edits(&(struct buffer){0}, base_content, staged);
}

void doubt_judge(const struct tree *tree, const char *path, struct entry *entry, const struct buffer *base_content,
                 struct exposure *exposure)
{
    bool is_ours_to_lift = exposure->was_in_doubt || !(entry->flags & ENTRY_BASE_UNKNOWN);
    if (!is_ours_to_lift || S_ISDIR(entry->staged.mode) || S_ISDIR(entry->base.mode))
        return;
    exposure->is_in_doubt = !is_safe(tree, path, entry, base_content, exposure);
    entry->flags = exposure->is_in_doubt ? entry->flags | ENTRY_BASE_UNKNOWN : entry->flags & ~ENTRY_BASE_UNKNOWN;
}
