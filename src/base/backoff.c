#include "cachetail/base/backoff.h"

#include "cachetail/base/clock.h"

static int64_t lengthen(Backoff *backoff, double share)
{
    backoff->ceiling = CLAMP(backoff->ceiling * 2, 50 * MILLISECOND, 2 * SECOND);
    return (int64_t)((double)backoff->ceiling * share);
}

int64_t backoff_next(Backoff *backoff)
{
    return lengthen(backoff, g_random_double_range(0.5, 1));
}

int64_t backoff_draw(Backoff *backoff, GRand *random)
{
    return lengthen(backoff, g_rand_double_range(random, 0.5, 1));
}
