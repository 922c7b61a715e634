#include "cachetail/base/error.h"
#include "discover.h"
#include "endpoint.h"
#include "wire.h"

Topology *sentinel_discover(RedisConnection *connection, const Endpoint *endpoint, int64_t *epoch,
                            GError **error)
{
    const RedisConfig *config = connection->config;
    if (!login_any_role(connection, endpoint, config->sentinel_user, config->sentinel_password,
                        error))
        return NULL;
    /* The first reply keeps the old address until the failover has ended; the second changes at the
     * promotion, as the epoch does. In this order an old address never gets a new epoch. */
    redis_queue(connection, "SENTINEL MASTER %s", config->master);
    redis_queue(connection, "SENTINEL GET-MASTER-ADDR-BY-NAME %s", config->master);
    g_autoptr(redisReply) details = redis_read(connection, error);
    g_autoptr(redisReply) address = details != NULL ? redis_read(connection, error) : NULL;
    if (address == NULL)
        return NULL;
    guint64 port = 0;
    if (address->type == REDIS_REPLY_ERROR) {
        error_fail(error, "sentinel %s: %s", endpoint->label, address->str);
        return NULL;
    }
    if (address->elements != 2 || address->element[0]->str == NULL ||
        address->element[1]->str == NULL ||
        !g_ascii_string_to_unsigned(address->element[1]->str, 10, 1, 65535, &port, NULL)) {
        error_fail(error, "sentinel %s knows no master named \"%s\"; check redis.master",
                   endpoint->label, config->master);
        return NULL;
    }
    const char *number = wire_find_value(details, "config-epoch");
    *epoch = number != NULL ? g_ascii_strtoll(number, NULL, 10) : 0;
    g_auto(Endpoint) master = {0};
    endpoint_assign(&master, address->element[0]->str, port);
    return topology_of_master(config->master, &master);
}
