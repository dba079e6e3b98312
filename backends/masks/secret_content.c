#include "backends/masks/secret_content.h"

#include <ctype.h>
#include <elf.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/variables.h"

#define SHORTEST_TOKEN 20
#define SHORTEST_KEY 16
#define SHORTEST_PASSWORD 6
#define SETTING_NAME_BYTES 32 /* only its end matters */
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
static bool holds_url_login(const char *text)
{
    for (const char *at = text; (at = strstr(at, "://"));) {
        at += strlen("://");
        size_t size = strcspn(at, "@/ \t\r\n");
        if (at[size] == '@' && (size >= SHORTEST_TOKEN || memchr(at, ':', size)))
            return true;
    }
    return false;
}

static bool ends_with_any(const char *text, const char *const *endings)
{
    size_t length = strlen(text);
    for (; *endings; endings++)
        if (length >= strlen(*endings) && string_equal(text + length - strlen(*endings), *endings))
            return true;
    return false;
}

/* The letters of the name that ends at `end`, in lower case: "apikey" for `"Api-Key" `. */
static void read_setting_name(const char *line, const char *end, char name[static SETTING_NAME_BYTES])
{
    while (end > line && strchr(" \t\"'", end[-1]))
        end--;
    const char *start = end;
    while (start > line && end - start < SETTING_NAME_BYTES - 1 && strchr(WORD_BYTES "-", start[-1]))
        start--;
    for (; start < end; start++)
        if (isalpha((unsigned char)*start))
            *name++ = (char)tolower((unsigned char)*start);
    *name = '\0';
}

/* The size of the value at `*value`, which moves to its first byte; 0 for a reference, a path, a list or a call. */
static size_t read_literal(const char **value)
{
    const char *at = *value + strspn(*value, " \t");
    bool is_quoted = *at == '"' || *at == '\'';
    size_t size = is_quoted ? strcspn(at + 1, (char[]){*at, '\0'}) : strcspn(at, " \t\r,;<\"'(");
    at += is_quoted;
    *value = at;
    return strchr("$`{[<%~/!@*=:", *at) || (!is_quoted && at[size] == '(') ? 0 : size;
}

static bool assigns_secret(const char *line, const char *sign)
{
    static const char *const secrets[] = {"token",      "secret",      "password",      "passwd",     "passphrase",
                                          "apikey",     "accesskey",   "secretkey",     "privatekey", "authkey",
                                          "credential", "credentials", "authorization", "cookie",     NULL};
    static const char *const doubtful[] = {"key", "auth", "pass", "session", NULL};
    static const char *const harmless[] = {"signingkey", "publickey", "pubkey", "defaultkey", "bypass", NULL};
    char name[SETTING_NAME_BYTES];
    read_setting_name(line, sign, name);
    const char *value = sign + 1;
    size_t size = name[0] ? read_literal(&value) : 0;
    if (size < SHORTEST_PASSWORD)
        return false;
    if (ends_with_any(name, secrets) || string_equal(name, "pass"))
        return true;
    bool looks_random = size >= SHORTEST_KEY && strspn(value, WORD_BYTES "-+/=.") >= size &&
                        (strcspn(value, "0123456789") < size || value[size - 1] == '=');
    return looks_random && ends_with_any(name, doubtful) && !ends_with_any(name, harmless);
}

static bool holds_known_token(const char *line)
{
    static const char *const prefixes[] = {"ghp_",  "gho_",  "ghu_", "ghs_", "github_pat_", "glpat-",  "sk-",
                                           "xoxb-", "xoxp-", "AKIA", "AIza", "pypi-Ag",     "Bearer ", "eyJhbGci"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        for (const char *at = line; (at = strstr(at, prefixes[i])); at++) {
            const char *rest = at + strlen(prefixes[i]);
            size_t size = at == line || !strchr(WORD_BYTES "-", at[-1]) ? strspn(rest, WORD_BYTES "-") : 0;
            /* "sk-ssh-ed25519" and its kin are types of key. */
            if (size >= SHORTEST_KEY && strcspn(rest, "0123456789") < size && rest[size] != '@')
                return true;
        }
    }
    return false;
}

static bool line_holds_secret(const char *line)
{
    if (holds_known_token(line))
        return true;
    /* Comments are full of examples. */
    line += strspn(line, " \t");
    if (line[0] == '#' || line[0] == ';' || string_starts_with(line, "// "))
        return false;
    for (const char *sign = line; (sign = strpbrk(sign, "=:>")); sign++)
        if (assigns_secret(line, sign))
            return true;
    return holds_url_login(line);
}

/* A NUL ends a line too, since an editor's swap file keeps its lines that way. */
static bool settings_hold_secret(const char *content, size_t size)
{
    if (string_starts_with(content, ELFMAG))
        return false;
    for (const char *at = content; at < content + size;) {
        size_t length = strcspn(at, "\n");
        cleanup_free char *line = length > SHORTEST_PASSWORD ? xmemdup(at, length) : NULL;
        if (line && line_holds_secret(line))
            return true;
        at += length + 1;
    }
    return false;
}

bool content_is_secret(enum content_test test, const char *content, size_t size)
{
    if (test == CONTENT_GIT_LOGIN)
        return holds_url_login(content) || strcasestr(content, "authorization:");
    if (test == CONTENT_ANY || holds_private_key(content, size))
        return true;
    if (test == CONTENT_SETTINGS)
        return settings_hold_secret(content, size);
    /* Settings that are not plain text, UTF-16 for one, cannot be cleared. */
    return test == CONTENT_CREDENTIAL &&
           (strlen(content) != size || text_holds_url_credentials(content) || names_a_secret(content));
}
