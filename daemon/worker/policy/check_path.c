/* policy.check_path: whether a tool that works on the host may touch a path. It may read what a command would read
 * from the host, and write where a command's write would reach the host, now or by apply. So the sandbox's private
 * /tmp and its throwaway home give no right to the real ones. The order of the rules is that of visibility.h. */

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "backends/masks/mask_index.h"
#include "backends/masks/mask_rules.h"
#include "backends/view/visibility.h"
#include "daemon/worker/job.h"
#include "daemon/worker/policy/host_path.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define NO_MASK (-1)

/* The policy's paths, all absolute and resolved. */
struct places {
    const char *source;
    char *home; /* may be NULL */
    struct strv read;
    struct strv write;
    struct strv forbidden; /* `hide` and the daemon's state */
    struct strv secrets;
    struct strv system;
};

struct question {
    const struct job *job;
    struct places places;
    struct mask_set masks;
    char *search_path;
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

static void places_find(const struct job *job, struct places *out)
{
    out->source = job->workspace.source;
    if (job->home && job->home[0] == '/')
        (void)host_path_resolve(job->home, NULL, &out->home);
    policy_paths_expand(&job->policy.read, out->home, &out->read);
    policy_paths_expand(&job->policy.write, out->home, &out->write);
    policy_paths_expand(&job->policy.hide, out->home, &out->forbidden);
    if (job->state_dir)
        strv_add(&out->forbidden, job->state_dir);
    hidden_paths_list(out->home, &out->read, &out->write, &(struct strv){0}, &out->secrets);
    for (const char *const *directory = system_directories; *directory; directory++)
        strv_add(&out->system, *directory);

    struct strv *lists[] = {&out->read, &out->write, &out->forbidden, &out->secrets, &out->system};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        host_paths_resolve(lists[i]);
}

static void question_free(struct question *question)
{
    struct places *places = &question->places;
    struct strv *lists[] = {&places->read,    &places->write,  &places->forbidden,
                            &places->secrets, &places->system, &question->steps};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        strv_free(lists[i]);
    free(places->home);
    mask_set_free(&question->masks);
    free(question->search_path);
    free(question->path);
}

/* The length of the deepest of `directories` that holds `path`, or 0. */
static size_t depth_within(const char *path, const struct strv *directories)
{
    size_t deepest = 0;
    STRV_EACH (directory, directories)
        if (path_is_within(path, directory))
            deepest = MAX(deepest, strlen(directory));
    return deepest;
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
        const char *relative = path_beneath(step, question->places.source);
        const struct mask *mask = relative ? mask_set_find(&question->masks, relative) : NULL;
        if (mask && mask->mode != MASK_READONLY)
            return (int)mask->mode;
    }
    const char *relative = path_beneath(question->path, question->places.source);
    if (!relative)
        return NO_MASK;
    int mask = access(question->path, F_OK) < 0 ? mask_of_missing(question, relative) : NO_MASK;
    return mask == NO_MASK && mask_set_find(&question->masks, relative) ? MASK_READONLY : mask;
}

static bool home_shows(const struct question *question, const char *relative)
{
    cleanup_free char *name = xmemdup(relative, strcspn(relative, "/"));
    return question->job->policy.home == HOME_OVERLAY &&
           (home_entry_is_visible(question->places.home, name, question->search_path) ||
            home_entry_is_visible(question->job->home, name, question->search_path));
}

/* The length of the directory that the sandbox has its own copy of, if `path` lies in one; else 0. */
static size_t depth_in_private(const char *path)
{
    static char *names[] = {"/tmp", "/var/tmp", "/run", "/dev", "/proc", NULL};
    return depth_within(path, &(struct strv){.items = names, .count = ARRAY_SIZE(names) - 1});
}

static bool is_private_setting(const char *path)
{
    struct stat status;
    return path_is_within(path, "/etc") && stat(path, &status) == 0 && !(status.st_mode & S_IROTH);
}

/* Outside the source, the rule that names the deepest directory decides. */
static struct answer judge_outside(const struct question *question)
{
    const struct places *places = &question->places;
    const char *path = question->path;
    const char *in_home = path_beneath(path, places->home);
    size_t write = depth_within(path, &places->write);
    size_t granted = MAX(write, depth_within(path, &places->read));
    size_t system = depth_within(path, &places->system);
    size_t home = places->home && path_is_within(path, places->home) ? strlen(places->home) : 0;
    size_t private = depth_in_private(path);

    if (string_equal(path, "/dev/null"))
        return answer_of(true, "it is the null device");
    if (depth_within(path, &places->secrets) > granted)
        return answer_of(false, "it holds credentials; naming it in filesystem.read would show it");
    if (granted > 0 && granted >= MAX(home, private) && !path_is_within(path, "/proc"))
        return write == granted ? answer_of(true, "it is in filesystem.write")
                                : answer_of(!question->writes, "it is in filesystem.read, which is read-only");
    if (home > MAX(system, private))
        return in_home && home_shows(question, in_home)
                   ? answer_of(!question->writes, "it is in the home directory, where writes never reach the host")
                   : answer_of(false, "it is not among the visible entries of the home directory; see filesystem.read");
    if (system > private)
        return is_private_setting(path)
                   ? answer_of(false, "it is a system file that not everybody may read")
                   : answer_of(!question->writes, "it is in a system directory, which is read-only");
    return answer_of(false, private > 0 ? "the sandbox has its own directory there, and does not see the host's"
                                        : "it is outside the source; see filesystem.read and filesystem.write");
}

static struct answer judge(const struct question *question)
{
    const struct places *places = &question->places;
    if (depth_within(question->path, &places->forbidden) > 0)
        return answer_of(false, "it is in filesystem.hide, or belongs to the daemon");
    int mask = mask_on_the_way(question);
    if (mask == MASK_READONLY)
        return (struct answer){!question->writes, "it is in the source, but the policy makes it read-only", mask};
    if (mask != NO_MASK)
        return (struct answer){false, "it is masked; see masks and unmask in the policy", mask};
    if (!path_is_within(question->path, places->source))
        return judge_outside(question);
    if (depth_within(question->path, &places->secrets) >
        MAX(strlen(places->source), depth_within(question->path, &places->read)))
        return answer_of(false, "a credential store of the home directory leads here");
    return answer_of(true, "it is in the source");
}

static int question_resolve(struct question *question, const char *path, struct error *err)
{
    const char *source = question->places.source;
    const char *home = question->places.home;
    cleanup_free char *absolute = NULL;
    if (home && path_is_within(path, "~"))
        absolute = xasprintf("%s%s", home, path + 1);
    else
        absolute = xasprintf("%s/%s", path[0] == '/' ? "" : source, path);
    int r = host_path_resolve(absolute, &question->steps, &question->path);
    if (r == 0)
        return 0;
    question->path = xstrdup(absolute + (absolute[1] == '/'));
    return error_set(err, r, "it cannot be resolved");
}

static int question_load_masks(struct question *question, struct error *err)
{
    const char *source = question->places.source;
    cleanup_fd int fd = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, -errno, "cannot open %s", source);
    return mask_index_get(source, fd, &question->job->policy, &question->masks, NULL, err);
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
    question.search_path = xstrdup_or_null(job->arguments->check_path.search_path);
    question.writes = access_index == 1;
    places_find(job, &question.places);
    r = question_load_masks(&question, err);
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
