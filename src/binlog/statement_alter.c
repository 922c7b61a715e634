/* ALTER TABLE: its options and partitions, and what all of its clauses come to. */
#include "statement_parser.h"

/* Options with one value, which change how rows are stored but not what they hold. */
static const char HARMLESS_OPTIONS[] =
    "ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT|CHARACTER SET|CHAR SET|CHARSET|COLLATE|ROW_FORMAT|"
    "KEY_BLOCK_SIZE|AVG_ROW_LENGTH|MAX_ROWS|MIN_ROWS|PACK_KEYS|CHECKSUM|TABLE_CHECKSUM|"
    "PAGE_CHECKSUM|DELAY_KEY_WRITE|TRANSACTIONAL|INSERT_METHOD|PASSWORD|STATS_AUTO_RECALC|"
    "STATS_PERSISTENT|STATS_SAMPLE_PAGES|COMPRESSION|PAGE_COMPRESSED|PAGE_COMPRESSION_LEVEL|"
    "ENCRYPTION|ENCRYPTED|ENCRYPTION_KEY_ID|TABLESPACE|STORAGE|DATA DIRECTORY|INDEX DIRECTORY|"
    "AUTOEXTEND_SIZE|ENGINE_ATTRIBUTE|SECONDARY_ENGINE|SECONDARY_ENGINE_ATTRIBUTE";

static bool take_value(Alter *alter)
{
    lexer_accept(alter->tokens, "=");
    if (lexer_done(alter->tokens) || alter->tokens->token.kind == TOKEN_SYMBOL)
        return false;
    lexer_next(alter->tokens);
    return true;
}

static bool accept_engine(Alter *alter)
{
    bool unusual = false;
    bool found = statement_accept_engine(alter->tokens, &unusual);
    alter->flags |= unusual ? ALTER_CHANGES_ROWS : 0;
    return found;
}

/* A partition clause comes last, and its lists have commas of their own. */
static bool pass_partitions(Alter *alter)
{
    while (!lexer_done(alter->tokens))
        if (!accept_engine(alter))
            lexer_next(alter->tokens);
    return true;
}

static bool change_partition_rows(Alter *alter)
{
    alter->effect = TABLE_ROWS;
    return pass_partitions(alter);
}

static bool has_list_partition(Lexer tokens)
{
    return lexer_find(&tokens, "VALUES IN|DEFAULT");
}

/* A row whose value is in none of the new lists is dropped. Ranges cannot shrink. */
static bool reorganize_partitions(Alter *alter)
{
    return has_list_partition(*alter->tokens) ? change_partition_rows(alter)
                                              : pass_partitions(alter);
}

/* MariaDB leaves the new partition's rows in the DEFAULT one, where queries no longer find them. */
static bool add_partitions(Alter *alter)
{
    return alter->tokens->dialect.mariadb ? reorganize_partitions(alter) : pass_partitions(alter);
}

static bool exchange_partition(Alter *alter)
{
    return lexer_find(alter->tokens, "WITH TABLE") &&
           statement_take_change(alter->parser, TABLE_ROWS) && change_partition_rows(alter);
}

static bool convert_table(Alter *alter)
{
    return statement_take_change(alter->parser, TABLE_REPLACED) && change_partition_rows(alter);
}

static bool convert_partition(Alter *alter)
{
    return lexer_find(alter->tokens, "TO TABLE") && convert_table(alter);
}

static bool rename_table(Alter *alter)
{
    alter->effect = TABLE_REPLACED;
    return statement_take_change(alter->parser, TABLE_REPLACED) != NULL;
}

/* The first rule that fits counts. One with no function is the whole clause. */
static const struct {
    const char *start;
    bool (*take)(Alter *alter);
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

    {"ADD", statement_alter_add, 0},
    {"DROP", statement_alter_drop, 0},
    {"MODIFY COLUMN|MODIFY", statement_alter_modify, 0},
    {"CHANGE COLUMN|CHANGE", statement_alter_change, 0},
    {"RENAME COLUMN", statement_alter_rename_column, 0},
    {"ALTER|RENAME INDEX|RENAME KEY", statement_alter_other, 0},
    {"RENAME TO|RENAME AS|RENAME =|RENAME", rename_table, 0},

    {"CONVERT TO CHARACTER SET|CONVERT TO CHAR SET|CONVERT TO CHARSET", take_value,
     ALTER_CONVERTS_CHARSET},
    {HARMLESS_OPTIONS, take_value, 0},
    {",|;|DEFAULT|FORCE|ENABLE KEYS|DISABLE KEYS|WITH VALIDATION|WITHOUT VALIDATION|"
     "REMOVE PARTITIONING|UPGRADE PARTITIONING|SECONDARY_LOAD|SECONDARY_UNLOAD",
     NULL, 0},
};

static bool take_clause(Alter *alter)
{
    for (size_t i = 0; i < G_N_ELEMENTS(CLAUSES); i++) {
        if (lexer_accept(alter->tokens, CLAUSES[i].start)) {
            alter->flags |= CLAUSES[i].flags;
            return !CLAUSES[i].take || CLAUSES[i].take(alter);
        }
    }
    return accept_engine(alter);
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

static void record(Alter *alter, TableChange *change)
{
    bool redefined = alter->flags != 0 || alter->columns->len > 0;
    if (alter->effect == TABLE_ROWS && redefined) {
        alter->effect = TABLE_ALTERED;
        alter->flags |= ALTER_CHANGES_ROWS;
    }
    change->effect = alter->effect;
    if (alter->effect != TABLE_ALTERED)
        return;
    change->flags = alter->flags;
    if (!(alter->flags & ALTER_NOT_UNDERSTOOD))
        change->columns = g_array_steal(alter->columns, &change->column_count);
}

StatementKind statement_alter(Parser *parser)
{
    Lexer *tokens = &parser->tokens;
    g_autoptr(GArray) columns = g_array_new(false, false, sizeof(ColumnOp));
    g_array_set_clear_func(columns, statement_clear_column);
    Alter alter = {parser, tokens, TABLE_ALTERED, 0, columns};

    while (!lexer_accept(tokens, "TABLE IF EXISTS|TABLE")) {
        if (lexer_accept(tokens, "IGNORE")) /* drops the rows that a new key or check refuses */
            alter.flags |= ALTER_CHANGES_ROWS;
        else if (!lexer_accept(tokens, "ALTER|ONLINE|OFFLINE"))
            return STATEMENT_UNKNOWN;
    }
    if (!statement_take_change(parser, TABLE_ALTERED))
        return STATEMENT_UNKNOWN;
    statement_skip_wait(tokens);

    Lexer clauses = *tokens;
    bool understood = true;
    while (understood && !lexer_done(tokens))
        understood = take_clause(&alter);
    if (!understood || tokens->token.kind == TOKEN_BROKEN) {
        if (may_name_another_table(clauses))
            return STATEMENT_UNKNOWN;
        alter.flags |= ALTER_NOT_UNDERSTOOD;
    }
    record(&alter, &g_array_index(parser->changes, TableChange, 0));
    return STATEMENT_DDL;
}
