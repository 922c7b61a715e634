/* The `keys_from` lookups of batches. They run twice: at once, and again when the source shows the
 * batch's transactions. They hold up no other key: what they find joins a later batch. The
 * checkpoint waits for them. */
#pragma once

#include "cachetail/source/core.h"
#include "row_keys.h"

typedef struct LookupQueue LookupQueue;

LookupQueue *lookup_queue_new(GRand *random);
void lookup_queue_free(LookupQueue *queue);

/* Takes the lookups out of `changes`, which is batch number `number`, with this position (or
 * NULL) and time of commit. If too many are waiting, they become sweeps in that batch instead. */
void lookup_queue_add(LookupQueue *queue, ChangeSet *changes, uint64_t number,
                      const Position *position, int64_t time, int64_t now);

/* For when history is lost: the transactions that they wait for may never be visible, so they
 * forget their positions. */
void lookup_queue_release(LookupQueue *queue);

/* Gives a PUBLISH_RUN_LOOKUPS or a PUBLISH_POLL, or else lowers *wake_at to when one is due. */
bool lookup_queue_next(LookupQueue *queue, int64_t now, PublishAction *action, int64_t *wake_at);
void lookup_queue_done(LookupQueue *queue, int64_t now, const PublishAction *action);

/* Whether a new run would begin at once. */
bool lookup_queue_is_idle(const LookupQueue *queue);

/* Whether runs have come back since the last lookup_queue_collect(). */
bool lookup_queue_has_found(const LookupQueue *queue);

/* Whether those have found so much that no other begins until it is collected. */
bool lookup_queue_is_full(const LookupQueue *queue);

/* What one of them has found at its first try, once for each; or NULL. */
const Batch *lookup_queue_take_news(LookupQueue *queue);

/* Moves what those found into `batch`. Extends `position`, unless it is NULL, to their
 * transactions, and lowers *time to their commits. */
void lookup_queue_collect(LookupQueue *queue, Batch *batch, Position *position, int64_t *time);

/* What was collected is in the journal. */
void lookup_queue_appended(LookupQueue *queue);

/* The number of the first batch whose lookups are not finished, or UINT64_MAX. */
uint64_t lookup_queue_oldest(const LookupQueue *queue);
