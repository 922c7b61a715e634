#include "settings.h"

#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"
#include "environment.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_WEIGHT 1000000
#define MAX_PASSWORD_BYTES 65536
#define MOST_RATE INT64_C(1000000000)
#define SYSTEM_FOLDER "/etc/cachetail"

/* ---- Addresses ---- */

static bool parse_number(const char *text, const char *what, unsigned most, unsigned *number,
                         GError **error)
{
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(text, 10, 1, most, &value, NULL))
        return error_config(error, "an address's %s is not a number from 1 to %u", what, most);
    *number = (unsigned)value;
    return true;
}

/* Gives what follows the host. */
static const char *parse_host(const char *text, Endpoint *endpoint)
{
    const char *bracket = strchr(text, ']');
    if (*text == '[' && bracket) {
        endpoint->host = g_strndup(text + 1, (size_t)(bracket - text - 1));
        return bracket + 1;
    }
    size_t len = g_hostname_is_ip_address(text) ? strlen(text) : strcspn(text, ":");
    endpoint->host = g_strndup(text, len);
    return text + len;
}

char *endpoint_label(const char *host, unsigned port)
{
    return g_strdup_printf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
}

/* "10.0.3.0/24" or "fd00::/64", and perhaps ":port". */
static bool parse_network(ConfigReader *reader, const char *text, Endpoint *endpoint,
                          GError **error)
{
    const char *slash = strchr(text, '/');
    endpoint->host = reader_keep(reader, g_strndup(text, (size_t)(slash - text)));
    endpoint->label = reader_keep(reader, g_strdup(text));
    bool is_v6 = strchr(endpoint->host, ':') != NULL;
    struct in6_addr address;
    if (inet_pton(is_v6 ? AF_INET6 : AF_INET, endpoint->host, &address) != 1 || slash[1] == '\0')
        return error_config(error, "a network is malformed; write it as \"10.0.3.0/24\"");
    g_auto(GStrv) numbers = g_strsplit(slash + 1, ":", 2);
    return parse_number(numbers[0], "prefix length", is_v6 ? 128 : 32, &endpoint->prefix, error) &&
           (!numbers[1] || parse_number(numbers[1], "port", 65535, &endpoint->port, error));
}

/* "host", "host:port", "[::1]:port" or "/path/of/socket"; on a ring, ":weight alias" may follow. */
static bool parse_endpoint(ConfigReader *reader, const char *written, const Setting *setting,
                           Endpoint *endpoint, GError **error)
{
    g_autofree char *text = g_strstrip(g_strdup(written));
    if (strstr(text, "://") || (*text != '/' && strchr(text, '@')))
        return error_config(error, "a URL is no address; write \"host:port\", and give the user "
                                   "and the password in their own settings");
    if (g_str_equal(setting->name, "replicas") && *text != '/' && strchr(text, '/'))
        return parse_network(reader, text, endpoint, error);
    bool on_ring = g_str_equal(setting->name, "ring");
    char *space = on_ring ? strchr(text, ' ') : NULL;
    if (space) {
        *space = '\0';
        endpoint->alias = reader_keep(reader, g_strchug(g_strdup(space + 1)));
    }
    if (*text != '/' && strpbrk(text, ",; "))
        return error_config(error, "an address holds a comma or space; write a list, such as "
                                   "[\"a:1\", \"b:2\"]");
    g_auto(GStrv) numbers = g_strsplit(parse_host(text, endpoint), ":", 4);
    reader_keep(reader, endpoint->host);
    /* numbers[0] lies between the host and the first colon, so it must be empty. */
    size_t count = numbers[0] ? g_strv_length(numbers) - 1 : 0;
    size_t ports = *text == '/' ? 0 : 1;
    if (*endpoint->host == '\0' || (numbers[0] && *numbers[0]) || count > ports + on_ring)
        return error_config(error,
                            "an address is malformed; write \"%s\", with an IPv6 host in [ ]",
                            on_ring ? "host:port:weight alias" : "host:port");
    if (ports && count > 0 && !parse_number(numbers[1], "port", 65535, &endpoint->port, error))
        return false;
    if (count > ports &&
        !parse_number(numbers[count], "weight", MAX_WEIGHT, &endpoint->weight, error))
        return false;
    endpoint->label = endpoint->host;
    if (ports)
        endpoint->label = reader_keep(reader, endpoint_label(endpoint->host, endpoint->port));
    return true;
}

