/* What mode direct reports becomes an index, so that it is sorted and paired like any other list of changes. */

#include <fcntl.h>

#include "backends/stage/run_log.h"

struct report {
    struct buffer entries;
    struct strv paths;
};

static void note_report(void *context, const char *path, const struct node *before, const struct node *after)
{
    struct report *report = context;
    const struct entry entry = {
        .base = *before, .staged = *after, .stamp = 1, .path_at = (uint32_t)report->paths.count};
    buffer_append(&report->entries, &entry, sizeof(entry));
    strv_add(&report->paths, path);
}

static int compare_reported(const void *a, const void *b, void *paths)
{
    char **items = paths;
    return strcmp(items[((const struct entry *)a)->path_at], items[((const struct entry *)b)->path_at]);
}

int run_log_report_direct(struct stage *stage, size_t index, const struct mode_run *run, struct run_changes *out,
                          struct error *err)
{
    struct report report = {0};
    struct mode_tree tree = stage_mode_tree(stage, index);
    int r = stage->ops->report(&tree, run, note_report, &report, err);
    struct entry *entries = (void *)report.entries.data;
    size_t count = report.paths.count;
    if (count > 1)
        qsort_r(entries, count, sizeof(*entries), compare_reported, (void *)report.paths.items);

    cleanup_index_draft struct index_draft draft = {0};
    for (size_t i = 0; i < count; i++)
        index_draft_add(&draft, report.paths.items[entries[i].path_at], &entries[i]);
    buffer_free(&report.entries);
    strv_free(&report.paths);

    struct layer *layer = out->earlier[index];
    layer_adopt(layer, &draft);
    layer->files_fd = fcntl(stage->trees[index].host_fd, F_DUPFD_CLOEXEC, 0);
    size_t first = out->list.count;
    for (const struct entry *entry = layer->entries; entry < layer->entries + layer->count; entry++) {
        struct item item = {layer_path(layer, entry), entry, layer};
        change_list_add(&out->list, (struct change){.tree = &stage->trees[index],
                                                    .before = &entry->base,
                                                    .after = &entry->staged,
                                                    .old = item,
                                                    .new = item});
    }
    change_list_find_renames(&out->list, first);
    return r;
}
