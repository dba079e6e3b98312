#include "backends/stage/live/carry.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sendfile.h>

#include "backends/stage/intents.h"
#include "backends/stage/run_log.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"

/* stage_tidy() removes every directory whose name begins with "work.". */
#define SCRATCH_DIR "work.carry"
#define SCRATCH_FILE "file"
#define LIMIT_REMOVAL_DEPTH 256
/* The target of a placeholder link. It dangles, so a program that stats the link finds no file. */
#define NOWHERE "/proc/0/gone"

/* One name, seen through the mount and in the top layer. */
struct place {
    const char *path;
    const char *name;
    int view_fd;        /* its directory */
    int upper_fd;       /* the same in the top layer */
    mode_t closed_mode; /* of that directory, if it had to be made writable; else 0 */
    struct node shown;
    struct node upper; /* zero for a whiteout too */
    char temporary[40];
};

static void place_close(struct place *place)
{
    if (place->closed_mode)
        (void)fd_chmod(place->view_fd, place->closed_mode);
    fd_close(&place->view_fd);
    fd_close(&place->upper_fd);
}

#define cleanup_place CLEANUP(place_close)
#define PLACE_CLOSED ((struct place){.view_fd = -1, .upper_fd = -1})

struct carrier carrier_start(struct stage *stage, size_t index, int view_fd, const struct strv *mount_points)
{
    return (struct carrier){stage, &stage->trees[index], view_fd, mount_points, .scratch_fd = -1, .intents_fd = -1};
}

int carrier_finish(struct carrier *carrier, int result, struct error *err)
{
    err = result < 0 ? NULL : err;
    int r = carrier->has_amended ? layer_write(carrier->tree->layers[0], false, err) : 0;
    if (r == 0 && carrier->intents_fd >= 0)
        intents_clear(carrier->stage);
    if (r == 0 && carrier->has_amended)
        r = run_log_note_write(carrier->stage, err);
    fd_close(&carrier->intents_fd);
    fd_close(&carrier->scratch_fd);
    return result < 0 ? result : r;
}

void carry_entry(struct carrier *carrier, const char *path, const struct entry *entry)
{
    carrier->has_amended |= layer_amend_one(carrier->tree->layers[0], path, entry);
}

static int intend(struct carrier *carrier, const char *path, const struct entry *entry, const char *temporary_name)
{
    cleanup_free char *directory = xmemdup(path, path_parent_length(path));
    cleanup_free char *temporary = temporary_name ? path_join(directory, temporary_name) : NULL;
    return intents_add(carrier->stage, &carrier->intents_fd, carrier->tree->role, path, entry, temporary);
}

static struct entry mirror_of(const struct node *node)
{
    return (struct entry){*node, *node, .since_ns = realtime_ns(), .saved_at = NOT_SAVED, .flags = ENTRY_MIRROR};
}

/* A directory that is copied up must be on record, or it would read as a new one once the host has removed its own. */
static int record_directories(struct carrier *carrier, const char *path, size_t length)
{
    cleanup_cursor struct cursor view = CURSOR_AT(carrier->view_fd);
    for (size_t end = 1; end <= length; end++) {
        cleanup_free char *directory = end == length || path[end] == '/' ? xmemdup(path, end) : NULL;
        if (!directory || layer_find(carrier->tree->layers[0], directory))
            continue;
        struct node shown;
        int r = cursor_stat(&view, directory, &shown);
        if (r < 0 || !S_ISDIR(shown.mode))
            return r < 0 ? r : -ENOENT;
        /* A command has made or changed it since the last scan, which makes it work and no mirror. */
        if (!carrier->overrules && S_ISDIR(node_at(layer_files(carrier->tree->layers[0]), directory).mode))
            return -EAGAIN;

        const struct entry *frozen = tree_find(carrier->tree, 1, directory).entry;
        struct entry entry = frozen ? *frozen : mirror_of(&shown);
        entry.flags &= ~(ENTRY_COVERS | ENTRY_BORROWED);
        entry.staged.inode = frozen ? entry.staged.inode : 0;
        if ((r = intend(carrier, directory, &entry, NULL)) < 0)
            return r;
        carry_entry(carrier, directory, &entry);
    }
    return 0;
}

