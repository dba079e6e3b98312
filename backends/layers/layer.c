#include "backends/layers/layer.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>

#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define SEEK_HINTS 16 /* so that the layers of a tree seldom share one */
#define BASES_PIECE_BYTES (256L * 1024)
#define INDEX_MAGIC 0x5844495842530a00ULL

/* Amendments are folded into an index that is no larger than this, or when they grow beyond it. */
#define LIMIT_RECENT_ENTRIES 256
#define INDEX_IS_LOOSE 1

/* An index is its entries, the positions of the idle ones, the paths, and last this. */
struct trailer {
    uint64_t serial; /* format 1 lacks this member and the next */
    uint64_t flags;
    uint64_t count;
    uint64_t idle_count;
    uint64_t paths_size;
    int64_t bytes;
    uint64_t format;
    uint64_t magic;
};

_Static_assert(sizeof(struct entry) == 144, "the size of an entry is part of the stored format");

bool entry_is_change(const struct entry *entry)
{
    return entry->staged.mode != entry->base.mode || entry->stamp != 0;
}

/* Returns its size. */
static size_t read_trailer(const struct buffer *index, struct trailer *ret)
{
    size_t size = sizeof(*ret) - offsetof(struct trailer, count);
    if (index->size >= size)
        memcpy((char *)ret + offsetof(struct trailer, count), index->data + index->size - size, size);
    if (ret->format < 2 || index->size < sizeof(*ret))
        return size;
    memcpy(ret, index->data + index->size - sizeof(*ret), sizeof(*ret));
    return sizeof(*ret);
}

static int parse_index(struct layer *layer, struct error *err)
{
    struct trailer trailer = {0};
    size_t size = layer->index.size;
    size_t trailer_size = read_trailer(&layer->index, &trailer);
    if (trailer.magic == INDEX_MAGIC && trailer.format > STORE_FORMAT)
        return error_raise(err, ERROR_UNAVAILABLE, "layer %s was written by a newer sandboxd", layer->name);

    size_t idle_at = trailer.count * sizeof(struct entry);
    size_t paths_at = idle_at + trailer.idle_count * sizeof(uint32_t);
    layer->damaged = trailer.magic != INDEX_MAGIC || trailer.count > size || trailer.idle_count > trailer.count ||
                     trailer.paths_size > size || paths_at + trailer.paths_size + trailer_size != size ||
                     (trailer.paths_size > 0 && layer->index.data[paths_at + trailer.paths_size - 1] != '\0');
    if (layer->damaged)
        return 0;
    layer->entries = (const void *)layer->index.data;
    layer->count = trailer.count;
    layer->idle = (const void *)(layer->index.data + idle_at);
    layer->idle_count = trailer.idle_count;
    layer->paths = layer->index.data + paths_at;
    layer->paths_size = trailer.paths_size;
    layer->bytes = trailer.bytes;
    layer->serial = trailer.serial;
    layer->is_loose = trailer.flags & INDEX_IS_LOOSE;
    for (size_t i = 0; i < layer->idle_count; i++)
        layer->damaged |= layer->idle[i] >= layer->count;
    if (layer->damaged)
        layer->count = layer->idle_count = 0;
    return 0;
}

static char *record_name(const char *layer, const char *suffix)
{
    return xasprintf("%s.%s", layer, suffix);
}

static int open_record(const struct layer *layer, const char *suffix, int flags)
{
    cleanup_free char *name = record_name(layer->name, suffix);
    return open_beneath(layer->layer_dirs.records_fd, name, flags, 0600);
}

static struct layer *layer_new(struct layer_dirs layer_dirs, const char *name)
{
    struct layer *layer = xmalloc(sizeof(*layer));
    *layer = (struct layer){
        .name = xstrdup(name), .layer_dirs = layer_dirs, .files_fd = -1, .bases_fd = -1, .is_written = true};
    return layer;
}

