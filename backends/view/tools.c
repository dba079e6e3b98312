/* The tools on PATH, each with its own installation and never with the projects beside it. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/sys/listing.h"
#include "backends/view/draft.h"
#include "backends/view/search_rules.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_TOOL_DIRECTORIES 256 /* of PATH; those after them are not shown */
#define LIMIT_TOOL_LINKS 256       /* that are followed from one of those */
#define LIMIT_FILES_ELSEWHERE 64   /* of one directory outside the home, where each takes a mount */
#define ENVIRONMENT_MARK "pyvenv.cfg"

/* clang-format off */
/* Every PATH has them, and they need no look. */
static const char *const system_programs[] = {
    "/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", NULL,
};
static const char *const program_directories[] = {"bin", "sbin", "shims", "condabin", NULL};
/* What an installation has beside its programs. */
static const char *const installation_parts[] = {
    "bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "etc", "conf", "man", "pkg", "platform",
    "jre", "plugins", "versions", ENVIRONMENT_MARK, NULL,
};
/* Installations with a layout of their own, which are shown whole: conda, Go, a JDK, Flutter. */
static const char *const installation_marks[] = {"conda-meta", "pkg/tool", "jmods", "packages/flutter", NULL};
/* With those, they tell a toolchain outside the home from any other directory that has a "bin". */
static const char *const toolchain_marks[] = {
    ENVIRONMENT_MARK, "bin/python3", "bin/node", "bin/ruby", "bin/java", "bin/rustc", "shims", NULL,
};
/* clang-format on */

static bool is_listed(const char *name, const char *const *list)
{
    return names_find(list, name) >= 0;
}

static char *parent_of(const char *path)
{
    return xmemdup(path, path_parent_length(path));
}

static bool is_at_home(const struct view_draft *draft, const char *path)
{
    return draft->home && path_is_within(path, draft->home);
}

static bool is_environment(const char *directory)
{
    return directory_holds_any(directory, (const char *const[]){ENVIRONMENT_MARK, NULL});
}

static bool is_package_bin(const char *directory)
{
    cleanup_free char *parent = parent_of(directory);
    return string_equal(path_name(directory), ".bin") && string_equal(path_name(parent), "node_modules");
}

static void show_part(struct view_draft *draft, const char *path)
{
    mode_t type = draft_is_undecided(draft, path) ? host_path_type(path) : 0;
    if (S_ISLNK(type))
        draft_show_links(draft, &(struct strv){(char *[]){(char *)path, NULL}, 1});
    else if (type != 0)
        draft_show(draft, path, type, (struct showing){REASON_TOOL});
}

/* Whether `path` lies in the directory that holds the source, where other projects are to be expected. */
static bool is_among_projects(const struct view_draft *draft, const char *path)
{
    cleanup_free char *projects = parent_of(draft->spec->staging->trees[0].path);
    return path_is_within(path, projects) && !is_at_home(draft, path) == !is_at_home(draft, projects) &&
           !(draft->home && path_is_within(draft->home, projects));
}

/* Its "share" and "etc" are everybody's. */
static bool is_common_prefix(const struct view_draft *draft, const char *prefix)
{
    return path_parent_length(prefix) == 0 ||
           (is_at_home(draft, prefix) && string_equal(prefix + strlen(draft->home), "/.local"));
}

/* `prefix` holds a directory of programs, or with `is_on_path` is one. It may as well be a project, or a directory of
 * projects, so it is shown only in part. */
static void show_installation(struct view_draft *draft, const char *prefix, bool is_on_path)
{
    if (!draft_is_undecided(draft, prefix) || is_common_prefix(draft, prefix))
        return;
    bool holds_source = path_is_within(draft->spec->staging->trees[0].path, prefix);
    if (!holds_source && directory_holds_any(prefix, installation_marks)) {
        show_part(draft, prefix);
        return;
    }
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, prefix, &names);
    strv_sort_unique(&names);
    bool shows_parts = !holds_source && !directory_is_project(prefix);
    bool shows_files = shows_parts && is_at_home(draft, prefix) && !is_among_projects(draft, prefix);
    size_t files_left = is_at_home(draft, prefix) ? names.count : LIMIT_FILES_ELSEWHERE;
    STRV_EACH (name, &names) {
        cleanup_free char *path = xasprintf("%s/%s", prefix, name);
        bool is_shown = false;
        if (is_listed(name, installation_parts)) {
            is_shown = shows_parts && !directory_holds_any(path, (const char *const[]){".git", NULL});
        } else if (name[0] != '.' && files_left > 0 && (shows_files || is_on_path) && !S_ISDIR(host_path_type(path))) {
            is_shown = shows_files || access(path, X_OK) == 0;
            files_left -= is_shown;
        }
        if (is_shown)
            show_part(draft, path);
    }
}

/* `directory` is resolved, and holds programs. */
static void show_tool(struct view_draft *draft, const char *directory)
{
    cleanup_free char *parent = parent_of(directory);
    if (is_package_bin(directory)) {
        show_part(draft, parent);
    } else if (is_listed(path_name(directory), program_directories)) {
        show_installation(draft, parent, false);
        show_part(draft, directory);
    } else {
        show_installation(draft, directory, true);
    }
}

static void show_program(struct view_draft *draft, const struct reach *program)
{
    if (!S_ISREG(program->type) || access(program->path, X_OK) < 0)
        return;
    cleanup_free char *holder = parent_of(program->path);
    if (draft_is_undecided(draft, program->path) && is_listed(path_name(holder), program_directories))
        show_tool(draft, holder);
    if (draft_show(draft, program->path, program->type, (struct showing){REASON_TOOL}))
        draft_show_links(draft, &program->links);
}

