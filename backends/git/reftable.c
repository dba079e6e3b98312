/* Refs as a stack of tables, of which the newest counts: git's technical/reftable. A table is read from its first block
 * to its last, and its indexes are not used. */
#include <inttypes.h>
#include <zlib.h>

#include "backends/git/deflate.h"
#include "backends/git/refs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_TABLES 1000
#define LIMIT_KEY_BYTES 4096
#define LIMIT_BLOCK_BYTES 0xffffff
#define FOOTER_POSITIONS 5
#define CHECKSUM_BYTES 4
#define BLOCK_HEAD_BYTES 4
#define RECORDS_PER_RESTART 16

enum {
    BLOCK_REFS = 'r',
    BLOCK_LOGS = 'g'
};
enum {
    VALUE_DELETION,
    VALUE_ID,
    VALUE_PEELED_ID,
    VALUE_TARGET
};

/* What has been read of a stack so far. */
struct stack {
    size_t id_size;
    struct ref_set *refs;
    struct ref_logs *logs; /* in the order of the tables; a deletion has no `rest` */
    struct ref_set table_refs;
    uint64_t last_number;
    size_t bytes; /* of files, and of all that they were unpacked to */
};

static size_t header_size(size_t id_size)
{
    return id_size == SHA1_ID_BYTES ? 24 : 28;
}

static struct object_id take_id(struct byte_reader *reader, size_t id_size)
{
    const uint8_t *bytes = bytes_take(reader, id_size);
    return bytes ? id_from_bytes(bytes, id_size) : (struct object_id){0};
}

static void take_ref(struct stack *stack, struct byte_reader *reader, const struct buffer *key, uint64_t type)
{
    struct ref *ref = ARRAY_APPEND(&stack->table_refs, (struct ref){xstrdup(buffer_string(key))});
    bytes_take_varint(reader);
    if (type == VALUE_ID || type == VALUE_PEELED_ID)
        ref->id = take_id(reader, stack->id_size);
    bytes_take(reader, type == VALUE_PEELED_ID ? stack->id_size : 0);
    uint64_t length = type == VALUE_TARGET ? bytes_take_varint(reader) : 0;
    const uint8_t *target = bytes_take(reader, length);
    ref->target = target && length > 0 ? xmemdup(target, length) : NULL;
    reader->failed |= type > VALUE_TARGET || strlen(ref->name) != key->size || stack->table_refs.count > LIMIT_REFS;
}

static void take_log_entry(struct stack *stack, struct byte_reader *reader, const struct buffer *key, uint64_t type)
{
    struct byte_reader key_reader = BYTE_READER(buffer_string(key), key->size);
    struct log_entry entry = {(char *)bytes_take_string(&key_reader)};
    entry.number = ~bytes_take_number(&key_reader, 8);
    if (type != VALUE_DELETION) {
        entry.old = take_id(reader, stack->id_size);
        entry.new = take_id(reader, stack->id_size);
        const uint8_t *rest = reader->at;
        bytes_take(reader, bytes_take_varint(reader)); /* the name */
        bytes_take(reader, bytes_take_varint(reader)); /* the address */
        bytes_take_varint(reader);                     /* the time */
        bytes_take(reader, 2);                         /* its zone */
        bytes_take(reader, bytes_take_varint(reader)); /* the message */
        entry.rest = (struct buffer){(char *)rest, (size_t)(reader->at - rest)};
    }
    reader->failed |= key_reader.failed || stack->logs->count == LIMIT_REFS;
    if (!reader->failed)
        ref_logs_add(stack->logs, &entry);
}

/* `block` is what follows the block's head: its records, their restarts, and the count of those. */
static bool read_records(struct stack *stack, struct byte_reader block, uint64_t kind)
{
    if (block.failed || block.left < 2)
        return false;
    uint64_t trailer = 2 + 3 * bytes_take_number(&BYTE_READER(block.at + block.left - 2, 2), 2);
    block.failed = trailer > block.left;
    block.left -= MIN(trailer, block.left);

    cleanup_buffer struct buffer key = {0};
    while (block.left > 0 && !block.failed) {
        uint64_t shared = bytes_take_varint(&block);
        uint64_t length_and_type = bytes_take_varint(&block);
        const uint8_t *suffix = bytes_take(&block, length_and_type >> 3);
        if (!suffix || shared > key.size || shared + (length_and_type >> 3) > LIMIT_KEY_BYTES ||
            (stack->bytes += shared) > LIMIT_REF_FILE_BYTES)
            return false;
        buffer_truncate(&key, shared);
        buffer_append(&key, suffix, length_and_type >> 3);
        (kind == BLOCK_REFS ? take_ref : take_log_entry)(stack, &block, &key, length_and_type & 7);
    }
    return !block.failed;
}

