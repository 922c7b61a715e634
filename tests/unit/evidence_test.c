#include "cachetail/ops/leads.h"
#include "cachetail/ops/verdict.h"

#define BYTES(literal) bytes_of(literal, sizeof(literal) - 1)

/* ---- Values ---- */

static void expect_number(Bytes raw, const char *number)
{
    ValueText value = value_text_read(raw);
    g_assert_cmpstr(value.is_number ? value.text->str : NULL, ==, number);
    value_text_clear(&value);
}

static void test_numbers_in_any_format(void)
{
    expect_number(BYTES("17"), "17");
    expect_number(BYTES("\"17\""), "17");
    expect_number(BYTES("i:17;"), "17");
    expect_number(BYTES("s:2:\"17\";"), "17");
    expect_number(BYTES("\x80\x04K\x11."), "17");
    expect_number(BYTES("\x80\x04\x95\x04\0\0\0\0\0\0\0M\x01\x02."), "513");
    expect_number(BYTES("\xac\xed\0\5sr\0\x0ejava.lang.Long...xp\0\0\0\0\0\0\2\1"), "513");
    expect_number(BYTES("17a"), NULL);
    expect_number(BYTES("\x80\x04]K\x11"
                        "a."),
                  NULL);
}

static bool holds(Bytes raw, const char *cell, const char *type)
{
    ValueText value = value_text_read(raw);
    g_autoptr(Column) column = column_new("qty", type, "utf8mb4", "utf8mb4_bin", false);
    bool is_found = value_text_find(&value, bytes_of_text(cell), &(OutlinedColumn){.type = column},
                                    BYTES("k:own"))
                        .len > 0;
    value_text_clear(&value);
    return is_found;
}

static void test_cells_are_found_as_they_are_written(void)
{
    g_assert_true(holds(BYTES("\"Jos\\u00e9 \\ud83d\\ude00 a\\/b\""), "José 😀 a/b", "text"));
    g_assert_true(holds(BYTES("Tom &amp; Jerry Ltd"), "Tom & Jerry Ltd", "text"));
    g_assert_true(holds(BYTES("t\0\3Pent\0"), "Pen", "text"));
    g_assert_true(holds(BYTES("[12.5]"), "12.50", "decimal(8,2)"));
    g_assert_true(holds(BYTES("[12.50]"), "12.50", "decimal(8,2)"));
    g_assert_true(holds(BYTES("\x80\x04]M\x01\x02"
                              "a."),
                        "513", "int"));
    g_assert_true(holds(BYTES("\xac\xed\0\5..xp\0\0\2\1t\0\1a"), "513", "int"));
    g_assert_true(holds(BYTES("\xac\xed\0\5..xp\0\0\0\0\0\0\2\1x"), "513", "int"));
    g_assert_true(holds(BYTES("{\"qty\": 7}"), "7", "int"));
    g_assert_false(holds(BYTES("{\"other\": 7, \"qty\": 70}"), "7", "int"));
    g_assert_false(holds(BYTES("Item 170"), "Item 17", "text"));
    g_assert_false(holds(BYTES("open"), "pen", "text"));
    g_assert_false(holds(BYTES("my own"), "own", "text"));
}

static void test_any_bytes_are_a_value(void)
{
    static const char *const starts[] = {"", "\x80", "\xac\xed", "s:", "\x78\x9c"};
    static const char alphabet[] = "\0\1\n\x8a\x8c\x95"
                                   "CGJKMXcxp\\ud8\";12";
    for (unsigned seed = 1; seed <= 20000; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GString) text = g_string_new(starts[seed % G_N_ELEMENTS(starts)]);
        for (int count = g_rand_int_range(random, 1, 30); count > 0; count--)
            g_string_append_c(text, alphabet[g_rand_int_range(random, 0, sizeof alphabet)]);
        g_autofree void *exact = g_memdup2(text->str, text->len);
        g_assert_false(holds(bytes_of(exact, text->len), "absent", "text"));
    }
}

