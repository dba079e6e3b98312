/* The names that mark a secret: in the source, and in what the view shows of the home and of `read` paths. Backups of
 * these names need no pattern (backup_names.h). The last match wins, so the groups go from the doubtful to the certain.
 */

#include "backends/masks/preset_masks.h"

/* clang-format off */
static const char *const maybe_keys[] = {
    "*.pem", "*.crt", "*.cer", "*.asc", "*.p8", "*.priv", "*.ovpn", "*_rsa", "*_dsa", "*_ecdsa", "*_ed25519", "*_key",
    "*-key", "*key.json", "*key.txt", "*keys.txt", "*service*account*.json", "*[sS]erviceAccount*.json",
    "*credentials*.json", "*adminsdk*.json", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", NULL,
};

static const char *const maybe_credentials[] = {
    ".envrc", ".npmrc", ".yarnrc", ".yarnrc.yml", "pip.conf", "**/.bundle/config", "*.tfvars", "*.tfvars.json", NULL,
};

static const char *const secrets[] = {
    /* Environment files, but not their templates */
    ".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc.local", ".dev.vars", ".secrets", "!*example", "!*sample",
    "!*.template", "!*.tmpl", "!*.dist", "!*.defaults", "!*.schema", "!*.d.ts", "!*example.env", "!*sample.env",
    "!*template.env", "!go.env",
    /* Keys */
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", "*.key", "*.ppk", "*.p12", "*.pfx",
    "*.jks", "*.keystore", "*.keytab", "*.kdbx", "!debug.keystore", "!*truststore.jks", "!*truststore.p12",
    /* Clouds */
    "credentials.json", "application_default_credentials.json", "client_secret*.json", "kubeconfig", "*.kubeconfig",
    "*.tfstate", "*.tfstate.backup", "credentials.tfrc.json", ".terraformrc", ".vault-token", ".boto", ".s3cfg",
    /* Registries, version control and databases */
    ".pypirc", ".dockercfg", "**/.docker/config.json", "**/.cargo/credentials", "**/.cargo/credentials.toml",
    "**/.gem/credentials", ".netrc", "_netrc", ".git-credentials", "**/.git/credentials", ".pgpass", ".my.cnf",
    ".htpasswd", NULL,
};

static const char *const secret_directories[] = {
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".secrets", "**/.config/gcloud", "**/.config/gh", NULL,
};

/* What an install script has no business with: the settings of agents, CI and registries. */
static const char *const settings[] = {
    ".mcp.json", "mcp.json", ".claude.json", ".cursorrules", ".aider.conf.yml", ".gitlab-ci.yml", ".travis.yml",
    "azure-pipelines.yml", "bitbucket-pipelines.yml", "Jenkinsfile", ".envrc", ".npmrc", ".yarnrc", ".yarnrc.yml",
    "pip.conf", "**/.bundle/config", NULL,
};

static const char *const settings_directories[] = {
    ".claude", ".codex", ".cursor", ".gemini", ".continue", ".vscode", ".github", ".circleci", ".buildkite", NULL,
};
/* clang-format on */

const struct preset_group preset_groups[] = {
    {(const char *const[]){"**/.git/config", NULL}, CONTENT_GIT_LOGIN},
    {maybe_keys, CONTENT_PRIVATE_KEY},
    {maybe_credentials, CONTENT_CREDENTIAL},
    {secrets},
    {secret_directories, .names_directories = true},
    {settings, .is_strict = true},
    {settings_directories, .names_directories = true, .is_strict = true},
    {NULL},
};
