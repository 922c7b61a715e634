/* TLS on each client library, and what to do when it fails. */
#include "handle.h"

#include <errmsg.h>
#include <openssl/ssl.h>

#ifdef MARIADB_BASE_VERSION

#include <ma_pvio.h>
#include <mysql/plugin_auth.h>

/* As in its ma_tls.h and client_plugin.h, which include files that are not installed. */
typedef struct {
    void *data;
    MARIADB_PVIO *pvio;
    SSL *ssl;
} TlsState;

#define LOGIN_METHOD_TYPE 2
#define LOGIN_METHOD_VERSION 0x0101
typedef struct {
    struct st_mysql_client_plugin header;
    int (*authenticate)(MYSQL_PLUGIN_VIO *vio, MYSQL *handle);
    int (*hash_password)(MYSQL *handle, unsigned char *hash, size_t *length);
} LoginMethod;

/* MariaDB's library cannot be told to verify the authority alone. With its own verification off it
 * logs in to a server that offers no TLS, and from 3.4 to one with any certificate. So the login
 * starts with this method, which sends no password. The server then asks for the account's own. */
#define AUTHORITY_METHOD "cachetail_verify_authority"

static int refuse(MYSQL *handle, const char *why)
{
    handle->net.last_errno = CR_SSL_CONNECTION_ERROR;
    g_snprintf(handle->net.last_error, sizeof handle->net.last_error, "TLS/SSL error: %s", why);
    return CR_ERROR;
}

static int verify_authority(MYSQL_PLUGIN_VIO *vio, MYSQL *handle)
{
    const char *library = "";
    mariadb_get_infov(handle, MARIADB_TLS_LIBRARY, &library);
    if (!g_str_has_prefix(library, "OpenSSL"))
        return refuse(handle, "verify_name = false needs a client library that uses OpenSSL");
    if (!(handle->server_capabilities & CLIENT_SSL))
        return refuse(handle, "SSL is required, but the server does not support it");
    if (vio->write_packet(vio, (const unsigned char *)"", 0) != 0) /* it makes the handshake */
        return CR_ERROR;
    const TlsState *tls = handle->net.pvio->ctls;
    if (tls == NULL || tls->pvio != handle->net.pvio || SSL_get0_peer_certificate(tls->ssl) == NULL)
        return refuse(handle, "the server has shown no certificate");
    long result = SSL_get_verify_result(tls->ssl);
    if (result != X509_V_OK)
        return refuse(handle, X509_verify_cert_error_string(result));
    mysql_options(handle, MARIADB_OPT_RESTRICTED_AUTH, NULL);
    return CR_OK;
}

static void require_authority(MYSQL *handle)
{
    static LoginMethod method = {
        .header = {.type = LOGIN_METHOD_TYPE,
                   .interface_version = LOGIN_METHOD_VERSION,
                   .name = AUTHORITY_METHOD},
        .authenticate = verify_authority,
    };
    static gsize once;
    if (g_once_init_enter(&once)) {
        if (mysql_client_register_plugin(handle, &method.header) == NULL)
            g_error("the MySQL client library refuses a login method: %s", mysql_error(handle));
        g_once_init_leave(&once, 1);
    }
    mysql_options(handle, MYSQL_DEFAULT_AUTH, AUTHORITY_METHOD);
    /* Or a server that claims to know no methods would be sent the password at once. */
    mysql_options(handle, MARIADB_OPT_RESTRICTED_AUTH, AUTHORITY_METHOD);
}

static void set_mode(MYSQL *handle, bool enabled, bool verifies_name)
{
    mysql_options(handle, MYSQL_OPT_SSL_ENFORCE, &(my_bool){enabled});
    mysql_options(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &(my_bool){enabled && verifies_name});
    if (enabled && !verifies_name)
        require_authority(handle);
}

#else

static void set_mode(MYSQL *handle, bool enabled, bool verifies_name)
{
    unsigned mode = verifies_name ? SSL_MODE_VERIFY_IDENTITY : SSL_MODE_VERIFY_CA;
    mysql_options(handle, MYSQL_OPT_SSL_MODE, &(unsigned){enabled ? mode : SSL_MODE_DISABLED});
    /* For the first login with caching_sha2_password. */
    mysql_options(handle, MYSQL_OPT_GET_SERVER_PUBLIC_KEY, &(bool){true});
}

#endif

void sql_set_tls(MYSQL *handle, const TlsConfig *tls)
{
    set_mode(handle, tls->enabled, !tls->takes_any_name);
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

#define INSECURE_TRANSPORT 3159 /* the libraries name it differently */

const char *sql_tls_remedy(MYSQL *handle, const TlsConfig *tls)
{
    if (mysql_errno(handle) == INSECURE_TRANSPORT)
        return "set mysql.tls";
    if (mysql_errno(handle) != CR_SSL_CONNECTION_ERROR ||
        !g_regex_match_simple("certificate|verif", mysql_error(handle), G_REGEX_CASELESS, 0))
        return NULL;
    if (tls->takes_any_name)
        return "mysql.tls.ca_file must hold the authority that signed this server's certificate";
    return "the certificate must name this host, and be signed by mysql.tls.ca_file. Those that "
           "MySQL makes itself name none: copy ca.pem from its data directory, and write "
           "tls = { ca_file = \"ca.pem\"; verify_name = false; }";
}
