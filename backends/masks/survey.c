#include "backends/masks/survey.h"

#include <fcntl.h>

#include "backends/git/tracking.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define NAMES_IN_A_WARNING 5

enum notice {
    NOTICE_TRACKED,
    NOTICE_EDITED,
    NOTICE_BAD_INDEX,
    NOTICE_GIT_ELSEWHERE,
    NOTICE_GIT_LOGIN,
    NOTICE_UNLISTED,
    NOTICE_LINK,
    NOTICE_COUNT,
};

static const char *const notice_texts[NOTICE_COUNT] = {
    [NOTICE_TRACKED] = "not masked, because git tracks it and history shows it anyway (add it to masks to hide it)",
    [NOTICE_EDITED] = "masked though git tracks it, because it holds what git does not (add it to unmask to show it)",
    [NOTICE_BAD_INDEX] = "masked whether or not git tracks it, because the git index cannot be read",
    [NOTICE_GIT_ELSEWHERE] = "masked, and tracked by an index outside the source, so git may report it as changed",
    [NOTICE_GIT_LOGIN] = "holds a password or a token, but git needs the file (move it to a credential helper)",
    [NOTICE_UNLISTED] = "hidden, because the directory cannot be searched for secrets (check its mode and depth)",
    [NOTICE_LINK] = "masked, but as a symbolic link: a target in the source needs a mask of its own",
};

struct surveyor {
    struct source_tree *tree;
    const char *source;
    int source_fd;
    struct survey *survey;
    struct buffer path;
    uint64_t git_stamp; /* of the indexes that track masked files */
    struct {
        struct buffer names;
        size_t count;
    } notices[NOTICE_COUNT];
};

static void notice_add(struct surveyor *surveyor, enum notice notice)
{
    if (surveyor->notices[notice].count++ >= NAMES_IN_A_WARNING)
        return;
    struct buffer *names = &surveyor->notices[notice].names;
    buffer_append_string(names, names->size > 0 ? ", " : "");
    text_escape(names, surveyor->path.data, surveyor->path.size, false);
}

static void notices_finish(struct surveyor *surveyor)
{
    for (int notice = 0; notice < NOTICE_COUNT; notice++) {
        struct buffer *text = &surveyor->notices[notice].names;
        size_t count = surveyor->notices[notice].count;
        if (count > NAMES_IN_A_WARNING)
            buffer_printf(text, " and %zu more", count - NAMES_IN_A_WARNING);
        if (count > 0) {
            buffer_printf(text, ": %s", notice_texts[notice]);
            strv_take(&surveyor->survey->warnings, buffer_take(text));
        }
    }
}

static int read_watched(struct surveyor *surveyor, struct buffer *out)
{
    struct stat status;
    cleanup_fd int fd = open_beneath(surveyor->source_fd, surveyor->path.data, O_RDONLY, 0);
    int r = lease_list_add(&surveyor->survey->leases, fd, &status);
    if (r < 0)
        return r;
    return S_ISREG(status.st_mode) && status.st_size <= LIMIT_EXAMINED_BYTES ? read_all(fd, LIMIT_EXAMINED_BYTES, out)
                                                                             : -EFBIG;
}

/* A tracked file stays visible only with the bytes that git has. Otherwise a secret typed into a tracked file would
 * show, and a command could reveal any secret by adding its name to the index. */
static enum finding examine_preset_file(struct surveyor *surveyor, const struct tree_entry *entry,
                                        struct git_tracking *git)
{
    cleanup_buffer struct buffer content = {0};
    bool is_doubtful = entry->ruling.test != CONTENT_ANY;
    if (is_doubtful && read_watched(surveyor, &content) < 0)
        return FINDING_CONCEALED;
    if (!content_is_secret(entry->ruling.test, buffer_string(&content), content.size))
        return FINDING_HARMLESS;

    const struct index_entry *tracked = git_tracking_find(git, surveyor->path.data);
    if (git->unreadable)
        notice_add(surveyor, NOTICE_BAD_INDEX);
    if (!tracked)
        return FINDING_CONCEALED;
    bool is_same = (is_doubtful || read_watched(surveyor, &content) == 0) &&
                   git_entry_has_content(tracked, buffer_string(&content), content.size);
    notice_add(surveyor, is_same ? NOTICE_TRACKED : NOTICE_EDITED);
    return is_same ? FINDING_TRACKED : FINDING_CONCEALED;
}

static enum finding examine_git_config(struct surveyor *surveyor)
{
    cleanup_buffer struct buffer content = {0};
    if (read_watched(surveyor, &content) == 0 &&
        content_is_secret(CONTENT_GIT_LOGIN, buffer_string(&content), content.size))
        notice_add(surveyor, NOTICE_GIT_LOGIN);
    return FINDING_HARMLESS;
}

