#include "guess.h"

#include "../table_info.h"
#include "cachetail/base/error.h"
#include "cachetail/config/starter.h"
#include "cachetail/mapping/mapping.h"

#define MOST_MAPPINGS 5000

typedef struct {
    Server *source;
    GError *error;
    GString *mappings;
    GString *left_out; /* comments */
    GHashTable *names; /* of the mappings so far */
    GHashTable *words; /* that their keys start with */
} Guesser;

/* ---- Keys ---- */

/* A primary or unique key, as the end of a template. */
typedef struct {
    GString *label;  /* "email", or empty for the primary key */
    GString *parts;  /* ":email:{email}" */
    GString *folded; /* the same with |lower where the collation ignores case */
} ProposedKey;

static void proposed_key_clear(void *data)
{
    ProposedKey *proposed = data;
    g_string_free(proposed->label, TRUE);
    g_string_free(proposed->parts, TRUE);
    g_string_free(proposed->folded, TRUE);
}

static bool add_part(ProposedKey *proposed, const TableColumn *found, bool is_primary)
{
    if (found == NULL || !column_is_spellable(found->type))
        return false;
    const Column *column = found->type;
    g_autofree char *word = name_word(column->name, false),
                    *name = quote_unusual_name(column->name);
    if (!is_primary) {
        g_string_append_printf(proposed->label, "-%s", word);
        g_string_append_printf(proposed->parts, ":%s", word);
        g_string_append_printf(proposed->folded, ":%s", word);
    }
    bool is_binary = column->type == COLUMN_BINARY || column->type == COLUMN_VARBINARY;
    const char *filter = is_binary ? "|hex" : "";
    g_string_append_printf(proposed->parts, ":{%s%s}", name, filter);
    g_string_append_printf(proposed->folded, ":{%s%s}", name,
                           is_caseless_text(column) ? "|lower" : filter);
    return true;
}

/* Empty if the table has no key that can be spelled, or cannot be read. */
static GArray *find_keys(Guesser *guesser, const TableName *name)
{
    GArray *keys = g_array_new(FALSE, FALSE, sizeof(ProposedKey));
    g_array_set_clear_func(keys, proposed_key_clear);
    if (guesser->error != NULL)
        return keys;
    g_autoptr(CatalogTable) table =
        catalog_read(guesser->source, name->database, name->name, &guesser->error);
    CatalogGroup alone = {name->database, (const char *const *)&name->name, 1};
    g_autoptr(GPtrArray) read = table != NULL && table->access == TABLE_READABLE
                                    ? indexes_read(guesser->source, alone, &guesser->error)
                                    : NULL;
    const GPtrArray *indexes = read != NULL ? read->pdata[0] : NULL;
    for (unsigned i = 0; indexes != NULL && i < indexes->len; i++) {
        const TableIndex *index = indexes->pdata[i];
        ProposedKey proposed = {g_string_new(NULL), g_string_new(NULL), g_string_new(NULL)};
        bool usable = index->is_unique;
        for (unsigned j = 0; usable && j < index->columns->len; j++)
            usable = add_part(&proposed, columns_find(table->columns, index->columns->pdata[j]),
                              index->is_primary);
        if (usable)
            g_array_append_val(keys, proposed);
        else
            proposed_key_clear(&proposed);
    }
    return keys;
}

/* Whether one mapping serves all of the tables. */
static bool have_same_keys(Guesser *guesser, const GPtrArray *tables)
{
    g_autoptr(GArray) first = find_keys(guesser, tables->pdata[0]);
    bool same = true;
    for (unsigned i = 1; same && i < tables->len; i++) {
        if (!sample_includes(i, tables->len, SHARDS_READ))
            continue;
        g_autoptr(GArray) other = find_keys(guesser, tables->pdata[i]);
        same = first->len == other->len;
        for (unsigned j = 0; same && j < first->len; j++)
            same = g_string_equal(g_array_index(first, ProposedKey, j).parts,
                                  g_array_index(other, ProposedKey, j).parts);
    }
    return same;
}

/* ---- Tables whose names differ only in their numbers, such as orders_01 and orders_02 ---- */

typedef struct {
    char *pattern;     /* for `table`: it matches these tables and no other */
    GPtrArray *tables; /* of TableName, borrowed */
} TableGroup;

/* How the numbers in a name become stars. Each is tried on the tables that the one before could not
 * group: where orders_* would match orders_archive too, orders_0* and orders_1* do not. */
typedef enum {
    FOLD_NUMBERS,           /* orders_* */
    FOLD_AFTER_FIRST_DIGIT, /* orders_0* */
    FOLD_NOTHING,           /* orders_01 */
} NumberFold;

