/* Between the thread that reads the binlog and the journal. The reader fills one parcel while a
 * second thread publishes the other, so a batch is sent at once when the journal is idle and grows
 * while it is busy. A third stores checkpoints, each behind all that was put in before it. */
#pragma once

#include "checkpoint.h"
#include "harvest.h"
#include "shortcut.h"
#include "sink.h"

typedef struct {
    Harvest harvest;
    Cover cover;
    bool covered;   /* cover.position stands for something */
    int64_t latest; /* when the last transaction in it was committed */
    Receipt receipt;
    int64_t rests_until; /* 0 unless all of it has taken the shortcut */
} Parcel;

typedef struct Outbox Outbox;

/* `reader` is woken when something that the reader may be waiting for has happened. `early` is for
 * the shortcut, or NULL. */
Outbox *outbox_start(const Config *config, const Sink *sink, EarlyDeletes *early, Waker *reader);

/* What is not published by now is dropped. The checkpoint is behind it. */
void outbox_stop(Outbox *outbox);

/* The parcel to fill, until outbox_unlock(). NULL, and nothing is locked, while it is full. */
Parcel *outbox_lock(Outbox *outbox);
void outbox_unlock(Outbox *outbox);

/* Says that what is in the parcel should go now, as it should at the end of a transaction. */
void outbox_send(Outbox *outbox);

/* True a few times a second, until the next outbox_checkpoint(). */
bool outbox_wants_checkpoint(Outbox *outbox);

/* Takes the snapshot. */
void outbox_checkpoint(Outbox *outbox, Snapshot *snapshot);

/* Whether all that was put in is published; and whether the last checkpoint is stored too. */
bool outbox_is_published(Outbox *outbox);
bool outbox_is_stored(Outbox *outbox);