static enum finding examine_entry(struct surveyor *surveyor, const struct tree_entry *entry, struct git_tracking *git)
{
    if (entry->ruling.origin == ORIGIN_NONE)
        return FINDING_HARMLESS;
    if (entry->ruling.origin != ORIGIN_PRESET || S_ISDIR(entry->type))
        return FINDING_CONCEALED;
    if (entry->ruling.test == CONTENT_GIT_LOGIN)
        return examine_git_config(surveyor);
    if (S_ISREG(entry->type))
        return examine_preset_file(surveyor, entry, git);

    /* A link has no content of its own to test, or to give away. */
    if (S_ISLNK(entry->type) && entry->ruling.test != CONTENT_ANY)
        return FINDING_HARMLESS;
    if (S_ISLNK(entry->type) && git_tracking_find(git, surveyor->path.data)) {
        notice_add(surveyor, NOTICE_TRACKED);
        return FINDING_TRACKED;
    }
    return FINDING_CONCEALED;
}

/* The workspace will have its own copy of this index, which must be made anew when the host's changes. */
static void note_masked_tracked_file(struct surveyor *surveyor, const struct git_tracking *git)
{
    struct mask_set *set = &surveyor->survey->masks;
    if (git->prefix || !git->index_path || !path_is_within(git->index_path, surveyor->source)) {
        notice_add(surveyor, NOTICE_GIT_ELSEWHERE);
        return;
    }
    const char *relative = git->index_path + strlen(surveyor->source) + 1;
    if (strv_contains(&set->git_indexes, relative))
        return;
    strv_add(&set->git_indexes, relative);
    strv_add(&set->git_tops, git->directory);
    surveyor->git_stamp += (uint64_t)git->stamp;
}

/* `git` is the repository around the directory, or NULL at the root. */
static void examine_directory(struct surveyor *surveyor, struct tree_directory *directory, struct git_tracking *git)
{
    CLEANUP(git_tracking_free)
    struct git_tracking own = {.source = surveyor->source, .leases = &surveyor->survey->leases};
    if (!git || directory->has_git) {
        own.directory = xstrdup(buffer_string(&surveyor->path));
        git = &own;
    }
    for (size_t i = 0; i < directory->entry_count; i++) {
        struct tree_entry *entry = &directory->entries[i];
        size_t before = path_push(&surveyor->path, entry->name);
        entry->finding = examine_entry(surveyor, entry, git);
        if (entry->finding == FINDING_CONCEALED && S_ISREG(entry->type))
            ARRAY_APPEND(&surveyor->tree->secrets, entry->inode);
        if (entry->finding == FINDING_CONCEALED && !S_ISDIR(entry->type) && git_tracking_find(git, surveyor->path.data))
            note_masked_tracked_file(surveyor, git);
        if (entry->directory)
            examine_directory(surveyor, entry->directory, git);
        buffer_truncate(&surveyor->path, before);
    }
}

/* What a directory's entries inherit while the masks are collected. */
struct parent {
    const struct ruling *ruling;
    uint64_t stamp;       /* of the modes of all directories down to here */
    bool shows_something; /* set by the entries */
};

static void mask_add(struct surveyor *surveyor, const struct parent *parent, enum mask_mode mode, mode_t file_mode)
{
    struct mask mask = {
        .path = surveyor->path.data, .mode = mode, .file_mode = file_mode, .stamp = (int64_t)parent->stamp};
    if (S_ISREG(file_mode) && (mode == MASK_EMPTY || mode == MASK_PLACEHOLDER)) {
        struct stat status = {.st_mode = S_IFREG | 0600};
        cleanup_fd int fd = open_beneath(surveyor->source_fd, mask.path, O_HANDLE | O_NOFOLLOW, 0);
        (void)lease_list_add(&surveyor->survey->leases, fd, &status);
        mask.file_mode = status.st_mode;
        mask.stamp ^= mode == MASK_PLACEHOLDER ? status_stamp(&status) : 0;
    }
    mask_set_add(&surveyor->survey->masks, &mask);
}

/* Package managers that share files by content link all empty ones together, and those give nothing away. */
static bool has_content(struct surveyor *surveyor)
{
    struct stat status;
    cleanup_fd int fd = open_beneath(surveyor->source_fd, surveyor->path.data, O_HANDLE | O_NOFOLLOW, 0);
    return lease_list_add(&surveyor->survey->leases, fd, &status) < 0 || status.st_size > 0;
}

static void masks_truncate(struct mask_set *set, size_t count)
{
    while (set->count > count)
        free(set->items[--set->count].path);
}

