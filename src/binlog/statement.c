#include "cachetail/binlog/statement.h"

#include "cachetail/binlog/identifier.h"

typedef struct {
    Lexer tokens;
    const QueryEvent *query;
    Flavor flavor;
    Statement statement;
    GArray *changes;     /* of TableChange; they go into `statement` at the end */
    bool unusual_engine; /* it names an engine that does not simply store rows */
    unsigned flags;      /* AlterFlags, of the clauses so far */
    GArray *columns;     /* of ColumnOp, likewise */
} Parser;

/* Takes a table's name and lists a change to it. The result lasts until the next is listed. */
static TableChange *take_change(Parser *parser, TableEffect effect)
{
    TableChange change = {.effect = effect};
    if (!identifier_take_table(&parser->tokens, parser->query->database, &change.database,
                               &change.table))
        return NULL;
    g_array_append_val(parser->changes, change);
    return &g_array_index(parser->changes, TableChange, parser->changes->len - 1);
}

static bool at_end(const Lexer *tokens)
{
    Lexer ahead = *tokens;
    lexer_accept(&ahead, ";");
    return ahead.token.kind == TOKEN_END;
}

/* Moves past MariaDB's WAIT n or NOWAIT, if it is there. */
static void skip_wait(Lexer *tokens)
{
    if (lexer_accept(tokens, "WAIT"))
        lexer_next(tokens);
    else
        lexer_accept(tokens, "NOWAIT");
}

/* Moves past ENGINE [=] name, if it is there. */
static bool accept_engine(Parser *parser)
{
    /* Others drop rows (BLACKHOLE), or show rows that are kept elsewhere (MERGE, FEDERATED). */
    static const char *const usual[] = {"innodb", "myisam",  "aria",   "memory",
                                        "heap",   "rocksdb", "tokudb", NULL};
    Lexer *tokens = &parser->tokens;
    if (!lexer_accept(tokens, "ENGINE =|ENGINE"))
        return false;
    if (lexer_done(tokens) || tokens->token.kind == TOKEN_SYMBOL)
        return true; /* it was a column's name, as in PARTITION BY KEY (engine) */
    Bytes name = tokens->token.text;
    if (tokens->token.kind != TOKEN_WORD && name.len > 2)
        name = bytes_of(name.data + 1, name.len - 2);
    g_autofree char *lower = g_ascii_strdown((const char *)name.data, (gssize)name.len);
    parser->unusual_engine |= !g_strv_contains(usual, lower);
    lexer_next(tokens);
    return true;
}

/* ---- Writes in statement format ---- */

/* Words that may stand before a parenthesis without calling a stored function. The list needs only
 * what heartbeats and checksum tools use: any other word costs a sweep, never a stale key. */
static const char BUILT_INS[] =
    "VALUES|VALUE|ROW|SELECT|FROM|JOIN|ON|USING|WHERE|HAVING|AND|OR|XOR|NOT|IN|EXISTS|ANY|ALL|AS|"
    "BY|BETWEEN|LIKE|CASE|WHEN|THEN|ELSE|UNION|DISTINCT|INDEX|KEY|PARTITION|INTERVAL|BINARY|CHAR|"
    "DECIMAL|CAST|CONVERT|NAME_CONST|IF|IFNULL|NULLIF|ISNULL|COALESCE|GREATEST|LEAST|COUNT|SUM|MIN|"
    "MAX|AVG|BIT_XOR|ABS|ROUND|FLOOR|CONV|CONCAT|CONCAT_WS|LOWER|UPPER|LEFT|RIGHT|LPAD|RPAD|TRIM|"
    "SUBSTRING|REPLACE|LENGTH|HEX|UNHEX|CRC32|MD5|SHA1|SHA2|FNV_64|FNV1A_64|MURMUR_HASH|NOW|"
    "SYSDATE|CURRENT_TIMESTAMP|UTC_TIMESTAMP|UNIX_TIMESTAMP|FROM_UNIXTIME";

/* Whether the rest of the text can be read, and calls no function that might be a stored one. */
static bool calls_only_built_ins(Lexer tokens)
{
    while (!lexer_done(&tokens)) {
        Lexer callee = tokens;
        lexer_next(&tokens);
        if (callee.token.kind != TOKEN_SYMBOL && lexer_is(&tokens, "(") &&
            !lexer_is(&callee, BUILT_INS))
            return false;
    }
    return tokens.token.kind == TOKEN_END;
}

static bool take_target(Parser *parser, const char *modifiers)
{
    while (lexer_accept(&parser->tokens, modifiers))
        continue;
    return take_change(parser, TABLE_ROWS) != NULL;
}

/* Whether only partitions and an alias lie between the table and `next`, and so no other table. */
static bool stands_alone(Lexer *tokens, const char *next)
{
    if (lexer_accept(tokens, "PARTITION"))
        lexer_skip(tokens);
    if (!at_end(tokens) && !lexer_is(tokens, next)) {
        lexer_accept(tokens, "AS");
        if (tokens->token.kind == TOKEN_SYMBOL || lexer_is(tokens, "USING|JOIN|STRAIGHT_JOIN"))
            return false;
        lexer_next(tokens);
        if (lexer_accept(tokens, "PARTITION"))
            lexer_skip(tokens);
    }
    return at_end(tokens) || lexer_is(tokens, next);
}

