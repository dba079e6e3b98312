#include "backends/git/object_files.h"

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define OBJECTS "objects/"

static bool id_of_loose(const char *path, size_t id_size, struct object_id *ret)
{
    const char *name = path + strlen(OBJECTS);
    cleanup_free char *hex =
        strlen(name) == 2 * id_size + 1 && name[2] == '/' ? xasprintf("%.2s%s", name, name + 3) : NULL;
    return hex && id_from_hex(hex, id_size, ret);
}

/* Git uses neither half of a pack without the other. */
static int visit_pack(struct object_store *store, const struct git_files *files, const char *path, bool reads,
                      packed_object_fn *visit)
{
    const char *suffix = strrchr(path_name(path), '.');
    if (!suffix)
        return 0;
    cleanup_free char *index = xasprintf("%.*s.idx", (int)(suffix - path), path);
    cleanup_free char *data = xasprintf("%.*s.pack", (int)(suffix - path), path);
    cleanup_fd int index_fd = files->open(files, index);
    cleanup_fd int data_fd = files->open(files, data);
    if (index_fd == -ENOENT || data_fd == -ENOENT)
        return 0;
    return pack_each(&(struct pack){index_fd, data_fd}, object_store_id_size(store), reads, visit, store);
}

static int check_object(void *store, const struct object_id *id, int type, const struct buffer *content)
{
    struct object_id real = object_id_of(id->size, (enum object_type)type, buffer_string(content), content->size);
    return id_equal(&real, id) ? object_store_check_time(store) : -EBADMSG;
}

int object_file_check(struct object_store *store, const struct git_files *files, const char *path)
{
    struct object_id id;
    if (object_store_check_time(store) < 0)
        return -ETIME;
    if (!id_of_loose(path, object_store_id_size(store), &id))
        return visit_pack(store, files, path, true, check_object);
    cleanup_buffer struct buffer content = {0};
    cleanup_fd int fd = files->open(files, path);
    int type = object_read_loose(fd, &content);
    return type < 0 ? type : check_object(store, &id, type, &content);
}

static int find_object(void *store, const struct object_id *id, int type, const struct buffer *content)
{
    (void)type, (void)content;
    return object_exists(store, id) ? object_store_check_time(store) : -ENOENT;
}

bool object_file_is_needless(struct object_store *store, const struct git_files *files, const char *path)
{
    struct object_id id;
    if (id_of_loose(path, object_store_id_size(store), &id))
        return object_exists(store, &id);
    return visit_pack(store, files, path, false, find_object) == 0;
}
