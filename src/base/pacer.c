#include "cachetail/base/pacer.h"

#include "cachetail/base/clock.h"

int64_t pacer_reserve(Pacer *pacer, int64_t rate, size_t count)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pacer->lock);
    int64_t now = clock_now();
    /* A little credit makes up for sleeps that overrun. */
    int64_t start = MAX(pacer->free_at, now - 50 * MILLISECOND);
    pacer->free_at = start + (int64_t)count * SECOND / rate;
    return start - now;
}
