/* Runs in init, as the caller. */
#include "backends/confine/host/in_place.h"

#include <fcntl.h>
#include <limits.h>

#include "backends/git/paths.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

char *in_place_tree_path(const struct sandbox *sandbox, const struct staged_tree *tree)
{
    return tree->kind == STAGED_DIRECT ? xstrdup(tree->path) : xasprintf("%s/%s", sandbox->plan.store, tree->upper);
}

static int check_tree(const struct plan *plan, const struct staged_tree *tree, struct error *err)
{
    if (tree->kind == STAGED_OVERLAY || !plan->store)
        return error_raise(err, ERROR_UNAVAILABLE, "backend %s cannot mount a layer", backend_names[plan->backend]);
    for (size_t i = 0; tree->kind == STAGED_DIRECT && i < tree->masks.count; i++) {
        if (tree->masks.items[i].mode == MASK_READONLY)
            continue;
        error_format_kind(err, ERROR_UNAVAILABLE, "backend %s cannot mask %s in mode direct",
                          backend_names[plan->backend], tree->masks.items[i].path);
        return error_hint(err, "use --mode copy, or list the file under \"unmask\" in the policy");
    }
    return 0;
}

/* The .git file of a linked worktree names the real git directory, which only a mount could replace. */
static void redirect_git(struct sandbox *sandbox, const struct staged_tree *git)
{
    cleanup_fd int root = open(sandbox->staging.trees[0].path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int link = root < 0 ? -1 : open_beneath(root, ".git", O_RDONLY, 0);
    cleanup_buffer struct buffer text = {0};
    if (link < 0 || read_all(link, PATH_MAX, &text) < 0 || !string_starts_with(buffer_string(&text), GIT_LINK_PREFIX))
        return;
    buffer_truncate(&text, strcspn(text.data, "\r\n"));
    const char *named = text.data + strlen(GIT_LINK_PREFIX);
    cleanup_free char *absolute =
        named[0] == '/' ? xstrdup(named) : xasprintf("%s/%s", sandbox->staging.trees[0].path, named);
    cleanup_free char *real = realpath(absolute, NULL);
    if (!real || !path_is_within(real, git->path))
        return;

    cleanup_free char *staged = in_place_tree_path(sandbox, git);
    cleanup_free char *git_dir = xasprintf("%s%s", staged, real + strlen(git->path));
    strv_setenv(&sandbox->plan.env, "GIT_DIR", git_dir);
    strv_setenv(&sandbox->plan.env, "GIT_WORK_TREE", sandbox->paths.source);
    strv_add(&sandbox->ready.warnings, "GIT_DIR names the staged git directory, in nested repositories too");
}

int in_place_locate(struct sandbox *sandbox, struct error *err)
{
    const struct staging *staging = &sandbox->staging;
    for (size_t i = 0; i < staging->tree_count; i++) {
        int r = check_tree(&sandbox->plan, &staging->trees[i], err);
        if (r < 0)
            return r;
    }
    free(sandbox->paths.source);
    sandbox->paths.source = in_place_tree_path(sandbox, &staging->trees[0]);
    free(sandbox->paths.tmp);
    sandbox->paths.tmp = xasprintf("%s/%s", sandbox->plan.store, staging->tmp);
    if (staging->tree_count > 1 && staging->trees[1].kind == STAGED_DIRECTORY)
        redirect_git(sandbox, &staging->trees[1]);
    return 0;
}