/* A write lists its table only if the text proves that it writes no other. */
static StatementKind finish_write(Parser *parser, bool one_table)
{
    if (!one_table || !calls_only_built_ins(parser->tokens))
        g_array_set_size(parser->changes, 0);
    return STATEMENT_WRITE;
}

static StatementKind read_insert(Parser *parser)
{
    return finish_write(parser,
                        take_target(parser, "LOW_PRIORITY|HIGH_PRIORITY|DELAYED|IGNORE|INTO"));
}

static StatementKind read_update(Parser *parser)
{
    return finish_write(parser, take_target(parser, "LOW_PRIORITY|IGNORE") &&
                                    stands_alone(&parser->tokens, "SET"));
}

static StatementKind read_delete(Parser *parser)
{
    while (lexer_accept(&parser->tokens, "LOW_PRIORITY|QUICK|IGNORE"))
        continue;
    bool has_target = lexer_is(&parser->tokens, "FROM") && take_target(parser, "FROM");
    /* MySQL 5.7's own word that a restart has emptied a MEMORY table. No trigger has run. */
    if (has_target && at_end(&parser->tokens) && parser->flavor == FLAVOR_MYSQL &&
        parser->query->lists_no_writes)
        return STATEMENT_DDL;
    return finish_write(parser,
                        has_target && stands_alone(&parser->tokens, "WHERE|ORDER|LIMIT|RETURNING"));
}

static StatementKind read_load(Parser *parser)
{
    Lexer *tokens = &parser->tokens;
    bool found = lexer_find(tokens, "INTO TABLE") && take_change(parser, TABLE_ROWS);
    /* Only the SET clause can call a function. The list of columns before it looks like a call. */
    while (!lexer_done(tokens) && !lexer_is(tokens, "SET"))
        if (!lexer_accept(tokens, "CHARACTER SET"))
            lexer_next(tokens);
    return finish_write(parser, found);
}

/* ---- Columns and keys, in CREATE TABLE and ALTER TABLE ---- */

/* The first that fits counts. An empty name is a type that the server may turn into another. */
static const struct {
    const char *written;
    const char *name; /* NULL: as written */
} TYPES[] = {
    {"TEXT (|BLOB (|FLOAT (|CHAR BYTE", ""},
    {"BOOL|BOOLEAN", "tinyint"},
    {"INTEGER", "int"},
    {"SERIAL", "bigint unsigned"},
    {"DECIMAL|NUMERIC|DEC|FIXED", "decimal"},
    {"DOUBLE PRECISION|REAL", "double"},
    {"CHARACTER VARYING|CHAR VARYING|NVARCHAR", "varchar"},
    {"CHARACTER|NCHAR", "char"},
    {"TINYINT|SMALLINT|MEDIUMINT|INT|BIGINT|FLOAT|DOUBLE|BIT|YEAR|DATE|TIME|DATETIME|TIMESTAMP|"
     "CHAR|VARCHAR|TINYTEXT|TEXT|MEDIUMTEXT|LONGTEXT|BINARY|VARBINARY|TINYBLOB|BLOB|MEDIUMBLOB|"
     "LONGBLOB|ENUM|SET|UUID|INET4|INET6",
     NULL},
};

/* Numbers, and labels that read the same in any character set and sql_mode. */
static bool is_plain_argument(const Token *token)
{
    Bytes text = token->text;
    bool label = token->kind == TOKEN_STRING && text.data[0] == '\'';
    bool plain = text.len > 0;
    for (size_t i = 0; plain && i < text.len; i++)
        plain = label ? g_ascii_isprint(text.data[i]) && text.data[i] != '\\'
                      : g_ascii_isdigit(text.data[i]);
    return plain;
}

/* Starts after the opening parenthesis. */
static bool take_arguments(Lexer *tokens, GString *type)
{
    char before = '(';
    do {
        if (!is_plain_argument(&tokens->token))
            return false;
        bytes_append(g_string_append_c(type, before), tokens->token.text);
        lexer_next(tokens);
        before = ',';
    } while (lexer_accept(tokens, ","));
    g_string_append_c(type, ')');
    return lexer_accept(tokens, ")");
}

/* The type with which a definition starts, as the catalog would give it: see ColumnOp. */
static char *read_type(Lexer tokens)
{
    Bytes word = tokens.token.text;
    size_t i = 0;
    while (i < G_N_ELEMENTS(TYPES) && !lexer_accept(&tokens, TYPES[i].written))
        i++;
    if (i == G_N_ELEMENTS(TYPES) || g_strcmp0(TYPES[i].name, "") == 0)
        return NULL;
    g_autoptr(GString) type = g_string_new(TYPES[i].name);
    if (TYPES[i].name == NULL) {
        bytes_append(type, word);
        g_string_ascii_down(type);
    }
    bool sized = lexer_accept(&tokens, "(");
    if (sized && !take_arguments(&tokens, type))
        return NULL;
    if (!sized && g_str_equal(type->str, "decimal"))
        g_string_append(type, "(10,0)");
    if (lexer_accept(&tokens, "UNSIGNED ZEROFILL|SIGNED ZEROFILL|ZEROFILL"))
        return sized ? g_strconcat(type->str, " unsigned zerofill", NULL) : NULL;
    if (lexer_is(&tokens, "VARYING|VARCHAR|BYTE"))
        return NULL;
    return g_strconcat(type->str, lexer_is(&tokens, "UNSIGNED") ? " unsigned" : "", NULL);
}

