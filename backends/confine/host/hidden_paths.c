#include "backends/confine/host/hidden_paths.h"

#include "backends/confine/layout.h"
#include "protocol/base/text.h"

bool paths_contain(const struct strv *directories, const char *path)
{
    STRV_EACH (directory, directories)
        if (path_is_within(path, directory))
            return true;
    return false;
}

bool paths_lie_within(const struct strv *paths, const char *directory)
{
    STRV_EACH (path, paths)
        if (path_is_within(path, directory))
            return true;
    return false;
}

void paths_add_resolved(struct strv *paths, const char *path)
{
    char *real = realpath(path, NULL);
    if (real)
        strv_take(paths, real);
}

void hidden_paths_collect(const struct plan *plan, struct strv *out)
{
    if (plan->home) {
        cleanup_strv struct strv stores = {0};
        cleanup_strv struct strv asked = {0};
        layout_find_home_secrets(plan->home, &stores);
        STRV_EACH (path, &plan->read)
            paths_add_resolved(&asked, path);
        STRV_EACH (path, &plan->write)
            paths_add_resolved(&asked, path);
        /* A policy that names a credential store, or something in it, means it. */
        STRV_EACH (store, &stores)
            if (!paths_lie_within(&asked, store))
                strv_add(out, store);
    }
    STRV_EACH (path, &plan->hide)
        paths_add_resolved(out, path);
    STRV_EACH (path, &plan->secret)
        paths_add_resolved(out, path);
    if (geteuid() == 0)
        layout_find_system_secrets(out);
    strv_sort_unique(out);
}
