#include <fcntl.h>
#include <stdio.h>

#include "backends/layers/layer.h"
#include "protocol/base/alloc.h"
#include "tests/unit/policy/unit.h"

/* More than an index holds before its changes go into amendments. */
#define PATHS 700

struct scratch {
    char *path;
    struct layer_dirs dirs;
};

static struct scratch scratch_new(void)
{
    char *path = xasprintf("%s/sandboxd-layer-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_non_null(mkdtemp(path));
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (struct scratch){path, {fd, fd}};
}

static void scratch_free(struct scratch *scratch)
{
    (void)layer_remove(scratch->dirs, "l");
    fd_close(&scratch->dirs.files_fd);
    assert_int_equal(rmdir(scratch->path), 0);
    free(scratch->path);
}

static void reopen(const struct scratch *scratch, struct layer **layer)
{
    layer_release(layer);
    assert_int_equal(layer_open(scratch->dirs, "l", layer, NULL), 0);
}

/* `stamps` has the stamp of each path, or 0 where the layer should have no entry. */
static void assert_holds(const struct layer *layer, const uint64_t *stamps)
{
    struct layer_pass pass = layer_pass_from(layer, "");
    for (int i = 0; i < PATHS; i++) {
        cleanup_free char *path = xasprintf("%04d", i);
        const struct entry *entry = layer_find(layer, path);
        assert_int_equal(entry ? entry->stamp : 0, stamps[i]);
        if (entry)
            assert_ptr_equal(layer_pass_next(&pass), entry);
    }
    assert_null(layer_pass_next(&pass));
}

TEST(amending_folding_and_reopening_agree_with_an_array)
{
    CLEANUP(scratch_free) struct scratch scratch = scratch_new();
    cleanup_layer struct layer *layer = NULL;
    reopen(&scratch, &layer);
    uint64_t stamps[PATHS] = {0};
    unsigned short seed[3] = {1, 2, 3};
    int rounds_with_amendments = 0;

    for (uint64_t round = 1; round <= 200; round++) {
        cleanup_index_draft struct index_draft draft = {0};
        for (int i = 0; i < PATHS; i++) {
            if (nrand48(seed) % 25 != 0)
                continue;
            cleanup_free char *path = xasprintf("%04d", i);
            stamps[i] = nrand48(seed) % 4 ? round : 0;
            index_draft_add(
                &draft, path,
                &(struct entry){.staged.mode = S_IFREG, .stamp = stamps[i], .flags = stamps[i] ? 0 : ENTRY_REMOVED});
        }
        layer_amend(layer, &draft);
        rounds_with_amendments += layer->recent != NULL;
        if (round % 31 == 0)
            layer_fold(layer);
        if (round % 3 == 0) {
            assert_int_equal(layer_write(layer, false, NULL), 0);
            reopen(&scratch, &layer);
        }
        assert_holds(layer, stamps);
    }
    assert_true(rounds_with_amendments > 50);
}

TEST(an_index_that_is_cut_short_anywhere_reads_as_damaged_and_empty)
{
    CLEANUP(scratch_free) struct scratch scratch = scratch_new();
    cleanup_layer struct layer *layer = NULL;
    reopen(&scratch, &layer);
    layer_amend_one(layer, "file", &(struct entry){.staged.mode = S_IFREG, .stamp = 1});
    assert_int_equal(layer_write(layer, false, NULL), 0);
    reopen(&scratch, &layer);
    assert_non_null(layer_find(layer, "file"));

    cleanup_fd int fd = openat(scratch.dirs.records_fd, "l.index", O_WRONLY | O_CLOEXEC);
    for (off_t size = lseek(fd, 0, SEEK_END); size-- > 0;) {
        assert_int_equal(ftruncate(fd, size), 0);
        reopen(&scratch, &layer);
        assert_true(layer->damaged);
        assert_null(layer_find(layer, "file"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(amending_folding_and_reopening_agree_with_an_array),
        cmocka_unit_test(an_index_that_is_cut_short_anywhere_reads_as_damaged_and_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
