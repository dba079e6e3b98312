#include "client/sbxctl/review/questions.h"

#include <ctype.h>

#include "client/sbxctl/changes/patch.h"
#include "client/sbxctl/changes/patch_fetch.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/review/choices.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

struct dialogue {
    struct cli *cli;
    struct choices choices;
    struct strv offered; /* sorted paths */
    bool offers_sensitive;
    bool offers_conflicts;
    bool has_quit;
};

static void dialogue_free(struct dialogue *dialogue)
{
    choices_free(&dialogue->choices);
    strv_free(&dialogue->offered);
}

/* Waits for one of y, n, q, a and d. The end of the input is q. */
static char ask(struct dialogue *dialogue, size_t index, size_t count, const char *what)
{
    static const char help[] = "y - apply this hunk\n"
                               "n - leave this hunk pending\n"
                               "q - quit; apply what was chosen, and leave the rest pending\n"
                               "a - apply this hunk and the later ones of the file\n"
                               "d - leave this hunk and the later ones of the file pending\n"
                               "? - print this help\n";
    cleanup_free char *line = NULL;
    for (size_t capacity = 0;; print_text(stdout, RED, help, strlen(help))) {
        print(stdout, BOLD, "(%zu/%zu) Apply %s [y,n,q,a,d,?]? ", index + 1, count, what);
        fflush(stdout);
        bool has_ended = getline(&line, &capacity, stdin) < 0;
        if (has_ended || !isatty(STDIN_FILENO))
            print_newline(stdout);
        char answer = (char)(has_ended ? 'q' : tolower((unsigned char)line[strspn(line, " \t")]));
        dialogue->has_quit = answer == 'q';
        if (answer != '\0' && strchr("ynqad", answer))
            return answer;
    }
}

static bool is_yes(char answer)
{
    return answer == 'y' || answer == 'a';
}

/* Where the hunk ends that begins at `start`, or that comes first after it. */
static const char *end_of_hunk(const char *start, const char *end)
{
    struct patch_reader reader = {0};
    size_t hunks = 0;
    for (struct patch_line line; patch_next_line(&reader, &start, end, &line);)
        if (line.kind == LINE_HUNK && ++hunks == 2)
            return line.text;
    return end;
}

static void ask_about_hunks(struct dialogue *dialogue, struct change *change, const struct buffer *patch, size_t count)
{
    struct patch_reader reader = {0};
    const char *start = patch->data;
    char answer = 'y';
    for (size_t i = 0; i < count && answer != 'd' && answer != 'q'; i++) {
        if (answer != 'a') {
            const char *end = end_of_hunk(start, patch->data + patch->size);
            patch_print(&reader, stdout, start, (size_t)(end - start));
            start = end;
            answer = ask(dialogue, i, count, "this hunk");
        }
        change_select_hunk(change, i, count, is_yes(answer));
    }
}

static void fetch_patch(struct dialogue *dialogue, const struct change *change, struct buffer *out)
{
    cleanup_strv struct strv include = {0};
    strv_take(&include, glob_for_path(change->path));
    struct json_object *params = target_params(dialogue->cli);
    json_set_strv(params, "include", &include);
    struct patch_sink sink = {0};
    cleanup_json struct json_object *page = patch_fetch(dialogue->cli, params, &sink);
    *out = sink.held;
    if (!json_string_is(page, "revision", dialogue->choices.revision))
        cli_refuse(dialogue->cli, ERROR_CONFLICT, "start again once nothing writes to it",
                   "nothing was applied: the workspace changed during the questions");
}

/* Says why if it is not. */
static bool can_be_applied(const struct dialogue *dialogue, bool is_sensitive, bool has_conflict)
{
    if (has_conflict && !dialogue->offers_conflicts)
        print_line(stdout, DIM, "Left pending: settle the conflict with 'sbxctl resolve', or pass --force.");
    else if (is_sensitive && !dialogue->offers_sensitive)
        print_line(stdout, DIM, "Left pending: --allow-sensitive offers it.");
    else
        return true;
    return false;
}

