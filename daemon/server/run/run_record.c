/* A run as JSON, for replies and for the database. */

#include <inttypes.h>
#include <stdio.h>

#include "daemon/server/run/replay.h"
#include "daemon/server/run/run_parts.h"
#include "daemon/server/workspace/workspace_ops.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

/* A live run is saved again and again, so a longer recipe waits for its end. */
#define LIVE_RECIPE_BYTES 16384

static void set_resources(struct run *run)
{
    struct json_object *resources = json_set_object(run->record, "resources");
    json_set_int(resources, "cpu_ms", run->outcome.cpu_ms);
    json_set_int(resources, "max_rss_bytes", run->outcome.max_rss_bytes);
}

void run_record_begin(struct run *run)
{
    /* What the driver has recorded already goes on top. */
    cleanup_json struct json_object *early = run->record;
    struct json_object *record = run->record = json_new_object();
    struct workspace *workspace = run->workspace;
    json_set_string(record, "run", run->id);
    json_set_string(record, "workspace", workspace->id);
    json_set_string(record, "source", workspace->source);
    json_set_string(record, "status", run_status_names[STATUS_RUNNING]);
    json_set(record, "exit_code", NULL);
    json_set(record, "signal", NULL);
    if (run->spec.command)
        json_set_string(record, "command", run->spec.command);
    else
        json_set_strv(record, "argv", &run->spec.argv);
    json_set_string(record, "cwd", run->spec.cwd ? run->spec.cwd : workspace->source);
    json_set_int(record, "started_at", realtime_ms());
    json_set_int(record, "duration_ms", 0);
    set_resources(run);
    json_set(record, "summary", summary_new_empty());
    json_set_array(record, "denials");
    json_set_array(record, "warnings");
    json_set(record, "limit", NULL);
    json_set(record, "disposition", NULL);
    json_set(record, "metadata", json_object_get(run->spec.metadata));
    json_merge(record, early);
    run->recipe = replay_recipe_of(run);

    STRV_EACH (warning, &workspace->warnings)
        run_record_warning(run, warning);
    strv_free(&workspace->warnings);
    run->changes = json_new_object();
    json_set_array(run->changes, "changes");
}

static struct json_object *record_list(struct run *run, const char *key)
{
    struct json_object *list = json_get(run->record, key);
    return json_object_is_type(list, json_type_array) ? list : json_set_array(run->record, key);
}

/* A shell's first command hears of the same things as the shell's start did. */
static void add_warning_once(struct run *run, struct json_object *warning)
{
    struct json_object *warnings = record_list(run, "warnings");
    JSON_EACH (known, warnings)
        if (json_object_equal(known, warning))
            return;
    json_append(warnings, json_object_get(warning));
}

void run_record_warning(struct run *run, const char *text)
{
    cleanup_json struct json_object *warning = json_new_text(text);
    add_warning_once(run, warning);
}

void run_record_denial(struct run *run, const char *kind, const char *target, const char *reason, const char *allow)
{
    struct json_object *denial = json_new_object_with("kind", kind);
    json_set_string(denial, "target", target);
    json_set(denial, "reason", json_new_text(reason));
    json_set(denial, "allow", json_new_text(allow));
    json_append(record_list(run, "denials"), denial);
}

void run_record_scan(struct run *run, struct json_object *scan)
{
    JSON_EACH (warning, json_get(scan, "warnings"))
        add_warning_once(run, warning);
    json_extend(record_list(run, "denials"), json_get(scan, "denials"));
    if (json_get(scan, "summary"))
        json_set(run->record, "summary", json_object_get(json_get(scan, "summary")));

    run->changed_paths = json_get_int(json_get(scan, "summary"), "total", 0);
    json_merge(run->changes, scan);
    static const char *const elsewhere[] = {"warnings", "denials", "summary", "pending"};
    for (size_t i = 0; i < ARRAY_SIZE(elsewhere); i++)
        json_object_object_del(run->changes, elsewhere[i]);
}

void run_record_outcome(struct run *run)
{
    json_set_string(run->record, "status", run_status_names[run->status]);
    if (run->outcome.exit_code >= 0 && run->outcome.signal == 0)
        json_set_int(run->record, "exit_code", run->outcome.exit_code);
    if (run->outcome.signal != 0)
        json_set_int(run->record, "signal", run->outcome.signal);
    set_resources(run);
}

static void fill_row(const struct run *run, struct run_row *row)
{
    *row = (struct run_row){
        .source = json_get_path(run->record, "source") ?: xstrdup(""),
        .status = xstrdup(json_get_string(run->record, "status") ?: ""),
        .record = json_to_text(run->record),
        .audit = xstrdup(run->audit),
        .changes = json_to_text(run->changes),
        .recipe = xstrdup_or_null(run->recipe),
    };
    memcpy(row->id, run->id, ID_BYTES);
    snprintf(row->workspace, ID_BYTES, "%s", json_get_string(run->record, "workspace") ?: "");
    for (int i = 0; i < 2; i++)
        output_to_stored(&run->streams[i].output, &row->streams[i]);
}

void run_record_save_live(struct run *run)
{
    json_set_int(run->record, "duration_ms", monotonic_ms() - run->started_ms);
    run->has_unsaved_output = false;
    if (run->spec.is_replay)
        return;
    struct run_row row;
    fill_row(run, &row);
    if (strlen(run->recipe) > LIVE_RECIPE_BYTES)
        free(TAKE_PTR(row.recipe));
    db_save_live_run(&row);
}