static int map_index(struct layer *layer, const char *suffix, struct error *err)
{
    cleanup_fd int fd = open_record(layer, suffix, O_RDONLY);
    if (fd == -ENOENT)
        return 0;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, fd < 0 ? fd : -errno, "cannot open the index of layer %s", layer->name);
    void *map = status.st_size ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (map == MAP_FAILED)
        return error_set(err, -errno, "cannot map the index of layer %s", layer->name);
    layer->index = (struct buffer){.data = map, .size = (size_t)status.st_size};
    return parse_index(layer, err);
}

/* Amendments that a power cut damaged are dropped: the scan that follows a reboot finds their paths again. */
static int map_amendments(struct layer *layer, struct error *err)
{
    cleanup_layer struct layer *recent = layer_new(layer->layer_dirs, layer->name);
    int r = map_index(recent, "recent", err);
    if (r == 0 && recent->count > 0 && recent->serial == layer->serial)
        layer->recent = TAKE_PTR(recent);
    return r;
}

int layer_open(struct layer_dirs layer_dirs, const char *name, struct layer **ret, struct error *err)
{
    cleanup_layer struct layer *layer = layer_new(layer_dirs, name);
    int r = map_index(layer, "index", err);
    if (r == 0 && layer->count > LIMIT_RECENT_ENTRIES)
        r = map_amendments(layer, err);
    if (r == 0)
        *ret = TAKE_PTR(layer);
    return r;
}

static void index_free(struct buffer *index)
{
    if (index->capacity > 0)
        buffer_free(index);
    else if (index->data)
        munmap(index->data, index->size);
}

/* NOLINTNEXTLINE(misc-no-recursion): amendments have none of their own */
void layer_release(struct layer **pointer)
{
    struct layer *layer = TAKE_PTR(*pointer);
    if (!layer)
        return;
    layer_release(&layer->recent);
    index_free(&layer->index);
    fd_close(&layer->files_fd);
    fd_close(&layer->bases_fd);
    buffer_free(&layer->unwritten_bases);
    free(layer->name);
    free(layer);
}

int layer_remove(struct layer_dirs layer_dirs, const char *name)
{
    static const char *const suffixes[] = {"index", "recent", "proposed", "bases"};
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        cleanup_free char *record = record_name(name, suffixes[i]);
        unlinkat(layer_dirs.records_fd, record, 0);
    }
    return tree_remove(layer_dirs.files_fd, name);
}

const char *layer_path(const struct layer *layer, const struct entry *entry)
{
    const struct layer *recent = layer->recent;
    if (recent && (uintptr_t)entry - (uintptr_t)recent->entries < recent->count * sizeof(*entry))
        layer = recent;
    return entry->path_at < layer->paths_size ? layer->paths + entry->path_at : "";
}

/* The position of the first of the index's own entries whose path is not less than `path`. */
static size_t seek(const struct layer *index, const char *path)
{
    /* Most callers ask in the order of the paths, so the first two looks are at the last answer and behind it. */
    static _Thread_local size_t answers[SEEK_HINTS];
    size_t *last = &answers[index->count % SEEK_HINTS];
    size_t low = 0;
    for (size_t high = index->count, looks = 0; low < high; looks++) {
        size_t near = *last + looks;
        size_t middle = looks < 2 && near >= low && near < high ? near : low + (high - low) / 2;
        int order = strcmp(layer_path(index, &index->entries[middle]), path);
        low = order <= 0 ? middle + (order < 0) : low;
        high = order >= 0 ? middle : high;
    }
    return *last = low;
}

static const struct entry *find_own(const struct layer *index, const char *path)
{
    size_t at = seek(index, path);
    return at < index->count && string_equal(layer_path(index, &index->entries[at]), path) ? &index->entries[at] : NULL;
}

const struct entry *layer_find(const struct layer *layer, const char *path)
{
    const struct entry *amended = layer->recent ? find_own(layer->recent, path) : NULL;
    if (!amended)
        return find_own(layer, path);
    return amended->flags & ENTRY_REMOVED ? NULL : amended;
}

struct layer_pass layer_pass_from(const struct layer *layer, const char *path)
{
    return (struct layer_pass){layer, seek(layer, path), layer->recent ? seek(layer->recent, path) : 0};
}

