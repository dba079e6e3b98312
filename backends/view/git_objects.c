/* The directories of objects that a clone borrows (git clone --shared or --reference), here called its lenders.
 *
 * The files that name them are hostile: they could name any repository of the caller's. A real clone can be told by
 * what it knows. Its history leads to a commit that it lacks and that the lender has, and nobody can guess the name of
 * a commit. Each lender needs such a proof of its own, since one may be the source's accomplice. */

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sys/stat.h>

#include "backends/git/commits.h"
#include "backends/git/settings.h"
#include "backends/sys/fd.h"
#include "backends/sys/host_path.h"
#include "backends/sys/watcher.h"
#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define ALTERNATES_FILE "info/alternates"
#define LIMIT_LENDERS 16
#define LIMIT_PROOF_COMMITS 20000
#define REMEMBERED_PROOFS 32
#define DISPROOF_LIFETIME_MS 10000
#define PARTIAL_PROOF_LIFETIME_MS 600000

struct lender {
    struct reach reach;
    const struct lender *named_by; /* NULL for the source */
};

/* A set of them is a number, with a bit for each. */
struct lenders {
    struct lender items[LIMIT_LENDERS];
    size_t count;
};

static void lenders_free(struct lenders *lenders)
{
    for (size_t i = 0; i < lenders->count; i++)
        reach_free(&lenders->items[i].reach);
}

static unsigned all_of(const struct lenders *lenders)
{
    return (1U << lenders->count) - 1;
}

static bool is_object_directory(const struct reach *reach)
{
    cleanup_free char *head = xasprintf("%s/../HEAD", reach->path);
    return S_ISDIR(reach->type) && string_equal(path_name(reach->path), "objects") && S_ISREG(host_path_type(head));
}

static void add_lender(const struct view_draft *draft, const char *path, const struct lender *named_by,
                       struct lenders *lenders)
{
    cleanup_reach struct reach reach = {0};
    if (!draft_reach(draft, path, &reach) || !is_object_directory(&reach))
        return;
    for (size_t i = 0; i < lenders->count; i++)
        if (string_equal(lenders->items[i].reach.path, reach.path))
            return;
    lenders->items[lenders->count++] = (struct lender){reach, named_by};
    reach = (struct reach){0};
}

/* Adds those that the directory `objects` names. */
static void add_alternates(const struct view_draft *draft, const char *objects, const struct lender *named_by,
                           struct lenders *lenders)
{
    cleanup_free char *file = path_join(objects, ALTERNATES_FILE);
    if (!S_ISREG(host_path_type(file)))
        return;
    cleanup_buffer struct buffer text = {0};
    (void)host_file_read(file, (size_t)LIMIT_LENDERS * PATH_MAX, &text);
    size_t tried = 0;
    for (char *rest = text.data; rest && tried < LIMIT_LENDERS && lenders->count < LIMIT_LENDERS;) {
        const char *line = strsep(&rest, "\n");
        if (!line[0] || line[0] == '#')
            continue;
        cleanup_free char *path = line[0] == '/' ? xstrdup(line) : path_join(objects, line);
        add_lender(draft, path, named_by, lenders);
        tried++;
    }
}

/* Walks the source's history, also where it goes on in the lenders. Returns those that have a commit which it lacks. */
static unsigned walk_history(const struct ref_set *refs, struct commit_graph *own, const struct lenders *lenders,
                             struct commit_graph *theirs)
{
    struct id_list queue = {0};
    for (size_t i = 0; i < refs->count && queue.count < LIMIT_PROOF_COMMITS / 2; i++)
        if (refs->items[i].id.size > 0)
            ARRAY_APPEND(&queue, refs->items[i].id);
    unsigned proven = 0;
    for (size_t next = 0; proven != all_of(lenders) && next < queue.count; next++) {
        size_t known = own->count;
        const struct commit *commit = graph_find(own, &queue.items[next]);
        if (own->count == known)
            continue;
        const struct object_id id = commit->id;
        bool is_missing = commit->error == -ENOENT;
        for (size_t i = 0; is_missing && i < lenders->count; i++) {
            const struct commit *lent = graph_find(&theirs[i], &id);
            if (lent->error == 0) {
                proven |= 1U << i;
                commit = lent;
            }
        }
        for (size_t i = 0; i < commit->parents.count && queue.count < LIMIT_PROOF_COMMITS; i++)
            ARRAY_APPEND(&queue, commit->parents.items[i]);
    }
    free(queue.items);
    return proven;
}

static void graph_close(struct commit_graph *graph)
{
    graph_free(graph);
    object_store_free(graph->store);
}

