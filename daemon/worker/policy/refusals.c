/* JOB_JUDGE_REFUSALS: turns what a sandbox has kept from its command into denials, each with the option that would
 * allow it. What the host would have refused too, or lacks as well, is no denial. */

#include <sys/stat.h>

#include "backends/masks/lifting.h"
#include "backends/sys/host_path.h"
#include "daemon/worker/job.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define ESCALATE_OPTION "--escalate 'it needs a system call that the sandbox refuses'"

struct denial {
    const char *kind;
    char *reason;
    char *allow; /* NULL where no option would */
};

static void denial_free(struct denial *denial)
{
    free(denial->reason);
    free(denial->allow);
}

static char *option(const char *flag, const char *value)
{
    cleanup_free char *word = text_shell_word(value);
    return xasprintf("%s %s", flag, word);
}

static bool judge_call(const struct job *job, const struct refusal *refusal, struct denial *ret)
{
    if (refusal->kind == REFUSED_NAMESPACE_CALL && job->policy.nested)
        *ret = (struct denial){"system_call", xstrdup("in a cgroup namespace, the command could raise its own limits"),
                               xstrdup("--limit memory_bytes=none --limit processes=none --limit cpu_ms=none")};
    else if (refusal->kind == REFUSED_NAMESPACE_CALL)
        *ret = (struct denial){"system_call", xstrdup("the command may not make namespaces or mounts of its own"),
                               xstrdup("--nested")};
    else
        *ret = (struct denial){"system_call",
                               xstrdup("no sandbox allows this call; escalating asks for approval, and then runs the "
                                       "command with no sandbox at all"),
                               xstrdup(ESCALATE_OPTION)};
    return true;
}

static bool judge_masked(const struct job *job, const struct refusal *refusal, struct denial *ret)
{
    if (!refusal->is_read_only && !host_path_type(refusal->target))
        return false;
    ret->kind = refusal->is_read_only ? "write" : "read";
    ret->reason = xstrdup(refusal->is_read_only ? "filesystem.protect or a mask makes it read-only" : "it is masked");
    cleanup_free char *masked = path_join(job->stage.source, refusal->place);
    ret->allow = mask_lifting_options(&job->policy, refusal->place, host_path_type(masked), !refusal->is_read_only);
    return true;
}

static bool can_be_granted(const struct refusal *refusal)
{
    return refusal->reason != REASON_HIDE && refusal->reason != REASON_DAEMON &&
           refusal->reason != REASON_SYSTEM_SECRET;
}

static bool is_secret(const struct refusal *refusal)
{
    return refusal->reason == REASON_STORE || refusal->reason == REASON_SECRET;
}

static const char *reason_of(const struct refusal *refusal)
{
    bool is_unshown = refusal->reason == REASON_COUNT || refusal->reason == REASON_NOT_SHOWN ||
                      refusal->reason == REASON_HOME || refusal->reason == REASON_EMPTY_HOME;
    return is_unshown ? "it is outside the source, and the sandbox does not show it"
                      : view_reason_texts[refusal->reason];
}

/* A file comes with its directory, where the command will want more, unless that would show much or show secrets. */
static char *read_grant(const struct job *job, const struct refusal *refusal, mode_t type)
{
    cleanup_free char *parent = path_absolute_parent(refusal->target);
    bool is_alone = S_ISDIR(type) || is_secret(refusal) || path_is_within(job->stage.source, parent) ||
                    (job->stage.home && path_is_within(job->stage.home, parent)) || !strchr(parent + 1, '/') ||
                    (refusal->reason == REASON_TEMPORARY && string_equal(parent, refusal->place));
    return option("--read", is_alone ? refusal->target : parent);
}

/* What the host would let the command write: the file if it is there, else the directory that it would be made in. */
static char *place_to_write(const struct refusal *refusal, mode_t type)
{
    if (!type && refusal->kind == REFUSED_REMOVE)
        return NULL;
    cleanup_free char *place =
        type && refusal->kind != REFUSED_REMOVE ? xstrdup(refusal->target) : path_absolute_parent(refusal->target);
    return access(place, W_OK) == 0 ? TAKE_PTR(place) : NULL;
}

static bool judge_write(const struct job *job, const struct refusal *refusal, mode_t type, struct denial *ret)
{
    /* Python tries this beside every module that it loads, and minds no failure. */
    if (strstr(refusal->target, "/__pycache__"))
        return false;
    cleanup_free char *place = place_to_write(refusal, type);
    /* `mkdir -p` has met a hidden directory on its way to one that is not known. */
    if (!place && type && refusal->kind == REFUSED_MKDIR)
        ret->allow = option("--read", refusal->target);
    else if (!place)
        return false;
    else if (place[1])
        ret->allow = option("--write", place);

    bool is_wide = ret->allow && place && S_ISDIR(host_path_type(place)) &&
                   (refusal->reason == REASON_SYSTEM || path_is_within(job->stage.source, place) ||
                    (job->stage.home && path_is_within(job->stage.home, place)));
    ret->reason = xasprintf("%s%s",
                            refusal->went_astray
                                ? "it is outside the source, so the write stayed in the sandbox and will not be applied"
                                : reason_of(refusal),
                            is_wide ? ". Beware: allowing it opens that whole directory, with no review" : "");
    return true;
}

static bool judge_outside(const struct job *job, const struct refusal *refusal, struct denial *ret)
{
    const char *path = refusal->target;
    mode_t type = host_path_type(path);
    bool reads = refusal->kind == REFUSED_READ;
    bool is_device = S_ISCHR(type) || S_ISBLK(type);
    ret->kind = reads ? "read" : "write";
    if (reads || is_device) {
        if (access(path, reads ? R_OK : W_OK) < 0)
            return false;
        ret->reason = xstrdup(reason_of(refusal));
        ret->allow = is_device                          ? option("--device", path)
                     : S_ISSOCK(type) || S_ISFIFO(type) ? option("--write", path)
                                                        : read_grant(job, refusal, type);
    } else if (!judge_write(job, refusal, type, ret)) {
        return false;
    }
    if (!can_be_granted(refusal))
        free(TAKE_PTR(ret->allow));
    return true;
}

/* One grant for many writes is told once. */
static bool repeats(struct json_object *denials, const struct refusal *refusal, const struct denial *denial)
{
    JSON_EACH (known, denials)
        if (json_string_is(known, "kind", denial->kind) &&
            (json_string_is(known, "target", refusal->target) ||
             (string_equal(denial->kind, "write") && denial->allow && json_string_is(known, "allow", denial->allow))))
            return true;
    return false;
}

int judge_refusals_job(struct job *job, struct error *err)
{
    (void)err;
    const struct refusals *refusals = &job->arguments->refusals;
    struct json_object *denials = json_set_array(job->result, "denials");
    for (size_t i = 0; i < refusals->count && json_length(denials) < LIMIT_DENIALS; i++) {
        const struct refusal *refusal = &refusals->items[i];
        CLEANUP(denial_free) struct denial denial = {0};
        bool counts = refusal->kind >= REFUSED_NAMESPACE_CALL ? judge_call(job, refusal, &denial)
                      : refusal->reason == REASON_SOURCE      ? judge_masked(job, refusal, &denial)
                                                              : judge_outside(job, refusal, &denial);
        if (!counts || repeats(denials, refusal, &denial))
            continue;
        struct json_object *object = json_new_object_with("kind", denial.kind);
        json_set_string(object, "target", refusal->target);
        json_set_string(object, "reason", denial.reason);
        json_set_string(object, "allow", denial.allow);
        json_append(denials, object);
    }
    return 0;
}
