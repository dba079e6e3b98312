#include "backends/git/object_id.h"

#include <ctype.h>
#include <sha1.h>
#include <sha2.h>
#include <stdio.h>
#include <stdlib.h>

struct object_id id_from_bytes(const void *bytes, size_t id_size)
{
    struct object_id id = {0};
    if (memcmp(bytes, id.bytes, id_size) != 0) {
        id.size = (uint8_t)id_size;
        memcpy(id.bytes, bytes, id_size);
    }
    return id;
}

bool id_from_hex(const char *text, size_t id_size, struct object_id *ret)
{
    uint8_t bytes[SHA256_ID_BYTES];
    for (size_t i = 0; i < id_size; i++, text += 2) {
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
            return false;
        bytes[i] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    *ret = id_from_bytes(bytes, id_size);
    return true;
}

struct id_text id_to_hex(const struct object_id *id)
{
    struct id_text hex = {0};
    for (size_t i = 0; i < id->size; i++)
        snprintf(hex.text + 2 * i, 3, "%02x", id->bytes[i]);
    return hex;
}

struct object_id id_hash(size_t id_size, const char *head, const void *data, size_t size)
{
    struct object_id id = {.size = (uint8_t)id_size};
    size_t head_size = head ? strlen(head) + 1 : 0;
    if (id_size == SHA1_ID_BYTES) {
        SHA1_CTX context;
        SHA1Init(&context);
        SHA1Update(&context, (const uint8_t *)(head ?: ""), head_size);
        SHA1Update(&context, data, size);
        SHA1Final(id.bytes, &context);
    } else {
        SHA2_CTX context;
        SHA256Init(&context);
        SHA256Update(&context, (const uint8_t *)(head ?: ""), head_size);
        SHA256Update(&context, data, size);
        SHA256Final(id.bytes, &context);
    }
    return id;
}
