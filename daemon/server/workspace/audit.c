/* Audits as the protocol shows them. */

#include <sys/stat.h>

#include "backends/confine/audit.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_LISTED_PATHS 64

static void add_fact(struct json_object *evidence, const struct fact *fact)
{
    switch (fact->type) {
    case FACT_BOOL:
        json_set_bool(evidence, fact->name, fact->number != 0);
        break;
    case FACT_INT:
        json_set_int(evidence, fact->name, fact->number);
        break;
    case FACT_TEXT:
        json_set_string(evidence, fact->name, fact->texts.count > 0 ? fact->texts.items[0] : "");
        break;
    case FACT_LIST:
        json_set_strv(evidence, fact->name, &fact->texts);
        break;
    }
}

/* In the other modes it is the apply that stops these. */
static void note_direct_writes(struct json_object *facts)
{
    struct json_object *kinds = json_set_array(facts, "lands_at_once");
    json_append(kinds, json_new_text("sensitive files, such as git hooks"));
    json_append(kinds, json_new_text("new files that filesystem.protect matches"));
}

/* The ways in which a policy protects less than the default one, as phrases. A policy stays with its workspace, so the
 * caller of a later run may not know of them. */
static void list_relaxations(const struct policy *policy, struct strv *out)
{
    if (policy->preset == PRESET_NONE)
        strv_add(out, "preset none masks nothing and passes every variable");
    if (policy->network == NETWORK_HOST)
        strv_add(out, "the host's network is open");
    for (int dimension = 0; policy->preset != PRESET_NONE && dimension < DIMENSION_RESOURCES; dimension++)
        if (policy->require[dimension] != REQUIRE_REQUIRED &&
            !(dimension == DIMENSION_NETWORK && policy->network == NETWORK_HOST))
            strv_take(out, xasprintf("%s isolation is not required", dimension_names[dimension]));

    if (policy->nested)
        strv_add(out, "process.nested lets the command make namespaces and mounts");
    if (policy->ssh_agent)
        strv_add(out, "process.ssh_agent lets the command use the caller's ssh agent");

    cleanup_strv struct strv ports = {0};
    for (size_t i = 0; i < policy->publish_count; i++)
        strv_take(&ports, xasprintf("%u", policy->publish[i]));
    const struct {
        const char *key;
        const struct strv *items;
    } lists[] = {{"filesystem.read", &policy->read},
                 {"filesystem.write", &policy->write},
                 {"filesystem.devices", &policy->devices},
                 {"network.publish", &ports},
                 {"unmask", &policy->unmask},
                 {"env.allow", &policy->env_allow}};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        const struct strv *items = lists[i].items;
        if (items->count == 1)
            strv_take(out, xasprintf("%s has %s", lists[i].key, items->items[0]));
        else if (items->count > 1)
            strv_take(out, xasprintf("%s has %s and %zu more", lists[i].key, items->items[0], items->count - 1));
    }
}

/* `relaxed` names only the first of each list. */
static void add_grants(struct json_object *audit, const struct policy *policy)
{
    if (policy->read.count + policy->write.count + policy->devices.count + policy->publish_count == 0 &&
        !policy->nested && !policy->ssh_agent)
        return;
    struct json_object *grants = json_set_object(audit, "grants");
    json_set_strv(grants, "read", &policy->read);
    json_set_strv(grants, "write", &policy->write);
    json_set_strv(grants, "devices", &policy->devices);
    struct json_object *ports = json_set_array(grants, "publish");
    for (size_t i = 0; i < policy->publish_count; i++)
        json_append(ports, json_object_new_int(policy->publish[i]));
    json_set_bool(grants, "nested", policy->nested);
    json_set_bool(grants, "ssh_agent", policy->ssh_agent);
}

static char *describe(enum backend_id backend, enum stage_mode mode, const struct policy *policy,
                      const struct view *view, const struct audit *audit, const struct evidence *evidence)
{
    cleanup_json struct json_object *object = json_new_object_with("backend", backend_names[backend]);
    json_set_string(object, "mode", stage_mode_names[mode]);
    json_set_string(object, "policy_hash", policy->hash);
    json_set_bool(object, "full", audit->full);
    cleanup_strv struct strv relaxed = {0};
    list_relaxations(policy, &relaxed);
    if (relaxed.count > 0)
        json_set_strv(object, "relaxed", &relaxed);
    add_grants(object, policy);
    if (view->wide_grants.count > 0)
        json_set_strv(object, "wide_grants", &view->wide_grants);

    for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        const struct verdict *verdict = &audit->dimensions[dimension];
        struct json_object *part = json_set_object(object, dimension_names[dimension]);
        json_set_string(part, "state", audit_state_names[verdict->state]);
        json_set_strv(part, "mechanisms", &verdict->mechanisms);
        if (verdict->gaps.count > 0)
            json_set_strv(part, "gaps", &verdict->gaps);
        struct json_object *facts = json_set_object(part, "evidence");
        for (size_t i = 0; i < evidence->count; i++)
            if ((int)evidence->facts[i].dimension == dimension)
                add_fact(facts, &evidence->facts[i]);
        if (dimension == DIMENSION_FILESYSTEM && mode == MODE_DIRECT)
            note_direct_writes(facts);
    }
    return json_to_text(object);
}

