/* The readers of secret files: the content tests, the placeholder that stands in for one, and the copies of settings.
 */
#include "backends/masks/placeholder.h"
#include "backends/masks/redact.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_free char *content = xmemdup(data, size);
    if (content_is_secret(CONTENT_PRIVATE_KEY, content, size))
        PROPERTY(content_is_secret(CONTENT_CREDENTIAL, content, size));

    cleanup_buffer struct buffer placeholder = {0};
    placeholder_render(content, size, &placeholder);
    for (const char *equals = buffer_string(&placeholder); (equals = strchr(equals, '=')); equals++)
        PROPERTY(string_starts_with(equals + 1, PLACEHOLDER_VALUE "\n"));

    static const char *const paths[] = {"/.npmrc", "/gradle.properties", "/.m2/settings.xml"};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        cleanup_free char *copy = redact_settings(paths[i], &(struct buffer){content, size});
        PROPERTY(!copy || (strlen(copy) <= size + 1 && !content_is_secret(CONTENT_PRIVATE_KEY, copy, strlen(copy))));
    }
    (void)redact_finds_address_secret(paths[0], content);
    (void)redact_git_setting_is_secret("a.b", content);
    (void)redact_ssh_line_is_secret(content);
    return 0;
}