/* ---- Verdicts, on tables of the same ids whose texts come from one small stock ---- */

#define TABLES 12
#define ROWS 30
enum {
    ID,
    TITLE,
    COLOUR,
    STATUS,
    COLUMNS
};

typedef struct {
    GRand *random;
    GStringChunk *texts;
    TableOutline *tables[TABLES];
    Bytes cells[TABLES][ROWS][COLUMNS];
} Database;

static const char *draw(Database *database, int words)
{
    static const char *const stock[] = {"amber", "birch", "cedar", "delta", "ember",
                                        "fjord", "grove", "heath", "inlet", "jetty"};
    g_autoptr(GString) text = g_string_new(NULL);
    while (words-- > 0)
        g_string_append_printf(text, "%s%s",
                               stock[g_rand_int_range(database->random, 0, G_N_ELEMENTS(stock))],
                               words > 0 ? " " : "");
    return g_string_chunk_insert(database->texts, text->str);
}

static Database *database_new(unsigned seed)
{
    static const char *const names[] = {"id", "title", "colour", "status"};
    Database *database = g_new(Database, 1);
    database->random = g_rand_new_with_seed(seed);
    database->texts = g_string_chunk_new(4096);
    for (int t = 0; t < TABLES; t++) {
        TableOutline *table = database->tables[t] =
            table_outline_new("db", (char[]){'t', (char)('a' + t), 0});
        for (; table->count < COLUMNS; table->count++) {
            bool is_id = table->count == ID;
            table->columns[table->count] = (OutlinedColumn){
                column_new(names[table->count], is_id ? "int" : "varchar(40)",
                           is_id ? NULL : "utf8mb4", is_id ? NULL : "utf8mb4_bin", false),
                .is_indexed = is_id, .is_unique = is_id, .is_primary = is_id};
        }
        for (int r = 0; r < ROWS; r++) {
            g_autofree char *id = g_strdup_printf("%d", r + 1);
            Bytes *row = database->cells[t][r];
            row[ID] = bytes_of_text(g_string_chunk_insert(database->texts, id));
            row[TITLE] = bytes_of_text(draw(database, 2));
            row[COLOUR] = bytes_of_text(draw(database, 1));
            row[STATUS] =
                bytes_of_text(g_rand_int_range(database->random, 0, 5) > 0 ? "active" : "closed");
        }
    }
    return database;
}

static void database_free(Database *database)
{
    for (int t = 0; t < TABLES; t++)
        table_outline_free(database->tables[t]);
    g_string_chunk_free(database->texts);
    g_rand_free(database->random);
    g_free(database);
}

/* In `recipe`, %t, %c and %s are a row's texts, %o a title of no row, %k a token, %e a time and %n
 * a small number. */
static ValueText make_value(Database *database, const Bytes *row, const char *recipe)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *at = recipe; *at; at++) {
        if (*at != '%')
            g_string_append_c(text, *at);
        else if (strchr("tcs", *++at))
            bytes_append(text, row[*at == 't' ? TITLE : *at == 'c' ? COLOUR : STATUS]);
        else if (*at == 'o')
            g_string_append(text, draw(database, 2));
        else if (*at == 'k')
            g_string_append_printf(text, "%08x%08xz", g_rand_int(database->random),
                                   g_rand_int(database->random));
        else
            g_string_append_printf(
                text, "%d",
                (*at == 'e' ? 1790000000 : 0) +
                    g_rand_int_range(database->random, 1, *at == 'e' ? 999999 : 9));
    }
    return value_text_read(bytes_of_string(text));
}