/* A chown() that changes neither owner nor group makes the overlay copy the directory up, and raises no event. */
static int copy_up(int view_fd)
{
    return fchownat(view_fd, "", (uid_t)-1, (gid_t)-1, AT_EMPTY_PATH) < 0 ? -errno : 0;
}

static int place_open(struct carrier *carrier, const char *path, struct place *place)
{
    cleanup_free char *directory = xmemdup(path, path_parent_length(path));
    uint64_t random;
    arc4random_buf(&random, sizeof(random));
    snprintf(place->temporary, sizeof(place->temporary), ".sandboxd-%016" PRIx64, random);
    place->path = path;
    place->name = path_name(path);
    place->view_fd = open_beneath(carrier->view_fd, directory, O_PATH | O_DIRECTORY, 0);
    struct node above = {0};
    int r = place->view_fd < 0 ? place->view_fd : node_stat(place->view_fd, "", &above);
    if (r == 0)
        r = record_directories(carrier, path, strlen(directory));
    if (r == 0)
        r = copy_up(place->view_fd);
    if (r < 0)
        return r;

    if ((above.mode & S_IRWXU) != S_IRWXU && fd_chmod(place->view_fd, above.mode | S_IRWXU) == 0)
        place->closed_mode = above.mode;
    place->upper_fd = open_owned(layer_files(carrier->tree->layers[0]), directory, O_PATH | O_DIRECTORY);
    r = place->upper_fd < 0 ? place->upper_fd : node_stat(place->view_fd, place->name, &place->shown);
    /* A directory that the host has moved here, while its old name is held. */
    if (r == -ESTALE && place->upper_fd >= 0)
        r = 0;
    if (r == 0)
        r = node_stat(place->upper_fd, place->name, &place->upper);
    if (S_ISCHR(place->upper.mode))
        place->upper = (struct node){0};
    return r;
}

/* Whether what the top layer has at the place is what its index says. */
static int check_recorded(const struct carrier *carrier, const struct place *place)
{
    const struct entry *entry = tree_find(carrier->tree, 0, place->path).entry;
    const struct node *upper = &place->upper;
    if (carrier->overrules)
        return 0;
    if (S_ISDIR(upper->mode))
        return entry && entry->staged.mode == upper->mode ? 0 : -EAGAIN;
    if (S_ISREG(upper->mode) && file_has_writers(place->upper_fd, place->name))
        return -ETXTBSY;
    if (node_exists(upper))
        return entry && node_same_file(&entry->staged, upper) ? 0 : -EAGAIN;

    /* A command may have deleted it just now. */
    struct node whiteout = {0};
    (void)node_stat(place->upper_fd, place->name, &whiteout);
    bool should_show = entry ? node_exists(&entry->staged) : node_exists(&whiteout);
    return should_show && !node_exists(&place->shown) ? -EAGAIN : 0;
}

/* A copy-up keeps the modification time of the host's file, which the host may have advanced again since. */
static bool is_fresh_copy(const struct carrier *carrier, const struct place *place, const struct node *displaced)
{
    struct node now;
    if (displaced->size == place->shown.size && displaced->mtime_ns == place->shown.mtime_ns)
        return true;
    return stat_beneath(carrier->tree->host_fd, place->path, &now) == 0 && now.inode == place->shown.inode &&
           now.mtime_ns != place->shown.mtime_ns && displaced->mtime_ns <= now.mtime_ns;
}

/* Whether the file that now has the temporary name is still `known`, which is zero for one that was not copied up. */
static int check_displaced(const struct carrier *carrier, const struct place *place, const struct node *known)
{
    struct node displaced;
    int r = carrier->overrules ? 0 : node_stat(place->upper_fd, place->temporary, &displaced);
    if (r < 0 || carrier->overrules)
        return r;
    if (S_ISREG(displaced.mode) && file_has_writers(place->upper_fd, place->temporary))
        return -ETXTBSY;
    if (!node_exists(known))
        return is_fresh_copy(carrier, place, &displaced) ? 0 : -EAGAIN;

    struct node earlier = *known;
    earlier.flags &= earlier.size <= LIMIT_MERGE_BYTES ? ~0U : ~(uint32_t)NODE_DIGEST;
    bool is_same = node_same_file(known, &displaced) &&
                   content_is_same(&earlier, place->upper_fd, place->temporary, &displaced, true);
    return is_same ? 0 : -EAGAIN;
}

