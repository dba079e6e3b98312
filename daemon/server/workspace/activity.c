#include "daemon/server/workspace/activity.h"

#include <time.h>

#include "daemon/server/workspace/sandbox_parts.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

/* This runs on the loop, so a workspace with more threads simply counts as active. */
#define LIMIT_THREADS 256
#define LIMIT_CHILDREN_BYTES 4096
#define FINGERPRINT_PRIME 0x100000001b3

struct survey {
    uint64_t fingerprint;
    int threads;
    int processes;
};

/* A process's clock counts nanoseconds, of all its threads. A child that came and went shows in its parent's. */
static bool add_clock(struct survey *survey, pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return false;
    const uint64_t parts[] = {(uint64_t)pid, (uint64_t)used.tv_sec, (uint64_t)used.tv_nsec};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        survey->fingerprint = (survey->fingerprint ^ parts[i]) * FINGERPRINT_PRIME;
    survey->processes++;
    return true;
}

/* Returns false if any could not be read. Not process_tree.h: reading a process's `stat` can wait for that process. */
static bool add_descendants(struct survey *survey, pid_t pid)
{
    cleanup_free char *tasks_path = xasprintf("/proc/%d/task", pid);
    cleanup_dir DIR *tasks = opendir(tasks_path);
    if (!tasks)
        return false;
    for (const struct dirent *task; (task = readdir(tasks));) {
        if (task->d_name[0] == '.')
            continue;
        cleanup_free char *path = xasprintf("%s/children", task->d_name);
        cleanup_buffer struct buffer children = {0};
        if (++survey->threads > LIMIT_THREADS || read_file_at(dirfd(tasks), path, LIMIT_CHILDREN_BYTES, &children) < 0)
            return false;
        char *cursor = children.data;
        for (pid_t child; cursor && (child = (pid_t)strtol(cursor, &cursor, 10)) > 0;)
            if (!add_clock(survey, child) || !add_descendants(survey, child))
                return false;
    }
    return true;
}

/* Init itself is left out: it wakes to check limits, and writes only for a process that has asked it to. */
static bool survey_session(const struct session *session, struct survey *survey)
{
    LIST_EACH (struct sandbox, member, &session->members, link) {
        int before = survey->processes;
        int64_t init = sandbox_pid(member);
        if (init <= 0 || !add_descendants(survey, (pid_t)init) || survey->processes == before)
            return false;
    }
    return true;
}

bool workspace_has_run(const struct workspace *workspace, uint64_t *fingerprint)
{
    struct survey survey = {.fingerprint = (uint64_t)workspace->sandboxes};
    /* A container's processes descend from its engine, not from init. */
    if (!workspace->session || backend_traits[workspace->backend].uses_image ||
        !survey_session(workspace->session, &survey))
        return true;
    bool has_run = survey.fingerprint != *fingerprint;
    *fingerprint = survey.fingerprint;
    return has_run;
}
