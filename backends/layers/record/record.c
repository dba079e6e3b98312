#include "backends/layers/record/record.h"

#include <assert.h>
#include <pthread.h>

#include "backends/layers/fs/parallel.h"
#include "backends/layers/record/delta.h"
#include "backends/layers/record/doubt.h"
#include "backends/sys/beneath.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* Reading a file only to know what was deleted is not worth it beyond this. */
#define LIMIT_DELETED_DIGEST_BYTES (64L * 1024 * 1024)

/* A larger file is not read again after each write to it, so a touch of it counts as that run's change. */
#define LIMIT_STAGED_DIGEST_BYTES (64L * 1024 * 1024)

/* A modified file takes five system calls, so a large scan is divided among threads. */
#define LEAST_SHARE_SIGHTINGS 1000

/* Turns one share of a scan into entries, one path after another: finds each one's base, keeps that base's content, and
 * tells an edit from a touch. */
struct recorder {
    struct tree *tree;
    struct layer *top;
    const struct scan *scan;
    const struct record_options *options;
    struct cursor origin;
    struct cursor staged;
    struct buffer content; /* of the base at hand, if `has_content` */
    bool has_content;
    struct exposure *exposure;      /* of the path at hand, or NULL */
    struct buffer judged_directory; /* the last that lies_in_moved_directory() looked at */
    bool directory_moved;
    bool digest_all;
    uint64_t next_stamp;
    pthread_mutex_t *bases_lock; /* for the saved bases of the tree's layers */
    struct index_draft draft;

    size_t next; /* of the scan's sightings; after a failure, the one that failed */
    size_t end;
    int result;
};

/* A change time in the future comes from a wrong clock, and does not count. */
static bool changed_during_run(const struct recorder *recorder, const struct node *host)
{
    bool times_count = !recorder->tree->is_snapshot && !(recorder->exposure && recorder->exposure->overrides_times);
    return times_count && host->ctime_ns > recorder->options->unseen_after_ns &&
           host->ctime_ns <= realtime_ns() + NS_PER_SECOND;
}

/* Entries come and go in a directory all the time. Only a move or a change of mode leaves its two times apart. */
static bool was_moved_or_chmodded(const struct recorder *recorder, const struct node *directory)
{
    return changed_during_run(recorder, directory) && directory->ctime_ns != directory->mtime_ns;
}

/* A file that arrives with its directory keeps its old times. A move changes the times of that directory and of the one
 * above; so does adding an entry to each, and then the doubt remains. */
static bool may_have_arrived(const struct recorder *recorder, const char *path)
{
    cleanup_free char *parent = xmemdup(path, path_parent_length(path));
    struct node directory;
    struct node above;
    return node_stat(recorder->tree->origin_fd, path, &directory) == 0 && changed_during_run(recorder, &directory) &&
           node_stat(recorder->tree->origin_fd, parent, &above) == 0 && changed_during_run(recorder, &above);
}

static bool lies_in_moved_directory(struct recorder *recorder, const char *path)
{
    size_t length = path_parent_length(path);
    struct buffer *judged = &recorder->judged_directory;
    if (recorder->tree->is_snapshot || length == 0 || !recorder->options->may_miss_moves ||
        (recorder->exposure && recorder->exposure->overrides_times))
        return false;
    if (length == judged->size && memcmp(judged->data, path, length) == 0)
        return recorder->directory_moved;

    buffer_truncate(judged, 0);
    buffer_append(judged, path, length);
    cleanup_free char *above = xmemdup(path, length);
    recorder->directory_moved = false;
    for (; above[0] && !recorder->directory_moved; above[path_parent_length(above)] = '\0')
        recorder->directory_moved = may_have_arrived(recorder, above);
    return recorder->directory_moved;
}

