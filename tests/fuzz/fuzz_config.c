/* sandboxd.conf, with its durations, sizes, lists and ceiling. */
#include <string.h>

#include "daemon/server/config/config.h"
#include "protocol/policy/json/policy_json.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_buffer struct buffer text = {0};
    buffer_append(&text, data, size);

    CLEANUP(config_free) struct config config = {0};
    struct error err;
    if (config_parse(&text, &config, &err) < 0) {
        PROPERTY(strstr(err.message, "line "));
        return 0;
    }
    PROPERTY(config.allowed_backends != 0 && config.quota.connections > 0 && config.quota.runs > 0);

    /* No ceiling that loads may lock out a caller who asks for nothing. */
    CLEANUP(policy_free) struct policy policy = {0};
    PROPERTY(policy_resolve(NULL, config.ceiling, &policy, &err) == 0);
    return 0;
}
