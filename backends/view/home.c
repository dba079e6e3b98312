/* The home that a command sees: a private directory, which borrows the real one's dot-entries and the trees of the
 * tools on PATH. */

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
#define LIMIT_TOOL_DIRECTORIES 256 /* of PATH; those after them are not shown */
#define LIMIT_TOOL_LINKS 256       /* that are followed from one of those */

/* Tools fail when they cannot write these, and lose nothing when they start empty. */
static const char *const caches[] = {".cache", ".npm", ".ccache", NULL};
static const char *const git_identity_files[] = {".gitconfig", ".config/git/config", NULL};

/* clang-format off */
static const char *const program_directories[] = {"bin", "sbin", "shims", "condabin", NULL};
/* What an installation has beside its programs. */
static const char *const installation_parts[] = {
    "bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "etc", "conf", "man", "pkg", "platform",
    "jre", "plugins", "versions", "pyvenv.cfg", NULL,
};
static const char *const project_marks[] = {
    ".git", ".hg", ".svn", "package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "Gemfile", "pom.xml",
    "Makefile", "CMakeLists.txt", "meson.build", NULL,
};
/* Installations with a layout of their own, which are shown whole: conda, Go, a JDK, Flutter. */
static const char *const installation_marks[] = {"conda-meta", "pkg/tool", "jmods", "packages/flutter", NULL};
/* clang-format on */

static bool is_listed(const char *name, const char *const *list)
{
    return names_find(list, name) >= 0;
}

static char *parent_of(const char *path)
{
    return xmemdup(path, path_parent_length(path));
}

static bool holds_any(const char *directory, const char *const *names)
{
    for (; *names; names++) {
        cleanup_free char *path = xasprintf("%s/%s", directory, *names);
        if (host_path_type(path) != 0)
            return true;
    }
    return false;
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
    draft->borrows_home =
        has_listing && spec->policy->home == HOME_OVERLAY && !backend_traits[spec->request->backend].uses_image &&
        !strv_contains(&draft->granted, draft->home) && !path_is_within_any(draft->home, &draft->forbidden);
    draft_add(draft, draft->home, VIEW_PRIVATE, draft->borrows_home ? REASON_HOME : REASON_EMPTY_HOME, S_IFDIR);
}

/* Whether `path` lies in the home, and no rule has spoken of it yet. */
static bool is_undecided(const struct view_draft *draft, const char *path)
{
    const struct view_entry *entry = view_find(draft->view, path);
    return entry && entry->reason == REASON_HOME && !string_equal(entry->path, path);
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
            draft_add(draft, path, VIEW_BORROWED, is_listed(name, caches) ? REASON_CACHE : REASON_SETTINGS, 0);
    }
}

static void borrow_tool_part(struct view_draft *draft, const char *path)
{
    mode_t type = is_undecided(draft, path) ? host_path_type(path) : 0;
    if (S_ISDIR(type) || S_ISREG(type) || S_ISLNK(type))
        draft_add(draft, path, VIEW_BORROWED, REASON_TOOL, type);
}

static bool names_any(const struct strv *names, const char *const *wanted)
{
    STRV_EACH (name, names)
        if (is_listed(name, wanted))
            return true;
    return false;
}

/* Whether `path` lies in the directory that holds the source, where other projects are to be expected. */
static bool is_among_projects(const struct view_draft *draft, const char *path)
{
    cleanup_free char *projects = parent_of(draft->spec->staging->trees[0].path);
    return path_is_within(path, projects) && !path_is_within(draft->home, projects);
}

/* `prefix` holds a directory of programs, or with `is_on_path` is one. It may as well be a project, or a directory of
 * projects, so it is shown only in part. */
static void borrow_installation(struct view_draft *draft, const char *prefix, bool is_on_path)
{
    if (!is_undecided(draft, prefix))
        return;
    bool holds_source = path_is_within(draft->spec->staging->trees[0].path, prefix);
    if (!holds_source && holds_any(prefix, installation_marks)) {
        borrow_tool_part(draft, prefix);
        return;
    }
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, prefix, &names);
    strv_sort_unique(&names);
    bool shows_parts = !holds_source && !names_any(&names, project_marks);
    bool shows_files = shows_parts && !is_among_projects(draft, prefix);
    STRV_EACH (name, &names) {
        cleanup_free char *path = xasprintf("%s/%s", prefix, name);
        bool is_shown = false;
        if (is_listed(name, installation_parts))
            is_shown = shows_parts && !holds_any(path, (const char *const[]){".git", NULL});
        else if (name[0] != '.' && (shows_files || is_on_path) && !S_ISDIR(host_path_type(path)))
            is_shown = shows_files || access(path, X_OK) == 0;
        if (is_shown)
            borrow_tool_part(draft, path);
    }
}

