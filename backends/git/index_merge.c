#include "backends/git/index_merge.h"

#include <sys/stat.h>

#include "backends/git/text_merge.h"
#include "backends/git/trees.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

enum side {
    BASE,
    OURS,
    THEIRS,
    SIDE_COUNT
};

/* The entries that one index has for a path: none, one, or a stage each. */
struct stages {
    const struct index_entry *entries;
    size_t count;
};

static struct stages stages_at(const struct index_file *index, const char *path)
{
    struct stages stages = {index_find(index, path)};
    while (stages.entries && stages.entries + stages.count < index->items + index->count &&
           string_equal(stages.entries[stages.count].path, path))
        stages.count++;
    return stages;
}

static bool stages_same(struct stages a, struct stages b)
{
    for (size_t i = 0; a.count == b.count && i < a.count; i++)
        if (!index_entry_same(&a.entries[i], &b.entries[i]))
            return false;
    return a.count == b.count;
}

struct spelling {
    struct object_store *store;
    struct index_file *out;
    const char *directory;
};

static int add_spelled(void *context, const struct git_leaf *old, const struct git_leaf *new)
{
    (void)old;
    const struct spelling *spelling = context;
    cleanup_free char *path = xasprintf("%s%s", spelling->directory, new->path);
    index_add(spelling->out, &(struct index_entry){path, new->mode, new->id, .more_flags = INDEX_SKIP_WORKTREE});
    return object_store_spend(spelling->store, strlen(spelling->directory));
}

/* Replaces each sparse directory that the two others do not share by its files. Git folds them up again. */
static int spell_out(struct object_store *store, struct index_file *index, const struct index_file *one,
                     const struct index_file *other)
{
    cleanup_index_file struct index_file files = {0};
    size_t kept = 0;
    int r = 0;
    for (size_t i = 0; i < index->count; i++) {
        struct index_entry entry = index->items[i];
        struct stages own = {&entry, 1};
        if (r < 0 || !S_ISDIR(entry.mode) ||
            (stages_same(own, stages_at(one, entry.path)) && stages_same(own, stages_at(other, entry.path)))) {
            index->items[kept++] = entry;
            continue;
        }
        r = trees_compare(store, &(struct object_id){0}, &entry.id, add_spelled,
                          &(struct spelling){store, &files, entry.path});
        free(entry.path);
    }
    index->count = kept;
    for (size_t i = 0; i < files.count; i++)
        index_add(index, &files.items[i]);
    if (files.count > 0)
        index_sort(index);
    return r;
}

static void list_lacking(const struct index_file *index, const struct index_file *other, struct strv *out)
{
    for (size_t i = 0; i < index->count; i++)
        if (!stages_same(stages_at(index, index->items[i].path), stages_at(other, index->items[i].path)))
            strv_add(out, index->items[i].path);
}

int index_list_differences(struct object_store *store, struct index_file *a, struct index_file *b, struct strv *out)
{
    int r = spell_out(store, a, b, b) ?: spell_out(store, b, a, a);
    list_lacking(a, b, out);
    list_lacking(b, a, out);
    strv_sort_unique(out);
    return r;
}

static void take(struct index_merge *merge, struct stages stages)
{
    for (size_t i = 0; i < stages.count; i++)
        index_add(&merge->merged, &stages.entries[i]);
}

static bool is_plain_file(struct stages stages)
{
    return stages.count == 1 && S_ISREG(stages.entries->mode) && !(stages.entries->flags & INDEX_STAGE);
}

static bool merge_lines(struct index_merge *merge, const struct stages *sides)
{
    struct buffer texts[SIDE_COUNT] = {0};
    bool are_texts = true;
    for (size_t i = 0; i < SIDE_COUNT; i++)
        are_texts = are_texts && is_plain_file(sides[i]) &&
                    object_read_as(merge->store, &sides[i].entries->id, OBJECT_BLOB, &texts[i]) == 0 &&
                    texts[i].size <= LIMIT_MERGE_BYTES && content_is_text(&texts[i]);

    cleanup_buffer struct buffer merged = {0};
    bool is_clean = are_texts && text_merge(&texts[BASE], &texts[OURS], &texts[THEIRS], &merged);
    if (is_clean) {
        const struct index_entry *ours = sides[OURS].entries;
        const struct index_entry *theirs = sides[THEIRS].entries;
        index_add(&merge->merged,
                  &(struct index_entry){ours->path, ours->mode == sides[BASE].entries->mode ? theirs->mode : ours->mode,
                                        object_add(merge->store, OBJECT_BLOB, &merged, &merge->objects)});
    }
    for (size_t i = 0; i < SIDE_COUNT; i++)
        buffer_free(&texts[i]);
    return is_clean;
}

