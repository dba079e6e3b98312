#include "backends/layers/changes/judge.h"
#include "backends/layers/changes/selection.h"
#include "protocol/base/alloc.h"
#include "tests/unit/policy/unit.h"

#define cleanup_tree CLEANUP(tree_close)
#define EMPTY_TREE ((struct tree){.host_fd = -1, .origin_fd = -1})
#define TO_APPLY ((struct dropped){.applied = true})
#define TO_DISCARD ((struct dropped){.applied = false})

/* Each line is a path behind two letters: what it was and what it is, as (f)ile, (d)irectory, (l)ink or '-'. */
static void add_layer_beneath(struct tree *tree, struct strv lines)
{
    static const uint32_t modes[] = {['f'] = S_IFREG | 0644, ['d'] = S_IFDIR | 0755, ['l'] = S_IFLNK | 0777};
    cleanup_index_draft struct index_draft draft = {0};
    int64_t size = 0;
    STRV_EACH (line, &lines) {
        /* No two sizes are equal, so nothing is taken for a rename. */
        struct entry entry = {.base = {modes[(int)line[0]], .size = ++size}, .saved_at = NOT_SAVED};
        entry.staged = (struct node){modes[(int)line[1]], .size = ++size};
        entry.stamp = node_has_content(&entry.staged);
        index_draft_add(&draft, line + 3, &entry);
    }
    struct layer *layer = xmalloc(sizeof(*layer));
    *layer = (struct layer){.layer_dirs = {-1, -1}, .files_fd = -1, .bases_fd = -1};
    layer_adopt(layer, &draft);
    tree->layers[tree->layer_count++] = layer;
}

static void assert_paths(const struct strv *paths, const char *expected)
{
    cleanup_free char *text = strv_join(paths, " ");
    assert_string_equal(text, expected);
}

static void assert_changes(const struct change_list *list, bool only_sensitive, const char *expected)
{
    cleanup_strv struct strv paths = {0};
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].sensitive || !only_sensitive)
            strv_add(&paths, list->items[i].new.path);
    assert_paths(&paths, expected);
}

static void assert_selects(const struct tree *tree, struct dropped dropped, struct strv include, const char *expected)
{
    cleanup_change_list struct change_list list = {0};
    change_list_add_pending(&list, tree);
    assert_int_equal(change_list_select(&list, &(struct change_filter){include}, NULL), 0);
    selection_make(&list, tree, &dropped);
    assert_paths(&dropped.paths, expected);
    strv_free(&dropped.paths);
}

TEST(the_topmost_entry_of_each_path_counts)
{
    cleanup_tree struct tree tree = EMPTY_TREE;
    add_layer_beneath(&tree, LIST("-- a", "f- c"));
    add_layer_beneath(&tree, LIST("-f a", "-f b", "ff c", "dd d"));
    cleanup_change_list struct change_list list = {0};
    change_list_add_pending(&list, &tree);
    assert_changes(&list, false, "b c");
    assert_int_equal(list.items[0].op, CHANGE_ADDED);
    assert_int_equal(list.items[1].op, CHANGE_DELETED);
}

TEST(a_selection_takes_the_directories_that_it_needs_and_leaves_those_that_others_need)
{
    cleanup_tree struct tree tree = EMPTY_TREE;
    add_layer_beneath(&tree, LIST("-d new", "-f new/a", "-f new/b", "d- old", "f- old/a", "f- old/b"));
    assert_selects(&tree, TO_APPLY, LIST("a"), "new new/a old/a");
    assert_selects(&tree, TO_APPLY, LIST("old"), "old old/a old/b");
    assert_selects(&tree, TO_DISCARD, LIST("a"), "new/a old old/a");
    assert_selects(&tree, TO_DISCARD, LIST("new"), "new new/a new/b");
}

TEST(a_mask_holds_back_its_file_and_the_removal_of_its_directory)
{
    cleanup_tree struct tree tree = EMPTY_TREE;
    add_layer_beneath(&tree, LIST("d- d", "f- d/free", "f- d/secret"));
    mask_set_add(&tree.masks, &(struct mask){.path = "d/secret", .mode = MASK_HIDE});
    assert_selects(&tree, TO_APPLY, LIST("*"), "d/free");
}

TEST(protection_holds_back_new_names_and_the_links_that_lead_to_them)
{
    cleanup_tree struct tree tree = EMPTY_TREE;
    add_layer_beneath(&tree, LIST("-l a", "-f a.lock", "-l any", "-f build", "-d ci", "-f ci/other", "-d src",
                                  "-l src/build", "-l src/link"));
    const struct policy policy = {.protect = LIST("*.lock", "build/", "a/b", "ci/run", "**/deep/file")};
    assert_int_equal(protection_new(&policy, &tree.protection, NULL), 0);
    cleanup_change_list struct change_list list = {0};
    change_list_add_withheld(&list, &tree);
    assert_changes(&list, false, "a a.lock src/build");
}

TEST(what_the_host_would_run_later_is_sensitive)
{
    cleanup_tree struct tree tree = EMPTY_TREE;
    add_layer_beneath(&tree, LIST("-f .git/hooks/pre-commit", "-f .git/refs/heads/hooks", "-l .vscode", "-f Makefile",
                                  "-f node_modules/x/.travis.yml", "f- sub/.ENVRC"));
    cleanup_change_list struct change_list list = {0};
    change_list_add_pending(&list, &tree);
    cleanup_sensitivity struct sensitivity sensitivity = {0};
    for (struct change *change = list.items; change < list.items + list.count; change++)
        change->sensitive = sensitivity_test(&sensitivity, &tree, change->new.path, change_node(change)->mode);
    assert_changes(&list, true, ".git/hooks/pre-commit .vscode sub/.ENVRC");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_topmost_entry_of_each_path_counts),
        cmocka_unit_test(a_selection_takes_the_directories_that_it_needs_and_leaves_those_that_others_need),
        cmocka_unit_test(a_mask_holds_back_its_file_and_the_removal_of_its_directory),
        cmocka_unit_test(protection_holds_back_new_names_and_the_links_that_lead_to_them),
        cmocka_unit_test(what_the_host_would_run_later_is_sensitive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
