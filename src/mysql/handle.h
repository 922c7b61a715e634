/* The client library's side of a connection, for the dump stream. */
#pragma once

#include "cachetail/mysql/sql.h"

#include <mysql.h>

MYSQL *sql_handle(Sql *sql);

/* Sets *error from the library's last error, and returns false. */
bool sql_fail(Sql *sql, GError **error);

/* Makes the connection fail from now on. From any thread. */
void sql_break(Sql *sql);
