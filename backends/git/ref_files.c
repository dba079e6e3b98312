/* Refs as files: one for each, in front of "packed-refs", with a log each beneath "logs". */
#include <limits.h>

#include "backends/git/paths.h"
#include "backends/git/refs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define SYMBOLIC_PREFIX "ref:"
#define SPACES " \t\r\n"

/* A missing file is an empty one. */
static int read_text(const struct git_files *files, const char *path, struct buffer *out)
{
    int r = git_files_read(files, path, LIMIT_REF_FILE_BYTES, out);
    return r == -ENOENT ? 0 : r == 0 && strlen(buffer_string(out)) != out->size ? -EBADMSG : r;
}

int refs_read_packed(const struct git_files *files, size_t id_size, struct ref_set *out)
{
    cleanup_buffer struct buffer text = {0};
    cleanup_ref_set struct ref_set packed = {0};
    int r = read_text(files, PACKED_REFS_FILE, &text);
    for (char *rest = text.data, *line; r == 0 && (line = strsep(&rest, "\n"));) {
        struct object_id id;
        if (!line[0] || line[0] == '#' || line[0] == '^')
            continue;
        if (!id_from_hex(line, id_size, &id) || line[2 * id_size] != ' ')
            return -EBADMSG;
        /* A name may become a path. */
        if (!string_starts_with(line + 2 * id_size + 1, "refs/") || !path_is_plain(line + 2 * id_size + 1))
            return -EBADMSG;
        ARRAY_APPEND(&packed, (struct ref){xstrdup(line + 2 * id_size + 1), id});
    }
    return r < 0 || refs_overlay(out, &packed) ? r : -EBADMSG;
}

/* A file that git would not understand hides a packed ref all the same. */
static int read_loose(const struct git_files *files, size_t id_size, const char *name, struct ref_set *out)
{
    cleanup_buffer struct buffer text = {0};
    int r = git_files_read(files, name, PATH_MAX, &text);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    const char *value = buffer_string(&text);
    struct ref *ref = ARRAY_APPEND(out, (struct ref){xstrdup(name)});
    if (string_starts_with(value, SYMBOLIC_PREFIX)) {
        value += strlen(SYMBOLIC_PREFIX);
        value += strspn(value, SPACES);
        ref->target = xmemdup(value, strcspn(value, SPACES));
    } else if (id_from_hex(value, id_size, &ref->id) && !strchr(SPACES, value[2 * id_size])) {
        ref->id = (struct object_id){0};
    }
    return 0;
}

/* The loose ones first, as git does: packing writes the one file before it removes the others. */
int ref_files_read(const struct git_files *files, size_t id_size, struct ref_set *out)
{
    cleanup_strv struct strv names = {0};
    cleanup_ref_set struct ref_set loose = {0};
    strv_add(&names, HEAD_REF);
    files->list(files, "refs", &names);
    strv_sort_unique(&names);
    int r = 0;
    for (size_t i = 0; r == 0 && i < names.count; i++)
        r = git_is_lock(names.items[i]) ? 0 : read_loose(files, id_size, names.items[i], &loose);
    if (r == 0)
        r = refs_read_packed(files, id_size, out);
    return r < 0 || refs_overlay(out, &loose) ? r : -EBADMSG;
}

/* Git passes over a line that it cannot read. */
int ref_files_read_logs(const struct git_files *files, size_t id_size, const struct strv *names, struct ref_logs *out)
{
    size_t field = 2 * id_size + 1;
    STRV_EACH (name, names) {
        cleanup_free char *path = path_join("logs", name);
        cleanup_buffer struct buffer text = {0};
        int r = git_files_read(files, path, LIMIT_REF_FILE_BYTES, &text);
        if (r < 0 && r != -ENOENT)
            return r;
        for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
            struct log_entry entry = {name, out->count};
            if (strlen(line) <= 2 * field || !id_from_hex(line, id_size, &entry.old) ||
                !id_from_hex(line + field, id_size, &entry.new))
                continue;
            entry.rest = (struct buffer){line + 2 * field, strlen(line + 2 * field)};
            ref_logs_add(out, &entry);
        }
        if (out->count > LIMIT_REFS)
            return -EFBIG;
    }
    return 0;
}

static void put_id(struct buffer *out, const struct object_id *id, size_t id_size, char end)
{
    struct object_id spelled = *id;
    spelled.size = (uint8_t)id_size;
    buffer_printf(out, "%s%c", id_to_hex(&spelled).text, end);
}

static int remove_packed(const struct git_files *files, size_t id_size, const struct ref_set *edited,
                         struct git_writes *out)
{
    cleanup_buffer struct buffer text = {0};
    cleanup_buffer struct buffer kept = {0};
    int r = read_text(files, PACKED_REFS_FILE, &text);
    bool removes = false;
    bool has_removed = false;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && line[0];) {
        const struct ref *edit = strlen(line) > 2 * id_size ? refs_find(edited, line + 2 * id_size + 1) : NULL;
        /* What a tag leads to is on the line after it. */
        removes = line[0] == '^' ? removes : edit && ref_same(edit, NULL);
        has_removed |= removes;
        if (!removes)
            buffer_printf(&kept, "%s\n", line);
    }
    if (r == 0 && has_removed)
        git_writes_add(out, PACKED_REFS_FILE, &kept);
    return r;
}

int ref_files_write(const struct git_files *files, size_t id_size, const struct ref_edits *edits,
                    struct git_writes *out)
{
    for (size_t i = 0; i < edits->refs.count; i++) {
        const struct ref *ref = &edits->refs.items[i];
        struct buffer text = {0};
        if (ref->target)
            buffer_printf(&text, SYMBOLIC_PREFIX " %s\n", ref->target);
        else if (ref->id.size > 0)
            put_id(&text, &ref->id, id_size, '\n');
        git_writes_add(out, ref->name, text.size > 0 ? &text : NULL);
    }
    STRV_EACH (name, &edits->logged) {
        const struct ref_logs log = ref_log_of(&edits->logs, name);
        cleanup_free char *path = path_join("logs", name);
        struct buffer text = {0};
        for (size_t i = 0; i < log.count; i++) {
            put_id(&text, &log.items[i].old, id_size, ' ');
            put_id(&text, &log.items[i].new, id_size, ' ');
            buffer_printf(&text, "%s\n", buffer_string(&log.items[i].rest));
        }
        git_writes_add(out, path, text.size > 0 ? &text : NULL);
    }
    return remove_packed(files, id_size, &edits->refs, out);
}
