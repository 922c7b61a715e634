/* All that the learner asks MySQL. Each query uses an index or reads a bounded number of rows, and
 * the server ends it after a second. */
#pragma once

#include "cachetail/mysql/server.h"
#include "cachetail/ops/table_outline.h"

#define ROWS_WITHOUT_INDEX 20000 /* the most that are read to find a value */

typedef struct {
    Server *source;
    GPtrArray *tables;  /* of TableOutline */
    GHashTable *missed; /* those of them that some query failed on, or that there was no time for */
    int64_t deadline;
    GError *error; /* once the connection has failed; every later query then gives NULL */
} TableReader;

/* Reads the definitions of `names`, which are TableNames. */
TableReader *table_reader_new(Server *source, const GPtrArray *names, GError **error);
void table_reader_free(TableReader *reader);

/* These give NULL if the query failed. The cells of the first three are rows. */
SqlResult *read_first_rows(TableReader *reader, const TableOutline *table, size_t most);

/* Those in which the indexed column has one of the texts: up to about `each` for a text. */
SqlResult *read_rows_by(TableReader *reader, const TableOutline *table, unsigned column,
                        const KeySet *texts, size_t each);

/* The same for two columns of a unique index. `texts` has one for each, `count` times. */
SqlResult *read_rows_by_pair(TableReader *reader, const TableOutline *table,
                             const unsigned columns[2], const Bytes *texts, size_t count);

SqlResult *read_first_cells(TableReader *reader, const TableOutline *table, unsigned column,
                            size_t most);
