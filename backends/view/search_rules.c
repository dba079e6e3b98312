#include "backends/view/search_rules.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "backends/masks/backup_names.h"
#include "backends/masks/redact.h"
#include "backends/sys/beneath.h"
#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

/* clang-format off */
/* What package managers have downloaded. It is public and vast, and its test keys are needed to build it. */
static const char *const package_trees[] = {
    "node_modules", "site-packages", "dist-packages", "__pycache__", "_cacache", "rustlib", "conda-meta", "pkgs",
    "**/lib/python[23]*", "**/lib/ruby", "**/lib/perl5", "**/pkg/mod", "**/gems/gems", "**/ruby/*/gems",
    "**/*cargo/registry", "**/*cargo/git", "**/*rustup/toolchains", "**/.pyenv/versions", "**/.pyenv/plugins",
    "**/.rbenv/versions", "**/.nvm/versions", "**/.nvm/test", "**/.asdf/installs", "**/mise/installs",
    "**/fnm/node-versions", "**/.fnm/node-versions", "**/.nodenv/versions", "**/.goenv/versions", "**/.rbenv/plugins",
    "**/.sdkman/candidates", "**/.volta/tools", "**/.bun/install", "**/pnpm/store", ".pnpm-store", "**/.yarn/berry",
    "**/.m2/repository", "**/*gradle/caches", "**/*gradle/wrapper", "**/.ivy2/cache", "**/.nuget/packages",
    "**/.dotnet/sdk", "**/.opam/repo", ".opam-switch", "**/.cabal/store", "**/.stack/programs", ".ghcup",
    "**/.julia/packages", "**/.julia/artifacts", "**/.pub-cache/hosted", "**/.vscode*/extensions", ".ccache",
    "**/.cache/pip", "**/.cache/uv", "**/.cache/go-build", "**/.cache/ccache", "**/.cache/sccache", "**/.cache/yarn",
    "**/.cache/bazel", "**/.cache/deno", "**/.cache/node-gyp", "**/.cache/ms-playwright", "**/.cache/pre-commit",
    "**/.cache/thumbnails", "**/.cache/mesa_shader_cache*", "**/huggingface/hub", "**/share/uv/python",
    "**/share/containers/storage", "**/share/flatpak", "**/share/Steam", "**/share/icons", "**/share/fonts",
    "**/share/man", "**/share/locale", "**/share/terminfo", "**/share/zoneinfo", NULL,
};

/* Among the home's settings, a file of such a name holds a bare secret, which no test of its content would find. */
static const char *const secret_settings[] = {
    "*token", "tokens", "*[._-]tokens", "token.*", "tokens.json", "*api[._-]key", "*apikey", "*api[._-]key.txt",
    "*password", "passwords", "*passwd", "secret", "*secrets", "*[._-]secret", "secrets.*", "*credentials",
    "credentials.*", "*creds", "creds.*", "auth.json", "[cC]ookies", "cookies.*", "*.cookie", "Login Data",
    "logins.json", "key[34].db", "*.keyring", "*[._-]history",
    /* Code and its documentation. */
    "!*.py", "!*.js", "!*.ts", "!*.lua", "!*.vim", "!*.el", "!*.rb", "!*.go", "!*.rs", "!*.[ch]", "!*.md", "!*.fish",
    "!_*", NULL,
};

static const char *const settings_extensions[] = {
    "json", "jsonc", "json5", "yaml", "yml", "toml", "ini", "conf", "cfg", "cnf", "config", "xml", "plist", "hcl",
    "properties", "txt", "rc", "local", "private", "auth", "session", "sh", "bash", "zsh", "fish", NULL,
};
/* clang-format on */

static struct glob_list *compile(const char *const *patterns)
{
    cleanup_strv struct strv list = {0};
    for (; *patterns; patterns++)
        strv_add(&list, *patterns);
    struct glob_list *globs = NULL;
    (void)glob_list_new(&list, &globs, NULL);
    assert(globs);
    return globs;
}

void search_rules_init(struct search_rules *rules, enum policy_preset preset, const char *home)
{
    *rules = (struct search_rules){.packages = compile(package_trees),
                                   .secret_settings = compile(secret_settings),
                                   .home = xstrdup_or_null(home),
                                   .finds_secrets = preset != PRESET_NONE};
    (void)mask_rules_new(&(struct policy){.preset = preset}, &(struct strv){0}, &rules->masks, NULL);
    assert(rules->masks);
}

void search_rules_free(struct search_rules *rules)
{
    mask_rules_free(rules->masks);
    glob_list_free(rules->packages);
    glob_list_free(rules->secret_settings);
    free(rules->home);
    *rules = (struct search_rules){0};
}

bool path_is_in_settings(const char *path, const char *home)
{
    return home && string_starts_with(path, home) && string_starts_with(path + strlen(home), "/.");
}

static bool looks_like_settings(const char *path)
{
    const char *dot = strrchr(strrchr(path, '/') + 2, '.');
    return !dot || names_find(settings_extensions, dot + 1) >= 0;
}

