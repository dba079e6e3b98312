#include "backends/stage/live/versions.h"

#include <assert.h>

#include "protocol/base/alloc.h"

/* A search opens every file of a project. It gets half the room, for small files, so that it crowds nothing out. */
#define FLOOD_FILES 256
#define FLOOD_FILE_BYTES (256L * 1024)

static struct noted_version *latest(const struct note *note)
{
    return note->version_count > 0 ? &note->versions[note->version_count - 1] : NULL;
}

static void drop_text(struct notes *notes, struct host_version *version)
{
    notes->text_bytes -= (int64_t)version->text.size;
    buffer_free(&version->text);
    version->has_text = false;
}

static void remove_version(struct notes *notes, struct note *note, size_t index)
{
    assert(note->versions && index < note->version_count);
    drop_text(notes, &note->versions[index].version);
    note->version_count--;
    memmove(note->versions + index, note->versions + index + 1,
            (note->version_count - index) * sizeof(*note->versions));
}

/* At the limit the oldest version is kept: a write that has every edit since the oldest usually has those since the
 * later ones too. */
static struct noted_version *add_version(struct notes *notes, struct note *note, const struct node *node)
{
    if (note->version_count == LIMIT_NOTE_VERSIONS)
        remove_version(notes, note, 1);
    note->versions = xreallocarray(note->versions, note->version_count + 1, sizeof(*note->versions));
    struct noted_version *added = &note->versions[note->version_count++];
    *added = (struct noted_version){.version.node = *node, .opened_us = boottime_us()};
    return added;
}

static void keep_text(struct notes *notes, struct host_version *version, const struct buffer *text)
{
    drop_text(notes, version);
    buffer_append(&version->text, buffer_string(text), text->size);
    version->has_text = true;
    notes->text_bytes += (int64_t)text->size;
}

static bool has_room(const struct notes *notes, int64_t size)
{
    if (notes->opened.count < FLOOD_FILES)
        return size <= LIMIT_MERGE_BYTES && notes->text_bytes + size <= LIMIT_VERSION_TEXT_BYTES;
    return size <= FLOOD_FILE_BYTES && notes->text_bytes + size <= LIMIT_VERSION_TEXT_BYTES / 2;
}

static void read_version(struct notes *notes, struct cursor *host, const char *path, struct host_version *version)
{
    struct node node = version->node;
    node.flags |= tree_node_flags(&(struct tree){.role = notes->role}, path, &node);
    bool is_index = node.flags & NODE_GIT_INDEX;
    bool keeps = has_room(notes, node.size);
    if (!is_index && !keeps)
        return;

    cleanup_buffer struct buffer content = {0};
    cleanup_fd int fd = cursor_open(host, path, &node, false);
    struct node after;
    if (fd < 0 || (keeps ? node_read(fd, &node, LIMIT_MERGE_BYTES, &content) : node_digest(fd, &node)) < 0 ||
        node_stat(fd, "", &after) < 0 || !node_same_version(&node, &after))
        return;
    if (keeps)
        node_digest_content(&node, &content);
    version->node = node;
    if (keeps && (is_index || content_is_text(&content)))
        keep_text(notes, version, &content);
}

static struct noted_version *find_version(const struct note *note, const struct node *node)
{
    for (size_t i = note->version_count; i-- > 0;)
        if (node_same_version(&note->versions[i].version.node, node))
            return &note->versions[i];
    return NULL;
}

/* Something older than the host's present file was opened: the latest that is known, if any is. */
static struct noted_version *open_earlier(struct notes *notes, struct note *note)
{
    size_t count = note->version_count;
    if (count > 0 && note->versions[count - 1].retired_us == 0)
        return &note->versions[count - 1];
    return add_version(notes, note, &(struct node){0});
}

static void mark_read(struct noted_version *read, int64_t reader_began_us)
{
    read->reader_began_us = read->version.was_read ? MIN(read->reader_began_us, reader_began_us) : reader_began_us;
    read->version.was_read = true;
}

