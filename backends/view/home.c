/* The home that a command sees: a private directory, which borrows the real one's dot-entries, or with
 * HOME_TOOLS those on a list. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/sys/listing.h"
#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* For a caller with no home, or with one where the sandbox needs something else. */
#define STAND_IN_HOME "/home/sandbox"

/* clang-format off */
/* All that HOME_TOOLS borrows by name. */
static const char *const toolchains[] = {
    /* Version managers and compilers. */
    ".nvm", ".fnm", ".volta", ".nodenv", ".asdf", ".tool-versions", ".pyenv", ".rbenv", ".rvm", ".rubies", ".goenv",
    ".jenv", ".jdks", ".sdkman", ".rustup", ".ghcup", ".opam", ".juliaup", ".dotnet", ".bun", ".deno", ".nix-profile",
    ".config/nvm", ".config/mise", ".local/share/mise", ".local/state/mise", ".local/share/fnm",
    ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx", ".local/pipx", ".local/bin", ".local/lib",
    ".cargo/bin", ".cargo/env",
    /* What package managers have installed or downloaded. */
    ".cargo/registry", ".cargo/git", ".m2/repository", ".m2/wrapper", ".gradle/caches", ".gradle/wrapper",
    ".gradle/jdks", ".ivy2/cache", ".sbt/boot", ".npm/_cacache", ".npm-global", ".yarn/berry", ".pnpm-store",
    ".local/share/pnpm", ".gem/ruby", ".local/share/gem/ruby", ".conda/envs", ".conda/pkgs", ".nuget/packages",
    ".cabal/packages", ".cabal/store", ".stack/programs", ".pub-cache/hosted", ".julia/packages", ".julia/artifacts",
    ".hex/packages", ".mix/archives", ".ccache", ".cache/pip", ".cache/uv", ".cache/pypoetry", ".cache/go-build",
    ".cache/yarn", ".cache/pnpm", ".cache/node", ".cache/node-gyp", ".cache/deno", ".cache/ccache", ".cache/sccache",
    ".cache/composer", ".cache/coursier", ".cache/ms-playwright",
    /* Their settings. Those that are credential stores get copies in any case. */
    ".cargo/config", ".cargo/config.toml", ".m2/toolchains.xml", ".config/pip", ".pip/pip.conf", ".config/uv",
    ".config/go/env", ".condarc", ".gemrc", ".bunfig.toml",
    /* What git reads beside its configuration. */
    ".config/git/ignore", ".config/git/attributes", NULL,
};
/* clang-format on */

bool home_entry_is_cache(const char *name)
{
    return names_find((const char *const[]){".cache", ".npm", ".ccache", NULL}, name) >= 0;
}

static bool can_be_home(const struct view_draft *draft, const char *path)
{
    static const char *const taken[] = {"/tmp",      "/var/tmp", "/run", "/usr/bin",
                                        "/usr/sbin", "/usr/lib", "/etc", "/opt"};
    static const char *const kernel[] = {"/proc", "/sys", "/dev/pts"};
    for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
        if (path_is_within(taken[i], path))
            return false;
    for (size_t i = 0; i < ARRAY_SIZE(kernel); i++)
        if (path_is_within(path, kernel[i]) || path_is_within(kernel[i], path))
            return false;
    return !path_is_within_any(path, &draft->spec->request->daemon_paths);
}

void home_add_private(struct view_draft *draft)
{
    const struct view_spec *spec = draft->spec;
    draft->shows_tools = spec->policy->home != HOME_EMPTY && !backend_traits[spec->request->backend].uses_image;
    cleanup_free char *home = spec->home && spec->home[0] == '/' ? draft_follow(draft, spec->home) : NULL;
    if (home && home[1] && S_ISDIR(host_path_type(home)))
        draft->home = TAKE_PTR(home);
    bool has_listing = draft->home && directory_names(AT_FDCWD, draft->home, &draft->names) == 0;
    strv_sort_unique(&draft->names);
    if (!draft->home || !can_be_home(draft, draft->home)) {
        draft_add(draft, STAND_IN_HOME, VIEW_PRIVATE, REASON_EMPTY_HOME, 0);
        return;
    }
    /* A grant of the home itself lies on top, and leaves nothing to borrow. */
    draft->borrows_home = has_listing && draft->shows_tools && !strv_contains(&draft->granted, draft->home) &&
                          !path_is_within_any(draft->home, &draft->forbidden);
    draft_add(draft, draft->home, VIEW_PRIVATE, draft->borrows_home ? REASON_HOME : REASON_EMPTY_HOME, S_IFDIR);
}

