/* Credential stores: the places that are hidden for their names alone, wherever a link or a variable has moved them. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/sys/listing.h"
#include "backends/view/draft.h"
#include "backends/view/known_variables.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define CONFIG_PREFIX ".config/"
#define LIMIT_STORE_DEPTH 2  /* to which a store is searched for links */
#define LIMIT_STORE_NAMES 64 /* of each directory there */

/* clang-format off */
/* Relative to the home; files or directories, at any depth. */
static const char *const home_stores[] = {
    /* Keys and password stores. */
    ".ssh", ".gnupg", ".pki", ".password-store", ".netrc", ".authinfo", ".authinfo.gpg", ".Xauthority",
    ".ICEauthority", ".1password", ".vault-token", ".env", ".envrc", ".secrets", ".age", ".config/age", ".config/sops",
    ".config/op", ".config/1Password", ".config/Bitwarden", ".config/Bitwarden CLI", ".config/keepassxc",
    ".gnome2/keyrings", ".local/share/keyrings", ".local/share/kwalletd", ".local/share/python_keyring",
    ".local/share/gopass",
    /* Version control. */
    ".git-credentials", ".git-credential-cache", ".gitcookies", ".config/git/credentials", ".cache/git/credential",
    ".config/gh", ".config/hub", ".config/glab-cli", ".subversion/auth",
    /* Clouds and clusters. */
    ".aws", ".azure", ".kube", ".oci", ".boto", ".s3cfg", ".gsutil", ".minikube", ".fly", ".wrangler", ".netlify",
    ".databrickscfg", ".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json",
    ".docker/config.json", ".dockercfg", ".config/containers/auth.json", ".config/gcloud", ".config/doctl",
    ".config/hcloud", ".config/rclone", ".config/heroku", ".config/netlify", ".config/stripe", ".config/configstore",
    ".config/.wrangler", ".config/helm/registry", ".config/helm/repositories.yaml", ".local/share/com.vercel.cli",
    ".cloudflared", ".sentryclirc",
    /* Package registries. */
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml",
    ".gem/credentials", ".local/share/gem/credentials", ".bundle/config", ".m2/settings.xml",
    ".m2/settings-security.xml", ".gradle/gradle.properties", ".ivy2/.credentials", ".sbt/.credentials",
    ".composer/auth.json", ".config/composer/auth.json", ".config/pypoetry/auth.toml", ".local/share/uv/credentials",
    ".nuget/NuGet/NuGet.Config", ".hex/hex.config", ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    ".huggingface", ".kaggle",
    /* Databases. */
    ".pgpass", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", ".dbt/profiles.yml", ".snowflake",
    /* Agents and editors. */
    ".claude", ".claude.json", ".claude.json.backup", ".codex", ".gemini", ".cursor", ".continue", ".codeium",
    ".copilot", ".openai", ".anthropic", ".aider.conf.yml", ".config/claude", ".config/Claude", ".config/anthropic",
    ".config/openai", ".config/github-copilot", ".config/goose", ".config/opencode", ".local/share/opencode",
    ".config/Code", ".config/Cursor", ".config/sandboxd", ".local/state/sandboxd",
    /* Browsers, mail and chat. */
    ".mozilla", ".thunderbird", ".var", ".msmtprc", ".config/google-chrome", ".config/chromium",
    ".config/BraveSoftware", ".config/microsoft-edge", ".config/mozilla", ".config/Slack", ".config/discord",
    ".config/Signal", ".cache/mozilla", ".cache/google-chrome", ".cache/chromium", ".local/share/Trash",
    /* Histories. So is every other dot-entry of the home whose name ends in "history". */
    ".bash_history", ".zsh_history", ".zsh_sessions", ".histfile", ".python_history", ".lesshst", ".viminfo",
    ".local/share/fish/fish_history", ".local/share/atuin", ".ipython/profile_default/history.sqlite", NULL,
};
/* clang-format on */

static bool is_history(const char *name)
{
    size_t length = strlen(name);
    size_t suffix = strlen("history");
    return name[0] == '.' && length > suffix && string_equal(name + length - suffix, "history") && !strchr(name, '/');
}

bool home_path_is_store(const char *relative)
{
    return names_find(home_stores, relative) >= 0 || is_history(relative);
}

/* A variable or a link may name anything, and a history is often a link to /dev/null. */
static bool can_be_store(const struct view_draft *draft, const char *path, mode_t type)
{
    if (!path[1] || S_ISCHR(type) || (draft->home && path_is_within(draft->home, path)))
        return false;
    const struct view_entry *entry = S_ISDIR(type) ? view_find(draft->view, path) : NULL;
    return !entry || (entry->access != VIEW_SYSTEM && entry->access != VIEW_PRIVATE) ||
           !string_equal(entry->path, path);
}

void store_hide_target(struct view_draft *draft, const char *path, enum view_reason reason)
{
    cleanup_free char *resolved = NULL;
    if ((!draft->spec->lists_missing && access(path, F_OK) < 0) ||
        host_path_resolve(draft->home, path, NULL, NULL, &resolved) < 0)
        return;
    mode_t type = host_path_type(resolved);
    if (!can_be_store(draft, resolved, type))
        return;
    strv_add(&draft->stores, resolved);
    if (reason == REASON_STORE && S_ISREG(type))
        strv_add(&draft->settings, path);
    if (!strv_contains(&draft->granted, resolved))
        draft_add(draft, resolved, VIEW_HIDDEN, reason, type);
    else if (draft->borrows_home && path_is_within(resolved, draft->home) &&
             !staging_tree_of(draft->spec->staging, resolved))
        /* Beneath the grant, the home is shared with runs that lack it. */
        draft_add(draft, resolved, VIEW_ABSENT, REASON_STORE, type);
}

