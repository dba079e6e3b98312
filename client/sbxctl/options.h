/* A verb's options as a table, which gives both the parser and --help. The global options (--socket, --json, --color,
 * --help, --version) are added to every table.
 *
 *     bool force = false;
 *     OPTIONS_PARSE(cli, argv, OPERANDS(0, SIZE_MAX), OPTION_FLAG('f', "force", &force, "Overwrite"));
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

#define OPTION_FLAG(letter, name, to, help) ((struct option_spec){letter, name, NULL, help, .flag = (to)})
#define OPTION_TEXT(letter, name, value, to, help) ((struct option_spec){letter, name, value, help, .text = (to)})
#define OPTION_LIST(letter, name, value, to, help) ((struct option_spec){letter, name, value, help, .list = (to)})
#define OPTION_DURATION(letter, name, to, help) \
    ((struct option_spec){letter, name, "DURATION", help, .duration_ms = (to)})
#define OPTION_COUNT(letter, name, to, help) ((struct option_spec){letter, name, "N", help, .count = (to)})

struct operands {
    size_t min;
    size_t max;
};

#define OPERANDS(min, max) ((struct operands){min, max})
#define NO_OPERANDS OPERANDS(0, 0)

/* Fills cli->operands and the options' targets. Exits after a mistake, --help or --version. */
void options_parse(struct cli *cli, char **argv, struct operands operands, const struct option_spec *specs,
                   size_t count);

#define OPTIONS_PARSE(cli, argv, operands, ...) \
    ({ \
        const struct option_spec specs_[] = {__VA_ARGS__}; \
        options_parse(cli, argv, operands, specs_, ARRAY_SIZE(specs_)); \
    })

/* The first operand, or NULL. */
static inline const char *cli_operand(const struct cli *cli)
{
    return cli->operands.count > 0 ? cli->operands.items[0] : NULL;
}
