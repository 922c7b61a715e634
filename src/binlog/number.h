/* Numbers as SELECT prints them. Each function appends to `out`. */
#pragma once

#include "cachetail/binlog/column.h"

/* With leading zeros up to `width` digits. */
void number_append(GString *out, uint64_t value, unsigned width);

uint64_t number_power_of_ten(unsigned exponent);

/* The bytes that a DECIMAL takes; 0 if there is no such type. */
unsigned number_decimal_width(unsigned precision, unsigned scale);

/* These two return false if `raw` is not such a value. They leave ZEROFILL to the caller. */
bool number_append_decimal(GString *out, Bytes raw, const WireColumn *wire);
bool number_append_real(GString *out, Bytes raw, const Column *column);
