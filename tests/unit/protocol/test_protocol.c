/* The codecs that every process shares: text, units, records and frames. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/record.h"
#include "protocol/base/text.h"
#include "protocol/base/units.h"
#include "protocol/frame.h"

static void utf8_refuses_overlong_forms_surrogates_and_values_past_unicode(void **state)
{
    (void)state;
    const char *valid[] = {"", "plain ascii, longer than a word", "\xc2\x80", "\xed\x9f\xbf", "\xf4\x8f\xbf\xbf"};
    const char *invalid[] = {"\x80",         "\xc1\xbf",         "\xe0\x9f\xbf",
                             "\xed\xa0\x80", "\xf4\x90\x80\x80", "12345678\xe2\x82"};
    for (size_t i = 0; i < ARRAY_SIZE(valid); i++)
        assert_true(utf8_is_valid(valid[i], strlen(valid[i])));
    for (size_t i = 0; i < ARRAY_SIZE(invalid); i++)
        assert_false(utf8_is_valid(invalid[i], strlen(invalid[i])));

    assert_int_equal(utf8_incomplete_tail("a\xf0\x9f\x98", 4), 3);
    assert_int_equal(utf8_incomplete_tail("\xf0\x9f\x98\x80", 4), 0);
    assert_int_equal(utf8_incomplete_tail("\xed\xa0", 2), 0);
}

static void base64_matches_the_vectors_of_rfc_4648(void **state)
{
    (void)state;
    const char *encodings[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t size = 0; size < ARRAY_SIZE(encodings); size++) {
        cleanup_buffer struct buffer encoded = {0};
        cleanup_buffer struct buffer decoded = {0};
        base64_encode(&encoded, "foobar", size);
        assert_string_equal(buffer_string(&encoded), encodings[size]);
        assert_int_equal(base64_decode(&decoded, encodings[size], strlen(encodings[size])), 0);
        assert_int_equal(decoded.size, size);
        assert_memory_equal(buffer_string(&decoded), "foobar", size);
    }

    const char *malformed[] = {"Z", "Zg=", "Z===", "Zg==Zg==", "Zm 9", "Zm9\n"};
    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++) {
        cleanup_buffer struct buffer decoded = {0};
        assert_int_equal(base64_decode(&decoded, malformed[i], strlen(malformed[i])), -EINVAL);
    }
}

static void escaping_leaves_nothing_that_a_terminal_acts_on(void **state)
{
    (void)state;
    cleanup_free char *escaped = text_escaped("\xc5\xbc\x1b[2J\r\n\x7f\xc2\x9b\xff\xe2\x80\xaf");
    assert_string_equal(escaped, "\xc5\xbc\\x1b[2J\\r\\n\\x7f\\u009b\\xff\xe2\x80\xaf");
    const char override[] = {(char)0xe2, (char)0x80, (char)0xae, 0};
    cleanup_free char *reversed = text_escaped(override);
    assert_string_equal(reversed, "\\u202e");
}

static void durations_and_sizes_read_as_people_type_them(void **state)
{
    (void)state;
    const struct {
        int (*parse)(const char *, int64_t *);
        const char *text;
        int64_t value;
    } cases[] = {
        {duration_parse_ms, "30", 30000},
        {duration_parse_ms, "1.1s", 1100},
        {duration_parse_ms, "1m30s", 90000},
        {duration_parse_ms, "0.1ms", 1},
        {duration_parse_ms, "0", 0},
        {duration_parse_ms, "", -EINVAL},
        {duration_parse_ms, "-1s", -EINVAL},
        {duration_parse_ms, "1,5s", -EINVAL},
        {duration_parse_ms, "1 2", -EINVAL},
        {duration_parse_ms, "999999999999d", -ERANGE},
        {size_parse_bytes, "1.5 GiB", 3L << 29},
        {size_parse_bytes, "64k", 65536},
        {size_parse_bytes, "1M1K", -EINVAL},
        {size_parse_bytes, "1X", -EINVAL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        int64_t value = 0;
        int r = cases[i].parse(cases[i].text, &value);
        assert_int_equal(r < 0 ? r : value, cases[i].value);
    }
}

static void a_record_cut_anywhere_fails(void **state)
{
    (void)state;
    cleanup_buffer struct buffer encoded = {0};
    record_put_int(&encoded, -5);
    record_put_string(&encoded, NULL);
    record_put_strv(&encoded, &(struct strv){(char *[]){"one", "", NULL}, 2});

    for (size_t size = 0; size <= encoded.size; size++) {
        struct record record = {.data = encoded.data, .size = size};
        int64_t number = record_get_int(&record);
        cleanup_free char *nothing = record_get_string(&record);
        cleanup_strv struct strv list = {0};
        record_get_strv(&record, &list);
        assert_null(nothing);
        assert_int_equal(record_end(&record), size == encoded.size ? 0 : -EBADMSG);
        assert_true(size < encoded.size || (number == -5 && list.count == 2 && string_equal(list.items[0], "one")));
    }
}

static void lines_are_the_same_however_the_stream_is_cut(void **state)
{
    (void)state;
    const char stream[] = "one\n\n12345678\n123456789 is too long\nlast\nunfinished";
    for (size_t step = 1; step < sizeof(stream); step++) {
        CLEANUP(frame_reader_free) struct frame_reader reader = {.limit = 8};
        cleanup_buffer struct buffer seen = {0};
        for (size_t at = 0; at < strlen(stream); at += step) {
            size_t size = MIN(step, strlen(stream) - at);
            memcpy(frame_reserve(&reader, size), stream + at, size);
            frame_commit(&reader, size);
            const char *line = NULL;
            for (enum frame_status status; (status = frame_next(&reader, &line, &size)) != FRAME_NEED_MORE;)
                buffer_printf(&seen, "[%.*s]", status == FRAME_LINE ? (int)size : 1, status == FRAME_LINE ? line : "!");
        }
        assert_string_equal(buffer_string(&seen), "[one][][12345678][!][last][!]");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utf8_refuses_overlong_forms_surrogates_and_values_past_unicode),
        cmocka_unit_test(base64_matches_the_vectors_of_rfc_4648),
        cmocka_unit_test(escaping_leaves_nothing_that_a_terminal_acts_on),
        cmocka_unit_test(durations_and_sizes_read_as_people_type_them),
        cmocka_unit_test(a_record_cut_anywhere_fails),
        cmocka_unit_test(lines_are_the_same_however_the_stream_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