static int compare_first_component(const void *path, const void *name)
{
    size_t length = strcspn(path, "/");
    const char *text = *(char *const *)name;
    int order = strncmp(path, text, length);
    return order ? order : -(text[length] != '\0');
}

static bool has_first_component(const struct strv *sorted, const char *path)
{
    return sorted->count > 0 && bsearch(path, sorted->items, sorted->count, sizeof(char *), compare_first_component);
}

static void hide_in_home(struct view_draft *draft, const char *store)
{
    const struct strv *names = &draft->names;
    /* With no names, the home may only have been unlistable. */
    if (!draft->spec->lists_missing && names->count > 0 && !has_first_component(names, store))
        return;
    cleanup_free char *path = xasprintf("%s/%s", draft->home, store);
    store_hide_target(draft, path, REASON_STORE);
    /* The name itself goes too, since it may be a link. */
    if (draft->borrows_home && !strchr(store, '/'))
        draft_add(draft, path, VIEW_ABSENT, REASON_STORE, 0);
}

void stores_reserve_names(struct view_draft *draft)
{
    for (const char *const *store = home_stores; draft->borrows_home && *store; store++) {
        cleanup_free char *path = strchr(*store, '/') ? NULL : xasprintf("%s/%s", draft->home, *store);
        if (path)
            draft_add(draft, path, VIEW_ABSENT, REASON_STORE, 0);
    }
}

static void hide_if_absolute(struct view_draft *draft, const char *given, const char *rest)
{
    bool is_in_home = draft->home && path_is_within(given, "~");
    if (given[0] != '/' && !is_in_home)
        return;
    cleanup_free char *path = xasprintf("%s%s%s", is_in_home ? draft->home : "", given + is_in_home, rest);
    store_hide_target(draft, path, REASON_STORE);
}

static void hide_relocated(struct view_draft *draft, const struct relocation *move, const char *value)
{
    if (!move->prefix) {
        cleanup_free char *list = xstrdup(value);
        for (char *rest = list; rest;)
            hide_if_absolute(draft, strsep(&rest, ":"), "");
        return;
    }
    for (const char *const *store = home_stores; *store; store++)
        if (string_starts_with(*store, move->prefix))
            hide_if_absolute(draft, value, *store + strlen(move->prefix) - 1);
}

static void hide_home_stores(struct view_draft *draft)
{
    /* Most of the deeper stores would lie here, and one listing is quicker than a look for each. */
    cleanup_free char *config = xasprintf("%s/" CONFIG_PREFIX, draft->home);
    cleanup_strv struct strv in_config = {0};
    int r = directory_names(AT_FDCWD, config, &in_config);
    bool knows_config = (r == 0 || r == -ENOENT) && !draft->spec->lists_missing;
    strv_sort_unique(&in_config);
    for (const char *const *store = home_stores; *store; store++)
        if (!knows_config || !string_starts_with(*store, CONFIG_PREFIX) ||
            has_first_component(&in_config, *store + strlen(CONFIG_PREFIX)))
            hide_in_home(draft, *store);
}

void stores_hide(struct view_draft *draft)
{
    STRV_EACH (path, &draft->system_secrets)
        if (draft->spec->lists_missing || caller_can_open(path))
            store_hide_target(draft, path, REASON_SYSTEM_SECRET);
    if (draft->home)
        hide_home_stores(draft);
    STRV_EACH (name, &draft->names)
        if (is_history(name))
            hide_in_home(draft, name);
    STRV_EACH (variable, &draft->spec->request->variables) {
        const struct relocation *move = relocation_find(variable);
        if (move)
            hide_relocated(draft, move, strchr(variable, '=') + 1);
    }
}

static bool is_reached_directory(const struct view_entry *entry)
{
    return entry && S_ISDIR(entry->type) && (entry->reason == REASON_LINKED || entry->reason == REASON_NAMED);
}

/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static void hide_linked_files(struct view_draft *draft, const char *directory, int depth)
{
    cleanup_strv struct strv names = {0};
    if (depth > 0)
        (void)directory_names(AT_FDCWD, directory, &names);
    strv_sort_unique(&names);
    for (size_t i = 0; i < MIN(names.count, (size_t)LIMIT_STORE_NAMES); i++) {
        cleanup_free char *path = path_join(directory, names.items[i]);
        mode_t type = host_path_type(path);
        cleanup_free char *target = S_ISLNK(type) ? realpath(path, NULL) : NULL;
        if (target && is_reached_directory(view_find(draft->view, target)) && S_ISREG(host_path_type(target)))
            draft_add(draft, target, VIEW_HIDDEN, REASON_STORE, S_IFREG);
        else if (S_ISDIR(type))
            hide_linked_files(draft, path, depth - 1);
    }
}

void stores_hide_linked_files(struct view_draft *draft)
{
    bool has_reached = false;
    VIEW_EACH (entry, draft->view)
        has_reached |= is_reached_directory(entry);
    STRV_EACH (store, &draft->stores)
        if (has_reached && !draft_shows(draft, store))
            hide_linked_files(draft, store, LIMIT_STORE_DEPTH);
}
