/* The steps of the compiler, and the last of them: from branches to mappings. */
#include "paths.h"

#include "cachetail/base/error.h"
#include "cachetail/mapping/keys_from.h"
#include "cachetail/sql/quote.h"

/* With more, as a long NOT IN has, any change to their columns counts. */
#define MOST_TESTS 32

/* ---- Branches that others make needless ---- */

static bool is_within(const GPtrArray *some, const GPtrArray *all, GEqualFunc equal)
{
    for (unsigned i = 0; i < some->len; i++)
        if (!g_ptr_array_find_with_equal_func((GPtrArray *)all, some->pdata[i], equal, NULL))
            return false;
    return true;
}

static gboolean constants_equal(const void *a, const void *b)
{
    const Expression *left = a, *right = b;
    return left->kind == right->kind && g_str_equal(left->name, right->name);
}

/* The array's element comes first. */
static gboolean filter_implies(const void *narrow, const void *wide)
{
    const ColumnFilter *a = narrow, *b = wide;
    if (a->column != b->column)
        return false;
    if (a->values != NULL)
        return a->values == b->values || is_within(a->values, b->values, constants_equal);
    return (a->orders & ~b->orders) == 0 &&
           (b->constant == NULL || g_strcmp0(a->constant, b->constant) == 0);
}

static bool is_same_table(const TableUse *a, const TableUse *b)
{
    return g_str_equal(a->name, b->name) && g_str_equal(a->database, b->database);
}

/* Whether `wide` finds, for a row that changes, every key that `narrow` does. */
static bool finds_all(BoundQuery *query, const Branch *wide, const Branch *narrow)
{
    if (!is_same_table(wide->use, narrow->use) ||
        (wide->takes_old_rows_only && !narrow->takes_old_rows_only))
        return false;
    for (size_t part = 0; part < query->source->mapping->input_count; part++) {
        const Term *a = wide->givers[part], *b = narrow->givers[part];
        bool is_own = a != NULL && a->use == wide->use;
        if (a != NULL && (b == NULL || is_own != (b->use == narrow->use) ||
                          (is_own ? a->column->name != b->column->name : a != b)))
            return false;
    }
    query_spend(query, (size_t)wide->conditions->len * narrow->conditions->len);
    return is_within(wide->tables, narrow->tables, NULL) &&
           is_within(wide->conditions, narrow->conditions, g_str_equal) &&
           is_within(wide->when, narrow->when, filter_implies) &&
           is_within(wide->filters, narrow->filters, filter_implies);
}

static bool covers(BoundQuery *query, const Branch *wide, const Branch *narrow)
{
    return finds_all(query, wide, narrow) && is_within(narrow->watch, wide->watch, NULL);
}

static void keep_branch(BoundQuery *query, GPtrArray *kept, Branch *branch)
{
    query_spend(query, (size_t)kept->len * 4);
    for (unsigned i = 0; i < kept->len; i++) {
        Branch *other = kept->pdata[i];
        if (covers(query, other, branch))
            return;
        if (!finds_all(query, other, branch) || !finds_all(query, branch, other))
            continue;
        for (unsigned w = 0; w < other->watch->len; w++)
            if (!g_ptr_array_find(branch->watch, other->watch->pdata[w], NULL))
                g_ptr_array_add(branch->watch, other->watch->pdata[w]);
    }
    for (unsigned i = kept->len; i-- > 0;)
        if (covers(query, branch, kept->pdata[i]))
            g_ptr_array_remove_index(kept, i);
    g_ptr_array_add(kept, branch);
}

static void take_world(const World *world, void *kept)
{
    g_autoptr(GPtrArray) found = paths_find(world);
    for (unsigned i = 0; i < found->len && query_spend(world->query, 1); i++)
        keep_branch(world->query, kept, found->pdata[i]);
}

/* Not if it only feeds a column of a view or a subquery that nothing reads. */
static bool can_matter(const TableUse *use)
{
    for (unsigned i = 0; i < use->outputs->len; i++)
        if (!((const Term *)use->outputs->pdata[i])->is_read)
            return false;
    return true;
}

/* ---- Mappings ---- */

