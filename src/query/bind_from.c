/* The tables, views and joins of a FROM.
 *
 * Here site->context is a zone: the tables whose rows take part together, and their conditions. The
 * side of an outer join that may be missing is a zone within the other side's. */
#include "binder.h"

struct With {
    With *earlier;
    const From *definition;
    Site site;  /* where it is defined */
    Rows *open; /* while its definition is being read */
    bool is_recursive;
};

void bind_with(Binder *binder, Site *site, const Select *select)
{
    const With *before = site->with;
    for (unsigned i = 0; i < select->with->len; i++) {
        With *with = QUERY_NEW(binder->query, With);
        *with = (With){site->with, select->with->pdata[i], .site = *site};
        site->with = with;
    }
    for (With *with = site->with; select->is_recursive && with != before; with = with->earlier)
        with->site.with = site->with;
}

/* What the functions below hand down. */
typedef struct {
    Binder *binder;
    Block *block;
    const Scope *lateral; /* with the tables to the left */
    bool is_optional;
} FromPlace;

static Scope *scope_new(const FromPlace *at, const Scope *outer)
{
    BoundQuery *query = at->binder->query;
    Scope *scope = QUERY_NEW(query, Scope);
    *scope = (Scope){outer, at->block, query_new_array(query), .terms = query_new_array(query)};
    return scope;
}

/* `real` holds where the relation gives a row. */
static Scope *add_relation(const FromPlace *at, const Site *site, Relation relation, Fact *real)
{
    Scope *scope = scope_new(at, site->scope);
    g_ptr_array_add(scope->relations,
                    query_keep(at->binder->query, g_memdup2(&relation, sizeof relation)));
    fact_imply(site->context, real);
    for (unsigned i = 0; i < relation.terms->len; i++) {
        Term *term = relation.terms->pdata[i];
        fact_imply(term->present, real);
        term->is_solid &= !at->is_optional;
        term->is_never_null &= !at->is_optional;
        if (term->column == NULL || !term->column->invisible)
            g_ptr_array_add(scope->terms, term);
    }
    return scope;
}

static const char *name_of(const From *from)
{
    return from->alias != NULL ? from->alias : from->name != NULL ? from->name : "";
}

/* Columns of which nothing is known but their names. */
static Scope *add_opaque(const FromPlace *at, const Site *site, const From *from,
                         const GPtrArray *names)
{
    BoundQuery *query = at->binder->query;
    GPtrArray *terms = query_new_array(query);
    for (unsigned i = 0; i < names->len; i++)
        g_ptr_array_add(terms, term_new(query, names->pdata[i], NULL));
    return add_relation(at, site, (Relation){NULL, name_of(from), terms},
                        fact_new(query, site->context));
}

/* ---- Subqueries, WITH and views ---- */

static Rows *begin_derived(const FromPlace *at, const Site *site)
{
    Site inner = *site;
    inner.context = fact_new(at->binder->query, site->context);
    return rows_new(at->binder, &inner);
}

/* `names` may be NULL. */
static Scope *add_derived(const FromPlace *at, const Site *site, const From *from, const Rows *rows,
                          const GPtrArray *names)
{
    if (names != NULL && names->len != rows->outputs->len)
        binder_fail(at->binder, site, from->first, "it names %u columns, and its SELECT gives %u",
                    names->len, rows->outputs->len);
    for (unsigned i = 0; names != NULL && i < MIN(names->len, rows->outputs->len); i++)
        ((Term *)rows->outputs->pdata[i])->name = names->pdata[i];
    fact_imply(rows->home, rows->body);
    return add_relation(at, site, (Relation){NULL, name_of(from), rows->outputs}, rows->home);
}

static Scope *bind_derived(const FromPlace *at, const Site *site, const From *from)
{
    Site inner = *site;
    inner.scope = from->is_lateral ? at->lateral : site->scope;
    Rows *rows = begin_derived(at, site);
    bind_select(at->binder, &inner, from->select, rows);
    return add_derived(at, site, from, rows, from->columns);
}

/* A recursive one's rows come from each other, so no condition on them says which count. */
static Scope *add_recursive(const FromPlace *at, const Site *site, const From *from,
                            const With *with, const Rows *rows)
{
    while (rows->first != NULL)
        rows = rows->first;
    GPtrArray *names = with->definition->columns;
    if (names == NULL)
        names = query_new_array(at->binder->query);
    for (unsigned i = 0; with->definition->columns == NULL && i < rows->outputs->len; i++)
        g_ptr_array_add(names, (char *)((const Term *)rows->outputs->pdata[i])->name);
    return add_opaque(at, site, from, names);
}

