/* Whether each mapping's tables and columns exist, and reach the binlog. */
#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"
#include "cachetail/mapping/sweep.h"
#include "checker.h"

static bool list_has(const Checker *checker, const char *list, const char *database)
{
    g_auto(GStrv) names = g_strsplit(list, ",", 0);
    for (char **name = names; *name != NULL; name++)
        if ((checker->source->folds_names ? g_ascii_strcasecmp : strcmp)(*name, database) == 0)
            return true;
    return false;
}

static const char *filter_of(const Checker *checker, const char *name)
{
    const SqlResult *status = checker->binlog;
    return status != NULL ? sql_text(status, 0, sql_field_index(status, name)) : "";
}

static void check_logged(Checker *checker, const char *subject, const char *database)
{
    const char *only = filter_of(checker, "Binlog_Do_DB");
    const char *ignored = filter_of(checker, "Binlog_Ignore_DB");
    bool is_logged =
        *only != '\0' ? list_has(checker, only, database) : !list_has(checker, ignored, database);
    if (is_logged)
        return;
    const char *setting = *only != '\0' ? "binlog_do_db" : "binlog_ignore_db";
    const char *fix =
        report_text("remove %s from the server's option file, and restart it", setting);
    report_add(checker->report, FINDING(LEVEL_WRONG, subject, "binlog-filter", fix, setting),
               "%s keeps the database %s out of the binlog, so its changes cannot be seen", setting,
               database);
}

static void check_filters(Checker *checker)
{
    const char *subject = report_text("MySQL %s", checker->source->endpoint->label);
    if (*filter_of(checker, "Binlog_Do_DB") || *filter_of(checker, "Binlog_Ignore_DB"))
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, subject, "binlog-filtered",
                           .fix = "remove binlog_do_db and binlog_ignore_db from the option file"),
                   "the binlog is filtered by database: a TRUNCATE or ALTER is left out if the "
                   "session's default database is, whichever table it names");
    /* A table that SQL reads, or that cascades into a mapped one, matters as much. */
    for (unsigned i = 0; i < checker->tables->len; i++) {
        const Table *table = checker->tables->pdata[i];
        if (table->uses->len == 0 || g_array_index(table->uses, Use, 0).mapping->derivation != NULL)
            check_logged(checker, subject, table->database);
    }
}

static void report_missing(Checker *checker, const CheckedMapping *checked, const GPtrArray *names,
                           const char *written, const char *fault)
{
    g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < names->len; i++) {
        const TableName *name = names->pdata[i];
        g_ptr_array_add(known, g_strconcat(name->database, ".", name->name, NULL));
    }
    const char *meant = suggest_nearest(written, (const char *const *)known->pdata, known->len);
    g_autofree char *account = read_current_account(checker->source);
    const char *fix =
        meant != NULL && !g_str_equal(meant, written)
            ? report_text("did you mean \"%s\"?", meant)
            : report_text("correct \"table\", or GRANT SELECT ON *.* TO %s;", account);
    report_add(checker->report, FINDING(LEVEL_WRONG, checked->subject, "table", fix, ""), "%s",
               fault);
}

/* For each mapping, an array of the TableNames that it matches. */
static GHashTable *match_tables(const Checker *checker, const GPtrArray *names)
{
    GHashTable *matches =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < checker->mapping_count; i++)
        g_hash_table_insert(matches, (void *)checker->mappings[i].mapping, g_ptr_array_new());
    g_autoptr(MappingIndex) index =
        mapping_index_new(checker->config->mappings, checker->source->folds_names);
    g_autoptr(GArray) uses = g_array_new(FALSE, FALSE, sizeof(Use));
    for (unsigned i = 0; i < names->len; i++) {
        TableName *name = names->pdata[i];
        mapping_index_find(index, name->database, name->name, g_array_set_size(uses, 0));
        for (unsigned j = 0; j < uses->len; j++)
            g_ptr_array_add(g_hash_table_lookup(matches, g_array_index(uses, Use, j).mapping),
                            name);
    }
    return matches;
}

