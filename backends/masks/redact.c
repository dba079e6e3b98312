/* Which files are known, and what marks a name or a value as a secret in all of them. */

#include "backends/masks/redact.h"

#include <ctype.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define SHORTEST_RANDOM_WORD 16
#define LONGEST_PLAIN_NUMBER 3
#define WORD_ENDS " \t\r\n\"'<>"
#define SCHEME_END "://"

/* clang-format off */
static const char *const gradle_names[] = {
    "org.gradle.", "systemProp.http", "systemProp.socks", "systemProp.java", "systemProp.jdk.", "systemProp.file.",
    "systemProp.org.gradle.internal.", "kotlin.", "android.", NULL,
};
static const char *const bundler_names[] = {
    "BUNDLE_PATH:", "BUNDLE_WITH:", "BUNDLE_WITHOUT:", "BUNDLE_MIRROR__", "BUNDLE_BUILD__", "BUNDLE_BIN:", NULL,
};

static const struct settings_format formats[] = {
    {"npmrc"}, {"/.yarnrc"}, {"/.yarnrc.yml"}, {"/pnpm/rc"}, {"bunfig.toml"}, {"/pip.conf"}, {"/.pypirc"},
    {"/uv.toml"}, {"/pypoetry/config.toml"}, {"/pdm/config.toml"}, {"condarc"}, {"mambarc"}, {"gemrc"},
    {"cargo/config"}, {"cargo/config.toml"}, {"/go/env"}, {"/.sbt/repositories"}, {"/.wgetrc"},
    {"/gradle.properties", .trusted = gradle_names}, {"bundle/config", .trusted = bundler_names},
    {"/.m2/settings.xml", .is_xml = true}, {"/NuGet.Config", .is_xml = true},
};

static const char *const secret_parts[] = {
    "token", "secret", "passw", "passphrase", "pwd", "credential", "apikey", "privatekey", "cookie", "authoriz",
    "username", "header", "bearer", NULL,
};
static const char *const secret_words[] = {
    "auth", "key", "keys", "apikeys", "pass", "pw", "pat", "pin", "otp", "login", "creds", "user", "session", NULL,
};
/* clang-format on */

static const struct settings_format *format_of(const char *path)
{
    size_t length = strlen(path);
    for (const struct settings_format *format = formats; format < formats + ARRAY_SIZE(formats); format++)
        if (length >= strlen(format->ending) && string_equal(path + length - strlen(format->ending), format->ending))
            return format;
    return NULL;
}

bool redact_knows(const char *path)
{
    return format_of(path) != NULL;
}

bool redact_name_is_secret(const char *name, size_t size)
{
    cleanup_free char *text = xmemdup(name, size);
    for (const char *const *part = secret_parts; *part; part++)
        if (strcasestr(text, *part))
            return true;
    for (const char *at = text; *at;) {
        size_t length = 0;
        while (isalpha((unsigned char)at[length]) &&
               !(length > 0 && isupper((unsigned char)at[length]) && islower((unsigned char)at[length - 1])))
            length++;
        for (const char *const *word = secret_words; *word; word++)
            if (strlen(*word) == length && strncasecmp(at, *word, length) == 0)
                return true;
        at += MAX(length, 1);
    }
    return false;
}

