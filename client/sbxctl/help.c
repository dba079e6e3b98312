#include "client/sbxctl/help.h"

#include "client/sbxctl/print.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/alloc.h"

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

void help_print(const struct verb *verb, const struct option_spec *specs, size_t count)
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
            print_line(stdout, PLAIN, "  -%c, %-24s%s", spec->letter, form, spec->help);
        else
            print_line(stdout, PLAIN, "      %-24s%s", form, spec->help);
    }
    if (!verb)
        fputs("\n'sbxctl VERB --help' describes a verb, and 'man sbxctl' all of them.\n", stdout);
}
