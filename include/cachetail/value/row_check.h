/* Asks MySQL which rows a cascade has left alone. */
#pragma once

#include "cachetail/value/loader.h"

/* Sets an element of `stays` for each value of the check's column. */
bool row_check_run(Loader *loader, const Pb__RowCheck *check, const Bytes *values, size_t count,
                   bool *stays, GError **error);