static const char KEYS[] = "INDEX|KEY|UNIQUE|PRIMARY|FULLTEXT|SPATIAL|VECTOR INDEX|VECTOR KEY|"
                           "VECTOR (|FOREIGN|CONSTRAINT|CHECK|PERIOD FOR|PERIOD IF";

static bool at_clause_end(const Lexer *tokens)
{
    return lexer_done(tokens) || lexer_is(tokens, ",|)|;|PARTITION BY|REMOVE PARTITIONING");
}

/* Passes the rest of a clause that changes no column, and notes a foreign key that it adds. */
static bool pass_clause(Parser *parser)
{
    for (; !at_clause_end(&parser->tokens); lexer_skip(&parser->tokens))
        if (lexer_is(&parser->tokens, "REFERENCES"))
            parser->flags |= ALTER_ADDS_FOREIGN_KEY;
    return true;
}

/* The names in the next parentheses, or NULL. */
static char **read_key_columns(Lexer key)
{
    while (!at_clause_end(&key) && !lexer_is(&key, "("))
        lexer_next(&key);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    while (lexer_accept(&key, "(|,")) {
        g_autofree char *name = identifier_take(&key);
        if (name == NULL)
            return NULL;
        g_strv_builder_add(names, name);
        while (!at_clause_end(&key))
            lexer_skip(&key);
    }
    return lexer_is(&key, ")") ? g_strv_builder_end(names) : NULL;
}

static bool add_key(Parser *parser)
{
    /* These make their columns NOT NULL, which outside strict mode turns NULL into 0 or ''. */
    for (Lexer key = parser->tokens; !at_clause_end(&key); lexer_skip(&key)) {
        if (parser->query->strict || !lexer_is(&key, "PRIMARY|PERIOD FOR|PERIOD IF"))
            continue;
        char ***keyed = &g_array_index(parser->changes, TableChange, 0).keyed;
        if (*keyed != NULL || (*keyed = read_key_columns(key)) == NULL)
            parser->flags |= ALTER_CHANGES_ROWS;
    }
    return pass_clause(parser);
}

/* Older servers let a column's name be qualified. */
static char *take_column_name(Lexer *tokens)
{
    lexer_accept(tokens, ".");
    char *name = identifier_take(tokens);
    while (name && lexer_accept(tokens, ".")) {
        g_free(name);
        name = identifier_take(tokens);
    }
    return name;
}

/* Lists an operation on the column that is named next. The result lasts until the next is listed.
 */
static ColumnOp *take_column(Parser *parser, ColumnOpKind kind)
{
    ColumnOp column = {.kind = kind};
    column.conditional = lexer_accept(&parser->tokens, "IF EXISTS|IF NOT EXISTS");
    column.name = take_column_name(&parser->tokens);
    if (!column.name)
        return NULL;
    g_array_append_val(parser->columns, column);
    return &g_array_index(parser->columns, ColumnOp, parser->columns->len - 1);
}

/* FIRST and AFTER are not reserved words, so they count only at the very end of a definition. */
static bool accept_place(Lexer *tokens, ColumnOp *column)
{
    Lexer name = *tokens;
    bool first = lexer_is(tokens, "FIRST");
    if (!first && (!lexer_accept(&name, "AFTER") || at_clause_end(&name)))
        return false;
    Lexer end = name;
    lexer_next(&end);
    if (!at_clause_end(&end))
        return false;
    column->place = first ? COLUMN_FIRST : COLUMN_AFTER;
    column->after = first ? NULL : identifier_take(&name);
    *tokens = end;
    return true;
}

static void take_attribute(Parser *parser, ColumnOp *column)
{
    Lexer *tokens = &parser->tokens;
    if (lexer_accept(tokens, "NOT NULL|PRIMARY KEY|KEY")) {
        column->not_null = true;
    } else if (lexer_accept(tokens, "AUTO_INCREMENT|SERIAL")) {
        column->not_null = column->auto_increment = true;
    } else if (lexer_accept(tokens, "AS")) {
        column->generated = true;
    } else if (lexer_accept(tokens, "WITH SYSTEM VERSIONING")) {
        parser->flags |= ALTER_VERSIONING;
    } else if (lexer_accept(tokens, "REFERENCES")) {
        parser->flags |= ALTER_ADDS_FOREIGN_KEY;
        lexer_next(tokens);
    } else if (lexer_accept(tokens, "DEFAULT|FOR|CONSTRAINT|=")) {
        if (tokens->token.kind == TOKEN_WORD && !at_clause_end(tokens) &&
            !lexer_is(tokens, "CHECK"))
            lexer_next(tokens); /* a name, which may be `first` */
    } else if (!lexer_accept(tokens, "UNIQUE KEY|SET NULL")) {
        lexer_skip(tokens);
    }
}

static bool take_definition(Parser *parser, ColumnOp *column)
{
    Lexer *tokens = &parser->tokens;
    if (at_clause_end(tokens))
        return false;
    column->type = read_type(*tokens);
    /* That is TIMESTAMP's default unless explicit_defaults_for_timestamp is on. */
    bool implies_not_null = lexer_is(tokens, "TIMESTAMP");
    while (!at_clause_end(tokens) && !accept_place(tokens, column)) {
        if (lexer_accept(tokens, "NULL"))
            implies_not_null = false;
        else
            take_attribute(parser, column);
    }
    column->not_null |= implies_not_null;
    if (column->place != COLUMN_AFTER || column->after)
        return true;
    column->place = COLUMN_IN_PLACE; /* CREATE TABLE keeps a definition that was read in part */
    return false;
}

