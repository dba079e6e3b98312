#include "backends/confine/layout.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_ETC_DEPTH 6

const char *const layout_system_paths[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
    /* Package managers with a tree of their own. Not all of /nix: its daemon's socket is there. */
    "/nix/store", "/nix/var/nix/profiles", "/run/current-system", "/gnu/store", "/snap", "/home/linuxbrew/.linuxbrew",
    /* What package queries and font lookups read. */
    "/var/lib/dpkg", "/var/lib/rpm", "/var/lib/ca-certificates", "/var/cache/fontconfig", NULL};

const char *const layout_home_secrets[] = {
    /* Keys and password stores. */
    ".ssh", ".gnupg", ".pki", ".password-store", ".netrc", ".authinfo", ".authinfo.gpg", ".Xauthority", ".ICEauthority",
    ".1password", ".vault-token", ".env", ".envrc", ".secrets", ".age", ".config/age", ".config/sops", ".config/op",
    ".config/1Password", ".config/Bitwarden", ".config/Bitwarden CLI", ".config/keepassxc", ".gnome2/keyrings",
    ".local/share/keyrings", ".local/share/kwalletd", ".local/share/python_keyring", ".local/share/gopass",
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
    ".npmrc", ".yarnrc.yml", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
    ".local/share/gem/credentials", ".bundle/config", ".m2/settings.xml", ".m2/settings-security.xml",
    ".gradle/gradle.properties", ".ivy2/.credentials", ".sbt/.credentials", ".composer/auth.json",
    ".config/composer/auth.json", ".config/pypoetry/auth.toml", ".local/share/uv/credentials",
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
    /* Histories. layout_home_shows() also hides every other top-level name that ends in "history". */
    ".bash_history", ".zsh_history", ".zsh_sessions", ".python_history", ".lesshst", ".viminfo",
    ".local/share/fish/fish_history", ".local/share/atuin", ".ipython/profile_default/history.sqlite", NULL};

static bool is_history(const char *name)
{
    static const char suffix[] = "history";
    size_t length = strlen(name);
    return length >= strlen(suffix) && string_equal(name + length - strlen(suffix), suffix);
}

bool layout_home_shows(const char *home, const char *name, const char *path_variable)
{
    if (name[0] == '.')
        return !is_history(name);
    cleanup_free char *entry = xasprintf("%s/%s", home, name);
    size_t length = strlen(entry);
    for (const char *item = path_variable; item;) {
        if (strncmp(item, entry, length) == 0 && (item[length] == '/' || item[length] == ':' || !item[length]))
            return true;
        item = strchr(item, ':');
        item = item ? item + 1 : NULL;
    }
    return false;
}

void layout_find_home_secrets(const char *home, struct strv *out)
{
    cleanup_fd int home_fd = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (const char *const *name = layout_home_secrets; home_fd >= 0 && *name; name++) {
        struct stat status;
        if (fstatat(home_fd, *name, &status, 0) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
            continue;
        cleanup_free char *path = xasprintf("%s/%s", home, *name);
        char *resolved = realpath(path, NULL);
        if (resolved)
            strv_take(out, resolved);
    }
}

static void find_private(const char *path, int depth, struct strv *out) /* NOLINT(misc-no-recursion): bounded */
{
    cleanup_dir DIR *dir = opendir(path);
    for (const struct dirent *entry = NULL; dir && (entry = readdir(dir));) {
        struct stat status;
        if (entry->d_type == DT_LNK || string_equal(entry->d_name, ".") || string_equal(entry->d_name, "..") ||
            fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool is_directory = S_ISDIR(status.st_mode);
        bool is_private = !(status.st_mode & (is_directory ? S_IXOTH : S_IROTH)) && status.st_size > 0;
        if (!is_private && (!is_directory || depth == LIMIT_ETC_DEPTH))
            continue;
        cleanup_free char *child = xasprintf("%s/%s", path, entry->d_name);
        if (is_private)
            strv_add(out, child);
        else
            find_private(child, depth + 1, out);
    }
}

void layout_find_system_secrets(struct strv *out)
{
    find_private("/etc", 0, out);
}
