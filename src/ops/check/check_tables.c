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
    g_autoptr(GList) tables = schema_tables(checker->schema);
    for (const GList *link = tables; link != NULL; link = link->next) {
        const Table *table = link->data;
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

static void track_tables(Checker *checker, CheckedMapping *checked, const GPtrArray *names)
{
    const TablePattern *pattern = checked->mapping->table;
    g_autoptr(GPtrArray) matching = g_ptr_array_new();
    for (unsigned i = 0; i < names->len; i++) {
        TableName *name = names->pdata[i];
        if (table_pattern_match(pattern, name->database, name->name, checker->source->folds_names,
                                NULL))
            g_ptr_array_add(matching, name);
    }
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

/* Returns whether it is InnoDB. */
static bool check_engine(Checker *checker, const CheckedMapping *checked, const Table *table)
{
    g_autofree char *database = sql_literal(table->database), *name = sql_literal(table->name);
    g_autoptr(SqlResult) row = sql_query(checker->source->sql, NULL,
                                         "SELECT ENGINE FROM information_schema.TABLES WHERE "
                                         "TABLE_SCHEMA = %s AND TABLE_NAME = %s",
                                         database, name);
    if (row == NULL || !g_str_equal(sql_text(row, 0, 0), "MEMORY"))
        return row != NULL && g_str_equal(sql_text(row, 0, 0), "InnoDB");
    g_autofree char *quoted = sql_table_name(table->database, table->name);
    const char *fix = report_text("ALTER TABLE %s ENGINE = InnoDB;", quoted);
    report_add(checker->report, FINDING(LEVEL_WARNING, checked->subject, "memory", fix, ""),
               "%s.%s is a MEMORY table: a restart empties it, and its keys can outlive that",
               table->database, table->name);
    return false;
}

static void add_shard(Checker *checker, CheckedMapping *checked, const Table *table,
                      const Mapping *of_rows)
{
    const Mapping *mapping = checked->mapping;
    g_autoptr(GError) error = NULL;
    MappedTable shard = {
        table, of_rows,
        .indexes = read_table_indexes(checker->source, table->database, table->name, &error)};
    if (shard.indexes == NULL) {
        report_error(checker->report, checked->subject, "query", error);
        return;
    }
    table_pattern_match(mapping->table, table->database, table->name, checker->source->folds_names,
                        &shard.match);
    schema_key_columns(checker->schema, table, mapping, shard.columns);
    shard.shapes = g_ptr_array_new_with_free_func((GDestroyNotify)shape_free);
    for (size_t key = 0; key < mapping->key_count; key++) {
        g_autoptr(Pb__Sweep) all =
            mapping_sweep(mapping, key, &shard.match, NULL, shard.columns, "");
        g_ptr_array_add(shard.shapes, shape_compile(all->key, NULL));
    }
    shard.is_innodb = check_engine(checker, checked, table);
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

void check_tables(Checker *checker)
{
    checker->schema = schema_new(checker->config, checker->source->folds_names);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) names = catalog_list(checker->source, &error);
    for (size_t i = 0; names != NULL && i < checker->mapping_count; i++)
        track_tables(checker, &checker->mappings[i], names);
    if (names == NULL || !schema_fetch_all(checker->schema, checker->source, &error)) {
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
