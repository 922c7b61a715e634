/* All that goes into the journal, in order. The reader fills one batch while the publisher appends
 * the other, so a batch is sent at once when the journal is idle, and grows while it is busy. */
#pragma once

#include "binlog_cursor.h"
#include "lookup_queue.h"

/* A commit is late if it is read this long after it was made. */
#define BACKLOG_LAG (2 * SECOND)

typedef struct Outbox Outbox;

/* `ahead` has the Positions that were appended before and that the reader has not come to yet.
 * Every record is made to cover them. Its owner keeps it up to date. */
Outbox *outbox_new(const SourceSetup *setup, const GPtrArray *ahead);
void outbox_free(Outbox *outbox);

/* ---- For the reader. Where it is told "not yet", it is woken when that may have changed. ---- */

/* Whether another event's keys may be added. Within a transaction, it need only be asked while the
 * open batch is large. */
bool outbox_has_room(Outbox *outbox);
bool outbox_is_large(const Outbox *outbox);

/* Where the keys of the cursor's last transaction go. */
ChangeSet *outbox_changes(Outbox *outbox, const BinlogCursor *cursor);

/* Makes the open batch, which must be empty, a START or a HISTORY_LOST. It takes nothing more. */
void outbox_announce(Outbox *outbox, Pb__Record__Kind kind, const Position *position,
                     GBytes *sweeps);

/* The binlog has been seen to end there. What an earlier connection saw may be another history. */
void outbox_note_end(Outbox *outbox, const Position *end, bool is_new_connection);

/* What is in the open batch should go, as at the end of a transaction. Call outbox_offer() next. */
void outbox_flush(Outbox *outbox);

/* Gives a READ_DELETE_EARLY, if a flush calls for one. */
bool outbox_offer(Outbox *outbox, ReadAction *action);
void outbox_offer_answered(Outbox *outbox, bool taken, uint64_t first);

/* Has the open batch go without delay. True if it is empty. */
bool outbox_drain(Outbox *outbox);

/* True a few times a second, until the next outbox_put(). */
bool outbox_wants_checkpoint(const Outbox *outbox);

/* Stores it in the state table, behind the batches and the values that came before it. */
void outbox_put(Outbox *outbox, const char *name, GBytes *value);

/* Whether all that was added is in the journal, the last checkpoint too. */
bool outbox_is_stored(Outbox *outbox);

/* Whether what the reader has done must end the publisher's wait. True only once for each wait. */
bool outbox_wakes_publisher(Outbox *outbox);

/* ---- For the publisher; see source/core.h ---- */

void outbox_next(Outbox *outbox, Instant at, PublishAction *action);
void outbox_done(Outbox *outbox, int64_t now, const PublishAction *action);
