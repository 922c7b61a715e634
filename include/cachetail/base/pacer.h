/* Keeps work to a rate: for one owner, or for any number of threads between them. */
#pragma once

#include "cachetail/base/clock.h"

/* Counts `count` against `rate` a second, and returns when they may go. *free_at starts as 0. */
static inline int64_t pace_reserve(int64_t *free_at, int64_t now, int64_t rate, size_t count)
{
    /* A little credit makes up for sleeps that overrun. */
    int64_t start = MAX(*free_at, now - 50 * MILLISECOND);
    *free_at = start + (int64_t)count * SECOND / rate;
    return start;
}

/* Zeroed, it is ready. */
typedef struct {
    GMutex lock;
    int64_t free_at;
} Pacer;

/* Counts `count` against `rate` a second, and returns how long to wait first, which may be less
 * than nothing. */
int64_t pacer_reserve(Pacer *pacer, int64_t rate, size_t count);
