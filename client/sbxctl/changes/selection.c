#include "client/sbxctl/changes/selection.h"

#include <sys/stat.h>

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

static void add_checked_word(struct cli *cli, const char *word, bool anchored, struct strv *out)
{
    /* An unset shell variable must not select everything. */
    if (!*word || string_equal(word, "!"))
        cli_refuse(cli, ERROR_INVALID_PARAMS, "'.' selects everything in the current directory",
                   "an empty argument selects nothing");
    if (add_word(out, &cli->target, word, anchored) < 0)
        cli_refuse(cli, ERROR_INVALID_PATH, NULL, "%s is outside the source %s", word, cli->target.source);
}

void selection_globs(struct cli *cli, const struct strv *words, bool anchored, struct strv *out)
{
    STRV_EACH (word, words)
        add_checked_word(cli, word, anchored, out);
}

static void set_globs(struct cli *cli, const struct strv *words, bool anchored, struct json_object *params,
                      const char *key)
{
    cleanup_strv struct strv globs = {0};
    selection_globs(cli, words, anchored, &globs);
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

bool selection_is_on_host(const struct cli *cli, const char *word)
{
    const struct target *target = &cli->target;
    cleanup_free char *rebased = word[0] == '/' ? rebase_absolute(target, word) : NULL;
    cleanup_free char *path =
        xasprintf("%s/%s/%s", target->source, rebased ? "" : target->subdirectory, rebased ?: word);
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool matches_a_change(struct cli *cli, const char *glob, struct json_object *params)
{
    static const char *const keys[] = {"run", "from", "to"};
    struct json_object *probe = target_params(cli);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_set_optional(probe, keys[i], json_get_string(params, keys[i]));
    json_append(json_set_array(probe, "include"), json_new_text("!*"));
    json_set_strv(probe, "require", &(struct strv){(char *[]){(char *)glob, NULL}, 1});
    cleanup_json struct json_object *result = NULL;
    return cli_try(cli, "workspace.diff", probe, &result) == 0;
}

void selection_require(struct cli *cli, const struct strv *words, bool anchored, struct json_object *params)
{
    cleanup_strv struct strv required = {0};
    STRV_EACH (word, words) {
        if (word[0] == '!' || selection_is_on_host(cli, word))
            continue;
        cleanup_strv struct strv globs = {0};
        add_checked_word(cli, word, anchored, &globs);
        /* Of a word with two meanings, one is enough. */
        strv_add(&required, globs.items[globs.count > 1 && matches_a_change(cli, globs.items[1], params)]);
    }
    if (required.count > 0)
        json_set_strv(params, "require", &required);
}

bool selection_names_git(const struct strv *words)
{
    STRV_EACH (word, words) {
        cleanup_free char *path = xasprintf("/%s/", word);
        if (strstr(path, "/" GIT_GLOB "/"))
            return true;
    }
    return false;
}

bool selection_open(struct cli *cli)
{
    if (target_open_optional(cli))
        return true;
    STRV_EACH (word, &cli->operands)
        if (word[0] != '!' && !selection_is_on_host(cli, word))
            cli_refuse(cli, ERROR_NOT_FOUND, "the source has no workspace 'default': 'sbxctl ls' lists the others",
                       "no change matches %s", word);
    return false;
}

void selection_check(struct cli *cli, struct json_object *result)
{
    if (cli->operands.count > 0 && json_get_int(json_get(result, "summary"), "total", 0) == 0)
        cli_refuse(cli, ERROR_NOT_FOUND,
                   "globs are relative to the current directory; 'sbxctl status' lists the changes",
                   "no pending change matches %s", strv_join(&cli->operands, " "));
}
