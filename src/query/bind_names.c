/* What the names in a SELECT stand for. */
#include "binder.h"

#include "cachetail/base/error.h"

#define MOST_DEPTH (3 * MAX_SELECT_NESTING)

void binder_fail(Binder *binder, const Site *site, size_t token, const char *format, ...)
{
    if (binder->error != NULL)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *place = select_describe_place(site->tree, token);
    error_config(&binder->error, "%s: %s", place, cause);
}

bool binder_enter(Binder *binder, const Site *site, size_t token)
{
    if (binder->depth == MOST_DEPTH || !query_spend(binder->query, 1))
        binder_fail(binder, site, token,
                    "with its views and WITH written out, it is too large to follow; split it");
    binder->depth += binder->error == NULL;
    return binder->error == NULL;
}

void binder_leave(Binder *binder)
{
    binder->depth--;
}

bool binder_same_table(const Binder *binder, const char *a, const char *b)
{
    return binder->catalog->folds_names ? name_equal(a, b) : g_str_equal(a, b);
}

static bool is_named_by(const Binder *binder, const Relation *relation, const Expression *name)
{
    return binder_same_table(binder, relation->name, name->table) &&
           (name->database == NULL || relation->database == NULL ||
            binder_same_table(binder, relation->database, name->database));
}

/* What a name has been found to mean. */
typedef struct {
    size_t count;
    Term *term;
} Meanings;

static void find_among(Binder *binder, const Site *site, const GPtrArray *terms, const char *name,
                       bool are_aliases, Meanings *meanings)
{
    query_spend(binder->query, terms->len);
    for (unsigned i = 0; i < terms->len; i++) {
        Term *term = terms->pdata[i];
        if (!name_equal(term->name, name))
            continue;
        g_ptr_array_add(site->reads, term);
        term = are_aliases ? term->source : term;
        meanings->term = meanings->count++ == 0 || meanings->term == term ? term : NULL;
    }
}

/* False if no table of the scope has the column. */
static bool find_column(Binder *binder, const Site *site, const Scope *scope,
                        const Expression *name, Meanings *meanings)
{
    size_t before = meanings->count;
    if (name->table == NULL)
        find_among(binder, site, scope->terms, name->name, false, meanings);
    /* An invisible column is only in its table. */
    bool is_found = meanings->count > before;
    for (unsigned i = 0; !is_found && i < scope->relations->len; i++) {
        const Relation *relation = scope->relations->pdata[i];
        if (name->table == NULL || is_named_by(binder, relation, name))
            find_among(binder, site, relation->terms, name->name, false, meanings);
    }
    return meanings->count > before;
}

/* Between an alias and a column, servers choose by the clause and by their version. */
Term *bind_name(Binder *binder, const Site *site, const Expression *name, size_t *count)
{
    Meanings meanings = {0};
    for (const Scope *scope = site->scope; scope != NULL; scope = scope->outer) {
        bool is_found = find_column(binder, site, scope, name, &meanings);
        bool is_hidden = is_found && site->is_item && scope == site->scope;
        if (name->table == NULL && scope->shows_aliases && !is_hidden)
            find_among(binder, site, scope->block->rows->outputs, name->name, true, &meanings);
        /* An aggregate of an outer column may be the outer SELECT's. */
        scope->block->has_aggregate |= is_found && site->in_aggregate;
        if (is_found)
            break;
    }
    *count = meanings.count;
    return meanings.term;
}

void bind_star(Binder *binder, const Site *site, const Expression *star, GPtrArray *terms)
{
    const Scope *scope = site->scope;
    const GPtrArray *all = star->table == NULL ? scope->terms : NULL;
    for (unsigned i = 0; all == NULL && star->table != NULL && i < scope->relations->len; i++)
        if (is_named_by(binder, scope->relations->pdata[i], star))
            all = ((const Relation *)scope->relations->pdata[i])->terms;
    if (all == NULL)
        binder_fail(binder, site, star->first, "no table is called %s", star->table);
    for (unsigned i = 0; all != NULL && i < all->len; i++) {
        Term *term = all->pdata[i];
        if (term->column == NULL || !term->column->invisible)
            g_ptr_array_add(terms, term);
    }
}

/* Under ANSI_QUOTES, "text" is a column. */
bool binder_is_constant(Binder *binder, const Site *site, const Expression *expression)
{
    size_t count = 0;
    if (expression->kind == EXPRESSION_STRING &&
        token_quote(&site->tree->tokens[expression->first]) == '"')
        bind_name(binder, site, expression, &count);
    return count == 0 &&
           (expression->kind == EXPRESSION_STRING || expression->kind == EXPRESSION_INTEGER);
}

bool site_restricts(const Site *site, const Term *term)
{
    return term != NULL &&
           (site->grouped == NULL || g_ptr_array_find((GPtrArray *)site->grouped, term, NULL));
}

/* There a ROLLUP, or an aggregate of no rows, can make any column NULL. */
static bool may_be_grouped(const Site *site)
{
    const Scope *scope = site->scope;
    while (scope != NULL && !scope->shows_aliases)
        scope = scope->outer;
    return scope != NULL;
}

bool site_has_solid(const Site *site, const Term *term)
{
    return term != NULL && term->is_solid && !may_be_grouped(site);
}

bool site_has_never_null(const Site *site, const Term *term)
{
    return term != NULL && term->is_never_null && !may_be_grouped(site);
}
