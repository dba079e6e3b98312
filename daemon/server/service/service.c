#include "daemon/server/service/service.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/server/service/user.h"
#include "protocol/base/text.h"

struct service service;

void id_generate(char prefix, char ret[static ID_BYTES])
{
    uint64_t random = 0;
    arc4random_buf(&random, sizeof(random));
    snprintf(ret, ID_BYTES, "%c_%016" PRIx64, prefix, random);
}

int service_check_source(const char *source, struct error *err)
{
    const struct strv *roots = &service.config.source_roots;
    STRV_EACH (root, roots)
        if (path_is_within(source, root))
            return 0;
    if (roots->count == 0)
        return 0;

    cleanup_free char *allowed = strv_join(roots, ", ");
    error_raise(err, ERROR_POLICY_DENIED, "%s is outside the source roots that the administrator allows", source);
    return error_hint(err, "use a directory beneath %s", allowed);
}

struct disk_space service_disk_space(void)
{
    return disk_space_read(user.store_fds[STORE_PRIVATE], service.config.disk_reserve_bytes);
}
