/* Reads the names in a statement that a server has logged. */
#pragma once

#include "cachetail/binlog/event.h"
#include "cachetail/binlog/gtid.h"
#include "cachetail/sql/lexer.h"

/* Splits the statement as the server did. Borrows the event's text. */
Lexer query_lexer(const QueryEvent *query, Flavor flavor);

/* Takes a bare or quoted name, and returns it in UTF-8 for the caller to free. NULL if the token is
 * no name, or cannot be converted exactly. */
char *identifier_take(Lexer *lexer);

/* Takes "table", or "database.table". The caller frees both names; a failure sets neither. */
bool identifier_take_table(Lexer *lexer, Bytes default_database, char **database, char **table);
