#include "protocol/wire/vouchers.h"

#include <fcntl.h>
#include <sha2.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

static char *voucher_path(const char *state_dir, const struct credentials *credentials)
{
    cleanup_buffer struct buffer encoded = {0};
    credentials_encode(credentials, &encoded);
    char hash[SHA256_DIGEST_STRING_LENGTH];
    SHA256Data((const uint8_t *)encoded.data, encoded.size, hash);
    return xasprintf("%s/" VOUCHER_DIRECTORY "/%u-%s", state_dir, credentials->uid, hash);
}

bool voucher_exists(const char *state_dir, const struct credentials *credentials)
{
    cleanup_free char *path = voucher_path(state_dir, credentials);
    return access(path, F_OK) == 0;
}

int voucher_issue(const char *state_dir, const struct credentials *credentials, struct error *err)
{
    if (voucher_exists(state_dir, credentials))
        return 0;
    cleanup_free char *path = voucher_path(state_dir, credentials);
    cleanup_free char *directory = xasprintf("%s/" VOUCHER_DIRECTORY, state_dir);
    cleanup_fd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int r = fd < 0 ? -errno : sync_path(directory);
    return r < 0 ? error_set(err, r, "cannot make %s", path) : 0;
}
