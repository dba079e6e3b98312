#include "backends/stage/state.h"

#include "backends/layers/tree.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/record.h"
#include "protocol/base/text.h"

#define LIMIT_STATE_BYTES (16L * 1024 * 1024)

static void get_layers(struct record *record, struct strv *layers)
{
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++) {
        record_get_strv(record, &layers[i]);
        record->failed |= layers[i].count > LIMIT_TREE_LAYERS;
        STRV_EACH (name, &layers[i])
            record->failed |= name[0] == '.' || name[0] == '\0' || strchr(name, '/');
    }
}

static void put_layers(struct buffer *out, const struct strv *layers)
{
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++)
        record_put_strv(out, &layers[i]);
}

int state_read(int dir_fd, const char *name, struct state *out, struct error *err)
{
    cleanup_buffer struct buffer bytes = {0};
    int r = read_file_at(dir_fd, name, LIMIT_STATE_BYTES, &bytes);
    if (r < 0)
        return error_set(err, r, "cannot read the workspace's list of layers");

    struct record record = {.data = buffer_string(&bytes), .size = bytes.size};
    if (record_get_int(&record) > STORE_FORMAT) {
        error_raise(err, ERROR_UNAVAILABLE, "the workspace was written by a newer sandboxd");
        return error_hint(err, "upgrade sandboxd; the workspace is untouched");
    }
    out->shared = record_get_int(&record);
    out->git_dir = record_get_string(&record);
    out->git_index = record_get_string(&record);
    out->apply = record_get_string(&record);
    get_layers(&record, out->layers);
    for (int64_t left = record_get_range(&record, 0, LIMIT_CHECKPOINTS); left > 0; left--) {
        struct checkpoint *checkpoint = state_add_checkpoint(out);
        checkpoint->name = record_get_string(&record);
        checkpoint->created_at = record_get_int(&record);
        get_layers(&record, checkpoint->layers);
        record.failed |= !checkpoint->name;
    }
    if (record_end(&record) == 0 && out->layers[TREE_SOURCE].count > 0 &&
        (!out->git_dir || out->layers[TREE_GIT_DIR].count > 0))
        return 0;
    state_free(out);
    error_raise(err, ERROR_IO, "the workspace's list of layers is damaged");
    error_hint(err, "its files are still in the state directory; 'sbxctl discard' removes the workspace");
    return -EBADMSG;
}

int state_write(const struct state *state, int dir_fd, const char *name, bool durable, struct error *err)
{
    cleanup_buffer struct buffer bytes = {0};
    record_put_int(&bytes, STORE_FORMAT);
    record_put_int(&bytes, state->shared);
    record_put_string(&bytes, state->git_dir);
    record_put_string(&bytes, state->git_index);
    record_put_string(&bytes, state->apply);
    put_layers(&bytes, state->layers);
    record_put_int(&bytes, (int64_t)state->checkpoint_count);
    for (size_t i = 0; i < state->checkpoint_count; i++) {
        record_put_string(&bytes, state->checkpoints[i].name);
        record_put_int(&bytes, state->checkpoints[i].created_at);
        put_layers(&bytes, state->checkpoints[i].layers);
    }
    int r = file_replace(dir_fd, name, &bytes, durable);
    return r < 0 ? error_set(err, r, "cannot write the workspace's list of layers to the state directory") : 0;
}

struct checkpoint *state_find_checkpoint(const struct state *state, const char *name)
{
    for (size_t i = 0; i < state->checkpoint_count; i++)
        if (string_equal(state->checkpoints[i].name, name))
            return &state->checkpoints[i];
    return NULL;
}

struct checkpoint *state_add_checkpoint(struct state *state)
{
    state->checkpoints = xreallocarray(state->checkpoints, state->checkpoint_count + 1, sizeof(*state->checkpoints));
    state->checkpoints[state->checkpoint_count] = (struct checkpoint){0};
    return &state->checkpoints[state->checkpoint_count++];
}

void state_list_layers(const struct state *state, struct strv *names)
{
    for (size_t tree = 0; tree < TREE_ROLE_COUNT; tree++) {
        strv_extend(names, &state->layers[tree]);
        for (size_t i = 0; i < state->checkpoint_count; i++)
            strv_extend(names, &state->checkpoints[i].layers[tree]);
    }
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    free(checkpoint->name);
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++)
        strv_free(&checkpoint->layers[i]);
}

void state_free(struct state *state)
{
    for (size_t i = 0; i < state->checkpoint_count; i++)
        checkpoint_free(&state->checkpoints[i]);
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++)
        strv_free(&state->layers[i]);
    free(state->checkpoints);
    free(state->git_dir);
    free(state->git_index);
    free(state->apply);
    *state = (struct state){0};
}
