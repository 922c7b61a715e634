/* Cuts a rows event into rows, and rows into cells. Nothing is decoded, copied or allocated. */
#pragma once

#include "cachetail/binlog/column.h"
#include "cachetail/binlog/event.h"

typedef enum {
    CELL_ABSENT, /* left out of the image */
    CELL_NULL,
    CELL_PRESENT,
    CELL_PARTIAL, /* edits to a JSON document, in place of its new value */
} CellState;

typedef struct {
    CellState state;
    Bytes raw; /* in the event, without its length prefix; empty if absent or NULL */
} Cell;

/* Might an UPDATE have changed this column? An after image leaves out only what was not set. */
static inline bool cell_changed(const Cell *before, const Cell *after)
{
    if (after->state == CELL_ABSENT)
        return false;
    return before->state != after->state || !bytes_equal(before->raw, after->raw);
}

/* Whether an image of the event leaves out some column. */
bool rows_are_partial(const RowsEvent *event);

/* How to measure one table's cells. */
typedef struct RowLayout RowLayout;

/* `columns` is NULL, or has the catalog's Column (or NULL) for each column of the map. Only
 * MariaDB's old temporal types need one: the log lacks their width. Neither argument is kept. */
RowLayout *row_layout_new(const TableMap *map, const Column *const *columns);
void row_layout_free(RowLayout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RowLayout, row_layout_free)

typedef struct {
    /* NULL, or why row_reader_next() stopped early: a constant. The rows that it gave before may
     * have been cut wrongly too. */
    const char *problem;

    /* Private. */
    const RowLayout *layout;
    const RowsEvent *event;
    Bytes rest;
    bool more;
    size_t before_count;
    size_t after_count;
} RowReader;

/* `layout` and `event` must outlast the reading. */
void row_reader_start(RowReader *reader, const RowLayout *layout, const RowsEvent *event);

/* Fills `before` (unless it is an INSERT) and `after` (unless it is a DELETE), each with a cell for
 * every column of the map. False after the last row, or on a problem. */
bool row_reader_next(RowReader *reader, Cell *before, Cell *after);