static bool add_one(Parser *parser, bool conditional)
{
    if (lexer_is(&parser->tokens, KEYS))
        return add_key(parser);
    ColumnOp *column = take_column(parser, COLUMN_OP_ADD);
    if (!column)
        return false;
    column->conditional = conditional;
    return take_definition(parser, column);
}

static bool take_add(Parser *parser)
{
    lexer_accept(&parser->tokens, "COLUMN");
    bool conditional = lexer_accept(&parser->tokens, "IF NOT EXISTS");
    if (!lexer_accept(&parser->tokens, "("))
        return add_one(parser, conditional);
    do {
        if (!add_one(parser, conditional))
            return false;
    } while (lexer_accept(&parser->tokens, ","));
    return lexer_accept(&parser->tokens, ")");
}

/* The key may also be dropped by its name. */
static bool names_primary_key(Lexer clause)
{
    for (; !at_clause_end(&clause) && !lexer_is(&clause, "ON"); lexer_next(&clause)) {
        Lexer word = clause;
        g_autofree char *name = identifier_take(&word);
        if (name != NULL && g_ascii_strcasecmp(name, "PRIMARY") == 0)
            return true;
    }
    return false;
}

static bool take_drop(Parser *parser)
{
    if (lexer_is(&parser->tokens, KEYS) && names_primary_key(parser->tokens))
        parser->flags |= ALTER_DROPS_PRIMARY_KEY;
    if (lexer_is(&parser->tokens, "FOREIGN|CONSTRAINT"))
        parser->flags |= ALTER_DROPS_CONSTRAINT;
    if (lexer_is(&parser->tokens, KEYS))
        return pass_clause(parser);
    lexer_accept(&parser->tokens, "COLUMN");
    if (!take_column(parser, COLUMN_OP_DROP))
        return false;
    lexer_accept(&parser->tokens, "RESTRICT|CASCADE");
    return at_clause_end(&parser->tokens);
}

static bool take_modify(Parser *parser)
{
    ColumnOp *column = take_column(parser, COLUMN_OP_MODIFY);
    if (!column)
        return false;
    column->new_name = g_strdup(column->name);
    return take_definition(parser, column);
}

static bool take_changed_column(Parser *parser)
{
    ColumnOp *column = take_column(parser, COLUMN_OP_MODIFY);
    if (!column)
        return false;
    column->new_name = take_column_name(&parser->tokens);
    return column->new_name && take_definition(parser, column);
}

static bool take_renamed_column(Parser *parser)
{
    ColumnOp *column = take_column(parser, COLUMN_OP_RENAME);
    if (!column || !lexer_accept(&parser->tokens, "TO"))
        return false;
    column->new_name = identifier_take(&parser->tokens);
    return column->new_name && at_clause_end(&parser->tokens);
}

static void column_op_clear(void *column_op)
{
    ColumnOp *column = column_op;
    g_free(column->name);
    g_free(column->new_name);
    g_free(column->after);
    g_free(column->type);
}

/* ---- Statements that create, empty, rename or drop whole tables ---- */

/* Text left over means that a name was misread, and then the right table is not in the list. */
static StatementKind finish_ddl(const Parser *parser)
{
    return at_end(&parser->tokens) ? STATEMENT_DDL : STATEMENT_UNKNOWN;
}

static bool take_changes(Parser *parser, TableEffect effect)
{
    do {
        if (!take_change(parser, effect))
            return false;
    } while (lexer_accept(&parser->tokens, ","));
    return true;
}

/* Moves to the query of CREATE ... SELECT, or else to the end. */
static bool find_query(Lexer *tokens)
{
    for (; !lexer_done(tokens); lexer_next(tokens))
        if (lexer_is(tokens, "SELECT|TABLE|VALUES (|VALUES ROW"))
            return true;
    return false;
}

/* Looks ahead for what gives the new table its columns. */
static void read_new_columns(Parser ahead, TableChange *change)
{
    if (lexer_accept(&ahead.tokens, "LIKE|( LIKE")) {
        identifier_take_table(&ahead.tokens, ahead.query->database, &change->like_database,
                              &change->like_table);
    } else if (lexer_is(&ahead.tokens, "(")) {
        g_autoptr(GArray) columns = g_array_new(false, false, sizeof(ColumnOp));
        ahead.columns = columns;
        take_add(&ahead);
        change->columns = g_array_steal(columns, &change->column_count);
    }
}

static StatementKind create(Parser *parser, TableEffect effect)
{
    Lexer *tokens = &parser->tokens;
    bool if_not_exists = lexer_accept(tokens, "IF NOT EXISTS");
    TableChange *change = take_change(parser, effect);
    if (!change)
        return STATEMENT_UNKNOWN;

    /* In row format, the server logs a plain CREATE instead, and then the rows. */
    Lexer query = *tokens;
    if (find_query(&query)) {
        change->effect = TABLE_REPLACED;
        return calls_only_built_ins(query) ? STATEMENT_WRITE : STATEMENT_UNKNOWN;
    }

    read_new_columns(*parser, change);
    if (lexer_accept(tokens, "LIKE"))
        lexer_next(tokens);
    while (!lexer_done(tokens)) {
        if (lexer_accept(tokens, "START TRANSACTION"))
            parser->statement.starts_transaction = true;
        else if (!accept_engine(parser))
            lexer_skip(tokens);
    }
    if (parser->unusual_engine) /* it may have rows from the start */
        change->effect = TABLE_REPLACED;
    change->if_not_exists = if_not_exists && change->effect == TABLE_CREATED;
    return finish_ddl(parser);
}

