#include "cachetail/mapping/derived.h"

Mapping *mapping_derive(const Mapping *declared, const char *database, const char *table,
                        const char *alias)
{
    Mapping *mapping = g_atomic_rc_box_dup(sizeof *declared, (Mapping *)declared);
    memset(mapping->inputs, 0, sizeof mapping->inputs);
    mapping->input_count = 0;
    mapping->keys_from = mapping->query = NULL;
    mapping->keys_from_pattern = NULL;
    mapping->watch = NULL;
    mapping->when = NULL;
    mapping->content = NULL;
    mapping->feeds = g_ptr_array_new();
    mapping->derivation = g_new(Derivation, 1);
    *mapping->derivation = (Derivation){declared,
                                        g_strdup(database),
                                        g_strdup(table),
                                        g_strdup(alias),
                                        .result = columns_new(),
                                        g_array_new(FALSE, FALSE, sizeof(RowFilter)),
                                        g_array_new(FALSE, FALSE, sizeof(ColumnTest))};
    return mapping;
}

const char *orders_text(Orders orders)
{
    static const char *const texts[] = {"",   "<",  "=",           "<=",     ">",
                                        "<>", ">=", "IS NOT NULL", "IS NULL"};
    return texts[orders];
}

void mapping_add_filter(Mapping *derived, const char *column, Orders orders, const char *constant)
{
    RowFilter filter = {.orders = orders};
    if (!mapping_add_input(derived, column, &filter.input, NULL))
        return;
    derived->inputs[filter.input].in_when = true;
    filter.constant = g_strdup(constant);
    g_array_append_val(derived->derivation->filters, filter);
}

void mapping_add_test(Mapping *derived, const char *column, Orders orders, const char *constant)
{
    ColumnTest test = {g_strdup(column), orders, g_strdup(constant)};
    g_array_append_val(derived->derivation->tests, test);
}

static bool read_integer(Bytes text, gint64 *number)
{
    char digits[24] = "";
    if (text.len == 0 || text.len >= sizeof digits)
        return false;
    memcpy(digits, text.data, text.len);
    return g_ascii_string_to_signed(digits, 10, G_MININT64, G_MAXINT64, number, NULL);
}

/* All the ways in which the server may compare them. */
static Orders compare(Bytes value, const char *constant, const Column *column)
{
    gint64 a = 0, b = 0;
    if (constant == NULL || column == NULL)
        return ORDER_ANY;
    if (column->type == COLUMN_INTEGER && read_integer(value, &a) &&
        read_integer(bytes_of_text(constant), &b))
        return a < b ? ORDER_LESS : a > b ? ORDER_GREATER : ORDER_EQUAL;
    bool is_text = column_is_text(column) || column->type == COLUMN_ENUM;
    return is_text && bytes_equal(value, bytes_of_text(constant)) ? ORDER_EQUAL : ORDER_ANY;
}

TestAnswer column_test_answer(const ColumnTest *test, Value value, const Column *column)
{
    if (value.state == VALUE_UNKNOWN)
        return ANSWER_UNKNOWN;
    if (value.state == VALUE_NULL)
        return ANSWER_NULL;
    Orders orders = compare(value.text, test->constant, column);
    if ((orders & test->orders) == 0)
        return ANSWER_FALSE;
    return (orders & test->orders) == orders ? ANSWER_TRUE : ANSWER_UNKNOWN;
}

bool derivation_passes(const Derivation *derivation, const Value *values,
                       const Column *const *columns)
{
    for (unsigned i = 0; i < derivation->filters->len; i++) {
        const RowFilter *filter = &g_array_index(derivation->filters, RowFilter, i);
        const Value *value = &values[filter->input];
        if (value->state == VALUE_UNKNOWN)
            continue;
        Orders orders = value->state == VALUE_NULL
                            ? ORDER_NULL
                            : compare(value->text, filter->constant,
                                      columns != NULL ? columns[filter->input] : NULL);
        if ((orders & filter->orders) == 0)
            return false;
    }
    return true;
}

void derivation_free(Derivation *derivation)
{
    for (unsigned i = 0; i < derivation->filters->len; i++)
        g_free(g_array_index(derivation->filters, RowFilter, i).constant);
    g_array_unref(derivation->filters);
    for (unsigned i = 0; i < derivation->tests->len; i++) {
        g_free(g_array_index(derivation->tests, ColumnTest, i).column);
        g_free(g_array_index(derivation->tests, ColumnTest, i).constant);
    }
    g_array_unref(derivation->tests);
    g_free(derivation->database);
    g_free(derivation->table);
    g_free(derivation->alias);
    g_ptr_array_unref(derivation->result);
    g_free(derivation);
}
