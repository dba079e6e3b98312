#include "backends/masks/secret_content.h"

#include <elf.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/variables.h"

#define SHORTEST_TOKEN 20
#define WORD_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static bool holds_private_key(const char *content, size_t size)
{
    /* A program that handles keys has the same words in it. */
    if (string_starts_with(content, ELFMAG))
        return false;
    static const char *const marks[] = {"PRIVATE KEY-----",     "PRIVATE KEY BLOCK-----", "PRIVATE KEY ----",
                                        "PuTTY-User-Key-File-", "AGE-SECRET-KEY-1",       "BEGIN OpenVPN Static key"};
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (memmem(content, size, marks[i], strlen(marks[i])))
            return true;
    return false;
}

static bool names_a_secret(const char *text)
{
    for (const char *at = text; *(at += strcspn(at, WORD_BYTES));) {
        cleanup_free char *word = xmemdup(at, strspn(at, WORD_BYTES));
        if (variable_name_is_secret(word) || strstr(word, "AuthIdent"))
            return true;
        at += strlen(word);
    }
    return false;
}

/* Remotes often have a bare user's name, which is no secret, but a token can stand in its place. */
static bool holds_git_login(const char *text)
{
    for (const char *at = text; (at = strstr(at, "://"));) {
        at += strlen("://");
        size_t size = strcspn(at, "@/ \t\r\n");
        if (at[size] == '@' && (size >= SHORTEST_TOKEN || memchr(at, ':', size)))
            return true;
    }
    return strcasestr(text, "authorization:");
}

bool content_is_secret(enum content_test test, const char *content, size_t size)
{
    if (test == CONTENT_GIT_LOGIN)
        return holds_git_login(content);
    if (test == CONTENT_ANY || holds_private_key(content, size))
        return true;
    /* Settings that are not plain text, UTF-16 for one, cannot be cleared. */
    return test == CONTENT_CREDENTIAL &&
           (strlen(content) != size || text_holds_url_credentials(content) || names_a_secret(content));
}