static StatementKind read_create_table(Parser *parser)
{
    return create(parser, TABLE_CREATED);
}

static StatementKind read_replace_table(Parser *parser)
{
    return create(parser, TABLE_REPLACED);
}

static StatementKind read_create_temporary_table(Parser *parser)
{
    bool may_write = find_query(&parser->tokens) && !calls_only_built_ins(parser->tokens);
    return may_write ? STATEMENT_WRITE : STATEMENT_HARMLESS;
}

static StatementKind read_drop_tables(Parser *parser)
{
    lexer_accept(&parser->tokens, "IF EXISTS");
    if (!take_changes(parser, TABLE_REPLACED))
        return STATEMENT_UNKNOWN;
    skip_wait(&parser->tokens);
    lexer_accept(&parser->tokens, "RESTRICT|CASCADE");
    return finish_ddl(parser);
}

static StatementKind read_drop_database(Parser *parser)
{
    lexer_accept(&parser->tokens, "IF EXISTS");
    TableChange change = {.database = identifier_take(&parser->tokens), .effect = TABLE_REPLACED};
    if (!change.database)
        return STATEMENT_UNKNOWN;
    g_array_append_val(parser->changes, change);
    /* The options of CREATE OR REPLACE DATABASE. */
    if (lexer_is(&parser->tokens, "DEFAULT|CHARACTER|CHAR|CHARSET|COLLATE|COMMENT"))
        return STATEMENT_DDL;
    return finish_ddl(parser);
}

static bool take_new_name(Parser *parser)
{
    TableChange *change = take_change(parser, TABLE_REPLACED);
    if (change)
        change->is_new_name = true;
    return change != NULL;
}

static StatementKind read_rename_tables(Parser *parser)
{
    lexer_accept(&parser->tokens, "IF EXISTS");
    do {
        if (!take_change(parser, TABLE_REPLACED))
            return STATEMENT_UNKNOWN;
        skip_wait(&parser->tokens);
        if (!lexer_accept(&parser->tokens, "TO") || !take_new_name(parser))
            return STATEMENT_UNKNOWN;
    } while (lexer_accept(&parser->tokens, ","));
    return finish_ddl(parser);
}

static StatementKind read_truncate(Parser *parser)
{
    if (!take_change(parser, TABLE_ROWS))
        return STATEMENT_UNKNOWN;
    skip_wait(&parser->tokens);
    lexer_accept(&parser->tokens, "DROP STORAGE|REUSE STORAGE");
    return finish_ddl(parser);
}

static StatementKind read_repair(Parser *parser)
{
    if (lexer_is(&parser->tokens, "VIEW"))
        return STATEMENT_HARMLESS;
    if (!lexer_accept(&parser->tokens, "TABLE|TABLES") || !take_changes(parser, TABLE_ROWS))
        return STATEMENT_UNKNOWN;
    while (lexer_accept(&parser->tokens, "QUICK|EXTENDED|USE_FRM|FORCE"))
        continue;
    return finish_ddl(parser);
}

/* ---- ALTER TABLE ---- */

/* Options with one value, which change how rows are stored but not what they hold. */
static const char HARMLESS_OPTIONS[] =
    "ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT|CHARACTER SET|CHAR SET|CHARSET|COLLATE|ROW_FORMAT|"
    "KEY_BLOCK_SIZE|AVG_ROW_LENGTH|MAX_ROWS|MIN_ROWS|PACK_KEYS|CHECKSUM|TABLE_CHECKSUM|"
    "PAGE_CHECKSUM|DELAY_KEY_WRITE|TRANSACTIONAL|INSERT_METHOD|PASSWORD|STATS_AUTO_RECALC|"
    "STATS_PERSISTENT|STATS_SAMPLE_PAGES|COMPRESSION|PAGE_COMPRESSED|PAGE_COMPRESSION_LEVEL|"
    "ENCRYPTION|ENCRYPTED|ENCRYPTION_KEY_ID|TABLESPACE|STORAGE|DATA DIRECTORY|INDEX DIRECTORY|"
    "AUTOEXTEND_SIZE|ENGINE_ATTRIBUTE|SECONDARY_ENGINE|SECONDARY_ENGINE_ATTRIBUTE";

/* The table that is altered. Its clauses may list others after it. */
static TableChange *first_change(const Parser *parser)
{
    return &g_array_index(parser->changes, TableChange, 0);
}

static bool take_value(Parser *parser)
{
    lexer_accept(&parser->tokens, "=");
    if (lexer_done(&parser->tokens) || parser->tokens.token.kind == TOKEN_SYMBOL)
        return false;
    lexer_next(&parser->tokens);
    return true;
}

/* A partition clause comes last, and its lists have commas of their own. */
static bool pass_partitions(Parser *parser)
{
    while (!lexer_done(&parser->tokens))
        if (!accept_engine(parser))
            lexer_next(&parser->tokens);
    return true;
}

static bool change_partition_rows(Parser *parser)
{
    first_change(parser)->effect = TABLE_ROWS;
    return pass_partitions(parser);
}

/* A row whose value is in none of the new lists is dropped. Ranges cannot shrink. */
static bool reorganize_partitions(Parser *parser)
{
    Lexer ahead = parser->tokens;
    bool has_lists = lexer_find(&ahead, "VALUES IN|DEFAULT");
    return has_lists ? change_partition_rows(parser) : pass_partitions(parser);
}