static void ask_about_change(struct dialogue *dialogue, struct change *change)
{
    static const char *const nouns[OP_COUNT] = {[OP_ADDED] = "this addition",
                                                [OP_MODIFIED] = "this change",
                                                [OP_DELETED] = "this deletion",
                                                [OP_RENAMED] = "this rename"};
    const struct change_table *list = &dialogue->choices.list;
    if (change_needs_attention(change) || change->is_directory)
        row_print(stdout, list, (struct row){(size_t)(change - list->items), 1});
    if (!can_be_applied(dialogue, change->sensitive, change->conflict))
        return;

    cleanup_buffer struct buffer patch = {0};
    if (!change->is_directory)
        fetch_patch(dialogue, change, &patch);
    size_t count = change->op == OP_MODIFIED && !change->conflict ? patch_count_hunks(&patch) : 0;
    if (count > 0) {
        ask_about_hunks(dialogue, change, &patch, count);
        return;
    }
    if (patch.size == 0 && !change_needs_attention(change) && !change->is_directory)
        row_print(stdout, list, (struct row){(size_t)(change - list->items), 1});
    patch_print(&(struct patch_reader){0}, stdout, buffer_string(&patch), patch.size);
    change_select(change, is_yes(ask(dialogue, 0, 1, nouns[change->op])));
}

/* A directory that comes, goes or moves with its content needs no question of its own. */
static bool follows_content(const struct choices *choices, size_t index)
{
    const struct change *change = choices->by_path[index];
    return change->is_directory && change->op != OP_MODIFIED && !change->conflict && index + 1 < choices->list.count &&
           path_is_within(choices->by_path[index + 1]->path, change->path);
}

static void ask_about_files(struct dialogue *dialogue)
{
    struct choices *choices = &dialogue->choices;
    for (size_t i = 0; i < choices->list.count; i++) {
        struct change *change = choices->by_path[i];
        change_select(change, false);
        if (change->is_git_state || dialogue->has_quit || !paths_contain(&dialogue->offered, change->path))
            continue;
        if (follows_content(choices, i))
            change_select(change, true);
        else
            ask_about_change(dialogue, change);
    }
}

/* It is offered whole or not at all. */
static void ask_about_git_state(struct dialogue *dialogue)
{
    struct choices *choices = &dialogue->choices;
    struct change *end = choices->list.items + choices->list.count;
    bool has_state = false;
    bool is_sensitive = false;
    bool has_conflict = false;
    for (const struct change *change = choices->list.items; change < end; change++) {
        if (change->is_git_state && !paths_contain(&dialogue->offered, change->path))
            return;
        has_state |= change->is_git_state;
        is_sensitive |= change->is_git_state && change->sensitive;
        has_conflict |= change->conflict && change_lies_in_git(change);
    }
    if (!has_state || dialogue->has_quit)
        return;

    print_line(stdout, BOLD, "Git's commits, refs and index");
    for (size_t i = 0; i < choices->git_lines.count; i++)
        print_line(stdout, choices->git_lines.items[i].style, "%s", choices->git_lines.items[i].text);
    if (!can_be_applied(dialogue, is_sensitive, has_conflict) || !is_yes(ask(dialogue, 0, 1, "git's state")))
        return;
    for (struct change *change = choices->list.items; change < end; change++)
        change->selected |= change->is_git_state;
}

struct json_object *questions_ask(struct cli *cli, struct json_object *selection, bool offers_sensitive,
                                  bool offers_conflicts)
{
    CLEANUP(dialogue_free)
    struct dialogue dialogue = {cli, .offers_sensitive = offers_sensitive, .offers_conflicts = offers_conflicts};
    choices_load(&dialogue.choices, cli);
    json_set_bool(selection, "fold_ignored", cli->operands.count == 0);
    cleanup_json struct json_object *offer = cli_call_paged(cli, "workspace.changes", selection, "changes", 0);
    selection_check(cli, offer);
    JSON_EACH (change, json_get(offer, "changes"))
        strv_take(&dialogue.offered, change_path_from_json(change, "path"));
    strv_sort_unique(&dialogue.offered);

    ask_about_files(&dialogue);
    ask_about_git_state(&dialogue);
    if (json_length(json_get(offer, "folded")) > 0)
        print_line(stdout, DIM, "Left pending unless it is named:");
    folded_print(stdout, offer);
    choices_reconcile(&dialogue.choices);
    if (choices_tally(&dialogue.choices, true).total == 0)
        return NULL;

    cleanup_strv struct strv excluded = {0};
    selection_globs(cli, &cli->exclude, false, &excluded);
    struct json_object *params = target_params(cli);
    json_set_string(params, "revision", dialogue.choices.revision);
    choices_set_selection(&dialogue.choices, &excluded, params);
    return params;
}
