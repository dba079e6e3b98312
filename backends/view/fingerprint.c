/* The fingerprint of a view. A sandbox is a function of its view and its staged trees, so two with one fingerprint and
 * the same masks are alike. A sandbox that waits for its run also holds on to files: those under its mounts, and every
 * directory that an overlay has been walked through. Its fingerprint therefore covers the identity of each entry's
 * file, of each mask's, and of the directories on their way. */

#include <sys/stat.h>
#include <time.h>

#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

/* A file's times move in steps. One that changed within the last step could change again and show the same time. */
#define TIME_STEP_MS 20
#define COARSE_TIME_STEP_MS 2000

#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

struct identities {
    uint64_t hash;
    char *last;        /* the path whose way was hashed last */
    bool is_unsettled; /* a later change could leave the hash as it is */
    bool meets_link;
};

static void hash_number(uint64_t *hash, uint64_t number)
{
    *hash = (*hash ^ number) * FNV_PRIME;
    *hash ^= *hash >> 29;
}

static void hash_text(uint64_t *hash, const char *text)
{
    do
        *hash = (*hash ^ (unsigned char)*text) * FNV_PRIME;
    while (*text++);
}

uint64_t fingerprint_of_entries(const struct view *view)
{
    uint64_t hash = FNV_BASIS;
    VIEW_EACH (entry, view) {
        hash_text(&hash, entry->path);
        hash_text(&hash, entry->target ?: "");
        hash_text(&hash, entry->content ?: "");
        hash_number(&hash, (uint64_t)entry->type << 16 | entry->reason << 8 | entry->access);
        hash_number(&hash, (uint64_t)entry->inode);
    }
    return hash;
}

/* A directory's times count only where the sandbox has a copy of them, since they move with every new entry. */
static void hash_file(struct identities *files, const char *path, bool with_directory_times)
{
    struct stat status = {0};
    hash_number(&files->hash, lstat(path, &status) < 0 ? (uint64_t)errno : 0);
    hash_number(&files->hash, status.st_dev);
    hash_number(&files->hash, status.st_ino);
    hash_number(&files->hash, (uint64_t)status.st_uid << 32 | status.st_mode);
    files->meets_link |= S_ISLNK(status.st_mode);
    if (status.st_mode == 0 || (S_ISDIR(status.st_mode) && !with_directory_times))
        return;
    hash_number(&files->hash, (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec);
    int64_t age_ms = realtime_ms() - (status.st_ctim.tv_sec * 1000 + status.st_ctim.tv_nsec / 1000000);
    files->is_unsettled |= llabs(age_ms) <= (status.st_ctim.tv_nsec ? TIME_STEP_MS : COARSE_TIME_STEP_MS);
}

/* The directories above `path` that are longer than `start` bytes. Paths come in order, so those that the last path
 * had too are skipped. */
static void hash_way(struct identities *files, const char *path, size_t start, bool with_times)
{
    for (const char *slash = path + start; (slash = strchr(slash + 1, '/'));) {
        size_t length = (size_t)(slash - path);
        if (files->last && strncmp(files->last, path, length + 1) == 0)
            continue;
        cleanup_free char *directory = xmemdup(path, length);
        hash_file(files, directory, with_times);
    }
    free(files->last);
    files->last = xstrdup(path);
}

static void hash_entries(struct identities *files, const struct view *view)
{
    VIEW_EACH (entry, view) {
        /* These are rendered by name, and nothing is looked up for them. */
        if (entry->access == VIEW_ABSENT || entry->access == VIEW_LINK || entry->reason == REASON_KERNEL ||
            entry->reason == REASON_TEMPORARY || (entry->access == VIEW_BORROWED && !S_ISDIR(entry->type)))
            continue;
        hash_way(files, entry->path, 0, false);
        if (entry->access != VIEW_HIDDEN || entry->inode != 0)
            hash_file(files, entry->path, entry->access == VIEW_HIDDEN && entry->reason != REASON_DAEMON);
    }
}

/* The mask layer copies the times of the directories above a mask. */
static void hash_in_tree(struct identities *files, const struct staged_tree *tree, const char *relative)
{
    cleanup_free char *path = xasprintf("%s/%s", tree->path, relative);
    hash_way(files, path, strlen(tree->path), true);
    hash_file(files, path, false);
}

static void hash_trees(struct identities *files, const struct staging *staging)
{
    for (const struct staged_tree *tree = staging->trees; tree < staging->trees + staging->tree_count; tree++) {
        /* It decides which trees a new workspace would have. */
        hash_in_tree(files, tree, ".git");
        STRV_EACH (index, &tree->masks.git_indexes)
            hash_in_tree(files, tree, index);
        for (size_t i = 0; i < tree->masks.count; i++)
            hash_in_tree(files, tree, tree->masks.items[i].path);
    }
}

/* Returns 0 for a sandbox that cannot be checked. */
static uint64_t hash_identities(const struct view_draft *draft, uint64_t hash, bool *ret_is_unsettled)
{
    const struct view_spec *spec = draft->spec;
    const char *source = spec->staging->trees[0].path;
    const char *cwd = spec->request->cwd;
    struct identities files = {.hash = hash};
    /* The working directory is resolved inside the sandbox, where a link would lead to more that is held. */
    if (cwd) {
        cleanup_free char *inside = cwd[0] == '/' ? xasprintf("%s/", cwd) : xasprintf("%s/%s/", source, cwd);
        hash_way(&files, inside, 0, false);
        free(TAKE_PTR(files.last));
    }
    bool cwd_has_link = files.meets_link;
    hash_entries(&files, draft->view);
    free(TAKE_PTR(files.last));
    hash_trees(&files, spec->staging);
    free(files.last);
    *ret_is_unsettled = files.is_unsettled;
    return cwd_has_link || files.is_unsettled ? 0 : files.hash | 1;
}

int64_t fingerprint_take(const struct view_draft *draft)
{
    uint64_t hash = fingerprint_of_entries(draft->view);
    STRV_EACH (warning, &draft->view->warnings)
        hash_text(&hash, warning);
    STRV_EACH (caution, &draft->view->git_cautions)
        hash_text(&hash, caution);
    STRV_EACH (path, &draft->view->unsearched)
        hash_text(&hash, path);
    if (!draft->spec->request->is_prebuilt)
        return (int64_t)(hash | 1) & INT64_MAX;

    bool is_unsettled = false;
    uint64_t whole = hash_identities(draft, hash, &is_unsettled);
    /* Nobody waits for a sandbox that is still to be built, so its files can be given time to settle. */
    if (is_unsettled && !draft->spec->request->known) {
        nanosleep(&(struct timespec){.tv_nsec = (TIME_STEP_MS + 1) * 1000000L}, NULL);
        whole = hash_identities(draft, hash, &is_unsettled);
    }
    return (int64_t)whole & INT64_MAX;
}
