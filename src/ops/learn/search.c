#include "search.h"

#include "../table_info.h"
#include "cachetail/ops/leads.h"

#define FIRST_ROWS 64    /* of each table */
#define ROWS_SCREENED 20 /* for each text */
#define MOST_LEADS 16    /* for each subject */
#define CELLS_DIGESTED 100000
#define MOST_PAIRS_TRIED 50 /* for each subject */

typedef struct {
    TableReader *reader;
    TableSearch *found;
    GHashTable *shards; /* for each pattern, an array of the tables that it matches */
} Searcher;

/* ---- Shards ---- */

/* With {#} for each number that ends a word. */
static void append_pattern(GString *out, const char *name, bool folds)
{
    for (const char *at = name; *at != '\0';) {
        size_t len = 0;
        while (at[len] != '\0' && !(folds && shard_number_at(at + len) > 0))
            len++;
        g_autofree char *piece = g_strndup(at, len), *quoted = quote_unusual_name(piece);
        g_string_append_printf(out, "%s%s", quoted, at[len] != '\0' ? "{#}" : "");
        at += len + shard_number_at(at + len);
    }
}

char *search_name_tables(const TableOutline *table, bool as_shard)
{
    GString *out = g_string_new(NULL);
    append_pattern(out, table->database, as_shard);
    append_pattern(g_string_append_c(out, '.'), table->name, as_shard);
    return g_string_free(out, FALSE);
}

static GHashTable *group_shards(const GPtrArray *tables)
{
    GHashTable *shards =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (unsigned i = 0; i < tables->len; i++) {
        g_autofree char *pattern = search_name_tables(tables->pdata[i], true);
        GPtrArray *alike = g_hash_table_lookup(shards, pattern);
        if (alike == NULL)
            g_hash_table_insert(shards, g_steal_pointer(&pattern), alike = g_ptr_array_new());
        g_ptr_array_add(alike, tables->pdata[i]);
    }
    return shards;
}

/* NULL unless there are several, with the same columns. */
static const GPtrArray *find_shards(const Searcher *searcher, const TableOutline *table)
{
    g_autofree char *pattern = search_name_tables(table, true);
    const GPtrArray *alike = g_hash_table_lookup(searcher->shards, pattern);
    for (unsigned i = 0; i < alike->len; i++) {
        const TableOutline *other = alike->pdata[i];
        if (other->count != table->count)
            return NULL;
        for (unsigned j = 0; j < table->count; j++)
            if (!g_str_equal(other->columns[j].type->name, table->columns[j].type->name))
                return NULL;
    }
    return alike->len > 1 ? alike : NULL;
}

/* ---- Trials ---- */

static void give_rows(Searcher *searcher, Trial *trial, SqlResult *rows)
{
    if (rows == NULL)
        return;
    g_ptr_array_add(searcher->found->results, rows);
    trial_take_rows(trial, rows->cells, rows->row_count);
}

static void undo_digests(Searcher *searcher, const Subject *subject, const Lead *lead)
{
    size_t unknown = 0;
    for (size_t i = 0; i < subject->count; i++)
        unknown += lead->part->texts[i] == NULL;
    bool is_needed = unknown > 0 && column_is_text(lead->table->columns[lead->column].type);
    g_autoptr(SqlResult) cells =
        is_needed ? read_first_cells(searcher->reader, lead->table, lead->column, CELLS_DIGESTED)
                  : NULL;
    for (size_t i = 0; cells != NULL && i < cells->row_count; i++)
        if (cells->cells[i].len > 0)
            part_try_digest(subject, lead->part, cells->cells[i]);
}

/* `shards`, unless NULL, stand in for the lead's table. */
static Trial *try_lead(Searcher *searcher, const Subject *subject, const Lead *lead,
                       const GPtrArray *shards)
{
    Trial *trial = trial_new(subject, shards != NULL ? shards->pdata[0] : lead->table);
    if (lead->part == NULL) {
        give_rows(searcher, trial, read_first_rows(searcher->reader, lead->table, MOST_ROWS_TRIED));
        trial_weigh(trial);
        return trial;
    }
    trial_bind(trial, lead->part, lead->column);
    trial->shards = shards != NULL ? shards->len : 0;
    KeySet texts = {0};
    for (size_t i = 0; i < subject->count; i++)
        if (lead->part->texts[i] != NULL)
            key_set_add(&texts, bytes_of_string(lead->part->texts[i]));
    for (unsigned i = 0; i < MAX(trial->shards, 1); i++)
        give_rows(searcher, trial,
                  read_rows_by(searcher->reader, shards != NULL ? shards->pdata[i] : lead->table,
                               lead->column, &texts, MOST_ROWS_TRIED));
    key_set_clear(&texts);
    trial_weigh(trial);
    return trial;
}

static bool is_tried_with_shards(const GPtrArray *trials, const Lead *lead, const GPtrArray *shards)
{
    for (unsigned i = 0; shards != NULL && i < trials->len; i++) {
        const Trial *trial = trials->pdata[i];
        if (trial->shards > 0 && trial->table == shards->pdata[0] &&
            trial->bindings[0].part == lead->part && trial->bindings[0].column == lead->column)
            return true;
    }
    return false;
}

