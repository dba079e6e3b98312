#include "client/sbxctl/options.h"

#include <getopt.h>

#include "client/sbxctl/help.h"
#include "client/sbxctl/print.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/base/units.h"

#define OPERAND 1           /* what getopt returns for one */
#define FIRST_LONG_CODE 256 /* plus the option's index */

static bool stop(struct cli *cli, int exit_code)
{
    cli->exit_code = exit_code;
    return false;
}

static bool store(struct cli *cli, const struct option_spec *spec, const char *value)
{
    if (spec->flag) {
        *spec->flag = true;
    } else if (!*value) {
        return stop(cli, cli_usage(cli, "--%s needs a value that is not empty", spec->name));
    } else if (spec->text) {
        *spec->text = value;
    } else if (spec->list) {
        strv_add(spec->list, value);
    } else if (spec->duration_ms) {
        if (duration_parse_ms(value, spec->duration_ms) < 0)
            return stop(cli, cli_usage(cli, "--%s takes a duration such as 30s or 5m, not '%s'", spec->name, value));
    } else {
        if (value[strspn(value, "0123456789")] || strlen(value) > 15)
            return stop(cli, cli_usage(cli, "--%s takes a whole number, not '%s'", spec->name, value));
        *spec->count = strtoll(value, NULL, 10);
    }
    return true;
}

static const struct option_spec *spec_of(int code, const struct option_spec *specs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (code == FIRST_LONG_CODE + (int)i || (code != 0 && code == specs[i].letter))
            return &specs[i];
    return NULL;
}

static bool complain(struct cli *cli, int code, const struct option_spec *spec, const char *word)
{
    if (spec)
        return stop(cli, cli_usage(cli, "--%s %s value", spec->name, code == ':' ? "needs a" : "takes no"));
    if (optopt != 0)
        return stop(cli, cli_usage(cli, "unknown option -%c", optopt));
    return stop(cli, cli_usage(cli, "unknown option %s", word));
}

static bool scan(struct cli *cli, char **argv, const struct option_spec *specs, size_t count, struct strv *operands)
{
    cleanup_free struct option *long_options = xcalloc(count + 1, sizeof(*long_options));
    cleanup_buffer struct buffer letters = {0};
    buffer_append_string(&letters, !cli->verb || cli->verb->runs_command ? "+:" : "-:");
    for (size_t i = 0; i < count; i++) {
        long_options[i] = (struct option){specs[i].name, !specs[i].flag, NULL, FIRST_LONG_CODE + (int)i};
        if (specs[i].letter)
            buffer_printf(&letters, "%c%s", specs[i].letter, specs[i].flag ? "" : ":");
    }

    int argc = 0;
    while (argv[argc])
        argc++;
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters.data, long_options, NULL)) != -1;) {
        const struct option_spec *spec = spec_of(code, specs, count);
        if (code == OPERAND)
            strv_add(operands, optarg);
        else if (!spec)
            return complain(cli, code, spec_of(optopt, specs, count), argv[optind - 1]);
        else if (!store(cli, spec, optarg))
            return false;
    }
    for (int i = optind; i < argc; i++)
        strv_add(operands, argv[i]);
    return true;
}

static bool choose_colour(struct cli *cli, const char *when)
{
    static const char *const names[] = {[COLOUR_AUTO] = "auto", [COLOUR_ALWAYS] = "always", [COLOUR_NEVER] = "never"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (string_equal(when, names[i])) {
            print_choose_colour((enum colour_choice)i);
            return true;
        }
    }
    return stop(cli, cli_usage(cli, "--color takes auto, always or never, not '%s'", when));
}

bool cli_parse_options(struct cli *cli, char **argv, struct operands operands, const struct option_spec *specs,
                       size_t count)
{
    const char *colour = NULL;
    bool help = false;
    bool version = false;
    const struct option_spec globals[] = {
        OPTION_TEXT(0, "socket", "PATH", &cli->socket_path, "The daemon's socket (default: $SANDBOXD_SOCKET)"),
        OPTION_FLAG(0, "json", &cli->json, "Print the daemon's result as JSON"),
        OPTION_TEXT(0, "color", "WHEN", &colour, "auto, always or never"),
        OPTION_FLAG('h', "help", &help, "Show this help"),
        OPTION_FLAG('V', "version", &version, "Show the version"),
    };
    size_t total = count + ARRAY_SIZE(globals);
    cleanup_free struct option_spec *all = xcalloc(total, sizeof(*all));
    for (size_t i = 0; i < total; i++)
        all[i] = i < count ? specs[i] : globals[i - count];

    cleanup_strv struct strv unwanted = {0};
    struct strv *found = operands.list ? operands.list : &unwanted;
    if (!scan(cli, argv, all, total, found) || (colour && !choose_colour(cli, colour)))
        return false;
    if (help)
        help_print(cli->verb, all, total);
    else if (version)
        print_line(stdout, PLAIN, "sbxctl %s", sbx_version());
    if (help || version)
        return stop(cli, EXIT_SUCCESS);

    if (found->count > operands.max)
        return stop(cli, cli_usage(cli, "unexpected argument '%s'", found->items[operands.max]));
    if (found->count < operands.min)
        return stop(cli, cli_usage(cli, "an argument is missing: sbxctl %s %s", cli->verb->name, cli->verb->usage));
    return true;
}
