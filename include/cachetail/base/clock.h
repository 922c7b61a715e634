/* Time. Every instant and duration in cachetail is an int64_t of microseconds. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX

/* For deadlines. Never stored. */
static inline int64_t clock_now(void)
{
    return g_get_monotonic_time();
}

/* Since 1970, for people and stored records. Nothing's correctness may rest on it. */
static inline int64_t clock_wall(void)
{
    return g_get_real_time();
}

/* Both clocks at one moment. The cores are given this, and read no clock themselves. */
typedef struct {
    int64_t now;
    int64_t wall;
} Instant;

static inline Instant clock_instant(void)
{
    return (Instant){clock_now(), clock_wall()};
}

/* Reads "250ms", "1.5s", "10m", "1h30m" or "7d", up to ten years. A bare number is an error. */
bool duration_parse(const char *text, int64_t *duration, GError **error);

/* For people: "250ms", "1.5s", "7d". The caller frees it. */
char *duration_format(int64_t duration);
