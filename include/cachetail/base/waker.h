/* Lets one thread sleep until another has news for it. A wake-up that comes first is kept. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Waker Waker;

/* Takes no descriptor, and cannot fail. */
Waker *waker_new(void);
void waker_free(Waker *waker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Waker, waker_free)

/* From any thread. */
void waker_wake(Waker *waker);

/* Sleeps until woken (true) or until clock_now() reaches `deadline`, which may be NEVER. */
bool waker_wait(Waker *waker, int64_t deadline);

/* For a thread that also waits for sockets: readable while a wake-up is pending. The first call
 * makes it. If the process has no descriptor left, that sets errno and returns -1, which poll()
 * ignores; a later call tries again. */
int waker_fd(Waker *waker);