/* A source's own environment says where its interpreter is, so only an installed Python counts. The caller's may also
 * be based on one that conda has put into a project. */
static void show_python(struct view_draft *draft, const char *directory, const char *name, bool is_hostile)
{
    cleanup_free char *path = path_join(directory, name);
    cleanup_reach struct reach python = {0};
    if (!draft_reach(draft, path, &python))
        return;
    cleanup_free char *holder = parent_of(python.path);
    cleanup_free char *prefix = parent_of(holder);
    const char *program = path_name(python.path);
    if (!string_equal(path_name(holder), "bin") ||
        !(string_starts_with(program, "python") || string_starts_with(program, "pypy")))
        return;
    if (draft_shows(draft, python.path) || (!draft_lies_in_project(draft, holder) && !is_environment(prefix)) ||
        (!is_hostile && directory_holds_any(prefix, installation_marks)))
        show_program(draft, &python);
}

static void show_base_interpreter(struct view_draft *draft, const char *environment)
{
    cleanup_free char *file = path_join(environment, ENVIRONMENT_MARK);
    cleanup_buffer struct buffer text = {0};
    if (host_file_read(file, LIMIT_SETTINGS_BYTES, &text) < 0)
        return;
    bool is_hostile = draft_distrusts(draft, environment);
    show_python(draft, environment, "bin/python", is_hostile);
    /* One that was made with --copies has no link. */
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\r\n");
        if (!string_starts_with(line, "home = "))
            continue;
        show_python(draft, line + strlen("home = "), "python3", is_hostile);
        show_python(draft, line + strlen("home = "), "python", is_hostile);
        break;
    }
}

void tools_show_program(struct view_draft *draft, const char *path)
{
    cleanup_reach struct reach program = {0};
    if (!draft_reach(draft, path, &program) || program.is_steered)
        return;
    bool is_new = draft_is_undecided(draft, program.path);
    show_program(draft, &program);
    cleanup_free char *holder = parent_of(program.path);
    cleanup_free char *prefix = parent_of(holder);
    if (is_new)
        show_base_interpreter(draft, prefix);
}

void tools_show_environment(struct view_draft *draft, const char *path)
{
    cleanup_reach struct reach reach = {0};
    if (!draft_reach(draft, path, &reach) || !is_environment(reach.path))
        return;
    cleanup_free char *programs = path_join(reach.path, "bin");
    /* A source's link may not lead to another project's. */
    if (reach.is_steered && !draft_shows(draft, reach.path) && draft_lies_in_project(draft, programs))
        return;
    show_tool(draft, programs);
    draft_show_links(draft, &reach.links);
    show_base_interpreter(draft, reach.path);
}

static int note_link(void *names, const struct listed_entry *entry)
{
    if (entry->type == DT_LNK || entry->type == DT_UNKNOWN)
        strv_add(names, entry->name);
    return ((struct strv *)names)->count < LIMIT_TOOL_LINKS ? 0 : -E2BIG;
}

/* Such as tools/bin/node, which leads to tools/node-20/bin/node. */
static void show_linked_programs(struct view_draft *draft, const char *directory)
{
    cleanup_strv struct strv names = {0};
    cleanup_fd int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        (void)directory_each(fd, note_link, &names);
    strv_sort_unique(&names);
    STRV_EACH (name, &names) {
        cleanup_free char *link = xasprintf("%s/%s", directory, name);
        tools_show_program(draft, link);
    }
}

/* Outside the home, PATH has much that is no toolchain, such as another system's programs under WSL. */
static bool is_wanted(const struct view_draft *draft, const struct reach *directory, const char *prefix)
{
    if (is_package_bin(directory->path) || is_environment(prefix))
        return !directory->is_steered || !draft_lies_in_project(draft, directory->path);
    if (directory->is_steered)
        return false;
    return is_at_home(draft, directory->path) || directory->links.count > 0 ||
           (is_listed(path_name(directory->path), program_directories) &&
            (directory_holds_any(prefix, toolchain_marks) || directory_holds_any(prefix, installation_marks)));
}

static void show_path_entry(struct view_draft *draft, const char *given)
{
    if (is_listed(given, system_programs))
        return;
    cleanup_reach struct reach directory = {0};
    if (!draft_reach(draft, given, &directory) || !S_ISDIR(directory.type))
        return;
    cleanup_free char *prefix = parent_of(directory.path);
    if (draft_is_undecided(draft, directory.path)) {
        if (!is_wanted(draft, &directory, prefix))
            return;
        show_tool(draft, directory.path);
        if (!directory.is_steered && !is_package_bin(directory.path))
            show_linked_programs(draft, directory.path);
    } else if (!draft_shows(draft, directory.path)) {
        return;
    }
    draft_show_links(draft, &directory.links);
    show_base_interpreter(draft, prefix);
}

void tools_show(struct view_draft *draft)
{
    if (!draft->shows_tools)
        return;
    cleanup_free char *search_path = xstrdup(strv_getenv(&draft->spec->request->variables, "PATH") ?: "");
    char *rest = search_path;
    for (size_t i = 0; rest && i < LIMIT_TOOL_DIRECTORIES; i++)
        show_path_entry(draft, strsep(&rest, ":"));

    /* These are run by their paths. */
    for (const char *const *name = (const char *const[]){".venv", "venv", NULL}; *name; name++) {
        cleanup_free char *path = path_join(draft->spec->staging->trees[0].path, *name);
        tools_show_environment(draft, path);
    }
}