/* The tree keeps no names of plain files, so a directory that has a link to a secret is listed again. */
static int collect_hard_links(struct surveyor *surveyor, const struct tree_directory *directory,
                              const struct parent *parent)
{
    const struct source_tree *tree = surveyor->tree;
    cleanup_fd int fd = open_beneath(surveyor->source_fd, buffer_string(&surveyor->path), O_RDONLY | O_DIRECTORY, 0);
    cleanup_dir DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return fd < 0 ? fd : -errno;
    (void)TAKE_FD(fd);

    for (const struct dirent *item; errno = 0, item = readdir(listing);) {
        if (!inode_set_find(&tree->secrets, inode_key(directory->device, item->d_ino)) ||
            path_table_find(directory->entries, directory->entry_count, sizeof(struct tree_entry), item->d_name))
            continue;
        size_t before = path_push(&surveyor->path, item->d_name);
        if (!mask_rules_judge(tree->rules, parent->ruling, surveyor->path.data, false).unmasked &&
            has_content(surveyor))
            mask_add(surveyor, parent, MASK_HIDE, S_IFREG);
        buffer_truncate(&surveyor->path, before);
    }
    return -errno;
}

static int collect_directory(struct surveyor *surveyor, const struct tree_directory *directory, struct parent *self);

static int collect_entry(struct surveyor *surveyor, const struct tree_entry *entry, struct parent *parent)
{
    const struct tree_directory *directory = entry->directory;
    struct parent self = {.ruling = &entry->ruling, .stamp = parent->stamp};
    size_t first_beneath = surveyor->survey->masks.count;
    int r = directory ? collect_directory(surveyor, directory, &self) : 0;
    if (r < 0)
        return r;

    bool is_concealed = entry->finding == FINDING_CONCEALED && !self.shows_something;
    bool is_link_to_secret = entry->finding == FINDING_HARMLESS && !entry->ruling.unmasked && S_ISREG(entry->type) &&
                             inode_set_find(&surveyor->tree->secrets, entry->inode) && has_content(surveyor);
    bool is_unknown = directory && directory->unknown && !entry->ruling.unmasked;
    if (is_concealed) {
        masks_truncate(&surveyor->survey->masks, first_beneath);
        mask_add(surveyor, parent, entry->ruling.mode, entry->type | (directory ? directory->mode : 0));
        if (S_ISLNK(entry->type) && parent->ruling->origin == ORIGIN_NONE)
            notice_add(surveyor, NOTICE_LINK);
        parent->shows_something |= entry->ruling.mode != MASK_HIDE;
    } else if (is_link_to_secret || is_unknown) {
        mask_add(surveyor, parent, MASK_HIDE, entry->type);
        if (is_unknown)
            notice_add(surveyor, NOTICE_UNLISTED);
    } else {
        parent->shows_something = true;
        if (entry->ruling.readonly && !parent->ruling->readonly)
            mask_add(surveyor, parent, MASK_READONLY, entry->type);
    }
    return 0;
}

static int collect_directory(struct surveyor *surveyor, const struct tree_directory *directory, struct parent *self)
{
    self->stamp = self->stamp * 65599 + directory->mode;
    for (size_t i = 0; i < directory->entry_count; i++) {
        size_t before = path_push(&surveyor->path, directory->entries[i].name);
        int r = collect_entry(surveyor, &directory->entries[i], self);
        if (r < 0)
            return r;
        buffer_truncate(&surveyor->path, before);
    }
    return tree_directory_has_any(directory, &surveyor->tree->secrets) ? collect_hard_links(surveyor, directory, self)
                                                                       : 0;
}

int survey_make(struct source_tree *tree, const char *source, int source_fd, struct survey *out, struct error *err)
{
    struct surveyor surveyor = {.tree = tree, .source = source, .source_fd = source_fd, .survey = out};
    out->leases.watcher = tree->watcher;
    tree->secrets.count = 0;
    examine_directory(&surveyor, &tree->root, NULL);
    inode_set_sort(&tree->secrets);

    struct parent root = {.ruling = &(struct ruling){0}, .stamp = surveyor.git_stamp};
    int r = collect_directory(&surveyor, &tree->root, &root);
    if (r < 0) {
        r = error_set(err, r, "cannot look for links to secrets in ./%s", buffer_string(&surveyor.path));
    } else if (out->masks.count > LIMIT_MASKS) {
        r = error_raise(err, ERROR_LIMIT_EXCEEDED, "the policy masks %zu paths; the limit is %d", out->masks.count,
                        LIMIT_MASKS);
        error_hint(err, "mask whole directories instead of the files in them");
    }
    mask_set_sort(&out->masks);
    notices_finish(&surveyor);
    buffer_free(&surveyor.path);
    return r;
}

void survey_free(struct survey *survey)
{
    mask_set_free(&survey->masks);
    strv_free(&survey->warnings);
    lease_list_free(&survey->leases);
}
