#include "backends/layers/changes/change_list.h"

#include <sha2.h>

#include "backends/layers/database.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define REVISION_DIGITS 32

static void add_change(struct change_list *list, struct change change)
{
    change.op = !node_exists(change.before) ? CHANGE_ADDED
                : node_exists(change.after) ? CHANGE_MODIFIED
                                            : CHANGE_DELETED;
    ARRAY_APPEND(list, change);
}

void change_list_add_item(struct change_list *list, const struct tree *tree, struct item item)
{
    add_change(list,
               (struct change){
                   .tree = tree, .before = &item.entry->base, .after = &item.entry->staged, .old = item, .new = item});
}

void change_list_compact(struct change_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].tree)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

void change_list_add_pending(struct change_list *list, const struct tree *tree)
{
    size_t first = list->count;
    TREE_EACH (item, tree)
        if (entry_is_change(item.entry) && !tree_withholds(tree, item.path, item.entry))
            change_list_add_item(list, tree, item);
    change_list_find_renames(list, first);
}

void change_list_add_withheld(struct change_list *list, const struct tree *tree)
{
    TREE_EACH (item, tree)
        if (entry_is_change(item.entry) && tree_withholds(tree, item.path, item.entry))
            change_list_add_item(list, tree, item);
}

/* Adds a change if the two items differ. Where one has no entry, the other's base stands in for it. */
static void add_if_different(struct change_list *list, const struct tree *tree, struct item old, struct item new,
                             struct strv *masked)
{
    const struct entry *any = new.entry ? new.entry : old.entry;
    if (!any || (new.entry &&new.entry->flags &ENTRY_MIRROR))
        return;
    static const struct node absent;
    /* If the old entry was no change, the host may have replaced that file since, so the base is what the run saw. */
    const struct node *before = old.entry && entry_is_change(old.entry) ? &old.entry->staged : &any->base;
    const struct node *after = new.entry ? &new.entry->staged : tree->is_snapshot ? &any->base : &absent;
    if (before->mode == after->mode && (old.entry ? old.entry->stamp : 0) == (new.entry ? new.entry->stamp : 0))
        return;
    /* A new file that was held back was never listed, so neither is its end. */
    if (!node_exists(after) && !node_exists(&any->base) && old.entry && tree_withholds(tree, old.path, old.entry))
        return;
    if (!tree_withholds(tree, new.path, any))
        add_change(list, (struct change){.tree = tree, .before = before, .after = after, .old = old, .new = new});
    else if (mask_set_find(&tree->masks, new.path) || (node_exists(after) && !S_ISDIR(after->mode)))
        strv_add(masked, new.path);
}

/* Lists the paths at which two states of one layer's index may differ. */
static void list_amended(struct layer *now, struct layer *earlier, struct strv *out)
{
    bool shares_index = now->serial != 0 && now->serial == earlier->serial;
    const struct layer *indexes[] = {now->recent, earlier->recent, now, earlier};
    for (size_t i = 0; i < (shares_index ? 2 : 4); i++)
        for (size_t n = 0; indexes[i] && n < indexes[i]->count; n++)
            strv_add(out, layer_path(indexes[i], &indexes[i]->entries[n]));
    strv_sort_unique(out);
}

void change_list_add_since(struct change_list *list, const struct tree *tree, struct layer *earlier,
                           struct strv *masked)
{
    size_t first = list->count;
    const struct tree then = {.layers = {earlier}, .layer_count = 1};
    cleanup_strv struct strv paths = {0};
    list_amended(tree->layers[0], earlier, &paths);
    STRV_EACH (path, &paths) {
        struct item old = tree_find(&then, 0, path);
        struct item new = tree_find(tree, 0, path);
        /* An idle entry that is gone was only tidied away. */
        if (new.layer != tree->layers[0] && (!old.entry || !entry_is_change(old.entry)))
            continue;
        old = old.entry ? old : tree_find(tree, 1, path);
        /* The list outlives `paths`. */
        old.path = new.path = new.entry ? new.path : old.path;
        add_if_different(list, tree, old, new, masked);
    }
    change_list_find_renames(list, first);
}

char *change_list_revision(const struct change_list *list)
{
    SHA2_CTX hash;
    SHA256Init(&hash);
    for (size_t i = 0; i < list->count; i++) {
        const struct change *change = &list->items[i];
        /* A command can forge a digest, and so keep a stamp, but it cannot set a change time. */
        bool timed = node_has_content(change->after) && !(change->after->flags & NODE_GIT_INDEX);
        const uint64_t version = change->new.entry->stamp * 31 + (timed ? (uint64_t)change->after->ctime_ns : 0);
        const uint32_t facts[] = {change->after->mode, (uint32_t)version, (uint32_t)(version >> 32)};
        SHA256Update(&hash, (const uint8_t *)facts, sizeof(facts));
        SHA256Update(&hash, (const uint8_t *)change->new.path, strlen(change->new.path) + 1);
        if (change->op == CHANGE_RENAMED)
            SHA256Update(&hash, (const uint8_t *)change->old.path, strlen(change->old.path) + 1);
    }
    char digits[SHA256_DIGEST_STRING_LENGTH];
    return xmemdup(SHA256End(&hash, digits), REVISION_DIGITS);
}

