/* cmocka, with the headers that it wants first, and lists of strings written in place. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/strv.h"
#include "protocol/base/text.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Borrowed: never freed and never added to. */
#define LIST(...) \
    ((struct strv){.items = (char *[]){__VA_ARGS__, NULL}, .count = sizeof((char *[]){__VA_ARGS__}) / sizeof(char *)})
