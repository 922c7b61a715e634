/* Tells, without asking MySQL, whether a row could have a key. One thread at a time may use it. */
#pragma once

#include "cachetail/value/loader.h"

typedef struct KeyValidator KeyValidator;

/* From the tables' columns as they are now. It outlives the loader. */
KeyValidator *validator_read(Loader *loader, const Mapping *mapping, GError **error);
void validator_free(KeyValidator *validator);

/* False for just the keys that a load would call LOAD_FOREIGN. Allocates nothing. */
bool validator_accepts(KeyValidator *validator, Bytes key);

/* For a key that does not pass: whether rows could have it, but in more than one way. */
bool validator_is_ambiguous(KeyValidator *validator, Bytes key);