static struct node recorded_upper(const struct carrier *carrier, const struct place *place)
{
    const struct entry *entry = tree_find(carrier->tree, 0, place->path).entry;
    return entry && node_exists(&place->upper) ? entry->staged : (struct node){0};
}

/* With the names in this order, the last event that a watcher gets is a move to the real name. */
static int exchange(const struct place *place)
{
    return renameat2(place->view_fd, place->name, place->view_fd, place->temporary, RENAME_EXCHANGE) < 0 ? -errno : 0;
}

static int exchange_if_untouched(const struct carrier *carrier, const struct place *place, const struct node *known)
{
    int r = exchange(place);
    if (r == 0 && (r = check_displaced(carrier, place, known)) < 0)
        (void)exchange(place);
    return r;
}

static int set_time(int fd, const struct node *node)
{
    struct timespec time = {node->mtime_ns / NS_PER_SECOND, MAX(node->mtime_ns % NS_PER_SECOND, 0)};
    return or_errno(utimensat(AT_FDCWD, fd_path(fd).text, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, time}, 0));
}

/* Root's commands have no capabilities, so a copy that root owned would show them other users' files. Nobody else's
 * worker can read more than their commands can. */
static int give_owner(int to_fd, int model_fd, mode_t mode)
{
    struct stat owner;
    struct stat own;
    if (geteuid() != 0)
        return 0;
    if (fstat(model_fd, &owner) < 0 || fstat(to_fd, &own) < 0)
        return -errno;
    if (own.st_uid == owner.st_uid && own.st_gid == owner.st_gid)
        return 0;
    if (fchownat(to_fd, "", owner.st_uid, owner.st_gid, AT_EMPTY_PATH) < 0)
        return -errno;
    return S_ISLNK(mode) ? 0 : fd_chmod(to_fd, mode);
}

static int give_hosts_owner(const struct carrier *carrier, const char *path, const struct entry *entry, int dir_fd,
                            const char *name)
{
    if (geteuid() != 0 || !(entry->flags & (ENTRY_MIRROR | ENTRY_MERGED)))
        return 0;
    cleanup_fd int host_fd = open_beneath(carrier->tree->host_fd, path, O_PATH | O_NOFOLLOW, 0);
    cleanup_fd int fd = open_beneath(dir_fd, name, O_PATH | O_NOFOLLOW, 0);
    if (host_fd < 0)
        return entry->flags & ENTRY_MIRROR ? -EAGAIN : 0;
    return fd < 0 ? fd : give_owner(fd, host_fd, entry->staged.mode);
}

