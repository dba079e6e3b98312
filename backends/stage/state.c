#include "backends/stage/state.h"

#include "backends/layers/tree.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/pass.h"
#include "protocol/base/text.h"

#define LIMIT_STATE_BYTES (16L * 1024 * 1024)

static void pass_layers(struct pass pass, struct strv *layers)
{
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++) {
        pass_strv(pass, &layers[i]);
        if (!pass.in)
            continue;
        pass.in->failed |= layers[i].count > LIMIT_TREE_LAYERS;
        STRV_EACH (name, &layers[i])
            pass.in->failed |= name[0] == '.' || name[0] == '\0' || strchr(name, '/');
    }
}

static void pass_checkpoint(struct pass pass, void *item)
{
    struct checkpoint *checkpoint = item;
    pass_string(pass, &checkpoint->name);
    PASS_INT(pass, &checkpoint->created_at);
    pass_layers(pass, checkpoint->layers);
    if (pass.in)
        pass.in->failed |= !checkpoint->name;
}

static void pass_state(struct pass pass, struct state *state)
{
    PASS_INT(pass, &state->shared);
    pass_string(pass, &state->git_dir);
    pass_string(pass, &state->git_index);
    pass_string(pass, &state->apply);
    pass_layers(pass, state->layers);
    PASS_ARRAY(pass, &state->checkpoints, &state->checkpoint_count, LIMIT_CHECKPOINTS, pass_checkpoint);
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
    pass_state(PASS_READ(&record), out);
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
    pass_state(PASS_WRITE(&bytes), (struct state *)state);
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
    pass_checkpoint(PASS_FREE, checkpoint);
}

void state_free(struct state *state)
{
    pass_state(PASS_FREE, state);
    *state = (struct state){0};
}
