/* A table's columns as the binlog describes them: enough to measure values, not to spell them. */
#pragma once

#include "cachetail/base/bytes.h"

/* The server's numbers. */
typedef enum {
    WIRE_TINY = 1,
    WIRE_SHORT = 2,
    WIRE_LONG = 3,
    WIRE_FLOAT = 4,
    WIRE_DOUBLE = 5,
    WIRE_NULL = 6,
    WIRE_OLD_TIMESTAMP = 7,
    WIRE_LONGLONG = 8,
    WIRE_INT24 = 9,
    WIRE_DATE = 10,
    WIRE_OLD_TIME = 11,
    WIRE_OLD_DATETIME = 12,
    WIRE_YEAR = 13,
    WIRE_VARCHAR = 15,
    WIRE_BIT = 16,
    WIRE_TIMESTAMP = 17,
    WIRE_DATETIME = 18,
    WIRE_TIME = 19,
    WIRE_TYPED_ARRAY = 20, /* the hidden column of a multi-valued index */
    WIRE_COMPRESSED_BLOB = 140,
    WIRE_COMPRESSED_VARCHAR = 141,
    WIRE_VECTOR = 242,
    WIRE_JSON = 245,
    WIRE_DECIMAL = 246,
    WIRE_ENUM = 247,
    WIRE_SET = 248,
    WIRE_BLOB = 252,
    WIRE_CHAR = 254,
    WIRE_GEOMETRY = 255,
} WireType;

typedef struct {
    WireType type;
    uint32_t length; /* CHAR, VARCHAR: the most bytes; BIT: bits; DECIMAL: digits */
    uint8_t scale;   /* digits after the point, of a DECIMAL or of seconds */
    uint8_t width;   /* bytes of each value, unless it has a prefix */
    uint8_t prefix;  /* bytes that hold each value's length, or 0 */
    char *name;      /* UTF-8; NULL unless binlog_row_metadata is FULL */
} WireColumn;

typedef struct {
    bool mariadb;
    bool has_names;
    size_t count; /* hidden columns too, which information_schema does not list */
    WireColumn *columns;
} TableMap;

/* Reads a TableMapEvent's body, and keeps no pointer into it. Fails if it is corrupt, or has a type
 * that is not known. */
TableMap *table_map_parse(Bytes body, bool mariadb, GError **error);
void table_map_free(TableMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TableMap, table_map_free)