/* `directory` is resolved, and holds programs. */
static void borrow_tool(struct view_draft *draft, const char *directory)
{
    cleanup_free char *parent = parent_of(directory);
    if (string_equal(path_name(directory), ".bin") && string_equal(path_name(parent), "node_modules")) {
        borrow_tool_part(draft, parent);
    } else if (is_listed(path_name(directory), program_directories)) {
        borrow_installation(draft, parent, false);
        borrow_tool_part(draft, directory);
    } else {
        borrow_installation(draft, directory, true);
    }
}

/* Returns `path` resolved, if that is a place in the home that no rule has spoken of. Borrows the links on the way. */
static char *follow_into_home(struct view_draft *draft, const char *path)
{
    cleanup_strv struct strv links = {0};
    cleanup_free char *resolved = NULL;
    if (host_path_resolve(draft->home, path, NULL, &links, &resolved) < 0 || !path_is_within(resolved, draft->home) ||
        host_path_type(resolved) == 0)
        return NULL;
    STRV_EACH (link, &links)
        borrow_tool_part(draft, link);
    return is_undecided(draft, resolved) ? TAKE_PTR(resolved) : NULL;
}

static int note_link(void *names, const struct listed_entry *entry)
{
    if (entry->type == DT_LNK || entry->type == DT_UNKNOWN)
        strv_add(names, entry->name);
    return ((struct strv *)names)->count < LIMIT_TOOL_LINKS ? 0 : -E2BIG;
}

/* Such as tools/bin/node, which leads to tools/node-20/bin/node. */
static void borrow_linked_programs(struct view_draft *draft, const char *directory)
{
    cleanup_free char *prefix = parent_of(directory);
    if (!is_listed(path_name(directory), program_directories) || !is_undecided(draft, prefix))
        return;
    cleanup_strv struct strv names = {0};
    cleanup_fd int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        (void)directory_each(fd, note_link, &names);
    STRV_EACH (name, &names) {
        cleanup_free char *link = xasprintf("%s/%s", directory, name);
        cleanup_free char *program = follow_into_home(draft, link);
        if (!program || !path_is_within(program, prefix) || !S_ISREG(host_path_type(program)))
            continue;
        cleanup_free char *holder = parent_of(program);
        if (is_listed(path_name(holder), program_directories))
            borrow_tool(draft, holder);
        borrow_tool_part(draft, program);
    }
}

static void borrow_tools(struct view_draft *draft)
{
    cleanup_free char *search_path = xstrdup(strv_getenv(&draft->spec->request->variables, "PATH") ?: "");
    char *rest = search_path;
    for (size_t i = 0; rest && i < LIMIT_TOOL_DIRECTORIES; i++) {
        const char *given = strsep(&rest, ":");
        const char *home = path_is_within(given, draft->home) ? draft->home : draft->spec->home;
        if (!path_is_within(given, home))
            continue;
        cleanup_free char *directory = follow_into_home(draft, given);
        if (!directory || !S_ISDIR(host_path_type(directory)))
            continue;
        borrow_tool(draft, directory);
        borrow_linked_programs(draft, directory);
    }
}

static bool borrows_beneath(const struct view *view, const char *directory)
{
    VIEW_EACH_BENEATH (entry, view, directory)
        if (entry->access == VIEW_BORROWED)
            return true;
    return false;
}

/* `names` are those in `directory`, which is the home or lies on the way to something borrowed. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the deepest tool */
static void mark_absent(struct view_draft *draft, const char *directory, const struct strv *names)
{
    STRV_EACH (name, names) {
        if (name[0] == '.' && names == &draft->names)
            continue;
        cleanup_free char *path = xasprintf("%s/%s", directory, name);
        if (view_find(draft->view, path)->access == VIEW_BORROWED)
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

/* Dotfile managers make these links into a directory that is not shown, and a commit needs an identity. */
static void add_git_identity(struct view_draft *draft)
{
    for (const char *const *name = git_identity_files; *name; name++) {
        cleanup_free char *path = xasprintf("%s/%s", draft->home, *name);
        cleanup_free char *resolved = access(path, F_OK) == 0 ? draft_follow(draft, path) : NULL;
        if (!resolved || !resolved[1])
            continue;
        strv_add(&draft->identity, resolved);
        const struct view_entry *entry = view_find(draft->view, resolved);
        bool is_missing = !entry || entry->access == VIEW_PRIVATE || entry->access == VIEW_ABSENT;
        if (draft->borrows_home && is_missing && S_ISREG(host_path_type(resolved)))
            draft_add(draft, resolved, VIEW_READ, REASON_GIT_IDENTITY, S_IFREG);
    }
}

void home_borrow_entries(struct view_draft *draft)
{
    if (draft->borrows_home) {
        borrow_dot_entries(draft);
        borrow_tools(draft);
        mark_absent(draft, draft->home, &draft->names);
    }
    if (draft->home)
        add_git_identity(draft);
}
