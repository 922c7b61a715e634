/* What the type of a result's column means. */
#pragma once

#include "cachetail/mysql/pipeline.h"

#include <mysql.h>

SqlKind field_kind(const MYSQL_FIELD *field);

/* A type for column_new() that holds every value of it. The caller frees it. */
char *field_column_type(const MYSQL_FIELD *field);
