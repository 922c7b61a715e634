/* Delays between retries: doubling from 50 ms to 2 s, each cut by up to half at random. */
#pragma once

#include <stdint.h>

/* Zeroed, it starts from the shortest delay. */
typedef struct {
    int64_t ceiling;
} Backoff;

int64_t backoff_next(Backoff *backoff);
