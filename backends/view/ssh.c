/* What ssh needs: the system's configuration, and with process.ssh_agent the part of ~/.ssh that is no secret.
 *
 * ssh refuses an included file that is neither root's nor the user's, and in a user namespace root's files appear as
 * nobody's. So the command gets copies, which are the caller's. */

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "backends/masks/redact.h"
#include "backends/sys/host_path.h"
#include "backends/sys/listing.h"
#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define SYSTEM_DIRECTORY "/etc/ssh"
#define LIMIT_SSH_FILES 64 /* of configuration, and as many others */
#define LIMIT_SSH_FILE_BYTES (4L * 1024 * 1024)
#define BLANKS " \t\r="

static const char *const public_lists[] = {"known_hosts", "known_hosts2", "allowed_signers", NULL};
/* They name sockets of the host. Without them, ssh makes its own connection and asks the agent that it was given. */
static const char *const socket_keywords[] = {"ControlMaster", "ControlPath", "ControlPersist", "IdentityAgent", NULL};

struct reading {
    struct view_draft *draft;
    const char *directory; /* where relative includes lie */
    bool is_systems;
    struct strv files;
};

static bool read_text(const char *path, struct buffer *out)
{
    return host_file_read(path, LIMIT_SSH_FILE_BYTES, out) == 0 && strlen(buffer_string(out)) == out->size &&
           !content_is_secret(CONTENT_PRIVATE_KEY, buffer_string(out), out->size);
}

/* Where the command looks for a file of the caller's, or NULL if it is to get no copy. Unless a grant shows the home,
 * ~/.ssh is the sandbox's own directory, whatever links the host has there. */
static char *place_of(const struct view_draft *draft, const char *path, const struct reach *file)
{
    if (file->is_steered || !S_ISREG(file->type) || path_is_within_any(path, &draft->forbidden) ||
        path_is_within_any(file->path, &draft->forbidden) || staging_tree_of(draft->spec->staging, file->path))
        return NULL;
    const char *home = view_home(draft->view)->path;
    cleanup_free char *store = path_join(home, ".ssh");
    const struct view_entry *entry = NULL;
    if (path_is_within(path, store) && path_is_plain(path + 1)) {
        const char *place = draft_shows(draft, home) ? file->path : path;
        entry = view_find(draft->view, place);
        return entry && (view_shows_host(entry) || entry->access == VIEW_LINK || entry->content) ? NULL
                                                                                                 : xstrdup(place);
    }
    return draft_is_undecided(draft, file->path) ? xstrdup(file->path) : NULL;
}

static void show_copy(struct view_draft *draft, const char *path, const struct reach *file, const char *content,
                      bool is_whole)
{
    cleanup_free char *place = place_of(draft, path, file);
    if (!place)
        return;
    draft_show_copy(draft, place, REASON_SSH, content, is_whole);
    if (string_equal(place, file->path))
        draft_show_links(draft, &file->links);
}

void ssh_show_public(struct view_draft *draft, const char *path, bool is_key)
{
    cleanup_reach struct reach file = {0};
    cleanup_buffer struct buffer text = {0};
    if (!draft_reach(draft, path, &file) || !read_text(file.path, &text))
        return;
    const char *content = buffer_string(&text);
    if (!is_key || string_starts_with(content, "ssh-") || string_starts_with(content, "ecdsa-") ||
        string_starts_with(content, "sk-"))
        show_copy(draft, path, &file, content, true);
}

static bool has_keyword(const char *line, const char *keyword)
{
    line += strspn(line, BLANKS);
    return strncasecmp(line, keyword, strlen(keyword)) == 0 && strspn(line + strlen(keyword), BLANKS) > 0;
}

