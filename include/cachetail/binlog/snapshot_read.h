/* A SELECT in a snapshot, as data. mysql/snapshot.h runs it. */
#pragma once

#include "cachetail/binlog/definition.h"
#include "cachetail/binlog/value.h"

#define MOST_KEY_PARTS 16

/* Some of a read's columns, by their places. */
typedef struct {
    size_t count;
    unsigned places[MOST_KEY_PARTS];
} ColumnSet;

typedef struct {
    const char *database;
    const char *table;
    const char *index; /* or NULL. After a large cascade, the statistics would mislead. */
    const TableColumn *const *columns; /* to return; one that cannot be spelled comes as NULL */
    size_t column_count;
    /* The rows in which these columns equal one of the tuples, whose values are all known. */
    const ColumnSet *match;
    const Value *tuples;
    size_t tuple_count;
    /* NULL, or their order. `after` is NULL, or a whole row that they must come after. */
    const ColumnSet *order;
    const Value *after;
    size_t most_rows;
} SnapshotRead;
