/* Looking back: the binlog leaves out the rows of a cascade, and the old values of a partial image,
 * but a snapshot that is older than the change still has them. This keeps such a snapshot, and
 * renews it. docs/internals/lookback.md has the argument. */
#pragma once

#include "binlog_cursor.h"
#include "cachetail/source/core.h"
#include "row_keys.h"

typedef struct Lookback Lookback;

/* All three must outlive it. */
Lookback *lookback_new(const BinlogCursor *cursor, GQueue *notices, GRand *random);
void lookback_free(Lookback *lookback);

/* For a new connection, which has no snapshots. */
void lookback_resume(Lookback *lookback, Schema *schema, LoggingHabits habits);

void lookback_set_time(Lookback *lookback, int64_t now);

/* ---- Events ---- */

/* Adds the event's keys: now those that it gives, and later those that lookback_advance() finds.
 * Both arguments must stay valid until that is done. */
void lookback_take_rows(Lookback *lookback, Binding *binding, const RowsEvent *event,
                        ChangeSet *changes);

/* Rows have changed, or have been put back, in a way that cannot be followed. */
void lookback_void(Lookback *lookback);

/* Before the schema has it. Sweeps if a read may have met the table as it is after this. */
void lookback_take_ddl(Lookback *lookback, const TableChange *change, Batch *sweeps);

typedef enum {
    XA_PREPARED,
    XA_COMMITTED,
    XA_ROLLED_BACK,
} XaTurn;

void lookback_take_xa(Lookback *lookback, const char *xid, XaTurn turn);

/* ---- Between events ---- */

typedef enum {
    LOOKBACK_IDLE,
    LOOKBACK_GOES_ON, /* once the outbox has room */
    LOOKBACK_ASKS,    /* a READ_QUERY_SCHEMA or a READ_SNAPSHOT, again until it is answered */
} LookbackNeed;

/* Whether it is in the middle of an event. Otherwise `changes` below may be NULL. */
bool lookback_is_busy(const Lookback *lookback);

LookbackNeed lookback_advance(Lookback *lookback, ChangeSet *changes, ReadAction *action);
void lookback_take_schema(Lookback *lookback, SchemaAnswer *answer);
void lookback_take_snapshot(Lookback *lookback, ChangeSet *changes, SnapshotResult *result);

/* ---- Checkpoints ----
 *
 * DDL that the tail has yet to read may have replaced a table under the snapshot. So a checkpoint
 * that follows a read is held, until the tail has passed where the binlog ended after that. */

bool lookback_has_doubts(const Lookback *lookback);

void lookback_hold_checkpoint(Lookback *lookback, GBytes *checkpoint);
bool lookback_holds_checkpoint(const Lookback *lookback);

/* NULL, or the checkpoint that may now be stored. */
GBytes *lookback_release_checkpoint(Lookback *lookback);