/* overlayfs marks what it copied up. If the host has no such file, and it was not moved here, the host lost it. */
static bool was_deleted_during_run(struct recorder *recorder, const struct sighting *sighting)
{
    if (!recorder->options->may_miss_moves || recorder->tree->is_snapshot || recorder->scan->has_deletions ||
        !S_ISREG(sighting->node.mode) || sighting->node.flags & NODE_LINKED)
        return false;
    struct node parent;
    int parent_fd = cursor_parent(&recorder->origin, sighting->path);
    if (parent_fd < 0 || node_stat(parent_fd, "", &parent) < 0 || !changed_during_run(recorder, &parent))
        return false;
    cleanup_fd int fd = node_open(recorder->scan->files_fd, sighting->path, &sighting->node, true);
    return fd >= 0 && attribute_get(fd, "user.overlay.origin", NULL, 0) >= 0;
}

/* Digests the base, and keeps its content at hand if that may be needed. Fails if it is no longer the same file. */
static int read_base(struct recorder *recorder, const char *path, struct entry *entry)
{
    struct node *base = &entry->base;
    cleanup_fd int fd = cursor_open(&recorder->origin, path, base, recorder->tree->is_snapshot);
    if (fd < 0)
        return fd;

    struct node read = *base;
    buffer_truncate(&recorder->content, 0);
    bool whole = node_exists(&entry->staged) && base->size <= LIMIT_MERGE_BYTES && !(base->flags & NODE_GIT_INDEX);
    int r = whole ? node_read(fd, base, LIMIT_MERGE_BYTES, &recorder->content) : 0;
    if (r == 0 && whole)
        node_digest_content(&read, &recorder->content);
    else if (r == 0)
        r = node_digest(fd, &read);

    struct node after;
    if (node_stat(fd, "", &after) < 0 || !node_same_file(base, &after) ||
        (r == 0 && base->flags & NODE_DIGEST && !node_same_digest(base, &read)))
        r = -ESTALE;
    if (r < 0)
        return r;
    *base = read;
    recorder->has_content = whole;
    return 0;
}

static void find_base(struct recorder *recorder, const struct sighting *sighting, struct entry *entry)
{
    const struct tree *tree = recorder->tree;
    const char *path = sighting->path;
    struct node *base = &entry->base;
    entry->since_ns = recorder->options->since_ns;
    if (tree->masks.count > 0 && mask_set_find(&tree->masks, path))
        entry->flags |= ENTRY_MASKED;

    int r = cursor_stat(&recorder->origin, path, base);
    if (r == -EACCES && tree->is_snapshot)
        r = owned_stat(tree->origin_fd, path, base);
    if (node_exists(base) && tree_covers(tree, 0, path))
        *base = (struct node){0};
    else if (r < 0 || (!node_exists(base) && was_deleted_during_run(recorder, sighting)))
        entry->flags |= ENTRY_BASE_UNKNOWN;
    if (!node_exists(base) || entry->flags & ENTRY_MASKED)
        return;

    base->flags |= tree_node_flags(tree, path, base);
    bool stale = changed_during_run(recorder, base) || lies_in_moved_directory(recorder, path);
    if (S_ISDIR(base->mode)) {
        stale = was_moved_or_chmodded(recorder, base) && base->mode != entry->staged.mode;
    } else if (stale && string_equal(path, recorder->options->git_index_path) &&
               recorder->options->git_index.flags & NODE_DIGEST) {
        *base = recorder->options->git_index;
        stale = false;
    } else if (node_has_content(base) &&
               (node_exists(&entry->staged) || tree->is_snapshot || base->size <= LIMIT_DELETED_DIGEST_BYTES)) {
        stale |= read_base(recorder, path, entry) == -ESTALE;
    }
    if (stale)
        entry->flags |= ENTRY_BASE_UNKNOWN;
}

static bool staged_equals(struct recorder *recorder, const char *path, struct node *staged, const struct node *other)
{
    if (!(other->flags & NODE_DIGEST) || !node_may_equal(staged, other))
        return false;
    cleanup_fd int fd = staged->flags & NODE_DIGEST ? -1 : cursor_open(&recorder->staged, path, staged, true);
    if (fd >= 0)
        (void)node_digest(fd, staged);
    return node_same_digest(staged, other);
}

