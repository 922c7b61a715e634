#include "cachetail/base/error.h"
#include "cachetail/base/suggest.h"
#include "cachetail/mapping/mapping.h"
#include "settings.h"
#include "syntax.h"

#define DEFAULT_PATH "/etc/cachetail/cachetail.conf"
#define MAX_FILE_BYTES ((size_t)16 * 1024 * 1024)

/* Windows's tools write UTF-16, with a byte order mark. */
static bool convert_to_utf8(GString *text, GError **error)
{
    if (!g_str_has_prefix(text->str, "\xFF\xFE") && !g_str_has_prefix(text->str, "\xFE\xFF"))
        return true;
    gsize len = 0;
    g_autofree char *utf8 =
        g_convert(text->str, (gssize)text->len, "UTF-8", "UTF-16", NULL, &len, NULL);
    if (!utf8)
        return error_config(error, "it starts as UTF-16, and is not; save it as UTF-8");
    bytes_append(g_string_truncate(text, 0), bytes_of(utf8, len));
    return true;
}

bool file_parse(const char *path, config_t *parsed, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GString) text = file_read(path, MAX_FILE_BYTES, &cause);
    if (!text)
        return error_config(error, "cannot read %s: %s; name the configuration file with -c FILE",
                            path, cause->message);
    unsigned line = 1;
    g_autofree char *clean =
        convert_to_utf8(text, &cause) ? syntax_clean(bytes_of_string(text), &line, &cause) : NULL;
    if (!clean)
        return error_config(error, "%s:%u: %s", path, line, cause->message);
    return config_read_string(parsed, clean) ||
           error_config(error, "%s:%d: %s", path, config_error_line(parsed),
                        config_error_text(parsed));
}

bool file_read_settings(Config *config, const Setting *settings, const SettingNode *root,
                        GError **error)
{
    ConfigReader reader;
    reader_init(&reader, config->path);
    reader_read_group(&reader, settings, root, config);
    rules_apply(&reader, root, config);
    return reader_finish(&reader, error);
}

char *file_choose(const char *path)
{
    if (!path)
        path = g_getenv("CACHETAIL_CONFIG");
    return g_strdup(path && *path ? path : DEFAULT_PATH);
}

Config *config_load(const char *path, GError **error)
{
    g_autoptr(Config) config = g_new0(Config, 1);
    config->path = file_choose(path);
    config_t parsed;
    config_init(&parsed);
    bool loaded = file_parse(config->path, &parsed, error) &&
                  file_read_settings(config, file_settings, config_root_setting(&parsed), error);
    config_destroy(&parsed);
    return loaded ? g_steal_pointer(&config) : NULL;
}

static void tls_clear(TlsConfig *tls)
{
    g_free(tls->ca_file);
    g_free(tls->cert_file);
    g_free(tls->key_file);
}

static void mysql_clear(MysqlConfig *mysql)
{
    endpoints_clear(&mysql->hosts);
    endpoints_clear(&mysql->replicas);
    tls_clear(&mysql->tls);
    g_free(mysql->user);
    g_free(mysql->password);
}

static void kafka_clear(KafkaConfig *kafka)
{
    tls_clear(&kafka->tls);
    g_strfreev(kafka->properties);
    g_free(kafka->brokers);
    g_free(kafka->user);
    g_free(kafka->password);
}

static void redis_clear(RedisConfig *redis)
{
    endpoints_clear(&redis->nodes);
    tls_clear(&redis->tls);
    g_free(redis->user);
    g_free(redis->password);
    g_free(redis->master);
    g_free(redis->sentinel_user);
    g_free(redis->sentinel_password);
    g_free(redis->hash);
    g_free(redis->hash_tag);
}

void config_free(Config *config)
{
    if (!config)
        return;
    mysql_clear(&config->mysql);
    kafka_clear(&config->kafka);
    redis_clear(&config->redis);
    endpoints_clear(&config->serve.listen);
    endpoints_clear(&config->serve.metrics);
    tls_clear(&config->serve.tls);
    g_free(config->serve.password);
    g_clear_pointer(&config->ignore_tables, g_ptr_array_unref);
    g_clear_pointer(&config->mappings, g_ptr_array_unref);
    endpoints_clear(&config->metrics);
    g_free(config->path);
    g_free(config->name);
    g_free(config->state_dir);
    g_free(config);
}

const Mapping *config_find_mapping(const Config *config, const char *name, GError **error)
{
    for (size_t i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        if (g_str_equal(mapping->name, name))
            return mapping;
    }
    g_autofree const char **names = g_new(const char *, config->mappings->len);
    for (size_t i = 0; i < config->mappings->len; i++)
        names[i] = ((const Mapping *)config->mappings->pdata[i])->name;
    g_autofree char *shown = bytes_printable(bytes_of_text(name));
    g_autofree char *remedy = suggest_remedy(name, names, config->mappings->len);
    error_config(error, "%s has no mapping \"%s\"; %s", config->path, shown, remedy);
    return NULL;
}

const Mapping *config_find_content(const Config *config, const char *name, GError **error)
{
    const Mapping *mapping = config_find_mapping(config, name, error);
    if (!mapping || mapping->content)
        return mapping;
    error_config(error,
                 "%s:%u: mapping \"%s\" does not describe its value; add \"fields\" or \"load\"",
                 mapping->file, mapping->line, mapping->name);
    return NULL;
}

char *bloom_key(const Config *config, const Mapping *mapping)
{
    return g_strdup_printf(OWN_KEY_PREFIX "/bloom/%s/%s", config->name, mapping->name);
}
