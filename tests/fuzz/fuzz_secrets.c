/* The readers of a source's secret files: the content tests, and the placeholder that stands in for one. */
#include "backends/masks/placeholder.h"
#include "backends/masks/secret_content.h"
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
    return 0;
}
