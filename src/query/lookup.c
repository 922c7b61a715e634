#include "cachetail/query/lookup.h"

#include "cachetail/mysql/literal.h"

/* Appends an SqlEquality for each `column = {placeholder}` that is required, in their order. */
static void find_required(const Expression *condition, GArray *equalities)
{
    SqlEquality equality;
    size_t placeholder = 0;
    if (condition->kind == EXPRESSION_AND)
        for (unsigned i = 0; i < condition->operands->len; i++)
            find_required(expression_at(condition->operands, i), equalities);
    else if (condition->kind != EXPRESSION_SAME &&
             sql_equality_read(condition, &equality, &placeholder))
        g_array_append_val(equalities, equality);
}

static GArray *find_equalities(const UserStatement *lookup)
{
    GArray *equalities = g_array_new(FALSE, FALSE, sizeof(SqlEquality));
    if (lookup->tree->root->where != NULL)
        find_required(lookup->tree->root->where, equalities);
    return equalities;
}

bool lookup_is_batchable(const UserStatement *lookup)
{
    const SelectTree *tree = lookup->tree;
    const Select *select = tree->root;
    bool is_plain = select->group->len + select->limit->len == 0 && select->having == NULL &&
                    !tree->has_state && lookup->count > 0;
    for (unsigned i = 0; is_plain && i < tree->expressions->len; i++) {
        const Expression *expression = expression_at(tree->expressions, i);
        is_plain = expression->window == NULL && !expression_is_aggregate(expression);
    }
    g_autoptr(GArray) equalities = find_equalities(lookup);
    return is_plain && equalities->len == lookup->count;
}

bool lookup_takes(const UserStatement *lookup, const Column *const *columns, const Value *values)
{
    for (size_t i = 0; i < lookup->count; i++)
        if (!sql_can_write(&values[lookup->inputs[i]], columns[lookup->inputs[i]]))
            return false;
    return true;
}

static void append_value(GString *out, const UserStatement *lookup, const LookupInputs *rows,
                         size_t row, size_t placeholder)
{
    size_t input = lookup->inputs[placeholder];
    sql_append_value(out, &rows->values[row * rows->width + input], rows->columns[input]);
}

static void append_operand(GString *out, const UserStatement *lookup, const GArray *equalities,
                           size_t number)
{
    const Expression *operand = g_array_index(equalities, SqlEquality, number).operand;
    user_statement_append(lookup, operand->first, operand->end, out);
}

/* Each row as "(a = 1 AND b = 2)", with `between` them. */
static void append_matches(GString *out, const UserStatement *lookup, const GArray *equalities,
                           const LookupInputs *rows, const char *between)
{
    for (size_t row = 0; row < rows->count; row++) {
        g_string_append(out, row > 0 ? between : "");
        for (size_t i = 0; i < lookup->count; i++) {
            append_operand(g_string_append(out, i == 0 ? "(" : " AND "), lookup, equalities, i);
            append_value(g_string_append(out, " ="), lookup, rows, row, i);
        }
        g_string_append_c(out, ')');
    }
}

/* In "(a, b) IN (…)", MariaDB and MySQL 5.7 do not convert a text to its column's character set,
 * and so miss rows. */
static void append_any(GString *out, const UserStatement *lookup, const GArray *equalities,
                       const LookupInputs *rows)
{
    if (lookup->count > 1) {
        append_matches(g_string_append(out, " ("), lookup, equalities, rows, " OR ");
    } else {
        append_operand(g_string_append_c(out, ' '), lookup, equalities, 0);
        for (size_t row = 0; row < rows->count; row++)
            append_value(g_string_append(out, row == 0 ? " IN (" : ","), lookup, rows, row, 0);
    }
    g_string_append(out, ") ");
}

static void append_batch(GString *out, const UserStatement *lookup, const LookupInputs *rows,
                         bool tells_rows)
{
    g_autoptr(GArray) equalities = find_equalities(lookup);
    size_t written = lookup->tree->root->items_end;
    user_statement_append(lookup, 0, written, out);
    if (tells_rows) {
        append_matches(g_string_append(out, ", CONCAT("), lookup, equalities, rows, ",");
        g_string_append(out, ") AS `cachetail.rows` ");
    }
    for (unsigned i = 0; i < equalities->len; i++) {
        const Expression *whole = g_array_index(equalities, SqlEquality, i).whole;
        user_statement_append(lookup, written, whole->first, out);
        written = whole->end;
        if (i == 0)
            append_any(out, lookup, equalities, rows);
        else
            g_string_append(out, " TRUE ");
    }
    user_statement_append(lookup, written, lookup->token_count, out);
}

void lookup_append(GString *out, const UserStatement *lookup, const LookupInputs *rows,
                   bool tells_rows)
{
    if (rows->count > 1) {
        append_batch(out, lookup, rows, tells_rows);
        return;
    }
    for (size_t i = 0; i < lookup->count; i++)
        append_value(g_string_append(out, lookup->sql[i]), lookup, rows, 0, i);
    g_string_append(out, lookup->sql[lookup->count]);
}
