#include "backends/stage/live/notes.h"

#include "backends/stage/live/search_tree.h"
#include "backends/stage/live/versions.h"
#include "protocol/base/alloc.h"

void host_changes_add(struct host_changes *changes, const char *path, unsigned flags)
{
    ARRAY_APPEND(changes, (struct host_change){xstrdup(path), flags});
}

void host_changes_move(struct host_changes *changes, struct host_changes *from)
{
    for (size_t i = 0; i < from->count; i++)
        host_changes_add(changes, from->items[i].path, from->items[i].flags);
    host_changes_free(from);
}

void host_changes_sort(struct host_changes *changes)
{
    path_table_sort(changes->items, changes->count, sizeof(*changes->items));
    size_t kept = 0;
    for (size_t i = 0; i < changes->count; i++) {
        if (kept == 0 || strcmp(changes->items[kept - 1].path, changes->items[i].path) != 0) {
            changes->items[kept++] = changes->items[i];
            continue;
        }
        changes->items[kept - 1].flags |= changes->items[i].flags;
        free(changes->items[i].path);
    }
    changes->count = kept;
}

void host_changes_free(struct host_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        free(changes->items[i].path);
    free(changes->items);
    *changes = (struct host_changes){0};
}

struct note *notes_find(const struct notes *notes, const char *path)
{
    struct note **found = tfind((const void *)&path, &notes->table, path_table_compare);
    return found ? *found : NULL;
}

struct note *notes_get(struct notes *notes, const char *path)
{
    struct note *note = notes_find(notes, path);
    if (note || notes->count == LIMIT_NOTES)
        return note;
    note = xmalloc(sizeof(*note));
    *note = (struct note){.path = xstrdup(path)};
    if (!tsearch(note, &notes->table, path_table_compare))
        out_of_memory();
    notes->count++;
    return note;
}

static void list_free(struct note_list *list)
{
    free((void *)list->items);
    *list = (struct note_list){0};
}

static void note_host_event(struct notes *notes, struct note *note, unsigned flags)
{
    if (!(note->flags & NOTE_BEHIND)) {
        note->flags |= note->flags & NOTE_WRITTEN ? NOTE_WRITTEN_FIRST : 0;
        versions_note_host_change(notes, note);
    }
    if (!(note->flags & NOTES_OF_THE_HOST))
        ARRAY_APPEND(&notes->changed, note);
    bool replaces_directory = flags & NOTE_CHANGED_BENEATH && flags & NOTE_RENAMED;
    note->flags |= flags | NOTE_BEHIND | (replaces_directory ? NOTE_BEHIND_BENEATH : 0);
}

bool notes_add_event(struct notes *notes, const char *path, unsigned flags)
{
    struct note *note = notes_get(notes, path);
    if (!note)
        return false;
    if (flags & NOTES_OF_THE_HOST) {
        note_host_event(notes, note, flags);
        return true;
    }

    if (flags & NOTES_OF_WRITES && !(note->flags & NOTES_OF_WRITES))
        ARRAY_APPEND(&notes->written, note);
    if (flags & NOTE_OPENED && !(note->flags & NOTE_OPENED))
        ARRAY_APPEND(&notes->opened, note);
    if (flags & NOTE_OPENED)
        notes->last_opened_us = boottime_us();
    if (flags & NOTE_READ && !(note->flags & NOTE_READ))
        note->reader_began_us = notes->newest_run_us;
    if (flags & NOTE_READ && !(note->flags & NOTE_OPENED))
        versions_note_read(notes, note);
    else
        note->flags |= flags;
    return true;
}

void notes_take_writes(struct notes *notes, struct scan_scope *out, struct strv *out_closed)
{
    for (size_t i = 0; i < notes->written.count; i++) {
        struct note *note = notes->written.items[i];
        strv_add(note->flags & NOTE_WRITTEN_BENEATH ? &out->subtrees : &out->paths, note->path);
        if (note->flags & NOTE_CLOSED)
            strv_add(out_closed, note->path);
        note->flags &= ~NOTES_OF_WRITES;
    }
    list_free(&notes->written);
    strv_sort_unique(&out->paths);
    strv_sort_unique(&out->subtrees);
}

void notes_take_changes(struct notes *notes, struct host_changes *out)
{
    for (size_t i = 0; i < notes->changed.count; i++) {
        struct note *note = notes->changed.items[i];
        host_changes_add(out, note->path, note->flags & NOTES_OF_THE_HOST);
        note->flags &= ~NOTES_OF_THE_HOST;
    }
    list_free(&notes->changed);
}

static void collect(const void *node, VISIT order, void *list)
{
    if (order == postorder || order == leaf)
        ARRAY_APPEND((struct note_list *)list, *(struct note *const *)node);
}

static void note_free(void *pointer)
{
    struct note *note = pointer;
    for (size_t i = 0; i < note->version_count; i++)
        buffer_free(&note->versions[i].version.text);
    free(note->versions);
    free(note->path);
    free(note);
}

void notes_forget(struct notes *notes, int64_t oldest_us)
{
    /* A note that is no longer waiting to be looked at may still be on this list. */
    list_free(&notes->opened);
    CLEANUP(list_free) struct note_list all = {0};
    twalk_r(notes->table, collect, &all);
    bool is_full = notes->text_bytes > LIMIT_VERSION_TEXT_BYTES / 8 * 7;

    for (size_t i = 0; i < all.count; i++) {
        struct note *note = all.items[i];
        if (note->flags & NOTE_OPENED && notes->last_opened_us < oldest_us)
            note->flags &= ~(NOTE_OPENED | NOTE_READ);
        if (note->flags & NOTE_OPENED)
            ARRAY_APPEND(&notes->opened, note);
        if (note->doubted_us == 0)
            versions_forget(notes, note, oldest_us, is_full);
        if (note->flags || note->doubted_us || note->version_count > 0 ||
            MAX(note->shown_us, note->shown_beneath_us) >= oldest_us)
            continue;
        tdelete(note, &notes->table, path_table_compare);
        note_free(note);
        notes->count--;
    }
}

void notes_free(struct notes *notes)
{
    tdestroy(TAKE_PTR(notes->table), note_free);
    list_free(&notes->written);
    list_free(&notes->changed);
    list_free(&notes->opened);
}
