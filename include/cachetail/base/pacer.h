/* Keeps any number of threads to one rate between them. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Zeroed, it is ready. */
typedef struct {
    GMutex lock;
    int64_t free_at;
} Pacer;

/* Counts `count` against `rate` a second, and returns how long to wait first, which may be less
 * than nothing. */
int64_t pacer_reserve(Pacer *pacer, int64_t rate, size_t count);