static void follow_lead(Searcher *searcher, const Subject *subject, const Lead *lead,
                        GPtrArray *trials)
{
    const GPtrArray *shards = lead->part != NULL ? find_shards(searcher, lead->table) : NULL;
    if (is_tried_with_shards(trials, lead, shards))
        return;
    if (lead->part != NULL)
        undo_digests(searcher, subject, lead);
    g_autoptr(Trial) alone = try_lead(searcher, subject, lead, NULL);
    bool may_be_sharded = shards != NULL && trial_holds(alone) && alone->found < subject->count;
    g_autoptr(Trial) together = may_be_sharded ? try_lead(searcher, subject, lead, shards) : NULL;
    bool is_sharded =
        together != NULL && together->matched > alone->matched && trial_holds(together);
    g_ptr_array_add(trials, is_sharded ? g_steal_pointer(&together) : g_steal_pointer(&alone));
}

/* ---- Keys of two columns, of which the first has too many rows to find the right one ---- */

static Trial *try_pair(Searcher *searcher, const Subject *subject, const TableOutline *table,
                       const unsigned columns[2], const KeyPart *first, const KeyPart *second)
{
    Trial *trial = trial_new(subject, table);
    trial_bind(trial, first, columns[0]);
    trial_bind(trial, second, columns[1]);
    Bytes texts[2 * MOST_SPECIMENS];
    for (size_t i = 0; i < subject->count; i++) {
        texts[2 * i] = part_text(subject, first, i);
        texts[2 * i + 1] = part_text(subject, second, i);
    }
    give_rows(searcher, trial,
              read_rows_by_pair(searcher->reader, table, columns, texts, subject->count));
    trial_weigh(trial);
    return trial;
}

static bool is_explained(const GPtrArray *trials)
{
    for (unsigned i = 0; i < trials->len; i++)
        if (((const Trial *)trials->pdata[i])->matched * 2 >
            ((const Trial *)trials->pdata[i])->subject->count)
            return true;
    return false;
}

static void try_pairs(Searcher *searcher, const Subject *subject, const GPtrArray *large,
                      GPtrArray *trials)
{
    /* The plain variables come first among the parts. Of those, the last two are taken. */
    unsigned variables = 0;
    for (unsigned i = 0; i < subject->family->atoms->len; i++)
        variables += atom_is_variable(g_array_index(subject->family->atoms, Atom, i).kind);
    if (large->len == 0 || variables < 2 || variables > subject->parts->len)
        return;
    KeyPart *const *parts = (KeyPart **)subject->parts->pdata + variables - 2;
    size_t tried = 0;
    for (unsigned i = 0; i < 2 * large->len && tried < MOST_PAIRS_TRIED && !is_explained(trials);
         i++) {
        /* Those whose names agree go first. */
        const TableOutline *table = large->pdata[i % large->len];
        if (words_have_name(bytes_of_string(subject->words), &table->names) != (i < large->len))
            continue;
        for (unsigned column = 0; column < table->count; column++) {
            uint64_t partners = table->columns[column].partners;
            if (partners == 0 || (partners & (partners - 1)) != 0)
                continue;
            unsigned columns[] = {column, (unsigned)__builtin_ctzll(partners)};
            g_ptr_array_add(trials,
                            try_pair(searcher, subject, table, columns, parts[0], parts[1]));
            g_ptr_array_add(trials,
                            try_pair(searcher, subject, table, columns, parts[1], parts[0]));
            tried++;
        }
    }
}

/* ---- Every table ---- */

/* Returns whether the table has more than its first rows. */
static bool screen(TableReader *reader, Leads *leads, const TableOutline *table, size_t first_rows)
{
    g_autoptr(SqlResult) first = read_first_rows(reader, table, first_rows);
    if (first == NULL || first->row_count == 0)
        return false;
    leads_take_rows(leads, table, first->cells, first->row_count, true);
    for (unsigned i = 0; first->row_count == first_rows && i < table->count; i++) {
        g_autoptr(SqlResult) rows =
            table->columns[i].is_indexed
                ? read_rows_by(reader, table, i, leads_texts(leads), ROWS_SCREENED)
                : NULL;
        if (rows != NULL)
            leads_take_rows(leads, table, rows->cells, rows->row_count, false);
    }
    return first->row_count == first_rows;
}

TableSearch *search_tables(TableReader *reader, const GPtrArray *subjects)
{
    TableSearch *found = g_new(TableSearch, 1);
    *found = (TableSearch){g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
                           g_ptr_array_new_with_free_func((GDestroyNotify)sql_result_free)};
    if (subjects->len == 0)
        return found;
    g_autoptr(Leads) leads = leads_new(subjects);
    g_autoptr(GPtrArray) large = g_ptr_array_new();
    for (unsigned i = 0; i < reader->tables->len; i++)
        if (screen(reader, leads, reader->tables->pdata[i], FIRST_ROWS))
            g_ptr_array_add(large, reader->tables->pdata[i]);
    g_autoptr(GHashTable) shards = group_shards(reader->tables);
    Searcher searcher = {reader, found, shards};
    for (unsigned i = 0; i < subjects->len; i++) {
        GPtrArray *trials = g_ptr_array_new_with_free_func((GDestroyNotify)trial_free);
        g_ptr_array_add(found->trials, trials);
        g_autoptr(GArray) best = leads_best(leads, i, MOST_LEADS);
        for (unsigned j = 0; j < best->len; j++)
            follow_lead(&searcher, subjects->pdata[i], &g_array_index(best, Lead, j), trials);
        try_pairs(&searcher, subjects->pdata[i], large, trials);
    }
    return found;
}

void table_search_free(TableSearch *search)
{
    if (search == NULL)
        return;
    g_ptr_array_unref(search->trials);
    g_ptr_array_unref(search->results);
    g_free(search);
}
