#include "protocol/policy/variables.h"

#include <fnmatch.h>
#include <strings.h>

#include "protocol/base/text.h"

/* In both lists a last '*' stands for any rest. */
/* clang-format off */
static const char *const basic_names[] = {
    "PATH", "USER", "LOGNAME", "SHELL", "TZ", "LANG", "LANGUAGE", "LC_*", "LOCALE_ARCHIVE", "TERM", "TERMINFO",
    "TERMINFO_DIRS", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "CLICOLOR*", "SSL_CERT_FILE",
    "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
};

static const char *const toolchain_names[] = {
    "CI", "EDITOR", "VISUAL", "PAGER", "LESS", "LS_COLORS", "MANPATH", "SOURCE_DATE_EPOCH", "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_DIRS", "GIT_AUTHOR_*",
    "GIT_COMMITTER_*", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER", "GIT_TERMINAL_PROMPT", "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_NOSYSTEM", "EMAIL",
    /* C and its build systems */
    "CC", "CXX", "CPP", "FC", "AR", "AS", "LD", "NM", "RANLIB", "STRIP", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS",
    "LDFLAGS", "LDLIBS", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH",
    "PKG_CONFIG*", "ACLOCAL_PATH", "CMAKE_*", "MAKEFLAGS", "NINJA_STATUS", "CCACHE_*", "CUDA_HOME", "CUDA_PATH",
    "OMP_NUM_THREADS", "NIX_CFLAGS_COMPILE", "NIX_LDFLAGS",
    /* Python */
    "PYTHON*", "VIRTUAL_ENV", "PYENV_*", "CONDA_*", "MAMBA_ROOT_PREFIX", "PIP_*", "PIPX_*", "UV_*", "POETRY_HOME",
    /* JavaScript */
    "NODE_ENV", "NODE_PATH", "NODE_OPTIONS", "NVM_*", "FNM_*", "NODENV_*", "VOLTA_HOME", "PNPM_HOME",
    "COREPACK_HOME", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "YARN_CACHE_FOLDER",
    "BUN_INSTALL", "DENO_DIR", "NPM_CONFIG_REGISTRY", "NPM_CONFIG_PREFIX", "NPM_CONFIG_CACHE", "NPM_CONFIG_CAFILE",
    "npm_config_registry", "npm_config_prefix", "npm_config_cache", "npm_config_cafile",
    /* Rust and Go */
    "CARGO_HOME", "CARGO_TARGET_DIR", "CARGO_BUILD_*", "CARGO_INCREMENTAL", "CARGO_NET_OFFLINE", "CARGO_TERM_*",
    "CARGO_HTTP_CAINFO", "RUSTUP_*", "RUSTC", "RUSTC_WRAPPER", "RUSTFLAGS", "RUSTDOCFLAGS", "RUST_BACKTRACE",
    "RUST_LOG", "GOPATH", "GOROOT", "GOBIN", "GOCACHE", "GOMODCACHE", "GOFLAGS", "GOOS", "GOARCH", "GOPROXY",
    "GOSUMDB", "GONOSUMDB", "GONOPROXY", "GOPRIVATE", "GOTOOLCHAIN", "GOWORK", "GO111MODULE", "CGO_*",
    /* Other languages and version managers */
    "JAVA_HOME", "JDK_HOME", "CLASSPATH", "M2_HOME", "MAVEN_HOME", "GRADLE_HOME", "GRADLE_USER_HOME", "ANDROID_HOME",
    "SDKMAN_*", "DOTNET_ROOT", "GEM_HOME", "GEM_PATH", "RBENV_*", "RUBYLIB", "BUNDLE_PATH", "PERL5LIB", "LUA_PATH",
    "LUA_CPATH", "R_LIBS*", "JULIA_DEPOT_PATH", "OPAM_SWITCH_PREFIX", "ASDF_*", "MISE_DATA_DIR", "MISE_CONFIG_DIR",
    "MISE_CACHE_DIR", "MISE_STATE_DIR", "MISE_GLOBAL_CONFIG_FILE", "MISE_ENV", "GOENV_*", "JENV_*", "HOMEBREW_PREFIX",
};
/* clang-format on */

static bool name_is_listed(const char *name, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t same = 0;
        while (name[same] && name[same] == list[i][same])
            same++;
        if (list[i][same] == '*' || list[i][same] == name[same])
            return true;
    }
    return false;
}

bool variable_is_standard(enum policy_preset preset, const char *name)
{
    bool is_listed = name_is_listed(name, basic_names, ARRAY_SIZE(basic_names)) ||
                     (preset != PRESET_STRICT && name_is_listed(name, toolchain_names, ARRAY_SIZE(toolchain_names)));
    return is_listed && !variable_name_is_secret(name);
}

bool variable_patterns_match(const struct strv *patterns, const char *name)
{
    STRV_EACH (pattern, patterns)
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

bool variable_is_proxy_setting(const char *name)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return false;
}

/* Whether `word` stands in `name` between underscores or its ends. */
static bool name_has_word(const char *name, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = name; (at = strcasestr(at, word)); at++)
        if ((at == name || at[-1] == '_') && (!at[length] || at[length] == '_'))
            return true;
    return false;
}

bool variable_name_is_secret(const char *name)
{
    static const char *const parts[] = {"TOKEN",  "SECRET", "PASSWORD", "PASSWD",     "PASSPHRASE", "CREDENTIAL",
                                        "APIKEY", "COOKIE", "ASKPASS",  "AGENT_INFO", "XAUTHORITY", "DBUS_"};
    static const char *const words[] = {"KEY", "KEYS", "AUTH", "AUTHORIZATION", "PASS", "PAT", "DSN", "SOCK", "SOCKET"};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (strcasestr(name, parts[i]))
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (name_has_word(name, words[i]))
            return true;
    return false;
}

bool text_holds_url_credentials(const char *text)
{
    for (const char *at = text; (at = strstr(at, "://"));) {
        at += strlen("://");
        if (at[strcspn(at, "@/ \t\r\n")] == '@')
            return true;
    }
    return false;
}
