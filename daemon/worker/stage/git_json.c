/* The refs that changes move, as the public protocol shows them. */
#include "daemon/worker/stage/change_json.h"

#define LIMIT_REFS_LISTED 1000 /* but every sensitive one is, up to as many again */

static void set_id(struct json_object *object, const char *key, const struct object_id *id)
{
    json_set_string(object, key, id->size > 0 ? id_to_hex(id).text : NULL);
}

static void set_commits(struct json_object *object, const char *key, const char *count_key,
                        const struct commit_names *names)
{
    struct json_object *commits = json_set_array(object, key);
    for (size_t i = 0; i < names->subjects.count; i++) {
        struct json_object *commit = json_new_object();
        set_id(commit, "id", &names->ids[i]);
        json_set_string(commit, "subject", names->subjects.items[i]);
        json_append(commits, commit);
    }
    json_set_int(object, count_key, (int64_t)names->total);
}

static struct json_object *ref_to_json(const struct ref_change *change)
{
    struct json_object *object = json_new_object();
    json_set_string(object, "ref", change->ref);
    json_set_string(object, "op", ref_op_names[change->op]);
    set_id(object, "old", &change->old);
    set_id(object, "new", &change->new);
    set_commits(object, "commits", "commit_count", &change->commits);
    set_commits(object, "dropped", "dropped_count", &change->dropped);
    json_set_bool(object, "sensitive", ref_change_is_sensitive(change));
    json_set_strv(object, "sensitive_paths", &change->contents.sensitive);
    json_set_optional(object, "git_dir", change->git_dir);
    return object;
}

void json_set_refs(struct json_object *object, const struct git_review *git)
{
    struct json_object *refs = json_set_array(object, "refs");
    for (const struct ref_change *change = git->items; change < git->items + git->count; change++)
        if (json_length(refs) < (ref_change_is_sensitive(change) ? 2 * LIMIT_REFS_LISTED : LIMIT_REFS_LISTED))
            json_append(refs, ref_to_json(change));
    json_set_int(object, "ref_count", (int64_t)git->count);
    json_set_string(object, "checked_out", git->checked_out);
}