/* "TABLE TEMPLATE" for each sure mapping, where the values are made from table number `owner`. */
static char *learn_from(Database *database, int owner, const char *key_format, const char *recipe)
{
    KeySet keys = {0};
    for (int r = 0; r < ROWS; r++) {
        g_autofree char *key = g_strdup_printf(key_format, r + 1);
        key_set_add(&keys, bytes_of_text(key));
    }
    g_autoptr(GPtrArray) families = families_group(&keys, &(KeySet){0}),
                         subjects = g_ptr_array_new();
    g_autoptr(Subject) subject = subject_new(families->pdata[0], &keys);
    for (int r = 0; r < ROWS; r++)
        subject_add(subject, key_set_at(&keys, (size_t)r),
                    make_value(database, database->cells[owner][r], recipe));
    subject_find_parts(subject);
    g_ptr_array_add(subjects, subject);
    g_autoptr(Leads) leads = leads_new(subjects);
    for (int t = 0; t < TABLES; t++)
        leads_take_rows(leads, database->tables[t], database->cells[t][0], ROWS, true);
    g_autoptr(GArray) best = leads_best(leads, 0, 16);
    g_autoptr(GPtrArray) trials = g_ptr_array_new_with_free_func((GDestroyNotify)trial_free);
    for (unsigned i = 0; i < best->len; i++) {
        Lead lead = g_array_index(best, Lead, i);
        Trial *trial = trial_new(subject, lead.table);
        if (lead.part != NULL)
            trial_bind(trial, lead.part, lead.column);
        trial_take_rows(trial, database->cells[lead.table->name[1] - 'a'][0], ROWS);
        trial_weigh(trial);
        g_ptr_array_add(trials, trial);
    }
    g_auto(Verdict) verdict = verdict_reach(trials);
    GString *out = g_string_new(NULL);
    for (unsigned i = 0; verdict.doubt == NULL && i < verdict.trials->len; i++) {
        const Trial *trial = verdict.trials->pdata[i];
        g_autofree char *template = trial_template(trial);
        g_string_append_printf(out, "%s %s", trial->table->name, template);
    }
    key_set_clear(&keys);
    return g_string_free(out, FALSE);
}

static void test_only_the_true_table_is_sure(void)
{
    static const char *const cases[][3] = {
        {"v:a:%d", "{\"t\": \"%t\", \"c\": \"%c\", \"s\": \"%s\"}", "v:a:{id}"},
        {"v:{%d}:html", "<b>%t</b>", "v:{{{id}}}:html"},
        {"v:a:%d", "{\"at\": %e, \"row\": [\"%t\", \"%c\", \"%s\"]}", "v:a:{id}"},
        {"v:a:%d", "{\"t\": \"%o\", \"s\": \"active\"}", NULL},
        {"v:a:%d", "%n", NULL},
        {"v:a:%d", "%k", NULL},
        {"v:a:%d", "[\"%t\", \"%c\", \"%s\", \"%k\"]", NULL},
        {"v:a:%d", "{\"who\": \"%t\", \"at\": %e}", NULL},
        {"v:a:%d", "{\"who\": \"%t\", \"colour\": \"%c\", \"csrf\": 1}", NULL},
        {"v:cart:%d", "[\"%t\", \"%c\", \"%s\"]", NULL},
    };
    for (unsigned seed = 1; seed <= 40; seed++) {
        Database *database = database_new(seed);
        int owner = (int)(seed % TABLES);
        for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
            g_autofree char *found = learn_from(database, owner, cases[i][0], cases[i][1]);
            g_autofree char *wanted = cases[i][2] != NULL
                                          ? g_strdup_printf("t%c %s", 'a' + owner, cases[i][2])
                                          : g_strdup("");
            g_test_message("seed %u, case %zu", seed, i);
            g_assert_cmpstr(found, ==, wanted);
        }
        database_free(database);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/evidence/numbers", test_numbers_in_any_format);
    g_test_add_func("/evidence/cells", test_cells_are_found_as_they_are_written);
    g_test_add_func("/evidence/any-bytes", test_any_bytes_are_a_value);
    g_test_add_func("/evidence/only-the-true-table", test_only_the_true_table_is_sure);
    return g_test_run();
}
