#include "settings.h"

#include "cachetail/base/clock.h"

#define MOST_RATE INT64_C(1000000000)

/* clang-format off */

static const Setting tls_settings[] = {
    {"ca_file", read_readable_path, offsetof(TlsConfig, ca_file),
     .description = "the certificates to trust, in PEM"},
    {"cert_file", read_readable_path, offsetof(TlsConfig, cert_file),
     .description = "the client's certificate, in PEM"},
    {"key_file", read_readable_path, offsetof(TlsConfig, key_file),
     .description = "the key of the client's certificate, in PEM"},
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
    TLS_SETTING(MysqlConfig),
    {"replicas", read_endpoints, offsetof(MysqlConfig, replicas),
     "the replicas that applications read", .secret = true, .most = 3306},
    {"replica_timeout", read_duration, offsetof(MysqlConfig, replica_timeout),
     "how long a replica that is behind holds back the rest",
     .fallback = "\"30s\"", .least = MILLISECOND},
    {"blind_replica_delay", read_duration, offsetof(MysqlConfig, blind_replica_delay),
     "the lag assumed of a replica that gives no sign of it", .fallback = "\"5s\""},
    {0},
};

static const Setting kafka_settings[] = {
    {"brokers", read_brokers, offsetof(KafkaConfig, brokers),
     "brokers to start from, such as \"k1:9092,k2:9092\"", .required = true, .least = 1},
    {"partitions", read_unsigned, offsetof(KafkaConfig, partitions),
     "the partitions of a new journal", .fallback = "4L", .least = 1, .most = 1024},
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
    {"ring", read_ring, offsetof(RedisConfig, nodes), "twemproxy's list of servers",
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
    {0},
};

const Setting mapping_settings[] = {
    {"name", read_name, offsetof(MappingDraft, name), "what logs and commands call the mapping",
     .required = true},
    {"table", read_node, offsetof(MappingDraft, table), "database.table", .required = true},
    {"key", read_node, offsetof(MappingDraft, key),
     "a template such as \"user:{id}\", or a list of them", .required = true, .least = 1},
    {"field", read_node, offsetof(MappingDraft, field),
     .description = "a template for the one field of a hash to delete"},
    {"when", read_node, offsetof(MappingDraft, when),
     "the values that columns must have, such as { status = [\"live\"]; }", .least = 1},
    {"keys_from", read_node, offsetof(MappingDraft, keys_from),
     .description = "a SELECT that gives the key's parts"},
    {"watch", read_texts, offsetof(MappingDraft, watch), "the columns whose changes matter",
     .least = 1},
    {"spare", read_texts, offsetof(MappingDraft, spare),
     .description = "globs of keys that are never touched"},
    {"fields", read_texts, offsetof(MappingDraft, fields), "the columns that the value holds",
     .least = 1},
    {"where", read_node, offsetof(MappingDraft, where),
     .description = "an SQL condition; a row that fails it counts as gone"},
    {"load", read_node, offsetof(MappingDraft, load),
     .description = "a SELECT that gives the value"},
    {"format", read_node, offsetof(MappingDraft, format),
     .description = "\"json\", \"json-array\", \"text\" or \"hash\""},
    {"ttl", read_duration, offsetof(MappingDraft, ttl), "how long a written key lives, or \"never\"",
     .fallback = "\"1h\"", .least = MILLISECOND, .most = NEVER},
    {"ttl_jitter", read_node, offsetof(MappingDraft, ttl_jitter),
     .description = "the most that is taken off ttl at random"},
    {"grace", read_duration, offsetof(MappingDraft, grace),
     .description = "how long past its ttl a value is served while it is reloaded"},
    {"missing_ttl", read_duration, offsetof(MappingDraft, missing_ttl),
     "how long \"no such row\" is remembered", .fallback = "\"1m\""},
    {"bloom", read_bool, offsetof(MappingDraft, bloom),
     .description = "whether a Bloom filter keeps absent keys from MySQL"},
    {"primary_after_write", read_bool, offsetof(MappingDraft, primary_after_write),
     .description = "whether a key that has just changed is loaded from the primary"},
    {"action", read_node, offsetof(MappingDraft, action),
     .description = "\"delete\" or \"refresh\""},
    {"populate", read_bool, offsetof(MappingDraft, populate),
     .description = "whether a refresh writes keys that are not cached"},
    {"audit_every", read_duration, offsetof(MappingDraft, audit_every),
     "how often the service audits and repairs the mapping, or \"never\"",
     .fallback = "\"never\"", .least = MILLISECOND, .most = NEVER},
    {0},
};

const Setting file_settings[] = {
    {"name", read_name, offsetof(Config, name), "names topics and groups",
     .fallback = "\"cachetail\""},
    {"state_dir", read_path, offsetof(Config, state_dir), .description = "the folder for state"},
    {"settle", read_duration, offsetof(Config, settle), "the delay before the second pass",
     .fallback = "\"1s\""},
    {"sweep_rate", read_integer, offsetof(Config, sweep_rate),
     "keys a second that sweeps may delete", .fallback = "20000L", .least = 1, .most = MOST_RATE},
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
