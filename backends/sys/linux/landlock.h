/* Landlock rulesets. The constants are carried here, because distributions' headers lag behind their kernels. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LANDLOCK_ABI_REFER 2
#define LANDLOCK_ABI_TRUNCATE 3
#define LANDLOCK_ABI_SCOPES 6
#define LANDLOCK_ABI_UNIX_SOCKETS 9

#define LANDLOCK_FS_EXECUTE (1ULL << 0)
#define LANDLOCK_FS_WRITE_FILE (1ULL << 1)
#define LANDLOCK_FS_READ_FILE (1ULL << 2)
#define LANDLOCK_FS_READ_DIR (1ULL << 3)
#define LANDLOCK_FS_MAKE_BLOCK (1ULL << 11)
#define LANDLOCK_FS_REFER (1ULL << 13)        /* ABI 2 */
#define LANDLOCK_FS_TRUNCATE (1ULL << 14)     /* ABI 3 */
#define LANDLOCK_FS_IOCTL_DEV (1ULL << 15)    /* ABI 5 */
#define LANDLOCK_FS_RESOLVE_UNIX (1ULL << 16) /* ABI 9 */
#define LANDLOCK_TCP_BIND (1ULL << 0)         /* ABI 4 */
#define LANDLOCK_TCP_CONNECT (1ULL << 1)
#define LANDLOCK_SCOPED_ABSTRACT_SOCKETS (1ULL << 0) /* ABI 6 */
#define LANDLOCK_SCOPED_SIGNALS (1ULL << 1)

#define LANDLOCK_GRANT_READ (LANDLOCK_FS_EXECUTE | LANDLOCK_FS_READ_FILE | LANDLOCK_FS_READ_DIR)
#define LANDLOCK_GRANT_DEVICE \
    (LANDLOCK_FS_READ_FILE | LANDLOCK_FS_READ_DIR | LANDLOCK_FS_WRITE_FILE | LANDLOCK_FS_TRUNCATE | \
     LANDLOCK_FS_IOCTL_DEV)
/* Everything but making block devices, which is how landlock_is_active() tells. */
#define LANDLOCK_GRANT_WRITE (((LANDLOCK_FS_RESOLVE_UNIX << 1) - 1) & ~LANDLOCK_FS_MAKE_BLOCK)

/* 0 where there is no Landlock. */
int landlock_abi(void);
/* The descriptor of a new ruleset. It denies every file access that the kernel knows, plus `tcp` and `scopes` where the
 * kernel knows those. */
int landlock_open(uint64_t tcp, uint64_t scopes);
/* One that denies only `scopes`. Fails where the kernel has none. */
int landlock_open_scopes(uint64_t scopes);
/* Rights that the kernel does not know, or that do not apply to a file, are left out. */
int landlock_allow_fd(int ruleset, int fd, uint64_t rights);
int landlock_allow_path(int ruleset, const char *path, uint64_t rights);
/* Sets no-new-privs and restricts the calling thread. */
int landlock_enforce(int ruleset);

/* Whether a ruleset restricts this thread, which must have no capabilities. `directory` is any that it can write. */
bool landlock_is_active(const char *directory);
