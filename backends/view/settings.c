/* Files of settings that hold credentials, or are made to: the command gets a copy that has lost only those. */

#include <sys/stat.h>

#include "backends/masks/redact.h"
#include "backends/sys/host_path.h"
#include "backends/view/draft.h"
#include "backends/view/search_rules.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* NULL where there is to be no copy. The stricter presets mask the settings of registries as such. */
static char *make_copy(const struct view_draft *draft, const char *path, const char *alias)
{
    enum policy_preset preset = draft->spec->policy->preset;
    if (!draft->shows_tools || preset == PRESET_SUPPLY_CHAIN || preset == PRESET_STRICT || !redact_knows(alias) ||
        path_is_within_any(path, &draft->forbidden) || staging_tree_of(draft->spec->staging, path))
        return NULL;
    cleanup_buffer struct buffer text = {0};
    return host_file_read(path, LIMIT_SETTINGS_BYTES, &text) < 0 ? NULL : redact_settings(alias, &text);
}

static void set_copy(struct view_draft *draft, const char *path, const char *alias, const char *content)
{
    view_set_content(draft->view, path, VIEW_HIDDEN, content);
    /* A backend that cannot put the copy at `path` has to know the link that is to lead to it. */
    cleanup_reach struct reach way = {0};
    if (!draft->borrows_home || !draft_reach(draft, alias, &way) || !string_equal(way.path, path))
        return;
    draft_show_links(draft, &way.links);
    STRV_EACH (link, &way.links)
        if (path_is_within(link, draft->home) && view_find(draft->view, link)->access == VIEW_BORROWED)
            draft_add(draft, link, VIEW_BORROWED, REASON_LINK, S_IFLNK);
}

void settings_copy(struct view_draft *draft, const char *path, const char *alias)
{
    cleanup_free char *content = make_copy(draft, path, alias);
    if (content)
        set_copy(draft, path, alias, content);
}

/* Whether it lies in a directory that is a store itself. */
static bool lies_in_hidden(const struct view_draft *draft, const char *path)
{
    cleanup_free char *parent = xmemdup(path, path_parent_length(path));
    const struct view_entry *entry = view_find(draft->view, parent);
    return entry && entry->access == VIEW_HIDDEN;
}

static void copy_store(struct view_draft *draft, const char *name)
{
    cleanup_reach struct reach file = {0};
    if (!redact_knows(name) || !draft_reach(draft, name, &file) || file.is_steered || lies_in_hidden(draft, file.path))
        return;
    cleanup_free char *content = make_copy(draft, file.path, name);
    if (!content || path_is_within_any(name, &draft->forbidden))
        return;
    bool is_at_top =
        draft->borrows_home && path_is_within(name, draft->home) && path_parent_length(name) == strlen(draft->home);
    if (strv_contains(&draft->granted, file.path)) {
        /* Beneath the grant, for the runs that lack it. */
        if (file.links.count == 0)
            view_set_content(draft->view, name, VIEW_ABSENT, content);
    } else if (is_at_top) {
        /* The name may be a link, and is concealed for good. */
        draft_show_copy(draft, name, REASON_STORE, content, false);
    } else {
        set_copy(draft, file.path, name, content);
    }
}

void settings_copy_stores(struct view_draft *draft)
{
    STRV_EACH (name, &draft->settings)
        copy_store(draft, name);
}