/* MariaDB leaves the new partition's rows in the DEFAULT one, where queries no longer find them. */
static bool add_partitions(Parser *parser)
{
    return parser->tokens.dialect.mariadb ? reorganize_partitions(parser) : pass_partitions(parser);
}

static bool exchange_partition(Parser *parser)
{
    return lexer_find(&parser->tokens, "WITH TABLE") && take_change(parser, TABLE_ROWS) &&
           change_partition_rows(parser);
}

static bool convert_table(Parser *parser)
{
    return take_change(parser, TABLE_REPLACED) && change_partition_rows(parser);
}

static bool convert_partition(Parser *parser)
{
    return lexer_find(&parser->tokens, "TO TABLE") && convert_table(parser);
}

static bool rename_table(Parser *parser)
{
    first_change(parser)->effect = TABLE_REPLACED;
    return take_new_name(parser);
}

/* The first rule that fits counts. One with no function is the whole clause. */
static const struct {
    const char *start;
    bool (*take)(Parser *parser);
    unsigned flags;
} CLAUSES[] = {
    {"ADD SYSTEM VERSIONING|DROP SYSTEM VERSIONING|WITH SYSTEM VERSIONING", NULL, ALTER_VERSIONING},
    {"ADD PARTITION", add_partitions, 0},
    {"REORGANIZE PARTITION", reorganize_partitions, 0},
    {"DROP PARTITION|TRUNCATE PARTITION|REPAIR PARTITION|DISCARD|IMPORT", change_partition_rows, 0},
    {"EXCHANGE PARTITION", exchange_partition, 0},
    {"CONVERT PARTITION", convert_partition, 0},
    {"CONVERT TABLE", convert_table, 0},
    {"PARTITION BY|COALESCE PARTITION|REBUILD PARTITION|OPTIMIZE PARTITION|ANALYZE PARTITION|"
     "CHECK PARTITION|ORDER BY",
     pass_partitions, 0},

    {"ADD", take_add, 0},
    {"DROP", take_drop, 0},
    {"MODIFY COLUMN|MODIFY", take_modify, 0},
    {"CHANGE COLUMN|CHANGE", take_changed_column, 0},
    {"RENAME COLUMN", take_renamed_column, 0},
    {"ALTER|RENAME INDEX|RENAME KEY", pass_clause, 0},

    {"RENAME TO|RENAME AS|RENAME =|RENAME", rename_table, 0},
    {"CONVERT TO CHARACTER SET|CONVERT TO CHAR SET|CONVERT TO CHARSET", take_value,
     ALTER_CONVERTS_CHARSET},
    {HARMLESS_OPTIONS, take_value, 0},
    {",|;|DEFAULT|FORCE|ENABLE KEYS|DISABLE KEYS|WITH VALIDATION|WITHOUT VALIDATION|"
     "REMOVE PARTITIONING|UPGRADE PARTITIONING|SECONDARY_LOAD|SECONDARY_UNLOAD",
     NULL, 0},
};

static bool take_clause(Parser *parser)
{
    for (size_t i = 0; i < G_N_ELEMENTS(CLAUSES); i++) {
        if (lexer_accept(&parser->tokens, CLAUSES[i].start)) {
            parser->flags |= CLAUSES[i].flags;
            return !CLAUSES[i].take || CLAUSES[i].take(parser);
        }
    }
    return accept_engine(parser);
}

/* A clause that is not understood spoils only its own table, unless the text can name another. */
static bool may_name_another_table(Lexer clauses)
{
    while (!lexer_done(&clauses)) {
        if (lexer_accept(&clauses, "RENAME COLUMN|RENAME INDEX|RENAME KEY"))
            continue;
        if (lexer_is(&clauses, "RENAME|TABLE"))
            return true;
        lexer_next(&clauses);
    }
    return clauses.token.kind == TOKEN_BROKEN;
}

static void record_clauses(Parser *parser)
{
    TableChange *change = first_change(parser);
    bool redefined = parser->flags != 0 || parser->columns->len > 0 || change->keyed != NULL;
    if (change->effect == TABLE_ROWS && redefined) {
        change->effect = TABLE_ALTERED;
        parser->flags |= ALTER_CHANGES_ROWS;
    }
    /* A table that is renamed and redefined at once arrives with columns that are not known. */
    bool keeps_columns = parser->columns->len == 0 && !(parser->flags & ALTER_NOT_UNDERSTOOD);
    for (unsigned i = 1; !keeps_columns && i < parser->changes->len; i++)
        change[i].is_new_name = false;
    if (change->effect != TABLE_ALTERED)
        return;
    change->flags = parser->flags;
    if (!(parser->flags & ALTER_NOT_UNDERSTOOD))
        change->columns = g_array_steal(parser->columns, &change->column_count);
}

