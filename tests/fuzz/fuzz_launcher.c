/* The binary messages between daemon, launcher and init. Whatever decodes must encode to the same message again. */
#include "protocol/wire/control.h"
#include "protocol/wire/plan.h"
#include "tests/fuzz/fuzz.h"

/* Random bytes are hardly ever a record, so the input is a recipe for one: each byte adds a field, or raw bytes. */
static void expand(const uint8_t *data, size_t size, struct buffer *out)
{
    for (size_t i = 0; i < size;) {
        uint8_t step = data[i++];
        size_t length = MIN((size_t)(step & 0x1f), size - i);
        if (step < 0xa0) {
            record_put_int(out, step % 8);
        } else if (step < 0xc0) {
            record_put_string(out, NULL);
        } else {
            (step < 0xe0 ? record_put_bytes : buffer_append)(out, data + i, length);
            i += length;
        }
    }
}

static struct record record_of(const struct buffer *bytes)
{
    return (struct record){.data = buffer_string(bytes), .size = bytes->size};
}

/* Each decodes `in`, and if that works encodes the result into `out`. */
typedef bool recoder(const struct buffer *in, struct buffer *out);

static bool recode_plan(const struct buffer *in, struct buffer *out)
{
    CLEANUP(plan_free) struct plan plan = {0};
    struct record record = record_of(in);
    if (plan_decode(&record, &plan, NULL) < 0)
        return false;
    plan_encode(&plan, out);
    return true;
}

static bool recode_staging(const struct buffer *in, struct buffer *out)
{
    CLEANUP(staging_free) struct staging staging = {0};
    if (staging_decode(in, &staging, NULL) < 0)
        return false;
    pass_staging(PASS_WRITE(out), &staging);
    return true;
}

static bool recode_credentials(const struct buffer *in, struct buffer *out)
{
    CLEANUP(credentials_free) struct credentials credentials = {0};
    struct record record = record_of(in);
    pass_credentials(PASS_READ(&record), &credentials);
    if (record_end(&record) < 0)
        return false;
    /* To setresuid(2), -1 means "stay root". */
    PROPERTY(credentials.uid != (uid_t)-1 && credentials.gid != (gid_t)-1);
    credentials_encode(&credentials, out);
    return true;
}

static bool recode_evidence(const struct buffer *in, struct buffer *out)
{
    CLEANUP(evidence_free) struct evidence evidence = {0};
    struct record record = record_of(in);
    pass_evidence(PASS_READ(&record), &evidence);
    if (record_end(&record) < 0)
        return false;
    pass_evidence(PASS_WRITE(out), &evidence);
    return true;
}

static bool recode_outcome(const struct buffer *in, struct buffer *out)
{
    struct outcome outcome = {0};
    struct record record = record_of(in);
    pass_outcome(PASS_READ(&record), &outcome);
    pass_outcome(PASS_WRITE(out), &outcome);
    return record_end(&record) == 0;
}

static bool recode_error(const struct buffer *in, struct buffer *out)
{
    struct error err = {0};
    struct record record = record_of(in);
    record_get_error(&record, &err);
    record_put_error(out, &err);
    return record_end(&record) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static recoder *const recoders[] = {recode_plan,     recode_staging, recode_credentials,
                                        recode_evidence, recode_outcome, recode_error};
    cleanup_buffer struct buffer message = {0};
    expand(data, size, &message);
    for (size_t i = 0; i < ARRAY_SIZE(recoders); i++) {
        cleanup_buffer struct buffer first = {0};
        cleanup_buffer struct buffer second = {0};
        if (recoders[i](&message, &first))
            PROPERTY(recoders[i](&first, &second) && buffers_equal(&first, &second));
    }
    return 0;
}
