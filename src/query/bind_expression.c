/* Expressions: which columns they read, and what is known where a condition is true. */
#include "binder.h"

#include "types.h"

/* How much a condition tells. */
typedef enum {
    WEIGHT_NONE,
    WEIGHT_FILTER,
    WEIGHT_JOIN,
    WEIGHT_PART,
} Weight;

static Weight bind_truth(Binder *binder, const Site *site, const Expression *condition, Fact *into);

/* ---- Values ---- */

PartUse *binder_find_part(Binder *binder, const Expression *expression)
{
    const Mapping *mapping = binder->query->source->mapping;
    int input = expression->kind == EXPRESSION_PLACEHOLDER
                    ? mapping_find_input(mapping, expression->name)
                    : -1;
    return input >= 0 && mapping->inputs[input].in_key ? &binder->query->parts[input] : NULL;
}

static Term *bind_column(Binder *binder, const Site *site, const Expression *name)
{
    size_t count = 0;
    Term *term = bind_name(binder, site, name, &count);
    if (count == 0 && binder->error == NULL && binder->catalog->lacks_column != NULL)
        *binder->catalog->lacks_column = true;
    if (count == 0 && name->table != NULL)
        binder_fail(binder, site, name->first, "no table that is called %s here has a column %s",
                    name->table, name->name);
    else if (count == 0)
        binder_fail(binder, site, name->first, "no table here has a column %s", name->name);
    return term;
}

static const Window *find_window(const Select *select, const char *name)
{
    for (unsigned i = 0; name != NULL && i < select->windows->len; i++)
        if (name_equal(((const Window *)select->windows->pdata[i])->name, name))
            return select->windows->pdata[i];
    return NULL;
}

static void bind_window(Binder *binder, const Site *site, const Window *window)
{
    Block *block = site->scope->block;
    GPtrArray *shared = query_new_array(binder->query);
    for (unsigned n = 0; window != NULL && n <= block->select->windows->len; n++) {
        for (unsigned i = 0; i < window->partition->len; i++) {
            Term *term = bind_value(binder, site, expression_at(window->partition, i));
            if (block->partitioned == NULL || g_ptr_array_find(block->partitioned, term, NULL))
                g_ptr_array_add(shared, term);
        }
        for (unsigned i = 0; i < window->rest->len; i++)
            bind_value(binder, site, expression_at(window->rest, i));
        query_spend(binder->query, block->select->windows->len);
        window = find_window(block->select, window->base);
    }
    block->partitioned = shared;
}

static void note_function(Binder *binder, const Site *site, const Expression *call)
{
    if (binder->query->source->types == NULL)
        binder_fail(binder, site, call->first,
                    "%s() is no built-in function, and a stored one hides the tables that it "
                    "reads; write its body out",
                    call->name);
    binder->query->function = call->name;
}

static void bind_operands(Binder *binder, const Site *site, const Expression *expression)
{
    Site inner = *site;
    if (expression_is_aggregate(expression))
        site->scope->block->has_aggregate = inner.in_aggregate = true;
    if (expression->window != NULL ||
        expression_calls(expression, "GROUP_CONCAT JSON_ARRAYAGG JSON_OBJECTAGG ST_COLLECT"))
        g_ptr_array_add(binder->orders, query_new_array(binder->query));
    if (expression->kind == EXPRESSION_CALL && !expression_is_built_in(expression))
        note_function(binder, site, expression);
    bool is_search = expression_calls(expression, "MATCH");
    bool takes_text = is_search || expression->kind == EXPRESSION_PATTERN ||
                      expression->kind == EXPRESSION_IS_NULL ||
                      expression->kind == EXPRESSION_NOT_NULL ||
                      expression_calls(expression, "CONCAT CONCAT_WS LOWER UPPER");
    for (unsigned i = 0; i < expression->operands->len; i++) {
        const Expression *operand = expression_at(expression->operands, i);
        PartUse *part = binder_find_part(binder, operand);
        if (part != NULL)
            part->is_text |= takes_text;
        const Term *term = bind_value(binder, &inner, operand);
        for (; is_search && term != NULL; term = term->source)
            if (term->use != NULL)
                term->use->is_searched = true;
    }
    if (expression->window != NULL)
        bind_window(binder, site, expression->window);
}

