#include "backends/confine/choice/programs.h"

#include <string.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

char *program_find(const char *name)
{
    const char *search = getenv("PATH");
    cleanup_free char *directories = xstrdup(search ? search : DEFAULT_PATH);
    char *rest = directories;
    for (const char *directory; (directory = strsep(&rest, ":"));) {
        /* A relative entry would name a different program in every working directory. */
        if (directory[0] != '/')
            continue;
        cleanup_free char *path = xasprintf("%s/%s", directory, name);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return TAKE_PTR(path);
    }
    return NULL;
}

char *container_engine_find(void)
{
    char *podman = program_find("podman");
    return podman ? podman : program_find("docker");
}
