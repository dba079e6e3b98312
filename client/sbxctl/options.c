#include "client/sbxctl/options.h"

#include <getopt.h>

#include "client/sbxctl/verbs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/base/units.h"

#define OPERAND 1           /* what getopt returns for one */
#define FIRST_LONG_CODE 256 /* plus the option's index */

static void print_heading(const char *heading)
{
    print_newline(stdout);
    print_line(stdout, BOLD, "%s:", heading);
}

static void print_overview(void)
{
    fputs("Usage: sbxctl [OPTIONS] VERB ...\n\n"
          "Run commands in a confined layer over your project, then keep or drop what they changed.\n\n"
          "  sbxctl run -- make     # the project is untouched\n"
          "  sbxctl diff            # what it changed\n"
          "  sbxctl apply           # or discard\n",
          stdout);
    for (const struct verb_group *group = verb_groups; group->heading; group++) {
        print_heading(group->heading);
        for (const struct verb *const *verb = group->verbs; *verb; verb++)
            print_line(stdout, PLAIN, "  %-12s%s", (*verb)->name, (*verb)->summary);
    }
}

/* With no verb, the list of verbs. */
static void print_help(const struct verb *verb, const struct option_spec *specs, size_t count)
{
    if (!verb)
        print_overview();
    else
        printf("Usage: sbxctl %s %s\n\n%s.\n", verb->name, verb->usage, verb->summary);
    if (verb && verb->details)
        printf("\n%s\n", verb->details);

    print_heading("Options");
    for (const struct option_spec *spec = specs; spec < specs + count; spec++) {
        cleanup_free char *form = xasprintf("--%s %s", spec->name, spec->value_name ? spec->value_name : "");
        if (spec->letter)
            print_line(stdout, PLAIN, "  -%c, %-25s%s", spec->letter, form, spec->help);
        else
            print_line(stdout, PLAIN, "      %-25s%s", form, spec->help);
    }
    if (!verb)
        fputs("\n'sbxctl VERB --help' describes a verb, and 'man sbxctl' all of them.\n", stdout);
}

static void store(struct cli *cli, const struct option_spec *spec, const char *value)
{
    if (spec->flag) {
        *spec->flag = true;
    } else if (!*value) {
        cli_usage(cli, "--%s needs a value that is not empty", spec->name);
    } else if (spec->text) {
        *spec->text = value;
    } else if (spec->list) {
        strv_add(spec->list, value);
    } else if (spec->duration_ms) {
        if (duration_parse_ms(value, spec->duration_ms) < 0)
            cli_usage(cli, "--%s takes a duration such as 30s or 5m, not '%s'", spec->name, value);
    } else {
        if (value[strspn(value, "0123456789")] || strlen(value) > 15)
            cli_usage(cli, "--%s takes a whole number, not '%s'", spec->name, value);
        *spec->count = strtoll(value, NULL, 10);
    }
}

static const struct option_spec *spec_of(int code, const struct option_spec *specs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (code == FIRST_LONG_CODE + (int)i || (code != 0 && code == specs[i].letter))
            return &specs[i];
    return NULL;
}

static _Noreturn void complain(struct cli *cli, int code, const struct option_spec *spec, const char *word)
{
    if (spec)
        cli_usage(cli, "--%s %s value", spec->name, code == ':' ? "needs a" : "takes no");
    if (optopt != 0)
        cli_usage(cli, "unknown option -%c", optopt);
    cli_usage(cli, "unknown option %s", word);
}

static void scan(struct cli *cli, char **argv, const struct option_spec *specs, size_t count)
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
            strv_add(&cli->operands, optarg);
        else if (!spec)
            complain(cli, code, spec_of(optopt, specs, count), argv[optind - 1]);
        else
            store(cli, spec, optarg);
    }
    for (int i = optind; i < argc; i++)
        strv_add(&cli->operands, argv[i]);
}

static void choose_colour(struct cli *cli, const char *when)
{
    static const char *const names[] = {
        [COLOUR_AUTO] = "auto", [COLOUR_ALWAYS] = "always", [COLOUR_NEVER] = "never", NULL};
    int choice = names_find(names, when);
    if (choice < 0)
        cli_usage(cli, "--color takes auto, always or never, not '%s'", when);
    print_choose_colour((enum colour_choice)choice);
}

void options_parse(struct cli *cli, char **argv, struct operands operands, const struct option_spec *specs,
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

    scan(cli, argv, all, total);
    if (colour)
        choose_colour(cli, colour);
    if (help)
        print_help(cli->verb, all, total);
    else if (version)
        print_line(stdout, PLAIN, "sbxctl %s", sbx_version());
    if (help || version)
        _exit(cli_finish(cli, EXIT_SUCCESS));

    if (cli->operands.count > operands.max)
        cli_usage(cli, "unexpected argument '%s'", cli->operands.items[operands.max]);
    if (cli->operands.count < operands.min)
        cli_usage(cli, "an argument is missing: sbxctl %s %s", cli->verb->name, cli->verb->usage);
}
