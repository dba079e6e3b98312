#include "protocol/policy/json/policy_cache.h"

#include <pthread.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_CACHED_POLICIES 8
#define LIMIT_CACHED_TEXT_BYTES 32768

struct entry {
    char *request;
    struct json_object *ceiling; /* held, so that no other can get its address */
    struct policy policy;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry entries[LIMIT_CACHED_POLICIES];
static size_t oldest;

bool policy_cache_get(const char *request, struct json_object *ceiling, struct policy *ret)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; !found && i < ARRAY_SIZE(entries); i++) {
        found = entries[i].ceiling == ceiling && string_equal(entries[i].request, request);
        if (found)
            *ret = policy_copy(&entries[i].policy);
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void policy_cache_put(const char *request, struct json_object *ceiling, const struct policy *policy)
{
    if (strlen(request) + strlen(policy->text) > LIMIT_CACHED_TEXT_BYTES)
        return;
    pthread_mutex_lock(&lock);
    struct entry *entry = &entries[oldest];
    oldest = (oldest + 1) % ARRAY_SIZE(entries);
    free(entry->request);
    json_object_put(entry->ceiling);
    policy_free(&entry->policy);
    *entry = (struct entry){xstrdup(request), json_object_get(ceiling), policy_copy(policy)};
    pthread_mutex_unlock(&lock);
}
