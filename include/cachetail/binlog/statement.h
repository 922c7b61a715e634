/* What a logged statement can have done to tables. This is no SQL parser: it trusts that a server
 * ran the text, and says STATEMENT_UNKNOWN where it cannot tell. */
#pragma once

#include "cachetail/binlog/event.h"
#include "cachetail/binlog/gtid.h"

typedef enum {
    STATEMENT_UNKNOWN, /* may have changed any table's rows and definition */
    STATEMENT_BEGIN,
    STATEMENT_COMMIT,
    STATEMENT_ROLLBACK, /* ROLLBACK TO is harmless */
    STATEMENT_XA_START,
    STATEMENT_XA_END,
    STATEMENT_XA_COMMIT,
    STATEMENT_XA_ROLLBACK,
    STATEMENT_HARMLESS, /* changes no row and no column of any lasting table */
    STATEMENT_WRITE,    /* changes rows, and no row events follow */
    STATEMENT_DDL,
} StatementKind;

typedef enum {
    TABLE_CREATED,  /* new and empty */
    TABLE_ROWS,     /* its rows change, and its definition stays */
    TABLE_REPLACED, /* gone, or the name now means another table */
    TABLE_ALTERED,  /* see `columns` and `flags`; harmless if it has neither */
} TableEffect;

typedef enum {
    ALTER_CHANGES_ROWS = 1 << 0, /* whatever the column operations say */
    ALTER_CONVERTS_CHARSET = 1 << 1,
    ALTER_ADDS_FOREIGN_KEY = 1 << 2,
    ALTER_DROPS_CONSTRAINT = 1 << 3, /* a foreign key, or a constraint that may be one */
    ALTER_VERSIONING = 1 << 4,       /* adds or drops system versioning, and so hidden columns */
    ALTER_NOT_UNDERSTOOD = 1 << 5,   /* anything may have happened to this table */
    ALTER_DROPS_PRIMARY_KEY = 1 << 6,
} AlterFlag;

typedef enum {
    COLUMN_OP_ADD,
    COLUMN_OP_DROP,
    COLUMN_OP_MODIFY, /* also CHANGE */
    COLUMN_OP_RENAME,
} ColumnOpKind;

typedef enum {
    COLUMN_IN_PLACE, /* an added column goes last */
    COLUMN_FIRST,
    COLUMN_AFTER,
} ColumnPlace;

/* Servers do not apply one ALTER's operations in turn. DROP, MODIFY and RENAME all name columns as
 * they were before the statement (RENAME a TO b, RENAME b TO a swaps them), and are applied first.
 * Then columns are added and moved in the order written, and `after` is a new name.
 * MariaDB also lets MODIFY name a column that the same statement adds. */
typedef struct {
    ColumnOpKind kind;
    char *name;
    char *new_name; /* MODIFY and RENAME: never NULL, and equal to `name` if that stays */
    ColumnPlace place;
    char *after;
    bool conditional; /* IF EXISTS, or for ADD, IF NOT EXISTS */
    /* What the new definition says, for ADD and MODIFY. */
    char *type;    /* as column_new() takes it; NULL unless it is a common one, plainly written */
    bool not_null; /* also by PRIMARY KEY, SERIAL, or TIMESTAMP without NULL */
    bool auto_increment;
    bool generated;
} ColumnOp;

/* Names are UTF-8, in the case in which they were written. */
typedef struct {
    char *database;
    char *table; /* NULL for every table of a dropped database */
    TableEffect effect;
    bool if_not_exists; /* CREATED: a table that was there already stays as it was */
    unsigned flags;     /* ALTERED: AlterFlags */
    /* ALTERED: in the order written. CREATE TABLE: an ADD for each of the first that can be read.
     */
    ColumnOp *columns;
    size_t column_count;
    char **keyed;        /* ALTERED: NULL, or columns in which a new key turns NULL into 0 or '' */
    bool is_new_name;    /* REPLACED: by the table of the change before this one, as that was */
    char *like_database; /* these two are NULL but for CREATE TABLE ... LIKE */
    char *like_table;
} TableChange;

typedef struct {
    StatementKind kind;
    char *xid;               /* XA: "X'6162',X'',1", with the digits in lower case */
    bool starts_transaction; /* CREATE TABLE ... START TRANSACTION: rows and a commit follow */
    bool undoes_rows; /* a ROLLBACK, perhaps to a savepoint, logged after rows that it undid */
    char **views; /* HARMLESS: NULL, or names among which are the views that it defines or drops */
    /* DDL: at least one, in the order written; a table may come more than once.
     * WRITE: the tables that the text writes, as TABLE_ROWS; none if the text does not prove which.
     * Triggers, views and stored functions can write to others. CREATE ... SELECT is a WRITE whose
     * one change is TABLE_REPLACED, since it also makes a definition. */
    TableChange *changes;
    size_t change_count;
} Statement;

/* BEGIN and COMMIT allocate nothing. Hold the result in a g_auto(Statement). */
Statement statement_classify(const QueryEvent *query, Flavor flavor);

void statement_clear(Statement *statement);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Statement, statement_clear)
