#include "client/sbxctl/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"

#define OPEN_DIRECTORIES 16
#define ADLER_MODULUS 65521

/* An object's id is the SHA-1 of its text, so the two change together. */
#define TREE_ID "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
#define COMMIT_ID "9d8c0695a5a25c310061b236ae22d91c5504386a"
static const char tree_text[] = "tree 0\0";
static const char commit_text[] = "commit 107\0"
                                  "tree " TREE_ID "\nauthor sbxctl <> 0 +0000\ncommitter sbxctl <> 0 +0000\n\ndoctor\n";

static int write_file(const char *root, const char *name, const char *data, size_t size)
{
    cleanup_free char *path = path_join(root, name);
    make_directories(path, path_parent_length(path), 0700, NULL);
    cleanup_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : write_all(fd, data, size);
}

/* A loose object is a zlib stream. One block that is stored as it is, under 256 bytes, needs no compressor. */
static int write_object(const char *root, const char *id, const char *text, uint8_t size)
{
    uint32_t low = 1;
    uint32_t high = 0;
    for (size_t i = 0; i < size; i++) {
        low = (low + (uint8_t)text[i]) % ADLER_MODULUS;
        high = (high + low) % ADLER_MODULUS;
    }
    const uint8_t header[] = {0x78, 0x01, 0x01, size, 0x00, (uint8_t)~size, 0xff};
    const uint8_t checksum[] = {high >> 8, high & 0xff, low >> 8, low & 0xff};
    cleanup_buffer struct buffer stream = {0};
    buffer_append(&stream, header, sizeof(header));
    buffer_append(&stream, text, size);
    buffer_append(&stream, checksum, sizeof(checksum));

    cleanup_free char *path = xasprintf(".git/objects/%.2s/%s", id, id + 2);
    return write_file(root, path, stream.data, stream.size);
}

static int write_repository(const char *root)
{
    static const char *const files[][2] = {
        {".git/HEAD", "ref: refs/heads/main\n"},
        {".git/config", "[core]\n\trepositoryformatversion = 0\n\tbare = false\n"},
        {".git/refs/heads/main", COMMIT_ID "\n"},
    };
    int r = write_object(root, TREE_ID, tree_text, sizeof(tree_text) - 1);
    if (r == 0)
        r = write_object(root, COMMIT_ID, commit_text, sizeof(commit_text) - 1);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(files); i++)
        r = write_file(root, files[i][0], files[i][1], strlen(files[i][1]));
    return r;
}

static const char *scratch_parent(void)
{
    const char *parent = getenv("TMPDIR");
    return parent && parent[0] == '/' ? parent : "/tmp";
}

static _Noreturn void fail_to_make(struct cli *cli, int code)
{
    error_set(&cli->err, code, "cannot make a scratch directory in %s", scratch_parent());
    error_hint(&cli->err, "set TMPDIR to a directory that you can write");
    cli_fail(cli);
}

char *scratch_make(struct cli *cli)
{
    char *path = xasprintf("%s/sbxctl-%s-XXXXXX", scratch_parent(), cli->verb->name);
    if (!mkdtemp(path))
        fail_to_make(cli, -errno);
    return path;
}

char *scratch_source_make(struct cli *cli)
{
    char *path = scratch_make(cli);
    int r = write_repository(path);
    if (r == 0)
        return path;
    scratch_remove(path);
    fail_to_make(cli, r);
}

static int replace_link(const char *path)
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof(target));
    return size < 0 || unlink(path) < 0 ? -errno : write_file("", path, target, (size_t)size);
}

static int make_entry_plain(const char *path, const struct stat *status, int type, struct FTW *position)
{
    if (type == FTW_SL)
        return replace_link(path);
    if (type == FTW_NS || chmod(path, status->st_mode | (type == FTW_F ? S_IRUSR : S_IRWXU)) < 0)
        return -errno;
    return type == FTW_DNR && position->level > 0 ? scratch_make_plain(path) : 0;
}

int scratch_make_plain(const char *path)
{
    return nftw(path, make_entry_plain, OPEN_DIRECTORIES, FTW_PHYS);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status;
    (void)type;
    (void)position;
    remove(path);
    return 0;
}

void scratch_remove(char *path)
{
    nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    free(path);
}
