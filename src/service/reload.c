#include "reload.h"

#include "cachetail/base/error.h"
#include "cachetail/journal/journal.h"
#include "cachetail/mysql/server.h"
#include "cachetail/redis/node_connections.h"
#include "cachetail/redis/router.h"
#include "cachetail/serve/serve.h"

/* However long redis.timeout is, since a stop has to wait for this. */
#define REDIS_PATIENCE (5 * SECOND)

static const char *metrics_label(const Config *config, const ServicePlan *plan)
{
    const Endpoints *metrics = service_metrics(config, plan);
    return metrics->count > 0 ? metrics->items[0].label : NULL;
}

/* The first four say which journal it is, and what waits in the old one would be left there. */
static bool check_fixed(const Config *running, const Config *config, const ServicePlan *plan,
                        GError **error)
{
    const char *const settings[][3] = {
        {"name", running->name, config->name},
        {"target", running->target, config->target},
        {"state_dir", running->state_dir, config->state_dir},
        {"kafka.brokers", running->kafka.brokers, config->kafka.brokers},
        {"metrics", metrics_label(running, plan), metrics_label(config, plan)},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (g_strcmp0(settings[i][1], settings[i][2]) != 0)
            return error_config(error, "%s: a change to \"%s\" needs a restart", config->path,
                                settings[i][0]);
    return true;
}

static bool reach_mysql(const Config *config, GError **error)
{
    g_autoptr(Server) server = server_connect_source(&config->mysql, error);
    return server != NULL && server_check_binlog(server, error);
}

static bool reach_journal(const Config *config, GError **error)
{
    g_autofree char *found = journal_probe(config, error);
    return found != NULL;
}

static bool reach_redis(const Config *config, GError **error)
{
    RedisConfig redis = config->redis;
    redis.timeout = MIN(redis.timeout, REDIS_PATIENCE);
    g_autoptr(Router) router = router_new(&redis, NULL);
    g_autoptr(Topology) topology = router_await(router, error);
    g_autoptr(NodeConnections) connections = node_connections_new(&redis);
    bool reached = topology != NULL;
    for (size_t i = 0; reached && i < topology_count(topology); i++)
        reached = node_connections_get(connections, topology_node(topology, i), error) != NULL;
    return reached;
}

/* A server that the running settings cannot reach either is an outage, and no fault of the file. */
static bool try_out(ReloadTask *reload, Worker *worker, bool (*reach)(const Config *, GError **))
{
    g_autoptr(GError) error = NULL;
    if (worker_stopping(worker) || reach(reload->config, &error) || worker_stopping(worker))
        return true;
    if (!error_is_config(error) && !reach(reload->running, NULL))
        return true;
    reload->error = g_steal_pointer(&error);
    return false;
}

static bool try_all(ReloadTask *reload, Worker *worker)
{
    const ServicePlan *plan = reload->plan;
    if (!check_fixed(reload->running, reload->config, plan, &reload->error) ||
        !try_out(reload, worker, reach_mysql))
        return false;
    if (plan->serve ? !serve_try(reload->running, reload->config, &reload->error)
                    : !try_out(reload, worker, reach_journal))
        return false;
    bool uses_redis = plan->apply || plan->serve;
    return !uses_redis || try_out(reload, worker, reach_redis);
}

void reload_run(Task *task, Worker *worker, void *context G_GNUC_UNUSED)
{
    ReloadTask *reload = (ReloadTask *)task;
    reload->config = config_load(reload->running->path, &reload->error);
    if (reload->config != NULL && !try_all(reload, worker))
        g_clear_pointer(&reload->config, config_free);
}
