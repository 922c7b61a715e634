#include "cachetail/ops/check.h"
#include "cachetail/ops/deployment.h"

#include "checker.h"

/* So that no SELECT of ours keeps a production server busy. */
#define STATEMENT_LIMIT (3 * SECOND)

static void shard_free(void *data)
{
    MappedTable *shard = data;
    g_ptr_array_unref(shard->indexes);
    g_ptr_array_unref(shard->shapes);
    g_free(shard);
}

static void add_mappings(Checker *checker)
{
    checker->mapping_count = checker->config->mappings->len;
    checker->mappings = g_new(CheckedMapping, checker->mapping_count);
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const Mapping *mapping = checker->config->mappings->pdata[i];
        checker->mappings[i] = (CheckedMapping){
            .mapping = mapping,
            .subject = mapping->preset != NULL ? check_subject_of_preset(checker->report, mapping)
                                               : report_text("%s:%u: mapping \"%s\"", mapping->file,
                                                             mapping->line, mapping->name),
            .tables = g_ptr_array_new(),
            .shards = g_ptr_array_new_with_free_func(shard_free),
            .examples = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
            .cached = g_new(GPtrArray *, mapping->key_count),
        };
        for (size_t key = 0; key < mapping->key_count; key++)
            checker->mappings[i].cached[key] =
                g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    }
}

static void check_deployment(Checker *checker)
{
    g_autoptr(Journal) journal = journal_open(checker->config, JOURNAL_READ, NULL);
    g_autoptr(GError) error = NULL;
    DeploymentQuery query = {checker->config, journal, .uses_redis = true};
    if (journal != NULL && deployment_judge(&query, 0, &error) == DEPLOYMENT_FOREIGN)
        report_error(checker->report, "Journal", "shared-name", error);
}

static void check_journal(Checker *checker)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *found = journal_probe(checker->config, &error);
    if (found == NULL) {
        report_error(checker->report, "Journal", "journal", error);
        return;
    }
    report_add(checker->report, FINDING(LEVEL_OK, "Journal", "journal"), "%s", found);
    if (!journal_check_copies(checker->config, &error))
        report_error(checker->report, "Journal", "copies", error);
    if (checker->config->kafka.brokers != NULL)
        check_deployment(checker);
}

static void check_servers(Checker *checker)
{
    check_mysql(checker);
    check_journal(checker);
    check_redis(checker);
    if (checker->source != NULL) {
        check_tables(checker);
        g_autoptr(GError) error = NULL;
        if (!server_restrict(checker->source, STATEMENT_LIMIT, &error))
            report_error(checker->report, "MySQL", "query", error);
    }
    for (size_t i = 0; i < checker->mapping_count; i++)
        check_rows(checker, &checker->mappings[i]);
    check_service(checker);
    if (checker->source != NULL) {
        check_values(checker);
        check_queries(checker);
        check_costs(checker);
        check_connections(checker);
        check_shapes(checker);
        check_strays(checker);
        check_sets(checker);
        check_presets(checker);
    }
}

void check_config(const Config *config, bool offline, Report *report)
{
    g_autoptr(GPtrArray) connections =
        g_ptr_array_new_with_free_func((GDestroyNotify)redis_connection_free);
    g_autoptr(GPtrArray) tables = g_ptr_array_new();
    g_autoptr(GHashTable) indexes =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    Checker checker = {.config = config,
                       .report = report,
                       .tables = tables,
                       .indexes = indexes,
                       .connections = connections};
    add_mappings(&checker);
    report_add(report, FINDING(LEVEL_OK, config->path, "file"), "valid, with %zu mapping%s",
               checker.mapping_count, checker.mapping_count == 1 ? "" : "s");
    if (!offline)
        check_servers(&checker);
    check_indexes(&checker);
    if (checker.source != NULL && checker.topology != NULL)
        check_coverage(&checker);
    for (size_t i = 0; i < checker.mapping_count; i++) {
        const CheckedMapping *checked = &checker.mappings[i];
        g_ptr_array_unref(checked->tables);
        g_ptr_array_unref(checked->shards);
        g_ptr_array_unref(checked->examples);
        for (size_t key = 0; key < checked->mapping->key_count; key++)
            g_ptr_array_unref(checked->cached[key]);
        g_free(checked->cached);
    }
    g_free(checker.mappings);
    topology_unref(checker.topology);
    g_clear_pointer(&checker.binlog, sql_result_free);
    schema_free(checker.schema);
    server_close(checker.source);
}