static void track_tables(Checker *checker, CheckedMapping *checked, const GPtrArray *matching)
{
    const TablePattern *pattern = checked->mapping->table;
    checked->table_count = matching->len;
    for (unsigned i = 0; i < matching->len; i++) {
        const TableName *name = matching->pdata[i];
        check_logged(checker, checked->subject, name->database);
        Table *table = sample_includes(i, matching->len, SHARDS_READ)
                           ? schema_track(checker->schema, name->database, name->name)
                           : NULL;
        if (table != NULL)
            g_ptr_array_add(checked->tables, table);
    }
    /* Those that are named in full are all read, and so told if they are missing. */
    for (size_t i = 0; i < pattern->count; i++) {
        const TableGlob *glob = &pattern->globs[i];
        Table *table = glob->stars == 0 && !pattern->is_optional
                           ? schema_track(checker->schema, glob->database[0], glob->table[0])
                           : NULL;
        if (table != NULL && !g_ptr_array_find(checked->tables, table, NULL))
            g_ptr_array_add(checked->tables, table);
    }
}

static void check_engine(Checker *checker, const CheckedMapping *checked, const Table *table)
{
    if (!table->is_memory)
        return;
    g_autofree char *quoted = sql_table_name(table->database, table->name);
    const char *fix = report_text("ALTER TABLE %s ENGINE = InnoDB;", quoted);
    report_add(checker->report, FINDING(LEVEL_WARNING, checked->subject, "memory", fix, ""),
               "%s.%s is a MEMORY table: a restart empties it, and its keys can outlive that",
               table->database, table->name);
}

static void add_shard(Checker *checker, CheckedMapping *checked, const Table *table,
                      const Mapping *of_rows)
{
    const Mapping *mapping = checked->mapping;
    MappedTable shard = {table, of_rows,
                         .indexes = g_ptr_array_ref(g_hash_table_lookup(checker->indexes, table))};
    table_pattern_match(mapping->table, table->database, table->name, checker->source->folds_names,
                        &shard.match);
    schema_key_columns(checker->schema, table, mapping, shard.columns);
    shard.shapes = g_ptr_array_new_with_free_func((GDestroyNotify)shape_free);
    for (size_t key = 0; key < mapping->key_count; key++) {
        g_autoptr(Pb__Sweep) all =
            mapping_sweep(mapping, key, &shard.match, NULL, shard.columns, "");
        g_ptr_array_add(shard.shapes, shape_compile(all->key, NULL));
    }
    check_engine(checker, checked, table);
    g_ptr_array_add(checked->shards, g_memdup2(&shard, sizeof shard));
}

static void add_derived(Checker *checker, CheckedMapping *checked)
{
    const Compilation *only = schema_compilations(checker->schema, checked->mapping)->pdata[0];
    for (unsigned i = 0; only->compiled != NULL && i < only->compiled->mappings->len; i++) {
        const Mapping *derived = only->compiled->mappings->pdata[i];
        const Derivation *from = derived->derivation;
        const Table *table = schema_find(checker->schema, from->database, from->table);
        if (table->unseen_cascade != NULL)
            report_add(checker->report, FINDING(LEVEL_WRONG, checked->subject, "grant"), "%s",
                       table->unseen_cascade);
        if (!from->takes_old_rows_only)
            add_shard(checker, checked, table, derived);
    }
}

