/* Tells, without asking MySQL, whether a row could have a key. One thread at a time may use it. */
#pragma once

#include "cachetail/value/loader.h"

typedef struct Screen Screen;

/* From the tables' columns as they are now. It outlives the loader. */
Screen *screen_read(Loader *loader, const Mapping *mapping, GError **error);
void screen_free(Screen *screen);

/* False for just the keys that a load would call LOAD_FOREIGN. Allocates nothing. */
bool screen_passes(Screen *screen, Bytes key);

/* For a key that does not pass: whether rows could have it, but in more than one way. */
bool screen_is_ambiguous(Screen *screen, Bytes key);
