/* Tells, without asking MySQL, whether a row could have a key. One thread at a time may use it. */
#pragma once

#include "cachetail/value/loader.h"

typedef struct Plan Plan;

/* The tables' columns as they are now. It outlives the loader. */
Plan *loader_take_plan(Loader *loader, const Mapping *mapping, GError **error);
void plan_free(Plan *plan);

/* False for just the keys that a load would call LOAD_FOREIGN. Allocates nothing. */
bool plan_accepts(const Plan *plan, Bytes key);

/* For a key that does not pass: whether rows could have it, but in more than one way. */
bool plan_key_is_ambiguous(const Plan *plan, Bytes key);
