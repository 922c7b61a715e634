#include "cachetail/binlog/statement.h"

typedef struct {
    const char *text, *expected;
} Case;

static void describe_column(GString *out, const ColumnOp *column)
{
    g_string_append_printf(out, " %c%s", "+-~="[column->kind], column -> name);
    if (column->new_name && strcmp(column->name, column->new_name) != 0)
        g_string_append_printf(out, ">%s", column->new_name);
    if (column->place != COLUMN_IN_PLACE)
        g_string_append_printf(out, "@%s", column->place == COLUMN_AFTER ? column->after : "");
    g_string_append_printf(out, "%s%s%s%s", column->conditional ? "?" : "",
                           column->not_null ? "!" : "", column->auto_increment ? "#" : "",
                           column->generated ? "*" : "");
}

static void describe_change(GString *out, const TableChange *change)
{
    static const char *const effects[] = {"created", "rows", "replaced", "altered"};
    static const char *const flags[] = {"ROWS",       "CHARSET", "+FK", "-FK",
                                        "VERSIONING", "UNCLEAR", "-PK"};
    g_string_append_printf(out, "%s %s.%s%s", effects[change->effect], change->database,
                           change->table ? change->table : "*", change->if_not_exists ? "?" : "");
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        if (change->flags >> i & 1)
            g_string_append_printf(out, " %s", flags[i]);
    for (size_t i = 0; i < change->column_count; i++)
        describe_column(out, &change->columns[i]);
    for (char **name = change->keyed; name != NULL && *name != NULL; name++)
        g_string_append_printf(out, " !%s", *name);
}

static char *describe(QueryEvent query, Flavor flavor, const char *text)
{
    static const char *const kinds[] = {"unknown",  "begin",  "commit",    "rollback",
                                        "xa start", "xa end", "xa commit", "xa rollback",
                                        "harmless", "write",  ""};
    query.text = bytes_of_text(text);
    g_auto(Statement) statement = statement_classify(&query, flavor);
    GString *out = g_string_new(kinds[statement.kind]);
    if (statement.xid)
        g_string_append_printf(out, " %s", statement.xid);
    for (size_t i = 0; i < statement.change_count; i++) {
        g_string_append(out, out->len > 0 ? ", " : "");
        describe_change(out, &statement.changes[i]);
    }
    g_string_append(out, statement.starts_transaction ? ", begin" : "");
    return g_string_free(out, false);
}

static QueryEvent session(void)
{
    return (QueryEvent){.database = bytes_of_text("d"), .charset = "utf8mb4", .strict = true};
}

static void expect_in(QueryEvent query, Flavor flavor, const char *text, const char *expected)
{
    g_autofree char *found = describe(query, flavor, text);
    if (strcmp(found, expected) != 0) {
        g_test_message("%s: found \"%s\", expected \"%s\"", text, found, expected);
        g_test_fail();
    }
}

static void expect(const char *text, const char *expected)
{
    expect_in(session(), FLAVOR_MYSQL, text, expected);
    expect_in(session(), FLAVOR_MARIADB, text, expected);
}

static const Case TRANSACTIONS[] = {
    {"BEGIN", "begin"},
    {"start transaction", "begin"},
    {"COMMIT", "commit"},
    {"COMMIT /* added by the server */", "commit"},
    {"ROLLBACK", "rollback"},
    {"ROLLBACK TO `a`", "harmless"},
    {"SAVEPOINT `t`", "harmless"},
    {"XA START X'615A',X'',7", "xa start X'615a',X'',7"},
    {"XA END X'61',X'62',1", "xa end X'61',X'62',1"},
    {"XA COMMIT X'61',X'',1", "xa commit X'61',X'',1"},
    {"XA ROLLBACK X'61',X'',0", "xa rollback X'61',X'',0"},
    {"XA COMMIT 'a'", "unknown"},
    {"BEGIN NOT ATOMIC TRUNCATE t; END", "unknown"},
    {"SOMETHING NEW", "unknown"},
    {"CREATE SOMETHING t", "unknown"},
    {NULL, NULL},
};

