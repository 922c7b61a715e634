/* Our values as JSON. Each function returns a new reference, unless it takes the object. */
#pragma once

#include "cachetail/base/bytes.h"

#include <jansson.h>

/* Exact. JSON holds only UTF-8, so other bytes are escaped, and given exactly in NAME_hex. */
void jsonify_bytes(json_t *object, const char *name, Bytes bytes);

/* What jsonify_bytes() stored, as bytes_printable() would give it; NULL if there is none. */
char *jsonify_printable(const json_t *object, const char *name);

/* A message, made safe to print. NULL gives null. */
json_t *jsonify_text(const char *text);
json_t *jsonify_format(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A clock_wall(), as "2027-01-02T03:04:05.678Z". */
json_t *jsonify_time(int64_t time);

/* A duration in seconds, to the millisecond, and never negative. */
json_t *jsonify_seconds(int64_t duration);
