/* A branch's conditions: as SQL for the tables of its lookup, and as filters for its own row. Any
 * but a join may be left out, which is only wider. */
#include "paths.h"

#include "cachetail/sql/quote.h"

/* Of a lookup's conditions, so that it stays below MAX_SELECT_BYTES. */
#define MOST_FILTER_BYTES 16384

void term_append(GString *out, const Term *term)
{
    g_string_append_printf(out, "t%u.", term->use->number + 1);
    sql_append_name(out, term->column->name);
}

static GString *begin_condition(const Term *term)
{
    GString *text = g_string_new(NULL);
    term_append(text, term);
    return text;
}

static void add_condition(const World *world, Branch *branch, Term *term, GString *text)
{
    term->is_linked = true;
    branch->length += text->len;
    g_ptr_array_add(branch->conditions, query_keep(world->query, g_string_free(text, FALSE)));
}

static void add_if_short(const World *world, Branch *branch, Term *term, GString *text)
{
    query_spend(world->query, text->len);
    if (branch->length + text->len <= MOST_FILTER_BYTES)
        add_condition(world, branch, term, text);
    else
        g_string_free(text, TRUE);
}

static void add_own(const World *world, GPtrArray *filters, Term *term, ColumnFilter filter)
{
    term->is_linked = true;
    filter.column = term->column->name;
    g_ptr_array_add(filters, query_keep(world->query, g_memdup2(&filter, sizeof filter)));
}

/* `earlier` may be the changed row's. */
static void add_join(const World *world, Branch *branch, Term *term, Term *earlier)
{
    GString *text = g_string_append(begin_condition(term), " = ");
    if (earlier->use == branch->use) {
        sql_append_name(g_string_append_c(text, '{'), earlier->column->name);
        g_string_append_c(text, '}');
    } else {
        term_append(text, earlier);
    }
    add_condition(world, branch, term, text);
    earlier->is_linked = true;
}

/* A string has no backslash, so doubling its quotes is all that it needs. */
static void append_constant(GString *out, const Expression *value)
{
    const char *quote = value->kind == EXPRESSION_STRING ? "'" : "";
    g_autoptr(GString) doubled = g_string_new(value->name);
    g_string_replace(doubled, "'", "''", 0);
    g_string_append_printf(out, "%s%s%s", quote, doubled->str, quote);
}

/* A UNION may have given the constants another type than this column's. */
static bool add_constants(const World *world, Branch *branch, Term *term, GPtrArray *values)
{
    query_spend(world->query, values->len);
    for (unsigned i = 0; i < values->len; i++)
        if (!type_takes_constant(term->type, expression_at(values, i)))
            return false;
    if (term->use == branch->use) {
        add_own(world, branch->when, term, (ColumnFilter){.values = values});
        return true;
    }
    GString *text = begin_condition(term);
    for (unsigned i = 0; i < values->len; i++)
        append_constant(g_string_append(text, i == 0 ? " IN (" : ", "), expression_at(values, i));
    add_if_short(world, branch, term, g_string_append_c(text, ')'));
    return true;
}

/* Each row's value is written out to be tested, so it must be short. */
static bool can_be_tested(const Column *type)
{
    return column_is_spellable(type) && type->type != COLUMN_TEXT && type->type != COLUMN_BLOB;
}

/* `constant` may be NULL. */
static void add_filter(const World *world, Branch *branch, Term *term, Orders orders,
                       const Expression *constant)
{
    if (term->use != branch->use) {
        GString *text = begin_condition(term);
        g_string_append_printf(text, " %s", orders_text(orders));
        if (constant != NULL)
            append_constant(g_string_append_c(text, ' '), constant);
        add_if_short(world, branch, term, text);
    } else if (can_be_tested(term->type)) {
        add_own(
            world, branch->filters, term,
            (ColumnFilter){.orders = orders, .constant = constant != NULL ? constant->name : NULL});
    }
}

static bool is_about(const Fact *filter, const Term *term)
{
    return filter->left->spelled_as == term->spelled_as &&
           (filter->constant == NULL || type_orders_constant(term->type, filter->constant));
}

/* Whether any was added. */
static bool add_filters(const World *world, Branch *branch, Term *term)
{
    const Fact *constant = term->spelled_as->constant;
    bool has_any = constant != NULL && add_constants(world, branch, term, constant->choices);
    for (unsigned i = 0; i < world->filters->len; i++) {
        const Fact *filter = world->filters->pdata[i];
        if (!is_about(filter, term))
            continue;
        add_filter(world, branch, term, filter->orders, filter->constant);
        has_any = true;
    }
    return has_any;
}

static bool excludes_null(const Term *term)
{
    return term->present->holds && term->column->nullable;
}

bool term_is_filtered(const World *world, const Term *term)
{
    for (unsigned i = 0; i < world->filters->len; i++)
        if (is_about(world->filters->pdata[i], term))
            return true;
    return term->spelled_as->constant != NULL;
}

void branch_add_conditions(const World *world, Branch *branch)
{
    g_autoptr(GPtrArray) terms = g_ptr_array_new();
    for (unsigned i = 0, own = 0; i < world->terms->len; i++) {
        Term *term = world->terms->pdata[i];
        if (term->use == branch->use)
            g_ptr_array_insert(terms, (int)own++, term);
        else if (g_ptr_array_find(branch->tables, term->use, NULL))
            g_ptr_array_add(terms, term);
    }
    query_spend(world->query, (size_t)terms->len *
                                  (terms->len * (1 + world->loose->len) + world->filters->len) / 8);
    g_autofree bool *is_used = g_new0(bool, terms->len + 1); /* where NULL gives no key anyway */
    for (unsigned i = 0; i < terms->len && query_spend(world->query, 1); i++) {
        Term *term = terms->pdata[i];
        bool is_tied = false;
        for (unsigned j = i; term->use != branch->use && j-- > 0;) {
            Term *earlier = terms->pdata[j];
            bool is_equal = !is_tied && earlier->equal_to == term->equal_to;
            if (is_equal || world_equals_loosely(world, earlier, term)) {
                add_join(world, branch, term, earlier);
                is_used[i] = is_used[j] = true;
            }
            is_tied |= is_equal;
        }
        is_used[i] |= add_filters(world, branch, term) || term->spelled_as->parts != 0;
    }
    for (unsigned i = 0; i < terms->len; i++)
        if (!is_used[i] && excludes_null(terms->pdata[i]))
            add_filter(world, branch, terms->pdata[i], ORDER_ANY, NULL);
}
