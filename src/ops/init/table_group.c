#include "table_group.h"

#include "cachetail/mapping/table_pattern.h"

#define PLAIN G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

/* How the numbers in a name become stars. Each is tried on the tables that the one before could not
 * group: where orders_* would match orders_archive too, orders_0* and orders_1* do not. */
typedef enum {
    FOLD_NUMBERS,           /* orders_* */
    FOLD_AFTER_FIRST_DIGIT, /* orders_0* */
    FOLD_NOTHING,           /* orders_01 */
} NumberFold;

char *table_pattern_quote(const char *name)
{
    return name[strspn(name, PLAIN)] == '\0' ? g_strdup(name) : sql_name(name);
}

/* The length of the shard's number at `at`, which ends a word of the name; or 0. */
static size_t number_at(const char *at)
{
    size_t digits = strspn(at, G_CSET_DIGITS);
    return g_ascii_isalpha(at[digits]) ? 0 : digits;
}

char *table_key_word(const char *name, bool is_shard)
{
    GString *word = g_string_new(NULL);
    for (const char *at = name; *at != '\0'; at = g_utf8_next_char(at)) {
        bool is_number = is_shard && number_at(at) > 0;
        if (!is_number && g_unichar_isalnum(g_utf8_get_char(at)))
            g_string_append_unichar(word, g_utf8_get_char(at));
        else if (!is_number && word->len > 0 && word->str[word->len - 1] != '_')
            g_string_append_c(word, '_');
    }
    if (word->len > 0 && word->str[word->len - 1] == '_')
        g_string_truncate(word, word->len - 1);
    return g_string_free(g_string_append(word, word->len == 0 ? "table" : ""), FALSE);
}

static char *fold_name(const char *name, NumberFold fold)
{
    GString *out = g_string_new(NULL);
    for (const char *at = name;;) {
        size_t len = 0;
        while (at[len] != '\0' && (fold == FOLD_NOTHING || number_at(at + len) == 0))
            len++;
        size_t digits = number_at(at + len);
        size_t digits_kept = digits > 0 && fold == FOLD_AFTER_FIRST_DIGIT ? 1 : 0;
        g_autofree char *piece = g_strndup(at, len + digits_kept);
        g_autofree char *quoted = table_pattern_quote(piece);
        g_string_append(out, quoted);
        if (digits == 0)
            return g_string_free(out, FALSE);
        g_string_append_c(out, '*');
        at += len + digits;
    }
}

static char *pattern_of(const TableName *table, NumberFold database_fold, NumberFold name_fold)
{
    g_autofree char *database = fold_name(table->database, database_fold);
    g_autofree char *name = fold_name(table->name, name_fold);
    return g_strconcat(database, ".", name, NULL);
}

static void table_group_free(void *data)
{
    TableGroup *group = data;
    g_free(group->pattern);
    g_ptr_array_unref(group->tables);
    g_free(group);
}

/* A name that all of its tables share needs no star. */
static void narrow(TableGroup *group, NumberFold fold)
{
    const TableName *first = group->tables->pdata[0];
    bool one_database = true, one_name = true;
    for (unsigned i = 1; i < group->tables->len; i++) {
        const TableName *other = group->tables->pdata[i];
        one_database &= g_str_equal(first->database, other->database);
        one_name &= g_str_equal(first->name, other->name);
    }
    g_free(group->pattern);
    group->pattern =
        pattern_of(first, one_database ? FOLD_NOTHING : fold, one_name ? FOLD_NOTHING : fold);
}

static GPtrArray *group_by_pattern(const GPtrArray *tables, NumberFold fold)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func(table_group_free);
    g_autoptr(GHashTable) by_pattern = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < tables->len; i++) {
        g_autofree char *pattern = pattern_of(tables->pdata[i], fold, fold);
        TableGroup *group = g_hash_table_lookup(by_pattern, pattern);
        if (group == NULL) {
            group = g_new(TableGroup, 1);
            *group = (TableGroup){g_steal_pointer(&pattern), g_ptr_array_new()};
            g_hash_table_insert(by_pattern, group->pattern, group);
            g_ptr_array_add(groups, group);
        }
        g_ptr_array_add(group->tables, tables->pdata[i]);
    }
    for (unsigned i = 0; i < groups->len; i++)
        narrow(groups->pdata[i], fold);
    return groups;
}

static bool matches_no_other(const TableGroup *group, const GPtrArray *all, bool folds_names)
{
    g_autoptr(TablePattern) pattern = table_pattern_parse(group->pattern, NULL);
    size_t count = 0;
    for (unsigned i = 0; pattern != NULL && i < all->len; i++) {
        const TableName *table = all->pdata[i];
        count += table_pattern_match(pattern, table->database, table->name, folds_names, NULL);
    }
    return count == group->tables->len;
}

static int compare_patterns(const void *a, const void *b)
{
    return strcmp((*(TableGroup *const *)a)->pattern, (*(TableGroup *const *)b)->pattern);
}

GPtrArray *table_groups_find(const GPtrArray *chosen, const GPtrArray *all, bool folds_names,
                             SameKeysTest *alike, void *data)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(table_group_free);
    g_autoptr(GPtrArray) left = g_ptr_array_copy((GPtrArray *)chosen, NULL, NULL);
    for (NumberFold fold = FOLD_NUMBERS; fold <= FOLD_NOTHING; fold++) {
        g_autoptr(GPtrArray) groups = group_by_pattern(left, fold);
        g_ptr_array_set_size(left, 0);
        for (unsigned i = groups->len; i-- > 0;) {
            TableGroup *group = groups->pdata[i];
            if (group->tables->len == 1 ||
                (matches_no_other(group, all, folds_names) && alike(group->tables, data)))
                g_ptr_array_add(found, g_ptr_array_steal_index(groups, i));
            else
                g_ptr_array_extend(left, group->tables, NULL, NULL);
        }
    }
    g_ptr_array_sort(found, compare_patterns);
    return found;
}
