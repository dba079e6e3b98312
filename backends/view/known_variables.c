#include "backends/view/known_variables.h"

#include "backends/view/view_build.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/variables.h"

#define LIMIT_NAMED_VARIABLES 64 /* besides those of the table */
#define LIMIT_NAMED_BYTES 8192   /* of a value */

/* clang-format off */
const struct variable known_variables[] = {
    {"SSL_CERT_FILE"}, {"SSL_CERT_DIR"}, {"CURL_CA_BUNDLE"}, {"REQUESTS_CA_BUNDLE"}, {"NODE_EXTRA_CA_CERTS"},
    {"GIT_SSL_CAINFO"}, {"NIX_SSL_CERT_FILE"}, {"CARGO_HTTP_CAINFO"}, {"PIP_CERT"}, {"NPM_CONFIG_CAFILE"},
    {"npm_config_cafile"}, {"CONDA_SSL_VERIFY"}, {"AWS_CA_BUNDLE"},

    {"XDG_CACHE_HOME", NAMES_SETTINGS, ".cache"}, {"XDG_CONFIG_HOME", NAMES_SETTINGS, ".config"},
    {"XDG_DATA_HOME", NAMES_SETTINGS, ".local/share"}, {"XDG_STATE_HOME", NAMES_SETTINGS, ".local/state"},

    {"CARGO_HOME", NAMES_TOOL_HOME, ".cargo"}, {"RUSTUP_HOME", NAMES_TOOL_HOME, ".rustup"},
    {"GRADLE_USER_HOME", NAMES_TOOL_HOME, ".gradle"}, {"NVM_DIR", NAMES_TOOL_HOME, ".nvm"},
    {"FNM_DIR", NAMES_TOOL_HOME, ".fnm"}, {"VOLTA_HOME", NAMES_TOOL_HOME, ".volta"},
    {"NODENV_ROOT", NAMES_TOOL_HOME, ".nodenv"}, {"PNPM_HOME", NAMES_TOOL_HOME, ".local/share/pnpm"},
    {"BUN_INSTALL", NAMES_TOOL_HOME, ".bun"}, {"ASDF_DATA_DIR", NAMES_TOOL_HOME, ".asdf"},
    {"ASDF_DIR", NAMES_TOOL_HOME, ".asdf"}, {"MISE_DATA_DIR", NAMES_TOOL_HOME, ".local/share/mise"},
    {"MISE_CONFIG_DIR", NAMES_TOOL_HOME, ".config/mise"}, {"MISE_STATE_DIR", NAMES_TOOL_HOME, ".local/state/mise"},
    {"PYENV_ROOT", NAMES_TOOL_HOME, ".pyenv"}, {"RBENV_ROOT", NAMES_TOOL_HOME, ".rbenv"},
    {"GOENV_ROOT", NAMES_TOOL_HOME, ".goenv"}, {"JENV_ROOT", NAMES_TOOL_HOME, ".jenv"},
    {"SDKMAN_DIR", NAMES_TOOL_HOME, ".sdkman"}, {"UV_PYTHON_INSTALL_DIR", NAMES_TOOL_HOME, ".local/share/uv/python"},
    {"UV_TOOL_DIR", NAMES_TOOL_HOME, ".local/share/uv/tools"}, {"PIPX_HOME", NAMES_TOOL_HOME, ".local/pipx"},
    {"POETRY_HOME", NAMES_TOOL_HOME, ".poetry"}, {"GEM_HOME", NAMES_TOOL_HOME}, {"BUNDLE_PATH", NAMES_TOOL_HOME},
    {"MAMBA_ROOT_PREFIX", NAMES_TOOL_HOME}, {"JULIA_DEPOT_PATH", NAMES_TOOL_HOME, ".julia"},

    {"GOCACHE", NAMES_CACHE, ".cache/go-build"}, {"PIP_CACHE_DIR", NAMES_CACHE, ".cache/pip"},
    {"UV_CACHE_DIR", NAMES_CACHE, ".cache/uv"}, {"NPM_CONFIG_CACHE", NAMES_CACHE, ".npm"},
    {"npm_config_cache", NAMES_CACHE, ".npm"}, {"YARN_CACHE_FOLDER", NAMES_CACHE, ".cache/yarn"},
    {"CCACHE_DIR", NAMES_CACHE, ".ccache"}, {"DENO_DIR", NAMES_CACHE, ".cache/deno"},
    {"COREPACK_HOME", NAMES_CACHE, ".cache/node"}, {"MISE_CACHE_DIR", NAMES_CACHE, ".cache/mise"},

    {"PIP_CONFIG_FILE", NAMES_PATHS, ".config/pip/pip.conf"}, {"UV_CONFIG_FILE", NAMES_PATHS, ".config/uv/uv.toml"},
    {"PYTHONPATH", NAMES_PATHS}, {"PYTHONHOME", NAMES_PATHS}, {"PYTHONSTARTUP", NAMES_PATHS},
    {"PIP_CONSTRAINT", NAMES_PATHS}, {"PIP_FIND_LINKS", NAMES_PATHS}, {"UV_CONSTRAINT", NAMES_PATHS},
    {"CONDA_PREFIX", NAMES_PATHS}, {"NODE_PATH", NAMES_PATHS}, {"FNM_MULTISHELL_PATH", NAMES_PATHS},
    {"CLASSPATH", NAMES_PATHS}, {"JAVA_HOME", NAMES_PATHS}, {"JDK_HOME", NAMES_PATHS}, {"M2_HOME", NAMES_PATHS},
    {"MAVEN_HOME", NAMES_PATHS}, {"GRADLE_HOME", NAMES_PATHS}, {"ANDROID_HOME", NAMES_PATHS},
    {"DOTNET_ROOT", NAMES_PATHS}, {"GOROOT", NAMES_PATHS}, {"GEM_PATH", NAMES_PATHS}, {"RUBYLIB", NAMES_PATHS},
    {"PERL5LIB", NAMES_PATHS}, {"R_LIBS", NAMES_PATHS}, {"R_LIBS_USER", NAMES_PATHS},
    {"OPAM_SWITCH_PREFIX", NAMES_PATHS}, {"CPATH", NAMES_PATHS}, {"C_INCLUDE_PATH", NAMES_PATHS},
    {"CPLUS_INCLUDE_PATH", NAMES_PATHS}, {"LIBRARY_PATH", NAMES_PATHS}, {"LD_LIBRARY_PATH", NAMES_PATHS},
    {"PKG_CONFIG_PATH", NAMES_PATHS}, {"ACLOCAL_PATH", NAMES_PATHS}, {"CMAKE_PREFIX_PATH", NAMES_PATHS},
    {"CMAKE_TOOLCHAIN_FILE", NAMES_PATHS}, {"CUDA_HOME", NAMES_PATHS}, {"CUDA_PATH", NAMES_PATHS},
    {"TERMINFO", NAMES_PATHS}, {"LOCALE_ARCHIVE", NAMES_PATHS},

    {"CC", NAMES_PROGRAM}, {"CXX", NAMES_PROGRAM}, {"FC", NAMES_PROGRAM}, {"RUSTC", NAMES_PROGRAM},
    {"RUSTC_WRAPPER", NAMES_PROGRAM}, {"UV_PYTHON", NAMES_PROGRAM}, {"SHELL", NAMES_PROGRAM},
    {"EDITOR", NAMES_PROGRAM}, {"VISUAL", NAMES_PROGRAM}, {"PAGER", NAMES_PROGRAM},
    {"VIRTUAL_ENV", NAMES_ENVIRONMENT}, {"UV_PROJECT_ENVIRONMENT", NAMES_ENVIRONMENT},
    {"GOPATH", NAMES_FOR_OTHERS}, {"GOMODCACHE", NAMES_FOR_OTHERS}, {"GIT_CONFIG_GLOBAL", NAMES_FOR_OTHERS},
};

