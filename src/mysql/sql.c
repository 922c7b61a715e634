#include "handle.h"

#include "cachetail/base/error.h"

#include <mysqld_error.h>
#include <openssl/x509.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONNECT_SECONDS 5

struct Sql {
    MYSQL *handle;
    char *label;
    char *database; /* or NULL */
    /* A duplicate, since the library closes its own on an error and the number is then reused. */
    int socket;
    bool blames_config;
};

static GMutex lock;
static GSList *connections;

static void end_thread(void *unused G_GNUC_UNUSED)
{
    mysql_thread_end();
}

static void *start_library(void *unused)
{
    mysql_library_init(0, NULL, NULL);
    return unused;
}

static void prepare_library(void)
{
    static GOnce once = G_ONCE_INIT;
    static GPrivate thread = G_PRIVATE_INIT(end_thread);
    g_once(&once, start_library, NULL);
    g_private_set(&thread, &once);
}

static void set_tls(MYSQL *handle, const TlsConfig *tls)
{
#ifdef MARIADB_BASE_VERSION
    my_bool on = tls->enabled;
    mysql_options(handle, MYSQL_OPT_SSL_ENFORCE, &on);
    mysql_options(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &on);
#else
    unsigned mode = tls->enabled ? SSL_MODE_VERIFY_IDENTITY : SSL_MODE_DISABLED;
    bool yes = true; /* for the first login with caching_sha2_password */
    mysql_options(handle, MYSQL_OPT_SSL_MODE, &mode);
    mysql_options(handle, MYSQL_OPT_GET_SERVER_PUBLIC_KEY, &yes);
#endif
    if (!tls->enabled)
        return;
    if (tls->ca_file != NULL)
        mysql_options(handle, MYSQL_OPT_SSL_CA, tls->ca_file);
    else
        mysql_options(handle, MYSQL_OPT_SSL_CAPATH, X509_get_default_cert_dir());
    if (tls->cert_file != NULL) {
        mysql_options(handle, MYSQL_OPT_SSL_CERT, tls->cert_file);
        mysql_options(handle, MYSQL_OPT_SSL_KEY, tls->key_file);
    }
}

static void set_options(MYSQL *handle, bool local, int64_t timeout)
{
    unsigned connect = CONNECT_SECONDS, seconds = (unsigned)(timeout / SECOND), no = 0;
    /* The protocol is named, or "localhost" would mean the default Unix socket, whatever the port.
     */
    unsigned protocol = local ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    unsigned long largest_event = 1UL << 30;
    mysql_options(handle, MYSQL_OPT_CONNECT_TIMEOUT, &connect);
    mysql_options(handle, MYSQL_OPT_READ_TIMEOUT, &seconds);
    mysql_options(handle, MYSQL_OPT_WRITE_TIMEOUT, &seconds);
    mysql_options(handle, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(handle, MYSQL_OPT_LOCAL_INFILE, &no);
    mysql_options(handle, MYSQL_OPT_MAX_ALLOWED_PACKET, &largest_event);
    mysql_options(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
}

Sql *sql_connect(const MysqlConfig *config, const Endpoint *endpoint, int64_t timeout,
                 GError **error)
{
    prepare_library();
    g_autoptr(Sql) sql = g_new(Sql, 1);
    *sql = (Sql){.handle = mysql_init(NULL), .label = g_strdup(endpoint->label), .socket = -1};
    bool local = endpoint->host[0] == '/';
    set_options(sql->handle, local, timeout);
    set_tls(sql->handle, &config->tls);
    if (mysql_real_connect(sql->handle, local ? NULL : endpoint->host, config->user,
                           config->password != NULL ? config->password : "", NULL, endpoint->port,
                           local ? endpoint->host : NULL, 0) == NULL) {
        sql_fail(sql, error);
        return NULL;
    }
#ifdef MARIADB_BASE_VERSION
    sql->socket = dup(mysql_get_socket(sql->handle));
#else
    sql->socket = dup(sql->handle->net.fd);
#endif
    g_mutex_lock(&lock);
    connections = g_slist_prepend(connections, sql);
    g_mutex_unlock(&lock);

    /* A reader that its journal holds up must not be dropped for it, hence the long time-outs.
     * MySQL can be told to hide the primary key that it generates, which is in the rows. */
    if (!sql_execute(sql, error,
                     "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', autocommit = 1, "
                     "sql_select_limit = 18446744073709551615, sql_quote_show_create = 1, "
                     "lock_wait_timeout = 5, net_write_timeout = 86400, wait_timeout = 86400 "
                     "/*!80030 , show_gipk_in_create_table_and_information_schema = ON */"))
        return NULL;
    /* A SELECT of the user's may call a function that writes, which runs even under LIMIT 0. */
    if (!sql_execute(sql, error, "SET SESSION TRANSACTION READ ONLY"))
        return NULL;
    return g_steal_pointer(&sql);
}

void sql_close(Sql *sql)
{
    if (sql == NULL)
        return;
    g_mutex_lock(&lock);
    connections = g_slist_remove(connections, sql);
    g_mutex_unlock(&lock);
    mysql_close(sql->handle);
    if (sql->socket >= 0)
        close(sql->socket);
    g_free(sql->label);
    g_free(sql->database);
    g_free(sql);
}

bool sql_use(Sql *sql, const char *database, GError **error)
{
    if (g_strcmp0(sql->database, database) == 0)
        return true;
    if (mysql_select_db(sql->handle, database) != 0)
        return sql_fail(sql, error);
    g_free(sql->database);
    sql->database = g_strdup(database);
    return true;
}

void sql_break(Sql *sql)
{
    shutdown(sql->socket, SHUT_RDWR);
}

void sql_interrupt_all(void)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    for (GSList *link = connections; link != NULL; link = link->next)
        sql_break(link->data);
}

MYSQL *sql_handle(Sql *sql)
{
    return sql->handle;
}

const char *sql_label(const Sql *sql)
{
    return sql->label;
}

unsigned sql_error_number(Sql *sql)
{
    return mysql_errno(sql->handle);
}

bool sql_was_refused(Sql *sql)
{
    return g_str_has_prefix(mysql_sqlstate(sql->handle), "42");
}

void sql_blame_config(Sql *sql)
{
    sql->blames_config = true;
}

bool sql_is_healthy(Sql *sql)
{
    return mysql_ping(sql->handle) == 0;
}

bool sql_fail(Sql *sql, GError **error)
{
    const char *message = mysql_error(sql->handle);
    switch (mysql_errno(sql->handle)) {
    case ER_ACCESS_DENIED_ERROR:
        return error_config(error, "MySQL %s: %s; check mysql.user, its password and its grants",
                            sql->label, message);
    case ER_SPECIFIC_ACCESS_DENIED_ERROR:
        return error_config(error,
                            "MySQL %s: %s; GRANT SELECT, PROCESS, REPLICATION SLAVE, REPLICATION "
                            "CLIENT ON *.* to mysql.user",
                            sql->label, message);
    default:
        if (sql->blames_config && sql_was_refused(sql))
            return error_config(error, "MySQL %s: %s", sql->label, message);
        return error_fail(error, "MySQL %s: %s", sql->label, message);
    }
}
