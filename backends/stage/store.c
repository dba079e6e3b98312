#include "backends/stage/store.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>

#include "backends/stage/history_log.h"
#include "backends/stage/leftovers.h"
#include "backends/stage/snapshot.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define WORKSPACE_PREFIX "w_"
#define LISTING_ROUNDS 4
/* Nobody waits for the removal of a layer whose index is larger than this. */
#define BACKGROUND_INDEX_BYTES (128L * 1024)

static int add_used_layers(int records_fd, const char *id, struct strv *used)
{
    static const char *const files[] = {NEXT_STATE_FILE, STATE_FILE};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        cleanup_state struct state state = {0};
        cleanup_free char *path = path_join(id, files[i]);
        int r = state_read(records_fd, path, &state, NULL);
        if (r < 0 && r != -ENOENT)
            return r;
        state_list_layers(&state, used);
    }
    return 0;
}

/* Fails if any workspace is unreadable, as any layer might then be in use. */
static int list_used_layers(int records_fd, struct strv *used)
{
    /* A layer can pass from a workspace to a fork that is made meanwhile, so look again until there is no new one. */
    cleanup_strv struct strv seen = {0};
    int r = 0;
    for (size_t round = 0, before = SIZE_MAX; r == 0 && seen.count != before && round < LISTING_ROUNDS; round++) {
        cleanup_strv struct strv names = {0};
        before = seen.count;
        r = directory_list(records_fd, "", &names);
        STRV_EACH (name, &names)
            if (r == 0 && string_starts_with(name, WORKSPACE_PREFIX) && !paths_contain(&seen, name))
                r = add_used_layers(records_fd, name, used);
        strv_extend(&seen, &names);
        strv_sort_unique(&seen);
    }
    strv_sort_unique(used);
    return r;
}

struct removal {
    int dir_fd;
    char *name;
};

static void *remove_in_background(void *argument)
{
    struct removal *removal = argument;
    (void)tree_remove(removal->dir_fd, removal->name);
    fd_close(&removal->dir_fd);
    free(removal->name);
    free(removal);
    return NULL;
}

/* If a crash interrupts this, store_collect() removes the rest. */
static void remove_layer(struct layer_dirs layer_dirs, const char *name)
{
    cleanup_free char *index = xasprintf("%s.index", name);
    struct node node = {0};
    if (node_stat(layer_dirs.records_fd, index, &node) < 0 || node.size <= BACKGROUND_INDEX_BYTES) {
        (void)layer_remove(layer_dirs, name);
        return;
    }
    (void)layer_remove((struct layer_dirs){-1, layer_dirs.records_fd}, name);
    struct removal *removal = xmalloc(sizeof(*removal));
    *removal = (struct removal){fcntl(layer_dirs.files_fd, F_DUPFD_CLOEXEC, 0), xstrdup(name)};
    pthread_t thread;
    if (pthread_create(&thread, NULL, remove_in_background, removal) == 0)
        pthread_detach(thread);
    else
        remove_in_background(removal);
}

void store_release_layers(int records_fd, struct layer_dirs layer_dirs, struct strv *names, const struct state *state)
{
    cleanup_strv struct strv used = {0};
    state_list_layers(state, &used);
    strv_sort_unique(&used);
    strv_sort_unique(names);
    bool asked_others = !state->shared;
    STRV_EACH (name, names) {
        if (!asked_others && !paths_contain(&used, name)) {
            asked_others = true;
            if (list_used_layers(records_fd, &used) < 0)
                return;
        }
        if (!paths_contain(&used, name))
            remove_layer(layer_dirs, name);
    }
}

static bool is_older(int dir_fd, const char *name, int64_t age_ms)
{
    struct node node;
    return node_stat(dir_fd, name, &node) == 0 && (realtime_ns() - node.ctime_ns) / NS_PER_MS >= age_ms;
}

