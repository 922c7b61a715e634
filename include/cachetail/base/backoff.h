/* Delays between retries: doubling from 50 ms to 2 s, each cut by up to half at random. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Zeroed, it starts from the shortest delay. */
typedef struct {
    int64_t ceiling;
} Backoff;

int64_t backoff_next(Backoff *backoff);

/* The same with a generator of the caller's, so that a seed repeats the delays. */
int64_t backoff_draw(Backoff *backoff, GRand *random);