void read_endpoints(SettingValue value, void *target)
{
    Endpoints *endpoints = target;
    if (!value_check_count(value))
        return;
    endpoints->count = node_count(value.node);
    endpoints->items = reader_keep(value.reader, g_new0(Endpoint, endpoints->count));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    /* For addresses that name none. read_port() reports one that is wrong. */
    const SettingNode *given = node_member(config_setting_parent(value.node), "port");
    g_autofree char *port = given ? node_text(given) : NULL;
    unsigned default_port =
        (unsigned)(port ? g_ascii_strtoll(port, NULL, 10) : value.setting->most);
    for (unsigned i = 0; i < endpoints->count; i++) {
        SettingValue item = value_item(value, i);
        const char *text = value_text(item);
        Endpoint *endpoint = &endpoints->items[i];
        *endpoint = (Endpoint){.port = default_port, .weight = 1};
        g_autoptr(GError) error = NULL;
        if (text && !parse_endpoint(value.reader, text, value.setting, endpoint, &error)) {
            value_refuse(item, "%s", error->message);
        } else if (text) {
            /* A ring may give one server several names. */
            char *name = endpoint->alias ? endpoint->alias : endpoint->label;
            if (!g_hash_table_add(seen, name))
                value_refuse(item, "%s is listed twice; keep one", name);
        }
    }
}

void read_replicas(SettingValue value, void *target)
{
    MysqlConfig *mysql = target;
    read_endpoints(value, &mysql->replicas);
    mysql->lists_all_replicas = mysql->replicas.count == 0;
}

static void read_host(SettingValue value, void *target)
{
    if (node_count(value.node) > 1)
        value_refuse(value,
                     "it takes one server; for several, use \"cluster\", \"sentinels\", \"ring\" "
                     "or \"all\"");
    else
        read_endpoints(value, target);
}

static void read_listen(SettingValue value, void *target)
{
    const char *text = config_setting_get_string(value.node);
    if (!text || *text == '/' || *text == ':' || text[strspn(text, "0123456789")] == '\0')
        value_refuse(value,
                     "it takes one host and port, such as \"127.0.0.1:%u\"; the host 0.0.0.0 "
                     "means every interface",
                     (unsigned)value.setting->most);
    else
        read_endpoints(value, target);
}

/* It stores nothing: the addresses beside it look it up. */
static void read_port(SettingValue value, G_GNUC_UNUSED void *target)
{
    int64_t port = 0;
    read_integer(value, &port);
}

static void read_megabytes(SettingValue value, void *target)
{
    int64_t megabytes = 0;
    read_integer(value, &megabytes);
    *(int64_t *)target = megabytes << 20;
}

static void read_delays(SettingValue value, void *target)
{
    Config *config = target;
    Delays *delays = &config->delays;
    if (node_count(value.node) == 0 || node_count(value.node) > MOST_DELAYS) {
        value_refuse(value, "it takes from 1 to %d delays, such as [\"1s\", \"30s\"]", MOST_DELAYS);
        return;
    }
    size_t problems = value.reader->problem_count;
    for (delays->count = 0; delays->count < node_count(value.node); delays->count++) {
        SettingValue item = value_item(value, delays->count);
        int64_t *delay = &delays->items[delays->count];
        read_duration(item, delay);
        if (delays->count > 0 && value.reader->problem_count == problems && delay[0] <= delay[-1])
            value_refuse(item, "each delay counts from the change, so it must be longer than the "
                               "one before");
    }
    config->settle = delays->items[0];
    config->last_delay = delays->items[delays->count - 1];
}