/* May take seconds. */
static unsigned prove(const char *git_dir, const struct lenders *lenders)
{
    cleanup_fd int fd = open(git_dir, O_HANDLE | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    const struct plain_git_files files = plain_git_files(fd, "");
    const struct plain_git_files nothing = plain_git_files(-1, "");
    struct git_format format = git_format_read(&files.files);
    cleanup_ref_set struct ref_set refs = {0};
    if (fd < 0 || refs_read(&files.files, format, &refs) < 0)
        return 0;
    struct commit_graph own = {object_store_new(&files.files, format.id_size, &(struct strv){0})};
    struct commit_graph theirs[LIMIT_LENDERS] = {0};
    for (size_t i = 0; i < lenders->count; i++) {
        const struct strv alone = {(char *[]){lenders->items[i].reach.path, NULL}, 1};
        theirs[i].store = object_store_new(&nothing.files, format.id_size, &alone);
    }
    unsigned proven = walk_history(&refs, &own, lenders, theirs);
    graph_close(&own);
    for (size_t i = 0; i < lenders->count; i++)
        graph_close(&theirs[i]);
    return proven;
}

static void append_identity(struct buffer *key, const char *path)
{
    struct stat status = {0};
    (void)lstat(path, &status);
    buffer_printf(key, "%s %ju %ju\n", path, (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
}

/* A proof holds for as long as the source names the same lenders. A fetch may bring one that was missing. */
static unsigned find_proven(const char *git_dir, const struct lenders *lenders)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct proof {
        struct buffer key;
        unsigned proven;
        int64_t expires_ms;
    } proofs[REMEMBERED_PROOFS];
    static size_t next;

    cleanup_free char *file = path_join(git_dir, "objects/" ALTERNATES_FILE);
    struct stat status = {0};
    (void)lstat(file, &status);
    cleanup_buffer struct buffer key = {0};
    buffer_printf(&key, "%jd ", (intmax_t)status_stamp(&status));
    append_identity(&key, git_dir);
    for (size_t i = 0; i < lenders->count; i++)
        append_identity(&key, lenders->items[i].reach.path);
    {
        HOLD(&lock);
        for (size_t i = 0; i < REMEMBERED_PROOFS; i++)
            if (buffer_equal(&proofs[i].key, &key) && monotonic_ms() < proofs[i].expires_ms)
                return proofs[i].proven;
    }
    unsigned proven = prove(git_dir, lenders);
    int64_t expires_ms = monotonic_ms() + (proven ? PARTIAL_PROOF_LIFETIME_MS : DISPROOF_LIFETIME_MS);
    HOLD(&lock);
    struct proof *proof = &proofs[next++ % REMEMBERED_PROOFS];
    buffer_free(&proof->key);
    *proof = (struct proof){key, proven, proven == all_of(lenders) ? NEVER : expires_ms};
    key = (struct buffer){0};
    return proven;
}

/* Of the lenders on the way to it, git needs only the file that names the next. */
static void show_way_to(struct view_draft *draft, const struct lender *lender)
{
    draft_show_links(draft, &lender->reach.links);
    while ((lender = lender->named_by)) {
        cleanup_free char *file = path_join(lender->reach.path, ALTERNATES_FILE);
        if (draft_show_reached(draft, file, (struct showing){REASON_GIT_OBJECTS}))
            draft_show_links(draft, &lender->reach.links);
    }
}

void git_objects_show(struct view_draft *draft)
{
    cleanup_free char *git_dir = git_common_directory(draft);
    cleanup_free char *objects = path_join(git_dir, "objects");
    CLEANUP(lenders_free) struct lenders lenders = {0};
    add_alternates(draft, objects, NULL, &lenders);
    bool needs_proof = false;
    for (const struct lender *lender = lenders.items; lender < lenders.items + lenders.count; lender++) {
        add_alternates(draft, lender->reach.path, lender, &lenders);
        needs_proof |= draft_is_undecided(draft, lender->reach.path);
    }

    bool is_empty = draft->spec->policy->home == HOME_EMPTY;
    unsigned proven = needs_proof && !is_empty ? find_proven(git_dir, &lenders) : 0;
    for (size_t i = 0; i < lenders.count; i++) {
        const char *path = lenders.items[i].reach.path;
        if (proven >> i & 1)
            draft_show(draft, path, S_IFDIR, (struct showing){REASON_GIT_OBJECTS});
        if (draft_shows(draft, path) && is_empty)
            draft_show_links(draft, &lenders.items[i].reach.links);
        else if (draft_shows(draft, path))
            show_way_to(draft, &lenders.items[i]);
        else
            strv_take(&draft->view->git_cautions,
                      xasprintf("the repository says that it borrows objects from %.1000s, which is not shown, because "
                                "%s; if it is meant, add it with --read",
                                path,
                                is_empty ? "filesystem.home is \"empty\""
                                         : "it is hidden or no commit of the source's comes from there"));
    }
}
