/* What each event of the binlog means for the cache. The follower keeps all that a checkpoint
 * stores (the position, the schema and prepared transactions), and fills the outbox. */
#pragma once

#include "cachetail/source/checkpoint.h"
#include "outbox.h"

typedef struct Follower Follower;

Follower *follower_new(const Config *config, Outbox *outbox, GQueue *notices);
void follower_free(Follower *follower);

/* Its `at` is NULL until a checkpoint has been restored, or follower_start_over() called. */
BinlogCursor *follower_cursor(Follower *follower);

/* Once, on first meeting a server. `checkpoint` and `catalog` may be NULL. */
void follower_restore(Follower *follower, const Checkpoint *checkpoint, GBytes *catalog,
                      bool folds_names);

/* Goes to the end of the binlog: on the first start, or because history was `lost`. The outbox must
 * be drained. */
void follower_start_over(Follower *follower, const Position *end, const char *lost);

/* For a new connection to the server with this identity. */
void follower_resume(Follower *follower, const char *server);

typedef enum {
    FOLLOWER_NEEDS_EVENT,
    FOLLOWER_NEEDS_ANSWER, /* to *query: call follower_take_answer() */
    FOLLOWER_NEEDS_ROOM,   /* in the outbox */
} FollowerNeed;

/* False after most events: follower_advance() would do nothing, and the outbox has no news. */
bool follower_may_have_work(const Follower *follower);

/* Does what is left to do of the last event. Call it before each event, until it needs one. */
FollowerNeed follower_advance(Follower *follower, SchemaQuery *query);
void follower_take_answer(Follower *follower, SchemaAnswer *answer);

/* False if the log has gone back to an earlier file. */
bool follower_take_event(Follower *follower, const Event *event, Bytes raw);

/* Has what could not be read from the server tried again. */
void follower_retry(Follower *follower);

/* Logs the mappings that cannot be applied, and from then on those of each table that is read. */
void follower_log_faults(Follower *follower);

/* Puts a checkpoint in the outbox, if there is a new one and nothing before it is left to do. */
void follower_checkpoint(Follower *follower);
