/* The reader and the writer of git's index. The input is an index without its signature and checksum. */
#include "backends/git/index.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char checksum[SHA1_ID_BYTES];
    cleanup_buffer struct buffer bytes = {0};
    buffer_append_string(&bytes, "DIRC");
    buffer_append(&bytes, data, size);
    buffer_append(&bytes, checksum, sizeof(checksum));

    cleanup_index_file struct index_file index = {0};
    if (index_parse(&bytes, 0, NULL, &index) < 0)
        return 0;
    cleanup_buffer struct buffer written = {0};
    cleanup_index_file struct index_file again = {0};
    index_write(&index, &written);
    PROPERTY(index_parse(&written, index.id_size, NULL, &again) == 0 && again.count == index.count);
    for (size_t i = 0; i < index.count; i++)
        PROPERTY(index_entry_same(&index.items[i], &again.items[i]) &&
                 strcmp(index.items[i].path, again.items[i].path) == 0);
    return 0;
}
