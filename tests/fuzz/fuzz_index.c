/* The editor of a git index's assume-unchanged marks. The input is an index without its signature and checksum. */
#include "backends/git/index_marks.h"
#include "tests/fuzz/fuzz.h"

static bool mark(void *context, const char *path, bool is_marked)
{
    (void)is_marked;
    *(size_t *)context += strlen(path);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Git skips a checksum of zeros. */
    static const char no_checksum[20];
    cleanup_buffer struct buffer index = {0};
    buffer_append_string(&index, "DIRC");
    buffer_append(&index, data, size);
    buffer_append(&index, no_checksum, sizeof(no_checksum));

    size_t index_size = index.size;
    size_t first_paths = 0;
    size_t second_paths = 0;
    if (git_marks_edit(&index, mark, &first_paths) < 0)
        return 0;
    PROPERTY(index.size == index_size);
    PROPERTY(git_marks_edit(&index, mark, &second_paths) == 0 && first_paths == second_paths);
    return 0;
}
