/* The clauses of ALTER TABLE that add, drop and change columns and keys. */
#pragma once

#include "cachetail/binlog/statement.h"
#include "cachetail/sql/lexer.h"

typedef struct {
    Lexer *tokens;
    bool strict;     /* the session's sql_mode */
    unsigned flags;  /* AlterFlags, of the clauses so far */
    GArray *columns; /* of ColumnOp, likewise */
} ColumnClauses;

/* False if what comes next is no such clause, or is not understood. */
bool column_clause_take(ColumnClauses *clauses);

void column_op_clear(void *column_op);
