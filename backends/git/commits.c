#include "backends/git/commits.h"

#include <search.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_TAG_DEPTH 16
#define LIMIT_PARENTS 256

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct object_id));
}

/* Reads the line "NAME ID", and moves past it. */
static bool take_id_line(const char **text, const char *name, size_t id_size, struct object_id *ret)
{
    if (!string_starts_with(*text, name) || !id_from_hex(*text + strlen(name), id_size, ret) ||
        (*text)[strlen(name) + 2 * id_size] != '\n')
        return false;
    *text += strlen(name) + 2 * id_size + 1;
    return true;
}

static int parse_commit(const struct commit_graph *graph, const char *text, struct commit *commit)
{
    size_t id_size = object_store_id_size(graph->store);
    if (!take_id_line(&text, "tree ", id_size, &commit->tree))
        return -EBADMSG;
    bool is_shallow = graph->shallow.size > 0 && strstr(graph->shallow.data, id_to_hex(&commit->id).text);
    for (struct object_id parent; !is_shallow && take_id_line(&text, "parent ", id_size, &parent);) {
        if (commit->parents.count == LIMIT_PARENTS)
            return -E2BIG;
        ARRAY_APPEND(&commit->parents, parent);
    }

    const char *committer = strstr(text, "\ncommitter ");
    const char *address_end = committer ? strchr(committer, '>') : NULL;
    commit->time = address_end ? strtoll(address_end + 1, NULL, 10) : 0;
    const char *message = strstr(text, "\n\n") ?: "";
    message += strspn(message, "\n");
    size_t length = MIN(strcspn(message, "\r\n"), (size_t)LIMIT_SUBJECT_BYTES);
    commit->subject = xmemdup(message, length - utf8_incomplete_tail(message, length));
    return 0;
}

static int read_commit(const struct commit_graph *graph, struct commit *commit, struct object_id *ret_tagged)
{
    cleanup_buffer struct buffer content = {0};
    int type = graph->count > LIMIT_COMMITS_READ ? -E2BIG : object_read(graph->store, &commit->id, &content);
    const char *text = buffer_string(&content);
    if (type == OBJECT_TAG)
        return take_id_line(&text, "object ", commit->id.size, ret_tagged) ? -EAGAIN : -EBADMSG;
    return type == OBJECT_COMMIT ? parse_commit(graph, text, commit) : type < 0 ? type : -ENOTSUP;
}

/* A tag is kept too, with -EAGAIN, and with what it names in `tree`. */
static struct commit *find_object(struct commit_graph *graph, const struct object_id *id)
{
    struct commit **found = (struct commit **)tfind(id, &graph->table, compare_ids);
    if (found)
        return *found;
    struct commit *commit = xcalloc(1, sizeof(*commit));
    commit->id = *id;
    commit->error = read_commit(graph, commit, &commit->tree);
    if (!tsearch(commit, &graph->table, compare_ids))
        out_of_memory();
    graph->count++;
    return commit;
}

struct commit *graph_find(struct commit_graph *graph, const struct object_id *id)
{
    struct commit *commit = find_object(graph, id);
    for (int depth = 0; commit->error == -EAGAIN && depth < LIMIT_TAG_DEPTH; depth++)
        commit = find_object(graph, &commit->tree);
    return commit;
}

struct walk {
    struct commit_graph *graph;
    struct commit_list queue; /* a heap, with the next commit first */
    size_t unknown;           /* of those in the queue */
};

/* Among commits of one second the known ones go first, as they may lead to the others. */
static bool goes_before(const struct commit *a, const struct commit *b)
{
    return a->time != b->time ? a->time > b->time : a->is_known > b->is_known;
}

static void queue_push(struct commit_list *queue, struct commit *commit)
{
    ARRAY_APPEND(queue, commit);
    size_t at = queue->count - 1;
    for (; at > 0 && goes_before(commit, queue->items[(at - 1) / 2]); at = (at - 1) / 2)
        queue->items[at] = queue->items[(at - 1) / 2];
    queue->items[at] = commit;
}

static struct commit *queue_pop(struct commit_list *queue)
{
    struct commit *first = queue->items[0];
    struct commit *last = queue->items[--queue->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
        child += child + 1 < queue->count && goes_before(queue->items[child + 1], queue->items[child]);
        if (!goes_before(queue->items[child], last))
            break;
        queue->items[at] = queue->items[child];
    }
    queue->items[at] = last;
    return first;
}

/* A commit that turns out to be known is queued again, to tell its parents. */
static void reach(struct walk *walk, const struct object_id *id, bool is_known)
{
    struct commit *commit = graph_find(walk->graph, id);
    bool is_new = commit->walk != walk->graph->walks;
    if (!is_new && (commit->is_known || !is_known))
        return;
    walk->unknown += !is_known;
    walk->unknown -= !is_new && commit->is_queued;
    commit->walk = walk->graph->walks;
    commit->is_known = is_known;
    commit->is_queued = !is_known;
    queue_push(&walk->queue, commit);
}

int graph_list(struct commit_graph *graph, const struct object_id *tip, const struct id_list *known,
               struct commit_list *out)
{
    if (object_store_check_time(graph->store) < 0)
        return -ETIME;
    struct walk walk = {graph};
    graph->walks++;
    for (size_t i = 0; i < known->count; i++)
        reach(&walk, &known->items[i], true);
    reach(&walk, tip, false);

    int64_t oldest = INT64_MAX;
    while (walk.queue.count > 0 && (walk.unknown > 0 || walk.queue.items[0]->time >= oldest)) {
        struct commit *commit = queue_pop(&walk.queue);
        if (!commit->is_known) {
            commit->is_queued = false;
            walk.unknown--;
            oldest = commit->error ? oldest : MIN(oldest, commit->time);
            ARRAY_APPEND(out, commit);
        }
        for (size_t i = 0; i < commit->parents.count; i++)
            reach(&walk, &commit->parents.items[i], commit->is_known);
    }
    free((void *)walk.queue.items);

    int r = object_store_check_time(graph->store);
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++) {
        if (!out->items[i]->is_known && out->items[i]->error)
            r = out->items[i]->error;
        else if (!out->items[i]->is_known)
            out->items[kept++] = out->items[i];
    }
    out->count = kept;
    return r;
}

bool graph_is_ancestor(struct commit_graph *graph, const struct object_id *ancestor, const struct object_id *of)
{
    struct commit_list beyond = {0};
    int r = graph_list(graph, ancestor, &(struct id_list){(struct object_id *)of, 1}, &beyond);
    free((void *)beyond.items);
    return r == 0 && beyond.count == 0;
}

void graph_free(struct commit_graph *graph)
{
    while (graph->table) {
        struct commit *commit = *(struct commit **)graph->table;
        tdelete(commit, &graph->table, compare_ids);
        free(commit->parents.items);
        free(commit->subject);
        free(commit);
    }
    buffer_free(&graph->shallow);
}
