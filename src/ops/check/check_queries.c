/* Whether the tables that each mapping's SQL reads can be followed, and how exactly. */
#include "cachetail/mapping/sweep.h"
#include "checker.h"

static void check_parts(Checker *checker, const CheckedMapping *checked, const Mapping *derived)
{
    const Derivation *from = derived->derivation;
    const char *fix =
        report_text("`cachetail explain --mapping %s` shows what it became", derived->name);
    for (size_t i = 0; i < checked->mapping->input_count; i++) {
        const MappingInput *part = &checked->mapping->inputs[i];
        if (!part->in_key || from->sources[i] != PART_UNKNOWN)
            continue;
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, checked->subject, "unknown-part", fix,
                           report_text("%s %s", from->alias, part->name)),
                   "%s %s.%s evicts its keys for every {%s}: %s",
                   from->takes_old_rows_only ? "a DELETE from" : "a change to", from->database,
                   from->table, part->name, from->why[i]);
    }
}

static void check_compiled(Checker *checker, const CheckedMapping *checked,
                           const Compilation *compilation)
{
    const CompiledQuery *compiled = compilation->compiled;
    const char *setting = sql_setting_name(compilation->setting);
    if (compiled->function != NULL)
        report_add(checker->report,
                   FINDING(LEVEL_WARNING, checked->subject, "function",
                           "write its body out, or give each table that it reads a mapping with "
                           "this key"),
                   "%s may call the stored function %s, whose tables cannot be seen", setting,
                   compiled->function);
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < compiled->mappings->len; i++) {
        const Mapping *derived = compiled->mappings->pdata[i];
        check_parts(checker, checked, derived);
        g_autofree char *name =
            g_strconcat(derived->derivation->database, ".", derived->derivation->table, NULL);
        if (!g_ptr_array_find_with_equal_func(tables, name, g_str_equal, NULL))
            g_ptr_array_add(tables, g_steal_pointer(&name));
    }
    g_ptr_array_add(tables, NULL);
    g_autofree char *list = g_strjoinv(", ", (char **)tables->pdata);
    if (*list != '\0')
        report_add(checker->report,
                   FINDING(LEVEL_OK, checked->subject, "followed", .topic = setting),
                   "its %s is followed through %s", setting, list);
}

void check_queries(Checker *checker)
{
    for (size_t i = 0; i < checker->mapping_count; i++) {
        const CheckedMapping *checked = &checker->mappings[i];
        const GPtrArray *compilations = schema_compilations(checker->schema, checked->mapping);
        for (unsigned c = 0; c < compilations->len; c++) {
            const Compilation *compilation = compilations->pdata[c];
            if (compilation->fault != NULL)
                report_add(checker->report,
                           FINDING(LEVEL_WRONG, checked->subject, "not-followed",
                                   .topic = sql_setting_name(compilation->setting)),
                           "%s", compilation->fault);
            else if (compilation->compiled != NULL)
                check_compiled(checker, checked, compilation);
        }
    }
}