static Scope *bind_named_select(const FromPlace *at, const Site *site, const From *from, With *with)
{
    if (with->open != NULL) {
        with->is_recursive = true;
        return add_recursive(at, site, from, with, with->open);
    }
    Rows *rows = with->open = begin_derived(at, site);
    bind_select(at->binder, &with->site, with->definition->select, rows);
    with->open = NULL;
    if (!with->is_recursive)
        return add_derived(at, site, from, rows, with->definition->columns);
    g_ptr_array_extend(at->binder->reads, rows->outputs, NULL, NULL);
    return add_recursive(at, site, from, with, rows);
}

static With *find_with(Binder *binder, const Site *site, const From *from)
{
    for (With *with = from->database == NULL ? site->with : NULL; with; with = with->earlier) {
        const char *name = with->definition->alias;
        query_spend(binder->query, 1);
        if (binder_same_table(binder, name, from->name))
            return with;
        if (name_equal(name, from->name))
            binder_fail(binder, site, from->first,
                        "only some servers take this for the %s of the WITH; spell the two alike, "
                        "or name the table's database",
                        name);
    }
    return NULL;
}

static Scope *bind_view(const FromPlace *at, const Site *site, const From *from,
                        const QueryTable *view)
{
    Binder *binder = at->binder;
    Rows *rows = begin_derived(at, site);
    SelectTree *tree = select_parse_text(view->view, &binder->error);
    query_spend(binder->query, 10 * strlen(view->view));
    if (tree != NULL) {
        g_ptr_array_add(binder->query->trees, tree);
        g_string_append_printf(binder->query->views, "%s\n", view->view);
        bind_select(binder, &(Site){tree, .database = view->database}, tree->root, rows);
    }
    if (binder->error != NULL && !g_str_has_prefix(binder->error->message, "in the view"))
        g_prefix_error(&binder->error, "in the view %s.%s, ", view->database, view->name);
    return add_derived(at, site, from, rows, NULL);
}

/* ---- Tables ---- */

static Scope *bind_table(const FromPlace *at, const Site *site, const From *from,
                         const QueryTable *table)
{
    BoundQuery *query = at->binder->query;
    TableUse *use = QUERY_NEW(query, TableUse);
    *use = (TableUse){query->uses->len,
                      table->database,
                      table->name,
                      name_of(from),
                      query_new_array(query),
                      site->rows,
                      .real = fact_new(query, site->context),
                      .outputs = query_new_array(query)};
    g_ptr_array_add(query->uses, use);
    if (query->uses->len > MAX_QUERY_TABLES)
        binder_fail(at->binder, site, from->first,
                    "it reads more tables than the limit of %d; split it", MAX_QUERY_TABLES);
    for (unsigned i = 0; i < table->columns->len; i++) {
        const TableColumn *column = table->columns->pdata[i];
        Term *term = term_new(query, column->name, column->type);
        term->use = use;
        term->column = column;
        term->is_solid = true;
        term->is_never_null = !column->nullable;
        g_ptr_array_add(use->terms, term);
    }
    if (from->names_partitions) /* any column may decide which a row is in */
        g_ptr_array_extend(at->binder->reads, use->terms, NULL, NULL);
    return add_relation(at, site, (Relation){table->database, use->alias, use->terms}, use->real);
}

static bool is_servers_own(const char *database)
{
    return name_equal(database, "information_schema") ||
           name_equal(database, "performance_schema") || name_equal(database, "sys");
}

static Scope *bind_named(const FromPlace *at, const Site *site, const From *from)
{
    Binder *binder = at->binder;
    With *with = find_with(binder, site, from);
    if (with != NULL)
        return bind_named_select(at, site, from, with);
    const char *database = from->database != NULL ? from->database : site->database;
    g_autoptr(GError) error = NULL;
    QueryTable table = {0};
    if (database == NULL)
        binder_fail(binder, site, from->first,
                    "%s has no database; write DATABASE.%s, or set \"database\" in the mapping",
                    from->name, from->name);
    else if (is_servers_own(database))
        binder_fail(binder, site, from->first, "changes to %s are not in the binlog", database);
    else if (!binder->catalog->find(binder->catalog->data, database, from->name, &table, &error))
        binder_fail(binder, site, from->first, "%s", error->message);
    else if (binder->error == NULL)
        return (table.view != NULL ? bind_view : bind_table)(at, site, from, &table);
    return scope_new(at, site->scope);
}

