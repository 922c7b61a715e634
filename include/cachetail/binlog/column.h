/* A column as information_schema describes it. Immutable, so threads may share it. Equal ones
 * are one object, which keeps thousands of shards small. */
#pragma once

#include "cachetail/binlog/charset.h"
#include "cachetail/binlog/folding.h"
#include "cachetail/binlog/table_map.h"

typedef enum {
    COLUMN_INTEGER,
    COLUMN_DECIMAL,
    COLUMN_FLOAT,
    COLUMN_DOUBLE,
    COLUMN_BIT,
    COLUMN_YEAR,
    COLUMN_DATE,
    COLUMN_TIME,
    COLUMN_DATETIME,
    COLUMN_TIMESTAMP,
    COLUMN_CHAR,
    COLUMN_VARCHAR,
    COLUMN_TEXT,
    COLUMN_BINARY,
    COLUMN_VARBINARY,
    COLUMN_BLOB,
    COLUMN_ENUM,
    COLUMN_SET,
    COLUMN_UUID, /* these three are MariaDB's */
    COLUMN_INET4,
    COLUMN_INET6,
    COLUMN_JSON, /* MySQL's; MariaDB's is COLUMN_TEXT */
    COLUMN_GEOMETRY,
    COLUMN_VECTOR,
    COLUMN_OTHER, /* not understood */
} ColumnType;

typedef struct {
    /* As given to column_new(). */
    char *name;
    char *column_type;
    char *charset; /* these two are NULL where they do not apply */
    char *collation;
    bool mariadb;

    ColumnType type;
    bool is_unsigned;
    bool compressed;   /* MariaDB's COMPRESSED */
    unsigned zerofill; /* the width that SELECT pads to with zeros, or 0 */
    /* INTEGER: bytes. TEXT, BLOB: bytes of the length, 1 (TINY) to 4 (LONG). CHAR, VARCHAR:
     * characters. BINARY, VARBINARY: bytes. BIT: bits. YEAR: digits. */
    unsigned length;
    unsigned precision; /* DECIMAL, FLOAT(M,D), DOUBLE(M,D): M; otherwise 0 */
    unsigned scale;     /* their D, or the digits of a fraction of a second */
    size_t label_count;
    Bytes *labels; /* ENUM, SET: in UTF-8; .data is NULL if the catalog may have mangled it */
    const Charset *encoding; /* NULL if `charset` is NULL or not known */
    Folding folding;         /* 0 unless it is text */
    unsigned references;     /* private */
} Column;

/* From COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME and COLLATION_NAME (NULL or "" if none) of
 * information_schema.COLUMNS, read over a utf8mb4 connection. Never fails. */
Column *column_new(const char *name, const char *column_type, const char *charset,
                   const char *collation, bool mariadb);
Column *column_copy(const Column *column);
void column_free(Column *column);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Column, column_free)

/* CHAR, VARCHAR or TEXT. */
bool column_is_text(const Column *column);

/* Could the table map's column be this one, by type, length and precision? Names play no part. */
bool column_fits_wire(const Column *column, const WireColumn *wire);

/* Does an ALTER from one to the other certainly leave the text of every value as it was? Names and
 * NULLs play no part. */
bool column_keeps_values(const Column *before, const Column *after);

/* Do values that a foreign key takes for equal certainly have the same text on both sides? */
bool column_same_spelling(const Column *parent, const Column *child);

/* Does `=` take "a" and "A" for equal? */
bool column_ignores_case(const Column *column);

/* Can value_spell() spell this column's values, rare characters aside? */
bool column_is_spellable(const Column *column);
