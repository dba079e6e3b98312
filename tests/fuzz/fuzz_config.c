/* sandboxd.conf, with its durations, sizes, lists and ceiling. */
#include <sys/mman.h>

#include "daemon/server/config/config.h"
#include "protocol/base/io.h"
#include "protocol/policy/json/policy_json.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_fd int fd = memfd_create("config", MFD_CLOEXEC);
    PROPERTY(write_all(fd, data, size) == 0);
    cleanup_free char *path = xasprintf("/proc/self/fd/%d", fd);

    CLEANUP(config_free) struct config config = {0};
    struct error err;
    if (config_load(path, &config, &err) < 0) {
        PROPERTY(strstr(err.message, ": line "));
        return 0;
    }
    PROPERTY(config.allowed_backends != 0 && config.quota.connections > 0 && config.quota.runs > 0);

    /* No ceiling that loads may lock out a caller who asks for nothing. */
    CLEANUP(policy_free) struct policy policy = {0};
    PROPERTY(policy_resolve(NULL, config.ceiling, &policy, &err) == 0);
    return 0;
}
