#include "protocol/wire/credentials.h"

#include <string.h>

#include "protocol/base/alloc.h"

/* To the set*id calls, -1 means "leave it as it is". */
#define LARGEST_ID (UINT32_MAX - 1)

bool credentials_equal(const struct credentials *a, const struct credentials *b)
{
    return a->uid == b->uid && a->gid == b->gid && a->group_count == b->group_count &&
           (a->group_count == 0 || memcmp(a->groups, b->groups, a->group_count * sizeof(gid_t)) == 0);
}

struct credentials credentials_copy(const struct credentials *credentials)
{
    struct credentials copy = *credentials;
    copy.groups = xcalloc(copy.group_count, sizeof(gid_t));
    for (size_t i = 0; i < copy.group_count; i++)
        copy.groups[i] = credentials->groups[i];
    return copy;
}

void credentials_encode(const struct credentials *credentials, struct buffer *out)
{
    record_put_int(out, credentials->uid);
    record_put_int(out, credentials->gid);
    record_put_int(out, (int64_t)credentials->group_count);
    for (size_t i = 0; i < credentials->group_count; i++)
        record_put_int(out, credentials->groups[i]);
}

void credentials_decode(struct record *record, struct credentials *out)
{
    out->uid = (uid_t)record_get_range(record, 0, LARGEST_ID);
    out->gid = (gid_t)record_get_range(record, 0, LARGEST_ID);
    out->group_count = (size_t)record_get_range(record, 0, LIMIT_GROUPS);
    out->groups = xcalloc(out->group_count, sizeof(gid_t));
    for (size_t i = 0; i < out->group_count; i++)
        out->groups[i] = (gid_t)record_get_range(record, 0, LARGEST_ID);
}

void credentials_free(struct credentials *credentials)
{
    free(credentials->groups);
    credentials->groups = NULL;
    credentials->group_count = 0;
}