static void read_brokers(SettingValue value, void *target)
{
    g_auto(GStrv) brokers = NULL;
    read_texts(value, &brokers);
    if (brokers)
        *(char **)target = reader_keep(value.reader, g_strjoinv(",", brokers));
}

/* ---- Files and passwords ---- */

GString *file_read(const char *path, size_t limit, GError **error)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        error_config(error, "%s", g_strerror(errno));
        return NULL;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    char block[4096];
    for (size_t len = 1; len > 0 && text->len <= limit;) {
        len = fread(block, 1, sizeof block, file);
        bytes_append(text, bytes_of(block, len));
    }
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        error_config(error, "%s", g_strerror(failure));
    else if (text->len > limit)
        error_config(error, "it is longer than the limit of %zu bytes", limit);
    else
        return g_steal_pointer(&text);
    return NULL;
}

static char *beside_configuration(const ConfigReader *reader, const char *path)
{
    if (g_path_is_absolute(path))
        return g_strdup(path);
    g_autofree char *folder = g_path_get_dirname(reader->config->path);
    g_autofree char *absolute = g_canonicalize_filename(folder, NULL);
    return g_build_filename(absolute, path, NULL);
}

static char *find_in(const char *folder, const char *name)
{
    g_autofree char *path = folder ? g_build_filename(folder, name, NULL) : NULL;
    return path && g_file_test(path, G_FILE_TEST_EXISTS) ? g_steal_pointer(&path) : NULL;
}

/* The units read SYSTEM_FOLDER/cachetail.conf, and their instances SYSTEM_FOLDER/INSTANCE.conf. */
static char *find_in_running_unit(const char *unit, const char *file, const char *name)
{
    g_autofree char *folder = g_str_equal(file, "cachetail.conf")
                                  ? g_strdup_printf("/run/credentials/%s.service", unit)
                                  : g_strdup_printf("/run/credentials/%s@%.*s.service", unit,
                                                    (int)(strlen(file) - strlen(".conf")), file);
    return find_in(folder, name);
}

/* A command that reads the same configuration file as a systemd unit also finds the secrets that
 * LoadCredential= gives that unit. Any other file may name other servers, which must not be sent
 * those secrets. */
static char *find_credential(const ConfigReader *reader, const char *name)
{
    if (g_path_is_absolute(name))
        return g_strdup(name);
    g_autofree char *own = g_canonicalize_filename(reader->config->path, NULL);
    g_autofree char *folder = g_path_get_dirname(own), *file = g_path_get_basename(own);
    bool of_unit = g_str_equal(folder, SYSTEM_FOLDER) && g_str_has_suffix(file, ".conf");

    char *path = find_in(g_getenv("CREDENTIALS_DIRECTORY"), name);
    if (!path && of_unit)
        path = find_in_running_unit("cachetail", file, name);
    if (!path && of_unit)
        path = find_in_running_unit("cachetail-serve", file, name);
    if (!path)
        path = find_in(folder, name);
    if (!path && of_unit)
        path = find_in("/etc/credstore", name);
    return path ? path : beside_configuration(reader, name);
}

static void refuse_unreadable(SettingValue value, const char *path, const char *cause)
{
    value_refuse(value, "cannot read %s: %s; correct the path, or let user %s read the file", path,
                 cause, g_get_user_name());
}

static void read_path(SettingValue value, void *target)
{
    const char *path = value_text(value);
    if (path && (*path == '~' || *path == '$'))
        value_refuse(value, "%c is not expanded; write the whole path", *path);
    else if (path)
        *(char **)target = reader_keep(value.reader, beside_configuration(value.reader, path));
}

static void read_readable_path(SettingValue value, void *target)
{
    const char *name = value_text(value);
    if (!name)
        return;
    char *path = *(char **)target = reader_keep(value.reader, find_credential(value.reader, name));
    if (access(path, R_OK) != 0)
        refuse_unreadable(value, path, g_strerror(errno));
    else if (g_file_test(path, G_FILE_TEST_IS_DIR))
        refuse_unreadable(value, path, g_strerror(EISDIR));
}