static const char *const HARMLESS[] = {
    "# Dummy event replacing event type 160 that slave cannot handle.",
    "GRANT SELECT ON *.* TO 'u'@'%'",
    "CREATE USER 'u'@'%' IDENTIFIED WITH 'caching_sha2_password' AS '\xff'",
    "RENAME USER a TO b",
    "SET PASSWORD FOR 'u'@'%'='*00'",
    "FLUSH TABLES",
    "ANALYZE TABLE t UPDATE HISTOGRAM ON a",
    "OPTIMIZE TABLE t",
    "CREATE DEFINER=`root`@`%` PROCEDURE `p`() TRUNCATE t",
    "CREATE OR REPLACE ALGORITHM=UNDEFINED DEFINER=`a`@`%` SQL SECURITY DEFINER VIEW v AS SELECT 1",
    "/*!50003 CREATE*/ /*!50003 TRIGGER g AFTER INSERT ON t FOR EACH ROW DO 1*/",
    "DROP FUNCTION IF EXISTS f",
    "ALTER EVENT e DISABLE",
    "CREATE UNIQUE INDEX i ON t (a)",
    "DROP INDEX i ON t",
    "CREATE TEMPORARY TABLE t (a VARCHAR(3))",
    "CREATE TEMPORARY TABLE t SELECT COUNT(*) FROM u",
    "DROP /*!40005 TEMPORARY */ TABLE IF EXISTS `t`",
    "CREATE DATABASE IF NOT EXISTS d",
    "ALTER DATABASE d CHARACTER SET latin1",
    "CREATE SEQUENCE s",
    "ALTER INSTANCE ROTATE INNODB MASTER KEY",
    "CREATE UNDO TABLESPACE u ADD DATAFILE 'u.ibu'",
    "REPAIR VIEW v",
};

static const Case WRITES[] = {
    {"INSERT INTO mysql.rds_heartbeat2(id, value) values (1,17) ON DUPLICATE KEY UPDATE value = 17",
     "write, rows mysql.rds_heartbeat2"},
    {"REPLACE INTO `percona`.`checksums` (db, this_cnt, this_crc) SELECT 'd', COUNT(*) AS cnt, "
     "COALESCE(LOWER(CONV(BIT_XOR(CAST(CRC32(CONCAT_WS('#', `id`, convert(`a` using utf8mb4), "
     "CONCAT(ISNULL(`a`)))) AS UNSIGNED)), 10, 16)), 0) AS crc FROM `d`.`t` FORCE INDEX(`PRIMARY`) "
     "WHERE ((`id` >= '1')) AND ((`id` <= '9')) /*checksum chunk*/",
     "write, rows percona.checksums"},
    {"INSERT LOW_PRIORITY IGNORE t SET a = 'f(1)'", "write, rows d.t"},
    {"INSERT INTO t VALUES (f(1))", "write"},
    {"INSERT INTO t VALUES (d.concat(1))", "write"},
    {"UPDATE IGNORE e.t PARTITION (p) AS x SET a = 1", "write, rows e.t"},
    {"UPDATE t, u SET u.a = 1", "write"},
    {"UPDATE t JOIN u SET u.a = 1", "write"},
    {"UPDATE t x NATURAL JOIN u SET u.a = 1", "write"},
    {"UPDATE LOW_PRIORITY (SELECT 1 AS id) AS p JOIN t USING (id) SET t.a = 1", "write"},
    {"DELETE FROM `d`.`t`", "write, rows d.t"},
    {"DELETE QUICK FROM t x WHERE a IN (SELECT a FROM u)", "write, rows d.t"},
    {"DELETE FROM t USING u AS t", "write"},
    {"DELETE FROM t.*, u USING t JOIN u", "write"},
    {"DELETE t FROM u AS t", "write"},
    {"WITH c AS (SELECT 1) UPDATE t SET a = 1", "write"},
    {"LOAD DATA INFILE 'into table x' REPLACE INTO TABLE `t` CHARACTER SET latin1 LINES "
     "TERMINATED BY '\\n' (`a`)",
     "write, rows d.t"},
    {"LOAD DATA INFILE 'x' INTO TABLE t (@a) SET a = f(@a)", "write"},
    {"SELECT `d`.`f`(1)", "write"},
    {"CALL p()", "write"},
    {"ANALYZE UPDATE t SET a = 1", "write, rows d.t"},
    {"SET STATEMENT a = 1 FOR ANALYZE FORMAT=JSON DELETE FROM t", "write, rows d.t"},
    {"CREATE TABLE t (a VARCHAR(3)) AS (SELECT 1)", "write, replaced d.t"},
    {"CREATE TABLE t TABLE u", "write, replaced d.t"},
    {"CREATE TABLE t AS VALUES ROW(1)", "write, replaced d.t"},
    {"CREATE TABLE t SELECT f()", "unknown"},
    {"CREATE TEMPORARY TABLE t SELECT f()", "write"},
    {NULL, NULL},
};

