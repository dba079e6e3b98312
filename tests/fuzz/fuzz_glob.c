/* Globs. The input is a path, then one pattern a line. */
#include "protocol/policy/glob.h"
#include "tests/fuzz/fuzz.h"

static bool is_normalised(const char *path)
{
    cleanup_free char *framed = xasprintf("/%s/", path);
    return !strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../");
}

/* A walk asks about one entry at a time and skips what no pattern reaches. It must agree with asking outright. */
static bool walk_finds(const struct glob_list *list, char *path, bool is_directory)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool selected = glob_list_select(list, path, true) >= 0;
        bool worth_entering = glob_list_reaches_beneath(list, path);
        *slash = '/';
        if (selected || !worth_entering)
            return selected;
    }
    return glob_list_select(list, path, is_directory) >= 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_free char *text = xmemdup(data, size);
    cleanup_strv struct strv patterns = {0};
    char *rest = text;
    char *path = strsep(&rest, "\n");
    while (rest)
        strv_add(&patterns, strsep(&rest, "\n"));

    cleanup_glob_list struct glob_list *list = NULL;
    struct error err;
    if (glob_list_new(&patterns, &list, &err) < 0 || !is_normalised(path))
        return 0;
    PROPERTY(glob_list_matches(list, path, false) == walk_finds(list, path, false));
    PROPERTY(glob_list_matches(list, path, true) == walk_finds(list, path, true));
    return 0;
}
