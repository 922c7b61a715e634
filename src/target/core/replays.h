/* Automatic replay of dead letters. It tries each on Redis first, so that letters that fail for
 * days do not fill the journal with replays. One replay is in the journal at a time. */
#pragma once

#include "partition.h"

void replays_start(Target *target);
void replays_free(Target *target);

/* Asks for a replay as soon as what the settle pass has read so far is settled. */
void replays_request(Target *target);

void replays_tend(Target *target);

/* As pb.Progress.next_replay. */
int64_t replays_next(const Target *target);