static const Case TABLES[] = {
    {"/* it's */ -- don't \"wait\n# `third\n\ttruncate/**/t", "rows d.t"},
    {"/*!40000 TRUNCATE TABLE */ /* 99999 decoy */ /*!50001 t */", "rows d.t"},
    {"TRUNCATE `app` . `odd``na.me x`", "rows app.odd`na.me x"},
    {"TRUNCATE table.1e5 NOWAIT;", "rows table.1e5"},
    {"TRUNCATE decoy t", "unknown"},
    {"TRUNCATE `t", "unknown"},
    {"SET STATEMENT lock_wait_timeout = 30, a = (1) FOR TRUNCATE TABLE t", "rows d.t"},
    {"SET STATEMENT sql_mode = '' FOR ALTER TABLE t COMMENT '\\''", "unknown"},
    {"DROP TABLE IF EXISTS `a`,`e`.`b` /* generated by server */", "replaced d.a, replaced e.b"},
    {"RENAME TABLES a WAIT 1.5 TO b, e.c TO a",
     "replaced d.a, replaced d.b, replaced e.c, replaced d.a"},
    {"DROP SCHEMA IF EXISTS `e`", "replaced e.*"},
    {"CREATE OR REPLACE DATABASE e CHARSET latin1", "replaced e.*"},
    {"ALTER DATABASE `#mysql50#a-b` UPGRADE DATA DIRECTORY NAME", "unknown"},
    {"REPAIR TABLE a, b USE_FRM", "rows d.a, rows d.b"},
    {"CREATE TABLE IF NOT EXISTS t (engine TEXT, `select` INT) ENGINE=InnoDB",
     "created d.t? +engine +select"},
    {"CREATE TABLE t LIKE engine", "created d.t"},
    {"CREATE TABLE t (a INT) PARTITION BY LIST (a) (PARTITION p VALUES IN (1))", "created d.t +a"},
    {"CREATE TABLE `t` (\n `a` int\n) START TRANSACTION", "created d.t +a, begin"},
    {"CREATE TABLE t (a INT) ENGINE=MERGE UNION=(u)", "replaced d.t +a"},
    {"CREATE OR REPLACE TABLE t (a INT)", "replaced d.t +a"},
    {"CREATE OR REPLACE SEQUENCE t", "replaced d.t"},
    {"ALTER TABLE e.t ADD a INT, RENAME TO u", "replaced e.t, replaced d.u"},
    {"ALTER ONLINE IGNORE TABLE IF EXISTS t NOWAIT ADD UNIQUE (a)", "altered d.t ROWS"},
    {"ALTER TABLE t DROP PARTITION a, b", "rows d.t"},
    {"ALTER TABLE t ALGORITHM=INPLACE, TRUNCATE PARTITION ALL", "rows d.t"},
    {"ALTER TABLE t IMPORT TABLESPACE", "rows d.t"},
    {"ALTER TABLE t EXCHANGE PARTITION p WITH TABLE e.u WITHOUT VALIDATION", "rows d.t, rows e.u"},
    {"ALTER TABLE t CONVERT PARTITION p TO TABLE u", "rows d.t, replaced d.u"},
    {"ALTER TABLE t CONVERT TABLE u TO PARTITION p VALUES LESS THAN (9)", "rows d.t, replaced d.u"},
    {"ALTER TABLE t REORGANIZE PARTITION p INTO (PARTITION p VALUES IN (1))", "rows d.t"},
    {"ALTER TABLE t NOVELTY, RENAME u", "unknown"},
    {"ALTER TABLE t COMMENT 'open", "unknown"},
    {NULL, NULL},
};