static const struct relocation relocations[] = {
    {"XDG_CONFIG_HOME", ".config/"}, {"XDG_DATA_HOME", ".local/share/"}, {"XDG_CACHE_HOME", ".cache/"},
    {"XDG_STATE_HOME", ".local/state/"}, {"CARGO_HOME", ".cargo/"}, {"GRADLE_USER_HOME", ".gradle/"},
    {"DOCKER_CONFIG", ".docker/"}, {"HF_HOME", ".cache/huggingface/"}, {"COMPOSER_HOME", ".composer/"},
    {"PULUMI_HOME", ".pulumi/"}, {"HEX_HOME", ".hex/"}, {"HELM_CONFIG_HOME", ".config/helm/"},
    {"POETRY_CONFIG_DIR", ".config/pypoetry/"}, {"DBT_PROFILES_DIR", ".dbt/"}, {"IPYTHONDIR", ".ipython/"},
    {"BUNDLE_USER_HOME", ".bundle/"},
    /* Keys and password stores. */
    {"GNUPGHOME"}, {"PASSWORD_STORE_DIR"}, {"NETRC"}, {"XAUTHORITY"}, {"ICEAUTHORITY"}, {"SOPS_AGE_KEY_FILE"},
    {"OP_CONFIG_DIR"}, {"BITWARDENCLI_APPDATA_DIR"}, {"ANSIBLE_VAULT_PASSWORD_FILE"},
    /* Version control, clouds and clusters. */
    {"GH_CONFIG_DIR"}, {"GLAB_CONFIG_DIR"}, {"HUB_CONFIG"}, {"AWS_SHARED_CREDENTIALS_FILE"}, {"AWS_CONFIG_FILE"},
    {"AWS_WEB_IDENTITY_TOKEN_FILE"}, {"AZURE_CONFIG_DIR"}, {"CLOUDSDK_CONFIG"}, {"GOOGLE_APPLICATION_CREDENTIALS"},
    {"BOTO_CONFIG"}, {"S3CMD_CONFIG"}, {"OCI_CLI_CONFIG_FILE"}, {"KUBECONFIG"}, {"MINIKUBE_HOME"},
    {"REGISTRY_AUTH_FILE"}, {"HELM_REGISTRY_CONFIG"}, {"HELM_REPOSITORY_CONFIG"}, {"RCLONE_CONFIG"},
    {"TF_CLI_CONFIG_FILE"}, {"DATABRICKS_CONFIG_FILE"}, {"HCLOUD_CONFIG"}, {"FLY_CONFIG_DIR"},
    /* Package registries and databases. */
    {"NPM_CONFIG_USERCONFIG"}, {"npm_config_userconfig"}, {"BUNDLE_USER_CONFIG"}, {"UV_CREDENTIALS_DIR"},
    {"HF_TOKEN_PATH"}, {"KAGGLE_CONFIG_DIR"}, {"PGPASSFILE"}, {"PGSERVICEFILE"}, {"MYSQL_TEST_LOGIN_FILE"},
    {"SNOWFLAKE_HOME"},
    /* Agents and histories. */
    {"CLAUDE_CONFIG_DIR"}, {"CODEX_HOME"}, {"HISTFILE"}, {"LESSHISTFILE"}, {"PYTHON_HISTORY"}, {"NODE_REPL_HISTORY"},
    {"PSQL_HISTORY"}, {"MYSQL_HISTFILE"}, {"SQLITE_HISTORY"}, {"REDISCLI_HISTFILE"},
};
/* clang-format on */

