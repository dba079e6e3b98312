/* A search keeps a tree of the directories that it has read, each under a lease (backends/sys/watcher.h), and its last
 * result. The worker has a few such caches, each with a lock of its own. */

#include "backends/view/search.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>

#include "backends/sys/fd.h"
#include "backends/sys/listing.h"
#include "backends/sys/watcher.h"
#include "backends/view/draft.h"
#include "backends/view/search_rules.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define SEARCH_CACHES 10
/* Past this many, with those that only earlier requests needed, a cache starts anew. */
#define LIMIT_CACHED_DIRECTORIES (2 * LIMIT_SEARCH_DIRECTORIES)
/* A file that changed this lately could change again and keep its stamp. */
#define UNSETTLED_MS 2000

/* An entry that is not SEARCH_IGNORE. */
struct item {
    char *path;
    char *alias; /* if not NULL, it is judged by this */
    mode_t type;
    enum search_verdict verdict;
    struct ruling ruling;
    bool is_secret;              /* SEARCH_READ */
    int64_t stamp;               /* of the file when that was found out; or 0 */
    struct directory *directory; /* SEARCH_ENTER, once it has been entered */
};

struct directory {
    struct lease lease;
    dev_t device;
    ino_t inode;
    struct item *items; /* sorted by path */
    size_t count;
    size_t capacity;
    size_t names; /* this and the next: what it costs of the limits */
    size_t files;
};

struct cache {
    pthread_mutex_t lock;
    char *wanted; /* the key that it is meant for; this and the next are under `caches_lock` */
    int64_t used_us;

    char *key;
    struct search_rules rules;
    struct watcher *watcher;
    struct directory roots; /* an item for each root that has been asked for */
    size_t directories;

    struct places findings;
    struct strv unsearched;
    uint64_t result_key; /* of the request that it answers; 0 if it cannot be reused */
};

/* A directory that waits for its turn. */
struct visit {
    struct item *item;
    const char *root;
    int depth;
    bool has_entries; /* the view has entries beneath it, which may take a part of it out of the search */
};

struct walk {
    struct cache *cache;
    const struct search_request *request;
    struct visit *items; /* the queue */
    size_t count;
    size_t capacity;
    size_t unwatched;
    size_t names;
    size_t files;
    size_t links;
    bool is_reusable;
};

/* One listing of a directory. */
struct reading {
    const struct walk *walk;
    const struct item *item;
    int fd;
    struct buffer path;
    struct directory fresh;
};

static pthread_mutex_t caches_lock = PTHREAD_MUTEX_INITIALIZER;
static struct cache caches[SEARCH_CACHES] = {[0 ... SEARCH_CACHES - 1] = {.lock = PTHREAD_MUTEX_INITIALIZER}};

void places_add(struct places *places, const struct place *place)
{
    ARRAY_APPEND(places,
                 (struct place){xstrdup(place->path), xstrdup_or_null(place->alias), place->type, place->reason});
}

