#include "protocol/wire/view.h"

#include <assert.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

const char *const view_reason_texts[REASON_COUNT] = {
    [REASON_SYSTEM] = "it is in a system directory, which is read-only",
    [REASON_RESOLVER] = "it configures the host's resolver, and is read-only",
    [REASON_KERNEL] = "the sandbox has its own directory there, and does not see the host's",
    [REASON_TEMPORARY] = "the sandbox has its own directory there, and does not see the host's",
    [REASON_HOME] = "it is not among the visible entries of the home directory; see filesystem.read",
    [REASON_EMPTY_HOME] = "it is not among the visible entries of the home directory; see filesystem.read",
    [REASON_NOT_SHOWN] = "it is not among the visible entries of the home directory; see filesystem.read",
    [REASON_SETTINGS] = "it is in the home directory, where writes never reach the host",
    [REASON_CACHE] = "it is a cache, and writes there never reach the host",
    [REASON_TOOL] = "it belongs to one of the caller's tools, and writes there never reach the host",
    [REASON_LINKED] = "a link among the home's settings leads to it, and writes there never reach the host",
    [REASON_NAMED] = "a variable of the command's names it, and writes there never reach the host",
    [REASON_GIT_IDENTITY] = "it is git's configuration, and writes there never reach the host",
    [REASON_GIT_OBJECTS] = "it holds git objects that the source borrows, and writes there never reach the host",
    [REASON_SSH] = "it is ssh's configuration or a public key, which is read-only",
    [REASON_DEVICE] = "it is in filesystem.devices",
    [REASON_DRIVER] = "it describes a device of filesystem.devices, and is read-only",
    [REASON_LINK] = "it is a link on the way to a path that is shown",
    [REASON_READ] = "it is in filesystem.read, which is read-only",
    [REASON_WRITE] = "it is in filesystem.write",
    [REASON_PIN] = "it is in filesystem.write",
    [REASON_HIDE] = "it is in filesystem.hide",
    [REASON_DAEMON] = "it belongs to the daemon",
    [REASON_SYSTEM_SECRET] = "it is a system file that not everybody may read",
    [REASON_STORE] = "it holds credentials; naming it in filesystem.read would show it",
    [REASON_SECRET] = "its name or its content marks it as a secret; naming it in filesystem.read would show it",
    [REASON_CHANNEL] = "it is a socket or a FIFO of the host; naming it in filesystem.write would open it",
    [REASON_UNLISTABLE] = "it is in a directory that cannot be searched for secrets; check that directory's mode",
    [REASON_SOURCE] = "it is in the source",
};

void pass_view_request(struct pass pass, struct view_request *request)
{
    PASS_RANGE(pass, &request->backend, 0, BACKEND_COUNT - 1);
    pass_strv(pass, &request->variables);
    pass_strv(pass, &request->daemon_paths);
    PASS_BOOL(pass, &request->is_prebuilt);
    PASS_BOOL(pass, &request->is_replay);
    pass_string(pass, &request->cwd);
    PASS_COUNT(pass, &request->known);
}

void view_request_free(struct view_request *request)
{
    pass_view_request(PASS_FREE, request);
}

/* '/' sorts before every other byte, which keeps a directory together with what lies beneath it. */
static int byte_rank(char byte)
{
    return byte == '/' ? 1 : byte ? (unsigned char)byte + 1 : 0;
}

/* Compares the entry with the first `size` bytes of `path`, and then with `access`. `*same` is how many bytes the two
 * are known to share, and becomes how many they do. */
static int compare_from(const struct view_entry *entry, const char *path, size_t size, int access, size_t *same)
{
    size_t at = *same;
    while (at < size && entry->path[at] == path[at])
        at++;
    *same = at;
    int order = byte_rank(entry->path[at]) - (at < size ? byte_rank(path[at]) : 0);
    return order ? order : (int)entry->access - access;
}

static int compare_entry(const struct view_entry *entry, const char *path, size_t size, int access)
{
    return compare_from(entry, path, size, access, &(size_t){0});
}

/* How many entries sort before that path and access. What the path shares with both bounds, it shares with all between.
 */
static size_t count_before(const struct view *view, const char *path, size_t size, int access)
{
    size_t low = 0;
    for (size_t high = view->count, same_low = 0, same_high = 0; low < high;) {
        size_t middle = low + (high - low) / 2;
        size_t same = MIN(same_low, same_high);
        if (compare_from(&view->entries[middle], path, size, access, &same) < 0) {
            low = middle + 1;
            same_low = same;
        } else {
            high = middle;
            same_high = same;
        }
    }
    return low;
}

static bool is_plain_absolute(const char *path)
{
    return path && path[0] == '/' && path_is_plain(path + 1);
}

void view_add(struct view *view, const struct view_entry *entry)
{
    assert(is_plain_absolute(entry->path));
    assert((entry->access == VIEW_LINK) == (entry->target != NULL));

    size_t size = strlen(entry->path);
    size_t index = count_before(view, entry->path, size, (int)entry->access);
    if (index < view->count && compare_entry(&view->entries[index], entry->path, size, (int)entry->access) == 0)
        return;
    struct view_entry copy = *entry;
    copy.path = xmemdup(entry->path, size);
    copy.target = xstrdup_or_null(entry->target);
    copy.content = xstrdup_or_null(entry->content);
    view->entries = array_reserve(view->entries, &view->capacity, view->count + 1, sizeof(copy));
    memmove(view->entries + index + 1, view->entries + index, (view->count++ - index) * sizeof(copy));
    view->entries[index] = copy;
}

