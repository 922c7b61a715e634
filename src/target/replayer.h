/* Automatic replay of dead letters, on a thread of its own. It asks Redis first, so that letters
 * that fail for days do not fill the journal with replays. */
#pragma once

#include "cachetail/journal/journal.h"
#include "cachetail/redis/router.h"

typedef struct Replayer Replayer;

/* The waker is woken when a round ends. */
Replayer *replayer_new(const Config *config, Journal *journal, Router *router, Waker *waker);
void replayer_free(Replayer *replayer);

/* Starts a round for the partitions that are true in `chosen`. It must not be busy. */
void replayer_start(Replayer *replayer, const bool *chosen);
bool replayer_is_busy(const Replayer *replayer);

/* Once it is not busy: the offset after all that it has appended to a partition. */
int64_t replayer_end(const Replayer *replayer, unsigned partition);

/* Makes a round end soon, and all later ones too. */
void replayer_interrupt(Replayer *replayer);