void summary_count(struct summary *summary, const struct change *change)
{
    summary->ops[change->op]++;
    summary->files += !S_ISDIR(change_node(change)->mode);
}

struct summary change_list_summary(const struct change_list *list)
{
    struct summary summary = {0};
    for (size_t i = 0; i < list->count; i++)
        summary_count(&summary, &list->items[i]);
    return summary;
}

int64_t change_list_count_sensitive(const struct change_list *list)
{
    int64_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += list->items[i].sensitive;
    return count;
}

void change_list_free(struct change_list *list)
{
    free(list->items);
    *list = (struct change_list){0};
}

static bool globs_match_database(const struct glob_list *globs, const struct change *change)
{
    const char *path = change->new.path;
    bool may_be_member = database_has_companion_name(path) || database_has_fitting_size(change->after) ||
                         database_has_fitting_size(change->before);
    cleanup_strv struct strv members = {0};
    if (change->tree->role == TREE_GIT_DIR || !may_be_member || !database_find_unit(change->tree, path, &members))
        return false;
    for (size_t i = 0; i < members.count; i++) {
        bool is_present = i == DATABASE_MAIN || tree_find(change->tree, 0, members.items[i]).entry;
        if (is_present && glob_list_matches(globs, members.items[i], false))
            return true;
    }
    return false;
}

static bool globs_match(const struct glob_list *globs, const struct change *change)
{
    bool is_directory = S_ISDIR(change_node(change)->mode);
    const char *paths[] = {change->new.path, change->old.path};
    for (size_t i = 0; i < (change->op == CHANGE_RENAMED ? 2 : 1); i++) {
        cleanup_free char *shown = tree_shown_path(change->tree, paths[i]);
        if (glob_list_matches(globs, shown, is_directory))
            return true;
    }
    return globs_match_database(globs, change);
}

void change_filter_free(struct change_filter *filter)
{
    strv_free(&filter->include);
    strv_free(&filter->exclude);
    strv_free(&filter->required);
}

static int require_match(const struct change_list *list, char *glob, struct error *err)
{
    cleanup_glob_list struct glob_list *globs = NULL;
    int r = glob_list_new(&(struct strv){(char *[]){glob, NULL}, 1}, &globs, err);
    for (size_t i = 0; r == 0 && i < list->count; i++)
        if (globs_match(globs, &list->items[i]))
            return 0;
    if (r < 0)
        return r;
    error_raise(err, ERROR_NOT_FOUND, "no change matches %.900s",
                glob + (string_starts_with(glob, "**/") ? 3 : glob[0] == '/'));
    return error_hint(err, "'sbxctl status --all' lists the changes; a glob is written as in .gitignore");
}

int change_list_select(struct change_list *list, const struct change_filter *filter, struct error *err)
{
    cleanup_glob_list struct glob_list *wanted = NULL;
    cleanup_glob_list struct glob_list *unwanted = NULL;
    int r = filter->include.count ? glob_list_new(&filter->include, &wanted, err) : 0;
    if (r == 0 && filter->exclude.count)
        r = glob_list_new(&filter->exclude, &unwanted, err);
    for (size_t i = 0; r == 0 && i < filter->required.count; i++)
        r = require_match(list, filter->required.items[i], err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < list->count; i++) {
        struct change *change = &list->items[i];
        if ((wanted && !globs_match(wanted, change)) || (unwanted && globs_match(unwanted, change)) ||
            (filter->drops_ignored && change->ignored))
            change->tree = NULL;
    }
    change_list_compact(list);
    return 0;
}

int change_read(const struct change *change, bool is_before, size_t limit, struct buffer *out)
{
    const struct tree *tree = change->tree;
    const struct item *item = is_before ? &change->old : &change->new;
    struct node node = is_before ? *change->before : *change->after;
    if ((uint64_t)node.size > limit)
        return -EFBIG;
    if (tree->contents)
        return tree->contents->read(tree->contents, tree, item->path, is_before, limit, out);
    if (is_before && layer_read_base(item->layer, item->entry, out) == 0)
        return 0;
    cleanup_fd int fd = node_open(is_before ? tree->origin_fd : layer_files(item->layer), item->path, &node,
                                  !is_before || tree->is_snapshot);
    int r = fd < 0 ? fd : is_before ? node_stat(fd, "", &node) : 0;
    return r < 0 ? r : node_read(fd, &node, limit, out);
}

const char *change_list_find_too_deep(const struct change_list *list)
{
    for (const struct change *change = list->items; change < list->items + list->count; change++)
        if (S_ISDIR(change->after->mode) && strlen(change->new.path) >= LIMIT_PATH_BYTES)
            return change->new.path;
    return NULL;
}