static bool is_program(const char *path)
{
    const char *slash = strrchr(path, '/');
    return (slash - path >= 4 && memcmp(slash - 4, "/bin", 4) == 0) || strstr(path, "/shims/");
}

/* `path` may be what a backup's name stands for. */
static enum search_verdict judge_among_settings(const struct search_rules *rules, const char *path, mode_t type)
{
    if (S_ISDIR(type) || is_program(path))
        return SEARCH_IGNORE;
    if (glob_list_select(rules->secret_settings, path + 1, false) >= 0)
        return SEARCH_SECRET;
    return S_ISREG(type) && looks_like_settings(path) ? SEARCH_READ : SEARCH_IGNORE;
}

static enum search_verdict judge_in_home(const struct search_rules *rules, const char *path, mode_t type)
{
    enum search_verdict verdict = judge_among_settings(rules, path, type);
    cleanup_strv struct strv originals = {0};
    backup_originals(path, &originals);
    STRV_EACH (original, &originals) {
        if (home_path_is_store(original + strlen(rules->home) + 1))
            return SEARCH_SECRET;
        verdict = (enum search_verdict)MAX(verdict, judge_among_settings(rules, original, type));
    }
    return verdict;
}

enum search_verdict search_rules_judge(const struct search_rules *rules, const struct ruling *parent, const char *path,
                                       mode_t type, struct ruling *ret)
{
    if (S_ISSOCK(type) || S_ISFIFO(type))
        return SEARCH_CHANNEL;
    if (!S_ISDIR(type) && !S_ISREG(type) && !S_ISLNK(type))
        return SEARCH_IGNORE;

    *ret = mask_rules_judge(rules->masks, parent, path + 1, S_ISDIR(type));
    bool is_in_settings = rules->finds_secrets && ret->git_depth == 0 && path_is_in_settings(path, rules->home);
    enum search_verdict in_home = is_in_settings ? judge_in_home(rules, path, type) : SEARCH_IGNORE;
    if (in_home == SEARCH_SECRET || (ret->origin != ORIGIN_NONE && ret->test == CONTENT_ANY))
        return SEARCH_SECRET;
    if (S_ISDIR(type))
        return ret->git_depth > 1 || glob_list_select(rules->packages, path + 1, true) >= 0 ? SEARCH_IGNORE
                                                                                            : SEARCH_ENTER;
    if (S_ISLNK(type))
        return ret->git_depth == 0 && path_is_in_settings(path, rules->home) ? SEARCH_LINK : SEARCH_IGNORE;
    if (in_home == SEARCH_READ && (ret->origin == ORIGIN_NONE || ret->test == CONTENT_PRIVATE_KEY))
        ret->test = CONTENT_SETTINGS;
    return ret->test != CONTENT_ANY ? SEARCH_READ : SEARCH_IGNORE;
}

enum search_verdict search_rules_judge_root(const struct search_rules *rules, const char *path, const char *alias,
                                            mode_t type, struct ruling *ret)
{
    cleanup_free char *parent = xmemdup(path, path_parent_length(path));
    struct ruling above = parent[0] ? mask_rules_judge_path(rules->masks, parent + 1, true) : (struct ruling){0};
    enum search_verdict verdict = search_rules_judge(rules, &above, path, type, ret);
    if (alias && verdict != SEARCH_SECRET) {
        struct ruling ruling = {0};
        enum search_verdict as_alias = search_rules_judge(rules, &above, alias, type, &ruling);
        if (as_alias != SEARCH_IGNORE || S_ISDIR(type)) {
            /* A name that is doubtful stays so, under the test that finds more. */
            ruling.origin = (enum mask_origin)MAX(ruling.origin, ret->origin);
            ruling.test = verdict == SEARCH_READ && ret->test == CONTENT_CREDENTIAL ? ret->test : ruling.test;
            *ret = ruling;
            verdict = as_alias;
        }
    }
    if (verdict != SEARCH_IGNORE || !S_ISREG(type) || !rules->finds_secrets)
        return verdict;
    ret->test = CONTENT_PRIVATE_KEY;
    return SEARCH_READ;
}

bool search_file_is_secret(const struct ruling *ruling, const char *path, int dir_fd, const char *name, off_t size)
{
    /* As in the source, a file whose name is doubtful is hidden unless it can be cleared. */
    bool is_doubtful = ruling->origin != ORIGIN_NONE;
    off_t limit = is_doubtful ? LIMIT_EXAMINED_BYTES : LIMIT_SETTINGS_BYTES;
    if (size == 0 || size > limit)
        return size > 0 && is_doubtful;
    cleanup_buffer struct buffer content = {0};
    cleanup_fd int fd = open_beneath(dir_fd, name, O_RDONLY, 0);
    if (fd < 0 || read_all(fd, (size_t)limit, &content) < 0)
        return is_doubtful;
    return content_is_secret(ruling->test, buffer_string(&content), content.size) ||
           (ruling->test == CONTENT_SETTINGS && redact_finds_address_secret(path, buffer_string(&content)));
}
