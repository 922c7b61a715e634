#include "cachetail/base/waker.h"

#include "cachetail/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct Waker {
    int fd;
};

Waker *waker_new(void)
{
    Waker *waker = g_new(Waker, 1);
    waker->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (waker->fd < 0)
        g_error("cannot create an eventfd: %s", g_strerror(errno));
    return waker;
}

void waker_free(Waker *waker)
{
    if (waker != NULL)
        close(waker->fd);
    g_free(waker);
}

void waker_wake(Waker *waker)
{
    eventfd_write(waker->fd, 1);
}

bool waker_wait(Waker *waker, int64_t deadline)
{
    int64_t left = MAX(deadline - clock_now(), 0);
    struct timespec timeout = {left / SECOND, left % SECOND * 1000};
    struct pollfd polled = {waker->fd, POLLIN, 0};
    eventfd_t count = 0;
    return ppoll(&polled, 1, deadline == NEVER ? NULL : &timeout, NULL) > 0 &&
           eventfd_read(waker->fd, &count) == 0;
}

int waker_fd(const Waker *waker)
{
    return waker->fd;
}
