/* Tables whose names differ only in their numbers, such as orders_01 and orders_02. */
#pragma once

#include "cachetail/mysql/catalog.h"

typedef struct {
    char *pattern;     /* for `table`: it matches these tables and no other */
    GPtrArray *tables; /* of TableName, borrowed */
} TableGroup;

/* Whether the tables have the same keys, so that one mapping serves them all. */
typedef bool SameKeysTest(const GPtrArray *tables, void *data);

/* Puts each of `chosen` in one TableGroup, perhaps alone. `all` is every table that there is. */
GPtrArray *table_groups_find(const GPtrArray *chosen, const GPtrArray *all, bool folds_names,
                             SameKeysTest *alike, void *data);

/* The name without its numbers, fit for a key: "orders". The caller frees it. */
char *table_key_word(const char *name, bool is_shard);

/* The name, in backticks if it is unusual. The caller frees it. */
char *table_pattern_quote(const char *name);
