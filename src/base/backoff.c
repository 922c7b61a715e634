#include "cachetail/base/backoff.h"

#include "cachetail/base/clock.h"

int64_t backoff_next(Backoff *backoff)
{
    backoff->ceiling = CLAMP(backoff->ceiling * 2, 50 * MILLISECOND, 2 * SECOND);
    return (int64_t)((double)backoff->ceiling * g_random_double_range(0.5, 1));
}
