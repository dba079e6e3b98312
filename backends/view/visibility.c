#include "backends/view/visibility.h"

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* clang-format off */
const char *const system_directories[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
    /* Package managers with a tree of their own. Not all of /nix: its daemon's socket is there. */
    "/nix/store", "/nix/var/nix/profiles", "/run/current-system", "/gnu/store", "/snap", "/home/linuxbrew/.linuxbrew",
    /* What package queries and font lookups read. */
    "/var/lib/dpkg", "/var/lib/rpm", "/var/lib/ca-certificates", "/var/cache/fontconfig", NULL,
};

const char *const system_secrets[] = {
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd", "/etc/sudoers",
    "/etc/sudoers.d", "/etc/krb5.keytab", "/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/letsencrypt", "/etc/wireguard",
    "/etc/NetworkManager/system-connections", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/credstore",
    "/etc/credstore.encrypted", "/etc/kubernetes", "/etc/rancher", "/etc/mysql/debian.cnf", NULL,
};

const char *const home_credential_stores[] = {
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
    /* Histories. home_entry_is_visible() also hides every other top-level name that ends in "history". */
    ".bash_history", ".zsh_history", ".zsh_sessions", ".histfile", ".python_history", ".lesshst", ".viminfo",
    ".local/share/fish/fish_history", ".local/share/atuin", ".ipython/profile_default/history.sqlite", NULL,
};

const struct relocation home_relocations[] = {
    {"XDG_CONFIG_HOME", ".config/"}, {"XDG_DATA_HOME", ".local/share/"}, {"XDG_CACHE_HOME", ".cache/"},
    {"XDG_STATE_HOME", ".local/state/"}, {"CARGO_HOME", ".cargo/"}, {"GRADLE_USER_HOME", ".gradle/"}, {NULL},
};
/* clang-format on */

bool variable_shapes_sandbox(const char *name)
{
    for (const struct relocation *move = home_relocations; move->variable; move++)
        if (string_equal(move->variable, name))
            return true;
    return string_equal(name, "PATH") || string_equal(name, "HOME");
}

static bool is_credential_store(const char *relative)
{
    const char *history = strstr(relative, "history");
    if (history && string_equal(history, "history"))
        return true;
    for (const char *const *store = home_credential_stores; *store; store++)
        if (string_equal(*store, relative))
            return true;
    return false;
}

bool home_entry_is_visible(const char *home, const char *name, const char *search_path)
{
    if (name[0] == '.')
        return !string_equal(name, ".") && !string_equal(name, "..") && !is_credential_store(name);

    cleanup_free char *entry = xasprintf("%s/%s", home, name);
    size_t length = strlen(entry);
    for (const char *at = search_path; at && *at;) {
        size_t size = strcspn(at, ":");
        if (size >= length && memcmp(at, entry, length) == 0 && (size == length || at[length] == '/'))
            return true;
        at += size + (at[size] == ':');
    }
    return false;
}

bool secret_is_granted(const char *secret, const struct strv *read, const struct strv *write)
{
    return strv_contains(read, secret) || strv_contains(write, secret);
}

void hidden_paths_list(const char *home, const struct strv *read, const struct strv *write, const struct strv *hide,
                       struct strv *out)
{
    for (const char *const *secret = system_secrets; *secret; secret++)
        if (!secret_is_granted(*secret, read, write))
            strv_add(out, *secret);
    for (const char *const *store = home_credential_stores; home && *store; store++) {
        cleanup_free char *path = xasprintf("%s/%s", home, *store);
        if (!secret_is_granted(path, read, write))
            strv_take(out, TAKE_PTR(path));
    }
    strv_extend(out, hide);
}

void policy_paths_expand(const struct strv *paths, const char *home, struct strv *out)
{
    STRV_EACH (path, paths) {
        if (path[0] != '~')
            strv_add(out, path);
        else if (home)
            strv_take(out, xasprintf("%s%s", home, path + 1));
    }
}

void policy_expand_home(struct policy *policy, const char *home)
{
    struct strv *lists[] = {&policy->read, &policy->write, &policy->hide};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        struct strv expanded = {0};
        policy_paths_expand(lists[i], home, &expanded);
        strv_free(lists[i]);
        *lists[i] = expanded;
    }
}