/* A block's size counts `skipped` bytes before its head, which for the first block are the file's header. */
static bool read_block(struct stack *stack, struct byte_reader *reader, size_t skipped)
{
    uint64_t kind = bytes_take_number(reader, 1);
    if (kind == 0)
        return true; /* padding */
    uint64_t size = bytes_take_number(reader, 3) - BLOCK_HEAD_BYTES - skipped;
    if (kind != BLOCK_LOGS) {
        const uint8_t *data = bytes_take(reader, size);
        return data && (kind != BLOCK_REFS || !stack->refs || read_records(stack, BYTE_READER(data, size), kind));
    }
    if (!stack->logs)
        return bytes_take(reader, reader->left) != NULL;
    cleanup_buffer struct buffer block = {0};
    return size <= LIMIT_BLOCK_BYTES && (stack->bytes += size) <= LIMIT_REF_FILE_BYTES &&
           bytes_inflate(reader, size, &block) && read_records(stack, BYTE_READER(block.data, block.size), kind);
}

static bool read_table(struct stack *stack, const struct buffer *table)
{
    struct byte_reader reader = BYTE_READER(buffer_string(table), table->size);
    const uint8_t *signature = bytes_take(&reader, 4);
    size_t header = bytes_take_number(&reader, 1) == 1 ? header_size(SHA1_ID_BYTES) : header_size(SHA256_ID_BYTES);
    bytes_take(&reader, 3 + 8);
    stack->last_number = MAX(stack->last_number, bytes_take_number(&reader, 8));
    bytes_take(&reader, header - header_size(SHA1_ID_BYTES));
    size_t footer = header + FOOTER_POSITIONS * sizeof(uint64_t) + CHECKSUM_BYTES;
    if (reader.failed || memcmp(signature, "REFT", 4) != 0 || reader.left < footer ||
        memcmp(signature, reader.at + reader.left - footer, header) != 0)
        return false;

    reader.left -= footer;
    for (size_t skipped = header; reader.left > 0; skipped = 0)
        if (!read_block(stack, &reader, skipped))
            return false;
    return !stack->refs || refs_overlay(stack->refs, &stack->table_refs);
}

int reftable_list(const struct git_files *files, struct strv *out)
{
    cleanup_buffer struct buffer text = {0};
    int r = git_files_read(files, REFTABLE_LIST_FILE, (size_t)LIMIT_TABLES * 256, &text);
    size_t count = 0;
    for (char *rest = text.data, *line; r == 0 && (line = strsep(&rest, "\n")) && line[0];) {
        if (!path_is_plain(line) || strchr(line, '/') || ++count > LIMIT_TABLES)
            return -EBADMSG;
        strv_take(out, path_join("reftable", line));
    }
    return r == -ENOENT ? 0 : r;
}

static int read_stack(const struct git_files *files, struct stack *stack)
{
    cleanup_strv struct strv paths = {0};
    int r = reftable_list(files, &paths);
    for (size_t i = 0; r == 0 && i < paths.count; i++) {
        cleanup_buffer struct buffer table = {0};
        r = git_files_read(files, paths.items[i], LIMIT_REF_FILE_BYTES, &table);
        if (r == 0 && ((stack->bytes += table.size) > LIMIT_REF_FILE_BYTES || !read_table(stack, &table)))
            r = -EBADMSG;
    }
    ref_set_free(&stack->table_refs);
    return r;
}

static int compare_keys(const struct log_entry *a, const struct log_entry *b)
{
    return strcmp(a->ref, b->ref) ?: (a->number > b->number) - (a->number < b->number);
}

