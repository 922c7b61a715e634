/* Lets one thread sleep until another has news for it. A wake-up that comes first is kept. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Waker Waker;

Waker *waker_new(void);
void waker_free(Waker *waker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Waker, waker_free)

/* From any thread. */
void waker_wake(Waker *waker);

/* Sleeps until woken (true) or until clock_now() reaches `deadline`, which may be NEVER. */
bool waker_wait(Waker *waker, int64_t deadline);

/* An eventfd, for libraries that signal by writing a uint64_t of 1. */
int waker_fd(const Waker *waker);