static void take_unmerged(struct index_merge *merge, const struct stages *sides)
{
    for (unsigned i = 0; i < SIDE_COUNT; i++) {
        const struct index_entry *entry = sides[i].entries;
        if (sides[i].count == 1)
            index_add(&merge->merged,
                      &(struct index_entry){entry->path, entry->mode, entry->id, (i + 1) << INDEX_STAGE_SHIFT});
    }
}

/* For a path that ours has changed. */
static void merge_path(struct index_merge *merge, const char *path)
{
    const struct stages sides[] = {stages_at(merge->base, path), stages_at(merge->ours, path),
                                   stages_at(merge->theirs, path)};
    if (stages_same(sides[THEIRS], sides[OURS]) || (merge->left_out && paths_contain(merge->left_out, path))) {
        take(merge, sides[THEIRS]);
    } else if (stages_same(sides[THEIRS], sides[BASE])) {
        take(merge, sides[OURS]);
    } else if (!merge_lines(merge, sides)) {
        strv_add(&merge->conflicts, path);
        if (merge->leaves_unmerged && sides[OURS].count <= 1)
            take_unmerged(merge, sides);
        else
            take(merge, sides[OURS]);
    }
}

/* One side may have staged a file where the other has staged a directory. Ours stays. */
static void settle_files_in_the_way(struct index_merge *merge)
{
    struct index_file *index = &merge->merged;
    cleanup_strv struct strv unwanted = {0};
    for (size_t i = 0; i < index->count; i++) {
        cleanup_free char *above = xstrdup(index->items[i].path);
        for (char *slash; !(index->items[i].flags & INDEX_STAGE) && (slash = strrchr(above, '/'));) {
            *slash = '\0';
            const struct index_entry *file = index_find(index, above);
            if (file && !(file->flags & INDEX_STAGE))
                strv_add(&unwanted, index_find(merge->ours, above) ? index->items[i].path : above);
        }
    }
    strv_sort_unique(&unwanted);
    strv_extend(&merge->conflicts, &unwanted);

    size_t kept = 0;
    for (size_t i = 0; i < index->count; i++) {
        if (paths_contain(&unwanted, index->items[i].path))
            free(index->items[i].path);
        else
            index->items[kept++] = index->items[i];
    }
    index->count = kept;
}

int index_merge_run(struct index_merge *merge)
{
    cleanup_strv struct strv changed = {0};
    int r = spell_out(merge->store, merge->theirs, merge->base, merge->ours);
    if (r == 0)
        r = spell_out(merge->store, merge->ours, merge->base, merge->theirs);
    if (r == 0)
        r = index_list_differences(merge->store, merge->base, merge->ours, &changed);
    if (r < 0)
        return r;

    struct index_file *merged = &merge->merged;
    *merged = (struct index_file){.id_size = merge->theirs->id_size, .version = merge->theirs->version};
    for (size_t i = 0; i < merge->theirs->count; i++)
        if (!paths_contain(&changed, merge->theirs->items[i].path))
            index_add(merged, &merge->theirs->items[i]);
    size_t unchanged = merged->count;
    STRV_EACH (path, &changed)
        merge_path(merge, path);

    for (size_t i = unchanged; i < merged->count; i++) {
        const struct index_entry *theirs = index_find(merge->theirs, merged->items[i].path);
        merged->items[i].flags &= ~INDEX_ASSUME_UNCHANGED;
        merged->items[i].flags |= theirs ? theirs->flags & INDEX_ASSUME_UNCHANGED : 0;
    }
    index_sort(merged);
    settle_files_in_the_way(merge);
    return 0;
}

void index_merge_free(struct index_merge *merge)
{
    index_free(&merge->merged);
    git_writes_free(&merge->objects);
    strv_free(&merge->conflicts);
}
