/* What the command's variables name: a variable that is passed in should not name a file that is missing. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/sys/listing.h"
#include "backends/view/draft.h"
#include "backends/view/known_variables.h"
#include "backends/view/search_rules.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_NAMED_PATHS 64   /* of one variable's list */
#define LIMIT_CERTIFICATES 512 /* entries of a directory of them */
#define LIMIT_CERTIFICATE_BYTES (4L * 1024 * 1024)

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
    cleanup_free bool *is_set = xcalloc(known_variable_count, sizeof(*is_set));
    cleanup_strv struct strv others = {0};
    STRV_EACH (assignment, &draft->spec->request->variables) {
        if (!string_starts_with(assignment, VIEW_PASSED_MARK) || !strchr(assignment, '='))
            continue;
        const char *start = assignment + strlen(VIEW_PASSED_MARK);
        cleanup_free char *name = xmemdup(start, strcspn(start, "="));
        const struct variable *variable = known_variable_find(name);
        if (variable)
            is_set[variable - known_variables] = true;
        else
            strv_add(&others, strchr(start, '=') + 1);
    }
    for (size_t i = 0; i < known_variable_count; i++)
        if (is_set[i] && (draft->shows_tools || known_variables[i].meaning == NAMES_CERTIFICATES))
            show_list(draft, &known_variables[i]);
    if (!draft->shows_tools)
        return;
    show_go_modules(draft);
    STRV_EACH (path, &others)
        show_plain_file(draft, path);
}