static Rows *bind_subquery(Binder *binder, const Site *site, const Select *select)
{
    Rows *rows = rows_new(binder, site);
    bind_select(binder, site, select, rows);
    return rows;
}

Term *bind_value(Binder *binder, const Site *site, const Expression *expression)
{
    if (!binder_enter(binder, site, expression->first))
        return NULL;
    Term *term = NULL;
    switch (expression->kind) {
    case EXPRESSION_COLUMN:
        term = bind_column(binder, site, expression);
        break;
    case EXPRESSION_STRING:
        binder_is_constant(binder, site, expression);
        break;
    case EXPRESSION_SUBQUERY:
        term = bind_scalar(binder, site, expression->select);
        break;
    case EXPRESSION_EQUAL:
    case EXPRESSION_SAME:
    case EXPRESSION_IN:
    case EXPRESSION_EXISTS:
        bind_truth(binder, site, expression, NULL);
        break;
    default:
        bind_operands(binder, site, expression);
        if (expression->select != NULL)
            g_ptr_array_extend(
                site->reads, bind_subquery(binder, site, expression->select)->outputs, NULL, NULL);
    }
    binder_leave(binder);
    return term;
}

/* ---- Equalities ---- */

/* One side. */
typedef struct {
    const Expression *expression; /* NULL for a subquery's column */
    Term *term;
    PartUse *part;
    bool is_constant;
    bool is_folded; /* it is in LOWER() or UPPER() */
} Operand;

static Operand bind_operand(Binder *binder, const Site *site, const Expression *expression)
{
    Operand operand = {.is_folded = expression_calls(expression, "LOWER UPPER") &&
                                    expression->operands->len == 1};
    operand.expression = operand.is_folded ? expression_at(expression->operands, 0) : expression;
    operand.part = binder_find_part(binder, operand.expression);
    operand.is_constant = binder_is_constant(binder, site, operand.expression);
    operand.term = bind_value(binder, site, operand.expression);
    return operand;
}

/* Of Operand: more than one for a row. */
static GArray *bind_side(Binder *binder, const Site *site, const Expression *side)
{
    GArray *operands = g_array_new(FALSE, FALSE, sizeof(Operand));
    bool is_row = side->kind == EXPRESSION_ROW;
    for (unsigned i = 0; i < (is_row ? side->operands->len : 1); i++) {
        Operand operand =
            bind_operand(binder, site, is_row ? expression_at(side->operands, i) : side);
        g_array_append_val(operands, operand);
    }
    return operands;
}

static void note_comparison(const Operand *value, const Operand *other)
{
    if (value->part == NULL)
        return;
    if (other->term != NULL && other->term->type != NULL)
        g_ptr_array_add(value->part->types, (Column *)other->term->type);
    if (other->term != NULL)
        g_ptr_array_add(value->part->terms, other->term);
    value->part->is_text |=
        value->is_folded || (other->is_constant && other->expression->kind == EXPRESSION_STRING);
}

static bool key_folds_case(const Mapping *mapping, size_t part)
{
    bool folds = mapping->field == NULL || template_folds_case(mapping->field, part);
    for (size_t key = 0; key < mapping->key_count; key++)
        folds &= template_folds_case(mapping->keys[key], part);
    return folds;
}

void bind_equal_terms(Binder *binder, Fact *context, Term *a, Term *b)
{
    Fact *equal = fact_add(binder->query, context, FACT_EQUAL, a, b);
    fact_imply(equal, a->present);
    fact_imply(equal, b->present);
}

static Weight add_part(Binder *binder, Fact *into, const Operand *column, const Operand *value,
                       bool is_null_safe)
{
    size_t part = value->part - binder->query->parts;
    if ((column->is_folded || value->is_folded) &&
        !key_folds_case(binder->query->source->mapping, part))
        return WEIGHT_NONE;
    Fact *fact = fact_add(binder->query, into, FACT_PART, column->term, NULL);
    fact->part = part;
    if (!is_null_safe)
        fact_imply(fact, column->term->present);
    return WEIGHT_PART;
}

