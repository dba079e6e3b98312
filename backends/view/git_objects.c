/* The directories of objects that a clone borrows (git clone --shared or --reference).
 *
 * The file that names them is the source's, and so hostile: it could name any repository of the caller's. A real clone
 * can be told by what it knows. Its history leads to a commit that it lacks and that the other repository has, and
 * nobody can guess the name of a commit. */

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

#define LIMIT_ALTERNATES 16
#define LIMIT_ALTERNATE_DEPTH 5 /* as in git */
#define LIMIT_PROOF_COMMITS 20000
#define REMEMBERED_PROOFS 32
#define DISPROOF_LIFETIME_MS 10000

static bool is_object_directory(const struct reach *reach)
{
    cleanup_free char *head = xasprintf("%s/../HEAD", reach->path);
    return S_ISDIR(reach->type) && string_equal(path_name(reach->path), "objects") && S_ISREG(host_path_type(head));
}

/* Appends the paths that a directory of objects names, as they are spelled. */
static void list_alternates(const char *objects, struct strv *out)
{
    cleanup_free char *file = path_join(objects, "info/alternates");
    cleanup_buffer struct buffer text = {0};
    (void)host_file_read(file, (size_t)LIMIT_ALTERNATES * PATH_MAX, &text);
    for (char *rest = text.data; rest && out->count < LIMIT_ALTERNATES;) {
        const char *line = strsep(&rest, "\n");
        if (line[0] && line[0] != '#')
            strv_take(out, line[0] == '/' ? xstrdup(line) : path_join(objects, line));
    }
}

/* Appends a directory of objects and those that it borrows from, resolved, and the links on their ways. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by LIMIT_ALTERNATE_DEPTH */
static void list_chain(const struct view_draft *draft, const char *path, int depth, struct strv *out,
                       struct strv *links)
{
    cleanup_reach struct reach reach = {0};
    if (!draft_reach(draft, path, &reach) || !is_object_directory(&reach) || depth > LIMIT_ALTERNATE_DEPTH ||
        out->count == LIMIT_ALTERNATES || strv_contains(out, reach.path) || draft_distrusts(draft, reach.path))
        return;
    strv_add(out, reach.path);
    strv_extend(links, &reach.links);
    cleanup_strv struct strv further = {0};
    list_alternates(reach.path, &further);
    STRV_EACH (next, &further)
        list_chain(draft, next, depth + 1, out, links);
}

static bool history_leads_to(struct commit_graph *own, const struct ref_set *refs, struct object_store *with_chain)
{
    struct id_list queue = {0};
    for (size_t i = 0; i < refs->count && queue.count < LIMIT_PROOF_COMMITS / 2; i++)
        if (refs->items[i].id.size > 0)
            ARRAY_APPEND(&queue, refs->items[i].id);
    bool is_found = false;
    for (size_t next = 0; !is_found && next < queue.count; next++) {
        size_t known = own->count;
        const struct commit *commit = graph_find(own, &queue.items[next]);
        if (own->count == known)
            continue;
        cleanup_buffer struct buffer content = {0};
        if (commit->error == -ENOENT)
            is_found = object_read_as(with_chain, &queue.items[next], OBJECT_COMMIT, &content) == 0 &&
                       !object_exists(own->store, &queue.items[next]);
        for (size_t i = 0; i < commit->parents.count && queue.count < LIMIT_PROOF_COMMITS; i++)
            ARRAY_APPEND(&queue, commit->parents.items[i]);
    }
    free(queue.items);
    return is_found;
}

/* May take seconds. The second store must not hold the source's own objects, which could vouch for anything. */
static bool borrows_from(const char *git_dir, const struct strv *chain)
{
    cleanup_fd int fd = open(git_dir, O_HANDLE | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    const struct plain_git_files files = plain_git_files(fd, "");
    const struct plain_git_files nothing = plain_git_files(-1, "");
    struct git_format format = git_format_read(&files.files);
    cleanup_ref_set struct ref_set refs = {0};
    if (fd < 0 || refs_read(&files.files, format, &refs) < 0)
        return false;
    struct commit_graph own = {object_store_new(&files.files, format.id_size, &(struct strv){0})};
    struct object_store *theirs = object_store_new(&nothing.files, format.id_size, chain);
    bool is_found = history_leads_to(&own, &refs, theirs);
    graph_free(&own);
    object_store_free(own.store);
    object_store_free(theirs);
    return is_found;
}

static void append_identity(struct buffer *key, const char *path)
{
    struct stat status = {0};
    (void)lstat(path, &status);
    buffer_printf(key, "%s %ju %ju\n", path, (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
}

/* A proof holds for as long as the file that names the chain is the same. A fetch may bring one that was missing. */
static bool is_proven(const char *git_dir, const struct strv *chain)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct proof {
        struct buffer key;
        bool holds;
        int64_t expires_ms;
    } proofs[REMEMBERED_PROOFS];
    static size_t next;

    cleanup_free char *file = path_join(git_dir, "objects/info/alternates");
    struct stat status = {0};
    (void)lstat(file, &status);
    cleanup_buffer struct buffer key = {0};
    buffer_printf(&key, "%jd ", (intmax_t)status_stamp(&status));
    append_identity(&key, git_dir);
    STRV_EACH (path, chain)
        append_identity(&key, path);
    {
        HOLD(&lock);
        for (size_t i = 0; i < REMEMBERED_PROOFS; i++)
            if (buffer_equal(&proofs[i].key, &key) && monotonic_ms() < proofs[i].expires_ms)
                return proofs[i].holds;
    }
    bool holds = borrows_from(git_dir, chain);
    HOLD(&lock);
    struct proof *proof = &proofs[next++ % REMEMBERED_PROOFS];
    buffer_free(&proof->key);
    *proof = (struct proof){key, holds, holds ? NEVER : monotonic_ms() + DISPROOF_LIFETIME_MS};
    key = (struct buffer){0};
    return holds;
}

static bool show_alternate(struct view_draft *draft, const char *git_dir, const char *path)
{
    cleanup_strv struct strv chain = {0};
    cleanup_strv struct strv links = {0};
    list_chain(draft, path, 1, &chain, &links);
    bool are_shown = true;
    STRV_EACH (objects, &chain)
        are_shown &= draft_shows(draft, objects);
    if (!are_shown && !is_proven(git_dir, &chain))
        return false;
    are_shown = true;
    STRV_EACH (objects, &chain)
        are_shown &= draft_show(draft, objects, S_IFDIR, (struct showing){REASON_GIT_OBJECTS});
    draft_show_links(draft, &links);
    return are_shown;
}

void git_objects_show(struct view_draft *draft)
{
    cleanup_free char *git_dir = git_common_directory(draft);
    cleanup_free char *objects = path_join(git_dir, "objects");
    cleanup_strv struct strv alternates = {0};
    list_alternates(objects, &alternates);
    STRV_EACH (path, &alternates)
        if (!show_alternate(draft, git_dir, path))
            strv_take(
                &draft->view->git_cautions,
                xasprintf("the repository says that it borrows objects from %.1000s, which is not shown, because it is "
                          "hidden or no commit of the source's comes from there; if it is meant, add it with --read",
                          path));
}