static void mark_opened(struct note *note, struct noted_version *opened)
{
    if (opened)
        opened->opened_us = boottime_us();
    if (opened && note->flags & NOTE_READ)
        mark_read(opened, note->reader_began_us);
    note->flags &= ~(NOTE_OPENED | NOTE_READ);
}

/* Both answers take the directories above the path into account. */
static bool is_behind(const struct notes *notes, const char *path, int64_t *ret_shown_us)
{
    const struct note *own = notes_find(notes, path);
    bool behind = own && own->flags & NOTE_BEHIND;
    *ret_shown_us = own ? own->shown_us : 0;
    cleanup_free char *above = xstrdup(path);
    for (size_t length; (length = path_parent_length(above)) > 0;) {
        above[length] = '\0';
        const struct note *note = notes_find(notes, above);
        behind |= note && note->flags & NOTE_BEHIND_BENEATH;
        *ret_shown_us = MAX(*ret_shown_us, note ? note->shown_beneath_us : 0);
    }
    return behind;
}

static bool view_is_older(const struct notes *notes, const struct note *note, const struct node *present)
{
    int64_t shown_us;
    if (!is_behind(notes, note->path, &shown_us))
        return false;
    struct node shown = node_at(notes->view_fd, note->path);
    return S_ISREG(shown.mode) && !node_same_version(&shown, present);
}

static void look_at(struct notes *notes, struct cursor *host, struct note *note)
{
    struct node present = {0};
    (void)cursor_stat(host, note->path, &present);
    if (view_is_older(notes, note, &present)) {
        mark_opened(note, open_earlier(notes, note));
        return;
    }
    if (!S_ISREG(present.mode)) {
        mark_opened(note, NULL);
        return;
    }

    struct noted_version *opened = find_version(note, &present) ?: add_version(notes, note, &present);
    opened->retired_us = 0;
    if (!(opened->version.node.flags & NODE_DIGEST))
        read_version(notes, host, note->path, &opened->version);
    mark_opened(note, opened);
}

size_t versions_look_at_opened(struct notes *notes, size_t most)
{
    cleanup_cursor struct cursor host = CURSOR_AT(notes->host_fd);
    size_t done = 0;
    for (; done < most && notes->opened.count > 0; done++) {
        struct note *note = notes->opened.items[--notes->opened.count];
        if (note->flags & NOTE_OPENED)
            look_at(notes, &host, note);
    }
    return done;
}

void versions_note_read(const struct notes *notes, struct note *note)
{
    struct noted_version *last_opened = latest(note);
    for (size_t i = 0; i < note->version_count; i++)
        if (note->versions[i].opened_us > last_opened->opened_us)
            last_opened = &note->versions[i];
    if (last_opened)
        mark_read(last_opened, notes->newest_run_us);
}

void versions_note_host_change(struct notes *notes, struct note *note)
{
    if (note->flags & NOTE_OPENED) {
        mark_opened(note, open_earlier(notes, note));
        return;
    }

    /* The open came before this change, so if the keeper found the host's present file, it looked too late. */
    struct noted_version *last = latest(note);
    struct node present;
    if (!last || last->retired_us != 0 || !(last->version.node.flags & NODE_RACY) ||
        stat_beneath(notes->host_fd, note->path, &present) < 0 || !node_same_version(&last->version.node, &present))
        return;
    remove_version(notes, note, note->version_count - 1);
    (void)open_earlier(notes, note);
}

void versions_note_shown(struct notes *notes, const char *path, const struct node *present)
{
    struct note *note = notes_get(notes, path);
    if (!note)
        return;
    note->shown_us = boottime_us();
    for (size_t i = 0; i < note->version_count; i++)
        if (note->versions[i].retired_us == 0 && !node_same_version(&note->versions[i].version.node, present))
            note->versions[i].retired_us = note->shown_us;
}