/* An empty password counts as none. */
static void read_password(SettingValue value, void *target)
{
    if (g_strcmp0(config_setting_get_string(value.node), "") != 0)
        read_text(value, target);
}

static void read_password_file(SettingValue value, void *target)
{
    const char *name = value_text(value);
    if (!name)
        return;
    if (*(char **)target) {
        value_refuse(value, "the password is also given as text; keep one");
        return;
    }
    g_autofree char *path = find_credential(value.reader, name);
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) text = file_read(path, MAX_PASSWORD_BYTES, &error);
    if (!text) {
        refuse_unreadable(value, path, error->message);
        return;
    }
    if (g_str_has_prefix(text->str, "\xEF\xBB\xBF"))
        g_string_erase(text, 0, 3);
    if (g_str_has_suffix(text->str, "\n"))
        g_string_truncate(text, text->len - (g_str_has_suffix(text->str, "\r\n") ? 2 : 1));
    if (text->len == 0 || strcspn(text->str, "\r\n") != text->len)
        value_refuse(value, "%s is empty, or is not one line of UTF-8; put just the password in it",
                     path);
    else
        *(char **)target = reader_keep(value.reader, g_strdup(text->str));
}

/* ---- Other types ---- */

static void read_properties(SettingValue value, void *target)
{
    read_texts(value, target);
    char **properties = *(char ***)target;
    for (size_t i = 0; properties && properties[i]; i++) {
        g_auto(GStrv) halves = g_strsplit(properties[i], "=", 2);
        if (!halves[1] || *g_strstrip(halves[0]) == '\0') {
            value_refuse(value, "item %zu is not \"name=value\"", i + 1);
            continue;
        }
        g_free(properties[i]);
        properties[i] = g_strconcat(halves[0], "=", g_strchug(halves[1]), NULL);
    }
}

static void read_tls(SettingValue value, void *target)
{
    TlsConfig *tls = target;
    tls->enabled = config_setting_is_group(value.node) || config_setting_get_bool(value.node);
    if (config_setting_is_group(value.node))
        reader_read_group(value.reader, value.setting->members, value.node, tls);
    else if (config_setting_type(value.node) != CONFIG_TYPE_BOOL)
        value_expected(value, "true, false, or { ca_file = \"...\"; }");
    if (!node_member(value.node, "cert_file") != !node_member(value.node, "key_file"))
        value_refuse(value, "\"cert_file\" and \"key_file\" go together; add the other");
}

static void read_verify_name(SettingValue value, void *target)
{
    TlsConfig *tls = target;
    bool verifies = true;
    read_bool(value, &verifies);
    tls->takes_any_name = !verifies;
    if (!verifies && !node_member(config_setting_parent(value.node), "ca_file"))
        value_refuse(value, "without \"ca_file\" any public certificate would do; add that");
}

static void read_table_patterns(SettingValue value, void *target)
{
    GPtrArray *patterns = g_ptr_array_new_with_free_func((GDestroyNotify)table_pattern_free);
    *(GPtrArray **)target = patterns;
    if (!value_check_count(value))
        return;
    for (unsigned i = 0; i < node_count(value.node); i++) {
        TablePattern *pattern = value_table_pattern(value_item(value, i));
        if (pattern)
            g_ptr_array_add(patterns, pattern);
    }
}

/* The array is there already, for the globs of presets. */
static void read_unmapped(SettingValue value, void *target)
{
    g_auto(GStrv) globs = NULL;
    read_texts(value, &globs);
    for (char **glob = globs; glob && *glob; glob++) {
        if (strstr(*glob, "{*}"))
            reader_problem(value.reader, value.node,
                           "unmapped \"%s\": this is a Redis glob; write * for any text", *glob);
        g_ptr_array_add(*(GPtrArray **)target, g_strdup(*glob));
    }
}

/* ---- The settings ---- */

/* clang-format off */