char *audit_new_empty(const struct workspace *workspace, const struct policy *policy)
{
    return describe(workspace->backend, workspace->mode, policy, &(struct view){0}, &(struct audit){0},
                    &(struct evidence){0});
}

void audit_note_policy(char **audit, const char *key, const struct policy *policy)
{
    cleanup_json struct json_object *object = json_parse_object(*audit);
    if (!object)
        return;
    json_set_string(object, key, policy->hash);

    struct json_object *mechanisms = json_get(json_get(object, "network"), "mechanisms");
    bool lacks_proxy = policy->network == NETWORK_ALLOWLIST;
    JSON_EACH (mechanism, mechanisms)
        lacks_proxy &= !string_equal(json_object_get_string(mechanism), "proxy");
    if (lacks_proxy)
        json_append(mechanisms, json_new_text("proxy"));
    free(*audit);
    *audit = json_to_text(object);
}

static int check_requirements(enum backend_id backend, const struct policy *policy, const struct audit *audit,
                              struct error *err)
{
    for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        const struct verdict *verdict = &audit->dimensions[dimension];
        if (policy->require[dimension] != REQUIRE_REQUIRED || verdict->state == AUDIT_ENFORCED)
            continue;
        cleanup_free char *gaps = strv_join(&verdict->gaps, "; ");
        error_raise(err, ERROR_UNAVAILABLE,
                    "the command was not started: the policy requires %s isolation, but in the sandbox of "
                    "backend %s it measured as '%s'%s%s",
                    dimension_names[dimension], backend_names[backend], audit_state_names[verdict->state],
                    gaps[0] ? ": " : "", gaps);
        return error_hint(
            err, "'sbxctl doctor' shows what is missing; to accept less, set {\"require\": {\"%s\": \"preferred\"}}",
            dimension_names[dimension]);
    }
    return 0;
}

static void set_list_if_any(struct evidence *evidence, const char *name, const struct strv *items)
{
    if (items->count > 0)
        evidence_set_list(evidence, DIMENSION_FILESYSTEM, name, items);
}

/* Shown because a link, a variable, PATH or git leads there, and not by a grant. */
static bool is_reached_outside_home(const struct view *view, const struct view_entry *entry)
{
    if (entry->access != VIEW_READ)
        return view_borrows_elsewhere(view, entry);
    return entry->reason != REASON_READ && entry->reason != REASON_RESOLVER && !entry->content &&
           !path_is_within(entry->path, view_home(view)->path);
}

/* These facts say what the sandbox was built to show. They are not read back, so no verdict rests on them. */
static void add_view_facts(struct sandbox *sandbox, struct evidence *evidence)
{
    const struct workspace *workspace = sandbox->workspace;
    cleanup_strv struct strv writable = {0};
    cleanup_strv struct strv readable = {0};
    cleanup_strv struct strv reached = {0};
    const struct view *view = &sandbox->found.run.view;
    int64_t secrets = 0;
    VIEW_EACH (entry, view) {
        secrets += entry->access == VIEW_HIDDEN && entry->reason == REASON_SECRET;
        if (entry->reason == REASON_WRITE)
            strv_add(&writable, entry->path);
        if (entry->access == VIEW_READ && S_ISDIR(entry->type))
            strv_add(&readable, entry->path);
        if (reached.count < LIMIT_LISTED_PATHS && is_reached_outside_home(view, entry))
            strv_add(&reached, entry->path);
    }
    evidence_set_int(evidence, DIMENSION_FILESYSTEM, "secrets_found_outside_source", secrets);
    set_list_if_any(evidence, "writes_reach_host_under", &writable);
    set_list_if_any(evidence, "shown_outside_home", &reached);
    set_list_if_any(evidence, "searched_only_in_part", &view->unsearched);

    /* The sockets and FIFOs that exist by now are hidden. */
    set_list_if_any(evidence, "new_fifos_reachable_under", &readable);
    if (workspace->mode == MODE_DIRECT)
        strv_add(&readable, workspace->source);
    sandbox->closes_sockets = backend_traits[workspace->backend].works_in_place || audit_closes_host_sockets(evidence);
    if (!sandbox->closes_sockets)
        set_list_if_any(evidence, "new_sockets_reachable_under", &readable);
}

int audit_from_evidence(struct sandbox *sandbox, const struct policy *policy, struct evidence *evidence, char **ret,
                        struct error *err)
{
    CLEANUP(audit_free) struct audit audit = {0};
    audit_compute(evidence, &audit);
    if (sandbox->kind == PLAN_ESCALATED) {
        *ret = describe(BACKEND_HOST, MODE_DIRECT, policy, &sandbox->found.run.view, &audit, evidence);
        return 0;
    }

    const struct workspace *workspace = sandbox->workspace;
    if (sandbox->found.run.view.count > 0)
        add_view_facts(sandbox, evidence);
    int r = check_requirements(workspace->backend, policy, &audit, err);
    if (r == 0)
        *ret = describe(workspace->backend, workspace->mode, policy, &sandbox->found.run.view, &audit, evidence);
    return r;
}
