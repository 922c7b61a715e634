/* What is stored of a mapping, so that another process or a later run can tell how it differs. */
#pragma once

#include "cachetail/mapping/mapping.h"
#include "checkpoint.pb-c.h"

/* Without `key_columns`. Free it with definition_free(). */
Pb__Definition *mapping_define(const Mapping *mapping);
void definition_free(void *definition);

/* Whether `was` invalidated, on any table of its pattern, every key that template number `key` of
 * `is` would have. */
bool definition_covers(const Pb__Definition *was, const Pb__Definition *is, size_t key);

/* Whether that template, with the types that `was` had, gives only keys that `was` owned. */
bool definition_owns_as(const Pb__Definition *was, const Pb__Definition *is, size_t key);

/* Whether one of its keys differs from that one only in what the placeholders are. */
bool definition_has_skeleton(const Pb__Definition *definition, const char *skeleton);

/* Gives each Mapping in the array its mapping_fingerprint(). Call it after content_link(). */
void mappings_take_fingerprints(GPtrArray *mappings);