/* Of two with one key, the one that was read later sorts later. */
static int compare_in_place(const void *left, const void *right)
{
    const struct log_entry *a = *(const struct log_entry *const *)left;
    const struct log_entry *b = *(const struct log_entry *const *)right;
    return compare_keys(a, b) ?: (a > b) - (a < b);
}

/* An entry with no id at all only says that its ref has a log. */
static void settle_logs(const struct ref_logs *read, struct ref_logs *out)
{
    cleanup_free const struct log_entry **sorted = (const struct log_entry **)xcalloc(read->count + 1, sizeof(void *));
    for (size_t i = 0; i < read->count; i++)
        sorted[i] = &read->items[i];
    qsort((void *)sorted, read->count, sizeof(void *), compare_in_place);
    for (size_t i = 0; i < read->count; i++)
        if (sorted[i]->old.size + sorted[i]->new.size > 0 && (!sorted[i + 1] || compare_keys(sorted[i], sorted[i + 1])))
            ref_logs_add(out, sorted[i]);
}

int reftable_read(const struct git_files *files, size_t id_size, struct ref_set *out_refs, struct ref_logs *out_logs)
{
    cleanup_ref_logs struct ref_logs read = {0};
    int r = read_stack(files, &(struct stack){id_size, out_refs, out_logs ? &read : NULL});
    if (r == 0 && out_logs)
        settle_logs(&read, out_logs);
    return r;
}

/* The one block of a kind that a new table has. No key in it is shortened. */
struct block {
    size_t offset; /* of the first record, as restarts count */
    struct buffer records;
    struct buffer restarts;
    size_t count;
};

static void block_free(struct block *block)
{
    buffer_free(&block->records);
    buffer_free(&block->restarts);
}

static void put_key(struct block *block, const char *key, size_t size, unsigned type)
{
    if (block->count++ % RECORDS_PER_RESTART == 0)
        bytes_put_number(&block->restarts, block->offset + block->records.size, 3);
    bytes_put_varint(&block->records, 0);
    bytes_put_varint(&block->records, size << 3 | type);
    buffer_append(&block->records, key, size);
}

static void put_ref(struct block *block, const struct ref *ref, uint64_t number_in_table)
{
    put_key(block, ref->name, strlen(ref->name), ref->target ? VALUE_TARGET : ref->id.size ? VALUE_ID : VALUE_DELETION);
    bytes_put_varint(&block->records, number_in_table);
    buffer_append(&block->records, ref->id.bytes, ref->id.size);
    if (ref->target) {
        bytes_put_varint(&block->records, strlen(ref->target));
        buffer_append_string(&block->records, ref->target);
    }
}

/* Without `entry`, the record deletes the one of that number. */
static void put_log_entry(struct block *block, size_t id_size, const char *ref, uint64_t number,
                          const struct log_entry *entry)
{
    cleanup_buffer struct buffer key = {0};
    buffer_append(&key, ref, strlen(ref) + 1);
    bytes_put_number(&key, ~number, 8);
    put_key(block, key.data, key.size, entry ? VALUE_ID : VALUE_DELETION);
    if (!entry)
        return;
    buffer_append(&block->records, entry->old.bytes, id_size);
    buffer_append(&block->records, entry->new.bytes, id_size);
    buffer_append(&block->records, entry->rest.data, entry->rest.size);
}

static bool log_entry_same(const struct log_entry *a, const struct log_entry *b)
{
    return id_equal(&a->old, &b->old) && id_equal(&a->new, &b->new) && buffer_equal(&a->rest, &b->rest);
}

/* Keeps what both logs begin with. The newest entry goes first. Returns how many numbers it took, from `first` on. */
static uint64_t put_log(struct block *block, size_t id_size, const char *ref, struct ref_logs present,
                        struct ref_logs wanted, uint64_t first)
{
    size_t kept = 0;
    while (kept < MIN(present.count, wanted.count) && log_entry_same(&present.items[kept], &wanted.items[kept]))
        kept++;
    for (size_t i = wanted.count; i-- > kept;)
        put_log_entry(block, id_size, ref, first + i - kept, &wanted.items[i]);
    for (size_t i = present.count; i-- > kept;)
        put_log_entry(block, id_size, ref, present.items[i].number, NULL);
    return wanted.count - kept;
}

