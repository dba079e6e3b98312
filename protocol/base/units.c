#include "protocol/base/units.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "protocol/base/cleanup.h"

struct unit {
    const char *name;
    double factor;
};

#define KIB 1024.0
#define LARGEST_VALUE 9e15 /* still exact in a double, and so in JSON */

static const struct unit time_units[] = {{"", 1e3},    {"ms", 1},   {"s", 1e3},   {"m", 6e4},
                                         {"min", 6e4}, {"h", 36e5}, {"d", 864e5}, {NULL, 0}};

static const struct unit size_units[] = {
    {"", 1},         {"b", 1},       {"k", KIB},      {"kb", KIB},     {"kib", KIB},
    {"m", 0x1p20},   {"mb", 0x1p20}, {"mib", 0x1p20}, {"g", 0x1p30},   {"gb", 0x1p30},
    {"gib", 0x1p30}, {"t", 0x1p40},  {"tb", 0x1p40},  {"tib", 0x1p40}, {NULL, 0},
};

/* Reads a decimal number and its unit, whatever the locale. Returns what follows, or NULL. */
static const char *parse_term(const char *text, const struct unit *units, double *ret)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    double value = 0;
    while (isdigit((unsigned char)*text))
        value = value * 10 + (*text++ - '0');
    if (*text == '.' && isdigit((unsigned char)text[1])) {
        double place = 1;
        for (text++; isdigit((unsigned char)*text); text++) {
            place /= 10;
            value += place * (*text - '0');
        }
    }

    text += strspn(text, " ");
    size_t length = 0;
    while (isalpha((unsigned char)text[length]))
        length++;
    for (; units->name; units++) {
        if (strlen(units->name) == length && strncasecmp(text, units->name, length) == 0) {
            *ret = value * units->factor;
            return length == 0 && *text ? NULL : text + length + strspn(text + length, " ");
        }
    }
    return NULL;
}

static int parse_quantity(const char *text, const struct unit *units, bool several_terms, int64_t *ret)
{
    double total = 0;
    do {
        double term = 0;
        text = parse_term(text, units, &term);
        if (!text || (*text && !several_terms))
            return -EINVAL;
        total += term;
    } while (*text);

    if (total > LARGEST_VALUE)
        return -ERANGE;
    /* Zero often means "no limit", so a small value must not round to it. */
    *ret = total > 0 && total < 1 ? 1 : (int64_t)(total + 0.001);
    return 0;
}

int duration_parse_ms(const char *text, int64_t *ret)
{
    return parse_quantity(text, time_units, true, ret);
}

int size_parse_bytes(const char *text, int64_t *ret)
{
    return parse_quantity(text, size_units, false, ret);
}
