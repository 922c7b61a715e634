/* The first pass, before the journal. A process with both roles deletes a commit's keys at once,
 * and their record says so, which spares them the journal's round trip and sync. Nothing rests on
 * it: a key that Redis has not acknowledged gets its first pass from the journal, and the settle
 * pass always comes from there. */
#pragma once

#include "cachetail/journal/batch.h"
#include "cachetail/target/early_deletes.h"

typedef struct Shortcut Shortcut;

/* How far one batch has taken the shortcut. It starts zeroed. */
typedef struct {
    size_t seen;    /* keys of the batch */
    size_t taken;   /* of those */
    uint64_t first; /* the courier's number for the first that was */
    bool closed;    /* no more will be */
} Receipt;

/* NULL, which the other calls accept, without a `early` or where deletes are paced. */
Shortcut *shortcut_start(const Config *config, EarlyDeletes *early);
void shortcut_stop(Shortcut *shortcut);

/* Offers the keys that are new in the batch, and were committed at `time`. Never blocks. True if
 * the batch has keys, and all of them have been taken. */
bool shortcut_offer(Shortcut *shortcut, Batch *batch, Receipt *receipt, int64_t time);

/* Before the batch is published, from any one thread: marks the keys that are gone, after at most
 * a millisecond's wait for them. Zeroes the receipt. */
void shortcut_vouch(Shortcut *shortcut, Batch *batch, Receipt *receipt);
