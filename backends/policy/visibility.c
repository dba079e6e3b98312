#include "backends/policy/visibility.h"

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

const char *const system_directories[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/nix/store",
    "/gnu/store",
    "/snap",
    "/home/linuxbrew/.linuxbrew",
    "/var/lib/dpkg",
    NULL,
};

const char *const system_secrets[] = {
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/security/opasswd",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/krb5.keytab",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/letsencrypt",
    "/etc/wireguard",
    "/etc/NetworkManager/system-connections",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/credstore",
    "/etc/credstore.encrypted",
    "/etc/kubernetes",
    "/etc/rancher",
    "/etc/mysql/debian.cnf",
    NULL,
};

const char *const home_credential_stores[] = {
    /* Keys and password managers */
    ".ssh",
    ".gnupg",
    ".pki",
    ".password-store",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/python_keyring",
    ".config/sops",
    ".config/age",
    ".config/op",
    ".config/1Password",
    ".config/Bitwarden",
    ".config/Bitwarden CLI",
    ".vault-token",
    ".Xauthority",
    ".ICEauthority",
    ".env",
    ".envrc",
    ".secrets",
    /* Clouds and clusters */
    ".aws",
    ".azure",
    ".config/gcloud",
    ".gsutil",
    ".boto",
    ".s3cfg",
    ".oci",
    ".kube",
    ".docker",
    ".config/containers/auth.json",
    ".config/helm",
    ".config/doctl",
    ".config/hcloud",
    ".config/rclone",
    ".config/.wrangler",
    ".wrangler",
    ".config/netlify",
    ".local/share/com.vercel.cli",
    ".fly/config.yml",
    ".terraformrc",
    ".terraform.d/credentials.tfrc.json",
    ".pulumi/credentials.json",
    ".databrickscfg",
    ".config/configstore",
    ".config/stripe",
    /* Version control */
    ".netrc",
    ".authinfo",
    ".git-credentials",
    ".git-credential-cache",
    ".config/git/credentials",
    ".cache/git/credential",
    ".config/gh",
    ".config/hub",
    ".config/glab-cli",
    ".subversion/auth",
    /* Package registries */
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".config/pnpm/rc",
    ".pypirc",
    ".config/pypoetry/auth.toml",
    ".local/share/uv/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".local/share/gem/credentials",
    ".bundle/config",
    ".m2/settings.xml",
    ".m2/settings-security.xml",
    ".gradle/gradle.properties",
    ".composer/auth.json",
    ".config/composer/auth.json",
    ".nuget/NuGet/NuGet.Config",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".huggingface",
    ".kaggle",
    /* Databases */
    ".pgpass",
    ".my.cnf",
    ".mylogin.cnf",
    /* Agents */
    ".claude",
    ".claude.json",
    ".codex",
    ".gemini",
    ".cursor",
    ".continue",
    ".aider.conf.yml",
    ".config/github-copilot",
    ".local/share/opencode",
    ".config/Code",
    ".config/Cursor",
    /* Browsers, mail and chat */
    ".mozilla",
    ".thunderbird",
    ".config/google-chrome",
    ".config/chromium",
    ".config/BraveSoftware",
    ".config/microsoft-edge",
    ".config/Slack",
    ".config/discord",
    ".config/Signal",
    ".var",
    ".msmtprc",
    /* Histories, in which typed secrets end up */
    ".bash_history",
    ".zsh_history",
    ".histfile",
    ".python_history",
    ".node_repl_history",
    ".psql_history",
    ".mysql_history",
    ".sqlite_history",
    ".rediscli_history",
    ".viminfo",
    ".local/share/fish/fish_history",
    ".local/share/atuin",
    ".local/share/Trash",
    NULL,
};

static bool is_credential_store(const char *relative)
{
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
