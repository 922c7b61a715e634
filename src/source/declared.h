/* Types that come and go while the tail is behind. The catalog never shows them, yet keys were
 * cached in their shape. So the type that an ALTER wrote is kept until the horizon, and DDL that
 * ends it before then sweeps in that shape too. */
#pragma once

#include "cachetail/source/schema.h"

/* Call for every change to the table, before following it. */
void declared_follow(Schema *schema, Table *table, const TableChange *change, Batch *sweeps);
