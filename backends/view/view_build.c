#include "backends/view/view_build.h"

#include <assert.h>
#include <sys/stat.h>

#include "backends/sys/host_path.h"
#include "backends/view/draft.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define RESOLVER_FILE "/etc/resolv.conf"

void draft_add(struct view_draft *draft, const char *path, enum view_access access, enum view_reason reason,
               mode_t type)
{
    /* One entry too many is kept, for view_build() to find. */
    if (draft->view->count <= LIMIT_VIEW_ENTRIES)
        view_add(draft->view,
                 &(struct view_entry){.path = (char *)path, .access = access, .reason = reason, .type = type});
}

char *draft_follow(struct view_draft *draft, const char *path)
{
    cleanup_strv struct strv links = {0};
    cleanup_free char *resolved = NULL;
    int r = host_path_resolve(draft->home, path, NULL, &links, &resolved);
    if (r < 0 || access(resolved, F_OK) < 0) {
        errno = r < 0 ? -r : errno;
        return NULL;
    }
    STRV_EACH (link, &links) {
        cleanup_free char *target = NULL;
        if (host_path_resolve(NULL, link, NULL, NULL, &target) == 0)
            view_add(&draft->links, &(struct view_entry){link, VIEW_LINK, REASON_LINK, S_IFLNK, .target = target});
    }
    return TAKE_PTR(resolved);
}

static void draft_free(struct view_draft *draft)
{
    free(draft->home);
    free(draft->last_reached);
    view_free(&draft->links);
    places_free(&draft->unsearched);
    struct strv *lists[] = {&draft->names,    &draft->forbidden,      &draft->granted, &draft->stores,
                            &draft->identity, &draft->system_secrets, &draft->settings};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        strv_free(lists[i]);
}

static void add_private_directories(struct view_draft *draft)
{
    static const char *const temporary[] = {"/tmp", "/var/tmp", "/run", "/dev/shm"};
    for (size_t i = 0; i < ARRAY_SIZE(temporary); i++)
        draft_add(draft, temporary[i], VIEW_PRIVATE, REASON_TEMPORARY, S_IFDIR);
    draft_add(draft, "/dev", VIEW_PRIVATE, REASON_KERNEL, S_IFDIR);
    draft_add(draft, "/proc", VIEW_PRIVATE, REASON_KERNEL, S_IFDIR);
}

/* The file is often a link into /run. */
static void add_resolver(struct view_draft *draft)
{
    cleanup_free char *resolved = draft_follow(draft, RESOLVER_FILE);
    if (!resolved || !S_ISREG(host_path_type(resolved)))
        return;
    const struct view_entry *entry = view_find(draft->view, resolved);
    if (!entry || entry->access == VIEW_PRIVATE)
        draft_add(draft, resolved, VIEW_READ, REASON_RESOLVER, S_IFREG);
}

/* Where the host's own link is not shown already, and the sandbox has nothing of its own. */
static void add_links(struct view_draft *draft)
{
    VIEW_EACH (link, &draft->links) {
        const struct view_entry *above = view_find(draft->view, link->path);
        bool is_taken =
            above && (view_shows_host(above) || above->access == VIEW_STAGED || above->reason == REASON_KERNEL ||
                      (above->access == VIEW_PRIVATE && string_equal(above->path, link->path)));
        if (!is_taken && !path_is_within_any(link->path, &draft->forbidden))
            view_add(draft->view, link);
    }
}

static void note_covered_inodes(struct view *view)
{
    for (struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++) {
        const struct view_entry *under =
            entry->access == VIEW_HIDDEN && entry->type ? view_find_under(view, entry) : NULL;
        bool is_covered = under && (under->access != VIEW_BORROWED || view_borrows_elsewhere(view, under)) &&
                          (view_shows_host(under) || under->access == VIEW_STAGED);
        struct stat status;
        if (is_covered && lstat(entry->path, &status) == 0)
            entry->inode = (int64_t)status.st_ino;
    }
}

/* Inside a staged tree, most backends can conceal a file only by one of that tree's masks. */
static int check_hidden_in_trees(const struct view_draft *draft, struct error *err)
{
    VIEW_EACH (entry, draft->view) {
        if (entry->access != VIEW_HIDDEN || entry->type == 0 || entry->reason == REASON_CHANNEL)
            continue;
        const struct staged_tree *tree = staging_tree_of(draft->spec->staging, entry->path);
        if (!tree || string_equal(entry->path, tree->path) ||
            mask_set_conceals(&tree->masks, entry->path + strlen(tree->path) + 1))
            continue;
        error_format_kind(err, ERROR_UNAVAILABLE, "backend %s cannot hide %s, which lies in the source",
                          backend_names[draft->spec->request->backend], entry->path);
        return error_negative(error_hint(err, "give it a pattern under \"masks\" in the policy"));
    }
    return 0;
}

int view_build(const struct view_spec *spec, struct view *out, struct error *err)
{
    assert(out->count == 0);
    const struct backend_traits *backend = &backend_traits[spec->request->backend];
    if (!backend->confines)
        return 0;

    CLEANUP(draft_free) struct view_draft draft = {.spec = spec, .view = out, .caller = geteuid()};
    system_add(&draft);
    add_private_directories(&draft);
    for (size_t i = 0; i < spec->staging->tree_count; i++)
        draft_add(&draft, spec->staging->trees[i].path, VIEW_STAGED, REASON_SOURCE, S_IFDIR);
    grants_add_forbidden(&draft);
    grants_add(&draft);
    int r = devices_add(&draft, err);
    if (r < 0)
        return r;
    home_add_private(&draft);
    stores_hide(&draft);
    home_borrow_entries(&draft);
    named_show(&draft);
    tools_show(&draft);
    git_files_show(&draft);
    git_objects_show(&draft);
    ssh_show(&draft);
    settings_copy_stores(&draft);
    if (!backend->uses_image && spec->policy->network == NETWORK_HOST)
        add_resolver(&draft);
    secrets_hide(&draft);
    stores_hide_linked_files(&draft);
    home_mark_absent(&draft);
    add_links(&draft);
    grants_pin_parents(&draft);
    grants_note_wide(&draft);
    note_covered_inodes(out);
    r = backend->init_mounts ? 0 : check_hidden_in_trees(&draft, err);
    out->fingerprint = fingerprint_take(&draft);
    if (r < 0 || (out->fingerprint != 0 && out->fingerprint == spec->request->known)) {
        view_free(out);
        return r;
    }
    /* Last, because these are the same in every view of a home, and are most of a small one. */
    stores_reserve_names(&draft);

    if (out->count > LIMIT_VIEW_ENTRIES) {
        error_format_kind(err, ERROR_LIMIT_EXCEEDED, "showing the home would take more than %d entries",
                          LIMIT_VIEW_ENTRIES);
        return error_negative(error_hint(err, "set filesystem.home to \"empty\" in the policy"));
    }
    return 0;
}

void policy_expand_home(struct policy *policy, const char *home)
{
    struct strv *lists[] = {&policy->read, &policy->write, &policy->hide};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        struct strv expanded = {0};
        STRV_EACH (path, lists[i]) {
            if (path[0] != '~')
                strv_add(&expanded, path);
            else if (home)
                strv_take(&expanded, xasprintf("%s%s", home, path + 1));
        }
        strv_free(lists[i]);
        *lists[i] = expanded;
    }
}
