#include "backends/git/attributes.h"

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

#define LIMIT_ATTRIBUTES_BYTES (1024L * 1024)
#define BLANKS " \t\r"

static bool line_converts(char *line, const char *path)
{
    char *rest = NULL;
    const char *pattern = strtok_r(line, BLANKS, &rest);
    bool converts = false;
    for (const char *word; pattern && (word = strtok_r(NULL, BLANKS, &rest));)
        converts |= string_starts_with(word, "filter=") || string_starts_with(word, "working-tree-encoding=") ||
                    string_equal(word, "ident");
    if (!converts || pattern[0] == '#')
        return false;
    cleanup_strv struct strv patterns = {0};
    cleanup_glob_list struct glob_list *globs = NULL;
    strv_add(&patterns, pattern);
    return glob_list_new(&patterns, &globs, &(struct error){0}) == 0 && glob_list_matches(globs, path, false);
}

bool git_attributes_convert(const struct git_files *work_tree, const char *path)
{
    for (const char *beneath = path; beneath; beneath = path_after_first(beneath)) {
        cleanup_free char *file = xasprintf("%.*s.gitattributes", (int)(beneath - path), path);
        cleanup_buffer struct buffer text = {0};
        (void)git_files_read(work_tree, file, LIMIT_ATTRIBUTES_BYTES, &text);
        for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
            if (line_converts(line, beneath))
                return true;
    }
    return false;
}
