/* Addresses: "host", "host:port", "[::1]:port", "/path/of/socket"; on a ring ":weight alias" too.
 */
#include "cachetail/base/error.h"
#include "settings.h"

#define MAX_WEIGHT 1000000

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

static bool parse_endpoint(const char *written, bool on_ring, Endpoint *endpoint, GError **error)
{
    g_autofree char *text = g_strstrip(g_strdup(written));
    if (strstr(text, "://") || (*text != '/' && strchr(text, '@')))
        return error_config(error, "a URL is no address; write \"host:port\", and give the user "
                                   "and the password in their own settings");
    char *space = on_ring ? strchr(text, ' ') : NULL;
    if (space) {
        *space = '\0';
        endpoint->alias = g_strchug(g_strdup(space + 1));
    }
    if (*text != '/' && strpbrk(text, ",; "))
        return error_config(error, "an address holds a comma or space; write a list, such as "
                                   "[\"a:1\", \"b:2\"]");
    g_auto(GStrv) numbers = g_strsplit(parse_host(text, endpoint), ":", 4);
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
    const char *format = strchr(endpoint->host, ':') ? "[%s]:%u" : "%s:%u";
    endpoint->label =
        ports ? g_strdup_printf(format, endpoint->host, endpoint->port) : g_strdup(endpoint->host);
    return true;
}

/* read_port() reports one that is wrong. */
static unsigned default_port(const Setting *setting, const SettingNode *node)
{
    const SettingNode *port = node_member(config_setting_parent(node), "port");
    if (!port)
        return (unsigned)setting->most;
    const char *text = config_setting_get_string(port);
    return (unsigned)(text ? g_ascii_strtoll(text, NULL, 10) : config_setting_get_int64(port));
}

static void read_addresses(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                           bool on_ring, Endpoints *endpoints)
{
    if (!value_check_count(reader, setting, node))
        return;
    endpoints_clear(endpoints);
    *endpoints = (Endpoints){g_new0(Endpoint, node_count(node)), node_count(node)};
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < node_count(node); i++) {
        const SettingNode *item = node_item(node, i);
        const char *text = value_text(reader, setting, item);
        Endpoint *endpoint = &endpoints->items[i];
        *endpoint = (Endpoint){.port = default_port(setting, node), .weight = 1};
        g_autoptr(GError) error = NULL;
        if (!text)
            continue;
        if (!parse_endpoint(text, on_ring, endpoint, &error)) {
            reader_refuse(reader, setting, item, "%s", error->message);
            continue;
        }
        /* A ring may give one server several names. */
        char *name = endpoint->alias ? endpoint->alias : endpoint->label;
        if (!g_hash_table_add(seen, name))
            reader_refuse(reader, setting, item, "%s is listed twice; keep one", name);
    }
}

void read_endpoints(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                    void *target)
{
    read_addresses(reader, setting, node, false, target);
}

void read_ring(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    read_addresses(reader, setting, node, true, target);
}

void read_host(ConfigReader *reader, const Setting *setting, const SettingNode *node, void *target)
{
    if (node_count(node) > 1)
        reader_refuse(reader, setting, node,
                      "it takes one server; for several, use \"cluster\", \"sentinels\", \"ring\" "
                      "or \"all\"");
    else
        read_endpoints(reader, setting, node, target);
}

void read_listen(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                 void *target)
{
    const char *text = config_setting_get_string(node);
    if (!text || *text == '/' || *text == ':' || text[strspn(text, "0123456789")] == '\0')
        reader_refuse(reader, setting, node,
                      "it takes one host and port, such as \"127.0.0.1:%u\"; the host 0.0.0.0 "
                      "means every interface",
                      (unsigned)setting->most);
    else
        read_endpoints(reader, setting, node, target);
}

void read_port(ConfigReader *reader, const Setting *setting, const SettingNode *node,
               G_GNUC_UNUSED void *target)
{
    int64_t port = 0;
    value_integer(reader, setting, node, &port);
}

void read_brokers(ConfigReader *reader, const Setting *setting, const SettingNode *node,
                  void *target)
{
    g_auto(GStrv) brokers = NULL;
    read_texts(reader, setting, node, &brokers);
    if (brokers)
        *(char **)target = g_strjoinv(",", brokers);
}

void endpoints_clear(Endpoints *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++) {
        g_free(endpoints->items[i].host);
        g_free(endpoints->items[i].label);
        g_free(endpoints->items[i].alias);
    }
    g_free(endpoints->items);
}
