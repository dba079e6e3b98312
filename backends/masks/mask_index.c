/* The cache of indexes: one for each source and set of rules, the most recently used first. The cache's lock is held
 * only to find an index; each index has a lock of its own, so a slow source holds up nothing but itself. */

#include "backends/masks/mask_index.h"

#include <pthread.h>
#include <stdatomic.h>

#include "backends/masks/survey.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

struct mask_index {
    struct buffer key;
    atomic_int references; /* the cache has one, and each call */
    pthread_mutex_t lock;
    struct source_tree tree; /* empty until it has been walked, and after a failure */
    struct survey survey;
    bool notes_groups;
};

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct mask_index *cache[LIMIT_MASK_INDEXES];

static void index_forget(struct mask_index *index)
{
    survey_free(&index->survey);
    source_tree_free(&index->tree);
}

static void *index_destroy(void *argument)
{
    struct mask_index *index = argument;
    index_forget(index);
    pthread_mutex_destroy(&index->lock);
    buffer_free(&index->key);
    free(index);
    return NULL;
}

/* Closing an inotify instance waits for the kernel for milliseconds, which no run should pay for. */
static void index_release(struct mask_index *index)
{
    if (!index || atomic_fetch_sub(&index->references, 1) > 1)
        return;
    pthread_t thread;
    if (pthread_create(&thread, NULL, index_destroy, index) == 0)
        pthread_detach(thread);
    else
        index_destroy(index);
}

static bool index_has_key(const struct mask_index *index, const struct buffer *key)
{
    return index && index->key.size == key->size && memcmp(index->key.data, key->data, key->size) == 0;
}

static struct mask_index *cache_acquire(const struct buffer *key)
{
    pthread_mutex_lock(&cache_lock);
    size_t place = 0;
    while (place + 1 < LIMIT_MASK_INDEXES && !index_has_key(cache[place], key))
        place++;
    struct mask_index *index = cache[place];
    struct mask_index *evicted = NULL;
    if (!index_has_key(index, key)) {
        evicted = index;
        index = xcalloc(1, sizeof(*index));
        buffer_append(&index->key, key->data, key->size);
        atomic_init(&index->references, 1);
        pthread_mutex_init(&index->lock, NULL);
    }
    for (; place > 0; place--)
        cache[place] = cache[place - 1];
    cache[0] = index;
    atomic_fetch_add(&index->references, 1);
    pthread_mutex_unlock(&cache_lock);

    index_release(evicted);
    return index;
}

static int index_update(struct mask_index *index, const char *source, int source_fd, const struct policy *policy,
                        const struct strv *hidden, struct error *err)
{
    struct source_tree *tree = &index->tree;
    bool is_new = !tree->rules;
    if (is_new) {
        int r = mask_rules_new(policy, hidden, &tree->rules, err);
        if (r < 0)
            return r;
        tree->notes_groups = index->notes_groups;
        tree->watcher = watcher_new(source, WATCH_NAMES);
    }

    bool has_events = watcher_poll(tree->watcher);
    int changed = has_events || !tree->fully_watched ? source_tree_refresh(tree, source_fd, err) : 0;
    if (changed < 0)
        return changed;
    if (!is_new && !changed && lease_list_is_valid(&index->survey.leases))
        return 0;

    /* The old survey goes last, so that the watches which both need are kept. */
    struct survey old = index->survey;
    index->survey = (struct survey){0};
    int r = survey_make(tree, source, source_fd, &index->survey, err);
    survey_free(&old);
    return r;
}

static void find_hidden_paths(const struct policy *policy, const char *source, struct strv *out)
{
    STRV_EACH (path, &policy->hide) {
        cleanup_free char *resolved = path[0] == '/' ? realpath(path, NULL) : NULL;
        if (resolved && path_is_within(resolved, source) && !string_equal(resolved, source))
            strv_add(out, resolved + strlen(source) + 1);
    }
}

static struct mask_index *index_acquire(const char *source, const struct stat *status, const struct policy *policy,
                                        const struct strv *hidden)
{
    cleanup_buffer struct buffer key = {0};
    record_put_string(&key, source);
    record_put_int(&key, (int64_t)status->st_dev);
    record_put_int(&key, (int64_t)status->st_ino);
    record_put_strv(&key, hidden);
    mask_rules_key(policy, &key);
    return cache_acquire(&key);
}

/* No policy is known yet, so this takes the index that a run with the default one will need anyway. */
char *mask_index_find_other_group(const char *source, int source_fd)
{
    const struct policy policy = {.preset = PRESET_AGENT};
    const struct strv hidden = {0};
    struct stat status;
    if (fstat(source_fd, &status) < 0)
        return NULL;
    struct mask_index *index = index_acquire(source, &status, &policy, &hidden);
    pthread_mutex_lock(&index->lock);
    if (!index->notes_groups)
        index_forget(index);
    index->notes_groups = true;
    if (index_update(index, source, source_fd, &policy, &hidden, NULL) < 0)
        index_forget(index);
    char *path = source_tree_find_other_group(&index->tree);
    pthread_mutex_unlock(&index->lock);
    index_release(index);
    return path;
}

int mask_index_get(const char *source, int source_fd, const struct policy *policy, struct mask_set *ret,
                   struct strv *warnings, struct error *err)
{
    cleanup_strv struct strv hidden = {0};
    find_hidden_paths(policy, source, &hidden);
    if (policy->preset == PRESET_NONE && policy->mask_count + policy->protect.count + hidden.count == 0) {
        *ret = (struct mask_set){0};
        return 0;
    }
    struct stat status;
    if (fstat(source_fd, &status) < 0)
        return error_set(err, -errno, "cannot examine %s", source);

    struct mask_index *index = index_acquire(source, &status, policy, &hidden);
    pthread_mutex_lock(&index->lock);
    int r = index_update(index, source, source_fd, policy, &hidden, err);
    if (r < 0) {
        index_forget(index);
    } else {
        *ret = mask_set_copy(&index->survey.masks);
        if (warnings)
            strv_extend(warnings, &index->survey.warnings);
    }
    pthread_mutex_unlock(&index->lock);
    index_release(index);
    return r;
}
