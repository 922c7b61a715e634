/* A table's foreign keys, from SHOW CREATE TABLE. On some servers information_schema hides their
 * rules from a user who may only SELECT. */
#pragma once

#include "cachetail/base/bytes.h"

typedef enum {
    FOREIGN_KEY_NONE, /* RESTRICT or NO ACTION */
    FOREIGN_KEY_CASCADE,
    FOREIGN_KEY_SET_NULL,
    FOREIGN_KEY_SET_DEFAULT,
} ForeignKeyAction;

typedef struct {
    char **columns; /* ended by NULL */
    char *parent_database;
    char *parent_table;
    char **parent_columns; /* as many as `columns` */
    ForeignKeyAction on_delete;
    ForeignKeyAction on_update;
    const char *index; /* interned; NULL unless the catalog has just named one for `columns` */
} ForeignKey;

void foreign_key_free(void *foreign_key);

/* `create_table` is UTF-8, with names in any kind of quotes; `database` holds the table. Returns
 * an array that owns its ForeignKey pointers, or NULL and an error. */
GPtrArray *foreign_keys_parse(Bytes create_table, const char *database, GError **error);
