/* Reads a mapping's tables in chunks of the primary key, each in a snapshot of its own, and gives
 * the rows' keys. */
#pragma once

#include "cachetail/value/loader.h"

/* A place is text that may be stored. Any text is safe to pass: one that makes no sense now, as ""
 * does, is the start. */
typedef struct {
    char *place; /* NULL once every table has been read */
    uint64_t rows;
    bool gives_all; /* even of rows that fail `where` or `when`, and keys that it may have given */
    uint64_t *seen; /* private; free it with g_free() */
} TableScan;

/* Moves on by one chunk, and replaces `keys` with its keys, if any; a key that many rows share is
 * seldom given twice. After a failure, nothing has moved. */
bool table_scan_next(TableScan *scan, Loader *loader, const Mapping *mapping, size_t most_keys,
                     KeySet *keys, GError **error);

/* The server's guess at how many rows the tables have. */
bool table_scan_estimate(Loader *loader, const Mapping *mapping, uint64_t *rows, GError **error);
