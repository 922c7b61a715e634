/* What each event of the binlog means for the cache. The follower keeps all that a checkpoint
 * stores (the position, the schema and prepared transactions), and fills the outbox. */
#pragma once

#include "cachetail/source/checkpoint.h"
#include "lookback.h"
#include "notices.h"
#include "outbox.h"
#include "xa_buffer.h"

typedef struct {
    const Config *config;
    Outbox *outbox;
    GQueue notices;

    BinlogCursor cursor; /* its `at` is NULL until it is restored, or starts over */
    Schema *schema;      /* NULL until follower_restore() */
    TableIds ids;
    XaBuffer xa;
    Lookback *lookback;
    bool no_effect; /* see GtidEvent */
    bool logs_faults;

    /* What follower_advance() has to do. After most events it is nothing, and the outbox has no
     * news. It looks only if `may_have_work`. */
    bool may_have_work;
    bool needs_review;             /* the mappings, against those of the last run */
    Batch *staged;                 /* sweeps that the schema has called for */
    Pb__Record__Kind announcement; /* what they go out as, once all that is due has been read */
    bool holds_rows;
    RowsEvent held_rows; /* they wait for their table to be read */

    /* The schema as it was last stored. */
    GBytes *shapes;
    char *catalog_digest;
    unsigned packed_version;
} Follower;

void follower_init(Follower *follower, const Config *config, Outbox *outbox, GRand *random);
void follower_clear(Follower *follower);

/* Once, on first meeting a server. `checkpoint` and `catalog` may be NULL. */
void follower_restore(Follower *follower, const Checkpoint *checkpoint, GBytes *catalog,
                      bool folds_names);

/* Goes to the end of the binlog: on the first start, or because history was `lost`. The outbox must
 * be drained. */
void follower_start_over(Follower *follower, const Position *end, const char *lost);

/* For a new connection to the server with this identity. */
void follower_resume(Follower *follower, const char *server, LoggingHabits habits);

typedef enum {
    FOLLOWER_NEEDS_EVENT,
    FOLLOWER_NEEDS_ANSWER, /* to *action: call follower_take_answer() or follower_take_snapshot() */
    FOLLOWER_NEEDS_ROOM,   /* in the outbox */
} FollowerNeed;

/* Does what is left to do of the last event. Call it before each event, until it needs one. */
FollowerNeed follower_advance(Follower *follower, ReadAction *action);
void follower_take_answer(Follower *follower, SchemaAnswer *answer);
void follower_take_snapshot(Follower *follower, SnapshotResult *result);

/* False if the log has gone back to an earlier file. */
bool follower_take_event(Follower *follower, const Event *event, Bytes raw);

/* Logs the mappings that cannot be applied, and from then on those of each table that is read. */
void follower_log_faults(Follower *follower);

/* Puts a checkpoint in the outbox, if there is a new one and nothing before it is left to do. */
void follower_checkpoint(Follower *follower);
