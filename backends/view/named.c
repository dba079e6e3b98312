/* What the command's variables name: a variable that is passed in should not name a file that is missing. The server
 * selects them, so that no other value reaches the worker or the key of a prebuilt sandbox. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/sys/listing.h"
#include "backends/view/draft.h"
#include "backends/view/search_rules.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/policy/variables.h"

#define LIMIT_NAMED_PATHS 64     /* of one variable's list */
#define LIMIT_NAMED_VARIABLES 64 /* besides those of the table */
#define LIMIT_NAMED_BYTES 8192   /* of a value */
#define LIMIT_CERTIFICATES 512   /* entries of a directory of them */
#define LIMIT_CERTIFICATE_BYTES (4L * 1024 * 1024)

enum meaning {
    NAMES_CERTIFICATES, /* public, and needed under every policy */
    NAMES_PATHS,        /* files and directories that are read, with colons between them */
    NAMES_TOOL_HOME,    /* a directory that its tool also writes */
    NAMES_CACHE,
    NAMES_SETTINGS, /* a directory for all programs, of which HOME_TOOLS shows only a part */
    NAMES_PROGRAM,
    NAMES_ENVIRONMENT, /* a virtual one */
    NAMES_FOR_OTHERS,  /* another step reads it */
};

/* clang-format off */
static const struct variable {
    const char *name;
    enum meaning meaning;
    const char *alias; /* where in the home it would be without the variable */
} variables[] = {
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
/* clang-format on */

static const struct variable *find_variable(const char *name)
{
    for (const struct variable *variable = variables; variable < variables + ARRAY_SIZE(variables); variable++)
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
        if (variable_moves_store(assignment))
            strv_add(out, assignment);
        size_t size = strcspn(assignment, "=");
        const char *value = assignment + size + (assignment[size] == '=');
        if ((value[0] != '/' && !strstr(value, ":/")) || strstr(value, "://") || strlen(value) > LIMIT_NAMED_BYTES)
            continue;
        cleanup_free char *name = xmemdup(assignment, size);
        if (overriding &&
            (strv_getenv(overriding, name) || strv_contains(overriding, name) || !variable_passes(policy, name, value)))
            continue;
        if (find_variable(name) || (may_name_a_file(policy, name, !overriding) && others++ < LIMIT_NAMED_VARIABLES))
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

const char *named_variable(const struct view_draft *draft, const char *name)
{
    cleanup_free char *marked = xasprintf(VIEW_PASSED_MARK "%s", name);
    return strv_getenv(&draft->spec->request->variables, marked);
}

static char *alias_in_home(const struct view_draft *draft, const char *relative)
{
    return draft->home && relative ? path_join(draft->home, relative) : NULL;
}

static bool holds_certificates(const struct reach *file)
{
    static const char *const endings[] = {".pem", ".crt", ".cer", ".der", NULL};
    const char *ending = strrchr(path_name(file->path), '.');
    cleanup_buffer struct buffer text = {0};
    return S_ISREG(file->type) && ((ending && names_find(endings, ending) >= 0) ||
                                   (host_file_read(file->path, LIMIT_CERTIFICATE_BYTES, &text) == 0 &&
                                    strstr(buffer_string(&text), "CERTIFICATE-----")));
}

static void show_certificate_file(struct view_draft *draft, const char *path)
{
    cleanup_reach struct reach file = {0};
    if (draft_reach(draft, path, &file) && (draft_shows(draft, file.path) || holds_certificates(&file)))
        draft_show_reached(draft, path, (struct showing){REASON_NAMED});
}

/* Where the policy shows nothing of the caller's, such a variable must not stand in for a grant. */
static void show_only_certificates(struct view_draft *draft, const char *path)
{
    show_certificate_file(draft, path);
    cleanup_reach struct reach directory = {0};
    cleanup_strv struct strv names = {0};
    if (draft_reach(draft, path, &directory) && draft_is_undecided(draft, directory.path))
        (void)directory_names(AT_FDCWD, path, &names);
    strv_sort_unique(&names);
    for (size_t i = 0; i < MIN(names.count, (size_t)LIMIT_CERTIFICATES); i++) {
        cleanup_free char *file = path_join(path, names.items[i]);
        show_certificate_file(draft, file);
    }
}

static void show_path(struct view_draft *draft, const struct variable *variable, const char *path)
{
    cleanup_free char *alias = alias_in_home(draft, variable->alias);
    struct showing how = {REASON_NAMED, alias};
    switch (variable->meaning) {
    case NAMES_SETTINGS:
        if (draft->spec->policy->home == HOME_TOOLS)
            return;
        __attribute__((fallthrough));
    case NAMES_TOOL_HOME:
    case NAMES_CACHE:
        how.is_written = true;
        if (variable->meaning == NAMES_CACHE || (variable->alias && home_entry_is_cache(variable->alias)))
            how.reason = REASON_CACHE;
        __attribute__((fallthrough));
    case NAMES_CERTIFICATES:
    case NAMES_PATHS:
        if (draft->shows_tools)
            draft_show_reached(draft, path, how);
        else
            show_only_certificates(draft, path);
        break;
    case NAMES_PROGRAM:
        tools_show_program(draft, path);
        break;
    case NAMES_ENVIRONMENT:
        tools_show_environment(draft, path);
        break;
    case NAMES_FOR_OTHERS:
        break;
    }
}

static void show_list(struct view_draft *draft, const struct variable *variable)
{
    const char *value = named_variable(draft, variable->name);
    cleanup_free char *list = xstrdup_or_null(value);
    char *rest = list;
    for (size_t i = 0; rest && i < LIMIT_NAMED_PATHS; i++) {
        char *path = strsep(&rest, ":");
        /* As in a class path. */
        if (string_equal(path_name(path), "*"))
            path[path_parent_length(path)] = '\0';
        show_path(draft, variable, path);
    }
}

/* Nothing is known of it, so it shows one file at most, which is searched like a file of settings. */
static void show_plain_file(struct view_draft *draft, const char *path)
{
    cleanup_reach struct reach file = {0};
    if (!draft_reach(draft, path, &file) || !S_ISREG(file.type) ||
        (!draft_shows(draft, file.path) && draft_lies_in_project(draft, file.path)))
        return;
    cleanup_free char *relative = path_join(".config", path_name(file.path));
    cleanup_free char *alias = alias_in_home(draft, relative);
    draft_show_reached(draft, path, (struct showing){REASON_NAMED, alias});
}

/* A variable counts before what `go env -w` has written. */
static char *go_setting(const struct view_draft *draft, const char *written, const char *name)
{
    const char *value = named_variable(draft, name);
    if (value)
        return xmemdup(value, strcspn(value, ":"));
    for (const char *line = written; *line; line = strchrnul(line, '\n'), line += *line != '\0')
        if (string_starts_with(line, name) && line[strlen(name)] == '=')
            return xmemdup(line + strlen(name) + 1, strcspn(line + strlen(name) + 1, ":\r\n"));
    return NULL;
}

/* The rest of GOPATH holds projects. */
static void show_go_modules(struct view_draft *draft)
{
    const char *config = named_variable(draft, "XDG_CONFIG_HOME");
    cleanup_free char *file = config ? path_join(config, "go/env") : alias_in_home(draft, ".config/go/env");
    cleanup_buffer struct buffer written = {0};
    cleanup_reach struct reach reach = {0};
    if (draft_reach(draft, file, &reach) && !reach.is_steered && !draft_distrusts(draft, reach.path))
        (void)host_file_read(reach.path, LIMIT_SETTINGS_BYTES, &written);

    cleanup_free char *root = go_setting(draft, buffer_string(&written), "GOPATH") ?: alias_in_home(draft, "go");
    cleanup_free char *modules = go_setting(draft, buffer_string(&written), "GOMODCACHE");
    cleanup_free char *alias = alias_in_home(draft, "go/pkg/mod");
    if (modules)
        draft_show_reached(draft, modules, (struct showing){REASON_TOOL, alias, .is_written = true});
    /* Beside the modules, Go writes what it knows of the checksum database. */
    cleanup_free char *packages = root ? path_join(root, "pkg") : NULL;
    if (packages && directory_holds_any(packages, (const char *const[]){"mod", "sumdb", NULL}))
        draft_show_reached(draft, packages, (struct showing){REASON_TOOL, .is_written = true});
}

/* A project that was entered through a link is also at the path that the caller used. */
static void show_way_to_source(struct view_draft *draft)
{
    const char *entered = strv_getenv(&draft->spec->request->variables, "PWD");
    const char *source = draft->spec->staging->trees[0].path;
    if (!entered || path_is_within(entered, source) || backend_traits[draft->spec->request->backend].works_in_place)
        return;
    cleanup_reach struct reach reach = {0};
    if (draft_reach(draft, entered, &reach) &&
        (path_is_within(reach.path, source) || path_is_within(source, reach.path)))
        draft_show_links(draft, &reach.links);
}

void named_show(struct view_draft *draft)
{
    if (backend_traits[draft->spec->request->backend].uses_image)
        return;
    show_way_to_source(draft);

    /* Most runs have few of them. The table's order says which get the overlays outside the home. */
    bool is_set[ARRAY_SIZE(variables)] = {0};
    cleanup_strv struct strv others = {0};
    STRV_EACH (assignment, &draft->spec->request->variables) {
        if (!string_starts_with(assignment, VIEW_PASSED_MARK) || !strchr(assignment, '='))
            continue;
        const char *start = assignment + strlen(VIEW_PASSED_MARK);
        cleanup_free char *name = xmemdup(start, strcspn(start, "="));
        const struct variable *variable = find_variable(name);
        if (variable)
            is_set[variable - variables] = true;
        else
            strv_add(&others, strchr(start, '=') + 1);
    }
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        if (is_set[i] && (draft->shows_tools || variables[i].meaning == NAMES_CERTIFICATES))
            show_list(draft, &variables[i]);
    if (!draft->shows_tools)
        return;
    show_go_modules(draft);
    STRV_EACH (path, &others)
        show_plain_file(draft, path);
}
