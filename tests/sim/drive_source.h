/* The tail: the real source core, with its reader, its publisher, its lookups and the shortcut. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void tailer_begin(void);
void tailer_end(void);

/* Whether a start position has been stored. */
bool tailer_has_been_ready(void);

/* It ends, by a crash or in order, and is started again after `downtime`. */
void tailer_restart(bool is_orderly, int64_t downtime);

/* For this long, its dump is slow, or its lookups are slow and often fail. */
void tailer_slow_dump(int64_t duration);
void tailer_spoil_lookups(int64_t duration);

/* Just before a switchover: it stays with the old source for this long. */
void tailer_leave_behind(int64_t duration);

/* It is started again with setup.without_cart, or with the whole file. */
void tailer_drop_cart(bool drops);
