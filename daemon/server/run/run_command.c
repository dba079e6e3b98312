/* The driver of an ordinary run: one sandbox, for one command. */

#include <string.h>

#include "daemon/server/run/background.h"
#include "daemon/server/run/prebuilt.h"
#include "daemon/server/run/run_parts.h"
#include "protocol/policy/command.h"

static void build_argv(const struct run *run, bool is_script, struct strv *out)
{
    const struct run_spec *spec = &run->spec;
    /* Inside a sandbox, init looks for the shell. */
    if (is_script && spec->escalation) {
        strv_add(out, access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");
        strv_add(out, "-c");
        strv_add(out, "--");
    }
    if (is_script)
        strv_add(out, spec->command);
    else
        strv_extend(out, &spec->argv);
    if (!spec->escalation)
        node_permissions_wrap(&run->policy, out, is_script);
}

struct sandbox_spec run_sandbox_spec(const struct run_spec *spec, const struct policy *policy)
{
    return (struct sandbox_spec){
        .kind = PLAN_COMMAND,
        .policy = policy,
        .inherit_env = &spec->inherit_env,
        .env = &spec->env,
        .cwd = spec->cwd,
        .tty_rows = spec->tty_rows,
        .tty_cols = spec->tty_cols,
        .has_job_control = spec->has_job_control,
        .has_no_input = spec->input.size == 0 && !spec->open_stdin,
        .is_traced = spec->is_traced,
    };
}

/* Quotes the words that a shell would not take as they are. */
static char *spell_command(const struct strv *argv)
{
    struct buffer text = {0};
    for (size_t i = 0; i < argv->count && text.size < LIMIT_LABEL_BYTES; i++) {
        const char *word = argv->items[i];
        const char *quote = word[0] && !strpbrk(word, " \t\n\"'\\$`;&|<>()*?[]{}#~!") ? ""
                            : strchr(word, '\'')                                      ? "\""
                                                                                      : "'";
        buffer_printf(&text, "%s%s%.*s%s", i > 0 ? " " : "", quote, LIMIT_LABEL_BYTES, word, quote);
    }
    return buffer_take(&text);
}

struct doing run_doing(const struct run *run)
{
    struct doing doing = {.is_one_shot = run->spec.owns_workspace};
    cleanup_free char *spelled = run->spec.command ? NULL : spell_command(&run->spec.argv);
    memcpy(doing.run, run->id, sizeof(doing.run));
    doing_set_command(&doing, run->spec.command ?: spelled);
    return doing;
}

static int start(struct run *run, const int stdio[3], struct error *err)
{
    const struct run_spec *spec = &run->spec;
    if (!spec->escalation && run_refuse_unless_allowed(run))
        return 0;

    bool is_script = spec->argv.count == 0;
    cleanup_strv struct strv argv = {0};
    build_argv(run, is_script, &argv);
    struct sandbox_spec wanted = run_sandbox_spec(spec, &run->policy);
    wanted.kind = spec->escalation ? PLAN_ESCALATED : is_script ? PLAN_SCRIPT : PLAN_COMMAND;
    const struct doing doing = run_doing(run);
    wanted.id = run->id;
    wanted.doing = &doing;
    wanted.argv = &argv;
    wanted.attributes = spec->attributes;
    memcpy(wanted.stdio, stdio, sizeof(wanted.stdio));

    struct caller caller = run_caller(run);
    struct sandbox *sandbox = spec->prebuilt ? TAKE_PTR(spec->prebuilt->sandbox) : NULL;
    cleanup_buffer struct buffer late_command = {0};
    int r = sandbox ? sandbox_assign(sandbox, &wanted, &late_command, err)
                    : sandbox_open(&caller, run->workspace, &wanted, &sandbox, err);
    if (r < 0)
        return r;
    run_announce(run, sandbox);
    return sandbox_send(sandbox, CONTROL_GO, &late_command, NULL, err);
}

/* What a program writes before it stops gives the terminal back, so that has to arrive first. */
static void tell_of_suspension(struct run *run)
{
    run_streams_catch_up(run);
    if (run->observer.suspended)
        run->observer.suspended(run->observer.context, run);
}

static bool on_event(struct run *run, const struct message *message)
{
    if (message->type == EVENT_SUSPENDED)
        tell_of_suspension(run);
    if (message->type != EVENT_COMMAND_ENDED)
        return false;
    struct record record = message_record(message);
    pass_outcome(PASS_READ(&record), &run->outcome);
    return true;
}

static struct json_object *finish(struct run *run)
{
    struct json_object *scan = NULL;
    return background_adopt(run, &scan) ? scan : sandbox_close(run->sandbox);
}

const struct run_driver run_command_driver = {
    .start = start,
    .stop_message = CONTROL_STOP,
    .on_event = on_event,
    .finish = finish,
};
