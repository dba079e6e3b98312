/* Backend container: podman or docker, run as the caller, starts the policy's image over the workspace's masked copy.
 * An inner init (inner.h) is the container's first process, so the container ends, and is removed, with the run.
 *
 * This file turns a plan into an engine's arguments. The command's arguments and environment are not among them: they
 * reach the inner init over its socket, so the engine neither stores nor logs them. */

#include "backends/confine/choice/programs.h"
#include "backends/confine/container/kit.h"
#include "backends/confine/inner/outer.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define REMOVE_TIMEOUT_MS 60000
#define ENGINE_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The engine mounts these by itself, from files and memory that belong to the container. */
static const char *const engine_mounts[] = {"/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/run/.containerenv",
                                            "/run/secrets"};

/* Nothing of the command's environment, which could point the engine at a configuration that the command wrote. */
static void describe_environment(struct tool *tool, const struct plan *plan)
{
    strv_setenv(&tool->env, "PATH", ENGINE_PATH);
    strv_setenv(&tool->env, "HOME", plan->home);
    cleanup_free char *runtime = xasprintf("/run/user/%u", getuid());
    if (getuid() != 0 && access(runtime, W_OK) == 0)
        strv_setenv(&tool->env, "XDG_RUNTIME_DIR", runtime);
}

/* Files that the command makes must be the caller's. Rootless docker shows the caller as root. */
static void add_user(struct tool *tool, bool podman)
{
    cleanup_free char *user = xasprintf("--user=%u:%u", getuid(), getgid());
    cleanup_free char *rootless = xasprintf("unix:///run/user/%u/docker.sock", getuid());
    bool rootless_docker = !podman && access(rootless + strlen("unix://"), W_OK) == 0;
    if (rootless_docker)
        strv_setenv(&tool->env, "DOCKER_HOST", rootless);
    strv_add(&tool->argv, rootless_docker ? "--user=0:0" : user);
    if (podman && getuid() != 0)
        strv_add(&tool->argv, "--userns=keep-id");
}

static void add_isolation(struct strv *argv, const struct plan *plan, bool podman)
{
    ADD_ARGUMENTS(argv, "--rm", "--pull=never", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges",
                  "--ipc=private", "--log-driver=none", "--no-healthcheck", "--init=false", "--workdir=/");
    /* SELinux would keep the container from the workspace, which must not be relabelled. */
    strv_add(argv, "--security-opt=label=disable");
    strv_add(argv, plan->network == NETWORK_HOST ? "--network=host" : "--network=none");
    if (podman)
        ADD_ARGUMENTS(argv, "--pid=private", "--http-proxy=false", "--env-host=false", "--image-volume=ignore",
                      "--systemd=false");
}

/* The option's value is a line of CSV. */
static void append_field(struct buffer *out, const char *key, const char *value)
{
    buffer_printf(out, ",\"%s=", key);
    for (; *value; value++)
        buffer_append(out, *value == '"' ? "\"\"" : value, *value == '"' ? 2 : 1);
    buffer_append_byte(out, '"');
}

/* An engine makes no links, and refuses two mounts in one place, where the later is meant to win. */
static void add_mounts(struct strv *argv, const struct mounts *mounts)
{
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        if (mount->kind == MOUNT_SYMLINK || mount->is_covered)
            continue;
        /* An engine also has to let the node through its device cgroup. A colon would end the option's path. */
        if (mount->kind == MOUNT_DEVICE_NODE && !strchr(mount->source, ':')) {
            strv_take(argv, xasprintf("--device=%s:%s:rw", mount->source, mount->target));
            continue;
        }
        if (mount->kind == MOUNT_TMPFS) {
            strv_take(argv, xasprintf("--tmpfs=%s:mode=1777", mount->target));
            continue;
        }
        cleanup_buffer struct buffer option = {0};
        buffer_append_string(&option, "--mount=type=bind");
        append_field(&option, "source", mount->source);
        append_field(&option, "target", mount->target);
        buffer_append_string(&option, mount->kind == MOUNT_READ ? ",readonly" : "");
        strv_take(argv, buffer_take(&option));
    }
}

