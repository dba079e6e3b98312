#include "backends/stage/ops/parts.h"

#include <inttypes.h>

#include "backends/layers/merge.h"
#include "backends/stage/ops/edit.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

void hunk_choice_free(struct hunk_choice *choice)
{
    for (size_t i = 0; i < choice->count; i++) {
        free(choice->items[i].path);
        free(choice->items[i].numbers);
    }
    free(choice->items);
}

void parts_free(struct parts *parts)
{
    for (size_t i = 0; i < parts->count; i++) {
        free(parts->items[i].path);
        buffer_free(&parts->items[i].base);
        buffer_free(&parts->items[i].text);
    }
    free(parts->items);
}

static struct change *find_change(const struct review *review, const char *path)
{
    for (struct change *change = review->changes.items; change < review->changes.items + review->changes.count;
         change++)
        if (change->tree == &review->stage.trees[TREE_SOURCE] && string_equal(change->new.path, path))
            return change;
    return NULL;
}

static int make_part(struct change *change, const struct chosen_hunks *chosen, struct parts *out, struct error *err)
{
    const struct item *item = &change->new;
    cleanup_buffer struct buffer base = {0};
    cleanup_buffer struct buffer staged = {0};
    cleanup_buffer struct buffer text = {0};
    if (change->op != CHANGE_MODIFIED || change_is_in_git(change) || !S_ISREG(change->before->mode) ||
        !S_ISREG(change->after->mode) || item->entry->flags & ENTRY_BASE_UNKNOWN || merge_is_unresolved(item) ||
        layer_read_base(item->layer, item->entry, &base) < 0 ||
        !merge_read_text(layer_files(item->layer), item->path, change->after, true, &staged)) {
        error_raise(err, ERROR_INVALID_PARAMS, "nothing was applied: %.700s can only be applied whole", item->path);
        return error_hint(err, "hunks can be chosen in an edited text file of up to 8 MiB whose base is known");
    }
    int64_t count = text_take_hunks(&base, &staged, chosen->numbers, chosen->count, &text);
    for (size_t i = 0; i < chosen->count; i++)
        if (chosen->numbers[i] >= count)
            return error_raise(err, ERROR_INVALID_PARAMS, "nothing was applied: %.700s has no hunk %" PRId64,
                               item->path, chosen->numbers[i]);
    if (buffer_equal(&text, &staged))
        return 0;
    if (chosen->count > 0) {
        ARRAY_APPEND(out, (struct part){xstrdup(item->path), base, text});
        base = text = (struct buffer){0};
    }
    change->tree = NULL;
    return 0;
}

int parts_make(struct review *review, const struct hunk_choice *choice, struct parts *out, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < choice->count; i++) {
        struct change *change = find_change(review, choice->items[i].path);
        r = change ? make_part(change, &choice->items[i], out, err)
                   : error_raise(err, ERROR_NOT_FOUND,
                                 "nothing was applied: hunks are chosen in %.700s, which is not among the selected "
                                 "changes, or is named twice",
                                 choice->items[i].path);
    }
    change_list_compact(&review->changes);
    return r;
}

/* A keeper may have merged the host's new text in already, which does the same. */
static int rebase_rest(struct edit *edit, const struct part *part, struct error *err)
{
    struct item item = tree_find(&edit->stage->trees[TREE_SOURCE], 0, part->path);
    cleanup_new_version struct new_version version = {.has_base = true};
    if (!item.entry || !S_ISREG(item.entry->staged.mode) ||
        layer_read_base(item.layer, item.entry, &version.base) < 0 || !buffer_equal(&version.base, &part->base))
        return 0;
    cleanup_fd int fd = node_open(layer_files(item.layer), part->path, &item.entry->staged, true);
    if (fd < 0)
        return error_set(err, fd, "cannot read the workspace's %s", part->path);
    version.fd = fd;
    version.entry = *item.entry;
    version.entry.base = (struct node){item.entry->base.mode, .size = (int64_t)part->text.size};
    node_digest_content(&version.entry.base, &part->text);
    buffer_truncate(&version.base, 0);
    buffer_append(&version.base, buffer_string(&part->text), part->text.size);
    return edit_put(edit, TREE_SOURCE, part->path, &version, err);
}

int parts_rebase_rest(struct stage *stage, const struct parts *parts, struct error *err)
{
    cleanup_edit struct edit edit = {stage};
    cleanup_report struct report report = {0};
    int r = 0;
    for (size_t i = 0; r == 0 && i < parts->count; i++)
        r = rebase_rest(&edit, &parts->items[i], err);
    return r < 0 ? r : edit_commit(&edit, HISTORY_RESOLVE, NULL, &report, err);
}