static bool holds_work(int store_fd, const char *id)
{
    cleanup_strv struct strv layers = {0};
    if (add_used_layers(store_fd, id, &layers) < 0)
        return true;
    STRV_EACH (layer, &layers) {
        cleanup_strv struct strv names = {0};
        cleanup_free char *path = path_join(LAYERS_DIR, layer);
        cleanup_free char *index = xasprintf("%s.index", path);
        if (directory_list(store_fd, path, &names) < 0 || names.count > 0 || faccessat(store_fd, index, F_OK, 0) == 0)
            return true;
    }
    return false;
}

static void collect_workspaces(int store_fd, int durable_fd, struct collection *collection)
{
    cleanup_strv struct strv names = {0};
    (void)directory_list(store_fd, "", &names);
    STRV_EACH (id, &names) {
        if (!string_starts_with(id, WORKSPACE_PREFIX) || paths_contain(&collection->keep, id) ||
            !is_older(store_fd, id, collection->min_age_ms))
            continue;
        /* A workspace that a job has locked is skipped: it may be about to become a leftover. */
        cleanup_fd int fd = open_beneath(store_fd, id, O_RDONLY | O_DIRECTORY, 0);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
            continue;
        if (holds_work(store_fd, id)) {
            strv_add(&collection->orphans, id);
        } else if (tree_remove(store_fd, id) == 0) {
            snapshot_forget(durable_fd, id);
            collection->removed_layers++;
        }
    }
}

/* A layer is named after the workspace that made it, and while a job has that open, more of its layers may come into
 * use. So its lock is held while its state is read once more. */
static bool is_unused(int store_fd, const char *layer)
{
    cleanup_free char *id = xmemdup(layer, strcspn(layer, "."));
    cleanup_fd int fd = open_beneath(store_fd, id, O_RDONLY | O_DIRECTORY, 0);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
        return false;
    cleanup_strv struct strv used = {0};
    return (fd >= 0 || fd == -ENOENT) && list_used_layers(store_fd, &used) == 0 && !paths_contain(&used, layer);
}

int store_collect(int store_fd, int durable_fd, struct collection *collection, struct error *err)
{
    strv_sort_unique(&collection->keep);
    leftovers_remove(store_fd);
    collect_workspaces(store_fd, durable_fd, collection);

    cleanup_strv struct strv layers = {0};
    cleanup_strv struct strv used = {0};
    cleanup_fd int fd = directory_ensure(store_fd, LAYERS_DIR);
    int r = fd < 0 ? fd : directory_list(fd, "", &layers);
    if (r < 0)
        return error_set(err, r, "cannot list the layers in the state directory");
    if (list_used_layers(store_fd, &used) < 0)
        return 0;

    STRV_EACH (name, &layers) {
        char *dot = strchr(name, '.');
        char *suffix = dot ? strchr(dot + 1, '.') : NULL;
        cleanup_free char *layer = xmemdup(name, suffix ? (size_t)(suffix - name) : strlen(name));
        if (!paths_contain(&used, layer) && is_unused(store_fd, layer) && tree_remove(fd, name) == 0)
            collection->removed_layers += !suffix;
    }
    return 0;
}

#define LOCK_PATIENCE_MS 2000

struct usage {
    int64_t bytes;
    bool incomplete;
};

static int count_entry(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd, (void)path;

    ((struct usage *)context)->bytes += (int64_t)status->st_blocks * S_BLKSIZE;
    return 0;
}

static int note_unreadable(void *context, int fd, const char *path)
{
    /* overlayfs keeps a closed directory of its own in each work directory. */
    ((struct usage *)context)->incomplete |= fd < 0 && !string_equal(path_name(path), "work");
    return 0;
}

/* What a live workspace was shown of the host's is no work of its own. Only a top layer holds any. */
static int64_t carried_bytes(int records_fd, const struct state *state)
{
    int64_t bytes = 0;
    for (size_t tree = 0; tree < TREE_ROLE_COUNT && state->layers[tree].count > 0; tree++) {
        cleanup_layer struct layer *top = NULL;
        if (layer_open((struct layer_dirs){-1, records_fd}, state->layers[tree].items[0], &top, NULL) == 0)
            bytes += layer_mirror_bytes(top);
    }
    return bytes;
}

