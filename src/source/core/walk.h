/* Finds the keys of one rows event that the event does not give: from the old values that a partial
 * image leaves out, and from the rows that its cascades reach, level by level. The rows come from
 * the snapshot and from the memory. It remembers what the event and its cascades have changed. */
#pragma once

#include "past.h"

typedef struct Walk Walk;

Walk *walk_new(void);
void walk_free(Walk *walk);

/* `table` is the event's, and is described. `is_exact`: the snapshot is known to be older than the
 * event. Otherwise the walk gives no keys, and only remembers. */
void walk_begin(Walk *walk, Past *past, PastTable *table, Binding *binding, const RowsEvent *event,
                bool is_exact);

/* Whether it gives the keys of the event's own rows too. */
bool walk_has_partial_rows(const Walk *walk);

typedef enum {
    WALK_DONE,
    WALK_FAILED,      /* see walk_failure(); what it has remembered is incomplete */
    WALK_GOES_ON,     /* once the outbox has room */
    WALK_NEEDS_TABLE, /* call past_describe() for walk_table() */
    WALK_NEEDS_ROWS,  /* of walk_table(): give them to walk_take_rows() */
} WalkNeed;

WalkNeed walk_advance(Walk *walk, ChangeSet *changes, SnapshotRead *read);
void walk_take_rows(Walk *walk, ChangeSet *changes, const Bytes *cells, size_t row_count);

PastTable *walk_table(const Walk *walk);
const char *walk_failure(const Walk *walk);

/* Whether the memory has reached its cap, and so lacks some of what the event has changed. */
bool walk_has_overflowed(const Walk *walk);

/* Lets go of what it holds of the Past. */
void walk_end(Walk *walk);
