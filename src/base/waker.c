/* A futex, until someone asks for a descriptor. From then on, an eventfd. */
#include "cachetail/base/waker.h"

#include "cachetail/base/clock.h"

#include <linux/futex.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    WAKER_WOKEN = 1,
    WAKER_SLEEPING = 2, /* a thread may be waiting on the futex */
    WAKER_HAS_FD = 4,   /* for good, and the other two then mean nothing */
};

struct Waker {
    atomic_uint state;
    int fd;
};

Waker *waker_new(void)
{
    return g_new0(Waker, 1);
}

void waker_free(Waker *waker)
{
    if (waker != NULL && (waker->state & WAKER_HAS_FD) != 0)
        close(waker->fd);
    g_free(waker);
}

static void wake_futex(Waker *waker)
{
    syscall(SYS_futex, &waker->state, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void waker_wake(Waker *waker)
{
    unsigned before = atomic_fetch_or(&waker->state, WAKER_WOKEN);
    if ((before & WAKER_HAS_FD) != 0)
        eventfd_write(waker->fd, 1);
    else if (before == WAKER_SLEEPING)
        wake_futex(waker);
}

/* NULL for NEVER. */
static const struct timespec *time_until(int64_t deadline, struct timespec *room)
{
    int64_t left = MAX(deadline - clock_now(), 0);
    *room = (struct timespec){left / SECOND, left % SECOND * 1000};
    return deadline == NEVER ? NULL : room;
}

bool waker_wait(Waker *waker, int64_t deadline)
{
    struct timespec room;
    for (unsigned state; ((state = waker->state) & WAKER_HAS_FD) == 0;) {
        if ((state & WAKER_WOKEN) != 0) {
            if (atomic_compare_exchange_strong(&waker->state, &state, 0))
                return true;
        } else if (clock_now() >= deadline) {
            return false;
        } else if (atomic_compare_exchange_strong(&waker->state, &state, WAKER_SLEEPING)) {
            syscall(SYS_futex, &waker->state, FUTEX_WAIT_PRIVATE, WAKER_SLEEPING,
                    time_until(deadline, &room));
        }
    }
    eventfd_t count = 0;
    struct pollfd polled = {waker->fd, POLLIN, 0};
    return ppoll(&polled, 1, time_until(deadline, &room), NULL) > 0 &&
           eventfd_read(waker->fd, &count) == 0;
}

int waker_fd(Waker *waker)
{
    static GMutex lock;
    if ((waker->state & WAKER_HAS_FD) != 0)
        return waker->fd;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    if ((waker->state & WAKER_HAS_FD) != 0)
        return waker->fd;
    waker->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (waker->fd < 0)
        return -1;
    /* A wake-up that is pending, and a thread that sleeps, both move over to the descriptor. */
    unsigned before = atomic_fetch_or(&waker->state, WAKER_HAS_FD);
    if ((before & WAKER_WOKEN) != 0)
        eventfd_write(waker->fd, 1);
    wake_futex(waker);
    return waker->fd;
}