static Scope *bind_function(const FromPlace *at, const Site *site, const From *from)
{
    Site inner = *site;
    inner.scope = at->lateral;
    bind_value(at->binder, &inner, from->expression);
    return add_opaque(at, site, from, from->columns);
}

/* ---- Joins ---- */

static Scope *bind_tables(const FromPlace *at, const Site *site, const From *from);

static Term *find_term(Binder *binder, const GPtrArray *terms, const char *name)
{
    query_spend(binder->query, terms->len);
    for (unsigned i = 0; i < terms->len; i++)
        if (name_equal(((const Term *)terms->pdata[i])->name, name))
            return terms->pdata[i];
    return NULL;
}

static bool is_joined_by(const From *join, const Term *term)
{
    for (unsigned i = 0; join->columns != NULL && i < join->columns->len; i++)
        if (name_equal(join->columns->pdata[i], term->name))
            return true;
    return join->is_natural;
}

/* The columns that both sides share come first, as those of the side that is never missing. */
static void merge_terms(Binder *binder, const Site *on, const From *join, const Scope *kept,
                        const Scope *other, GPtrArray *merged)
{
    g_autoptr(GPtrArray) rest = g_ptr_array_new(),
                         others = g_ptr_array_copy(other->terms, NULL, NULL);
    for (unsigned i = 0; i < kept->terms->len; i++) {
        Term *term = kept->terms->pdata[i];
        Term *twin = is_joined_by(join, term) ? find_term(binder, others, term->name) : NULL;
        g_ptr_array_add(twin != NULL ? merged : rest, term);
        if (twin == NULL)
            continue;
        g_ptr_array_remove(others, twin);
        g_ptr_array_add(on->reads, term);
        g_ptr_array_add(on->reads, twin);
        bind_equal_terms(binder, on->context, term, twin);
    }
    if (join->columns != NULL && merged->len < join->columns->len)
        binder_fail(binder, on, join->first, "a column of its USING is not on both sides");
    g_ptr_array_extend(merged, rest, NULL, NULL);
    g_ptr_array_extend(merged, others, NULL, NULL);
}

static Scope *bind_join(const FromPlace *at, const Site *site, const From *join)
{
    Binder *binder = at->binder;
    Site on = *site;
    if (join->kind != FROM_JOIN)
        on.context = fact_new(binder->query, site->context);
    bool keeps_right = join->kind == FROM_RIGHT_JOIN;
    FromPlace left_at = *at, right_at = *at;
    left_at.is_optional |= keeps_right;
    right_at.is_optional |= join->kind == FROM_LEFT_JOIN;
    Scope *left = bind_tables(&left_at, keeps_right ? &on : site, join->left);
    left->outer = at->lateral;
    right_at.lateral = left;
    const Scope *right = bind_tables(&right_at, keeps_right ? site : &on, join->right);

    Scope *both = scope_new(at, site->scope);
    g_ptr_array_extend(both->relations, left->relations, NULL, NULL);
    g_ptr_array_extend(both->relations, right->relations, NULL, NULL);
    query_spend(binder->query, left->terms->len + right->terms->len);
    /* Only a join by names puts the columns of a RIGHT JOIN's right side first. */
    bool swaps = keeps_right && (join->is_natural || join->columns != NULL);
    merge_terms(binder, &on, join, swaps ? right : left, swaps ? left : right, both->terms);
    on.scope = both;
    bind_condition(binder, &on, join->expression);
    return both;
}

static Scope *bind_tables(const FromPlace *at, const Site *site, const From *from)
{
    if (!binder_enter(at->binder, site, from->first))
        return scope_new(at, site->scope);
    Scope *scope = from->kind == FROM_TABLE      ? bind_named(at, site, from)
                   : from->kind == FROM_SELECT   ? bind_derived(at, site, from)
                   : from->kind == FROM_FUNCTION ? bind_function(at, site, from)
                                                 : bind_join(at, site, from);
    binder_leave(at->binder);
    return scope;
}

Scope *bind_from(Binder *binder, const Site *site, Block *block, const From *from)
{
    FromPlace at = {binder, .block = block};
    at.lateral = scope_new(&at, site->scope);
    return from != NULL ? bind_tables(&at, site, from) : scope_new(&at, site->scope);
}