static StatementKind read_alter(Parser *parser)
{
    Lexer *tokens = &parser->tokens;
    g_autoptr(GArray) columns = g_array_new(false, false, sizeof(ColumnOp));
    g_array_set_clear_func(columns, column_op_clear);
    parser->columns = columns;

    while (!lexer_accept(tokens, "TABLE IF EXISTS|TABLE")) {
        if (lexer_accept(tokens, "IGNORE")) /* drops the rows that a new key or check refuses */
            parser->flags |= ALTER_CHANGES_ROWS;
        else if (!lexer_accept(tokens, "ALTER|ONLINE|OFFLINE"))
            return STATEMENT_UNKNOWN;
    }
    if (!take_change(parser, TABLE_ALTERED))
        return STATEMENT_UNKNOWN;
    skip_wait(tokens);

    Lexer start = *tokens;
    bool understood = true;
    while (understood && !lexer_done(tokens))
        understood = take_clause(parser);
    if (!understood || tokens->token.kind == TOKEN_BROKEN) {
        if (may_name_another_table(start))
            return STATEMENT_UNKNOWN;
        parser->flags |= ALTER_NOT_UNDERSTOOD;
    }
    if (parser->unusual_engine)
        parser->flags |= ALTER_CHANGES_ROWS;
    record_clauses(parser);
    return STATEMENT_DDL;
}

/* ---- All other statements, and the choice among them ---- */

static bool take_hex_string(Lexer *tokens, GString *xid)
{
    if (!lexer_accept(tokens, "X") || tokens->token.kind != TOKEN_STRING)
        return false;
    Bytes text = tokens->token.text;
    g_string_append(xid, "X'");
    for (size_t i = 1; i < text.len - 1; i++) {
        if (!g_ascii_isxdigit(text.data[i]))
            return false;
        g_string_append_c(xid, g_ascii_tolower(text.data[i]));
    }
    g_string_append(xid, "',");
    lexer_next(tokens);
    return lexer_accept(tokens, ",");
}

/* Servers write an xid in one form, however the client spelled it. */
static bool take_xid(Parser *parser)
{
    Lexer *tokens = &parser->tokens;
    g_autoptr(GString) xid = g_string_new("");
    for (int part = 0; part < 2; part++)
        if (!take_hex_string(tokens, xid))
            return false;
    if (lexer_accept(tokens, "-"))
        g_string_append_c(xid, '-');
    if (tokens->token.kind != TOKEN_WORD)
        return false;
    bytes_append(xid, tokens->token.text);
    parser->statement.xid = g_strdup(xid->str);
    return true;
}

static StatementKind read_xa(Parser *parser)
{
    StatementKind kind = lexer_accept(&parser->tokens, "START|BEGIN") ? STATEMENT_XA_START
                         : lexer_accept(&parser->tokens, "END")       ? STATEMENT_XA_END
                         : lexer_accept(&parser->tokens, "COMMIT")    ? STATEMENT_XA_COMMIT
                         : lexer_accept(&parser->tokens, "ROLLBACK")  ? STATEMENT_XA_ROLLBACK
                                                                      : STATEMENT_UNKNOWN;
    return kind != STATEMENT_UNKNOWN && take_xid(parser) ? kind : STATEMENT_UNKNOWN;
}

static char **find_views(Lexer tokens)
{
    if (!lexer_find(&tokens, "VIEW"))
        return NULL;
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    while (!lexer_done(&tokens) && !lexer_is(&tokens, "AS|(")) {
        Lexer ahead = tokens;
        g_autofree char *name = identifier_take(&ahead);
        if (name != NULL)
            g_strv_builder_add(names, name);
        lexer_next(&tokens);
    }
    return g_strv_builder_end(names);
}

/* What CREATE, ALTER and DROP can act on without touching a table's rows or columns. Only views and
 * stored programs have a DEFINER, an ALGORITHM or SQL SECURITY before their kind. */
static StatementKind read_object(Parser *parser)
{
    static const char harmless[] =
        "DEFINER|ALGORITHM|SQL SECURITY|VIEW|JSON DUALITY|JSON RELATIONAL|TRIGGER|EVENT|PROCEDURE|"
        "FUNCTION|AGGREGATE|PACKAGE|LIBRARY|USER|ROLE|INDEX|UNIQUE|FULLTEXT|SPATIAL|VECTOR|"
        "SEQUENCE|TEMPORARY|TABLESPACE|UNDO TABLESPACE|LOGFILE GROUP|SERVER|RESOURCE GROUP|"
        "INSTANCE|DATABASE|SCHEMA";
    parser->statement.views = find_views(parser->tokens);
    return lexer_is(&parser->tokens, harmless) ? STATEMENT_HARMLESS : STATEMENT_UNKNOWN;
}

static StatementKind read_drop_index(Parser *parser)
{
    if (!names_primary_key(parser->tokens))
        return STATEMENT_HARMLESS;
    TableChange *change =
        lexer_find(&parser->tokens, "ON") ? take_change(parser, TABLE_ALTERED) : NULL;
    if (change == NULL)
        return STATEMENT_UNKNOWN;
    change->flags = ALTER_DROPS_PRIMARY_KEY;
    return STATEMENT_DDL;
}

/* MySQL 5.7's UPGRADE DATA DIRECTORY NAME renames the database. */
static StatementKind read_alter_database(Parser *parser)
{
    return lexer_find(&parser->tokens, "UPGRADE DATA") ? STATEMENT_UNKNOWN : STATEMENT_HARMLESS;
}

/* The first rule that fits decides: by its function, which reads on from after `start`, or else
 * as its kind. */
