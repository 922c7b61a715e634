#include "cachetail/base/pacer.h"

int64_t pacer_reserve(Pacer *pacer, int64_t rate, size_t count)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pacer->lock);
    int64_t now = clock_now();
    return pace_reserve(&pacer->free_at, now, rate, count) - now;
}
