#include "backends/git/objects.h"

#include <fcntl.h>

#include "backends/git/deflate.h"
#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_PACKS 1000
#define LIMIT_HEAD_BYTES 32

static const char *const type_names[] = {"", "commit", "tree", "blob", "tag"};

struct object_store {
    const struct git_files *files;
    size_t id_size;
    int64_t deadline_ns; /* on the thread's processor clock */
    size_t spent_bytes;
    struct {
        struct plain_git_files *items;
        size_t count;
        size_t capacity;
    } alternates;

    bool has_packs; /* the next two are filled on first use */
    bool is_partial;
    struct {
        struct pack *items;
        size_t count;
        size_t capacity;
    } packs;
};

struct object_store *object_store_new(const struct git_files *files, size_t id_size, const struct strv *alternates)
{
    struct object_store *store = xmalloc(sizeof(*store));
    *store =
        (struct object_store){files, id_size, clock_ns(CLOCK_THREAD_CPUTIME_ID) + LIMIT_OBJECT_SECONDS * NS_PER_SECOND};
    STRV_EACH (path, alternates) {
        int fd = open(path, O_HANDLE | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0)
            ARRAY_APPEND(&store->alternates, plain_git_files(fd, ""));
    }
    return store;
}

void object_store_free(struct object_store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->packs.count; i++) {
        fd_close(&store->packs.items[i].index_fd);
        fd_close(&store->packs.items[i].data_fd);
    }
    for (size_t i = 0; i < store->alternates.count; i++)
        fd_close(&store->alternates.items[i].root_fd);
    free(store->packs.items);
    free(store->alternates.items);
    free(store);
}

size_t object_store_id_size(const struct object_store *store)
{
    return store->id_size;
}

int object_store_check_time(struct object_store *store)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) > store->deadline_ns ? -ETIME : 0;
}

int object_store_spend(struct object_store *store, size_t bytes)
{
    store->spent_bytes += bytes;
    return store->spent_bytes > LIMIT_VISITED_BYTES ? -E2BIG : 0;
}

static void open_packs_in(struct object_store *store, const struct git_files *files, const char *directory)
{
    cleanup_strv struct strv names = {0};
    files->list(files, directory, &names);
    strv_sort_unique(&names);
    STRV_EACH (name, &names) {
        const char *suffix = strrchr(name, '.');
        store->is_partial |= string_equal(suffix, ".promisor");
        if (!suffix || strcmp(suffix, ".idx") != 0 || store->packs.count == LIMIT_PACKS)
            continue;
        cleanup_free char *data = xasprintf("%.*s.pack", (int)(suffix - name), name);
        ARRAY_APPEND(&store->packs, (struct pack){files->open(files, name), files->open(files, data)});
    }
}

static void open_packs(struct object_store *store)
{
    if (store->has_packs)
        return;
    store->has_packs = true;
    open_packs_in(store, store->files, "objects/pack");
    for (size_t i = 0; i < store->alternates.count; i++)
        open_packs_in(store, &store->alternates.items[i].files, "pack");
}

bool object_store_is_partial(struct object_store *store)
{
    open_packs(store);
    return store->is_partial;
}

static const struct pack *find_packed(struct object_store *store, const struct object_id *id, uint64_t *ret_offset)
{
    open_packs(store);
    for (size_t i = 0; i < store->packs.count; i++)
        if (store->packs.items[i].data_fd >= 0 && (*ret_offset = pack_find(&store->packs.items[i], id)) > 0)
            return &store->packs.items[i];
    return NULL;
}

static char *loose_path(const struct object_id *id)
{
    struct id_text hex = id_to_hex(id);
    return xasprintf("objects/%.2s/%s", hex.text, hex.text + 2);
}

static int open_loose(const struct object_store *store, const struct object_id *id)
{
    cleanup_free char *path = loose_path(id);
    int fd = store->files->open(store->files, path);
    for (size_t i = 0; fd < 0 && i < store->alternates.count; i++)
        fd = store->alternates.items[i].files.open(&store->alternates.items[i].files, path_after_first(path));
    return fd;
}

/* Git knows it without a file. */
static bool is_empty_tree(const struct object_id *id)
{
    struct object_id empty = object_id_of(id->size, OBJECT_TREE, "", 0);
    return id_equal(id, &empty);
}

bool object_exists(struct object_store *store, const struct object_id *id)
{
    if (find_packed(store, id, &(uint64_t){0}))
        return true;
    cleanup_fd int fd = open_loose(store, id);
    return fd >= 0;
}

static char *head_of(enum object_type type, size_t size)
{
    return xasprintf("%s %zu", type_names[type], size);
}

int object_read_loose(int fd, struct buffer *out)
{
    int64_t end = inflate_file(fd, 0, LIMIT_OBJECT_BYTES + LIMIT_HEAD_BYTES, out);
    if (end < 0)
        return (int)end;
    size_t head_size = strlen(buffer_string(out)) + 1;
    for (int type = OBJECT_COMMIT; type <= OBJECT_TAG && head_size <= out->size; type++) {
        cleanup_free char *head = head_of((enum object_type)type, out->size - head_size);
        if (string_equal(head, out->data) && pread(fd, &(char){0}, 1, end) == 0) {
            buffer_consume(out, head_size);
            return type;
        }
    }
    return -EBADMSG;
}

static int read_loose(const struct object_store *store, const struct object_id *id, struct buffer *out)
{
    cleanup_fd int fd = open_loose(store, id);
    return fd >= 0 ? object_read_loose(fd, out) : is_empty_tree(id) ? OBJECT_TREE : -ENOENT;
}

int object_read(struct object_store *store, const struct object_id *id, struct buffer *out)
{
    if (object_store_check_time(store) < 0)
        return -ETIME;
    uint64_t offset = 0;
    const struct pack *pack = find_packed(store, id, &offset);
    int type = pack ? pack_read(pack, store->id_size, offset, out) : read_loose(store, id, out);
    if (type < 0)
        return type;
    struct object_id real = object_id_of(store->id_size, (enum object_type)type, buffer_string(out), out->size);
    return id_equal(&real, id) ? type : -EBADMSG;
}

int object_read_as(struct object_store *store, const struct object_id *id, enum object_type type, struct buffer *out)
{
    int r = object_read(store, id, out);
    return r < 0 ? r : r == (int)type ? 0 : -EBADMSG;
}

struct object_id object_id_of(size_t id_size, enum object_type type, const char *content, size_t size)
{
    cleanup_free char *head = head_of(type, size);
    return id_hash(id_size, head, content, size);
}

struct object_id object_add(struct object_store *store, enum object_type type, const struct buffer *content,
                            struct git_writes *out)
{
    struct object_id id = object_id_of(store->id_size, type, buffer_string(content), content->size);
    if (object_exists(store, &id))
        return id;
    cleanup_free char *head = head_of(type, content->size);
    cleanup_free char *path = loose_path(&id);
    cleanup_buffer struct buffer whole = {0};
    struct buffer file = {0};
    buffer_append(&whole, head, strlen(head) + 1);
    buffer_append(&whole, buffer_string(content), content->size);
    bytes_deflate(&whole, &file);
    git_writes_add(out, path, &file);
    return id;
}
