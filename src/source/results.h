/* The columns of each `keys_from` result, which give its keys their shape. */
#pragma once

#include "cachetail/source/schema.h"

/* Does nothing for a mapping without `keys_from`. */
void results_mark_due(Schema *schema, const Mapping *mapping);

/* Makes due those that the DDL may have changed or mended. */
void results_review(Schema *schema, const TableChange *change);

void results_retry_locked(Schema *schema);

/* Reads those that are due. Where a type has changed, sweeps in the old shape and in the new. */
bool results_read(Schema *schema, Server *server, Batch *sweeps, GError **error);
