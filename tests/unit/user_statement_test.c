#include "cachetail/sql/user_statement.h"

static UserStatement *parse(const char *text)
{
    g_autoptr(GError) error = NULL;
    UserStatement *statement = user_statement_parse(text, &error);
    g_assert_no_error(error);
    return statement;
}

typedef struct {
    const char *text;
    bool expected;
} Example;

static void expect_each(const Example *examples, size_t count, bool (*test)(const UserStatement *))
{
    for (size_t i = 0; i < count; i++) {
        g_autoptr(UserStatement) statement = parse(examples[i].text);
        if (test(statement) != examples[i].expected)
            g_error("%s", examples[i].text);
    }
}

static void test_order(void)
{
    static const Example examples[] = {
        {"SELECT a FROM t order /* */ by a", true},
        {"(SELECT a FROM t) UNION (SELECT a FROM u) ORDER BY a", true},
        {"((SELECT a FROM t ORDER BY a)) LIMIT 5", true},
        {"WITH w (a) AS (SELECT 1) (SELECT a FROM w ORDER BY a)", true},
        {"SELECT a FROM `order` WHERE b = 'ORDER BY' -- ORDER BY a", false},
        {"SELECT GROUP_CONCAT(a ORDER BY a), RANK() OVER (ORDER BY a) FROM t", false},
        {"SELECT a FROM (SELECT a FROM t ORDER BY a LIMIT 5) AS s", false},
        {"(SELECT a FROM t) UNION (SELECT a FROM u ORDER BY a LIMIT 1)", false},
        {"WITH w AS (SELECT a FROM t ORDER BY a) (SELECT a FROM w)", false},
        {"SELECT a FROM t USE INDEX FOR ORDER BY (a)", false},
    };
    expect_each(examples, G_N_ELEMENTS(examples), user_statement_is_ordered);
}

static bool reads_price(const UserStatement *statement)
{
    return user_statement_mentions(statement, "pri`cé") ||
           user_statement_mentions(statement, "price") ||
           user_statement_reads_any_column(statement);
}

static void test_columns_that_it_reads(void)
{
    static const Example examples[] = {
        {"SELECT t.PRICE FROM t", true},
        {"SELECT `pri``cÉ` FROM t", true},
        {"SELECT 1.5*2e0price FROM t", true},
        {"SELECT t.*/**/FROM t", true},
        {"SELECT *, 1 FROM t", true},
        {"SELECT a FROM t NATURAL JOIN u", true},
        {"SELECT 1 WHERE 1 IN (TABLE t)", true},
        {"SELECT COUNT(*), a * -b, price$2, `table`, 'price' FROM t # price", false},
    };
    expect_each(examples, G_N_ELEMENTS(examples), reads_price);
}

static void test_equalities(void)
{
    static const char *const examples[][2] = {
        {"a={p}", "a"},
        {"{p} <=> d.`t` . a LIMIT 1", "d.`t` . a"},
        {"NOT lower( d.t.a ) = {p}", "lower( d.t.a )"},
        {"b || a = {p} || c", "a"},
        {"b&&{p}=a&&c", "a"},
        {"x BETWEEN start AND end AND a = {p}", "a"},
        {"x BETWEEN 1 AND (b AND a = {p})", "a"},
        {"(x BETWEEN 1 AND 2) AND a = {p} GROUP BY b", "a"},
        {"(a) IN ({p})", "a"},
        {"x BETWEEN CASE WHEN b THEN 1 END AND 2 AND a = {p}", "a"},
        {"a IN ({p}, 1)", NULL},
        {"x BETWEEN 1 AND a = {p}", NULL},
        {"x NOT BETWEEN (1 AND 2) AND {p} = a", NULL},
        {"x BETWEEN CASE WHEN b AND c THEN 1 END AND a = {p}", NULL},
        {"a IS NOT NULL = {p}", NULL},
        {"b | a = {p}", NULL},
        {"a >= {p}", NULL},
        {"a = {p} + 1", NULL},
        {"{p} = a COLLATE latin1_bin", NULL},
        {"{p} = LEFT(a, 9)", NULL},
        {"t.and = b = {p}", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++) {
        g_autofree char *text = g_strconcat("SELECT 1 FROM t WHERE ", examples[i][0], NULL);
        g_autoptr(UserStatement) statement = parse(text);
        g_autoptr(GString) operand = g_string_new(NULL);
        for (unsigned e = 0; e < statement->tree->expressions->len; e++) {
            SqlEquality found;
            size_t placeholder = 0;
            if (sql_equality_read(expression_at(statement->tree->expressions, e), &found,
                                  &placeholder))
                user_statement_append(statement, found.operand->first, found.operand->end, operand);
        }
        if (g_strcmp0(operand->len > 0 ? g_strchug(operand->str) : NULL, examples[i][1]) != 0)
            g_error("%s gave \"%s\"", examples[i][0], operand->str);
    }
}

static void test_two_minus_signs_never_become_a_comment(void)
{
    g_autoptr(UserStatement) statement = parse("SELECT 1--{a}, 2--/**/3");
    g_autofree char *sql = g_strjoinv(" 5 ", statement->sql);
    g_assert_cmpstr(sql, ==, "SELECT 1- - 5 , 2- - 3");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/user-statement/order", test_order);
    g_test_add_func("/user-statement/columns", test_columns_that_it_reads);
    g_test_add_func("/user-statement/equalities", test_equalities);
    g_test_add_func("/user-statement/minus-signs", test_two_minus_signs_never_become_a_comment);
    return g_test_run();
}
