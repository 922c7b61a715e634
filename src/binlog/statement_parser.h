/* What the parts of the statement classifier share. */
#pragma once

#include "cachetail/binlog/identifier.h"
#include "cachetail/binlog/statement.h"

typedef struct {
    Lexer tokens;
    const QueryEvent *query;
    GArray *changes; /* of TableChange */
    char *xid;
    bool starts_transaction;
} Parser;

/* statement.c */

/* Takes a table's name and lists a change to it. The result lasts until the next is listed. */
TableChange *statement_take_change(Parser *parser, TableEffect effect);
bool statement_at_end(const Lexer *tokens);
/* Moves past MariaDB's WAIT n or NOWAIT, if it is there. */
void statement_skip_wait(Lexer *tokens);
void statement_clear_column(void *column_op);

/* Each of these starts after the keywords that chose it. */

/* statement_table.c */
StatementKind statement_create_table(Parser *parser);
StatementKind statement_create_temporary_table(Parser *parser);
StatementKind statement_replace_table(Parser *parser);
StatementKind statement_drop_tables(Parser *parser);
StatementKind statement_drop_database(Parser *parser);
StatementKind statement_rename_tables(Parser *parser);
StatementKind statement_truncate(Parser *parser);
StatementKind statement_repair(Parser *parser);
/* Moves past ENGINE [=] name, if it is there. Sets *unusual unless that engine simply stores rows.
 */
bool statement_accept_engine(Lexer *tokens, bool *unusual);

/* statement_write.c */
StatementKind statement_insert(Parser *parser);
StatementKind statement_update(Parser *parser);
StatementKind statement_delete(Parser *parser);
StatementKind statement_load(Parser *parser);
/* Whether the rest of the text can be read, and calls no function that might be a stored one. */
bool statement_calls_only_built_ins(Lexer tokens);

/* statement_type.c. The type with which a column's definition starts: see ColumnOp. */
char *statement_read_type(Lexer tokens);

/* statement_alter.c */
StatementKind statement_alter(Parser *parser);

/* What one ALTER TABLE has been found to do so far. */
typedef struct {
    Parser *parser;
    Lexer *tokens;
    TableEffect effect;
    unsigned flags;
    GArray *columns; /* of ColumnOp */
} Alter;

/* statement_column.c. False if the clause is not understood. */
bool statement_alter_add(Alter *alter);
bool statement_alter_drop(Alter *alter);
bool statement_alter_modify(Alter *alter);
bool statement_alter_change(Alter *alter);
bool statement_alter_rename_column(Alter *alter);
/* Passes the rest of a clause that changes no column, and notes the keys that it adds. */
bool statement_alter_other(Alter *alter);
