/* Conditions that only leave rows out: ranges, NOT IN and tests for NULL. */
#include "binder.h"

#include "types.h"

/* A condition whose operands have been bound. */
typedef struct {
    Binder *binder;
    const Site *site;
    Fact *into;
    bool says_something;
    GPtrArray *tests; /* of Fact. If there are any, their answers decide the condition. */
} FilterSite;

static Term *find_column(const FilterSite *filter, const Expression *operand)
{
    size_t count = 0;
    Term *term = operand->kind == EXPRESSION_COLUMN
                     ? bind_name(filter->binder, filter->site, operand, &count)
                     : NULL;
    return site_restricts(filter->site, term) ? term : NULL;
}

static void add_orders(FilterSite *filter, Term *term, Orders orders, const Expression *constant)
{
    Fact *fact = fact_add(filter->binder->query, filter->into, FACT_FILTER, term, NULL);
    fact->orders = orders;
    fact->constant = constant;
    g_ptr_array_add(filter->tests, fact);
    filter->says_something = true;
}

/* NULL if it is no column. */
static Term *add_present(FilterSite *filter, const Expression *operand)
{
    Term *term = find_column(filter, operand);
    if (term != NULL) {
        fact_imply(filter->into, term->present);
        filter->says_something = true;
    }
    return term;
}

/* Whether the column can be compared with each operand from `first` up to `end`. */
static bool orders_all(const FilterSite *filter, const Term *term, const Expression *condition,
                       unsigned first, unsigned end)
{
    for (unsigned i = first; term != NULL && i < end; i++) {
        const Expression *operand = expression_at(condition->operands, i);
        if (!binder_is_constant(filter->binder, filter->site, operand) ||
            !type_orders_constant(term->type, operand))
            return false;
    }
    return term != NULL;
}

static Orders mirror(Orders orders)
{
    return (orders & ORDER_EQUAL) | (orders & ORDER_LESS ? ORDER_GREATER : 0) |
           (orders & ORDER_GREATER ? ORDER_LESS : 0);
}

static void add_comparison(FilterSite *filter, const Expression *condition)
{
    const GPtrArray *operands = condition->operands;
    Term *left = add_present(filter, expression_at(operands, 0));
    Term *right = add_present(filter, expression_at(operands, 1));
    if (operands->len == 3) {
        add_present(filter, expression_at(operands, 2));
        if (orders_all(filter, left, condition, 1, 3)) {
            add_orders(filter, left, ORDER_EQUAL | ORDER_GREATER, expression_at(operands, 1));
            add_orders(filter, left, ORDER_LESS | ORDER_EQUAL, expression_at(operands, 2));
        }
        return;
    }
    Orders orders = ORDER_LESS;
    while (!g_str_equal(orders_text(orders), condition->name))
        orders++;
    if (orders_all(filter, left, condition, 1, 2))
        add_orders(filter, left, orders, expression_at(operands, 1));
    if (orders_all(filter, right, condition, 0, 1))
        add_orders(filter, right, mirror(orders), expression_at(operands, 0));
}

/* Only of no rows at all is a NULL not one. */
static void add_negation(FilterSite *filter, const Expression *negated)
{
    if (negated->select != NULL || negated->kind == EXPRESSION_OTHER)
        return;
    Term *term = add_present(filter, expression_at(negated->operands, 0));
    unsigned count = negated->operands->len;
    if (negated->kind != EXPRESSION_IN || !orders_all(filter, term, negated, 1, count))
        return;
    for (unsigned i = 1; i < count; i++)
        add_orders(filter, term, ORDER_LESS | ORDER_GREATER, expression_at(negated->operands, i));
}

/* In a column that is NOT NULL, IS NULL finds the zero date or the last id. */
static void add_null(FilterSite *filter, Term *term)
{
    if (site_has_solid(filter->site, term) && !term->is_never_null)
        add_orders(filter, term, ORDER_NULL, NULL);
}

/* Such a condition does not count as reading its column's value. Only for integers can the tail
 * work out the answers. */
static void keep_tests(const FilterSite *filter, unsigned first_read)
{
    GPtrArray *reads = filter->site->reads;
    const Term *term = filter->tests->len > 0 ? ((Fact *)filter->tests->pdata[0])->left : NULL;
    if (term == NULL || term->use == NULL || term->type == NULL ||
        term->type->type != COLUMN_INTEGER)
        return;
    for (unsigned i = first_read; i < reads->len; i++)
        if (reads->pdata[i] != term)
            return;
    g_ptr_array_set_size(reads, (int)first_read);
    g_ptr_array_extend(filter->binder->query->tests, filter->tests, NULL, NULL);
}

bool bind_filter(Binder *binder, const Site *site, const Expression *condition, Fact *into)
{
    static const Expression zero = {EXPRESSION_INTEGER, .name = "0"};
    unsigned first_read = site->reads->len;
    bind_value(binder, site, condition);
    g_autoptr(GPtrArray) tests = g_ptr_array_new();
    FilterSite filter = {binder, site, into, false, tests};
    Term *term = NULL;
    switch (condition->kind) {
    case EXPRESSION_COLUMN:
        term = add_present(&filter, condition);
        if (term != NULL && type_orders_constant(term->type, &zero))
            add_orders(&filter, term, ORDER_LESS | ORDER_GREATER, &zero);
        break;
    case EXPRESSION_COMPARISON:
        add_comparison(&filter, condition);
        break;
    case EXPRESSION_NOT:
        add_negation(&filter, expression_at(condition->operands, 0));
        break;
    case EXPRESSION_IS_NULL:
        add_null(&filter, find_column(&filter, expression_at(condition->operands, 0)));
        break;
    case EXPRESSION_NOT_NULL:
    case EXPRESSION_PATTERN:
        for (unsigned i = 0; i < condition->operands->len; i++)
            add_present(&filter, expression_at(condition->operands, i));
        break;
    default:
        break;
    }
    keep_tests(&filter, first_read);
    return filter.says_something;
}
