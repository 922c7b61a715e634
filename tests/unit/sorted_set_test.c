#include "cachetail/base/sorted_set.h"

static int compare_texts(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    return strcmp(a, b);
}

/* They differ at any place in a word, and in bytes past 127. Some are longer than a page, and one
 * is empty. */
static char *draw_text(GRand *chance)
{
    int number = g_rand_int_range(chance, 0, 3000);
    return number == 0
               ? g_strdup("")
               : g_strdup_printf("%.*s%d%*s", number % 19, "a\xe9:profile:\xff-page:", number,
                                 number % 97 == 0 ? 5000 : number % 10, "");
}

static void assert_same(const SortedSet *set, GTree *model, const char *prefix)
{
    SortedWalk walk = sorted_set_walk(set, bytes_of_text(prefix));
    for (GTreeNode *at = g_tree_lower_bound(model, prefix);
         at != NULL && g_str_has_prefix(g_tree_node_key(at), prefix); at = g_tree_node_next(at)) {
        g_assert_true(sorted_set_next(&walk));
        g_assert_true(bytes_equal(walk.text, bytes_of_text(g_tree_node_key(at))));
    }
    g_assert_false(sorted_set_next(&walk));
}

static void test_it_agrees_with_a_tree(void)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    g_autoptr(GTree) model = g_tree_new_full(compare_texts, NULL, g_free, NULL);
    SortedSet set = {0};
    for (int step = 0; step < 20000 || set.count > 0; step++) {
        g_autofree char *text = draw_text(chance);
        if (g_rand_int_range(chance, 0, 20000) > step) {
            g_assert_true(sorted_set_add(&set, bytes_of_text(text)) !=
                          (g_tree_lookup_node(model, text) != NULL));
            g_tree_insert(model, g_strdup(text), NULL);
        } else {
            g_assert_true(sorted_set_remove(&set, bytes_of_text(text)) ==
                          g_tree_remove(model, text));
        }
        text[MIN(strlen(text), strcspn(text, "123456789") + 2)] = '\0';
        assert_same(&set, model, text);
    }
    g_assert_cmpint(g_tree_nnodes(model), ==, 0);
    g_assert_cmpuint(set.memory, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/sorted-set/model", test_it_agrees_with_a_tree);
    return g_test_run();
}
