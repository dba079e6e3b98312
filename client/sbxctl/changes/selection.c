#include "client/sbxctl/changes/selection.h"

#include "client/sbxctl/source.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define GLOB_CHARACTERS "*?[\\"

/* Appends the components of `pattern` to `glob`, following "." and "..". Fails if that leaves the source. */
static int append_components(struct buffer *glob, const char *pattern, bool literal)
{
    for (const char *part = pattern; *part;) {
        size_t length = strcspn(part, "/");
        if (length == 2 && string_starts_with(part, "..")) {
            if (glob->size == 0)
                return -EXDEV;
            buffer_truncate(glob, (size_t)(strrchr(glob->data, '/') - glob->data));
        } else if (length > 1 || (length == 1 && part[0] != '.')) {
            buffer_append_byte(glob, '/');
            text_backslash(glob, part, length, literal ? GLOB_CHARACTERS " " : "");
        }
        part += length + (part[length] == '/');
    }
    return 0;
}

/* The shell's $PWD may reach the source through a symlink. */
static char *rebase_absolute(const struct target *target, const char *path)
{
    if (path_is_within(path, target->source))
        return xasprintf("/%s", source_relative(target->source, path));
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        cleanup_free char *prefix = xmemdup(path, (size_t)(end - path));
        cleanup_free char *real = realpath(prefix, NULL);
        if (real && path_is_within(real, target->source))
            return xasprintf("/%s%s", source_relative(target->source, real), end);
    }
    return xstrdup(path);
}

static bool floats(const char *pattern)
{
    size_t length = strcspn(pattern, "/");
    bool is_dots = length <= 2 && strspn(pattern, ".") == length;
    return !is_dots && !pattern[length + (pattern[length] == '/')];
}

static int add_glob(struct strv *globs, const struct target *target, const char *word, bool anchored, bool literal)
{
    bool negated = word[0] == '!' && !literal;
    const char *pattern = word + negated;
    cleanup_free char *rebased = pattern[0] == '/' ? rebase_absolute(target, pattern) : NULL;

    cleanup_buffer struct buffer glob = {0};
    if (!rebased)
        append_components(&glob, target->subdirectory, true);
    if (!rebased && !anchored && floats(pattern))
        buffer_append_string(&glob, "/**");
    int r = append_components(&glob, rebased ? rebased : pattern, literal);
    if (r < 0)
        return r;

    bool only_directories = glob.size > 0 && pattern[strlen(pattern) - 1] == '/';
    strv_take(globs,
              xasprintf("%s%s%s", negated ? "!" : "", glob.size > 0 ? glob.data : "*", only_directories ? "/" : ""));
    return 0;
}

/* A word with wildcards also stands for itself, as names such as pages/[id].tsx are common. */
static int add_word(struct strv *globs, const struct target *target, const char *word, bool anchored)
{
    bool has_wildcards = strpbrk(word, GLOB_CHARACTERS) != NULL;
    int r = add_glob(globs, target, word, anchored && !has_wildcards, anchored && !has_wildcards);
    if (r == 0 && has_wildcards && word[0] != '!' && strpbrk(word, "[\\"))
        r = add_glob(globs, target, word, anchored, true);
    return r;
}

static void set_globs(struct cli *cli, const struct strv *words, bool anchored, struct json_object *params,
                      const char *key)
{
    cleanup_strv struct strv globs = {0};
    STRV_EACH (word, words) {
        /* An unset shell variable must not select everything. */
        if (!*word || string_equal(word, "!"))
            cli_refuse(cli, ERROR_INVALID_PARAMS, "'.' selects everything in the current directory",
                       "an empty argument selects nothing");
        if (add_word(&globs, &cli->target, word, anchored) < 0)
            cli_refuse(cli, ERROR_INVALID_PATH, NULL, "%s is outside the source %s", word, cli->target.source);
    }
    json_set_strv(params, key, &globs);
}

struct json_object *selection_params(struct cli *cli, const struct strv *words, bool anchored)
{
    struct json_object *params = target_params(cli);
    set_globs(cli, words, anchored, params, "include");
    set_globs(cli, &cli->exclude, false, params, "exclude");
    if (cli->drops_ignored)
        json_set_bool(params, "ignored", false);
    return params;
}

void selection_check(struct cli *cli, struct json_object *result)
{
    if (cli->operands.count > 0 && json_get_int(json_get(result, "summary"), "total", 0) == 0)
        cli_refuse(cli, ERROR_NOT_FOUND,
                   "globs are relative to the current directory; 'sbxctl status' lists the changes",
                   "no pending change matches %s", strv_join(&cli->operands, " "));
}
