/* sbxctl: reads the global options and hands over to a verb. */
#include <fcntl.h>

#include "client/sbxctl/pager.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"

const struct verb_group verb_groups[] = {
    {"Run", {&verb_run, &verb_shell, &verb_why, &verb_stop}},
    {"Pending changes",
     {&verb_status, &verb_diff, &verb_review, &verb_apply, &verb_resolve, &verb_discard, &verb_undo, &verb_redo}},
    {"History", {&verb_history, &verb_revert, &verb_checkpoint, &verb_rollback}},
    {"Workspaces", {&verb_new, &verb_ls, &verb_fork, &verb_export, &verb_gc}},
    {"Runs and approvals", {&verb_log, &verb_show, &verb_kill, &verb_approve, &verb_deny}},
    {"Policy and host", {&verb_policy, &verb_doctor, &verb_mcp}},
    {NULL},
};

static const struct verb *verb_find(const char *name)
{
    for (const struct verb_group *group = verb_groups; group->heading; group++)
        for (const struct verb *const *verb = group->verbs; *verb; verb++)
            if (string_equal((*verb)->name, name))
                return *verb;
    return NULL;
}

/* The socket must not land on a standard descriptor that the caller closed. */
static void open_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            exit(EXIT_SANDBOX);
}

static void dispatch(struct cli *cli, char **argv)
{
    /* As with git, the place may be named before the verb. */
    OPTIONS_PARSE(cli, argv, OPERANDS(0, SIZE_MAX), TARGET_OPTIONS(cli), PAGER_OPTION(cli));
    cleanup_strv struct strv words = cli->operands;
    cli->operands = (struct strv){0};
    if (words.count == 0)
        cli_usage(cli, "no verb was given; to begin, try 'sbxctl run -- COMMAND'");

    bool wants_help = string_equal(words.items[0], "help");
    const char *name = words.items[wants_help];
    char *help_argv[] = {"sbxctl", "--help", NULL};
    cli->verb = verb_find(name);
    if (cli->verb)
        cli->verb->main(cli, wants_help ? help_argv : words.items);
    else if (name)
        cli_usage(cli, "unknown verb '%s'", name);
    else
        dispatch(cli, help_argv);
}

int main(int argc, char **argv)
{
    static char stderr_buffer[BUFSIZ];
    if (argc < 1)
        return EXIT_USAGE;
    open_standard_descriptors();
    setvbuf(stderr, stderr_buffer, _IOLBF, sizeof(stderr_buffer));

    struct cli cli = {0};
    dispatch(&cli, argv);
    return cli_finish(&cli, cli.exit_code);
}
