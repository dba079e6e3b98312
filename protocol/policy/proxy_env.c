#include "protocol/policy/proxy_env.h"

#include "protocol/base/alloc.h"

void proxy_env_set(struct strv *env, uint16_t port)
{
    static const char *const names[] = {"http_proxy",  "https_proxy", "HTTP_PROXY",
                                        "HTTPS_PROXY", "all_proxy",   "ALL_PROXY"};
    cleanup_free char *url = xasprintf("http://127.0.0.1:%u", port);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        strv_setenv(env, names[i], url);
    /* Node's own fetch ignores the others without it. */
    strv_setenv(env, "NODE_USE_ENV_PROXY", "1");
}
