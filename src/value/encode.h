/* From a row to the bytes of a value. */
#pragma once

#include "cachetail/mapping/content.h"
#include "cachetail/mysql/pipeline.h"

/* Appends the row's columns from number `first` on: for both JSON formats, as one object. False,
 * with nothing that counts appended, if Redis cannot hold it: a NULL text, or a hash of NULLs. */
bool encode_row(GString *out, Format format, const SqlRow *row, size_t first);
