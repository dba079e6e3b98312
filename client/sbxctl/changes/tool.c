#include "client/sbxctl/changes/tool.h"

#include <signal.h>

#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/scratch.h"
#include "client/sbxctl/signals.h"
#include "client/sbxctl/user_command.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* Returns how many changes there are. */
static int64_t export_side(struct cli *cli, struct json_object *params, const char *directory, bool is_original)
{
    json_set_string(params, "directory", directory);
    json_set_bool(params, "original", is_original);
    cleanup_json struct json_object *result = NULL;
    int r = cli_try(cli, "workspace.export", json_object_get(params), &result);
    return r < 0 ? r : json_get_int(json_get(result, "summary"), "total", 0);
}

static int run_tool(struct cli *cli, const char *command, const char *old, const char *new)
{
    cleanup_free char *old_word = text_shell_word(old);
    cleanup_free char *new_word = text_shell_word(new);
    cleanup_free char *script = xasprintf("%s %s %s", command, old_word, new_word);
    pid_t pid = user_command_start(script, STDIN_FILENO);
    /* Such programs exit with 1 to say that they found a difference. */
    if (pid > 0 && user_command_wait(pid))
        return 0;
    error_set(&cli->err, pid < 0 ? pid : -ENOENT, "cannot run %s", command);
    return error_hint(&cli->err, "--tool takes a shell command that compares two directories, such as 'meld'");
}

static int compare_in(struct cli *cli, struct json_object *params, const char *command, const char *scratch)
{
    cleanup_free char *old = path_join(scratch, "old");
    cleanup_free char *new = path_join(scratch, "new");
    int64_t count = export_side(cli, params, old, true);
    if (count > 0)
        count = export_side(cli, params, new, false);
    /* Through a command's link, the tool would show and edit a file of the host. */
    int r = scratch_make_plain(scratch);
    if (count <= 0)
        return (int)count;
    return r < 0 ? error_set(&cli->err, r, "cannot prepare %s", scratch) : run_tool(cli, command, old, new);
}

static void warn_of_git_files(struct cli *cli)
{
    struct json_object *params = target_params(cli);
    json_append(json_set_array(params, "include"), json_new_text(GIT_GLOB));
    json_set_int(params, "limit", 1);
    cleanup_json struct json_object *result = cli_call(cli, "workspace.changes", params);
    if (json_get_int(result, "sensitive", 0) > 0)
        print_tagged(stderr, YELLOW,
                     "warning:", "the tool is not shown the sensitive changes in .git: see 'sbxctl status'");
}

void compare_with_tool(struct cli *cli, struct json_object *params, const char *command)
{
    static const int numbers[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    /* An editor runs git in the directories that it opens, and git would obey a command's configuration. */
    cleanup_strv struct strv exclude = {0};
    selection_globs(cli, &cli->exclude, false, &exclude);
    strv_add(&exclude, GIT_GLOB);
    json_set_strv(params, "exclude", &exclude);
    json_set_bool(params, "progress", true);
    warn_of_git_files(cli);

    signals_catch(cli, numbers, ARRAY_SIZE(numbers));
    char *scratch = scratch_make(cli);
    int r = compare_in(cli, params, command, scratch);
    scratch_remove(scratch);
    int number = signals_take();
    if (number != 0)
        signals_die(number);
    signals_release();
    if (r < 0)
        cli_fail(cli);
}
