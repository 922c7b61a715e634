/* The configuration file, validated. Nothing in it changes once it is loaded. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Mapping Mapping;

typedef struct {
    char *host; /* a name, an address without brackets, or the path of a Unix socket */
    unsigned port;
    unsigned weight; /* on a ring */
    char *label;     /* "host:port", for messages */
    char *alias;     /* on a ring, or NULL */
    unsigned
        prefix; /* among the replicas: unless it is 0, a network with this many bits of `host` */
} Endpoint;

/* "host:port", with an IPv6 address in brackets. The caller frees it. */
char *endpoint_label(const char *host, unsigned port);

typedef struct {
    Endpoint *items;
    size_t count;
} Endpoints;

/* When it is on, the certificate is always verified. */
typedef struct {
    bool enabled;
    bool takes_any_name; /* only for MySQL, and with a ca_file */
    char *ca_file;       /* NULL: the system's */
    char *cert_file;
    char *key_file;
} TlsConfig;

typedef struct {
    Endpoints hosts; /* candidates for the source */
    char *user;
    char *password; /* or NULL */
    TlsConfig tls;
    Endpoints replicas;
    /* Others are no concern of this cache: the list is empty, or is a named target's. */
    bool lists_all_replicas;
    int64_t replica_timeout;     /* how long a replica that is behind may hold back the rest */
    int64_t blind_replica_delay; /* the lag assumed of a replica that gives no sign of it */
} MysqlConfig;

typedef struct {
    char *brokers;     /* NULL: the journal is in SQLite */
    char **properties; /* "name=value" for librdkafka, which may hold secrets; never NULL */
    char *user;        /* SASL, or NULL */
    char *password;
    TlsConfig tls;
    unsigned partitions; /* of a topic that we create */
} KafkaConfig;

typedef enum {
    REDIS_SINGLE,
    REDIS_CLUSTER,
    REDIS_SENTINEL,
    REDIS_RING,
    REDIS_ALL,
} RedisMode;

typedef struct {
    RedisMode mode;
    Endpoints nodes; /* the server, the cluster's seeds, the sentinels, or every node */
    char *user;      /* or NULL */
    char *password;  /* or NULL */
    unsigned db;
    TlsConfig tls;
    int64_t timeout; /* for a connection, and for a reply */
    char *master;    /* the name that the sentinels know */
    char *sentinel_user;
    char *sentinel_password;
    char *hash;     /* on a ring: twemproxy's name for it */
    char *hash_tag; /* on a ring: two characters, or NULL */
} RedisConfig;

typedef struct {
    Endpoints listen; /* none if the file has no `serve` */
    char *password;   /* NULL only if every address is a Unix socket */
    TlsConfig tls;    /* ours; with a ca_file, clients need a certificate too */
    Endpoints metrics;
    unsigned max_clients;
    unsigned max_loads;   /* statements at once */
    unsigned max_waiting; /* keys */
    unsigned local_megabytes;
    bool use_replicas;
    int64_t max_staleness; /* past the first delay of `settle`; or NEVER */
} ServeConfig;

#define MOST_DELAYS 4

/* From a change's being visible to each pass after the first. At least one, and they rise. */
typedef struct {
    int64_t items[MOST_DELAYS];
    size_t count;
} Delays;

typedef struct {
    char *path;
    char *name;
    char *target; /* or NULL */
    char *state_dir;
    Delays delays;
    int64_t settle; /* the first of them */
    int64_t last_delay;
    int64_t sweep_rate;  /* keys a second */
    int64_t delete_rate; /* keys a second, or 0 for no limit */
    int64_t load_rate;   /* keys a second */
    int64_t index_bytes;
    size_t most_sweeps;  /* that are kept apart; no setting, but the simulator lowers it */
    size_t most_members; /* of a set, that a pass reads at full speed; likewise */
    int64_t load_timeout;
    int64_t refresh_lag;
    int64_t give_up_after;
    int64_t auto_replay;    /* or NEVER */
    int64_t coverage_every; /* or NEVER */
    Endpoints metrics;      /* none, or the one to listen on */
    MysqlConfig mysql;
    KafkaConfig kafka;
    RedisConfig redis;
    ServeConfig serve;
    GPtrArray *ignore_tables; /* of TablePattern */
    GPtrArray *unmapped;      /* globs of keys that need no mapping, those of presets included */
    GPtrArray *mappings;      /* of Mapping */
    GPtrArray *memory;        /* private: what the strings and endpoints above point to */
} Config;

/* `path` may be NULL: $CACHETAIL_CONFIG, then /etc/cachetail/cachetail.conf. The error is an
 * ERROR_CONFIG with a line for each problem: file, line, cause and remedy. */
Config *config_load(const char *path, GError **error);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)

/* NULL if there is none, with an error that lists the names that there are. */
const Mapping *config_find_mapping(const Config *config, const char *name, GError **error);

/* The same, for a mapping that must describe its value. */
const Mapping *config_find_content(const Config *config, const char *name, GError **error);

/* The Redis key of the mapping's Bloom filter. The caller frees it. */
char *bloom_key(const Config *config, const Mapping *mapping);
