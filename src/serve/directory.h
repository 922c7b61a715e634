/* Finds, by a key's start, the few owners that could have it, however many there are. */
#pragma once

#include "event_loop.h"

typedef struct Directory Directory;

/* The owners must outlive it. */
Directory *directory_new(ServedMapping *mappings, size_t count);
void directory_free(Directory *directory);

/* In the configuration's order, and ending with NULL. */
ServedMapping *const *directory_find(const Directory *directory, Bytes key);