static uint64_t find_stamp(struct recorder *recorder, const struct sighting *sighting, struct entry *entry,
                           struct item last)
{
    const char *path = sighting->path;
    struct node *staged = &entry->staged;
    if (!node_has_content(staged))
        return 0;
    if (last.entry && last.layer == recorder->top && node_untouched(&last.entry->staged, staged) &&
        !(sighting->distrusted && last.entry->staged.flags & NODE_DIGEST)) {
        *staged = last.entry->staged;
        return last.entry->stamp;
    }
    if (staged_equals(recorder, path, staged, &entry->base))
        return 0;

    if (last.entry && node_may_equal(&last.entry->staged, staged)) {
        /* A frozen layer still has the old content, and so has the top layer of a snapshot. */
        struct node old = last.entry->staged;
        if (last.layer != recorder->top || recorder->tree->is_snapshot)
            (void)node_digest_at(layer_files(last.layer), path, &old, true);
        bool same_inode = node_same_version(&old, staged);
        if (staged_equals(recorder, path, staged, &old) || (same_inode && !(old.flags & NODE_DIGEST)))
            return last.entry->stamp;
    }
    return recorder->next_stamp++ | 1ULL << 63;
}

static void save_base(struct recorder *recorder, const char *path, struct entry *entry, struct item last)
{
    if (last.entry && last.entry->saved_at != NOT_SAVED) {
        HOLD(recorder->bases_lock);
        entry->saved_at = last.layer == recorder->top ? last.entry->saved_at
                                                      : layer_adopt_base(recorder->top, last.layer, last.entry);
        return;
    }
    /* Git's state is merged even where it is no text, or was deleted. */
    bool is_git_state = git_is_state(tree_git_path(recorder->tree, path));
    bool is_new_edit = entry->stamp != 0 && !(last.entry && last.entry->stamp == entry->stamp);
    if (!(is_new_edit || (is_git_state && !node_exists(&entry->staged))) || !node_has_content(&entry->base) ||
        entry->flags & (ENTRY_BASE_UNKNOWN | ENTRY_MASKED))
        return;
    if (!recorder->has_content)
        recorder->has_content = doubt_read_base(recorder->tree, path, entry, recorder->exposure, &recorder->content);
    if (!recorder->has_content || (!is_git_state && !content_is_text(&recorder->content)))
        return;
    /* The same index may have had another size when its digest was taken. */
    entry->base.size = (int64_t)recorder->content.size;
    HOLD(recorder->bases_lock);
    entry->saved_at = layer_save_base(recorder->top, &recorder->content);
}

/* Copies a file of a working copy into the top layer. Modes and times are in the index, so directories are plain. */
static int capture(const struct recorder *recorder, const char *path, const struct node *staged)
{
    cleanup_fd int from = node_open(recorder->scan->files_fd, path, staged, true);
    if (from < 0)
        return from;
    cleanup_cursor struct cursor files = CURSOR_AT(layer_files(recorder->top));
    const char *name = path_name(path);
    int parent = cursor_ensure_parent(&files, path, 0700);
    if (parent < 0)
        return parent;
    cleanup_file_access struct file_access access = {0};
    int r = S_ISREG(staged->mode)
                ? file_access_read_untrusted(from, &access) ?: file_access_read_outline(from, false, &access)
                : 0;
    if (r == 0)
        r = node_copy_as(from, staged, &access, parent, name, NULL);
    if (r == -EEXIST && (r = tree_remove(parent, name)) == 0)
        r = node_copy_as(from, staged, &access, parent, name, NULL);
    return r;
}

