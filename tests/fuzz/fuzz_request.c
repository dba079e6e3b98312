/* What a client sends: frames, JSON, the envelope, typed fields and the policy. */
#include "protocol/fields.h"
#include "protocol/frame.h"
#include "protocol/policy/json/policy_json.h"
#include "protocol/rpc.h"
#include "tests/fuzz/fuzz.h"

#define LINE_LIMIT 1024

/* Lists the frames that `data` gives when it arrives in pieces of `step` bytes. */
static void list_frames(const uint8_t *data, size_t size, size_t step, struct buffer *out)
{
    struct frame_reader reader = {.limit = LINE_LIMIT};
    for (size_t offset = 0; offset < size; offset += step) {
        size_t piece = MIN(step, size - offset);
        memcpy(frame_reserve(&reader, piece), data + offset, piece);
        frame_commit(&reader, piece);

        const char *line = NULL;
        size_t length = 0;
        for (enum frame_status status; (status = frame_next(&reader, &line, &length)) != FRAME_NEED_MORE;) {
            buffer_append_byte(out, (char)status);
            if (status == FRAME_LINE) {
                PROPERTY(length <= LINE_LIMIT && !memchr(line, '\n', length));
                buffer_append(out, line, length);
            }
        }
    }
    frame_reader_free(&reader);
}

static void check_policy(struct json_object *request)
{
    CLEANUP(policy_free) struct policy first = {0};
    CLEANUP(policy_free) struct policy second = {0};
    struct error err;
    if (policy_resolve(request, NULL, &first, &err) < 0)
        return;
    cleanup_json struct json_object *full = policy_to_json(&first);
    PROPERTY(policy_resolve(full, NULL, &second, &err) == 0);
    PROPERTY(string_equal(first.hash, second.hash));
}

static void check_fields(struct json_object *params)
{
    static const char *const choices[] = {"keep", "apply", NULL};
    cleanup_strv struct strv argv = {0};
    cleanup_strv struct strv env = {0};
    cleanup_buffer struct buffer input = {0};
    cleanup_free char *source = NULL;
    struct json_object *policy = NULL;
    const char *name = NULL;
    int64_t timeout = 1;
    int choice = 0;
    bool stream = false;
    struct error err;
    int r = FIELDS_DECODE(params, "params", &err, FIELD_STRV("argv", &argv), FIELD_ENV("env", &env),
                          FIELD_BYTES("stdin", &input), FIELD_PATH("source", &source), FIELD_ANY("policy", &policy),
                          FIELD_STRING("name", &name), FIELD_INT("timeout_ms", &timeout, 1, 1000),
                          FIELD_CHOICE("on_exit", &choice, choices), FIELD_BOOL("stream", &stream));
    if (r < 0)
        return;
    PROPERTY(timeout >= 1 && timeout <= 1000);
    STRV_EACH (variable, &env)
        PROPERTY(variable[0] != '=' && strchr(variable, '='));
    if (policy)
        check_policy(policy);
}

/* Whatever was wrong with a request, the answer is one line that a strict client can read. */
static void check_refusal(struct json_object *id, const struct error *refusal)
{
    cleanup_json struct json_object *error = rpc_error_new(refusal, NULL);
    cleanup_json struct json_object *parsed = NULL;
    cleanup_buffer struct buffer reply = {0};
    rpc_write_reply(&reply, id, "error", error);
    PROPERTY(!memchr(reply.data, '\n', reply.size));
    PROPERTY(json_parse_reply(reply.data, reply.size, &parsed, NULL) == 0);
}

static void check_message(const char *text, size_t size)
{
    cleanup_json struct json_object *message = NULL;
    struct error err;
    if (json_parse(text, size, &message, &err) < 0) {
        check_refusal(NULL, &err);
        return;
    }
    PROPERTY(utf8_is_valid(text, size));

    cleanup_json struct json_object *again = NULL;
    cleanup_buffer struct buffer written = {0};
    json_write(&written, message);
    PROPERTY(json_parse(written.data, written.size, &again, &err) == 0);
    PROPERTY(json_object_equal(message, again));

    struct rpc_request request = {0};
    if (rpc_request_decode(message, &request, &err) < 0)
        check_refusal(request.id, &err);
    else
        check_fields(request.params);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_buffer struct buffer at_once = {0};
    cleanup_buffer struct buffer in_pieces = {0};
    list_frames(data, size, size, &at_once);
    list_frames(data, size, size % 61 + 1, &in_pieces);
    PROPERTY(buffers_equal(&at_once, &in_pieces));

    check_message((const char *)data, size);
    return 0;
}
