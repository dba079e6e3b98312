#include "backends/changes/layer.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define BASES_PIECE_BYTES (256L * 1024)
#define INDEX_MAGIC 0x5844495842530a00ULL

/* An index is its entries, the positions of the idle ones, the paths, and last this. */
struct trailer {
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

static int parse_index(struct layer *layer, struct error *err)
{
    struct trailer trailer = {0};
    size_t size = layer->index.size;
    if (size >= sizeof(trailer))
        memcpy(&trailer, layer->index.data + size - sizeof(trailer), sizeof(trailer));
    if (trailer.magic == INDEX_MAGIC && trailer.format > STORE_FORMAT)
        return error_raise(err, ERROR_UNAVAILABLE, "layer %s was written by a newer sandboxd", layer->name);

    size_t idle_at = trailer.count * sizeof(struct entry);
    size_t paths_at = idle_at + trailer.idle_count * sizeof(uint32_t);
    layer->damaged = trailer.magic != INDEX_MAGIC || trailer.count > size || trailer.idle_count > trailer.count ||
                     trailer.paths_size > size || paths_at + trailer.paths_size + sizeof(trailer) != size ||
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
    for (size_t i = 0; i < layer->idle_count; i++)
        layer->damaged |= layer->idle[i] >= layer->count;
    if (layer->damaged)
        layer->count = layer->idle_count = 0;
    return 0;
}

static int open_record(const struct layer *layer, const char *suffix, int flags)
{
    cleanup_free char *name = xasprintf("%s.%s", layer->name, suffix);
    return open_beneath(layer->shelf.records_fd, name, flags, 0600);
}

int layer_open(struct shelf shelf, const char *name, struct layer **ret, struct error *err)
{
    cleanup_layer struct layer *layer = xcalloc(1, sizeof(*layer));
    *layer = (struct layer){.name = xstrdup(name), .shelf = shelf, .files_fd = -1, .bases_fd = -1};

    cleanup_fd int fd = open_record(layer, "index", O_RDONLY);
    if (fd != -ENOENT) {
        struct stat status;
        if (fd < 0 || fstat(fd, &status) < 0)
            return error_set(err, fd < 0 ? fd : -errno, "cannot open the index of layer %s", name);
        void *map = status.st_size ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
        if (map == MAP_FAILED)
            return error_set(err, -errno, "cannot map the index of layer %s", name);
        layer->index = (struct buffer){.data = map, .size = (size_t)status.st_size};
        int r = parse_index(layer, err);
        if (r < 0)
            return r;
    }
    *ret = TAKE_PTR(layer);
    return 0;
}

static void index_free(struct buffer *index)
{
    if (index->capacity > 0)
        buffer_free(index);
    else if (index->data)
        munmap(index->data, index->size);
}

void layer_free(struct layer *layer)
{
    if (!layer)
        return;
    index_free(&layer->index);
    fd_close(&layer->files_fd);
    fd_close(&layer->bases_fd);
    buffer_free(&layer->unwritten_bases);
    free(layer->name);
    free(layer);
}

void layer_release(struct layer **layer)
{
    layer_free(TAKE_PTR(*layer));
}

int layer_remove(struct shelf shelf, const char *name)
{
    static const char *const suffixes[] = {"index", "bases"};
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        cleanup_free char *record = xasprintf("%s.%s", name, suffixes[i]);
        unlinkat(shelf.records_fd, record, 0);
    }
    return tree_remove(shelf.files_fd, name);
}

const char *layer_path(const struct layer *layer, const struct entry *entry)
{
    return entry->path_at < layer->paths_size ? layer->paths + entry->path_at : "";
}

size_t layer_seek(const struct layer *layer, const char *path)
{
    size_t low = 0;
    for (size_t high = layer->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(layer_path(layer, &layer->entries[middle]), path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct entry *layer_find(const struct layer *layer, const char *path)
{
    size_t at = layer_seek(layer, path);
    return at < layer->count && string_equal(layer_path(layer, &layer->entries[at]), path) ? &layer->entries[at] : NULL;
}

int layer_files(struct layer *layer)
{
    if (layer->files_fd < 0)
        layer->files_fd = open_beneath(layer->shelf.files_fd, layer->name, O_PATH | O_DIRECTORY, 0);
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
    if (S_ISLNK(read.mode))
        read.digest = digest_of(out->data, out->size);
    else
        node_digest_bytes(&read, out);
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
        if (!needed[i] && (!entry_is_change(&layer->entries[i]) || layer->entries[i].flags & ENTRY_MASKED)) {
            buffer_append(idle, &(uint32_t){(uint32_t)i}, sizeof(uint32_t));
        } else if (length > 0 && (length != parent.size || memcmp(parent.data, path, length) != 0)) {
            buffer_truncate(&parent, 0);
            buffer_append(&parent, path, length);
            const struct entry *above = layer_find(layer, parent.data);
            if (above)
                needed[above - layer->entries] = true;
        }
    }
}

bool layer_adopt(struct layer *layer, struct index_draft *draft)
{
    const struct layer next = {
        .entries = (const void *)draft->entries.data,
        .count = draft->entries.size / sizeof(struct entry),
        .paths = draft->paths.data,
        .paths_size = draft->paths.size,
    };
    if (!layer->damaged && next.count == layer->count && next.paths_size == layer->paths_size &&
        (next.count == 0 || (memcmp(next.entries, layer->entries, draft->entries.size) == 0 &&
                             memcmp(next.paths, layer->paths, next.paths_size) == 0)))
        return false;

    cleanup_buffer struct buffer idle = {0};
    list_idle(&next, &idle);
    struct trailer trailer = {next.count, idle.size / sizeof(uint32_t), next.paths_size, 0, STORE_FORMAT, INDEX_MAGIC};
    for (size_t i = 0; i < next.count; i++)
        trailer.bytes += next.entries[i].staged.size;

    index_free(&layer->index);
    layer->index = draft->entries;
    draft->entries = (struct buffer){0};
    buffer_append(&layer->index, buffer_string(&idle), idle.size);
    buffer_append(&layer->index, buffer_string(&draft->paths), draft->paths.size);
    buffer_append(&layer->index, &trailer, sizeof(trailer));
    (void)parse_index(layer, NULL);
    return true;
}

int layer_store(struct layer *layer, bool durable, struct error *err)
{
    if (!layer->index.data)
        return 0;
    write_bases(layer);
    cleanup_free char *name = xasprintf("%s.index", layer->name);
    int r = durable && layer->bases_fd >= 0 && fsync(layer->bases_fd) < 0 ? -errno : 0;
    if (r == 0)
        r = file_replace(layer->shelf.records_fd, name, &layer->index, durable);
    return r < 0 ? error_set(err, r, "cannot record the changes in the state directory") : 0;
}
