/* The part of every view that comes from the system: its directories, and the secrets in them. It seldom changes, so it
 * is looked up again only when it is old, or when /etc itself has changed. */

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "backends/sys/listing.h"
#include "backends/view/draft.h"
#include "backends/view/system_directories.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define LIMIT_ETC_DEPTH 6
#define SNAPSHOT_LIFETIME_MS 60000

/* clang-format off */
/* What a root caller, or a member of a privileged group, could read in the system directories. */
static const char *const system_secrets[] = {
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd", "/etc/sudoers",
    "/etc/sudoers.d", "/etc/krb5.keytab", "/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/letsencrypt", "/etc/wireguard",
    "/etc/NetworkManager/system-connections", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/credstore",
    "/etc/credstore.encrypted", "/etc/kubernetes", "/etc/rancher", "/etc/mysql/debian.cnf", NULL,
};
/* clang-format on */

struct snapshot {
    int64_t expires_ms;
    struct timespec etc_changed;
    struct view directories;
    struct view links;
    struct strv secrets;
};

bool caller_can_open(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && access(path, S_ISDIR(status.st_mode) ? X_OK : R_OK) == 0;
}

/* What not everybody may read. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by LIMIT_ETC_DEPTH */
static void find_private_files(const char *directory, int depth, struct strv *out)
{
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, directory, &names);
    STRV_EACH (name, &names) {
        cleanup_free char *path = xasprintf("%s/%s", directory, name);
        struct stat status;
        if (lstat(path, &status) < 0 || S_ISLNK(status.st_mode))
            continue;
        if (S_ISDIR(status.st_mode) ? !(status.st_mode & S_IXOTH) : !(status.st_mode & S_IROTH) && status.st_size > 0)
            strv_add(out, path);
        else if (S_ISDIR(status.st_mode) && depth < LIMIT_ETC_DEPTH)
            find_private_files(path, depth + 1, out);
    }
}

static void snapshot_take(struct snapshot *snapshot, bool lists_all_secrets)
{
    view_free(&snapshot->directories);
    view_free(&snapshot->links);
    strv_free(&snapshot->secrets);

    struct view_draft draft = {.view = &snapshot->directories};
    for (const char *const *path = system_directories; *path; path++) {
        cleanup_free char *resolved = draft_follow(&draft, *path);
        if (resolved && resolved[1] && !view_find(draft.view, resolved))
            draft_add(&draft, resolved, VIEW_SYSTEM, REASON_SYSTEM, S_IFDIR);
    }
    snapshot->links = draft.links;

    for (const char *const *path = system_secrets; *path; path++)
        if (lists_all_secrets || caller_can_open(*path))
            strv_add(&snapshot->secrets, *path);
    if (lists_all_secrets)
        find_private_files("/etc", 0, &snapshot->secrets);
}

void system_add(struct view_draft *draft)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct snapshot snapshots[2];

    /* A root caller owns the system's files even without capabilities. */
    bool lists_all_secrets = geteuid() == 0 || draft->spec->lists_missing;
    struct snapshot *snapshot = &snapshots[lists_all_secrets];
    struct stat etc = {0};
    (void)stat("/etc", &etc);

    HOLD(&lock);
    if (monotonic_ms() >= snapshot->expires_ms || etc.st_mtim.tv_sec != snapshot->etc_changed.tv_sec ||
        etc.st_mtim.tv_nsec != snapshot->etc_changed.tv_nsec) {
        snapshot_take(snapshot, lists_all_secrets);
        snapshot->etc_changed = etc.st_mtim;
        snapshot->expires_ms = monotonic_ms() + SNAPSHOT_LIFETIME_MS;
    }
    if (!backend_traits[draft->spec->request->backend].uses_image) {
        VIEW_EACH (entry, &snapshot->directories)
            view_add(draft->view, entry);
        VIEW_EACH (link, &snapshot->links)
            view_add(&draft->links, link);
    }
    strv_extend(&draft->system_secrets, &snapshot->secrets);
}
