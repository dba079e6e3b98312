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

static void pass_group(struct pass pass, void *group)
{
    PASS_RANGE(pass, (gid_t *)group, 0, LARGEST_ID);
}

void pass_credentials(struct pass pass, struct credentials *credentials)
{
    PASS_RANGE(pass, &credentials->uid, 0, LARGEST_ID);
    pass_group(pass, &credentials->gid);
    PASS_ARRAY(pass, &credentials->groups, &credentials->group_count, LIMIT_GROUPS, pass_group);
}

void credentials_encode(const struct credentials *credentials, struct buffer *out)
{
    pass_credentials(PASS_WRITE(out), (struct credentials *)credentials);
}

void credentials_free(struct credentials *credentials)
{
    pass_credentials(PASS_FREE, credentials);
}