/* Without truncating first, so that a reader who follows the file's end is not sent back to its start. */
static int overwrite(const struct place *place, const char *name, int from_fd, const struct node *node)
{
    cleanup_fd int handle = node_open(place->view_fd, name, &(struct node){.mode = S_IFREG}, false);
    int r = handle < 0 ? handle : give_owner(handle, from_fd, node->mode);
    if (r == 0)
        r = fd_chmod(handle, node->mode | S_IWUSR);
    cleanup_fd int fd = r < 0 ? -1 : open(fd_path(handle).text, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return r < 0 ? r : -errno;
    for (off_t offset = 0; offset < node->size;)
        if (sendfile(fd, from_fd, &offset, (size_t)(node->size - offset)) <= 0)
            return -EIO;
    return ftruncate(fd, node->size) < 0 || fchmod(fd, node->mode & 07777) < 0 ? -errno : set_time(fd, node);
}

/* The new file stands in while the old one, which no name leads to meanwhile, is rewritten. If that fails, as it does
 * for a running program, the new one stays. */
static void return_to_inode(const struct carrier *carrier, const struct place *place, int from_fd,
                            const struct node *node)
{
    if (overwrite(place, place->temporary, from_fd, node) == 0)
        (void)exchange_if_untouched(carrier, place, node);
}

/* Some watchers wait for a write, not for a rename. */
static void announce_write(const struct place *place, const struct node *node)
{
    cleanup_fd int fd = open_beneath(place->view_fd, place->name, O_WRONLY | O_NOFOLLOW, 0);
    struct node now;
    if (fd >= 0 && node_stat(fd, "", &now) == 0 && now.mtime_ns == node->mtime_ns)
        (void)set_time(fd, node);
}

/* The copy is made out of sight. It enters the top layer under a name that nobody has looked up, and has that name only
 * for an instant. */
static int swap_in(struct carrier *carrier, const struct place *place, const struct cargo *cargo,
                   const struct node *copy)
{
    bool is_file = S_ISREG(copy->mode);
    bool rewrites = is_file && S_ISREG(place->shown.mode) && (cargo->keeps_inode || cargo->is_bound);
    cleanup_fd int copy_fd = rewrites ? open_owned(carrier->scratch_fd, SCRATCH_FILE, O_RDONLY) : -1;
    if (cargo->is_bound)
        return copy_fd < 0 ? -EBUSY : overwrite(place, place->name, copy_fd, copy);

    if (renameat(carrier->scratch_fd, SCRATCH_FILE, place->upper_fd, place->temporary) < 0)
        return -errno;
    struct node known = recorded_upper(carrier, place);
    int r = 0;
    if (node_exists(&place->shown))
        r = exchange_if_untouched(carrier, place, &known);
    else if (renameat2(place->view_fd, place->temporary, place->view_fd, place->name, RENAME_NOREPLACE) < 0)
        r = errno == EEXIST ? -EAGAIN : -errno;
    if (r == 0 && copy_fd >= 0)
        return_to_inode(carrier, place, copy_fd, copy);
    if (unlinkat(place->view_fd, place->temporary, 0) < 0 && errno != ENOENT)
        unlinkat(place->upper_fd, place->temporary, 0);
    if (r == 0 && is_file && cargo->is_announced)
        announce_write(place, copy);
    return r;
}

static int make_copy(struct carrier *carrier, const struct cargo *cargo, struct node *ret)
{
    if (carrier->scratch_fd < 0) {
        cleanup_free char *path = path_join(carrier->stage->spec.id, SCRATCH_DIR);
        carrier->scratch_fd = directory_ensure(carrier->stage->spec.store_fd, path);
    }
    int r = carrier->scratch_fd < 0 ? carrier->scratch_fd : tree_remove(carrier->scratch_fd, SCRATCH_FILE);
    if (r < 0)
        return r;
    if (cargo->content)
        return node_write(cargo->content, &cargo->node, carrier->scratch_fd, SCRATCH_FILE, ret);

    r = node_copy(cargo->fd, &cargo->node, carrier->scratch_fd, SCRATCH_FILE, ret);
    struct node now = cargo->node;
    if (r == 0 && cargo->entry.flags & ENTRY_MIRROR && cargo->fd >= 0)
        r = node_stat(cargo->fd, "", &now);
    return r == -ESTALE || (r == 0 && !node_same_version(&cargo->node, &now)) ? -EAGAIN : r;
}

/* A command may write the file again before its times are taken, so they prove nothing yet. */
static void record_copy(struct carrier *carrier, const struct place *place, struct entry *entry)
{
    struct node now;
    if (node_stat(place->upper_fd, place->name, &now) == 0 && node_may_equal(&now, &entry->staged) &&
        now.mtime_ns == entry->staged.mtime_ns) {
        entry->staged.inode = now.inode;
        entry->staged.ctime_ns = now.ctime_ns;
    }
    carry_entry(carrier, place->path, entry);
}

int carry_file(struct carrier *carrier, const char *path, const struct cargo *cargo)
{
    cleanup_place struct place place = PLACE_CLOSED;
    int r = place_open(carrier, path, &place);
    if (r == 0 && S_ISDIR(place.shown.mode))
        r = -EISDIR;
    if (r == 0)
        r = check_recorded(carrier, &place);
    struct entry entry = cargo->entry;
    if (r == 0)
        r = make_copy(carrier, cargo, &entry.staged);
    if (r == 0)
        r = give_hosts_owner(carrier, path, &entry, carrier->scratch_fd, SCRATCH_FILE);
    if (r < 0)
        return r;

    if (entry.flags & ENTRY_MIRROR && !(entry.base.flags & NODE_DIGEST)) {
        entry.base.digest = entry.staged.digest;
        entry.base.flags |= entry.staged.flags & (NODE_DIGEST | NODE_GIT_INDEX);
    }
    entry.staged.flags |= NODE_RACY;
    entry.flags |= ENTRY_COVERS;
    r = intend(carrier, path, &entry, place.temporary);
    if (r == 0)
        r = swap_in(carrier, &place, cargo, &entry.staged);
    if (r == 0)
        record_copy(carrier, &place, &entry);
    unlinkat(carrier->scratch_fd, SCRATCH_FILE, 0);
    return r;
}

int carry_directory(struct carrier *carrier, const char *path, const struct entry *entry)
{
    cleanup_place struct place place = PLACE_CLOSED;
    int r = place_open(carrier, path, &place);
    if (r == 0 && node_exists(&place.shown) && !S_ISDIR(place.shown.mode))
        r = -ENOTDIR;
    if (r == 0)
        r = check_recorded(carrier, &place);
    if (r < 0)
        return r;

    /* The overlay makes a directory that takes a whiteout's place opaque. */
    struct entry made = *entry;
    const struct entry *recorded = layer_find(carrier->tree->layers[0], path);
    made.flags = (made.flags & ~ENTRY_COVERS) | (recorded ? recorded->flags & ENTRY_COVERS : 0);
    if ((r = intend(carrier, path, &made, NULL)) < 0)
        return r;
    if (!node_exists(&place.shown) && mkdirat(place.view_fd, place.name, made.staged.mode & 07777) < 0)
        return errno == EEXIST ? -EAGAIN : -errno;
    cleanup_fd int fd = open_beneath(place.view_fd, place.name, O_PATH | O_DIRECTORY, 0);
    if ((r = fd < 0 ? fd : fd_chmod(fd, made.staged.mode)) < 0)
        return r;
    made.staged.inode = 0;
    carry_entry(carrier, path, &made);
    return give_hosts_owner(carrier, path, &made, place.view_fd, place.name);
}

/* Making a name and removing it again tells watchers, and clears a whiteout that hides nothing. */
static int make_and_remove(struct carrier *carrier, const struct place *place, bool is_directory)
{
    struct node brief = {.mode = is_directory ? S_IFDIR | 0700 : S_IFLNK | 0777};
    if (!is_directory) {
        brief.size = (int64_t)strlen(NOWHERE);
        node_digest_content(&brief, &(struct buffer){.data = (char *)NOWHERE, .size = strlen(NOWHERE)});
    }
    struct entry entry = mirror_of(&brief);
    int r = intend(carrier, place->path, &entry, NULL);
    if (r < 0)
        return r;
    if ((is_directory ? mkdirat(place->view_fd, place->name, 0700) : symlinkat(NOWHERE, place->view_fd, place->name)) <
        0)
        return errno == EEXIST ? -EAGAIN : -errno;
    return unlinkat(place->view_fd, place->name, is_directory ? AT_REMOVEDIR : 0) < 0 ? -errno : 0;
}

static int remove_file(const struct carrier *carrier, const struct place *place)
{
    struct node known = recorded_upper(carrier, place);
    /* Moving a file of the host's aside would copy it up first. */
    if (carrier->overrules || (!node_exists(&known) && place->shown.size > LIMIT_MERGE_BYTES))
        return unlinkat(place->view_fd, place->name, 0) < 0 ? -errno : 0;

    if (renameat2(place->view_fd, place->name, place->view_fd, place->temporary, RENAME_NOREPLACE) < 0)
        return errno == ENOENT ? -EAGAIN : -errno;
    int r = check_displaced(carrier, place, &known);
    if (r < 0)
        (void)renameat2(place->view_fd, place->temporary, place->view_fd, place->name, RENAME_NOREPLACE);
    (void)unlinkat(place->view_fd, place->temporary, 0);
    return r;
}

static bool has_whiteout(const struct place *place)
{
    struct node node;
    return node_stat(place->upper_fd, place->name, &node) == 0 && S_ISCHR(node.mode);
}

/* Drops the index entries beneath a removed directory, which would otherwise read as deletions by a command. */
static void forget_beneath(struct carrier *carrier, const char *path)
{
    cleanup_strv struct strv paths = {0};
    tree_list_beneath(carrier->tree, 1, path, &paths);
    STRV_EACH (inner, &paths)
        if (!entry_is_change(layer_find(carrier->tree->layers[0], inner)) && !tree_find(carrier->tree, 1, inner).entry)
            carry_entry(carrier, inner, &(struct entry){.flags = ENTRY_REMOVED});
}

static int remove_at(struct carrier *carrier, const char *path, const struct entry *entry, int depth);

/* NOLINTBEGIN(misc-no-recursion): LIMIT_REMOVAL_DEPTH bounds it */
static int empty_directory(struct carrier *carrier, const char *path, int depth)
{
    cleanup_strv struct strv names = {0};
    int r = depth < LIMIT_REMOVAL_DEPTH ? directory_list(carrier->view_fd, path, &names) : -ELOOP;
    for (size_t i = 0; r == 0 && i < names.count; i++) {
        cleanup_free char *inner = path_join(path, names.items[i]);
        const struct entry *entry = tree_find(carrier->tree, 0, inner).entry;
        r = entry && entry_is_kept(entry) ? -ENOTEMPTY : remove_at(carrier, inner, NULL, depth + 1);
    }
    return r;
}

static int remove_at(struct carrier *carrier, const char *path, const struct entry *entry, int depth)
{
    cleanup_place struct place place = PLACE_CLOSED;
    cleanup_free char *absolute = path_join(carrier->tree->path, path);
    int r = paths_contain(carrier->mount_points, absolute) ? -EBUSY : place_open(carrier, path, &place);
    if (r == 0)
        r = check_recorded(carrier, &place);
    bool is_directory = S_ISDIR(place.shown.mode);
    if (r == 0 && is_directory)
        r = empty_directory(carrier, path, depth);

    struct entry gone = entry ? *entry : mirror_of(&(struct node){0});
    gone.flags |= ENTRY_COVERS;
    if (r == 0)
        r = intend(carrier, path, &gone, place.temporary);
    if (r == 0 && is_directory)
        r = unlinkat(place.view_fd, place.name, AT_REMOVEDIR) < 0 ? -errno : 0;
    else if (r == 0 && node_exists(&place.shown))
        r = remove_file(carrier, &place);
    if (r < 0)
        return r;

    forget_beneath(carrier, path);
    if (!entry && !is_directory && !carrier->overrules)
        (void)make_and_remove(carrier, &place, false);
    bool is_needed = entry || has_whiteout(&place) || tree_find(carrier->tree, 1, path).entry;
    carry_entry(carrier, path, is_needed ? &gone : &(struct entry){.flags = ENTRY_REMOVED});
    return 0;
}
/* NOLINTEND(misc-no-recursion) */

int carry_removal(struct carrier *carrier, const char *path, const struct entry *entry)
{
    return remove_at(carrier, path, entry, 0);
}

int carry_screen(struct carrier *carrier, const char *path, bool hides)
{
    cleanup_place struct place place = PLACE_CLOSED;
    struct entry gone = mirror_of(&(struct node){0});
    gone.flags |= ENTRY_COVERS;
    int r = place_open(carrier, path, &place);
    if (r == 0 && hides && (r = intend(carrier, path, &gone, NULL)) == 0 &&
        mknodat(place.upper_fd, place.name, S_IFCHR, 0) < 0)
        r = -errno;
    if (r == 0 && !hides && has_whiteout(&place) && unlinkat(place.upper_fd, place.name, 0) < 0)
        r = -errno;
    if (r == 0)
        carry_entry(carrier, path, hides ? &gone : &(struct entry){.flags = ENTRY_REMOVED});
    return r;
}

int carry_news_of_removal(struct carrier *carrier, const char *path, bool was_directory)
{
    cleanup_place struct place place = PLACE_CLOSED;
    int r = place_open(carrier, path, &place);
    return r < 0 || has_whiteout(&place) ? r : make_and_remove(carrier, &place, was_directory);
}

int carry_news_of_directory(struct carrier *carrier, const char *path)
{
    cleanup_fd int fd = open_beneath(carrier->view_fd, path, O_PATH | O_DIRECTORY, 0);
    int r = fd < 0 ? fd : record_directories(carrier, path, strlen(path));
    return r < 0 ? r : or_errno(utimensat(AT_FDCWD, fd_path(fd).text, NULL, 0));
}
