/* Makes a copy of a package manager's settings that has lost its credentials. When in doubt, a setting goes too, and so
 * does every comment. Pure. */
#pragma once

#include "backends/masks/secret_content.h"
#include "protocol/base/buffer.h"

/* Whether the format of the file at the absolute `path` is known. */
bool redact_knows(const char *path);
/* The copy, or NULL if nothing is left or the rest cannot be cleared. */
char *redact_settings(const char *path, const struct buffer *text);
/* Whether the format is known, and an address in the text has a login or a token in it. */
bool redact_finds_address_secret(const char *path, const char *text);

/* `name` is as `git config --list` prints it. */
bool redact_git_setting_is_secret(const char *name, const char *value);
/* For one line of ssh's configuration. */
bool redact_ssh_line_is_secret(const char *line);

/* For the files of this module. */
struct settings_format {
    const char *ending; /* of the path */
    bool is_xml;
    /* Where users make names up, a name that begins with none of these keeps only a plain value. Ends with NULL. */
    const char *const *trusted;
};

/* Whether a word of a setting's name, such as "npmAuthToken" or "http.proxy-pass", speaks of a secret or a login. */
bool redact_name_is_secret(const char *name, size_t size);
/* Appends the text with the logins, tokens and queries of its addresses taken out. Returns false if what is left may
 * still hold a secret: a long random word, or a login that cannot be told from its host. */
bool redact_clean_value(const char *text, size_t size, struct buffer *out);
/* A switch, a short number, a version, a path or an address. */
bool redact_value_is_plain(const char *value, size_t size);
/* Both return false for a text that they cannot follow. */
bool redact_lines(const struct settings_format *format, const char *text, struct buffer *out);
bool redact_xml(const char *text, struct buffer *out);