void view_set_content(struct view *view, const char *path, enum view_access access, const char *content)
{
    size_t index = count_before(view, path, strlen(path), (int)access);
    if (index == view->count || compare_entry(&view->entries[index], path, strlen(path), (int)access) != 0)
        return;
    free(view->entries[index].content);
    view->entries[index].content = xstrdup(content);
}

/* At `path` itself, only entries whose access is less than `limit` count. */
static const struct view_entry *find_below_access(const struct view *view, const char *path, int limit)
{
    for (size_t size = strlen(path); size > 0; limit = VIEW_STAGED + 1) {
        size_t count = count_before(view, path, size, limit);
        const struct view_entry *entry = count > 0 ? &view->entries[count - 1] : NULL;
        if (entry && strncmp(entry->path, path, size) == 0 && !entry->path[size])
            return entry;
        while (size > 0 && path[--size] != '/')
            continue;
    }
    return NULL;
}

const struct view_entry *view_find(const struct view *view, const char *path)
{
    return find_below_access(view, path, VIEW_STAGED + 1);
}

const struct view_entry *view_find_under(const struct view *view, const struct view_entry *entry)
{
    return find_below_access(view, entry->path, (int)entry->access);
}

const struct view_entry *view_first_beneath(const struct view *view, const char *directory)
{
    size_t index = count_before(view, directory, strlen(directory), VIEW_STAGED + 1);
    return index < view->count && path_is_within(view->entries[index].path, directory) ? &view->entries[index] : NULL;
}

const struct view_entry *view_home(const struct view *view)
{
    VIEW_EACH (entry, view)
        if (entry->reason == REASON_HOME || entry->reason == REASON_EMPTY_HOME)
            return entry;
    return NULL;
}

bool view_borrows_elsewhere(const struct view *view, const struct view_entry *entry)
{
    const struct view_entry *home = entry->access == VIEW_BORROWED && S_ISDIR(entry->type) ? view_home(view) : NULL;
    return home && !path_is_within(entry->path, home->path);
}

bool view_shows_host(const struct view_entry *entry)
{
    return entry && (entry->access == VIEW_SYSTEM || entry->access == VIEW_BORROWED || entry->access == VIEW_READ ||
                     entry->access == VIEW_WRITE || entry->access == VIEW_DEVICE);
}

/* What a link or a variable no longer leads to is no longer searched for secrets. */
static bool has_lost_directory(const struct view *now, const struct view *built)
{
    VIEW_EACH (entry, built) {
        bool was_reached = entry->reason == REASON_LINKED || entry->reason == REASON_NAMED ||
                           entry->reason == REASON_TOOL || entry->reason == REASON_CACHE;
        if (was_reached && S_ISDIR(entry->type) && !view_shows_host(view_find(now, entry->path)))
            return true;
    }
    return false;
}

bool view_hides_more(const struct view *now, const struct view *built, bool home_follows, bool closes_sockets)
{
    if (now->count > 0 && has_lost_directory(now, built))
        return true;
    VIEW_EACH (entry, now) {
        if (entry->access != VIEW_HIDDEN || entry->type == 0 || (closes_sockets && S_ISSOCK(entry->type)))
            continue;
        const struct view_entry *before = view_find(built, entry->path);
        if (!before)
            continue;
        /* The host removes a cover when it replaces the file beneath. */
        if (before->access == VIEW_HIDDEN && string_equal(before->path, entry->path) && before->inode != entry->inode)
            return true;
        bool is_out_of_reach =
            before->access == VIEW_BORROWED &&
            ((home_follows && !view_borrows_elsewhere(built, before)) || entry->reason == REASON_CHANNEL);
        if (view_shows_host(before) && !is_out_of_reach)
            return true;
    }
    return false;
}

static void pass_entry(struct pass pass, void *item)
{
    struct view_entry *entry = item;
    pass_string(pass, &entry->path);
    PASS_RANGE(pass, &entry->access, VIEW_SYSTEM, VIEW_STAGED);
    PASS_RANGE(pass, &entry->reason, 0, REASON_COUNT - 1);
    PASS_RANGE(pass, &entry->type, 0, S_IFMT);
    PASS_INT(pass, &entry->inode);
    pass_string(pass, &entry->target);
    pass_string(pass, &entry->content);
}

static bool view_is_sound(const struct view *view)
{
    VIEW_EACH (entry, view) {
        if (!is_plain_absolute(entry->path) || (entry->access == VIEW_LINK) != (entry->target != NULL))
            return false;
        if (entry > view->entries &&
            compare_entry(entry - 1, entry->path, strlen(entry->path), (int)entry->access) >= 0)
            return false;
    }
    return true;
}

void pass_view(struct pass pass, struct view *view)
{
    PASS_ARRAY(pass, &view->entries, &view->count, LIMIT_VIEW_ENTRIES, pass_entry);
    pass_strv(pass, &view->warnings);
    pass_strv(pass, &view->git_cautions);
    pass_strv(pass, &view->wide_grants);
    pass_strv(pass, &view->unsearched);
    PASS_COUNT(pass, &view->fingerprint);
    if (pass.in && !view_is_sound(view))
        pass.in->failed = true;
}

void view_free(struct view *view)
{
    pass_view(PASS_FREE, view);
    *view = (struct view){0};
}
