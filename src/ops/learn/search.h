/* Looks through the tables for the rows that subjects' values hold. */
#pragma once

#include "cachetail/ops/trial.h"
#include "table_reader.h"

typedef struct {
    GPtrArray *trials;  /* for each subject, an array of weighed Trials */
    GPtrArray *results; /* private: what their rows lie in */
} TableSearch;

TableSearch *search_tables(TableReader *reader, const GPtrArray *subjects);
void table_search_free(TableSearch *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TableSearch, table_search_free)

/* As `table` is written: the table, or a pattern for it and its shards. The caller frees it. */
char *search_name_tables(const TableOutline *table, bool as_shard);