#define CERTIFICATE_SETTINGS                                                                       \
    {"ca_file", read_readable_path, offsetof(TlsConfig, ca_file),                                  \
     .description = "the certificates to trust, in PEM"},                                          \
    {"cert_file", read_readable_path, offsetof(TlsConfig, cert_file),                              \
     .description = "the client's certificate, in PEM"},                                           \
    {"key_file", read_readable_path, offsetof(TlsConfig, key_file),                                \
     .description = "the key of the client's certificate, in PEM"}

static const Setting tls_settings[] = {CERTIFICATE_SETTINGS, {0}};

static const Setting mysql_tls_settings[] = {
    CERTIFICATE_SETTINGS,
    {"verify_name", read_verify_name, 0, .description = "whether the certificate must name the host"},
    {0},
};

#define PASSWORD_SETTINGS(Type, field)                                                             \
    {#field, read_password, offsetof(Type, field), "the password", .secret = true},                \
    {#field "_file", read_password_file, offsetof(Type, field),                            \
     .description = "a file that holds the password"}

#define TLS_SETTING(Type)                                                                          \
    {"tls", read_tls, offsetof(Type, tls), "whether to use TLS", .members = tls_settings}

/* An address may be a URL with a password in it by mistake, so they all count as secret. For a
 * list of addresses, `most` is the port of those that name none. */

static const Setting mysql_settings[] = {
    {"host", read_endpoints, offsetof(MysqlConfig, hosts),
     "the source, or a list of candidates for it",
     .required = true, .secret = true, .least = 1, .most = 3306},
    {"port", read_port, 0, "the port of hosts that name none", .least = 1, .most = 65535},
    {"user", read_text, offsetof(MysqlConfig, user), "the account", .fallback = "\"cachetail\""},
    PASSWORD_SETTINGS(MysqlConfig, password),
    {"tls", read_tls, offsetof(MysqlConfig, tls), "whether to use TLS", .members = mysql_tls_settings},
    {"replicas", read_replicas, 0,
     "the replicas that applications read, or their networks", .secret = true, .most = 3306},
    {"replica_timeout", read_duration, offsetof(MysqlConfig, replica_timeout),
     "how long the settle pass waits for a replica that is behind",
     .fallback = "\"30s\"", .least = MILLISECOND},
    {"blind_replica_delay", read_duration, offsetof(MysqlConfig, blind_replica_delay),
     "the lag assumed for a replica with no known position", .fallback = "\"5s\""},
    {0},
};

static const Setting kafka_settings[] = {
    {"brokers", read_brokers, offsetof(KafkaConfig, brokers),
     "brokers to start from, such as \"k1:9092,k2:9092\"", .required = true, .least = 1},
    {"partitions", read_unsigned, offsetof(KafkaConfig, partitions),
     "the partitions of a new journal", .fallback = "1L", .least = 1, .most = 1024},
    {"user", read_text, offsetof(KafkaConfig, user), .description = "the SASL account"},
    PASSWORD_SETTINGS(KafkaConfig, password),
    TLS_SETTING(KafkaConfig),
    {"properties", read_properties, offsetof(KafkaConfig, properties),
     "a list of \"name=value\" for librdkafka", .fallback = "()", .secret = true},
    {0},
};

static const Setting redis_settings[] = {
    {"host", read_host, offsetof(RedisConfig, nodes), "the one server",
     .secret = true, .least = 1, .most = 6379},
    {"cluster", read_endpoints, offsetof(RedisConfig, nodes), "some nodes of a Redis Cluster",
     .secret = true, .least = 1, .most = 6379},
    {"sentinels", read_endpoints, offsetof(RedisConfig, nodes), "the sentinels",
     .secret = true, .least = 1, .most = 26379},
    {"ring", read_endpoints, offsetof(RedisConfig, nodes), "twemproxy's list of servers",
     .secret = true, .least = 1, .most = 6379},
    {"all", read_endpoints, offsetof(RedisConfig, nodes), "servers that each get every delete",
     .secret = true, .least = 1, .most = 6379},
    {"port", read_port, 0, "the port of hosts that name none", .least = 1, .most = 65535},
    {"user", read_text, offsetof(RedisConfig, user), .description = "the ACL user"},
    PASSWORD_SETTINGS(RedisConfig, password),
    {"db", read_unsigned, offsetof(RedisConfig, db), "the database's number", .most = G_MAXINT},
    TLS_SETTING(RedisConfig),
    {"timeout", read_duration, offsetof(RedisConfig, timeout),
     "how long to wait for a connection or a reply",
     .fallback = "\"5s\"", .least = MILLISECOND, .most = HOUR},
    {"master", read_text, offsetof(RedisConfig, master),
     .description = "the name that the sentinels know"},
    {"sentinel_user", read_text, offsetof(RedisConfig, sentinel_user),
     .description = "the sentinels' ACL user"},
    PASSWORD_SETTINGS(RedisConfig, sentinel_password),
    {"hash", read_text, offsetof(RedisConfig, hash), "the ring's hash", .fallback = "\"fnv1a_64\""},
    {"hash_tag", read_text, offsetof(RedisConfig, hash_tag),
     .description = "the two characters around the part of a key that the ring hashes"},
    {0},
};

static const Setting retry_settings[] = {
    {"give_up_after", read_duration, offsetof(Config, give_up_after),
     "how long a key is retried before it becomes a dead letter", .fallback = "\"30s\""},
    {"auto_replay", read_duration, offsetof(Config, auto_replay),
     "how often dead letters are replayed, or \"never\"",
     .fallback = "\"1m\"", .least = MILLISECOND, .most = NEVER},
    {0},
};

static const Setting serve_settings[] = {
    {"listen", read_endpoints, offsetof(ServeConfig, listen),
     "an address such as \"127.0.0.1:6380\", the path of a socket, or a list of them",
     .required = true, .secret = true, .least = 1, .most = 6380},
    PASSWORD_SETTINGS(ServeConfig, password),
    TLS_SETTING(ServeConfig),
    {"metrics", read_listen, offsetof(ServeConfig, metrics),
     "where to serve metrics and the health check, such as \"127.0.0.1:9791\"",
     .least = 1, .most = 9791},
    {"max_clients", read_unsigned, offsetof(ServeConfig, max_clients), "connections at once",
     .fallback = "10000L", .least = 1, .most = 1000000},
    {"max_loads", read_unsigned, offsetof(ServeConfig, max_loads),
     "batches of keys that are loaded at once", .fallback = "4L", .least = 1, .most = 256},
    {"max_waiting", read_unsigned, offsetof(ServeConfig, max_waiting),
     "keys that may wait to be loaded", .fallback = "50000L", .least = 1, .most = 10000000},
    {"local_megabytes", read_unsigned, offsetof(ServeConfig, local_megabytes),
     "the size of the local cache, or 0 for none", .fallback = "16L", .most = 65536},
    {"use_replicas", read_bool, offsetof(ServeConfig, use_replicas),
     "whether loads go to mysql.replicas", .fallback = "true"},
    {"max_staleness", read_duration, offsetof(ServeConfig, max_staleness),
     "how far behind a value may be before it is loaded again", .fallback = "\"30s\"",
     .least = 100 * MILLISECOND, .most = NEVER},
    {0},
};

const Setting file_settings[] = {
    {"name", read_name, offsetof(Config, name), "names topics and groups",
     .fallback = "\"cachetail\""},
    {"target", read_name, offsetof(Config, target),
     .description = "which of several caches on one Kafka journal this file is for"},
    {"state_dir", read_path, offsetof(Config, state_dir), .description = "the folder for state"},
    {"settle", read_delays, 0, "the delay before the settle pass, or a list with those of later passes",
     .fallback = "(\"1s\", \"30s\")"},
    {"sweep_rate", read_integer, offsetof(Config, sweep_rate),
     "keys a second that sweeps may delete", .fallback = "20000L", .least = 1, .most = MOST_RATE},
    {"index_megabytes", read_megabytes, offsetof(Config, index_bytes),
     "the memory for the index of keys, or 0 for no index", .fallback = "64L", .most = 65536},
    {"delete_rate", read_integer, offsetof(Config, delete_rate),
     "exact keys a second that may be deleted, or 0 for no limit", .most = MOST_RATE},
    {"load_rate", read_integer, offsetof(Config, load_rate),
     "keys a second that a process may load from MySQL",
     .fallback = "500000L", .least = 1, .most = MOST_RATE},
    {"load_timeout", read_duration, offsetof(Config, load_timeout),
     "how long MySQL may take over a batch of loads",
     .fallback = "\"5s\"", .least = 10 * MILLISECOND, .most = 8 * SECOND},
    {"refresh_lag", read_duration, offsetof(Config, refresh_lag),
     "how long a key may wait for its refresh before it is deleted instead",
     .fallback = "\"10s\"", .least = MILLISECOND},
    {"ignore_tables", read_table_patterns, offsetof(Config, ignore_tables),
     "tables whose statements cause no sweep", .fallback = "(\"mysql.*\", \"percona.*\")"},
    {"unmapped", read_unmapped, offsetof(Config, unmapped),
     .description = "globs of keys that need no mapping, such as [\"sess:*\"]"},
    {"coverage_every", read_duration, offsetof(Config, coverage_every),
     "how often the service looks for keys that nothing covers, or \"never\"",
     .fallback = "\"10m\"", .least = 100 * MILLISECOND, .most = NEVER},
    {"metrics", read_listen, offsetof(Config, metrics),
     "where to serve metrics and the health check, such as \"127.0.0.1:9791\"",
     .least = 1, .most = 9791},
    {"mysql", read_group, offsetof(Config, mysql), "the database, as in mysql = { host = \"db\"; };",
     .required = true, .members = mysql_settings},
    {"kafka", read_group, offsetof(Config, kafka), "the journal", .members = kafka_settings},
    {"redis", read_group, offsetof(Config, redis), "the cache, as in redis = { host = \"cache\"; };",
     .required = true, .members = redis_settings},
    {"retry", read_group, 0, "what happens when a delete fails", .members = retry_settings},
    {"serve", read_group, offsetof(Config, serve), "the read-through server",
     .members = serve_settings},
    {"mappings", read_mappings, offsetof(Config, mappings),
     "a list such as ( { name = \"user\"; table = \"shop.users\"; key = \"user:{id}\"; } )",
     .required = true, .least = 1, .members = mapping_settings},
    {0},
};

/* clang-format on */

/* ---- Settings that exclude or need one another ---- */

static const char *const modes[] = {
    [REDIS_SINGLE] = "host", [REDIS_CLUSTER] = "cluster", [REDIS_SENTINEL] = "sentinels",
    [REDIS_RING] = "ring",   [REDIS_ALL] = "all",
};

static const char *const ring_hashes[] = {
    "one_at_a_time", "md5",      "crc16",  "crc32", "crc32a",  "fnv1_64", "fnv1a_64",
    "fnv1_32",       "fnv1a_32", "murmur", "hsieh", "jenkins", NULL,
};

static void require(ConfigReader *reader, const SettingNode *group, const char *name,
                    const char *needed)
{
    const SettingNode *node = node_member(group, name);
    if (node && !node_member(group, needed))
        reader_problem(reader, node, "%s.%s has no effect without \"%s\"; add that, or remove this",
                       node_name(group), name, needed);
}

static void choose_redis_mode(ConfigReader *reader, const SettingNode *group, RedisConfig *redis)
{
    const char *chosen = NULL;
    for (size_t mode = 0; mode < G_N_ELEMENTS(modes); mode++) {
        const SettingNode *node = node_member(group, modes[mode]);
        if (node && chosen) {
            reader_problem(reader, node, "redis has both \"%s\" and \"%s\"; keep one", chosen,
                           modes[mode]);
        } else if (node) {
            chosen = modes[mode];
            redis->mode = (RedisMode)mode;
        }
    }
    if (!chosen)
        reader_problem(reader, group,
                       "redis names no server; add one of \"host\", \"cluster\", \"sentinels\", "
                       "\"ring\" and \"all\"");
}

static void check_ring(ConfigReader *reader, const SettingNode *group, RedisConfig *redis)
{
    require(reader, group, "hash", "ring");
    require(reader, group, "hash_tag", "ring");
    for (char *c = redis->hash; c && *c; c++)
        *c = g_ascii_tolower(*c);
    if (redis->hash && !g_strv_contains(ring_hashes, redis->hash)) {
        g_autofree char *remedy =
            suggest_remedy(redis->hash, ring_hashes, G_N_ELEMENTS(ring_hashes) - 1);
        reader_problem(reader, node_member(group, "hash"), "redis.hash: there is no \"%s\"; %s",
                       redis->hash, remedy);
    }
    if (redis->hash_tag && strlen(redis->hash_tag) != 2)
        reader_problem(reader, node_member(group, "hash_tag"),
                       "redis.hash_tag: expected two ASCII characters, such as \"{}\"");
}

static void check_redis(ConfigReader *reader, const SettingNode *group, RedisConfig *redis)
{
    choose_redis_mode(reader, group, redis);
    check_ring(reader, group, redis);
    require(reader, group, "sentinels", "master");
    require(reader, group, "master", "sentinels");
    require(reader, group, "sentinel_user", "sentinels");
    require(reader, group, "sentinel_password", "sentinels");
    require(reader, group, "sentinel_password_file", "sentinels");
}

static void check_serve(ConfigReader *reader, const SettingNode *group, const Config *config)
{
    const ServeConfig *serve = &config->serve;
    bool has_tcp = false;
    for (size_t i = 0; i < serve->listen.count; i++)
        has_tcp |= serve->listen.items[i].host && serve->listen.items[i].host[0] != '/';
    if (has_tcp && !serve->password && reader->problem_count == 0)
        reader_problem(reader, group,
                       "serve hands out rows, so over TCP it needs a password that is not empty; "
                       "add \"password_file\", or listen on a Unix socket");
    if (serve->tls.enabled && !node_member(node_member(group, "tls"), "cert_file"))
        reader_problem(reader, node_member(group, "tls"),
                       "serve.tls needs the server's certificate; write "
                       "tls = { cert_file = \"...\"; key_file = \"...\"; }");
    if (config->redis.mode == REDIS_ALL)
        reader_problem(reader, group,
                       "serve cannot go with redis.all, which does not say where a key belongs");
}

static void apply_rules(ConfigReader *reader, const SettingNode *root, Config *config)
{
    const SettingNode *redis = node_member(root, "redis");
    if (redis && config_setting_is_group(redis))
        check_redis(reader, redis, &config->redis);
    const SettingNode *kafka = node_member(root, "kafka");
    require(reader, kafka, "password", "user");
    require(reader, kafka, "password_file", "user");
    if (!config->mysql.password)
        config->mysql.password = reader_keep(reader, g_strdup(g_getenv("MYSQL_PWD")));
    if (node_member(root, "serve"))
        check_serve(reader, node_member(root, "serve"), config);
    if (config->target && !config->kafka.brokers && !node_member(root, "kafka"))
        reader_problem(
            reader, node_member(root, "target"),
            "\"target\" needs a journal that several caches can read; add the kafka group");
    config->mysql.lists_all_replicas |= config->target && config->mysql.replicas.count > 0;
    if (!config->state_dir && config->name)
        config->state_dir =
            reader_keep(reader, g_build_filename("/var/lib/cachetail", config->name, NULL));
}

bool settings_read(Config *config, const Setting *settings, const SettingNode *root, GError **error)
{
    ConfigReader reader = {config, file_settings, .context = ""};
    environment_expand(&reader, settings, (SettingNode *)root);
    if (reader.problem_count > 0)
        return reader_finish(&reader, error);
    reader_read_group(&reader, settings, root, config);
    apply_rules(&reader, root, config);
    return reader_finish(&reader, error);
}