static int update_snapshot_layer(const struct recorder *recorder, const char *path, struct entry *entry,
                                 struct item last)
{
    bool held = last.entry && last.layer == recorder->top && node_has_content(&last.entry->staged);
    if (!node_has_content(&entry->staged)) {
        const char *name;
        cleanup_fd int parent = held ? open_parent_beneath(layer_files(recorder->top), path, &name) : -1;
        return parent < 0 ? 0 : tree_remove(parent, name);
    }
    if (held && node_untouched(&last.entry->staged, &entry->staged))
        return 0;
    int r = capture(recorder, path, &entry->staged);
    if (r != -ENOENT && r != -ESTALE)
        return r;
    /* A live command got there first; the next scan names the path again. */
    entry->staged = (struct node){0};
    entry->stamp = 0;
    return 0;
}

/* Checks a write against the other versions of the host's file that its writer may have started from. */
static void weigh_versions(struct recorder *recorder, const char *path, struct entry *entry, struct item last)
{
    bool is_new_write =
        !last.entry || last.entry->stamp != entry->stamp || !node_same_type(&last.entry->staged, &entry->staged);
    if (!recorder->exposure || !is_new_write || !entry_is_change(entry) || entry->flags & ENTRY_MASKED)
        return;
    if (!recorder->has_content && last.entry) {
        HOLD(recorder->bases_lock);
        recorder->has_content = layer_read_base(last.layer, last.entry, &recorder->content) == 0;
    }
    if (!recorder->has_content)
        recorder->has_content = doubt_read_base(recorder->tree, path, entry, recorder->exposure, &recorder->content);
    doubt_judge(recorder->tree, path, entry, recorder->has_content ? &recorder->content : NULL, recorder->exposure);
}

static void start_from_host(struct recorder *recorder, const struct sighting *sighting, struct entry *entry)
{
    find_base(recorder, sighting, entry);
    if (!recorder->exposure || entry->flags & ENTRY_MASKED)
        return;
    if (doubt_choose_base(recorder->tree, sighting->path, entry, recorder->exposure))
        recorder->has_content = false;
}

/* Sightings must come in the order of their paths. */
static int recorder_add(struct recorder *recorder, const struct sighting *sighting)
{
    const struct tree *tree = recorder->tree;
    const char *path = sighting->path;
    const struct entry removal = {.flags = ENTRY_REMOVED};
    if (sighting->vanished) {
        index_draft_add(&recorder->draft, path, &removal);
        return 0;
    }

    struct item last = tree_find(tree, 0, path);
    struct entry entry = {.staged = sighting->node, .saved_at = NOT_SAVED};
    entry.staged.flags |= tree_node_flags(tree, path, &entry.staged);
    recorder->has_content = false;
    recorder->exposure = exposures_find(recorder->options->exposures, path);

    /* A working copy gets the real file when a mask is lifted, so what was written under the mask is no base. */
    if (tree->is_snapshot && last.entry && last.entry->flags & ENTRY_MASKED && !mask_set_find(&tree->masks, path))
        last = (struct item){.path = path};
    if (last.entry) {
        entry.base = last.entry->base;
        entry.since_ns = last.entry->since_ns;
        entry.flags = last.entry->flags & ~(ENTRY_COVERS | ENTRY_BORROWED);
    } else {
        start_from_host(recorder, sighting, &entry);
    }

    entry.stamp = find_stamp(recorder, sighting, &entry, last);
    weigh_versions(recorder, path, &entry, last);
    entry.flags &= entry_is_change(&entry) ? ~ENTRY_MIRROR : ~(ENTRY_BASE_UNKNOWN | ENTRY_MERGED);
    if (sighting->covers)
        entry.flags |= ENTRY_COVERS;
    save_base(recorder, path, &entry, last);
    if (recorder->digest_all && entry.staged.size <= LIMIT_STAGED_DIGEST_BYTES)
        (void)node_digest_at(recorder->scan->files_fd, path, &entry.staged, true);

    int r = tree->is_snapshot ? update_snapshot_layer(recorder, path, &entry, last) : 0;
    bool is_nothing = !node_exists(&entry.staged) && !node_exists(&entry.base) && !sighting->covers &&
                      !tree_find(tree, 1, path).entry;
    if (r == 0)
        index_draft_add(&recorder->draft, path, is_nothing ? &removal : &entry);
    return r;
}

