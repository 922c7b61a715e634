/* Looks at tables, for both `check` and `init`. */
#pragma once

#include "cachetail/mysql/catalog.h"

/* Of a pattern's tables, only so many have their definitions read. */
#define SHARDS_READ 32

/* Whether item `index` of `count` is among `most` that are evenly spread, both ends included. */
bool survey_picks(size_t index, size_t count, size_t most);

typedef struct {
    bool is_primary;
    bool is_unique;
    bool is_ordered;    /* reading it from either end is cheap */
    GPtrArray *columns; /* of names; "" for an expression */
} Index;

/* The primary key, or what InnoDB uses as one, comes first. The array owns them. */
GPtrArray *survey_indexes(Server *server, const char *database, const char *table, GError **error);

bool index_has_column(const Index *index, const char *column);

/* "'user'@'host'", as GRANT wants it. The caller frees it. */
char *survey_account(Server *server);

/* Whether the column is text whose `=` takes "a" for "A". */
bool survey_is_caseless_text(const Column *column);