int64_t store_usage(int store_fd)
{
    struct usage usage = {0};
    (void)walk_tree(&(struct walk){store_fd, false, count_entry, note_unreadable, &usage}, "");

    cleanup_strv struct strv names = {0};
    cleanup_fd int records_fd = open_beneath(store_fd, LAYERS_DIR, O_HANDLE | O_DIRECTORY, 0);
    (void)directory_list(store_fd, "", &names);
    STRV_EACH (id, &names) {
        cleanup_state struct state state = {0};
        cleanup_free char *path = path_join(id, STATE_FILE);
        if (string_starts_with(id, WORKSPACE_PREFIX) && state_read(store_fd, path, &state, NULL) == 0)
            usage.bytes -= carried_bytes(records_fd, &state);
        /* The history has limits of its own. */
        cleanup_free char *history = path_join(id, HISTORY_FILE);
        struct stat status;
        if (string_starts_with(id, WORKSPACE_PREFIX) && fstatat(store_fd, history, &status, AT_SYMLINK_NOFOLLOW) == 0)
            usage.bytes -= (int64_t)status.st_blocks * S_BLKSIZE;
    }
    return MAX(usage.bytes, 0);
}

static struct usage measure(int store_fd, const struct strv *directories, bool owned)
{
    struct usage usage = {0};
    STRV_EACH (directory, directories)
        (void)walk_tree(&(struct walk){store_fd, owned, count_entry, note_unreadable, &usage}, directory);
    return usage;
}

int64_t store_workspace_usage(const struct stage_spec *spec, bool is_exact)
{
    cleanup_state struct state state = {0};
    cleanup_fd int dir_fd = open_beneath(stage_records_fd(spec), spec->id, O_RDONLY | O_DIRECTORY, 0);
    cleanup_fd int records_fd = open_beneath(stage_records_fd(spec), LAYERS_DIR, O_HANDLE | O_DIRECTORY, 0);
    /* The keeper holds the stage's lock from carrying a file in until it has recorded that. */
    for (int waited_ms = 0; is_exact && waited_ms < LOCK_PATIENCE_MS && flock(dir_fd, LOCK_EX | LOCK_NB) < 0;
         waited_ms++)
        usleep(1000);
    (void)state_read(dir_fd, STATE_FILE, &state, NULL);

    cleanup_strv struct strv directories = {0};
    strv_take(&directories, path_join(spec->id, "tmp"));
    strv_take(&directories, path_join(spec->id, "var-tmp"));
    strv_take(&directories, path_join(spec->id, "home"));
    strv_take(&directories, path_join(spec->id, "home.elsewhere"));
    int64_t bytes = -carried_bytes(records_fd, &state);
    for (size_t tree = 0; tree < TREE_ROLE_COUNT && state.layers[tree].count > 0; tree++) {
        if (spec->mode == MODE_COPY || spec->mode == MODE_WORKTREE) {
            /* A working copy counts for what it has gained. */
            cleanup_strv struct strv origin = {0};
            strv_take(&origin, xasprintf("%s/mode%zu/" MODE_ORIGIN, spec->id, tree));
            strv_take(&directories, xasprintf("%s/mode%zu/" MODE_TREE, spec->id, tree));
            bytes -= measure(spec->store_fd, &origin, false).bytes;
            continue;
        }
        strv_take(&directories, path_join(LAYERS_DIR, state.layers[tree].items[0]));
        for (size_t i = 1; i < state.layers[tree].count; i++) {
            cleanup_layer struct layer *frozen = NULL;
            if (layer_open((struct layer_dirs){-1, records_fd}, state.layers[tree].items[i], &frozen, NULL) == 0)
                bytes += frozen->bytes;
        }
    }
    /* The first pass changes no mode. Only if a mode kept it out is there a second, which lifts modes under the stage's
     * lock, so that no scan sees them lifted. */
    struct usage usage = measure(spec->store_fd, &directories, false);
    if (usage.incomplete && flock(dir_fd, LOCK_EX | LOCK_NB) == 0)
        usage = measure(spec->store_fd, &directories, true);
    return MAX(bytes + usage.bytes, 0);
}