static const char *explain_unknown(const BoundQuery *query, const Branch *branch,
                                   const PartType *type)
{
    if (type->why_vague != NULL)
        return type->why_vague;
    if (query->has_state)
        return "the query assigns to variables, so any row may change any result";
    if (branch->use->is_searched)
        return "MATCH weighs each row against all others";
    if (branch->takes_old_rows_only)
        return "the rows that give it may be deleted together with this one";
    return "no chain of equalities that restricts this table's rows leads to it";
}

static void add_parts(const BoundQuery *query, const PartType *types, const Branch *branch,
                      Mapping *mapping)
{
    const Mapping *declared = query->source->mapping;
    Derivation *derivation = mapping->derivation;
    for (size_t i = 0; i < declared->input_count; i++) {
        const Term *giver = branch->givers[i];
        PartSource source = derivation->sources[i] = giver == NULL               ? PART_UNKNOWN
                                                     : giver->use == branch->use ? PART_FROM_ROW
                                                                                 : PART_FROM_LOOKUP;
        char *name = source == PART_FROM_ROW ? g_strdup(giver->column->name)
                                             : g_strconcat("key.", declared->inputs[i].name, NULL);
        mapping->inputs[mapping->input_count++] =
            (MappingInput){name, .in_key = declared->inputs[i].in_key};
        if (source != PART_FROM_ROW)
            columns_put(derivation->result, name, giver != NULL ? giver->type : types[i].type);
        if (source == PART_UNKNOWN)
            derivation->why[i] = explain_unknown(query, branch, &types[i]);
    }
}

static bool add_lookup(const Branch *branch, Mapping *mapping, GError **error)
{
    g_autoptr(GString) select = g_string_new(NULL);
    for (size_t i = 0; i < mapping->derivation->declared->input_count; i++) {
        if (mapping->derivation->sources[i] != PART_FROM_LOOKUP)
            continue;
        term_append(g_string_append(select, select->len == 0 ? "SELECT DISTINCT " : ", "),
                    branch->givers[i]);
        sql_append_name(g_string_append(select, " AS "), mapping->inputs[i].name);
        /* DISTINCT alone would keep just one of the spellings that a collation takes for equal. */
        if (branch->givers[i]->type->folding != 0) {
            term_append(g_string_append(select, ", CAST("), branch->givers[i]);
            g_string_append_printf(select, " AS BINARY) AS spelling%zu", i + 1);
        }
    }
    for (unsigned i = 0; i < branch->tables->len; i++) {
        const TableUse *use = branch->tables->pdata[i];
        g_autofree char *name = sql_table_name(use->database, use->name);
        g_string_append_printf(select, "%s%s t%u", i == 0 ? " FROM " : ", ", name, use->number + 1);
    }
    for (unsigned i = 0; i < branch->conditions->len; i++)
        g_string_append(g_string_append(select, i == 0 ? " WHERE " : " AND "),
                        branch->conditions->pdata[i]);
    return select->len == 0 || mapping_set_keys_from(mapping, select->str, error);
}

static bool add_when(const Branch *branch, Mapping *mapping, GError **error)
{
    for (unsigned i = 0; i < branch->when->len; i++) {
        const ColumnFilter *filter = branch->when->pdata[i];
        for (unsigned v = 0; v < filter->values->len; v++) {
            const Expression *value = expression_at(filter->values, v);
            if (!mapping_add_when(mapping, filter->column, value->name,
                                  value->kind == EXPRESSION_INTEGER, error))
                return false;
        }
    }
    return true;
}

/* A branch may stand for several uses of its table, so all of them count. */
static bool is_only_tested(const BoundQuery *query, const Term *tested)
{
    unsigned column = 0;
    g_ptr_array_find(tested->use->terms, tested, &column);
    for (unsigned i = 0; i < query->uses->len; i++) {
        const TableUse *use = query->uses->pdata[i];
        const Term *term = column < use->terms->len ? use->terms->pdata[column] : NULL;
        if (is_same_table(use, tested->use) &&
            (term == NULL || (term->is_read && !term->is_only_tested)))
            return false;
    }
    return true;
}

static void add_tests(const BoundQuery *query, const Branch *branch, Mapping *mapping)
{
    for (unsigned i = 0; query->tests->len <= MOST_TESTS && i < query->tests->len; i++) {
        const Fact *test = query->tests->pdata[i];
        const char *column = test->left->column->name;
        if (is_same_table(test->left->use, branch->use) &&
            g_ptr_array_find(branch->watch, column, NULL) && is_only_tested(query, test->left))
            mapping_add_test(mapping, column, test->orders,
                             test->constant != NULL ? test->constant->name : NULL);
    }
}

