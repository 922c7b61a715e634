#include "cachetail/binlog/foreign_key.h"

static char *describe(const char *definitions)
{
    g_autofree char *text = g_strdup_printf("CREATE TABLE `t` (\n%s\n) ENGINE=InnoDB", definitions);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) keys = foreign_keys_parse(bytes_of_text(text), "d", &error);
    g_assert_true(!keys != !error);
    if (!keys)
        return NULL;
    static const char *const actions[] = {"none", "cascade", "null", "default"};
    GString *out = g_string_new("");
    for (guint i = 0; i < keys->len; i++) {
        const ForeignKey *key = keys->pdata[i];
        g_autofree char *columns = g_strjoinv("+", key->columns);
        g_autofree char *parents = g_strjoinv("+", key->parent_columns);
        g_string_append_printf(out, "%s>%s.%s:%s %s %s;", columns, key->parent_database,
                               key->parent_table, parents, actions[key->on_delete],
                               actions[key->on_update]);
        if (key->index != NULL)
            g_string_append_printf(out, " by %s;", key->index);
    }
    return g_string_free(out, false);
}

static void test_parse(void)
{
    static const char *const cases[][2] = {
        {"`foreign key` int COMMENT 'it''s \\\\ FOREIGN KEY (a)'", ""},
        {"CONSTRAINT `f` FOREIGN KEY (`a`) REFERENCES `p` (`id`)", "a>d.p:id none none;"},
        {"CONSTRAINT `f` FOREIGN KEY (`a`, `b``)`) REFERENCES `e`.`é` (`x`, `y`) ON DELETE SET "
         "NULL "
         "ON UPDATE CASCADE,\nCONSTRAINT g FOREIGN KEY (c) REFERENCES t (id) ON UPDATE SET DEFAULT",
         "a+b`)>e.é:x+y null cascade;c>d.t:id none default;"},
        {"CONSTRAINT \"f\\\" FOREIGN KEY (\"a\") REFERENCES \"p\" (\"id\") ON DELETE CASCADE ON "
         "UPDATE "
         "NO ACTION",
         "a>d.p:id cascade none;"},
        {"PRIMARY KEY (a, b), KEY hidden (a) INVISIBLE, KEY cut (a(3)), KEY other (b, a),\n"
         "FOREIGN KEY (a) REFERENCES p (id)",
         "a>d.p:id none none; by PRIMARY;"},
        {"KEY wide (a, b), UNIQUE KEY `i``` (a), FOREIGN KEY (a) REFERENCES p (id)",
         "a>d.p:id none none; by i`;"},
        {"FOREIGN KEY (a, b) REFERENCES p (id)", NULL},
        {"FOREIGN KEY (a) REFERENCES p (id) ON DELETE EXPLODE", NULL},
        {"`a int", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *found = describe(cases[i][0]);
        g_assert_cmpstr(found, ==, cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/foreign-key/parse", test_parse);
    return g_test_run();
}
