#include "backends/stage/ops/report.h"

#include "protocol/base/alloc.h"

int report_refuse_conflicts(struct report *report, const char *done, struct error *err)
{
    const struct conflict_list *conflicts = &report->conflicts;
    strv_extend(&report->paths, &conflicts->paths);
    cleanup_free char *others =
        conflicts->total > 1 ? xasprintf(" (and %zu more in conflict)", conflicts->total - 1) : xstrdup("");
    return error_raise(err, ERROR_CONFLICT, "nothing was %s: %.500s: %s%s", done, conflicts->paths.items[0],
                       conflicts->reasons.items[0], others);
}

char *report_name_paths(const struct strv *paths)
{
    return paths->count > 1 ? xasprintf("%.600s and %zu more", paths->items[0], paths->count - 1)
                            : xasprintf("%.600s", paths->items[0]);
}

void report_free(struct report *report)
{
    strv_free(&report->merged);
    strv_free(&report->warnings);
    free(report->commit);
    conflict_list_free(&report->conflicts);
    strv_free(&report->paths);
    free(report->revision);
}
