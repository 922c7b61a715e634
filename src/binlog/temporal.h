/* Dates and times in their three formats: today's, MySQL 5.5's, and MariaDB 5.3's, which has the
 * type numbers of MySQL 5.5's but adds fractions of a second. */
#pragma once

#include "cachetail/binlog/table_map.h"

bool temporal_is_old(WireType type);

/* The bytes of a TIME, DATETIME or TIMESTAMP with `scale` digits; 0 if there is no such type. */
unsigned temporal_width(WireType type, unsigned scale);

/* Appends what SELECT prints in UTC. False if `raw` is not such a value. */
bool temporal_append(GString *out, Bytes raw, WireType type, unsigned scale);
