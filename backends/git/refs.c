#include "backends/git/refs.h"

#include <git2.h>
#include <inttypes.h>

#include "backends/git/bytes.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_SYMBOLIC_DEPTH 5 /* as in git */

static void ref_free(struct ref *ref)
{
    free(ref->name);
    free(ref->target);
}

int refs_read(const struct git_files *files, struct git_format format, struct ref_set *out)
{
    int r = format.is_reftable ? reftable_read(files, format.id_size, out, NULL)
                               : ref_files_read(files, format.id_size, out);
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++) {
        if (r < 0 || ref_same(&out->items[i], NULL))
            ref_free(&out->items[i]);
        else
            out->items[kept++] = out->items[i];
    }
    out->count = kept;
    return r;
}

int ref_logs_read(const struct git_files *files, struct git_format format, const struct strv *names,
                  struct ref_logs *out)
{
    int r = format.is_reftable ? reftable_read(files, format.id_size, NULL, out)
                               : ref_files_read_logs(files, format.id_size, names, out);
    if (r < 0)
        ref_logs_free(out);
    return r;
}

int refs_write(const struct git_files *files, struct git_format format, const struct ref_edits *edits,
               struct git_writes *out)
{
    return (format.is_reftable ? reftable_write : ref_files_write)(files, format.id_size, edits, out);
}

static void put_counted(struct buffer *out, const char *text)
{
    bytes_put_varint(out, strlen(text));
    buffer_append_string(out, text);
}

void ref_log_spell(struct git_format format, const char *name, const char *email, int64_t time, const char *message,
                   struct buffer *out)
{
    if (!format.is_reftable) {
        buffer_printf(out, "%s <%s> %" PRId64 " +0000\t%s", name, email, time, message);
        return;
    }
    cleanup_free char *line = xasprintf("%s\n", message);
    put_counted(out, name);
    put_counted(out, email);
    bytes_put_varint(out, (uint64_t)time);
    bytes_put_number(out, 0, 2);
    put_counted(out, line);
}

const struct ref *refs_find(const struct ref_set *refs, const char *name)
{
    return path_table_find(refs->items, refs->count, sizeof(*refs->items), name);
}

void refs_put(struct ref_set *refs, const struct ref *ref)
{
    struct ref copy = {xstrdup(ref->name), ref->id, xstrdup_or_null(ref->target)};
    struct ref *place = (struct ref *)refs_find(refs, copy.name);
    if (place) {
        ref_free(place);
    } else {
        place = ARRAY_APPEND(refs, copy);
        for (; place > refs->items && strcmp(place[-1].name, copy.name) > 0; place--)
            *place = place[-1];
    }
    *place = copy;
}

bool refs_overlay(struct ref_set *refs, struct ref_set *newer)
{
    bool is_unique = true;
    path_table_sort(newer->items, newer->count, sizeof(*newer->items));
    for (size_t i = 1; i < newer->count; i++)
        is_unique &= strcmp(newer->items[i - 1].name, newer->items[i].name) != 0;

    const struct ref_set older = *refs;
    *refs = (struct ref_set){0};
    for (size_t o = 0, n = 0; o < older.count || n < newer->count;) {
        int order = o == older.count ? 1 : n == newer->count ? -1 : strcmp(older.items[o].name, newer->items[n].name);
        if (order == 0)
            ref_free(&older.items[o++]);
        ARRAY_APPEND(refs, order < 0 ? older.items[o++] : newer->items[n++]);
    }
    free(older.items);
    newer->count = 0;
    return is_unique && refs->count <= LIMIT_REFS;
}

bool ref_same(const struct ref *a, const struct ref *b)
{
    static const struct ref none;
    a = a ?: &none;
    b = b ?: &none;
    return id_equal(&a->id, &b->id) && string_equal(a->target, b->target);
}

struct object_id refs_resolve(const struct ref_set *refs, const struct ref *ref, const char **name)
{
    for (int depth = 0; ref && ref->target && depth < LIMIT_SYMBOLIC_DEPTH; depth++) {
        *name = ref->target;
        ref = refs_find(refs, ref->target);
    }
    return ref ? ref->id : (struct object_id){0};
}

bool ref_name_is_valid(const char *name)
{
    int is_valid = 0;
    return git_reference_name_is_valid(&is_valid, name) == 0 && is_valid && !strchr(name, '\x7f');
}

/* The position of the first item whose name is not less. Each item begins with its name. */
static size_t seek(const void *items, size_t count, size_t size, const char *name)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(*(char *const *)((const char *)items + middle * size), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct ref *refs_find_in_the_way(const struct ref_set *refs, const char *name)
{
    cleanup_free char *other = xasprintf("%s/", name);
    size_t at = seek(refs->items, refs->count, sizeof(*refs->items), other);
    const struct ref *found =
        at < refs->count && string_starts_with(refs->items[at].name, other) ? &refs->items[at] : NULL;
    for (other[strlen(name)] = '\0'; !found && other[0];) {
        other[path_parent_length(other)] = '\0';
        found = refs_find(refs, other);
    }
    return found;
}

struct ref_logs ref_log_of(const struct ref_logs *logs, const char *ref)
{
    size_t first = seek(logs->items, logs->count, sizeof(*logs->items), ref);
    size_t end = first;
    while (end < logs->count && string_equal(logs->items[end].ref, ref))
        end++;
    return (struct ref_logs){end > first ? logs->items + first : NULL, end - first};
}

struct log_entry *ref_logs_add(struct ref_logs *logs, const struct log_entry *entry)
{
    struct log_entry copy = {xstrdup(entry->ref), entry->number, entry->old, entry->new};
    buffer_append(&copy.rest, buffer_string(&entry->rest), entry->rest.size);
    return ARRAY_APPEND(logs, copy);
}

void ref_set_free(struct ref_set *refs)
{
    for (size_t i = 0; i < refs->count; i++)
        ref_free(&refs->items[i]);
    free(refs->items);
    *refs = (struct ref_set){0};
}

void ref_logs_free(struct ref_logs *logs)
{
    for (size_t i = 0; i < logs->count; i++) {
        free(logs->items[i].ref);
        buffer_free(&logs->items[i].rest);
    }
    free(logs->items);
    *logs = (struct ref_logs){0};
}

void ref_edits_free(struct ref_edits *edits)
{
    ref_set_free(&edits->refs);
    strv_free(&edits->logged);
    ref_logs_free(&edits->logs);
}
