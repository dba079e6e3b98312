/* Git's configuration: the files that it includes, and those that its settings name.
 *
 * What the caller's own files name is shown, less its credentials. A repository's files are as hostile as the source:
 * what they name shows nothing, but that an include which lies in no project gives up who the author is. */

#include <sys/stat.h>

#include "backends/git/settings.h"
#include "backends/masks/redact.h"
#include "backends/sys/host_path.h"
#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* clang-format off */
static const char *const path_settings[] = {
    "core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir",
    "gpg.ssh.allowedsignersfile", "gpg.ssh.revocationfile", "blame.ignorerevsfile", "mailmap.file", "diff.orderfile",
    "fsck.skiplist", "format.signaturefile", NULL,
};
static const char *const author_settings[] = {
    "user.name", "user.email", "user.signingkey", "author.name", "author.email", "committer.name", "committer.email",
    "commit.gpgsign", "tag.gpgsign", "gpg.format", NULL,
};
/* clang-format on */

struct reading {
    struct view_draft *draft;
    struct strv files; /* that have been read */
    bool signs;
    char *format;
    char *key;
};

/* How a file came to be read. */
struct origin {
    int depth;
    bool is_hostile;
    bool is_conditional;
};

static void reading_free(struct reading *reading)
{
    strv_free(&reading->files);
    free(reading->format);
    free(reading->key);
}

static bool is_setting(const char *name, const char *section, const char *key)
{
    return string_starts_with(name, section) && string_equal(strrchr(name, '.'), key);
}

static void append_setting(struct buffer *out, const char *name, const char *value)
{
    const char *first = strchr(name, '.');
    const char *last = strrchr(name, '.');
    buffer_printf(out, "[%.*s", (int)(first - name), name);
    if (first != last) {
        buffer_append_string(out, " \"");
        text_backslash(out, first + 1, (size_t)(last - first - 1), "\"\\");
        buffer_append_byte(out, '"');
    }
    buffer_printf(out, "]\n\t%s = \"", last + 1);
    for (size_t size; *value; value += size + (value[size] != '\0')) {
        size = strcspn(value, "\n");
        text_backslash(out, value, size, "\"\\");
        buffer_append_string(out, value[size] ? "\\n" : "");
    }
    buffer_append_string(out, "\"\n");
}

/* Appends the settings that may be seen, and returns whether those are all. */
static bool append_harmless(const struct strv *settings, bool is_hostile, struct buffer *out)
{
    bool is_whole = true;
    for (size_t i = 0; i + 1 < settings->count; i += 2) {
        const char *name = settings->items[i];
        const char *value = settings->items[i + 1];
        if (!redact_git_setting_is_secret(name, value) && (!is_hostile || names_find(author_settings, name) >= 0))
            append_setting(out, name, value);
        else
            is_whole = false;
    }
    return is_whole;
}

static void show_include(struct view_draft *draft, const struct reach *file, const struct strv *settings,
                         bool is_hostile)
{
    bool is_new = draft_is_undecided(draft, file->path);
    const struct view_entry *entry = view_find(draft->view, file->path);
    if (is_hostile ? !is_new || draft_lies_in_project(draft, file->path)
                   : !is_new && entry && entry->access != VIEW_BORROWED) {
        if (!is_hostile && draft_shows(draft, file->path))
            draft_show_links(draft, &file->links);
        return;
    }
    cleanup_buffer struct buffer harmless = {0};
    bool is_whole = append_harmless(settings, is_hostile, &harmless) || draft->spec->policy->preset == PRESET_NONE;
    /* Comments are not among the settings. */
    cleanup_buffer struct buffer text = {0};
    is_whole = is_whole && host_file_read(file->path, LIMIT_CONFIG_BYTES, &text) == 0 &&
               !content_is_secret(CONTENT_SETTINGS, buffer_string(&text), text.size);
    if (is_whole && !is_hostile)
        draft_show(draft, file->path, file->type, (struct showing){REASON_GIT_IDENTITY});
    else if (harmless.size > 0 || !is_hostile)
        draft_show_copy(draft, file->path, REASON_SECRET, buffer_string(&harmless), false);
    else
        return;
    draft_show_links(draft, &file->links);
}

static void show_named(struct view_draft *draft, const char *name, const char *value)
{
    bool is_key = string_equal(name, "user.signingkey");
    if (!is_key && names_find(path_settings, name) < 0 && !is_setting(name, "http.", ".sslcainfo") &&
        !is_setting(name, "http.", ".sslcapath"))
        return;
    cleanup_free char *path = git_setting_path(value, draft->home, NULL);
    if (!path)
        return;
    bool has_agent = draft->spec->policy->ssh_agent;
    if (!is_key) {
        cleanup_free char *alias =
            draft->home ? xasprintf("%s/.config/git/%s", draft->home, strrchr(name, '.') + 1) : NULL;
        if (!draft_show_reached(draft, path, (struct showing){REASON_GIT_IDENTITY, alias}) && has_agent &&
            string_equal(name, "gpg.ssh.allowedsignersfile"))
            ssh_show_public(draft, path, false);
    } else if (has_agent) {
        /* Given a private key that it cannot read, ssh-keygen takes the public one beside it to the agent. */
        cleanup_free char *beside = xasprintf("%s.pub", path);
        ssh_show_public(draft, path, true);
        ssh_show_public(draft, beside, true);
    }
}

