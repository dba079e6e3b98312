#include "client/sbxctl/processes.h"

#include <inttypes.h>

#include "client/sbxctl/format.h"
#include "client/sbxctl/table.h"

int64_t processes_count(struct json_object *result)
{
    return (int64_t)json_length(json_get(result, "processes")) + json_get_int(result, "processes_omitted", 0);
}

void processes_print(struct json_object *result, size_t limit)
{
    struct json_object *processes = json_get(result, "processes");
    size_t shown = MIN(json_length(processes), limit);
    if (shown == 0)
        return;

    struct table table = {.fit_terminal = true};
    table_begin(&table, "PID", "STARTED BY", "COMMAND", NULL);
    for (size_t i = 0; i < shown; i++) {
        struct json_object *process = json_object_array_get_idx(processes, i);
        table_add(&table, PLAIN, format_phrase("%" PRId64, json_get_int(process, "pid", 0)).text);
        table_add(&table, DIM, format_member(process, "run", format_member(process, "shell", "")));
        table_add(&table, PLAIN, format_member(process, "command", ""));
    }
    table_finish(&table);
    if (processes_count(result) > (int64_t)shown)
        print_line(stdout, DIM, "and %s more", format_count(processes_count(result) - (int64_t)shown).text);
}
