#include "backends/stage/leftovers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "backends/sys/beneath.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_LEFTOVERS 32
#define PREFIX "leftover."
#define LAYER "layer"
#define MOUNT_POINT_MODE 0755

/* The oldest first. */
static struct leftover {
    char *name;
    char *purpose;
} known[LIMIT_LEFTOVERS];
static size_t known_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A command may have done anything to its directories that their owner can. What cannot be undone for certain makes
 * them unfit. */
struct reset {
    struct stat model; /* of the workspace's own directory, which no command sees */
    int model_flags;
    const char *mount_points[2]; /* absolute; the next sandbox would make the same way to them */
};

static char *purpose_of(const struct stage_spec *spec)
{
    return xasprintf("%zu %s%s", strlen(spec->source), spec->source, spec->home ?: "");
}

static char *new_name(void)
{
    uint64_t random = 0;
    arc4random_buf(&random, sizeof(random));
    return xasprintf(PREFIX "%016" PRIx64, random);
}

/* Under a new name first, so that nobody can take it while it is being removed. */
static void remove_leftover(int store_fd, const char *name)
{
    cleanup_free char *claimed = new_name();
    if (renameat(store_fd, name, store_fd, claimed) == 0)
        (void)tree_remove(store_fd, claimed);
}

static bool leads_to_mount_point(const struct reset *reset, const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(reset->mount_points); i++)
        if (reset->mount_points[i] && path_is_within(reset->mount_points[i], path))
            return true;
    return false;
}

/* `shown_at` is the directory's path in a sandbox, if mount points may stay in it.
 * NOLINTNEXTLINE(misc-no-recursion): no deeper than the path of a mount point */
static bool reset_directory(const struct reset *reset, int parent_fd, const char *name, mode_t mode,
                            const char *shown_at)
{
    cleanup_fd int fd = open_beneath(parent_fd, name, O_RDONLY | O_DIRECTORY, 0);
    cleanup_strv struct strv entries = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_gid != reset->model.st_gid ||
        file_inode_flags(fd) != reset->model_flags)
        return false;
    mode |= reset->model.st_mode & S_ISGID;
    if (((status.st_mode & 07777) != mode && fchmod(fd, mode) < 0) || !attributes_remove_all(fd) ||
        directory_list(fd, "", &entries) < 0)
        return false;

    STRV_EACH (entry, &entries) {
        cleanup_free char *path = shown_at ? path_join(shown_at, entry) : NULL;
        bool stays =
            path && leads_to_mount_point(reset, path) && reset_directory(reset, fd, entry, MOUNT_POINT_MODE, path);
        if (!stays && tree_remove(fd, entry) < 0)
            return false;
    }
    return futimens(fd, NULL) == 0;
}

/* What a volatile mount leaves in its work directory, which no command can reach. Naming it saves listing it. */
static void remove_overlay_marks(int dir_fd, const char *work)
{
    static const char *const closed[] = {"work", "work/incompat", "work/incompat/volatile"};
    cleanup_fd int fd = open_beneath(dir_fd, work, O_HANDLE | O_DIRECTORY, 0);
    for (size_t i = 0; i < ARRAY_SIZE(closed); i++)
        if (fchmodat(fd, closed[i], S_IRWXU, 0) < 0)
            return;
    if (unlinkat(fd, "work/incompat/volatile/dirty", 0) < 0)
        return;
    for (size_t i = ARRAY_SIZE(closed); i-- > 0;)
        (void)unlinkat(fd, closed[i], AT_REMOVEDIR);
}

static bool reset_workspace(const struct stage_spec *spec, int dir_fd)
{
    static const struct {
        const char *name;
        mode_t mode;
        const char *shown_at;
    } parts[] = {
        {"tmp", 01777, "/tmp"}, {"var-tmp", 01777, "/var/tmp"}, {"home", 0700},
        {LAYER, 0700},          {"work.1.source", 0700},        {"work.1.home", 0700},
    };
    cleanup_free char *home = spec->home ? realpath(spec->home, NULL) : NULL;
    struct reset reset = {.model_flags = file_inode_flags(dir_fd), .mount_points = {spec->source, home}};
    cleanup_strv struct strv entries = {0};
    if (fstat(dir_fd, &reset.model) < 0 || directory_list(dir_fd, "", &entries) < 0)
        return false;

    size_t parts_reset = 0;
    STRV_EACH (entry, &entries) {
        size_t i = 0;
        while (i < ARRAY_SIZE(parts) && !string_equal(parts[i].name, entry))
            i++;
        if (string_starts_with(entry, "work."))
            remove_overlay_marks(dir_fd, entry);
        bool is_part = i < ARRAY_SIZE(parts);
        if (is_part ? !reset_directory(&reset, dir_fd, entry, parts[i].mode, parts[i].shown_at)
                    : tree_remove(dir_fd, entry) < 0)
            return false;
        parts_reset += is_part;
    }
    return parts_reset == ARRAY_SIZE(parts);
}

/* With the lock held. Returns its name. */
static char *forget(size_t index)
{
    char *name = known[index].name;
    free(known[index].purpose);
    memmove(known + index, known + index + 1, (--known_count - index) * sizeof(known[0]));
    return name;
}

bool leftover_keep(const struct stage_spec *spec, const char *layer)
{
    cleanup_free char *layer_path = path_join(LAYERS_DIR, layer);
    cleanup_free char *name = new_name();
    cleanup_fd int dir_fd = open_beneath(spec->store_fd, spec->id, O_RDONLY | O_DIRECTORY, 0);
    if (dir_fd < 0 || renameat(spec->store_fd, layer_path, dir_fd, LAYER) < 0 || !reset_workspace(spec, dir_fd) ||
        renameat(spec->store_fd, spec->id, spec->store_fd, name) < 0)
        return false;

    pthread_mutex_lock(&lock);
    cleanup_free char *evicted = known_count == LIMIT_LEFTOVERS ? forget(0) : NULL;
    known[known_count++] = (struct leftover){TAKE_PTR(name), purpose_of(spec)};
    pthread_mutex_unlock(&lock);
    if (evicted)
        remove_leftover(spec->store_fd, evicted);
    return true;
}

static char *claim(const struct stage_spec *spec)
{
    cleanup_free char *purpose = purpose_of(spec);
    char *name = NULL;
    HOLD(&lock);
    for (size_t i = known_count; !name && i-- > 0;)
        name = string_equal(known[i].purpose, purpose) ? forget(i) : NULL;
    return name;
}

bool leftover_take(const struct stage_spec *spec)
{
    for (;;) {
        cleanup_free char *name = claim(spec);
        if (!name || renameat(spec->store_fd, name, spec->store_fd, spec->id) == 0)
            return name != NULL;
    }
}

bool leftover_take_layer(const struct stage *stage, const char *layer)
{
    return renameat(stage->dir_fd, LAYER, stage->layer_dirs.files_fd, layer) == 0;
}

void leftovers_remove(int store_fd)
{
    cleanup_strv struct strv names = {0};
    (void)directory_list(store_fd, "", &names);
    STRV_EACH (name, &names)
        if (string_starts_with(name, PREFIX))
            remove_leftover(store_fd, name);
}