const struct entry *layer_pass_peek(struct layer_pass *pass)
{
    const struct layer *layer = pass->layer;
    for (;; pass->recent_at++) {
        const struct entry *own = pass->at < layer->count ? &layer->entries[pass->at] : NULL;
        if (!layer->recent || pass->recent_at == layer->recent->count)
            return own;
        const struct entry *amended = &layer->recent->entries[pass->recent_at];
        int order = own ? strcmp(layer_path(layer, own), layer_path(layer, amended)) : 1;
        if (order < 0)
            return own;
        pass->at += order == 0;
        if (pass->shows_removals || !(amended->flags & ENTRY_REMOVED))
            return amended;
    }
}

const struct entry *layer_pass_next(struct layer_pass *pass)
{
    const struct entry *entry = layer_pass_peek(pass);
    if (entry && pass->at < pass->layer->count && entry == &pass->layer->entries[pass->at])
        pass->at++;
    else if (entry)
        pass->recent_at++;
    return entry;
}

int64_t layer_mirror_bytes(const struct layer *layer)
{
    int64_t bytes = 0;
    struct layer_pass pass = layer_pass_from(layer, "");
    for (const struct entry *entry; (entry = layer_pass_next(&pass));)
        bytes += entry->flags & ENTRY_MIRROR && !(entry->flags & ENTRY_BORROWED) ? entry->staged.size : 0;
    return bytes;
}

int layer_files(struct layer *layer)
{
    if (layer->files_fd < 0)
        layer->files_fd = open_beneath(layer->layer_dirs.files_fd, layer->name, O_HANDLE | O_DIRECTORY, 0);
    return layer->files_fd;
}

static int open_bases(struct layer *layer)
{
    if (layer->bases_fd < 0) {
        layer->bases_fd = open_record(layer, "bases", O_RDWR | O_CREAT | O_APPEND);
        layer->bases_size = layer->bases_fd < 0 ? 0 : lseek(layer->bases_fd, 0, SEEK_END);
    }
    return layer->bases_fd;
}

/* A base that was not written after all fails its digest when it is read. */
static void write_bases(struct layer *layer)
{
    struct buffer *unwritten = &layer->unwritten_bases;
    if (unwritten->size > 0 && write_all(layer->bases_fd, unwritten->data, unwritten->size) < 0)
        fd_close(&layer->bases_fd);
    buffer_truncate(unwritten, 0);
}

int64_t layer_save_base(struct layer *layer, const struct buffer *content)
{
    if (layer->unwritten_bases.size > BASES_PIECE_BYTES)
        write_bases(layer);
    if (open_bases(layer) < 0)
        return NOT_SAVED;
    buffer_append(&layer->unwritten_bases, buffer_string(content), content->size);
    layer->bases_size += (int64_t)content->size;
    return layer->bases_size - (int64_t)content->size;
}

int64_t layer_adopt_base(struct layer *layer, struct layer *from, const struct entry *entry)
{
    cleanup_buffer struct buffer content = {0};
    return layer_read_base(from, entry, &content) < 0 ? NOT_SAVED : layer_save_base(layer, &content);
}

int layer_read_base(struct layer *layer, const struct entry *entry, struct buffer *out)
{
    write_bases(layer);
    if (entry->saved_at < 0 || open_bases(layer) < 0 || entry->base.size < 0 ||
        entry->base.size > layer->bases_size - entry->saved_at)
        return -ENODATA;
    size_t size = (size_t)entry->base.size;
    buffer_truncate(out, 0);
    int r = pread_exact(layer->bases_fd, buffer_reserve(out, size), size, entry->saved_at);
    buffer_commit(out, r < 0 ? 0 : size);

    /* A power cut can leave the index on the disk without the bases. */
    struct node read = entry->base;
    node_digest_content(&read, out);
    if (r == 0 && node_same_digest(&read, &entry->base))
        return 0;
    buffer_truncate(out, 0);
    return -ENODATA;
}

void index_draft_add(struct index_draft *draft, const char *path, const struct entry *entry)
{
    struct entry copy = *entry;
    copy.path_at = (uint32_t)draft->paths.size;
    buffer_append(&draft->entries, &copy, sizeof(copy));
    buffer_append(&draft->paths, path, strlen(path) + 1);
}