static void check_mapping(Checker *checker, CheckedMapping *checked, const GPtrArray *names)
{
    const char *pattern = checked->mapping->table->text;
    if (checked->tables->len == 0 && checked->mapping->table->is_optional)
        report_add(checker->report, FINDING(LEVEL_OK, checked->subject, "tables"),
                   "no table matches %s, which is optional", pattern);
    else if (checked->tables->len == 0)
        report_missing(checker, checked, names, pattern,
                       report_text("no table matches %s", pattern));
    for (unsigned i = 0; i < checked->tables->len; i++) {
        const Table *table = checked->tables->pdata[i];
        g_autofree char *fault = schema_find_fault(checker->schema, table, checked->mapping);
        if (fault == NULL) {
            add_shard(checker, checked, table, checked->mapping);
        } else if (table->access != TABLE_READABLE) {
            report_missing(checker, checked, names,
                           report_text("%s.%s", table->database, table->name), fault);
        } else {
            /* Shards that differ only in their names make one finding. */
            g_autofree char *name = g_strconcat(table->database, ".", table->name, NULL);
            g_autoptr(GString) topic = g_string_new(fault);
            g_string_replace(topic, name, "", 0);
            report_add(checker->report,
                       FINDING(LEVEL_WRONG, checked->subject,
                               table->unseen_cascade != NULL ? "grant" : "column",
                               .topic = topic->str),
                       "%s", fault);
        }
    }
    if (checked->shards->len == 0 || checked->shards->len < checked->tables->len)
        return;
    CheckFinding fine = FINDING(LEVEL_OK, checked->subject, "tables");
    if (table_pattern_sole_name(checked->mapping->table) != NULL)
        report_add(checker->report, fine, "%s has the columns", pattern);
    else
        report_add(checker->report, fine,
                   "%s matches %zu tables; the %u that were read have the columns", pattern,
                   checked->table_count, checked->tables->len);
}

/* Of as many tables from `first` on as can be read together. Returns how many, or 0. */
static size_t read_indexes(Checker *checker, unsigned first, GError **error)
{
    Table **tables = (Table **)checker->tables->pdata + first;
    const char *names[MOST_GROUPED_TABLES];
    const Table *readable[MOST_GROUPED_TABLES];
    CatalogGroup group = {tables[0]->database, names, 0};
    size_t count = 0;
    for (; count < MIN(checker->tables->len - first, MOST_GROUPED_TABLES) &&
           g_str_equal(tables[count]->database, group.database);
         count++) {
        if (tables[count]->access != TABLE_READABLE)
            continue;
        readable[group.count] = tables[count];
        names[group.count++] = tables[count]->name;
    }
    g_autoptr(GPtrArray) read = indexes_read(checker->source, group, error);
    for (size_t i = 0; read != NULL && i < group.count; i++)
        g_hash_table_insert(checker->indexes, (void *)readable[i], g_ptr_array_ref(read->pdata[i]));
    return read != NULL ? count : 0;
}

static bool read_tables(Checker *checker, const GPtrArray *names, GError **error)
{
    g_autoptr(GHashTable) matches = match_tables(checker, names);
    for (size_t i = 0; i < checker->mapping_count; i++)
        track_tables(checker, &checker->mappings[i],
                     g_hash_table_lookup(matches, checker->mappings[i].mapping));
    if (!schema_fetch_all(checker->schema, checker->source, error))
        return false;
    g_autoptr(GList) tables = schema_tables(checker->schema);
    for (const GList *link = tables; link != NULL; link = link->next)
        g_ptr_array_add(checker->tables, link->data);
    g_ptr_array_sort(checker->tables, table_compare_indirectly);
    for (size_t done = 0, count = 0; done < checker->tables->len; done += count)
        if ((count = read_indexes(checker, done, error)) == 0)
            return false;
    return true;
}

void check_tables(Checker *checker)
{
    checker->schema = schema_new(checker->config, checker->source->folds_names);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) names = catalog_list(checker->source, &error);
    if (names == NULL || !read_tables(checker, names, &error)) {
        report_error(checker->report, "MySQL", "query", error);
        return;
    }
    check_filters(checker);
    schema_note_cascading_rows(checker->schema);
    for (size_t i = 0; i < checker->mapping_count; i++)
        if (mapping_query(checker->mappings[i].mapping) != NULL)
            add_derived(checker, &checker->mappings[i]);
        else
            check_mapping(checker, &checker->mappings[i], names);
}