static void note_signing(struct reading *reading, const char *name, const char *value, bool is_conditional)
{
    char **member = string_equal(name, "gpg.format")        ? &reading->format
                    : string_equal(name, "user.signingkey") ? &reading->key
                                                            : NULL;
    if (member && !(is_conditional && *member)) {
        free(*member);
        *member = xstrdup(value);
    } else if (string_equal(name, "commit.gpgsign")) {
        bool is_on = !strcasecmp(value, "true") || !strcasecmp(value, "yes") || !strcasecmp(value, "on") ||
                     string_equal(value, "1");
        reading->signs = is_on || (is_conditional && reading->signs);
    }
}

/* An include counts whatever its condition, since a checkout may make that true. `path` may be NULL. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by LIMIT_INCLUDE_DEPTH */
static void read_file(struct reading *reading, const char *path, struct origin origin)
{
    struct view_draft *draft = reading->draft;
    cleanup_reach struct reach file = {0};
    if (!draft_reach(draft, path, &file) || !S_ISREG(file.type) || origin.depth > LIMIT_INCLUDE_DEPTH ||
        reading->files.count == LIMIT_CONFIG_FILES || strv_contains(&reading->files, file.path))
        return;
    const struct view_entry *entry = view_find(draft->view, file.path);
    if (entry && entry->access == VIEW_HIDDEN)
        return;
    strv_add(&reading->files, file.path);
    cleanup_strv struct strv settings = {0};
    git_config_list(file.path, &settings);
    origin.is_hostile |= file.is_steered;
    if (draft->shows_tools && origin.depth > 0) {
        show_include(draft, &file, &settings, origin.is_hostile);
    } else if (draft->shows_tools && !origin.is_hostile) {
        draft_show(draft, file.path, file.type, (struct showing){REASON_GIT_IDENTITY, path});
        draft_show_links(draft, &file.links);
    }
    if (origin.depth == 0 && !origin.is_hostile)
        strv_add(&draft->identity, file.path);
    entry = view_find(draft->view, file.path);
    if (!draft_shows(draft, file.path) && !(entry && entry->content))
        return;

    origin.is_hostile |= draft_distrusts(draft, file.path);
    cleanup_free char *directory = xmemdup(path, path_parent_length(path));
    for (size_t i = 0; i + 1 < settings.count; i += 2) {
        const char *name = settings.items[i];
        const char *value = settings.items[i + 1];
        note_signing(reading, name, value, origin.is_conditional);
        if (string_equal(name, "include.path") || is_setting(name, "includeif.", ".path")) {
            cleanup_free char *included = git_setting_path(value, draft->home, directory);
            bool is_conditional = origin.is_conditional || !string_equal(name, "include.path");
            read_file(reading, included, (struct origin){origin.depth + 1, origin.is_hostile, is_conditional});
        } else if (draft->shows_tools && !origin.is_hostile) {
            show_named(draft, name, value);
        }
    }
}

static void read_file_in(struct reading *reading, const char *directory, const char *name, bool is_hostile)
{
    cleanup_free char *path = directory ? path_join(directory, name) : NULL;
    read_file(reading, path, (struct origin){.is_hostile = is_hostile});
}

static void caution_about_signing(const struct reading *reading)
{
    struct view_draft *draft = reading->draft;
    const char *key = reading->key && reading->key[0] ? reading->key : "the default one";
    if (!string_equal(reading->format, "ssh")) {
        strv_take(
            &draft->view->git_cautions,
            xasprintf("git is set to sign commits with gpg, and the key (%.200s) is hidden in ~/.gnupg: commit with "
                      "'git commit --no-gpg-sign', and sign on the host after the apply",
                      key));
    } else if (!draft->spec->policy->ssh_agent) {
        strv_take(
            &draft->view->git_cautions,
            xasprintf("git is set to sign commits with ssh, and the key (%.200s) is hidden: --ssh-agent lets your "
                      "agent sign for the command, once 'ssh-add' has given it the key",
                      key));
    }
}

char *git_common_directory(const struct view_draft *draft)
{
    const struct staging *staging = draft->spec->staging;
    return staging->tree_count > 1 ? xstrdup(staging->trees[1].path) : path_join(staging->trees[0].path, ".git");
}

void git_files_show(struct view_draft *draft)
{
    CLEANUP(reading_free) struct reading reading = {draft};
    const char *global = named_variable(draft, "GIT_CONFIG_GLOBAL");
    const char *config_home = named_variable(draft, "XDG_CONFIG_HOME");
    read_file_in(&reading, "/etc", "gitconfig", false);
    read_file_in(&reading, draft->home, ".config/git/config", false);
    read_file_in(&reading, draft->home, ".gitconfig", false);
    /* Only those may keep a token, so these count as included. */
    cleanup_free char *moved = config_home ? path_join(config_home, "git/config") : NULL;
    read_file(&reading, moved, (struct origin){.depth = 1});
    read_file(&reading, global, (struct origin){.depth = 1});
    cleanup_free char *repository = git_common_directory(draft);
    read_file_in(&reading, repository, "config", true);
    if (reading.signs)
        caution_about_signing(&reading);
}
