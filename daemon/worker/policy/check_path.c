/* policy.check_path: whether a tool that works on the host may touch a path. It may read what a command would read
 * from the host, and write where a command's write would reach the host, now or by apply. So the sandbox's private
 * /tmp and its throwaway home give no right to the real ones. The answer is read from the view. */

#include <fcntl.h>
#include <limits.h>

#include "backends/masks/mask_index.h"
#include "backends/masks/mask_rules.h"
#include "backends/sys/host_path.h"
#include "backends/view/view_build.h"
#include "daemon/worker/job.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define NO_MASK (-1)

struct question {
    const struct job *job;
    struct staging staging; /* the source alone */
    struct view view;
    bool writes;
    char *path;        /* resolved */
    struct strv steps; /* the entries on the way to it */
};

struct answer {
    bool allowed;
    const char *reason;
    int mask; /* an enum mask_mode, or NO_MASK */
};

static struct answer answer_of(bool allowed, const char *reason)
{
    return (struct answer){allowed, reason, NO_MASK};
}

static void question_free(struct question *question)
{
    staging_free(&question->staging);
    view_free(&question->view);
    free(question->path);
    strv_free(&question->steps);
}

/* What follows `directory` in `path`, or NULL unless the path lies strictly beneath it. */
static const char *path_beneath(const char *path, const char *directory)
{
    return directory && path_is_within(path, directory) && path[strlen(directory)] == '/' ? path + strlen(directory) + 1
                                                                                          : NULL;
}

/* A path that does not exist has no mask yet, so the rules are asked what it would get. */
static int mask_of_missing(const struct question *question, const char *relative)
{
    struct mask_rules *rules = NULL;
    if (mask_rules_new(&question->job->policy, &(struct strv){0}, &rules, NULL) < 0)
        return MASK_HIDE;
    struct ruling ruling = mask_rules_judge_path(rules, relative, false);
    mask_rules_free(rules);
    if (ruling.origin != ORIGIN_NONE && ruling.test == CONTENT_ANY)
        return (int)ruling.mode;
    return ruling.readonly ? MASK_READONLY : NO_MASK;
}

static int mask_on_the_way(const struct question *question)
{
    STRV_EACH (step, &question->steps) {
        const char *relative = path_beneath(step, question->job->stage.source);
        const struct mask *mask = relative ? mask_set_find(&question->staging.trees[0].masks, relative) : NULL;
        if (mask && mask->mode != MASK_READONLY)
            return (int)mask->mode;
    }
    const char *relative = path_beneath(question->path, question->job->stage.source);
    if (!relative)
        return NO_MASK;
    int mask = access(question->path, F_OK) < 0 ? mask_of_missing(question, relative) : NO_MASK;
    return mask == NO_MASK && mask_set_find(&question->staging.trees[0].masks, relative) ? MASK_READONLY : mask;
}

static struct answer judge(const struct question *question)
{
    const struct view_entry *entry = view_find(&question->view, question->path);
    int mask = mask_on_the_way(question);
    if (mask != NO_MASK && mask != MASK_READONLY && !(entry && entry->reason == REASON_HIDE))
        return (struct answer){false, "it is masked; see masks and unmask in the policy", mask};
    if (!entry)
        return answer_of(false, "it is outside the source; see filesystem.read and filesystem.write");
    if (mask == MASK_READONLY && entry->access != VIEW_HIDDEN)
        return (struct answer){!question->writes, "it is in the source, but the policy makes it read-only", mask};
    if (string_equal(question->path, "/dev/null"))
        return answer_of(true, "it is the null device");
    bool is_writable = entry->access == VIEW_WRITE || entry->access == VIEW_DEVICE || entry->access == VIEW_STAGED;
    return answer_of(is_writable || (view_shows_host(entry) && !question->writes), view_reason_texts[entry->reason]);
}

static int question_resolve(struct question *question, const char *path, struct error *err)
{
    const char *source = question->job->stage.source;
    const char *home = question->job->stage.home;
    cleanup_free char *absolute = NULL;
    if (home && path_is_within(path, "~"))
        absolute = xasprintf("%s%s", home, path + 1);
    else
        absolute = xasprintf("%s/%s", path[0] == '/' ? "" : source, path);
    int r = host_path_resolve(NULL, absolute, &question->steps, NULL, &question->path);
    if (r == 0)
        return 0;
    question->path = xstrdup(absolute + (absolute[1] == '/'));
    return error_set(err, r, "it cannot be resolved");
}

static int question_load_view(struct question *question, struct error *err)
{
    const char *source = question->job->stage.source;
    cleanup_fd int fd = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, -errno, "cannot open %s", source);
    const struct job *job = question->job;
    struct staged_tree *tree = &question->staging.trees[question->staging.tree_count++];
    tree->path = xstrdup(source);
    int r = mask_index_get(source, fd, &job->policy, &tree->masks, NULL, err);
    if (r < 0)
        return r;
    struct view_spec spec = {&job->policy, job->stage.home, &question->staging, &job->arguments->check_path.view,
                             .lists_missing = true};
    return view_build(&spec, &question->view, err);
}

int check_path_job(struct job *job, struct error *err)
{
    static const char *const accesses[] = {"read", "write", NULL};
    CLEANUP(question_free) struct question question = {.job = job};
    cleanup_free char *path = NULL;
    int access_index = 0;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_PATH("path", &path, .required = true),
                          FIELD_CHOICE("access", &access_index, accesses));
    if (r < 0)
        return r;
    if (!path || !path[0] || strlen(path) >= PATH_MAX)
        return error_raise(err, ERROR_INVALID_PATH, "params.path must have from 1 to %d bytes", PATH_MAX - 1);
    question.writes = access_index == 1;
    r = question_load_view(&question, err);
    if (r < 0)
        return r;

    struct error failure = {0};
    struct answer answer =
        question_resolve(&question, path, &failure) < 0 ? answer_of(false, failure.message) : judge(&question);
    json_set_bool(job->result, "allowed", answer.allowed);
    json_set_string(job->result, "reason", answer.reason);
    json_set_string(job->result, "path", question.path);
    json_set_string(job->result, "masked", answer.mask == NO_MASK ? NULL : mask_mode_names[answer.mask]);
    return 0;
}