void index_draft_free(struct index_draft *draft)
{
    buffer_free(&draft->entries);
    buffer_free(&draft->paths);
}

static void list_idle(const struct layer *layer, struct buffer *idle)
{
    cleanup_free bool *needed = xcalloc(layer->count + 1, sizeof(*needed));
    cleanup_buffer struct buffer parent = {0};
    for (size_t i = layer->count; i-- > 0;) {
        const char *path = layer_path(layer, &layer->entries[i]);
        size_t length = path_parent_length(path);
        if (!needed[i] && (!entry_is_kept(&layer->entries[i]) || layer->entries[i].flags & ENTRY_MASKED)) {
            buffer_append(idle, &(uint32_t){(uint32_t)i}, sizeof(uint32_t));
        } else if (length > 0 && (length != parent.size || memcmp(parent.data, path, length) != 0)) {
            buffer_truncate(&parent, 0);
            buffer_append(&parent, path, length);
            const struct entry *above = find_own(layer, parent.data);
            if (above)
                needed[above - layer->entries] = true;
        }
    }
}

static struct layer draft_as_index(const struct index_draft *draft)
{
    return (struct layer){
        .entries = (const void *)draft->entries.data,
        .count = draft->entries.size / sizeof(struct entry),
        .paths = draft->paths.data,
        .paths_size = draft->paths.size,
    };
}

static void take_draft(struct layer *layer, struct index_draft *draft, uint64_t serial)
{
    const struct layer next = draft_as_index(draft);
    cleanup_buffer struct buffer idle = {0};
    list_idle(&next, &idle);
    struct trailer trailer = {
        .serial = serial,
        .flags = layer->is_loose ? INDEX_IS_LOOSE : 0,
        .count = next.count,
        .idle_count = idle.size / sizeof(uint32_t),
        .paths_size = next.paths_size,
        .format = STORE_FORMAT,
        .magic = INDEX_MAGIC,
    };
    for (size_t i = 0; i < next.count; i++)
        trailer.bytes += next.entries[i].staged.size;

    layer_release(&layer->recent);
    index_free(&layer->index);
    layer->index = draft->entries;
    draft->entries = (struct buffer){0};
    buffer_append(&layer->index, buffer_string(&idle), idle.size);
    buffer_append(&layer->index, buffer_string(&draft->paths), draft->paths.size);
    buffer_append(&layer->index, &trailer, sizeof(trailer));
    layer->is_written = false;
    (void)parse_index(layer, NULL);
}

static uint64_t new_serial(void)
{
    uint64_t serial;
    arc4random_buf(&serial, sizeof(serial));
    return serial | 1;
}

bool layer_adopt(struct layer *layer, struct index_draft *draft)
{
    bool changes = layer->damaged || layer->count > 0 || draft->entries.size > 0;
    if (changes)
        take_draft(layer, draft, new_serial());
    return changes;
}

struct layer *layer_in_memory(struct index_draft *draft, int files_fd)
{
    struct layer *layer = layer_new((struct layer_dirs){-1, -1}, "");
    layer->files_fd = files_fd;
    layer_adopt(layer, draft);
    return layer;
}

/* Both are indexes; their own amendments do not count. */
static void merge_indexes(struct layer older, struct layer *newer, bool keeps_removals, struct index_draft *out)
{
    /* With room for the rest of the index, which take_draft() puts behind the entries. */
    size_t count = older.count + newer->count;
    buffer_reserve(&out->paths, older.paths_size + newer->paths_size);
    buffer_reserve(&out->entries, count * (sizeof(struct entry) + sizeof(uint32_t)) + older.paths_size +
                                      newer->paths_size + sizeof(struct trailer));
    older.recent = newer;
    struct layer_pass pass = {&older, .shows_removals = keeps_removals};
    for (const struct entry *entry; (entry = layer_pass_next(&pass));)
        index_draft_add(out, layer_path(&older, entry), entry);
}

static void fold_in(struct layer *layer, struct layer *amendments)
{
    cleanup_index_draft struct index_draft whole = {0};
    merge_indexes(*layer, amendments, false, &whole);
    take_draft(layer, &whole, new_serial());
}