const size_t known_variable_count = ARRAY_SIZE(known_variables);

const struct relocation *relocation_find(const char *assignment)
{
    size_t length = strcspn(assignment, "=");
    for (const struct relocation *move = relocations; move < relocations + ARRAY_SIZE(relocations); move++)
        if (move->variable[0] == assignment[0] && strncmp(move->variable, assignment, length) == 0 &&
            !move->variable[length] && assignment[length])
            return move;
    return NULL;
}

const struct variable *known_variable_find(const char *name)
{
    for (const struct variable *variable = known_variables; variable < known_variables + known_variable_count;
         variable++)
        if (string_equal(variable->name, name))
            return variable;
    return NULL;
}

/* Any other variable counts if it was asked for by name, or belongs to a toolchain. */
static bool may_name_a_file(const struct policy *policy, const char *name, bool is_explicit)
{
    return !variable_name_is_secret(name) && !string_equal(name, "PATH") &&
           (is_explicit || strv_contains(&policy->env_allow, name) || variable_is_standard(PRESET_AGENT, name) ||
            (!strv_contains(&policy->env_allow, "*") && variable_patterns_match(&policy->env_allow, name)));
}

static void select_from(const struct policy *policy, const struct strv *env, const struct strv *overriding,
                        struct strv *out)
{
    size_t others = 0;
    STRV_EACH (assignment, env) {
        /* Whether or not the command gets them: they say where the caller's stores are. */
        if (relocation_find(assignment))
            strv_add(out, assignment);
        size_t size = strcspn(assignment, "=");
        const char *value = assignment + size + (assignment[size] == '=');
        if ((value[0] != '/' && !strstr(value, ":/")) || strstr(value, "://") || strlen(value) > LIMIT_NAMED_BYTES)
            continue;
        cleanup_free char *name = xmemdup(assignment, size);
        if (overriding &&
            (strv_getenv(overriding, name) || strv_contains(overriding, name) || !variable_passes(policy, name, value)))
            continue;
        if (known_variable_find(name) ||
            (may_name_a_file(policy, name, !overriding) && others++ < LIMIT_NAMED_VARIABLES))
            strv_take(out, xasprintf(VIEW_PASSED_MARK "%s", assignment));
    }
}

void view_select_variables(const struct policy *policy, const struct strv *inherited, const struct strv *explicit,
                           struct strv *out)
{
    strv_setenv(out, "PATH", strv_getenv(explicit, "PATH") ?: strv_getenv(inherited, "PATH"));
    strv_setenv(out, "PWD", strv_getenv(inherited, "PWD"));
    select_from(policy, inherited, explicit, out);
    select_from(policy, explicit, NULL, out);
}
