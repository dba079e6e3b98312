/* The readers of what a command leaves in a git directory. The input's first byte says what the rest is. Checksums and
 * ids are made to fit, so that the parsers behind them are reached. */
#include <sys/mman.h>
#include <zlib.h>

#include "backends/git/bytes.h"
#include "backends/git/commits.h"
#include "backends/git/refs.h"
#include "backends/git/trees.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "tests/fuzz/fuzz.h"

/* A git directory in memory. Of two writes to a path, the later counts. */
struct directory {
    struct git_files files;
    struct git_writes writes;
};

static int open_content(const struct buffer *content)
{
    int fd = memfd_create("git", MFD_CLOEXEC);
    PROPERTY(fd >= 0 && pwrite(fd, buffer_string(content), content->size, 0) == (ssize_t)content->size);
    return fd;
}

static int open_file(const struct git_files *files, const char *path)
{
    const struct git_writes *writes = &((const struct directory *)files)->writes;
    for (size_t i = writes->count; i-- > 0;)
        if (strcmp(writes->items[i].path, path) == 0)
            return writes->items[i].is_removal ? -ENOENT : open_content(&writes->items[i].content);
    return -ENOENT;
}

static void list_files(const struct git_files *files, const char *directory, struct strv *out)
{
    const struct git_writes *writes = &((const struct directory *)files)->writes;
    for (size_t i = 0; i < writes->count; i++)
        if (string_starts_with(writes->items[i].path, directory))
            strv_add(out, writes->items[i].path);
    strv_sort_unique(out);
}

static void put(struct directory *directory, const char *path, const void *data, size_t size)
{
    struct buffer content = {0};
    buffer_append(&content, data, size);
    git_writes_add(&directory->writes, path, &content);
}

/* Writing one ref leaves the others as they were. */
static void try_refs(struct directory *directory, bool is_reftable)
{
    const struct git_format format = {SHA1_ID_BYTES, is_reftable};
    cleanup_strv struct strv names = {0};
    cleanup_ref_logs struct ref_logs logs = {0};
    cleanup_ref_set struct ref_set before = {0};
    strv_add(&names, STASH_REF);
    (void)ref_logs_read(&directory->files, format, &names, &logs);
    if (refs_read(&directory->files, format, &before) < 0)
        return;

    const struct ref added = {"refs/heads/added", object_id_of(SHA1_ID_BYTES, OBJECT_BLOB, "", 0)};
    cleanup_ref_edits struct ref_edits edits = {0};
    cleanup_git_writes struct git_writes writes = {0};
    refs_put(&edits.refs, &added);
    if (refs_write(&directory->files, format, &edits, &writes) < 0)
        return;
    for (size_t i = 0; i < writes.count; i++)
        git_writes_add(&directory->writes, writes.items[i].path,
                       writes.items[i].is_removal ? NULL : &writes.items[i].content);
    cleanup_ref_set struct ref_set after = {0};
    refs_put(&before, &added);
    PROPERTY(refs_read(&directory->files, format, &after) == 0 && after.count == before.count);
    for (size_t i = 0; i < after.count; i++)
        PROPERTY(ref_same(&before.items[i], &after.items[i]));
}

/* The blocks of a table, after a byte that says where its logs begin. */
static void try_reftable(struct directory *directory, const struct buffer *input)
{
    static const char header[24] = "REFT\1\0\0\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\1";
    cleanup_buffer struct buffer table = {0};
    buffer_append(&table, header, sizeof(header));
    buffer_append(&table, input->data + 1, input->size - 1);
    size_t footer = table.size;
    buffer_append(&table, header, sizeof(header));
    for (int position = 0; position < 5; position++)
        bytes_put_number(&table, position == 3 ? (uint8_t)input->data[0] : 0, 8);
    bytes_put_number(&table, crc32_z(0, (const uint8_t *)table.data + footer, table.size - footer), 4);
    put(directory, REFTABLE_LIST_FILE, "t.ref\n", strlen("t.ref\n"));
    put(directory, "reftable/t.ref", table.data, table.size);
    try_refs(directory, true);
}

/* A pack, after a byte that says where an object begins. */
static void try_pack(const struct buffer *input)
{
    cleanup_fd int fd = open_content(input);
    cleanup_buffer struct buffer object = {0};
    int type = pack_read(&(struct pack){fd, fd}, SHA1_ID_BYTES, (uint8_t)input->data[0], &object);
    PROPERTY(type < 0 || (type >= OBJECT_COMMIT && type <= OBJECT_TAG && object.size <= LIMIT_OBJECT_BYTES));
}

static int check_difference(void *context, const struct git_leaf *old, const struct git_leaf *new)
{
    (void)context;
    PROPERTY(old->mode == 0 && new->mode != 0);
    return 0;
}

static void try_object(struct directory *directory, enum object_type type, const struct buffer *content)
{
    struct object_store *store = object_store_new(&directory->files, SHA1_ID_BYTES, &(struct strv){0});
    const struct object_id id = object_add(store, type, content, &directory->writes);
    cleanup_buffer struct buffer again = {0};
    PROPERTY(object_read_as(store, &id, type, &again) == 0 && buffers_equal(content, &again));
    struct commit_graph graph = {store};
    const struct commit *commit = graph_find(&graph, &id);
    PROPERTY(commit->error < 0 || (type == OBJECT_COMMIT && strlen(commit->subject) <= LIMIT_SUBJECT_BYTES));
    (void)trees_compare(store, &(struct object_id){0}, &id, check_difference, NULL);
    graph_free(&graph);
    object_store_free(store);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct directory directory = {{open_file, list_files}};
    cleanup_buffer struct buffer input = {0};
    buffer_append(&input, data + 1, size - 1);
    const char *text_file = data[0] == 'k' ? PACKED_REFS_FILE : data[0] == 'l' ? "logs/" STASH_REF : STASH_REF;
    if (data[0] == 'r') {
        try_reftable(&directory, &input);
    } else if (data[0] == 'p') {
        try_pack(&input);
    } else if (data[0] >= '0' + OBJECT_COMMIT && data[0] <= '0' + OBJECT_TAG) {
        try_object(&directory, data[0] - '0', &input);
    } else {
        put(&directory, text_file, input.data, input.size);
        try_refs(&directory, false);
    }
    git_writes_free(&directory.writes);
    return 0;
}