void places_free(struct places *places)
{
    PLACES_EACH(place, places)
    {
        free(place->path);
        free(place->alias);
    }
    free(places->items);
    *places = (struct places){0};
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by LIMIT_SEARCH_DEPTH */
static void directory_clear(struct cache *cache, struct directory *directory)
{
    for (size_t i = 0; i < directory->count; i++) {
        struct item *item = &directory->items[i];
        if (item->directory) {
            directory_clear(cache, item->directory);
            cache->directories--;
        }
        free(item->directory);
        free(item->path);
        free(item->alias);
    }
    free(directory->items);
    lease_drop(cache->watcher, &directory->lease);
    *directory = (struct directory){0};
}

static struct item *directory_append(struct directory *directory, const struct item *item)
{
    struct item *added = ARRAY_APPEND(directory, *item);
    added->path = xstrdup(item->path);
    added->alias = xstrdup_or_null(item->alias);
    return added;
}

static void examine_file(int dir_fd, const char *name, const struct item *old, struct item *item)
{
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return;
    if (realtime_ms() - status.st_ctim.tv_sec * 1000 > UNSETTLED_MS)
        item->stamp = status_stamp(&status);
    bool is_known = old && item->stamp != 0 && old->stamp == item->stamp;
    item->is_secret =
        is_known ? old->is_secret
                 : search_file_is_secret(&item->ruling, item->alias ?: item->path, dir_fd, name, status.st_size);
}

/* At the top of the home, every link leads out of the settings. */
static bool link_leads_out(const struct reading *reading, const char *name)
{
    char text[PATH_MAX] = {0};
    return readlinkat(reading->fd, name, text, sizeof(text) - 1) > 0 &&
           (text[0] == '/' || strstr(text, "..") || string_equal(reading->item->path, reading->walk->request->home));
}

static int reading_add(void *context, const struct listed_entry *listed)
{
    struct reading *reading = context;
    const struct walk *walk = reading->walk;
    struct directory *fresh = &reading->fresh;
    if (walk->names + ++fresh->names > LIMIT_SEARCH_NAMES || walk->files + fresh->files > LIMIT_SEARCH_FILES)
        return -E2BIG;
    int type = listed_entry_type(reading->fd, listed);
    if (type <= 0)
        return type;

    buffer_truncate(&reading->path, strlen(reading->item->path) + 1);
    buffer_append_string(&reading->path, listed->name);
    cleanup_free char *alias = reading->item->alias ? xasprintf("%s/%s", reading->item->alias, listed->name) : NULL;
    struct item item = {.path = reading->path.data, .alias = alias, .type = (mode_t)type};
    item.verdict =
        search_rules_judge(&walk->cache->rules, &reading->item->ruling, alias ?: item.path, item.type, &item.ruling);
    if (item.verdict == SEARCH_IGNORE || (item.verdict == SEARCH_LINK && !link_leads_out(reading, listed->name)))
        return 0;

    const struct directory *known = reading->item->directory;
    struct item *old = path_table_find(known->items, known->count, sizeof(item), item.path);
    if (item.verdict == SEARCH_ENTER && old)
        item.directory = TAKE_PTR(old->directory);
    if (item.verdict == SEARCH_READ) {
        fresh->files++;
        examine_file(reading->fd, listed->name, old, &item);
    }
    directory_append(fresh, &item);
    return 0;
}

/* Replaces what is known of the directory, but keeps what is known of those in it. */
static int directory_reread(const struct walk *walk, const struct item *item)
{
    struct cache *cache = walk->cache;
    struct directory *directory = item->directory;
    cleanup_fd int fd = open(item->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status = {0};
    int r = fd < 0 || fstat(fd, &status) < 0 ? -errno : 0;
    /* The leases beneath a directory that was moved away are still valid, but no longer about these paths. */
    if (r < 0 || status.st_dev != directory->device || status.st_ino != directory->inode)
        directory_clear(cache, directory);
    if (r < 0)
        return r;

    struct reading reading = {walk, item, fd, .fresh = {.device = status.st_dev, .inode = status.st_ino}};
    lease_take(cache->watcher, &reading.fresh.lease, fd, &status);
    buffer_printf(&reading.path, "%s/", item->path);
    r = directory_each(fd, reading_add, &reading);
    buffer_free(&reading.path);
    path_table_sort(reading.fresh.items, reading.fresh.count, sizeof(struct item));
    directory_clear(cache, directory);
    *directory = reading.fresh;
    if (r < 0)
        lease_drop(cache->watcher, &directory->lease);
    return r;
}

static void report(const struct walk *walk, const struct item *item, enum view_reason reason)
{
    places_add(&walk->cache->findings, &(struct place){item->path, item->alias, item->type, reason});
}

static void give_up(const struct walk *walk, const struct visit *visit)
{
    struct strv *unsearched = &walk->cache->unsearched;
    if (!strv_contains(unsearched, visit->root))
        strv_add(unsearched, visit->root);
}

static void enqueue(struct walk *walk, const struct visit *visit)
{
    if (walk->count == LIMIT_SEARCH_DIRECTORIES || visit->depth > LIMIT_SEARCH_DEPTH)
        give_up(walk, visit);
    else
        ARRAY_APPEND(walk, *visit);
}

/* Whether the view shows `item`, or something beneath it, in the way that this search is about. */
static bool is_in_scope(const struct search_request *request, const struct item *item)
{
    const struct view_entry *entry = view_find(request->view, item->path);
    /* A deeper `read` path is a root of its own. */
    if (request->scope == SEARCH_READ_PATHS)
        return entry->reason == REASON_READ && !string_equal(entry->path, item->path);
    if (request->scope == SEARCH_REACHED)
        return entry->access == VIEW_BORROWED ||
               (entry->access == VIEW_READ && entry->reason != REASON_READ && !entry->content);
    if (entry->access == VIEW_WRITE)
        return path_is_in_settings(item->path, request->home) && item->verdict != SEARCH_CHANNEL;
    if (entry->reason != REASON_HOME || item->verdict != SEARCH_ENTER)
        return entry->access == VIEW_BORROWED;
    VIEW_EACH_BENEATH (inner, request->view, item->path)
        if (inner->access == VIEW_BORROWED || inner->access == VIEW_WRITE)
            return true;
    return false;
}

static void visit_items(struct walk *walk, const struct visit *visit)
{
    const struct directory *directory = visit->item->directory;
    const struct search_request *request = walk->request;
    for (struct item *item = directory->items; item && item < directory->items + directory->count; item++) {
        if ((item->verdict == SEARCH_READ && !item->is_secret) || (visit->has_entries && !is_in_scope(request, item)))
            continue;
        if (item->verdict == SEARCH_ENTER) {
            bool has_entries = visit->has_entries && view_first_beneath(request->view, item->path);
            enqueue(walk, &(struct visit){item, visit->root, visit->depth + 1, has_entries});
        } else if (item->verdict == SEARCH_LINK) {
            if (walk->links < LIMIT_SEARCH_LINKS) {
                walk->links++;
                report(walk, item, REASON_LINK);
            }
        } else if (walk->cache->findings.count - walk->links >= LIMIT_SEARCH_FINDINGS) {
            give_up(walk, visit);
        } else if (item->verdict != SEARCH_CHANNEL) {
            report(walk, item, REASON_SECRET);
        } else if (view_find(request->view, item->path)->access != VIEW_WRITE) {
            report(walk, item, REASON_CHANNEL);
        }
    }
}

/* A command has our rights and no more, so it gets into a directory only by searching it or by changing its mode. */
static bool command_could_enter(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && (status.st_uid == geteuid() || access(path, X_OK) == 0);
}

static void visit_directory(struct walk *walk, struct visit visit)
{
    struct item *item = visit.item;
    if (walk->names > LIMIT_SEARCH_NAMES || walk->files > LIMIT_SEARCH_FILES) {
        give_up(walk, &visit);
        return;
    }
    if (!item->directory) {
        item->directory = xcalloc(1, sizeof(*item->directory));
        walk->cache->directories++;
    }
    int r = 0;
    if (!lease_is_valid(walk->cache->watcher, &item->directory->lease))
        r = walk->unwatched < LIMIT_SEARCH_UNWATCHED ? directory_reread(walk, item) : -E2BIG;

    if (r == -EACCES && (visit.depth > 0 || walk->request->scope == SEARCH_REACHED)) {
        if (command_could_enter(item->path))
            report(walk, item, REASON_UNLISTABLE);
    } else if (r < 0 && r != -ENOENT && r != -ENOTDIR && r != -ELOOP) {
        give_up(walk, &visit);
        walk->is_reusable &= r == -E2BIG;
    } else if (r == 0 && !item->directory->lease.watch) {
        walk->unwatched++;
        walk->is_reusable = false;
    }
    walk->names += item->directory->names;
    walk->files += item->directory->files;
    visit_items(walk, &visit);
}

static struct item *find_root(const struct cache *cache, const char *path)
{
    return path_table_find(cache->roots.items, cache->roots.count, sizeof(struct item), path);
}

/* Gives each root of the request an item. Returns whether all had one, and are to be judged as before. */
static bool add_roots(struct cache *cache, const struct search_request *request)
{
    bool are_same = true;
    PLACES_EACH(root, request->roots)
    {
        struct item *item = find_root(cache, root->path);
        if (item && item->type == root->type && string_equal(item->alias, root->alias))
            continue;
        are_same = false;
        if (!item) {
            directory_append(&cache->roots, &(struct item){root->path});
            path_table_sort(cache->roots.items, cache->roots.count, sizeof(*item));
            item = find_root(cache, root->path);
        }
        if (item->directory)
            directory_clear(cache, item->directory);
        free(item->alias);
        *item = (struct item){item->path, xstrdup_or_null(root->alias), root->type, SEARCH_ENTER,
                              .directory = item->directory};
        if (request->scope == SEARCH_REACHED)
            item->verdict = search_rules_judge_root(&cache->rules, root->path, root->alias, root->type, &item->ruling);
    }
    return are_same;
}

/* No event tells that a directory above a root has been replaced, or that a root which is a file has changed. Returns
 * whether the item is as it was. */
static bool check_root(struct cache *cache, struct item *item)
{
    struct stat status;
    if (item->verdict == SEARCH_READ) {
        if (item->stamp != 0 && lstat(item->path, &status) == 0 && status_stamp(&status) == item->stamp)
            return true;
        const struct item old = *item;
        cleanup_free char *parent = xmemdup(item->path, path_parent_length(item->path) + 1);
        cleanup_fd int parent_fd = open(parent, O_HANDLE | O_DIRECTORY | O_CLOEXEC);
        item->stamp = 0;
        examine_file(parent_fd, path_name(item->path), &old, item);
        return item->is_secret == old.is_secret;
    }
    struct directory *directory = item->directory;
    if (!directory ||
        (lstat(item->path, &status) == 0 && status.st_dev == directory->device && status.st_ino == directory->inode))
        return true;
    directory_clear(cache, directory);
    return false;
}

static void cache_update(struct cache *cache, const struct search_request *request)
{
    uint64_t key = fingerprint_of_entries(request->view) | 1;
    bool is_same = !watcher_poll(cache->watcher);
    is_same &= add_roots(cache, request);
    PLACES_EACH(root, request->roots)
    is_same &= check_root(cache, find_root(cache, root->path));
    if (is_same && key == cache->result_key)
        return;

    places_free(&cache->findings);
    strv_free(&cache->unsearched);
    struct walk walk = {.cache = cache, .request = request, .is_reusable = true};
    PLACES_EACH(root, request->roots)
    {
        struct item *item = find_root(cache, root->path);
        if (item->verdict == SEARCH_ENTER)
            enqueue(&walk, &(struct visit){item, root->path, .has_entries = true});
        else if (item->verdict == SEARCH_SECRET || item->is_secret)
            report(&walk, item, REASON_SECRET);
    }
    for (size_t next = 0; next < walk.count; next++)
        visit_directory(&walk, walk.items[next]);
    free(walk.items);
    cache->result_key = walk.is_reusable ? key : 0;
}

static void cache_reset(struct cache *cache, const char *key, const struct search_request *request)
{
    directory_clear(cache, &cache->roots);
    watcher_free(cache->watcher);
    search_rules_free(&cache->rules);
    free(cache->key);

    cache->key = xstrdup(key);
    search_rules_init(&cache->rules, request->preset, request->home);
    cache->watcher = watcher_new(request->scope == SEARCH_HOME ? request->home : "/", WATCH_NAMES_AND_WRITES);
    cache->result_key = 0;
}

/* Returns, locked, the cache that is meant for `key`, or else the one that was used least recently. */
static struct cache *cache_acquire(const char *key)
{
    pthread_mutex_lock(&caches_lock);
    struct cache *chosen = caches;
    for (struct cache *cache = caches; cache < caches + SEARCH_CACHES && !string_equal(chosen->wanted, key); cache++)
        if (string_equal(cache->wanted, key) || cache->used_us < chosen->used_us)
            chosen = cache;
    free(chosen->wanted);
    chosen->wanted = xstrdup(key);
    chosen->used_us = monotonic_us();
    pthread_mutex_unlock(&caches_lock);

    pthread_mutex_lock(&chosen->lock);
    return chosen;
}

void search_run(const struct search_request *request, struct places *out, struct strv *out_unsearched)
{
    cleanup_free char *key =
        xasprintf("%d %d %d %s", request->scope, request->round, request->preset, request->home ?: "");
    struct cache *cache = cache_acquire(key);
    if (!string_equal(cache->key, key) || cache->directories > LIMIT_CACHED_DIRECTORIES ||
        cache->roots.count > 2 * LIMIT_SEARCH_ROOTS)
        cache_reset(cache, key, request);
    cache_update(cache, request);
    PLACES_EACH(finding, &cache->findings)
    places_add(out, finding);
    strv_extend(out_unsearched, &cache->unsearched);
    pthread_mutex_unlock(&cache->lock);
}