static bool put_block(struct buffer *table, struct block *block, int kind)
{
    if (block->count == 0)
        return true;
    size_t restarts = block->restarts.size / 3;
    buffer_append(&block->records, block->restarts.data, block->restarts.size);
    bytes_put_number(&block->records, restarts, 2);
    buffer_append_byte(table, (char)kind);
    bytes_put_number(table, block->offset + block->records.size, 3);
    if (kind == BLOCK_LOGS)
        bytes_deflate(&block->records, table);
    else
        buffer_append(table, block->records.data, block->records.size);
    return block->offset + block->records.size <= LIMIT_BLOCK_BYTES && restarts <= UINT16_MAX;
}

/* A block size of 0 says that blocks are not padded. */
static void put_header(struct buffer *table, size_t id_size, uint64_t first, uint64_t last)
{
    buffer_append_string(table, "REFT");
    bytes_put_number(table, id_size == SHA1_ID_BYTES ? 1 : 2, 1);
    bytes_put_number(table, 0, 3);
    bytes_put_number(table, first, 8);
    bytes_put_number(table, last, 8);
    buffer_append_string(table, id_size == SHA1_ID_BYTES ? "" : "s256");
}

static void put_footer(struct buffer *table, size_t id_size, uint64_t logs_at)
{
    cleanup_buffer struct buffer footer = {0};
    buffer_append(&footer, table->data, header_size(id_size));
    const uint64_t positions[FOOTER_POSITIONS] = {[3] = logs_at};
    for (size_t i = 0; i < FOOTER_POSITIONS; i++)
        bytes_put_number(&footer, positions[i], 8);
    bytes_put_number(&footer, crc32(0, (const Bytef *)footer.data, (uInt)footer.size), CHECKSUM_BYTES);
    buffer_append(table, footer.data, footer.size);
}

static int add_to_stack(const struct git_files *files, uint64_t first, uint64_t last, struct buffer *table,
                        struct git_writes *out)
{
    cleanup_strv struct strv paths = {0};
    int r = reftable_list(files, &paths);
    strv_take(&paths, xasprintf("reftable/0x%012" PRIx64 "-0x%012" PRIx64 "-%08x.ref", first, last, arc4random()));
    struct buffer list = {0};
    STRV_EACH (path, &paths)
        buffer_printf(&list, "%s\n", path_name(path));
    git_writes_add(out, paths.items[paths.count - 1], table);
    git_writes_add(out, REFTABLE_LIST_FILE, &list);
    return r;
}

int reftable_write(const struct git_files *files, size_t id_size, const struct ref_edits *edits, struct git_writes *out)
{
    cleanup_ref_logs struct ref_logs read = {0};
    cleanup_ref_logs struct ref_logs present = {0};
    struct stack stack = {id_size, .logs = &read};
    int r = read_stack(files, &stack);
    if (r < 0)
        return r;
    settle_logs(&read, &present);

    size_t first_offset = header_size(id_size) + BLOCK_HEAD_BYTES;
    CLEANUP(block_free) struct block refs = {first_offset};
    CLEANUP(block_free) struct block logs = {edits->refs.count > 0 ? BLOCK_HEAD_BYTES : first_offset};
    uint64_t first = stack.last_number + 1;
    uint64_t numbers = 1;
    STRV_EACH (name, &edits->logged)
        numbers = MAX(numbers,
                      put_log(&logs, id_size, name, ref_log_of(&present, name), ref_log_of(&edits->logs, name), first));
    for (size_t i = 0; i < edits->refs.count; i++)
        put_ref(&refs, &edits->refs.items[i], numbers - 1);
    if (refs.count + logs.count == 0)
        return 0;

    cleanup_buffer struct buffer table = {0};
    put_header(&table, id_size, first, first + numbers - 1);
    bool fits = put_block(&table, &refs, BLOCK_REFS);
    uint64_t logs_at = refs.count > 0 && logs.count > 0 ? table.size : 0;
    if (!fits || !put_block(&table, &logs, BLOCK_LOGS))
        return -EFBIG;
    put_footer(&table, id_size, logs_at);
    return add_to_stack(files, first, first + numbers - 1, &table, out);
}
