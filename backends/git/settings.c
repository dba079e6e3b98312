#include "backends/git/settings.h"

#include <git2.h>
#include <limits.h>
#include <pthread.h>
#include <sys/stat.h>

#include "backends/git/tracking.h"
#include "backends/sys/fd.h"
#include "backends/sys/host_path.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define REMEMBERED_CONFIGS 16
#define LIMIT_HOOK_DIRECTORIES 32
/* libgit2 would follow an include by itself, wherever it leads, so it is shown those sections under another name. */
#define INCLUDE_SECTION "[include"
#define DISGUISED_INCLUDE "xnclude"

struct reading {
    struct git_settings *settings;
    const char *home;
    const char *file;
    int depth;
    bool is_conditional;
    bool is_repositorys;
};

char *git_setting_path(const char *value, const char *home, const char *directory)
{
    if (!value || !value[0])
        return NULL;
    if (value[0] == '~')
        return home && (!value[1] || value[1] == '/') ? xasprintf("%s%s", home, value + 1) : NULL;
    return value[0] == '/' ? xstrdup(value) : directory ? xasprintf("%s/%s", directory, value) : NULL;
}

static void parse_config(struct buffer *text, git_config_foreach_cb take, void *context)
{
    for (size_t at = 0; at < text->size; at++)
        if (text->data[at] == '[' && strncasecmp(text->data + at, INCLUDE_SECTION, strlen(INCLUDE_SECTION)) == 0)
            text->data[at + 1] = DISGUISED_INCLUDE[0];
    cleanup_fd int fd = text->size > 0 ? memory_file_new("git-config", text->data, text->size) : -1;
    git_config *config = NULL;
    if (fd >= 0 && git_config_open_ondisk(&config, fd_path(fd).text) == 0)
        (void)git_config_foreach(config, take, context);
    git_config_free(config);
}

static int list_entry(const git_config_entry *entry, void *entries)
{
    /* libgit2 also reports one that stands before any section. */
    if (!strchr(entry->name, '.'))
        return 0;
    bool is_include = string_starts_with(entry->name, DISGUISED_INCLUDE);
    strv_take(entries, xasprintf("%s%s", is_include ? "i" : "", entry->name + is_include));
    strv_add(entries, entry->value ? entry->value : "true");
    return 0;
}