static Weight add_equality(Binder *binder, const Site *site, Fact *into, const Operand *a,
                           const Operand *b, bool is_null_safe)
{
    note_comparison(a, b);
    note_comparison(b, a);
    const Operand *column = a->term != NULL ? a : b, *other = a->term != NULL ? b : a;
    if (into == NULL || column->term == NULL || !site_restricts(site, column->term))
        return WEIGHT_NONE;
    if (other->part != NULL)
        return is_null_safe && !site_has_solid(site, column->term)
                   ? WEIGHT_NONE
                   : add_part(binder, into, column, other, is_null_safe);
    if (is_null_safe && !other->is_constant && !site_has_never_null(site, column->term) &&
        !site_has_never_null(site, other->term))
        return WEIGHT_NONE;
    bool is_plain = !a->is_folded && !b->is_folded;
    if (is_plain && other->term != NULL && site_restricts(site, other->term)) {
        bind_equal_terms(binder, into, column->term, other->term);
        return WEIGHT_JOIN;
    }
    if (is_plain && other->is_constant &&
        type_takes_constant(column->term->type, other->expression)) {
        into = fact_add(binder->query, into, FACT_CONSTANT, column->term, NULL);
        g_ptr_array_add(into->choices, (Expression *)other->expression);
    }
    fact_imply(into, column->term->present);
    return WEIGHT_FILTER;
}

static Weight add_equalities(Binder *binder, const Site *site, Fact *into, const GArray *left,
                             const GArray *right, bool is_null_safe)
{
    Weight most = WEIGHT_NONE;
    for (unsigned i = 0; left->len == right->len && i < left->len; i++) {
        Weight weight = add_equality(binder, site, into, &g_array_index(left, Operand, i),
                                     &g_array_index(right, Operand, i), is_null_safe);
        most = MAX(most, weight);
    }
    return most;
}

/* ---- Choices ---- */

/* The branches of an OR, or the values of an IN. */
typedef struct {
    GPtrArray *facts; /* each implies the context first */
    Weight least, most;
} Choices;

static Fact *begin_choice(Binder *binder, Choices *choices, Fact *into)
{
    if (into == NULL)
        return NULL;
    if (choices->facts == NULL)
        *choices = (Choices){query_new_array(binder->query), WEIGHT_PART, WEIGHT_NONE};
    Fact *choice = fact_new(binder->query, into);
    g_ptr_array_add(choices->facts, choice);
    return choice;
}

static void end_choice(Choices *choices, Weight weight)
{
    choices->least = MIN(choices->least, weight);
    choices->most = MAX(choices->most, weight);
}

/* The FACT_CONSTANT that is all of the choice, or NULL. */
static const Fact *find_sole_constant(const Fact *choice)
{
    const Fact *fact = choice->implied->len == 2 ? choice->implied->pdata[1] : NULL;
    return fact != NULL && fact->kind == FACT_CONSTANT ? fact : NULL;
}

static Weight add_choices(Binder *binder, const Choices *choices, Fact *into)
{
    if (choices->facts == NULL || choices->least == WEIGHT_NONE)
        return WEIGHT_NONE;
    const Fact *first = find_sole_constant(choices->facts->pdata[0]);
    bool is_list = first != NULL;
    for (unsigned i = 1; is_list && i < choices->facts->len; i++) {
        const Fact *constant = find_sole_constant(choices->facts->pdata[i]);
        is_list = constant != NULL && constant->left == first->left;
    }
    if (is_list) {
        Fact *list = fact_add(binder->query, into, FACT_CONSTANT, first->left, NULL);
        fact_imply(list, first->left->present);
        for (unsigned i = 0; i < choices->facts->len; i++)
            g_ptr_array_extend(list->choices, find_sole_constant(choices->facts->pdata[i])->choices,
                               NULL, NULL);
    } else if (choices->facts->len == 1) {
        fact_imply(into, choices->facts->pdata[0]);
    } else {
        Fact *any = fact_add(binder->query, into, FACT_ANY, NULL, NULL);
        any->choices = choices->facts;
        any->weight = choices->most - WEIGHT_FILTER;
    }
    return choices->most;
}

/* ---- Conditions ---- */

