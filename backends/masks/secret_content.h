/* Tells from its bytes whether a file of a doubtful name holds a secret. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define LIMIT_EXAMINED_BYTES (16L * 1024 * 1024) /* a bigger file of a doubtful name is masked unread */

enum content_test {
    CONTENT_ANY,         /* the name is proof enough */
    CONTENT_PRIVATE_KEY, /* a key in PEM, OpenSSH, PGP, PuTTY or age form, also inside JSON */
    CONTENT_CREDENTIAL,  /* that, a setting whose name speaks of a secret, or a URL with a password */
    CONTENT_GIT_LOGIN,   /* a password or a token in a repository's configuration */
    CONTENT_SETTINGS,    /* for files that mostly hold none: a key, a token, or a secret's name with a literal value */
};

/* A NUL must follow the content. */
bool content_is_secret(enum content_test test, const char *content, size_t size);
