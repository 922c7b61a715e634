/* Settings that exclude or need one another. */
#include "cachetail/base/suggest.h"
#include "settings.h"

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
    if (redis->mode == REDIS_CLUSTER && redis->db != 0)
        reader_problem(reader, node_member(group, "db"),
                       "redis.db: a cluster has only database 0; remove this");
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

void rules_apply(ConfigReader *reader, const SettingNode *root, Config *config)
{
    const SettingNode *redis = node_member(root, "redis");
    if (redis && config_setting_is_group(redis))
        check_redis(reader, redis, &config->redis);
    const SettingNode *kafka = node_member(root, "kafka");
    require(reader, kafka, "password", "user");
    require(reader, kafka, "password_file", "user");
    if (!config->mysql.password)
        config->mysql.password = g_strdup(g_getenv("MYSQL_PWD"));
    if (node_member(root, "serve"))
        check_serve(reader, node_member(root, "serve"), config);
    if (!config->state_dir && config->name)
        config->state_dir = g_build_filename("/var/lib/cachetail", config->name, NULL);
}
