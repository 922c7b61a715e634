/* Reads JSON in order to compare it. Jansson alone would round numbers, and refuse those past 64
 * bits. */
#pragma once

#include "cachetail/base/bytes.h"

#include <jansson.h>

/* NULL if `text` is not JSON. Each number becomes an integer that stands for its exact value, so
 * json_equal() goes by meaning. What is no character becomes U+FFFD, as it does in a value. */
json_t *exact_json_read(Bytes text);
