/* From a row to the bytes of a value. */
#pragma once

#include "cachetail/mapping/content.h"
#include "cachetail/mysql/pipeline.h"

/* Adds the row's columns from number `first` on to the value in `out`, which is empty unless it is
 * an array. False if Redis cannot hold it: a NULL text, or a hash of NULLs. */
bool encode_row(GString *out, Format format, const SqlRow *row, size_t first);