static void recorder_free(struct recorder *recorder)
{
    cursor_close(&recorder->origin);
    cursor_close(&recorder->staged);
    buffer_free(&recorder->content);
    buffer_free(&recorder->judged_directory);
    index_draft_free(&recorder->draft);
}

static size_t count_shares(struct tree *tree, const struct scan *scan)
{
    if (tree->is_snapshot || scan->count < 2L * LEAST_SHARE_SIGHTINGS)
        return 1;
    /* A layer opens its files when they are first asked for, which threads must not race to do. */
    for (size_t i = 0; i < tree->layer_count; i++)
        if (layer_files(tree->layers[i]) < 0)
            return 1;
    return MIN(parallel_width(), scan->count / LEAST_SHARE_SIGHTINGS);
}

static void *record_share(void *argument)
{
    struct recorder *recorder = argument;
    while (recorder->next < recorder->end &&
           (recorder->result = recorder_add(recorder, &recorder->scan->items[recorder->next])) >= 0)
        recorder->next++;
    return NULL;
}

static void append_draft(struct index_draft *draft, const struct index_draft *more)
{
    const struct entry *entries = (const void *)more->entries.data;
    for (size_t i = 0; i < more->entries.size / sizeof(*entries); i++)
        index_draft_add(draft, more->paths.data + entries[i].path_at, &entries[i]);
}

static void list_deltas(const struct tree *tree, const struct index_draft *draft, struct buffer *out)
{
    const struct entry *entries = (const void *)draft->entries.data;
    for (size_t i = 0; i < draft->entries.size / sizeof(*entries); i++) {
        const char *path = draft->paths.data + entries[i].path_at;
        const struct entry *after = entries[i].flags & ENTRY_REMOVED ? tree_find(tree, 1, path).entry : &entries[i];
        struct delta delta = delta_of(path, tree_find(tree, 0, path).entry, after);
        delta_put(out, tree, &delta);
    }
}

int record_scan(struct tree *tree, const struct scan *scan, const struct record_options *options, struct error *err)
{
    assert(tree->layer_count > 0);
    struct layer *top = tree->layers[0];
    if (scan->count == 0 && !top->damaged)
        return 0;

    pthread_mutex_t bases_lock = PTHREAD_MUTEX_INITIALIZER;
    const struct recorder model = {
        .tree = tree,
        .top = top,
        .scan = scan,
        .options = options,
        .origin = CURSOR_AT(tree->origin_fd),
        .staged = CURSOR_AT(scan->files_fd),
        /* A file that stays in the top layer can be overwritten, and then only its digest tells an edit from a touch.
         */
        .digest_all = !tree->is_snapshot && (options->live || scan->count <= FREEZE_ENTRIES),
        .bases_lock = &bases_lock,
    };
    struct recorder shares[LIMIT_PARALLEL] = {0};
    size_t count = count_shares(tree, scan);
    for (size_t i = 0; i < count; i++) {
        shares[i] = model;
        shares[i].next = scan->count * i / count;
        shares[i].end = scan->count * (i + 1) / count;
        arc4random_buf(&shares[i].next_stamp, sizeof(model.next_stamp));
    }
    parallel_run(record_share, shares, sizeof(shares[0]), count);

    int r = 0;
    for (size_t i = 0; r == 0 && i < count; i++)
        if (shares[i].result < 0)
            r = error_set(err, shares[i].result, "cannot record the change to %s", scan->items[shares[i].next].path);
    for (size_t i = 1; i < count; i++) {
        append_draft(&shares[0].draft, &shares[i].draft);
        recorder_free(&shares[i]);
    }
    if (r == 0 && options->deltas)
        list_deltas(tree, &shares[0].draft, options->deltas);
    if (r == 0)
        r = layer_amend(top, &shares[0].draft);
    recorder_free(&shares[0]);
    return r;
}
