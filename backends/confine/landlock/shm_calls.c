/* sem_open() and shm_open() keep their objects in /dev/shm, which belongs to the host and which the ruleset denies.
 * The broker points the few calls that they make at a directory of the workspace. This guards nothing: whatever it
 * passes on meets Landlock. */
#include <fcntl.h>

#include "backends/confine/landlock/broker.h"
#include "protocol/base/text.h"

#define SHM_PREFIX "/dev/shm/"
#define SHM_PATH_BYTES (sizeof(SHM_PREFIX) + NAME_MAX)
#define OPEN_FLAGS_KEPT (O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC)

/* The object's name within `path`, or NULL if the address holds anything else. */
static const char *read_name(const struct held_call *held, uint64_t address, char path[SHM_PATH_BYTES])
{
    if (held_call_read_string(held, address, path, SHM_PATH_BYTES) < 0 || !string_starts_with(path, SHM_PREFIX))
        return NULL;
    const char *name = path + strlen(SHM_PREFIX);
    return name[0] && !strchr(name, '/') && !string_equal(name, "..") && !string_equal(name, ".") ? name : NULL;
}

static long open_object(const struct held_call *held, const __u64 *args)
{
    char path[SHM_PATH_BYTES];
    const char *name = read_name(held, args[0], path);
    if (!name)
        return REPLY_CONTINUE;
    int flags = (int)args[1];
    cleanup_fd int fd = openat(broker_of(held)->shm_fd, name,
                               (flags & OPEN_FLAGS_KEPT) | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, (mode_t)args[2] & 0777);
    return fd < 0 ? -errno : held_call_give_fd(held, fd, -1, flags & O_CLOEXEC);
}

static long link_object(const struct held_call *held, uint64_t from, uint64_t to)
{
    char old_path[SHM_PATH_BYTES];
    char new_path[SHM_PATH_BYTES];
    const char *old_name = read_name(held, from, old_path);
    const char *new_name = old_name ? read_name(held, to, new_path) : NULL;
    if (!new_name)
        return REPLY_CONTINUE;
    return linkat(broker_of(held)->shm_fd, old_name, broker_of(held)->shm_fd, new_name, 0) < 0 ? -errno : 0;
}

static long unlink_object(const struct held_call *held, uint64_t address)
{
    char path[SHM_PATH_BYTES];
    const char *name = read_name(held, address, path);
    if (!name)
        return REPLY_CONTINUE;
    return unlinkat(broker_of(held)->shm_fd, name, 0) < 0 ? -errno : 0;
}

bool shm_calls_answer(const struct held_call *held, long *ret)
{
    const __u64 *args = held->data.args;
    int number = held->data.nr;
    if (number == SCMP_SYS(open) || number == SCMP_SYS(openat))
        *ret = open_object(held, number == SCMP_SYS(open) ? args : args + 1);
    else if (number == SCMP_SYS(link))
        *ret = link_object(held, args[0], args[1]);
    else if (number == SCMP_SYS(linkat))
        *ret = link_object(held, args[1], args[3]);
    else if (number == SCMP_SYS(unlink) || number == SCMP_SYS(unlinkat))
        *ret = unlink_object(held, args[number == SCMP_SYS(unlink) ? 0 : 1]);
    else
        return false;
    return true;
}

/* The C libraries open these objects with O_NOFOLLOW, or create them with O_RDWR | O_EXCL. Few other opens do. */
void shm_calls_add_rules(struct filter *filter)
{
    static const struct {
        unsigned mask;
        unsigned value;
    } shapes[] = {
        {O_ACCMODE | O_NOFOLLOW | O_DIRECTORY, O_RDWR | O_NOFOLLOW},
        {O_ACCMODE | O_NOFOLLOW | O_DIRECTORY | O_PATH | O_TRUNC, O_RDONLY | O_NOFOLLOW},
        {O_ACCMODE | O_EXCL, O_RDWR | O_EXCL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
        filter_rule(filter, SCMP_ACT_NOTIFY, SCMP_SYS(open), ARG_HAS(1, shapes[i].mask, shapes[i].value));
        filter_rule(filter, SCMP_ACT_NOTIFY, SCMP_SYS(openat), ARG_IS(0, AT_FDCWD),
                    ARG_HAS(2, shapes[i].mask, shapes[i].value));
    }
    bool has_old_calls = SCMP_SYS(link) >= 0;
    filter_rule(filter, SCMP_ACT_NOTIFY, has_old_calls ? SCMP_SYS(link) : SCMP_SYS(linkat));
    if (has_old_calls)
        filter_rule(filter, SCMP_ACT_NOTIFY, SCMP_SYS(unlink));
    else
        filter_rule(filter, SCMP_ACT_NOTIFY, SCMP_SYS(unlinkat), ARG_IS(0, AT_FDCWD), ARG_IS(2, 0));
}