static void borrow_dot_entries(struct view_draft *draft)
{
    STRV_EACH (name, &draft->names) {
        if (name[0] != '.')
            continue;
        cleanup_free char *path = xasprintf("%s/%s", draft->home, name);
        const struct view_entry *entry = view_find(draft->view, path);
        bool is_granted = entry->access == VIEW_READ || entry->access == VIEW_WRITE;
        if (is_granted ? view_find_under(draft->view, entry)->access != VIEW_ABSENT : entry->reason == REASON_HOME)
            draft_add(draft, path, VIEW_BORROWED, home_entry_is_cache(name) ? REASON_CACHE : REASON_SETTINGS, 0);
    }
}

/* `root` is the home, or where a variable has moved the directory `prefix` of it. */
static void borrow_toolchains(struct view_draft *draft, const char *root, const char *prefix)
{
    for (const char *const *name = toolchains; root && *name; name++) {
        cleanup_free char *first = xmemdup(*name, strcspn(*name, "/"));
        if (prefix[0] ? !string_starts_with(*name, prefix) : !paths_contain(&draft->names, first))
            continue;
        cleanup_free char *path = xasprintf("%s/%s", root, *name + strlen(prefix));
        cleanup_free char *alias = xasprintf("%s/%s", draft->home, *name);
        enum view_reason reason = home_entry_is_cache(first) ? REASON_CACHE : REASON_TOOL;
        draft_show_reached(draft, path, (struct showing){reason, alias, .is_written = true});
    }
}

void home_borrow_entries(struct view_draft *draft)
{
    if (!draft->borrows_home)
        return;
    if (draft->spec->policy->home == HOME_OVERLAY) {
        borrow_dot_entries(draft);
        return;
    }
    borrow_toolchains(draft, draft->home, "");
    borrow_toolchains(draft, named_variable(draft, "XDG_CACHE_HOME"), ".cache/");
    borrow_toolchains(draft, named_variable(draft, "XDG_CONFIG_HOME"), ".config/");
    borrow_toolchains(draft, named_variable(draft, "XDG_DATA_HOME"), ".local/share/");
}

static bool borrows_beneath(const struct view *view, const char *directory)
{
    VIEW_EACH_BENEATH (entry, view, directory)
        if (entry->access == VIEW_BORROWED || (entry->content && entry->reason != REASON_SSH))
            return true;
    return false;
}

/* `names` are those in `directory`, which is the home or lies on the way to something borrowed. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the deepest tool */
static void mark_absent(struct view_draft *draft, const char *directory, const struct strv *names)
{
    STRV_EACH (name, names) {
        if (name[0] == '.' && names == &draft->names && draft->spec->policy->home == HOME_OVERLAY)
            continue;
        cleanup_free char *path = xasprintf("%s/%s", directory, name);
        const struct view_entry *entry = view_find(draft->view, path);
        if (entry->access == VIEW_BORROWED || (entry->content && entry->access == VIEW_HIDDEN))
            continue;
        cleanup_strv struct strv inner = {0};
        if (borrows_beneath(draft->view, path) && directory_names(AT_FDCWD, path, &inner) == 0) {
            strv_sort_unique(&inner);
            mark_absent(draft, path, &inner);
        } else {
            draft_add(draft, path, VIEW_ABSENT, REASON_NOT_SHOWN, 0);
        }
    }
}

void home_mark_absent(struct view_draft *draft)
{
    if (draft->borrows_home)
        mark_absent(draft, draft->home, &draft->names);
}