static bool starts_with_uuid(const char *text)
{
    for (const char *form = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"; *form; form++, text++)
        if (*form == '-' ? *text != '-' : !isxdigit((unsigned char)*text))
            return false;
    return true;
}

/* It has a digit, or more capitals than a name in camel case has. */
static bool holds_random_word(const char *text)
{
    for (const char *at = text; *at;) {
        size_t length = 0;
        size_t digits = 0;
        size_t capitals = 0;
        for (; isalnum((unsigned char)at[length]); length++) {
            digits += isdigit((unsigned char)at[length]) != 0;
            capitals += isupper((unsigned char)at[length]) != 0;
        }
        bool is_mixed = digits > 0 || (3 * capitals > length && capitals < length);
        if ((length >= SHORTEST_RANDOM_WORD && is_mixed) || starts_with_uuid(at))
            return true;
        at += MAX(length, 1);
    }
    return false;
}

static void cut(char *start, const char *end)
{
    memmove(start, end, strlen(end) + 1);
}

/* `host` follows a scheme. In a list such as GOPROXY's, the address ends where the next one's scheme begins. */
static bool clean_address(char *host)
{
    const char *sign = memrchr(host, '@', strcspn(host, "/"));
    if (sign)
        cut(host, sign + 1);
    char *path = host + strcspn(host, "/,|");
    /* A password with a slash in it looks like a port. */
    const char *colon = host[0] == '[' ? NULL : memchr(host, ':', (size_t)(path - host));
    if (colon && !strchr("/,|]}?", colon[1 + strspn(colon + 1, "0123456789")]))
        return false;
    /* Conda's tokens. */
    char *token = strstr(path, "/t/");
    if (token && token < path + strcspn(path, ",|"))
        cut(token, token + strlen("/t/") + strcspn(token + strlen("/t/"), "/,|]"));
    char *query = host + strcspn(host, "?#,|");
    if (*query == '?' || *query == '#')
        cut(query, query + strcspn(query, ",|]"));
    return true;
}

static bool clean_word(char *word)
{
    /* A path may have a hash in it, as Nix's do. */
    const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : word;
    if (((value[0] == '/' && value[1] != '/') || value[0] == '~') && !strstr(word, SCHEME_END))
        return !strchr(value, '@') || !strchr(value, ':');
    for (char *scheme = word; (scheme = strstr(scheme, SCHEME_END));)
        if (!clean_address(scheme += strlen(SCHEME_END)))
            return false;
    /* A login without a scheme, or the rest of one. A package's scope follows a slash, or begins the word. */
    const char *sign = strrchr(word, '@');
    return !(sign && sign[-(sign > word)] != '/' && memchr(word, ':', (size_t)(sign - word))) &&
           !holds_random_word(word);
}

bool redact_clean_value(const char *text, size_t size, struct buffer *out)
{
    cleanup_free char *copy = xmemdup(text, size);
    for (const char *at = copy; *at;) {
        size_t length = strspn(at, WORD_ENDS);
        buffer_append(out, at, length);
        at += length;
        length = strcspn(at, WORD_ENDS);
        cleanup_free char *word = xmemdup(at, length);
        if (!clean_word(word))
            return false;
        buffer_append_string(out, word);
        at += length;
    }
    return true;
}

bool redact_value_is_plain(const char *value, size_t size)
{
    cleanup_free char *copy = xmemdup(value, size);
    char *text = copy + strspn(copy, WORD_ENDS);
    size_t length = strcspn(text, WORD_ENDS);
    if (text[length + strspn(text + length, WORD_ENDS)])
        return false;
    text[length] = '\0';
    bool is_number = strspn(text, "0123456789.") == length && (length <= LONGEST_PLAIN_NUMBER || strchr(text, '.'));
    return is_number || (text[0] == '/' && strchr(text + 1, '/')) || string_starts_with(text, "http://") ||
           string_starts_with(text, "https://") || string_starts_with(text, "file:/") ||
           names_find((const char *const[]){"true", "false", "UTF-8", NULL}, text) >= 0;
}

char *redact_settings(const char *path, const struct buffer *text)
{
    const struct settings_format *format = format_of(path);
    const char *content = buffer_string(text);
    cleanup_buffer struct buffer copy = {0};
    if (!format || strlen(content) != text->size ||
        !(format->is_xml ? redact_xml(content, &copy) : redact_lines(format, content, &copy)))
        return NULL;
    content = buffer_string(&copy);
    bool is_blank = !content[strspn(content, " \t\r\n")];
    return is_blank || content_is_secret(CONTENT_SETTINGS, content, copy.size) ? NULL : buffer_take(&copy);
}

bool redact_finds_address_secret(const char *path, const char *text)
{
    for (const char *at = redact_knows(path) ? text : ""; (at = strstr(at, SCHEME_END));) {
        size_t size = strcspn(at, WORD_ENDS);
        cleanup_buffer struct buffer clean = {0};
        /* The user of git over ssh is no secret. */
        if (!string_starts_with(at, SCHEME_END "git@") && (!redact_clean_value(at, size, &clean) || clean.size != size))
            return true;
        at += size;
    }
    return false;
}

static bool names_strong_secret(const char *text)
{
    for (const char *const *part = (const char *const[]){"token", "secret", "passw", "apikey", NULL}; *part; part++)
        if (strcasestr(text, *part))
            return true;
    return false;
}

bool redact_git_setting_is_secret(const char *name, const char *value)
{
    const char *key = strrchr(name, '.') + 1;
    bool is_harmless = string_starts_with(name, "alias.") || string_starts_with(key, "user");
    if ((!is_harmless && redact_name_is_secret(key, strlen(key))) || string_equal(key, "smtppass") ||
        (string_equal(key, "proxy") && strchr(value, '@')))
        return true;
    cleanup_free char *line = xasprintf("%s = %s", name, value);
    /* Any name before a host may be a token, but for git's own. */
    for (const char *at = line; (at = strstr(at, "http")); at++) {
        const char *host = at + strlen("http") + (at[strlen("http")] == 's');
        if (string_starts_with(host, SCHEME_END) && host[3 + strcspn(host + 3, "@/ ")] == '@')
            return true;
    }
    return content_is_secret(CONTENT_SETTINGS, line, strlen(line)) ||
           (string_equal(key, "helper") && value[0] == '!' && strstr(value, "password=") &&
            !strstr(value, "password=$"));
}

bool redact_ssh_line_is_secret(const char *line)
{
    const char *text = line + strspn(line, " \t#");
    bool runs_or_sets = strcasestr(text, "Command") || strncasecmp(text, "SetEnv", strlen("SetEnv")) == 0;
    const char *free_text = runs_or_sets ? text : strchrnul(line, '#');
    return content_is_secret(CONTENT_SETTINGS, text, strlen(text)) || names_strong_secret(free_text) ||
           strstr(free_text, "sshpass") || strstr(free_text, "-auth");
}