static char *fold_name(const char *name, NumberFold fold)
{
    GString *out = g_string_new(NULL);
    for (const char *at = name;;) {
        size_t len = 0;
        while (at[len] != '\0' && (fold == FOLD_NOTHING || shard_number_at(at + len) == 0))
            len++;
        size_t digits = shard_number_at(at + len);
        size_t digits_kept = digits > 0 && fold == FOLD_AFTER_FIRST_DIGIT ? 1 : 0;
        g_autofree char *piece = g_strndup(at, len + digits_kept);
        g_autofree char *quoted = quote_unusual_name(piece);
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

/* Puts each of `chosen` in one TableGroup, perhaps alone. `all` is every table that there is. */
static GPtrArray *find_groups(Guesser *guesser, const GPtrArray *chosen, const GPtrArray *all)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(table_group_free);
    g_autoptr(GPtrArray) left = g_ptr_array_copy((GPtrArray *)chosen, NULL, NULL);
    for (NumberFold fold = FOLD_NUMBERS; fold <= FOLD_NOTHING; fold++) {
        g_autoptr(GPtrArray) groups = group_by_pattern(left, fold);
        g_ptr_array_set_size(left, 0);
        for (unsigned i = groups->len; i-- > 0;) {
            TableGroup *group = groups->pdata[i];
            if (group->tables->len == 1 ||
                (matches_no_other(group, all, guesser->source->folds_names) &&
                 have_same_keys(guesser, group->tables)))
                g_ptr_array_add(found, g_ptr_array_steal_index(groups, i));
            else
                g_ptr_array_extend(left, group->tables, NULL, NULL);
        }
    }
    g_ptr_array_sort(found, compare_patterns);
    return found;
}

/* ---- The file ---- */

static const char *choose_word(Guesser *guesser, const TableGroup *group)
{
    const TableName *first = group->tables->pdata[0];
    const TableName *last = group->tables->pdata[group->tables->len - 1];
    g_autofree char *word = name_word(first->name, !g_str_equal(first->name, last->name));
    g_autofree char *database = name_word(first->database, false);
    /* Shards that one glob could not hold still share their keys. */
    if (group->tables->len > 1 && g_hash_table_contains(guesser->words, word))
        return g_hash_table_lookup(guesser->words, word);
    g_autofree char *wish = g_hash_table_contains(guesser->words, word)
                                ? g_strconcat(database, "_", word, NULL)
                                : g_strdup(word);
    g_autofree char *allowed =
        g_strconcat(g_str_has_prefix(wish, OWN_KEY_PREFIX) ? "app_" : "", wish, NULL);
    return take_unique(guesser->words, allowed);
}

static bool would_load(const char *table, const char *key)
{
    TablePattern *pattern = table_pattern_parse(table, NULL);
    g_autoptr(Mapping) mapping = pattern != NULL ? mapping_new("", pattern, "", 0) : NULL;
    return mapping != NULL && mapping_add_key(mapping, key, NULL) && !strpbrk(table, "\n\r\t\f") &&
           !strpbrk(key, "\n\r\t\f");
}

static bool write_mapping(Guesser *guesser, const TableGroup *group, const char *word,
                          const ProposedKey *proposed)
{
    g_autofree char *key = g_strconcat(word, proposed->parts->str, NULL);
    if (!would_load(group->pattern, key))
        return false;
    g_autofree char *wish = g_strdup_printf("%.60s%s%.50s", word, proposed->label->len ? "-by" : "",
                                            proposed->label->str);
    GString *out = guesser->mappings;
    g_string_append(out, out->len > 0 ? ",\n" : "");
    if (!g_string_equal(proposed->parts, proposed->folded)) {
        g_autofree char *folded = g_strconcat(word, proposed->folded->str, NULL);
        g_autofree char *quoted = config_quote(bytes_of_text(folded));
        g_string_append_printf(out, "  # If the application lower-cases it: key = %s;\n", quoted);
    }
    g_autofree char *table = config_quote(bytes_of_text(group->pattern));
    g_autofree char *template = config_quote(bytes_of_text(key));
    g_string_append_printf(out, "  { name = \"%s\"; table = %s; key = %s; }",
                           name_mapping(guesser->names, wish), table, template);
    return true;
}

static void write_group(Guesser *guesser, const TableGroup *group)
{
    g_autoptr(GArray) keys = find_keys(guesser, group->tables->pdata[0]);
    const char *word = choose_word(guesser, group);
    bool mapped = false;
    for (unsigned i = 0; i < keys->len; i++)
        mapped |= write_mapping(guesser, group, word, &g_array_index(keys, ProposedKey, i));
    g_autofree char *shown = bytes_printable(bytes_of_text(group->pattern));
    if (!mapped)
        g_string_append_printf(
            guesser->left_out,
            "# %s is left out: it has no primary or unique key that is usable.\n", shown);
}

static bool write_mappings(Guesser *guesser, const GPtrArray *chosen, const GPtrArray *all,
                           GError **error)
{
    g_autoptr(GPtrArray) groups = find_groups(guesser, chosen, all);
    for (unsigned i = 0; i < groups->len; i++) {
        write_group(guesser, groups->pdata[i]);
        if (MAX(groups->len, g_hash_table_size(guesser->names)) > MOST_MAPPINGS)
            return error_config(error,
                                "there would be over %d mappings; name the databases or "
                                "tables that are cached",
                                MOST_MAPPINGS);
    }
    if (guesser->error != NULL) {
        g_propagate_error(error, g_steal_pointer(&guesser->error));
        return false;
    }
    return guesser->mappings->len > 0 ||
           error_fail(error, "no table that the account may read has a primary or unique key; "
                             "GRANT SELECT on the tables that are cached");
}

bool guess_mappings(GString *out, Server *source, const GPtrArray *chosen, const GPtrArray *all,
                    GError **error)
{
    g_autoptr(GString) mappings = g_string_new(NULL), left_out = g_string_new(NULL);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) words = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Guesser guesser = {source, NULL, mappings, left_out, names, words};
    bool written = write_mappings(&guesser, chosen, all, error);
    g_clear_error(&guesser.error);
    if (!written)
        return false;
    g_string_append_printf(
        out,
        "\n# The cache is empty, so these keys are guesses from primary and unique keys. Better "
        "run\n"
        "# `init` again once it is in use, and see that `redis` has the right db. Or else write "
        "each\n"
        "# key exactly as the application does, and remove those that it does not cache. Map only\n"
        "# keys that it reloads on a miss. In a key, {@1} is what a * in `table` matched.\n"
        "mappings = (\n%s\n);\n%s",
        mappings->str, left_out->str);
    return true;
}