void git_config_list(const char *file, struct strv *out)
{
    /* Every run asks for the same few, and libgit2 takes many times as long as reading them does. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        struct buffer text;
        struct strv entries;
    } remembered[REMEMBERED_CONFIGS];
    static size_t next;

    cleanup_buffer struct buffer text = {0};
    if (host_file_read(file, LIMIT_CONFIG_BYTES, &text) < 0 || text.size == 0)
        return;
    HOLD(&lock);
    size_t slot = 0;
    while (slot < REMEMBERED_CONFIGS && !buffer_equal(&remembered[slot].text, &text))
        slot++;
    if (slot == REMEMBERED_CONFIGS) {
        slot = next++ % REMEMBERED_CONFIGS;
        buffer_free(&remembered[slot].text);
        strv_free(&remembered[slot].entries);
        buffer_append(&remembered[slot].text, text.data, text.size);
        parse_config(&text, list_entry, &remembered[slot].entries);
    }
    strv_extend(out, &remembered[slot].entries);
}

static void read_config(struct reading reading, const char *file);

/* NOLINTBEGIN(misc-no-recursion): LIMIT_INCLUDE_DEPTH bounds it */
static int take_entry(const git_config_entry *entry, void *context)
{
    const struct reading *reading = context;
    struct git_settings *settings = reading->settings;
    cleanup_free char *path = git_setting_path(entry->value, reading->home, settings->work_tree);
    if (string_equal(entry->name, "core.hookspath") && path) {
        /* The last one that is read is the one that counts. */
        struct strv *directories = &settings->hook_directories;
        if (directories->count == LIMIT_HOOK_DIRECTORIES)
            free(directories->items[--directories->count]);
        strv_add(directories, path);
    } else if (string_equal(entry->name, "core.excludesfile") && !reading->is_conditional) {
        free(settings->excludes_file);
        /* A source could name a secret here, whose lines a command would then guess from what is ignored. */
        settings->excludes_file = reading->is_repositorys ? NULL : TAKE_PTR(path);
    } else if (names_find((const char *[]){"user.name", "user.email", NULL}, entry->name) >= 0 &&
               !reading->is_conditional) {
        char **member = string_equal(entry->name, "user.name") ? &settings->user_name : &settings->user_email;
        free(*member);
        *member = xstrdup_or_null(entry->value);
    } else if (string_starts_with(entry->name, DISGUISED_INCLUDE) && string_equal(strrchr(entry->name, '.'), ".path")) {
        struct reading inner = *reading;
        inner.depth++;
        inner.is_conditional |= !string_equal(entry->name, DISGUISED_INCLUDE ".path");
        cleanup_free char *directory = xmemdup(reading->file, path_parent_length(reading->file));
        cleanup_free char *included = git_setting_path(entry->value, reading->home, directory);
        read_config(inner, included);
    }
    return 0;
}

/* `file` may be NULL. */
static void read_config(struct reading reading, const char *file)
{
    if (!file || reading.depth > LIMIT_INCLUDE_DEPTH || reading.settings->files.count == LIMIT_CONFIG_FILES ||
        strv_contains(&reading.settings->files, file))
        return;
    strv_add(&reading.settings->files, file);
    cleanup_buffer struct buffer text = {0};
    reading.file = file;
    if (host_file_read(file, LIMIT_CONFIG_BYTES, &text) == 0)
        parse_config(&text, take_entry, &reading);
}
/* NOLINTEND(misc-no-recursion) */

static void read_config_in(struct reading reading, const char *directory, const char *name)
{
    cleanup_free char *file = directory ? path_join(directory, name) : NULL;
    read_config(reading, file);
}

static char *find_common_dir(const char *git_dir)
{
    cleanup_free char *file = path_join(git_dir, "commondir");
    cleanup_buffer struct buffer line = {0};
    if (host_file_read(file, PATH_MAX, &line) < 0 || line.size == 0)
        return xstrdup(git_dir);
    line.data[strcspn(line.data, "\r\n")] = '\0';
    return line.data[0] == '/' ? xstrdup(line.data) : path_join(git_dir, line.data);
}

/* Anybody can make a ".git" in a shared directory above. */
static bool governs(const char *git_dir, const char *directory)
{
    cleanup_free char *head = path_join(git_dir, "HEAD");
    struct stat repository;
    struct stat own;
    return lstat(head, &repository) == 0 && stat(directory, &own) == 0 && lstat(git_dir, &repository) == 0 &&
           (repository.st_uid == own.st_uid || repository.st_uid == geteuid());
}

void git_settings_read(const char *directory, const char *home, struct git_settings *out)
{
    CLEANUP(git_tracking_free) struct git_tracking tracking = {.source = directory, .directory = xstrdup("")};
    cleanup_free char *git_dir = git_tracking_find_repository(&tracking);
    if (git_dir && tracking.prefix && !governs(git_dir, directory))
        free(TAKE_PTR(git_dir));
    if (git_dir) {
        out->work_tree = xmemdup(directory, strlen(directory) - (tracking.prefix ? strlen(tracking.prefix) : 0));
        out->common_dir = find_common_dir(git_dir);
        strv_take(&out->hook_directories, path_join(out->common_dir, "hooks"));
    }
    out->excludes_file = home ? path_join(home, ".config/git/ignore") : NULL;

    struct reading reading = {out, home};
    read_config(reading, "/etc/gitconfig");
    read_config_in(reading, home, ".config/git/config");
    read_config_in(reading, home, ".gitconfig");
    reading.is_repositorys = true;
    read_config_in(reading, out->common_dir, "config");
    read_config_in(reading, git_dir, "config.worktree");
}

void git_settings_free(struct git_settings *settings)
{
    free(settings->work_tree);
    free(settings->common_dir);
    strv_free(&settings->files);
    strv_free(&settings->hook_directories);
    free(settings->excludes_file);
    free(settings->user_name);
    free(settings->user_email);
}

static int take_extension(const git_config_entry *entry, void *context)
{
    struct git_format *format = context;
    if (string_equal(entry->name, "extensions.objectformat"))
        format->id_size = string_equal(entry->value, "sha256") ? SHA256_ID_BYTES : SHA1_ID_BYTES;
    else if (string_equal(entry->name, "extensions.refstorage"))
        format->is_reftable = string_equal(entry->value, "reftable");
    return 0;
}

struct git_format git_format_read(const struct git_files *files)
{
    struct git_format format = {SHA1_ID_BYTES};
    cleanup_buffer struct buffer text = {0};
    if (git_files_read(files, "config", LIMIT_CONFIG_BYTES, &text) == 0)
        parse_config(&text, take_extension, &format);
    return format;
}