static const struct {
    const char *start;
    StatementKind (*read)(Parser *parser);
    StatementKind kind;
} RULES[] = {
    {"ROLLBACK TO|ROLLBACK WORK TO|SAVEPOINT|RELEASE SAVEPOINT|XA PREPARE", NULL,
     STATEMENT_HARMLESS},
    {"BEGIN NOT ATOMIC", NULL, STATEMENT_UNKNOWN},
    {"BEGIN|START TRANSACTION", NULL, STATEMENT_BEGIN},
    {"COMMIT", NULL, STATEMENT_COMMIT},
    {"ROLLBACK", NULL, STATEMENT_ROLLBACK},
    {"XA", .read = read_xa},

    {"INSERT|REPLACE", .read = read_insert},
    {"UPDATE|ANALYZE UPDATE|ANALYZE FORMAT = JSON UPDATE", .read = read_update},
    {"DELETE|ANALYZE DELETE|ANALYZE FORMAT = JSON DELETE", .read = read_delete},
    {"LOAD DATA|LOAD XML", .read = read_load},
    {"SELECT|WITH|DO|CALL|(|ANALYZE SELECT|ANALYZE INSERT|ANALYZE REPLACE|ANALYZE FORMAT", NULL,
     STATEMENT_WRITE},

    {"CREATE TABLE", .read = read_create_table},
    {"CREATE TEMPORARY TABLE|CREATE OR REPLACE TEMPORARY TABLE",
     .read = read_create_temporary_table},
    /* A sequence takes the place of a table of its name. */
    {"CREATE OR REPLACE TABLE|CREATE OR REPLACE SEQUENCE", .read = read_replace_table},
    {"DROP TABLE|DROP TABLES", .read = read_drop_tables},
    {"DROP DATABASE|DROP SCHEMA|CREATE OR REPLACE DATABASE|CREATE OR REPLACE SCHEMA",
     .read = read_drop_database},
    {"DROP INDEX", .read = read_drop_index},
    {"RENAME TABLE|RENAME TABLES", .read = read_rename_tables},
    {"TRUNCATE TABLE|TRUNCATE", .read = read_truncate},
    {"REPAIR NO_WRITE_TO_BINLOG|REPAIR LOCAL|REPAIR", .read = read_repair},
    {"ALTER DATABASE|ALTER SCHEMA", .read = read_alter_database},
    {"CREATE OR REPLACE|CREATE|ALTER|DROP", .read = read_object},

    {"GRANT|REVOKE|RENAME USER|SET PASSWORD|SET DEFAULT ROLE|SET ROLE|FLUSH|OPTIMIZE|INSTALL|"
     "UNINSTALL|ANALYZE TABLE|ANALYZE TABLES|ANALYZE LOCAL|ANALYZE NO_WRITE_TO_BINLOG",
     NULL, STATEMENT_HARMLESS},
};

/* MariaDB logs SET STATEMENT a = 1, b = 2 FOR with the statement. If it sets sql_mode, the event
 * has the new mode, though the text was read under the old. */
static bool skip_settings(Lexer *tokens)
{
    bool sets_mode = false;
    while (lexer_accept(tokens, "SET STATEMENT")) {
        for (; !lexer_accept(tokens, "FOR"); lexer_skip(tokens)) {
            if (lexer_done(tokens))
                return false;
            sets_mode |= lexer_is(tokens, "SQL_MODE");
        }
        if (lexer_done(tokens))
            return false;
    }
    return !sets_mode || !memchr(tokens->text.data, '\\', tokens->text.len);
}

static StatementKind classify(Parser *parser)
{
    Lexer *tokens = &parser->tokens;
    if (!skip_settings(tokens))
        return STATEMENT_UNKNOWN;
    if (at_end(tokens)) /* MariaDB sends a comment in place of an event it holds back */
        return STATEMENT_HARMLESS;
    parser->statement.undoes_rows = lexer_is(tokens, "ROLLBACK");
    if (lexer_is(tokens, "ALTER TABLE|ALTER IGNORE|ALTER ONLINE|ALTER OFFLINE"))
        return read_alter(parser);
    for (size_t i = 0; i < G_N_ELEMENTS(RULES); i++)
        if (lexer_accept(tokens, RULES[i].start))
            return RULES[i].read ? RULES[i].read(parser) : RULES[i].kind;
    return STATEMENT_UNKNOWN;
}

static void clear_change(void *table_change)
{
    TableChange *change = table_change;
    g_free(change->database);
    g_free(change->table);
    g_free(change->like_database);
    g_free(change->like_table);
    g_strfreev(change->keyed);
    for (size_t i = 0; i < change->column_count; i++)
        column_op_clear(&change->columns[i]);
    g_free(change->columns);
}

Statement statement_classify(const QueryEvent *query, Flavor flavor)
{
    if (bytes_equal(query->text, bytes_of_text("BEGIN")))
        return (Statement){.kind = STATEMENT_BEGIN};
    if (bytes_equal(query->text, bytes_of_text("COMMIT")))
        return (Statement){.kind = STATEMENT_COMMIT};

    g_autoptr(GArray) changes = g_array_new(false, false, sizeof(TableChange));
    g_array_set_clear_func(changes, clear_change);
    Parser parser = {query_lexer(query, flavor), query, flavor, .changes = changes};
    Statement *statement = &parser.statement;
    statement->kind = classify(&parser);
    if (statement->kind == STATEMENT_DDL || statement->kind == STATEMENT_WRITE)
        statement->changes = g_array_steal(changes, &statement->change_count);
    return *statement;
}

void statement_clear(Statement *statement)
{
    for (size_t i = 0; i < statement->change_count; i++)
        clear_change(&statement->changes[i]);
    g_free(statement->changes);
    g_free(statement->xid);
    g_strfreev(statement->views);
    *statement = (Statement){0};
}