void versions_note_rebased(struct notes *notes, const char *path, const struct node *base, const struct buffer *text)
{
    struct note *note = notes_get(notes, path);
    if (!note)
        return;
    struct noted_version *former = find_version(note, base) ?: add_version(notes, note, base);
    former->version.node = *base;
    former->opened_us = former->retired_us = note->shown_us = boottime_us();
    if (text)
        keep_text(notes, &former->version, text);
}

void versions_note_applied(struct notes *notes, const char *path)
{
    struct note *note = notes_find(notes, path);
    for (size_t i = note ? note->version_count : 0; i-- > 0;)
        if (note->versions[i].retired_us == 0)
            remove_version(notes, note, i);
}

void versions_forget(struct notes *notes, struct note *note, int64_t oldest_us, bool drops_text)
{
    for (size_t i = note->version_count; i-- > 0;) {
        struct noted_version *noted = &note->versions[i];
        if (noted->opened_us < oldest_us || (noted->retired_us != 0 && noted->retired_us < oldest_us)) {
            remove_version(notes, note, i);
        } else if (drops_text && noted->retired_us == 0 && noted->version.has_text) {
            drop_text(notes, &noted->version);
            noted->version.node.flags &= ~(uint32_t)NODE_DIGEST;
        }
    }
}

bool versions_have_bearing(const struct notes *notes, const char *path)
{
    int64_t shown_us;
    return is_behind(notes, path, &shown_us) || shown_us > 0;
}

static void describe_version(struct exposure *exposure, const struct host_version *version, const struct node *present)
{
    struct host_version *copy = &exposure->versions[exposure->count++];
    *copy = *version;
    copy->text = (struct buffer){0};
    buffer_append(&copy->text, buffer_string(&version->text), version->text.size);
    copy->is_present = node_same_version(&version->node, present);
}

void versions_describe(struct notes *notes, const char *path, const struct writers *writers, struct exposure *ret)
{
    cleanup_cursor struct cursor host = CURSOR_AT(notes->host_fd);
    struct note *note = notes_find(notes, path) ?: &(struct note){0};
    if (note->flags & NOTE_OPENED)
        look_at(notes, &host, note);
    struct node present = {0};
    (void)cursor_stat(&host, path, &present);

    /* A write that is in doubt taints those that are made on top of it. */
    int64_t began_us = note->doubted_us ? MIN(note->doubted_us, writers->began_us) : writers->began_us;
    int64_t shown_us;
    *ret = (struct exposure){
        .path = xstrdup(path),
        .versions = xcalloc(note->version_count + 1, sizeof(*ret->versions)),
        .is_behind = is_behind(notes, path, &shown_us),
        .was_written_first = note->flags & NOTE_WRITTEN_FIRST,
        .was_in_doubt = note->doubted_us != 0,
        .is_in_doubt = note->doubted_us != 0,
    };
    ret->changed_under_writer = shown_us > began_us;
    ret->overrides_times = ret->is_behind && !writers->may_be_unnoticed;

    bool is_read_by_writer = false;
    if (writers->may_be_unnoticed && ret->changed_under_writer)
        describe_version(ret, &(struct host_version){0}, &present);
    for (const struct noted_version *noted = note->versions; noted < note->versions + note->version_count; noted++) {
        bool is_shown = noted->retired_us == 0 && (ret->is_behind || node_same_version(&noted->version.node, &present));
        if (!is_shown && (noted->opened_us <= began_us || (noted->retired_us ?: shown_us) <= began_us))
            continue;
        describe_version(ret, &noted->version, &present);
        is_read_by_writer |= noted->version.was_read && noted->reader_began_us <= began_us;
    }
    /* Events name no process, so where later runs may have done all the reading, the writer may have done none. */
    for (size_t i = 0; !is_read_by_writer && i < ret->count; i++)
        ret->versions[i].was_read &= (ret->versions[i].node.flags & NODE_GIT_INDEX) != 0;
}
