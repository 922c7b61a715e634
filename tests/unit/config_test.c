/* Run from the project's root, where it finds the manual. */
#include "../../src/config/settings.h"
#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/mapping/mapping.h"

#include <ftw.h>
#include <stdio.h>

#define MYSQL "mysql = { host = \"db\"; };\n"
#define REDIS "redis = { host = \"cache\"; };\n"
#define USER "name = \"user\"; table = \"shop.users\"; key = \"user:{id}\";"
#define MAPPINGS "mappings = ({ " USER " });\n"
#define PRESET(settings) MYSQL REDIS "mappings = ({ " settings " });"
#define WORDPRESS "preset = \"wordpress\"; database = \"wp\"; "
#define VALID MYSQL REDIS MAPPINGS

static char *scratch;

static char *write_file(const char *name, const char *text, gssize len)
{
    char *path = g_build_filename(scratch, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    remove(path); /* some GLibs do not truncate it */
    g_assert_true(g_file_set_contents_full(path, text, len, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    return path;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place)
{
    return remove(path);
}

static Config *try_load(const char *text, gssize len, GError **error)
{
    g_autofree char *path = write_file("test.conf", text, len);
    return config_load(path, error);
}

static Config *load(const char *text)
{
    g_autoptr(GError) error = NULL;
    Config *config = try_load(text, -1, &error);
    if (error)
        g_error("%s\n%s", text, error->message);
    return config;
}

static void expect_problem(const char *text, const char *glob)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = try_load(text, -1, &error);
    g_autofree char *pattern = g_strconcat("*test.conf:", glob, "*", NULL);
    if (config || !g_pattern_match_simple(pattern, error->message) ||
        strstr(error->message, "hunter2") || !error_is_config(error))
        g_error("%.500s\nexpected %s, got %s", text, glob, error ? error->message : "no error");
}

static void test_defaults(void)
{
    g_autoptr(Config) config = load(VALID);
    g_assert_cmpstr(config->state_dir, ==, "/var/lib/cachetail/cachetail");
    g_assert_cmpint(config->settle, ==, SECOND);
    g_assert_cmpint(config->last_delay, ==, 30 * SECOND);
    g_assert_cmpint(config->sweep_rate, ==, 20000);
    g_assert_cmpint(config->give_up_after, ==, 30 * SECOND);
    g_assert_cmpint(config->auto_replay, ==, MINUTE);
    g_assert_cmpint(config->mysql.replica_timeout, ==, 30 * SECOND);
    g_assert_cmpstr(config->mysql.hosts.items[0].label, ==, "db:3306");
    g_assert_cmpstr(config->redis.nodes.items[0].label, ==, "cache:6379");
    g_assert_null(config->kafka.brokers);
    g_assert_null(config->kafka.properties[0]);
    g_assert_cmpuint(config->kafka.partitions, ==, 1);
    g_assert_true(
        table_pattern_match(config->ignore_tables->pdata[1], "percona", "t", false, NULL));
    g_assert_cmpuint(config_find_mapping(config, "user", NULL)->line, ==, 3);
    g_autoptr(GError) error = NULL;
    g_assert_null(config_find_mapping(config, "usr", &error));
    g_assert_nonnull(strstr(error->message, "did you mean \"user\"?"));
}

static void test_values(void)
{
    g_autoptr(Config) config = load(
        "Retry = { AUTO_REPLAY = \"Never\" }\n"
        "mysql = { host = (\"a\", \"[::1]:1\", \"/run/my.sock\",); port = \"3307\"; tls = TRUE; }\n"
        "kafka = { brokers = [\"a:1\", \"b:2\"]; properties = \"a.b = c=d\"; };\n"
        "redis = { ring = [\"a:1:3 alpha\", \"b\", \"/r.sock:2\"]; hash = \"MD5\"; };\n"
        "mappings = [{ name = \"a\"; table = \"s.t\"; key = [\"a:{id}\", \"b:{c}\"];\n"
        "  when = { _id = [5000000000, \"x\"]; }; keys_from = \"SELECT c \" \"FROM\n u\"; },]");
    g_assert_cmpint(config->auto_replay, ==, NEVER);
    const Endpoint *hosts = config->mysql.hosts.items;
    g_assert_cmpstr(hosts[0].label, ==, "a:3307");
    g_assert_cmpstr(hosts[1].host, ==, "::1");
    g_assert_cmpstr(hosts[2].label, ==, "/run/my.sock");
    g_assert_true(config->mysql.tls.enabled);
    g_assert_cmpstr(config->kafka.brokers, ==, "a:1,b:2");
    g_assert_cmpstr(config->kafka.properties[0], ==, "a.b=c=d");
    const Endpoint *ring = config->redis.nodes.items;
    g_assert_cmpint(config->redis.mode, ==, REDIS_RING);
    g_assert_cmpstr(config->redis.hash, ==, "md5");
    g_assert_cmpstr(ring[0].alias, ==, "alpha");
    g_assert_true(ring[0].weight == 3 && ring[1].weight == 1 && ring[2].weight == 2);
    const Mapping *mapping = config->mappings->pdata[0];
    g_assert_cmpuint(mapping->key_count, ==, 2);
    g_assert_cmpstr(mapping->keys_from->sql[0], ==, "SELECT c FROM\n u");
    g_assert_cmpint(mapping_find_input(mapping, "_id"), ==, 2);
    g_autoptr(Column) column = column_new("_id", "bigint", NULL, NULL, false);
    const Column *columns[3] = {[2] = column};
    Value values[3] = {[2] = {VALUE_KNOWN, bytes_of_text("5000000000")}};
    g_assert_true(mapping_selects(mapping, values, columns));
}

static void test_as_editors_save_it(void)
{
    static const char *const ends[] = {"\n", "\r\n", "\r"};
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE"};
    g_auto(GStrv) lines =
        g_strsplit("\uFEFF# \"a\n" VALID "settle\u00a0= \"2s\"; // end", "\n", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(ends) * G_N_ELEMENTS(encodings); i++) {
        g_autofree char *text = g_strjoinv(ends[i % 3], lines);
        gsize len = 0;
        g_autofree char *saved = g_convert(text, -1, encodings[i / 3], "UTF-8", NULL, &len, NULL);
        g_autoptr(Config) config = try_load(saved, (gssize)len, NULL);
        g_assert_cmpint(config->settle, ==, 2 * SECOND);
        g_assert_cmpuint(config_find_mapping(config, "user", NULL)->line, ==, 4);
    }
}

static void test_problems(void)
{
    static const char *const cases[][2] = {
        {VALID "/* note\nsettle = \"5s\";", "4: *comment is not closed"},
        {VALID "/* note\nsettle = \"5s\"; /* other */", "4: *comment is not closed"},
        {VALID "\"\nsettle = 5;", "4: a stray quote"},
        {"name = \"a;\n" VALID, "1: *quote may be missing"},
        {VALID "name = \"a\" \"\nsettle = 5;\";", "4: name: *stray quote"},
        {VALID "sweep_rate = 4294967297;", "4: sweep_rate: 4294967297 is out of range"},
        {VALID "sweep_rate = 99999999999999999999;", "4: *64 bits"},
        {VALID "sweep_rate = 010;", "4: *octal"},
        {VALID "sweep_rate = 1.5;", "4: sweep_rate: found a fraction"},
        {VALID "ignore_tables = [\"a.b\" \"c.d\"];", "4: *no comma"},
        {VALID "ignore_tables = [\"a\",\n\"b\"\n];",
         "4: ignore_tables \"a\"*:5: ignore_tables \"b\""},
        {VALID "retry.auto_replay = \"1m\";", "4: *retry = { auto_replay"},
        {VALID "@include \"/\"", "4: @include is not supported"},
        {VALID "settle = 5;", "4: *no unit; did you mean \"5s\""},
        {VALID "settle = [];", "4: settle*from 1 to 4 delays"},
        {VALID "settle = [\"1s\", \"2s\", \"3s\", \"4s\", \"5s\"];",
         "4: settle*from 1 to 4 delays"},
        {VALID "settle = [\"30s\", \"1s\"];", "4: settle*longer than the one before"},
        {VALID "settle = [1, 30];", "4: *no unit"},
        {"mysql = { host = \"db\"; replicas = [\"db/24\"]; };",
         "1: mysql.replicas*network is malformed"},
        {"mysql = { host = \"db\"; replicas = [\"10.0.0.0/33\"]; };",
         "1: mysql.replicas*from 1 to 32"},
        {VALID "settle = 5s;", "4: *double quotes"},
        {VALID "settle = '5s';", "4: *single or curly"},
        {VALID "setle = \"5s\";", "4: *did you mean \"settle\"?"},
        {VALID "auto_replay = \"5s\";", "4: *belongs in \"retry\""},
        {VALID "Redis = {};", "4: *set twice"},
        {VALID "retry = {\n", "4: \"retry\" is not closed"},
        {VALID "name = \"../x\";", "4: name"},
        {VALID "name = \"a\\x00b\";", "4: *x00"},
        {VALID "kafka = {};", "4: \"kafka.brokers\" is missing"},
        {VALID "kafka = { brokers = \"k\"; properties = [\"hunter2\"]; };", "4: *name=value"},
        {REDIS MAPPINGS "mysql = { host = \"u:hunter2@db\"; };", "3: mysql.host: a URL"},
        {REDIS MAPPINGS "mysql = { host = \"db:hunter2\"; };", "3: *port is not a number"},
        {REDIS MAPPINGS "mysql = { host = \"a,b\"; };", "3: *write a list"},
        {REDIS MAPPINGS "mysql = { host = \"a\"; password = hunter2; };", "3: *double quotes"},
        {REDIS MAPPINGS "mysql = { host = \"a\"; password = \"a\"hunter2\"; };", "3: *quote"},
        {REDIS MAPPINGS "mysql = { host = \"a\"; password = \"hunter2\\n\"; };", "3: *backslash"},
        {REDIS MAPPINGS "mysql = { host = \"a\"; password_file = \"no\"; };", "3: *No such file"},
        {REDIS MAPPINGS "mysql = { host = \"a\"; tls = \"yes\"; };", "3: mysql.tls: found text"},
        {MYSQL MAPPINGS "redis = { host = \"a\"; all = [\"b\"]; };", "3: *both"},
        {MYSQL MAPPINGS "redis = { sentinels = [\"b\"]; };", "3: *\"master\""},
        {MYSQL MAPPINGS "redis = { all = [\"b\", \"b:6379\"]; };", "3: *twice"},
        {MYSQL MAPPINGS "redis = { ring = [\"b\"]; hash = \"fnv1a64\"; };", "3: *\"fnv1a_64\"?"},
        {MYSQL REDIS "mappings = ();", "3: mappings: the list is empty"},
        {MYSQL REDIS "mappings = ({" USER "}\n{" USER "});", "4: *commas"},
        {MYSQL REDIS "mappings = ({" USER "},\n{" USER "});", "4: *line 3 has this name"},
        {MYSQL REDIS "mappings = ({" USER " when = { a = []; } });", "3: *when.a: *empty"},
        {PRESET("preset = \"wordpres\";"), "3: *no such preset; did you mean \"wordpress\""},
        {PRESET("preset = 5;"), "3: preset 1: *expected text"},
        {PRESET("preset = \"wordpress\";"), "3: preset \"wordpress\": \"database\" is missing"},
        {PRESET(WORDPRESS "key = \"k\";"), "3: *unknown setting \"key\"; expected*key_prefix"},
        {PRESET(WORDPRESS "key_prefix = [];"), "3: *key_prefix: found a list"},
        {PRESET(WORDPRESS "table_prefix = \"a` b\";"), "3: *table_prefix*letters, digits"},
        {PRESET(WORDPRESS "multisite = 1;"), "3: *multisite: give true"},
        {PRESET(WORDPRESS "key_prefix = \"cachetail\";"), "3: *cachetail's own"},
        {PRESET(WORDPRESS "},\n{" WORDPRESS), "4: *the preset on line 3 has this name too"},
        {MYSQL REDIS "mappings = ({" USER " spare = \"*\"; });", "3: *spares every key"},
        {MYSQL REDIS "mappings = ({" USER " member_prefix = \"a\"; });", "3: *without \"members\""},
        {MYSQL REDIS "mappings = ({" USER " members = \"{id}\"; });", "3: *only text and {*}"},
        {MYSQL REDIS "mappings = ({" USER " members = \"*\"; });", "3: *members*{*}"},
        {MYSQL REDIS "mappings = ({" USER " members = true; });", "3: *members"},
        {MYSQL REDIS "mappings = ({" USER " members = \"{*}\"; field = \"f\"; });",
         "3: *field*cannot go with \"members\""},
        {MYSQL REDIS "mappings = ({" USER " members = \"{*}\"; fields = \"a\"; });",
         "3: *fields*cannot go with \"members\""},
        {MYSQL REDIS "mappings = ({" USER " members = \"{*}\"; },\n"
                     "{ name = \"b\"; table = \"a.b\"; key = \"user:{id}\"; });",
         "3: *on line 4 has this key too, and would delete the set"},
        {MYSQL REDIS "mappings = ({" USER " action = \"refresh\"; });",
         "3: *no mapping of this key has"},
        {MYSQL REDIS "mappings = ({" USER " ttl = \"1m\"; });", "3: *no effect without"},
        {MYSQL REDIS "mappings = ({" USER " fields = \"a\"; populate = true; });",
         "3: *no effect without action"},
        {MYSQL REDIS "mappings = ({" USER " fields = [\"*\"]; });", "3: *name each column"},
        {MYSQL REDIS "mappings = ({" USER " fields = \"a\"; format = \"jsno\"; });",
         "3: *did you mean"},
        {MYSQL REDIS "mappings = ({" USER " fields = [\"a\", \"b\"]; format = \"text\"; });",
         "3: *one column"},
        {MYSQL REDIS "mappings = ({" USER " fields = \"a\"; where = \"1) OR (1\"; });",
         "3: *closes nothing"},
        {MYSQL REDIS "mappings = ({" USER " fields = \"a\"; ttl_jitter = 10; });",
         "3: *write a share"},
        {MYSQL REDIS "mappings = ({" USER " load = \"SELECT {other}\"; });",
         "3: *no part of the key"},
        {MYSQL REDIS "mappings = ({" USER " load = \"DELETE FROM t\"; });", "3: *write one SELECT"},
        {MYSQL REDIS "mappings = ({" USER " fields = \"a\"; load = \"SELECT 1\"; });",
         "3: *keep one"},
        {MYSQL REDIS
         "mappings = ({ name = \"u\"; table = \"a.b\"; key = \"u:{id|md5}\"; fields = \"a\"; });",
         "3: *cannot be turned back"},
        {"", "1: \"mysql\" is missing*\"redis\" is missing*\"mappings\" is missing"},
        {"mappings = ({ name = \"u\";\ntable = \"users\";\nkey = \"u:${id}\"; });\nsettle = "
         "1;\n" MYSQL REDIS,
         "2: mapping \"u\": table \"users\"*:3: mapping \"u\": key*:4: settle"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_problem(cases[i][0], cases[i][1]);
}

static void test_password_files(void)
{
    const char *text = REDIS MAPPINGS "mysql = { host = \"a\"; password_file = \"pw\"; };";
    g_free(write_file("pw", " beside \r\n", -1));
    g_autofree char *credential = write_file("credentials/pw", "credential\n", -1);
    g_autoptr(Config) beside = load(text);
    g_assert_cmpstr(beside->mysql.password, ==, " beside ");
    g_autofree char *folder = g_path_get_dirname(credential);
    g_setenv("CREDENTIALS_DIRECTORY", folder, TRUE);
    g_autoptr(Config) given = load(text);
    g_unsetenv("CREDENTIALS_DIRECTORY");
    g_assert_cmpstr(given->mysql.password, ==, "credential");
    expect_problem(REDIS MAPPINGS "mysql = { host = \"a\"; password = \"hunter2\"; "
                                  "password_file = \"pw\"; };",
                   "3: *keep one");
    g_free(write_file("pw", "[client]\npassword=hunter2\n", -1));
    expect_problem(text, "3: *not one line");
}

static void test_limits(void)
{
    g_autoptr(GString) text = g_string_new(MYSQL REDIS "mappings = (");
    for (int i = 0; i < 10000; i++)
        g_string_append_printf(text, "{ name = \"m%d\"; table = \"a.b\"; key = \"k:{a}\"; },\n", i);
    g_autofree char *most = g_strconcat(text->str, ");", NULL);
    g_autoptr(Config) config = load(most);
    g_assert_cmpuint(config->mappings->len, ==, 10000);
    expect_problem(g_string_append(text, "{" USER "});")->str, "3: *the limit is 10000");
    expect_problem("a = ((((((((((((((((((((((((", "1: *deeper");
    g_autoptr(GError) error = NULL;
    g_assert_null(config_load("/dev/zero", &error));
    g_assert_nonnull(strstr(error->message, "limit"));
}

/* Whatever is damaged, the file loads with both mappings or gives an error. */
static void test_damage_drops_nothing(void)
{
    static const char *const scraps[] = {"\"",   "/*",    "{",    "}",  "(", ")", "[",
                                         "]",    ";",     ",",    "\\", "=", "0", "\r",
                                         "\xff", " a=1 ", "\"\"", "{}", "()"};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 3000; round++) {
        g_autoptr(GString) text =
            g_string_new(MYSQL REDIS "mappings = ({ " USER
                                     " },\n{ name = \"b\"; table = \"a.b\"; key = [\"b\"]; "
                                     "when = { a = [1]; }; });\nsweep_rate = 7;");
        for (int count = g_rand_int_range(random, 1, 3); count > 0; count--) {
            int at = g_rand_int_range(random, 0, (int)text->len - 1);
            g_string_erase(text, at, g_rand_boolean(random));
            g_string_insert(text, at, scraps[g_rand_int_range(random, 0, G_N_ELEMENTS(scraps))]);
        }
        g_autoptr(GError) error = NULL;
        g_autoptr(Config) config = try_load(text->str, -1, &error);
        if (config ? config->mappings->len != 2 || config->sweep_rate == 20000
                   : strstr(error->message, "syntax error") != NULL)
            g_error("%s", text->str);
    }
}

static char *read_manual(void)
{
    char *manual = NULL;
    g_assert_true(g_file_get_contents("docs/configuration.md", &manual, NULL, NULL));
    return manual;
}

static void expect_documented(const char *manual, const Setting *setting)
{
    for (; setting->name; setting++) {
        g_autofree char *row = g_strdup_printf("\n| `%s` |", setting->name);
        if (setting->fallback && setting->fallback[0] == '"') {
            g_free(row);
            row = g_strdup_printf("\n| `%s` | `%s` |", setting->name, setting->fallback);
        }
        if (!strstr(manual, row))
            g_error("docs/configuration.md lacks the row%s", row);
        if (setting->members)
            expect_documented(manual, setting->members);
    }
}

static void test_manual_names_every_setting(void)
{
    g_autofree char *manual = read_manual();
    expect_documented(manual, file_settings);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    scratch = g_dir_make_tmp("config-test-XXXXXX", NULL);
    g_test_add_func("/config/defaults", test_defaults);
    g_test_add_func("/config/values", test_values);
    g_test_add_func("/config/as-editors-save-it", test_as_editors_save_it);
    g_test_add_func("/config/problems", test_problems);
    g_test_add_func("/config/password-files", test_password_files);
    g_test_add_func("/config/limits", test_limits);
    g_test_add_func("/config/damage-drops-nothing", test_damage_drops_nothing);
    g_test_add_func("/config/manual-names-every-setting", test_manual_names_every_setting);
    int status = g_test_run();
    nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    g_free(scratch);
    return status;
}