static void remove_container(const struct tool *engine)
{
    struct tool removal = {.name = engine->name, .env = engine->env};
    ADD_ARGUMENTS(&removal.argv, engine->argv.items[0], "rm", "--force", "--volumes", engine->instance);
    if (tool_start(&removal, NULL) >= 0)
        tool_finish(&removal, REMOVE_TIMEOUT_MS);
    strv_free(&removal.argv);
    buffer_free(&removal.output);
}

static int check_plan(const struct sandbox *sandbox, struct error *err)
{
    const char *image = sandbox->plan.container_image;
    if (!image || !image[0] || image[0] == '-')
        return error_raise(err, ERROR_INVALID_PARAMS, "container.image must name an image");
    for (size_t i = 0; i < sandbox->staging.tree_count; i++)
        if (sandbox->staging.trees[i].kind != STAGED_DIRECTORY)
            return error_raise(err, ERROR_UNAVAILABLE, "backend container works on a copy: use mode copy or worktree");
    return 0;
}

/* Returns the socket that the inner init will connect to. */
static int list_mounts(struct tool *tool, int self_fd, struct strv *command, struct error *err)
{
    struct mounts *mounts = &tool->mounts;
    int r = mounts_open(mounts, tool->sandbox, err);
    if (r < 0)
        return r;
    cleanup_free char *kit = mounts_make_directory(mounts, "kit");
    mounts_add(mounts, MOUNT_READ, KIT_MOUNT_POINT, kit);
    r = mounts_render(mounts, err);
    return r < 0 ? r : kit_assemble(kit, self_fd, command, err);
}

static void describe_run(struct tool *tool, const struct strv *command)
{
    struct sandbox *sandbox = tool->sandbox;
    const struct plan *plan = &sandbox->plan;
    bool podman = string_equal(tool->name, "podman");
    tool->instance = xasprintf("sandboxd-%s-%d", plan->run_id ? plan->run_id : "run", getpid());
    tool->hint = xasprintf("check that '%s run --rm %s true' works; images are never pulled for you", tool->name,
                           plan->container_image);
    ADD_ARGUMENTS(&tool->argv, "run", "--name", tool->instance, "--label=sandboxd=run");
    add_user(tool, podman);
    add_isolation(&tool->argv, plan, podman);
    add_mounts(&tool->argv, &tool->mounts);
    for (size_t i = 0; i < ARRAY_SIZE(engine_mounts); i++)
        strv_add(&sandbox->writable, engine_mounts[i]);
    if (plan->joins && plan->network != NETWORK_HOST)
        strv_add(&sandbox->ready.warnings,
                 "a container does not share its loopback with the workspace's other live runs");
    ADD_ARGUMENTS(&tool->argv, "--entrypoint", command->items[0], plan->container_image);
    for (size_t i = 1; i < command->count; i++)
        strv_add(&tool->argv, command->items[i]);
}

/* Returns only on a failure. */
static int prepare(struct sandbox *sandbox, struct error *err)
{
    static struct tool tool = {.channel_fd = -1, .remove = remove_container};
    tool.sandbox = sandbox;
    cleanup_fd int self_fd = outer_become_caller(sandbox, err);
    int r = self_fd < 0 ? self_fd : check_plan(sandbox, err);
    if (r < 0)
        return r;
    char *engine = container_engine_find();
    if (!engine)
        return error_raise(err, ERROR_UNAVAILABLE, "neither podman nor docker is installed any longer");
    strv_take(&tool.argv, engine);
    tool.name = strrchr(engine, '/') + 1;

    cleanup_strv struct strv command = {0};
    tool.listener_fd = list_mounts(&tool, self_fd, &command, err);
    if (tool.listener_fd < 0)
        return tool.listener_fd;
    describe_environment(&tool, &sandbox->plan);
    describe_run(&tool, &command);
    return outer_run(&tool, err);
}

const struct backend backend_container = {.prepare = prepare};