void layer_fold(struct layer *layer)
{
    if (layer->recent)
        fold_in(layer, layer->recent);
}

static bool amends_anything(const struct layer *layer, const struct layer *amendments)
{
    for (const struct entry *entry = amendments->entries; entry < amendments->entries + amendments->count; entry++) {
        const struct entry *known = layer_find(layer, layer_path(amendments, entry));
        if (known ? known->flags != entry->flags || memcmp(known, entry, offsetof(struct entry, path_at)) != 0
                  : !(entry->flags & ENTRY_REMOVED))
            return true;
    }
    return false;
}

bool layer_amend(struct layer *layer, const struct index_draft *draft)
{
    struct layer amendments = draft_as_index(draft);
    if (!layer->damaged && !amends_anything(layer, &amendments))
        return false;

    cleanup_index_draft struct index_draft all = {0};
    merge_indexes(layer->recent ? *layer->recent : (struct layer){0}, &amendments, true, &all);
    amendments = draft_as_index(&all);
    /* An index of format 1 has no serial for amendments to name. */
    if (layer->count <= LIMIT_RECENT_ENTRIES || amendments.count > LIMIT_RECENT_ENTRIES || layer->serial == 0) {
        fold_in(layer, &amendments);
        return true;
    }
    layer->recent = layer->recent ?: layer_new(layer->layer_dirs, layer->name);
    take_draft(layer->recent, &all, layer->serial);
    return true;
}

bool layer_amend_one(struct layer *layer, const char *path, const struct entry *entry)
{
    cleanup_index_draft struct index_draft draft = {0};
    index_draft_add(&draft, path, entry);
    return layer_amend(layer, &draft);
}

static int write_index(const struct layer *index, const char *suffix, bool durable)
{
    cleanup_free char *name = record_name(index->name, suffix);
    return file_replace(index->layer_dirs.records_fd, name, &index->index, durable);
}

int layer_write(struct layer *layer, bool durable, struct error *err)
{
    write_bases(layer);
    int r = durable && layer->bases_fd >= 0 && fsync(layer->bases_fd) < 0 ? -errno : 0;
    if (r == 0 && !layer->is_written)
        layer->is_written = (r = write_index(layer, "index", durable)) == 0;
    if (r == 0 && layer->recent && !layer->recent->is_written)
        layer->recent->is_written = (r = write_index(layer->recent, "recent", durable)) == 0;
    return r < 0 ? error_set(err, r, "cannot record the changes in the state directory") : 0;
}

int layer_write_proposal(struct layer *layer, struct error *err)
{
    layer_fold(layer);
    int r = layer->is_written ? 0 : write_index(layer, "proposed", false);
    return r < 0 ? error_set(err, r, "cannot record the changes in the state directory") : 0;
}

int layer_conclude_proposal(struct layer_dirs layer_dirs, const char *name, bool adopt)
{
    cleanup_free char *proposed = record_name(name, "proposed");
    cleanup_free char *index = record_name(name, "index");
    int r = adopt ? renameat(layer_dirs.records_fd, proposed, layer_dirs.records_fd, index)
                  : unlinkat(layer_dirs.records_fd, proposed, 0);
    return r < 0 && errno != ENOENT ? -errno : 0;
}

static const char *const index_suffixes[] = {"index", "recent"};

/* An index file is replaced, never changed in place, so a hard link keeps its present content. */
int layer_link_index(const struct layer *layer, int dir_fd, const char *name)
{
    size_t count = layer->recent ? 2 : layer->count > 0;
    for (size_t i = 0; i < count; i++) {
        cleanup_free char *from = record_name(layer->name, index_suffixes[i]);
        cleanup_free char *to = record_name(name, index_suffixes[i]);
        if (linkat(layer->layer_dirs.records_fd, from, dir_fd, to, 0) < 0)
            return -errno;
    }
    return 0;
}

void layer_unlink_index(int dir_fd, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(index_suffixes); i++) {
        cleanup_free char *link = record_name(name, index_suffixes[i]);
        unlinkat(dir_fd, link, 0);
    }
}