/* The clauses of an ALTER TABLE, and what follows "altered d.t". */
static const Case CLAUSES[] = {
    {"ADD INDEX i (a, b), DROP KEY j, RENAME INDEX a TO b, ALGORITHM=INPLACE, LOCK NONE", ""},
    {"DROP PRIMARY KEY, ADD CONSTRAINT p PRIMARY KEY (a), ADD CHECK (a > 0), DROP CHECK c", " -PK"},
    {"DROP INDEX `primary`", " -PK"},
    {"ENGINE='InnoDB' DEFAULT CHARSET=utf8mb4 COLLATE x COMMENT 'DROP a' AUTO_INCREMENT=7", ""},
    {"ALTER COLUMN a SET DEFAULT 1, ALTER INDEX i INVISIBLE, FORCE, ORDER BY a, b", ""},
    {"/*!40000 DISABLE KEYS */", ""},
    {"REORGANIZE PARTITION a, b INTO (PARTITION c VALUES LESS THAN (9) ENGINE = InnoDB)", ""},
    {"ADD PARTITION (PARTITION c VALUES LESS THAN (9))", ""},
    {"ENGINE BLACKHOLE", " ROWS"},
    {"PARTITION BY KEY (engine) (PARTITION p ENGINE=BLACKHOLE)", " ROWS"},
    {"CONVERT TO CHARACTER SET latin1 COLLATE latin1_bin", " CHARSET"},
    {"ADD CONSTRAINT f FOREIGN KEY (a) REFERENCES u (a) ON DELETE CASCADE", " +FK"},
    {"DROP FOREIGN KEY f", " -FK"},
    {"DROP CONSTRAINT IF EXISTS f", " -FK"},
    {"DROP SYSTEM VERSIONING", " VERSIONING"},
    {"ADD a INT, UNION=(u)", " UNCLEAR"},
    {"NOVELTY, RENAME COLUMN a TO b", " UNCLEAR"},
    {"ADD COLUMN a INT DEFAULT 44 FIRST, ADD b ENUM('x,', ')') AFTER `a`", " +a@ +b@a"},
    {"ADD IF NOT EXISTS (a INT, INDEX (a), b DECIMAL(3,1))", " +a? +b?"},
    {"ADD first INT AFTER first, ADD after INT AFTER after", " +first@first +after@after"},
    {"ADD a INT DEFAULT first, ADD b INT REFERENCES after FIRST", " +FK +a +b@"},
    {"ADD a FLOAT DEFAULT 1.e2FIRST, ADD b TEXT DEFAULT _latin1'x' FIRST", " +a@ +b@"},
    {"ADD engine TEXT, ADD vector VECTOR(3), DROP period, DROP system",
     " +engine +vector -period -system"},
    {"ADD a INT AFTER b PARTITION BY HASH (a)", " +a@b"},
    {"DROP COLUMN IF EXISTS a CASCADE, DROP t.b REMOVE PARTITIONING", " -a? -b"},
    {"MODIFY a INT NOT NULL, MODIFY b INT CHECK (b IS NOT NULL) UNIQUE KEY", " ~a! ~b"},
    {"MODIFY a SERIAL, MODIFY b INT KEY, MODIFY c INT AS (a + 1) STORED", " ~a!# ~b! ~c*"},
    {"MODIFY a TIMESTAMP, MODIFY b TIMESTAMP NULL", " ~a! ~b"},
    {"CHANGE COLUMN IF EXISTS a b INT AFTER c, RENAME COLUMN b TO a", " ~a>b@c? =b>a"},
    {NULL, NULL},
};

static void test_cases(const void *cases)
{
    for (const Case *one = cases; one->text; one++)
        expect(one->text, one->expected);
}

static void test_harmless(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(HARMLESS); i++)
        expect(HARMLESS[i], "harmless");
}

static void test_clauses(void)
{
    for (const Case *one = CLAUSES; one->text; one++) {
        g_autofree char *text = g_strconcat("ALTER TABLE t ", one->text, NULL);
        g_autofree char *expected = g_strconcat("altered d.t", one->expected, NULL);
        expect(text, expected);
    }
}

static void test_sessions(void)
{
    QueryEvent query = session();
    const char *add_list = "ALTER TABLE t ADD PARTITION (PARTITION p VALUES IN (1))";
    expect_in(query, FLAVOR_MYSQL, add_list, "altered d.t");
    expect_in(query, FLAVOR_MARIADB, add_list, "rows d.t");
    query.strict = false;
    expect_in(query, FLAVOR_MYSQL, "ALTER TABLE t ADD PRIMARY KEY USING BTREE (a(3) DESC, `b`)",
              "altered d.t !a !b");
    expect_in(query, FLAVOR_MYSQL, "ALTER TABLE t ADD PRIMARY KEY ((a))", "altered d.t ROWS");
    expect_in(query, FLAVOR_MYSQL, "DROP INDEX `PRIMARY` ON t", "altered d.t -PK");
    query.lists_no_writes = true;
    expect_in(query, FLAVOR_MYSQL, "DELETE FROM `d`.`t`", "rows d.t");
    expect_in(query, FLAVOR_MARIADB, "DELETE FROM `d`.`t`", "write, rows d.t");
    query.charset = "latin1";
    expect_in(query, FLAVOR_MYSQL, "TRUNCATE caf\xe9", "rows d.café");
    expect_in(query, FLAVOR_MYSQL, "ALTER TABLE t ADD a INT AFTER café", "altered d.t UNCLEAR");
    expect_in(query, FLAVOR_MYSQL, "CREATE TABLE t (a INT AFTER café)", "created d.t +a");
    query.database = bytes_of_text("");
    expect_in(query, FLAVOR_MYSQL, "TRUNCATE t", "unknown");
}