static Mapping *derive(const BoundQuery *query, const PartType *types, const Branch *branch,
                       GError **error)
{
    const TableUse *use = branch->use;
    g_autoptr(Mapping) mapping =
        mapping_derive(query->source->mapping, use->database, use->name, use->alias);
    mapping->derivation->takes_old_rows_only = branch->takes_old_rows_only;
    add_parts(query, types, branch, mapping);
    add_tests(query, branch, mapping);
    if (branch->watch->len < use->terms->len || mapping->derivation->tests->len > 0) {
        mapping->watch = g_new0(char *, branch->watch->len + 1);
        for (unsigned i = 0; i < branch->watch->len; i++)
            mapping->watch[i] = g_strdup(branch->watch->pdata[i]);
    }
    if (!add_when(branch, mapping, error) || !add_lookup(branch, mapping, error)) {
        g_prefix_error(error, "for %s.%s, ", use->database, use->name);
        return NULL;
    }
    for (unsigned i = 0; i < branch->filters->len; i++) {
        const ColumnFilter *filter = branch->filters->pdata[i];
        mapping_add_filter(mapping, filter->column, filter->orders, filter->constant);
    }
    return g_steal_pointer(&mapping);
}

static char *describe_reads(const BoundQuery *query)
{
    g_autoptr(GString) text = g_string_new(query->views->str);
    for (unsigned u = 0; u < query->uses->len; u++) {
        const TableUse *use = query->uses->pdata[u];
        g_string_append_printf(text, "\n%s.%s", use->database, use->name);
        for (unsigned i = 0; i < use->terms->len; i++) {
            const Term *term = use->terms->pdata[i];
            const char *collation = term->type != NULL ? term->type->collation : NULL;
            if (term->is_read)
                g_string_append_printf(text, "\t%s %s", term->column->name,
                                       collation != NULL ? collation : "");
        }
    }
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, text->str, -1);
}

CompiledQuery *query_compile(const QuerySource *source, const QueryCatalog *catalog, GError **error)
{
    g_autoptr(BoundQuery) query = bound_query_new(source);
    if (!query_bind(query, catalog, error))
        return NULL;
    g_autoptr(CompiledQuery) compiled = g_new(CompiledQuery, 1);
    *compiled = (CompiledQuery){g_ptr_array_new_with_free_func((GDestroyNotify)mapping_free),
                                columns_new(), parts_find_origins(query), describe_reads(query),
                                g_strdup(query->function)};
    PartType types[MAX_INPUTS];
    part_types_find(query, types);
    for (size_t i = 0; i < source->mapping->input_count; i++)
        columns_add(compiled->types, source->mapping->inputs[i].name, types[i].type);
    if (!part_types_check(query, types, error))
        return NULL;

    g_autoptr(GPtrArray) branches = g_ptr_array_new();
    for (unsigned i = 0; i < query->uses->len && query_spend(query, 1); i++)
        if (can_matter(query->uses->pdata[i]))
            worlds_visit(query, types, query->uses->pdata[i], take_world, branches);
    if (!query_spend(query, 1)) {
        error_config(error, "it has too many joins and branches to follow; split it");
        return NULL;
    }
    for (unsigned i = 0; i < branches->len; i++) {
        Mapping *mapping = derive(query, types, branches->pdata[i], error);
        if (mapping == NULL)
            return NULL;
        g_ptr_array_add(compiled->mappings, mapping);
    }
    return g_steal_pointer(&compiled);
}

void compiled_query_free(CompiledQuery *compiled)
{
    if (compiled == NULL)
        return;
    g_ptr_array_unref(compiled->mappings);
    g_ptr_array_unref(compiled->types);
    g_array_unref(compiled->origins);
    g_free(compiled->reads);
    g_free(compiled->function);
    g_free(compiled);
}

bool query_fail_access(const char *database, const char *table, TableAccess access, GError **error)
{
    if (access != TABLE_IS_VIEW && access != TABLE_DENIED)
        return error_config(error, "%s.%s %s", database, table, table_access_text(access));
    g_autofree char *name = sql_table_name(database, table);
    return error_config(error,
                        "mysql.user may not read the definition of %s.%s; GRANT SELECT, SHOW VIEW "
                        "ON %s",
                        database, table, name);
}