static Weight bind_or(Binder *binder, const Site *site, const Expression *condition, Fact *into)
{
    Choices choices = {0};
    for (unsigned i = 0; i < condition->operands->len; i++) {
        Site branch = *site;
        branch.context = begin_choice(binder, &choices, into);
        end_choice(&choices, bind_truth(binder, &branch, expression_at(condition->operands, i),
                                        branch.context));
    }
    return add_choices(binder, &choices, into);
}

/* The first operand equals one of the others. */
static Weight bind_list(Binder *binder, const Site *site, const Expression *condition, Fact *into)
{
    g_autoptr(GArray) left = bind_side(binder, site, expression_at(condition->operands, 0));
    Choices choices = {0};
    for (unsigned i = 1; i < condition->operands->len; i++) {
        g_autoptr(GArray) right = bind_side(binder, site, expression_at(condition->operands, i));
        end_choice(&choices, add_equalities(binder, site, begin_choice(binder, &choices, into),
                                            left, right, condition->kind == EXPRESSION_SAME));
    }
    return add_choices(binder, &choices, into);
}

static bool are_never_null(const Site *site, const GArray *operands)
{
    for (unsigned i = 0; i < operands->len; i++)
        if (!site_has_never_null(site, g_array_index(operands, Operand, i).term))
            return false;
    return true;
}

/* Where a NULL and a FALSE are told apart, as by NOT, a row that is not equal may still count. */
static Weight bind_membership(Binder *binder, const Site *site, const Expression *condition,
                              Fact *into)
{
    g_autoptr(GArray) left = bind_side(binder, site, expression_at(condition->operands, 0));
    g_autoptr(GArray) right = g_array_new(FALSE, FALSE, sizeof(Operand));
    Site inner = *site;
    inner.context = fact_new(binder->query, site->context);
    const Rows *rows = bind_subquery(binder, &inner, condition->select);
    for (unsigned i = 0; i < rows->outputs->len; i++) {
        g_array_append_val(right, (Operand){.term = rows->outputs->pdata[i]});
        g_ptr_array_add(site->reads, rows->outputs->pdata[i]);
    }
    bool is_equal = into != NULL || (are_never_null(site, left) && are_never_null(site, right));
    add_equalities(binder, site, is_equal ? inner.context : NULL, left, right, false);
    if (into == NULL)
        return WEIGHT_NONE;
    fact_imply(into, inner.context);
    fact_imply(into, rows->body);
    return WEIGHT_PART;
}

static Weight bind_exists(Binder *binder, const Site *site, const Expression *condition, Fact *into)
{
    const Rows *rows = bind_subquery(binder, site, condition->select);
    if (into == NULL)
        return WEIGHT_NONE;
    fact_imply(into, rows->body);
    return WEIGHT_PART;
}

/* `into` is site->context if only the condition's being true matters, and otherwise NULL. */
static Weight bind_truth(Binder *binder, const Site *site, const Expression *condition, Fact *into)
{
    if (!binder_enter(binder, site, condition->first))
        return WEIGHT_NONE;
    /* A subquery in a HAVING may read any row of the group. */
    Fact *from_subquery = site->grouped == NULL ? into : NULL;
    Weight most = WEIGHT_NONE;
    switch (condition->kind) {
    case EXPRESSION_AND:
        for (unsigned i = 0; i < condition->operands->len; i++) {
            Weight weight = bind_truth(binder, site, expression_at(condition->operands, i), into);
            most = MAX(most, weight);
        }
        break;
    case EXPRESSION_OR:
        most = bind_or(binder, site, condition, into);
        break;
    case EXPRESSION_EQUAL:
    case EXPRESSION_SAME:
    case EXPRESSION_IN:
        most = condition->select != NULL ? bind_membership(binder, site, condition, from_subquery)
                                         : bind_list(binder, site, condition, into);
        break;
    case EXPRESSION_EXISTS:
        most = bind_exists(binder, site, condition, from_subquery);
        break;
    default:
        most = bind_filter(binder, site, condition, into) ? WEIGHT_FILTER : WEIGHT_NONE;
    }
    binder_leave(binder);
    return most;
}

void bind_condition(Binder *binder, const Site *site, const Expression *condition)
{
    if (condition != NULL)
        bind_truth(binder, site, condition, site->context);
}
