/* What in the user's schema and settings turns exact deletes into sweeps. */
#include "cachetail/schema/schema_fetch.h"
#include "checker.h"

#define MARIADB_OMITS_GENERATED 110800 /* 10.11 logs them; the versions between were not tried */

/* Whether the server finds rows by this column, and so always logs it. */
static bool identifies_rows(const Table *table, const char *column)
{
    bool has_key = false;
    for (unsigned i = 0; i < table->columns->len; i++)
        has_key |= ((const TableColumn *)table->columns->pdata[i])->primary;
    return !has_key || columns_find(table->columns, column)->primary;
}

static void check_input(Checker *checker, GHashTable *plan, const CheckedMapping *checked,
                        const MappedTable *shard, const Column *column)
{
    const Table *table = shard->table;
    bool is_mariadb = checker->source->flavor == FLAVOR_MARIADB;
    const char *ordinary = "have a trigger keep the text in an ordinary column, and use that";
    if (is_mariadb && checker->source->version >= MARIADB_OMITS_GENERATED &&
        columns_find(table->columns, column->name)->generated)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, checked->subject, "row-image", ordinary, column->name),
                   "this MariaDB does not log the old value of the generated column %s.%s.%s, so "
                   "every UPDATE and DELETE is a sweep",
                   table->database, table->name, column->name);
    if (!column_is_spellable(column))
        report_add(
            checker->report,
            FINDING(LEVEL_WARNING, checked->subject, "unspellable",
                    .fix = is_mariadb
                               ? ordinary
                               : "add a stored generated column that holds the text, and use that",
                    .topic = column->name),
            "%s.%s.%s (%s) has no exact text in the binlog, so every change is a sweep",
            table->database, table->name, column->name, column->column_type);
    const char *image = server_variable(checker->source, "binlog_row_image");
    bool is_blob = column->type == COLUMN_TEXT || column->type == COLUMN_BLOB;
    if ((g_str_equal(image, "MINIMAL") || (g_str_equal(image, "NOBLOB") && is_blob)) &&
        !identifies_rows(table, column->name) &&
        !(g_hash_table_contains(plan, table) && table->is_innodb))
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, checked->subject, "row-image",
                           .fix = "SET GLOBAL binlog_row_image = 'FULL'; and the same in the "
                                  "option file",
                           .topic = column->name),
                   "binlog_row_image = %s leaves out the old value of %s.%s.%s, so every UPDATE "
                   "and DELETE is a sweep",
                   image, table->database, table->name, column->name);
}

static void check_inputs(Checker *checker, GHashTable *plan, const CheckedMapping *checked,
                         const MappedTable *shard)
{
    const Mapping *mapping = shard->mapping;
    for (size_t i = 0; i < mapping->input_count; i++)
        if (schema_needs_input(checker->schema, mapping, i))
            check_input(checker, plan, checked, shard,
                        columns_find(shard->table->columns, mapping->inputs[i].name)->type);
}

static void report_cascade(Checker *checker, GHashTable *plan, const CheckedMapping *checked,
                           const Mapping *mapping, const Table *root, const Cascade *cascade)
{
    Report *report = checker->report;
    const Server *source = checker->source;
    const char *cause = cascade->cause == ROWS_DELETE ? "a DELETE from" : "an UPDATE of the key of";
    const char *unknown = cascade_find_unknown(checker->schema, cascade, mapping);
    /* The shards of a parent make one finding, so the topic leaves out their numbers. */
    g_autofree char *group = g_strdup(root->name);
    g_strstrip(g_strdelimit(group, G_CSET_DIGITS, ' '));
    const char *topic =
        report_text("%s %s %s %d", cause, group, cascade->links[0].column, unknown != NULL);
    const char *path = report_text("%s %s.%s cascades to %s.%s (foreign key on %s)", cause,
                                   root->database, root->name, cascade->table->database,
                                   cascade->table->name, cascade->links[0].column);
    CheckFinding finding = FINDING(LEVEL_OK, checked->subject, "cascade", .topic = topic);
    if (schema_fetch_habits(source).logs_cascades) {
        report_add(report, finding, "%s; this server logs those rows, which gives exact keys",
                   path);
    } else if (unknown == NULL && root->access == TABLE_READABLE) {
        report_add(report, finding, "%s; the parent's row gives exact keys", path);
    } else if (g_hash_table_contains(plan, cascade->table)) {
        report_add(report, finding, "%s; a snapshot gives those rows, and so exact keys", path);
    } else {
        finding.level = LEVEL_WARNING;
        finding.fix =
            root->access != TABLE_READABLE
                ? "GRANT SELECT on the parent table"
                : "if that is frequent, have the application change the child rows itself, "
                  "and make the foreign key RESTRICT";
        report_add(report, finding,
                   "%s; those rows are not logged, so %s is unknown and it is a sweep", path,
                   unknown != NULL ? unknown : "the key");
    }
}

static void check_cascades_from(Checker *checker, GHashTable *plan, const Table *root)
{
    g_autoptr(GPtrArray) cascades = cascades_from(checker->schema, root);
    for (unsigned i = 0; i < cascades->len; i++) {
        const Cascade *cascade = cascades->pdata[i];
        for (unsigned u = 0; u < cascade->table->uses->len; u++) {
            const Mapping *mapping = g_array_index(cascade->table->uses, Use, u).mapping;
            const CheckedMapping *checked = checker->mappings;
            while (checked->mapping != mapping_declared(mapping))
                checked++;
            if (cascade_matters(cascade, mapping))
                report_cascade(checker, plan, checked, mapping, root, cascade);
        }
    }
}

void check_costs(Checker *checker)
{
    g_autoptr(GHashTable) plan =
        lookback_plan(checker->schema, schema_fetch_habits(checker->source));
    for (size_t i = 0; i < checker->mapping_count; i++)
        for (unsigned j = 0; j < checker->mappings[i].shards->len; j++)
            check_inputs(checker, plan, &checker->mappings[i],
                         checker->mappings[i].shards->pdata[j]);
    for (unsigned i = 0; i < checker->tables->len; i++)
        check_cascades_from(checker, plan, checker->tables->pdata[i]);
}
