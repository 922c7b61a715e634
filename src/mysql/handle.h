/* The client library's side of a connection, for the dump stream. */
#pragma once

#include "cachetail/mysql/sql.h"

#include <mysql.h>

struct Sql {
    MYSQL *handle;
    char *label;
    char *database; /* or NULL */
    /* A duplicate, since the library closes its own on an error and the number is then reused. */
    int socket;
    bool blames_config;
};

/* Sets *error from the library's last error, and returns false. */
bool sql_fail(Sql *sql, GError **error);

void sql_set_tls(MYSQL *handle, const TlsConfig *tls);

/* For a connection that could not be made: what to change, if TLS was the cause. Otherwise NULL. */
const char *sql_tls_remedy(MYSQL *handle, const TlsConfig *tls);
