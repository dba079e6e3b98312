/* A verb's options as a table, which gives both the parser and --help. The global options (--socket, --json, --color,
 * --help, --version) are added to every table.
 *
 *     bool force = false;
 *     cleanup_strv struct strv globs = {0};
 *     if (!OPTIONS_PARSE(cli, argv, OPERANDS(&globs, 0, SIZE_MAX), OPTION_FLAG('f', "force", &force, "Overwrite")))
 *         return cli->exit_code;
 */
#pragma once

#include "client/sbxctl/cli.h"

/* One of the targets is set. */
struct option_spec {
    char letter; /* or 0 */
    const char *name;
    const char *value_name; /* NULL for a flag */
    const char *help;
    bool *flag;
    const char **text; /* points into argv */
    struct strv *list; /* the option may be repeated */
    int64_t *duration_ms;
    int64_t *count;
};

#define OPTION_FLAG(letter, name, to, help) \
    { \
        letter, name, NULL, help, .flag = (to) \
    }
#define OPTION_TEXT(letter, name, value, to, help) \
    { \
        letter, name, value, help, .text = (to) \
    }
#define OPTION_LIST(letter, name, value, to, help) \
    { \
        letter, name, value, help, .list = (to) \
    }
#define OPTION_DURATION(letter, name, to, help) \
    { \
        letter, name, "DURATION", help, .duration_ms = (to) \
    }
#define OPTION_COUNT(letter, name, to, help) \
    { \
        letter, name, "N", help, .count = (to) \
    }

struct operands {
    struct strv *list;
    size_t min;
    size_t max;
};

#define OPERANDS(list, min, max) ((struct operands){list, min, max})
#define NO_OPERANDS OPERANDS(NULL, 0, 0)

/* False means stop with cli->exit_code: a mistake has been reported, or --help answered. */
bool cli_parse_options(struct cli *cli, char **argv, struct operands operands, const struct option_spec *specs,
                       size_t count);

#define OPTIONS_PARSE(cli, argv, operands, ...) \
    ({ \
        const struct option_spec specs_[] = {__VA_ARGS__}; \
        cli_parse_options(cli, argv, operands, specs_, ARRAY_SIZE(specs_)); \
    })