/* Appends the lines that the command is to have. Returns whether none of the others held a secret. */
static bool filter_config(const char *text, struct buffer *out)
{
    bool is_whole = true;
    cleanup_free char *lines = xstrdup(text);
    for (char *rest = lines; rest;) {
        const char *line = strsep(&rest, "\n");
        bool is_secret = redact_ssh_line_is_secret(line);
        bool is_kept = !is_secret && line[strspn(line, BLANKS)] != '#';
        for (const char *const *keyword = socket_keywords; *keyword; keyword++)
            is_kept &= !has_keyword(line, *keyword);
        is_whole &= !is_secret;
        if (is_kept)
            buffer_printf(out, "%s%s", line, rest ? "\n" : "");
    }
    return is_whole;
}

static void copy_system_config(struct view_draft *draft, const struct reach *file, const char *text)
{
    const struct view_entry *entry = view_find(draft->view, file->path);
    struct stat status;
    /* One that ssh would refuse on the host stays as it is. */
    if (entry && entry->access == VIEW_SYSTEM && stat(file->path, &status) == 0 && status.st_uid == 0 &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)))
        draft_show_copy(draft, file->path, REASON_SSH, text, true);
}

static void read_config(struct reading *reading, const char *path);

/* NOLINTBEGIN(misc-no-recursion): LIMIT_SSH_FILES bounds it */
static void read_includes(struct reading *reading, char *line)
{
    char *rest = line + strspn(line, BLANKS) + strlen("Include");
    for (const char *word; (word = strsep(&rest, BLANKS "\"")) && word[0] != '#';) {
        if (!word[0] || (word[0] == '~' && (reading->is_systems || word[1] != '/')))
            continue;
        cleanup_free char *pattern = word[0] == '~'   ? path_join(reading->draft->home, word + 2)
                                     : word[0] == '/' ? xstrdup(word)
                                                      : path_join(reading->directory, word);
        glob_t matches = {0};
        bool has_matches = glob(pattern, 0, NULL, &matches) == 0;
        for (size_t i = 0; has_matches && i < matches.gl_pathc; i++)
            read_config(reading, matches.gl_pathv[i]);
        globfree(&matches);
    }
}

static void read_config(struct reading *reading, const char *path)
{
    cleanup_reach struct reach file = {0};
    cleanup_buffer struct buffer text = {0};
    if (reading->files.count == LIMIT_SSH_FILES || !draft_reach(reading->draft, path, &file) || file.is_steered ||
        draft_distrusts(reading->draft, file.path) || strv_contains(&reading->files, file.path) ||
        !read_text(file.path, &text))
        return;
    strv_add(&reading->files, file.path);
    if (reading->is_systems) {
        copy_system_config(reading->draft, &file, buffer_string(&text));
    } else {
        cleanup_buffer struct buffer kept = {0};
        bool is_whole = filter_config(buffer_string(&text), &kept);
        show_copy(reading->draft, path, &file, buffer_string(&kept), is_whole);
    }
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\n");
        if (has_keyword(line, "Include"))
            read_includes(reading, line);
    }
}
/* NOLINTEND(misc-no-recursion) */

static void show_config(struct view_draft *draft, const char *directory, const char *name, bool is_systems)
{
    struct reading reading = {draft, directory, is_systems};
    cleanup_free char *path = path_join(directory, name);
    read_config(&reading, path);
    strv_free(&reading.files);
}

static void show_callers_files(struct view_draft *draft)
{
    cleanup_free char *directory = path_join(draft->home, ".ssh");
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, directory, &names);
    strv_sort_unique(&names);
    size_t count = 0;
    STRV_EACH (name, &names) {
        bool is_key = string_equal(strrchr(name, '.'), ".pub");
        cleanup_free char *path = path_join(directory, name);
        if (names_find(public_lists, name) >= 0 || (is_key && count++ < LIMIT_SSH_FILES))
            ssh_show_public(draft, path, is_key);
    }
    show_config(draft, directory, "config", false);
}

void ssh_show(struct view_draft *draft)
{
    const struct backend_traits *backend = &backend_traits[draft->spec->request->backend];
    if (geteuid() != 0 && !backend->uses_image && !backend->works_in_place)
        show_config(draft, SYSTEM_DIRECTORY, "ssh_config", true);
    if (draft->spec->policy->ssh_agent && draft->home)
        show_callers_files(draft);
}
