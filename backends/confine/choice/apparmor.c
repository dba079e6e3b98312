#include "backends/confine/choice/apparmor.h"

#include <fcntl.h>
#include <sha2.h>
#include <string.h>
#include <unistd.h>

#include "backends/sys/process.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define PROFILES "/etc/apparmor.d"
#define PACKAGED_PROFILE PROFILES "/sandboxd"
#define LIMIT_PROFILE_BYTES 65536
#define PLAIN_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/._-+~ "

/* A second profile for the same path would conflict with that one, and then neither attaches. */
static bool packaged_profile_names(const char *launcher)
{
    cleanup_buffer struct buffer text = {0};
    cleanup_free char *quoted = xasprintf("\"%s\"", launcher);
    return read_file_at(AT_FDCWD, PACKAGED_PROFILE, LIMIT_PROFILE_BYTES, &text) >= 0 &&
           strstr(buffer_string(&text), quoted);
}

/* Each build gets a profile and a file of its own. A byte that the shell or the parser might take for syntax becomes
 * the wildcard for one byte. */
static char *command_that_adds_profile(const char *launcher)
{
    char digest[SHA256_DIGEST_STRING_LENGTH];
    SHA256Data((const uint8_t *)launcher, strlen(launcher), digest);
    cleanup_free char *name = xasprintf("sandboxd-%.8s", digest);
    cleanup_free char *pattern = xstrdup(launcher);
    for (char *at = pattern; *(at += strspn(at, PLAIN_BYTES)); at++)
        *at = '?';
    return xasprintf("echo 'abi <abi/4.0>, profile %s \"%s\" flags=(unconfined) { userns, }' | "
                     "sudo tee " PROFILES "/%s | sudo apparmor_parser -r",
                     name, pattern, name);
}

void apparmor_advise(struct error *finding)
{
    cleanup_free char *launcher = program_path();
    if (!launcher)
        return;
    cleanup_free char *load = packaged_profile_names(launcher) ? xstrdup("sudo apparmor_parser -r " PACKAGED_PROFILE)
                                                               : command_that_adds_profile(launcher);
    cleanup_free char *line = xasprintf("%s && %skill %d", load, geteuid() == 0 ? "sudo " : "", getppid());
    /* Half a command is worse than the general advice. */
    if (strlen(line) < sizeof(finding->hint))
        error_hint(finding, "%s", line);
}