int run_record_save_ended(struct run *run, struct error *err)
{
    if (run->spec.is_replay)
        return 0;
    CLEANUP(run_row_free) struct run_row row;
    fill_row(run, &row);
    int r = db_save_ended_run(&row, err);
    run->chain = row.chain;
    return r;
}

static int load(const char *id, struct run **ret, struct error *err)
{
    CLEANUP(run_row_free) struct run_row row = {0};
    int r = db_load_run(id, &row, err);
    if (r < 0)
        return r;

    cleanup_run struct run *run = run_allocate();
    memcpy(run->id, row.id, ID_BYTES);
    run_set_state(run, RUN_ENDED);
    run->chain = row.chain;
    run->recipe = TAKE_PTR(row.recipe);
    run->record = json_parse_object(row.record);
    cleanup_json struct json_object *audit = json_parse_object(row.audit);
    run->changes = json_parse_object(row.changes);
    for (int i = 0; i < 2; i++)
        output_from_stored(&row.streams[i], &run->streams[i].output);
    if (!run->record || !audit || !run->changes)
        return error_raise(err, ERROR_IO, "the database is damaged: the record of run %s is malformed", run->id);
    run->audit = json_to_text(audit);
    /* Nothing supervises it, so it is not running, whatever could last be stored. */
    if (row.chain.sequence == 0)
        json_set_string(run->record, "status", run_status_names[STATUS_LOST]);
    *ret = TAKE_PTR(run);
    return 0;
}

int run_find(const char *id, struct run **ret, struct error *err)
{
    LIST_EACH (struct run, run, &user.runs, link) {
        if (run->state != RUN_STARTING && !run->spec.is_replay && strcmp(run->id, id) == 0) {
            *ret = run_ref(run);
            return 0;
        }
    }
    return load(id, ret, err);
}

int run_close_lost(const char *id, struct json_object *scan, struct error *err)
{
    cleanup_run struct run *run = NULL;
    int r = load(id, &run, err);
    if (r < 0)
        return r;
    run_record_scan(run, scan);
    run_record_warning(run, "the daemon died during this run; the changes that it had made are in the workspace");
    json_set_string(run->record, "disposition", "kept");
    return run_record_save_ended(run, err);
}

int run_cursor_parse(const char *text, struct run_cursor *ret, struct error *err)
{
    char *middle = NULL;
    char *end = NULL;
    ret->offsets[0] = strtoll(text, &middle, 10);
    ret->offsets[1] = *middle == ':' ? strtoll(middle + 1, &end, 10) : -1;
    if (middle == text || ret->offsets[0] < 0 || ret->offsets[1] < 0 || end == middle + 1 || *end)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.cursor must be the next_cursor of an earlier reply");
    return 0;
}

static struct json_object *describe_audit(const char *audit, const struct chain_link *chain)
{
    if (chain->sequence <= 0)
        return json_new_verbatim(audit);
    cleanup_json struct json_object *link = json_new_object();
    json_set_int(link, "sequence", chain->sequence);
    json_set_string(link, "previous", chain->previous);
    json_set_string(link, "hash", chain->hash);
    cleanup_free char *text = json_text_with(audit, "chain", link);
    return json_new_verbatim(text);
}

void run_describe(const struct run *run, const struct run_cursor *from, struct json_object *out)
{
    json_merge(out, run->record);
    bool is_live = run->state != RUN_ENDED;
    if (is_live) {
        /* An outcome is shown only once it is stored. */
        json_set_string(out, "status", run_status_names[STATUS_RUNNING]);
        json_set(out, "exit_code", NULL);
        json_set(out, "signal", NULL);
        json_set_int(out, "duration_ms", monotonic_ms() - run->started_ms);
    }

    int64_t next[2];
    for (int i = 0; i < 2; i++) {
        const struct output *output = &run->streams[i].output;
        const struct output *shown = from ? output : &(struct output){.total = output->total};
        next[i] = output_describe(shown, stream_names[i], from ? from->offsets[i] : INT64_MAX, is_live, out);
    }
    char cursor[48];
    snprintf(cursor, sizeof(cursor), "%" PRId64 ":%" PRId64, from ? next[0] : 0, from ? next[1] : 0);
    json_set_string(out, "next_cursor", cursor);

    json_merge(out, run->changes);
    json_set(out, "audit", describe_audit(run->audit, &run->chain));
}

struct json_object *run_row_describe(const struct run_row *row)
{
    struct json_object *out = json_parse_object(row->record);
    cleanup_json struct json_object *audit = json_parse_object(row->audit);
    if (!out || !audit) {
        json_object_put(out);
        return NULL;
    }

    for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        struct json_object *part = json_get(audit, dimension_names[dimension]);
        if (json_object_is_type(part, json_type_object))
            json_object_object_del(part, "evidence");
    }
    cleanup_free char *text = json_to_text(audit);
    json_set(out, "audit", describe_audit(text, &row->chain));
    json_set_int(out, "stdout_bytes", row->streams[0].total);
    json_set_int(out, "stderr_bytes", row->streams[1].total);
    if (string_equal(row->status, run_status_names[STATUS_RUNNING]))
        json_set_int(out, "duration_ms", realtime_ms() - json_get_int(out, "started_at", 0));
    return out;
}
