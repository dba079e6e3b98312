#include "backends/git/ignore.h"

#include <fcntl.h>

#include "backends/sys/beneath.h"
#include "backends/sys/host_path.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

/* Beyond either, nothing more counts as ignored. */
#define LIMIT_RULE_BYTES (4L * 1024 * 1024)
#define LIMIT_PROCESSOR_NS (5 * NS_PER_SECOND)
#define JUDGEMENTS_PER_CLOCK 16
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* One file's rules, and the directory that they are for. */
struct level {
    size_t length;           /* of that directory's path, with its '/' */
    struct glob_list *globs; /* NULL for none */
    bool is_ignored;         /* the directory, and so all beneath it whatever any rule says */
};

struct git_ignore {
    int top_fd;
    char *prefix;            /* from the top to the source, with a last '/' unless it is empty */
    struct buffer directory; /* of the last path, in the same form */
    struct {
        struct level *items; /* the weakest first */
        size_t count;
        size_t capacity;
    } levels;
    size_t bytes_left;
    int64_t deadline_ns; /* on the thread's processor clock */
    size_t judgements;
    bool is_exhausted;
};

/* To git, a malformed line matches nothing. Nor does "/" or "./name", which on a command line would. */
static bool can_match(char *line)
{
    const char *pattern = line + (line[0] == '!');
    cleanup_glob_list struct glob_list *trial = NULL;
    return line[0] != '#' && pattern[strspn(pattern, "./ ")] && !string_starts_with(pattern, "./") &&
           glob_list_new(&(struct strv){(char *[]){line, NULL}, 1}, &trial, NULL) == 0;
}

static void add_level(struct git_ignore *ignore, struct buffer *text, bool is_ignored)
{
    cleanup_strv struct strv patterns = {0};
    if (string_starts_with(buffer_string(text), BYTE_ORDER_MARK))
        buffer_consume(text, strlen(BYTE_ORDER_MARK));
    for (char *rest = text->data, *line; (line = strsep(&rest, "\r\n"));)
        if (can_match(line))
            strv_add(&patterns, line);
    struct level level = {ignore->directory.size, NULL, is_ignored};
    if (patterns.count > 0)
        (void)glob_list_new(&patterns, &level.globs, NULL);
    ARRAY_APPEND(&ignore->levels, level);
}

/* A file that is missing, or is no regular file, has no rules. */
static void add_level_from(struct git_ignore *ignore, int root_fd, const char *name, bool is_ignored)
{
    cleanup_fd int fd = is_ignored || ignore->is_exhausted ? -1 : open_regular_beneath(root_fd, name);
    cleanup_buffer struct buffer text = {0};
    if (fd >= 0 && read_all(fd, ignore->bytes_left, &text) < 0) {
        ignore->is_exhausted = true;
        buffer_truncate(&text, 0);
    }
    ignore->bytes_left -= text.size;
    add_level(ignore, &text, is_ignored);
}

/* For the directory that `ignore` has just entered. */
static void add_directory_level(struct git_ignore *ignore, bool is_ignored)
{
    cleanup_free char *name = xasprintf("%s.gitignore", buffer_string(&ignore->directory));
    add_level_from(ignore, ignore->top_fd, name, is_ignored);
}

/* `path` is from the top, and lies directly in the present directory. */
static bool judge(struct git_ignore *ignore, const char *path, bool is_directory)
{
    if (++ignore->judgements % JUDGEMENTS_PER_CLOCK == 0)
        ignore->is_exhausted |= clock_ns(CLOCK_THREAD_CPUTIME_ID) > ignore->deadline_ns;
    for (size_t i = ignore->levels.count; !ignore->is_exhausted && i-- > 0;) {
        const struct level *level = &ignore->levels.items[i];
        ssize_t found = level->globs ? glob_list_select(level->globs, path + level->length, is_directory) : GLOB_NONE;
        if (level->is_ignored || found != GLOB_NONE)
            return found != GLOB_NEGATED;
    }
    return false;
}

static void move_to_directory_of(struct git_ignore *ignore, const char *path)
{
    struct buffer *directory = &ignore->directory;
    while (!string_starts_with(path, buffer_string(directory))) {
        glob_list_free(ignore->levels.items[--ignore->levels.count].globs);
        buffer_truncate(directory, ignore->levels.items[ignore->levels.count - 1].length);
    }
    for (const char *slash; (slash = strchr(path + directory->size, '/'));) {
        buffer_append(directory, path + directory->size, (size_t)(slash - path) - directory->size);
        bool is_ignored = judge(ignore, directory->data, true);
        buffer_append_byte(directory, '/');
        add_directory_level(ignore, is_ignored);
    }
}

static struct git_ignore *start(const char *top, const char *source, const struct git_settings *settings)
{
    struct git_ignore *ignore = xcalloc(1, sizeof(*ignore));
    ignore->top_fd = root_open(top);
    ignore->prefix = string_equal(top, source) ? xstrdup("") : xasprintf("%s/", source + strlen(top) + 1);
    ignore->bytes_left = LIMIT_RULE_BYTES;
    ignore->deadline_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + LIMIT_PROCESSOR_NS;

    cleanup_buffer struct buffer users_rules = {0};
    if (settings->excludes_file && host_file_read(settings->excludes_file, LIMIT_RULE_BYTES, &users_rules) == 0)
        add_level(ignore, &users_rules, false);
    cleanup_fd int git_fd = settings->common_dir ? open(settings->common_dir, O_HANDLE | O_CLOEXEC) : -1;
    add_level_from(ignore, git_fd, "info/exclude", false);
    add_directory_level(ignore, false);
    move_to_directory_of(ignore, ignore->prefix);
    return ignore;
}

struct git_ignore *git_ignore_new(const char *source, const struct git_settings *settings)
{
    struct git_ignore *ignore = start(settings->work_tree ?: source, source, settings);
    if (!ignore->levels.items[ignore->levels.count - 1].is_ignored)
        return ignore;
    /* A repository that ignores the whole source, as one of dotfiles does, has nothing to say about its files. */
    git_ignore_free(&ignore);
    return start(source, source, &(struct git_settings){0});
}

bool git_ignore_matches(struct git_ignore *ignore, const char *path, bool is_directory)
{
    cleanup_free char *prefixed = ignore->prefix[0] ? xasprintf("%s%s", ignore->prefix, path) : NULL;
    move_to_directory_of(ignore, prefixed ?: path);
    return judge(ignore, prefixed ?: path, is_directory);
}

void git_ignore_free(struct git_ignore **pointer)
{
    struct git_ignore *ignore = TAKE_PTR(*pointer);
    if (!ignore)
        return;
    for (size_t i = 0; i < ignore->levels.count; i++)
        glob_list_free(ignore->levels.items[i].globs);
    free(ignore->levels.items);
    buffer_free(&ignore->directory);
    free(ignore->prefix);
    fd_close(&ignore->top_fd);
    free(ignore);
}
