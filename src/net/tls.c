#include "cachetail/net/tls.h"

#include "cachetail/base/error.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <signal.h>

static const char *take_reason(void)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (code == 0)
        return errno != 0 ? g_strerror(errno) : "the server closed the connection";
    if (ERR_GET_LIB(code) == ERR_LIB_SYS)
        return g_strerror(ERR_GET_REASON(code));
    const char *reason = ERR_reason_error_string(code);
    return reason != NULL ? reason : "unknown fault";
}

static bool set_up(SSL_CTX *context, const TlsConfig *config, GError **error)
{
    if (context == NULL)
        return error_fail(error, "TLS: %s", take_reason());
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    if (config->ca_file == NULL)
        SSL_CTX_set_default_verify_paths(context);
    else if (SSL_CTX_load_verify_locations(context, config->ca_file, NULL) != 1)
        return error_fail(error, "TLS: cannot load %s: %s", config->ca_file, take_reason());
    if (config->cert_file == NULL)
        return true;
    if (SSL_CTX_use_certificate_chain_file(context, config->cert_file) != 1)
        return error_fail(error, "TLS: cannot load %s: %s", config->cert_file, take_reason());
    /* With no passphrase at all, OpenSSL would ask the terminal for one. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    const char *key_file = config->key_file != NULL ? config->key_file : config->cert_file;
    if (SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1)
        return error_fail(error, "TLS: cannot load %s: %s", key_file, take_reason());
    return true;
}

static bool lists(X509 *certificate, const char *host)
{
    if (g_hostname_is_ip_address(host))
        return X509_check_ip_asc(certificate, host, 0) == 1;
    return X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, NULL) == 1;
}

static bool is_about_name(long verdict)
{
    return verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH;
}

/* OpenSSL calls this for each fault that it finds, so any other still ends the handshake. */
static int accept_alias(int is_sound, X509_STORE_CTX *store)
{
    if (is_sound || !is_about_name(X509_STORE_CTX_get_error(store)))
        return is_sound;
    const Endpoints *aliases =
        SSL_get_app_data(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
    for (size_t i = 0; aliases != NULL && i < aliases->count; i++) {
        if (lists(X509_STORE_CTX_get0_cert(store), aliases->items[i].host)) {
            X509_STORE_CTX_set_error(store, X509_V_OK);
            return 1;
        }
    }
    return 0;
}

/* A server may choose its certificate by the name that it is asked for, which cannot be an address.
 */
static const char *choose_server_name(const char *host, const Endpoints *aliases)
{
    for (size_t i = 0; aliases != NULL && i < aliases->count && g_hostname_is_ip_address(host); i++)
        if (aliases->items[i].host[0] != '/')
            host = aliases->items[i].host;
    return g_hostname_is_ip_address(host) ? NULL : host;
}

static bool expect_name(SSL *ssl, const char *host, const Endpoints *aliases)
{
    const char *server_name = choose_server_name(host, aliases);
    if (SSL_set_app_data(ssl, (void *)aliases) != 1 ||
        (server_name != NULL && SSL_set_tlsext_host_name(ssl, server_name) != 1))
        return false;
    if (g_hostname_is_ip_address(host))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) == 1;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(ssl, host) == 1;
}

SSL *tls_new(const TlsConfig *config, const char *host, const Endpoints *aliases, int fd,
             GError **error)
{
    /* OpenSSL writes without MSG_NOSIGNAL. */
    signal(SIGPIPE, SIG_IGN);
    ERR_clear_error();
    g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_client_method());
    if (!set_up(context, config, error))
        return NULL;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, accept_alias);
    SSL *ssl = SSL_new(context);
    if (ssl == NULL || SSL_set_fd(ssl, fd) != 1 || !expect_name(ssl, host, aliases)) {
        error_fail(error, "TLS: %s", take_reason());
        SSL_free(ssl);
        return NULL;
    }
    return ssl;
}

SSL_CTX *tls_server_new(const TlsConfig *config, GError **error)
{
    g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_server_method());
    g_autoptr(GError) cause = NULL;
    if (!set_up(context, config, &cause)) {
        error_config(error, "%s", cause->message);
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_id_context(context, (const uint8_t *)"cachetail", strlen("cachetail"));
    if (config->ca_file != NULL)
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return g_steal_pointer(&context);
}

bool tls_fail(const SSL *ssl, GError **error)
{
    const char *reason = take_reason();
    long verdict = SSL_get_verify_result(ssl);
    if (verdict == X509_V_OK)
        return error_fail(error, "TLS: %s", reason);
    return error_fail(error, "TLS: the server's certificate is refused: %s; %s",
                      X509_verify_cert_error_string(verdict),
                      is_about_name(verdict)
                          ? "connect by a name that it lists"
                          : "it must be in date, and signed by a CA in redis.tls.ca_file");
}