/* Blanks, comments and the case of keywords never change what a statement does. */
static void test_spelling_does_not_matter(void)
{
    static const char *const blanks[] = {"\t",      "\r\n",  "/**/",        " /* ', DROP x */ ",
                                         " -- `\n", "#\"\n", " /*!50001 */"};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 30; round++) {
        for (const Case *one = CLAUSES; one->text; one++) {
            if (strpbrk(one->text, "'/"))
                continue;
            g_autoptr(GString) text = g_string_new("alter table t ");
            for (const char *at = one->text; *at; at++) {
                if (*at == ' ')
                    g_string_append(text,
                                    blanks[g_rand_int_range(random, 0, G_N_ELEMENTS(blanks))]);
                else
                    g_string_append_c(text, g_rand_boolean(random) ? g_ascii_tolower(*at) : *at);
            }
            g_autofree char *expected = g_strconcat("altered d.t", one->expected, NULL);
            expect(text->str, expected);
        }
    }
}

/* No name, however much it looks like SQL, is taken for anything but itself. */
static void test_names_stay_names(void)
{
    static const char *const pieces[] = {"`",   "'", "\"", "\\", ".", ",",      "/*", "*/",
                                         "-- ", "#", "(",  ")",  "é", " FIRST", "x"};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 500; round++) {
        g_autoptr(GString) name = g_string_new("");
        for (int count = g_rand_int_range(random, 1, 6); count > 0; count--)
            g_string_append(name, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
        g_autoptr(GString) quoted = g_string_new(name->str);
        g_string_replace(quoted, "`", "``", 0);
        g_autofree char *text = g_strdup_printf("ALTER TABLE `%s` ADD `%s` INT AFTER `%s`",
                                                quoted->str, quoted->str, quoted->str);
        g_autofree char *expected =
            g_strdup_printf("altered d.%s +%s@%s", name->str, name->str, name->str);
        expect(text, expected);
    }
}

static void test_types(void)
{
    static const Case cases[] = {
        {"VARCHAR (20) CHARACTER SET latin1 NOT NULL", "varchar(20)"},
        {"character varying(5)", "varchar(5)"},
        {"INTEGER UNSIGNED", "int unsigned"},
        {"INT(5) ZEROFILL", "int(5) unsigned zerofill"},
        {"NUMERIC", "decimal(10,0)"},
        {"Decimal(8, 2) FIRST", "decimal(8,2)"},
        {"ENUM('A', 'it''s')", "enum('A','it''s')"},
        {"ENUM('\u00e9')", NULL},
        {"ENUM(0x41)", NULL},
        {"INT ZEROFILL", NULL},
        {"TEXT(10)", NULL},
        {"NCHAR VARYING(9)", NULL},
        {"JSON", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("ALTER TABLE t MODIFY c ", cases[i].text, NULL);
        QueryEvent query = session();
        query.text = bytes_of_text(text);
        g_auto(Statement) statement = statement_classify(&query, FLAVOR_MYSQL);
        g_assert_cmpstr(statement.changes[0].columns[0].type, ==, cases[i].expected);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/statement/transactions", TRANSACTIONS, test_cases);
    g_test_add_data_func("/statement/writes", WRITES, test_cases);
    g_test_add_data_func("/statement/tables", TABLES, test_cases);
    g_test_add_func("/statement/harmless", test_harmless);
    g_test_add_func("/statement/clauses", test_clauses);
    g_test_add_func("/statement/types", test_types);
    g_test_add_func("/statement/sessions", test_sessions);
    g_test_add_func("/statement/spelling-does-not-matter", test_spelling_does_not_matter);
    g_test_add_func("/statement/names-stay-names", test_names_stay_names);
    return g_test_run();
}
