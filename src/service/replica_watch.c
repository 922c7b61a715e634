#include "replica_watch.h"

#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/mysql/replica_set.h"

#define INTERVAL (10 * SECOND)

static void show(char **names, char **former)
{
    metric_forget(METRIC_UNLISTED_REPLICA);
    if (*names == NULL)
        metric_set(METRIC_UNLISTED_REPLICA, "", NULL, 0);
    for (char **name = names; *name != NULL; name++) {
        metric_set(METRIC_UNLISTED_REPLICA, *name, NULL, 1);
        if (former == NULL || !g_strv_contains((const char *const *)former, *name))
            log_warning("replica %s is not in mysql.replicas, so only the last delay of `settle` "
                        "covers its lag; list it, or write replicas = [] if none is read",
                        *name);
    }
}

/* While the source cannot be asked, which the tail reports, the last answer stands. */
static void watch(Worker *worker, void *config)
{
    worker_unwatch(worker);
    g_auto(GStrv) shown = NULL;
    do {
        g_autoptr(Server) source = server_connect_source(config, NULL);
        g_auto(GStrv) names = source != NULL ? replicas_find_unlisted(config, source, NULL) : NULL;
        if (names == NULL ||
            (shown != NULL && g_strv_equal((const char *const *)names, (const char *const *)shown)))
            continue;
        show(names, shown);
        g_strfreev(shown);
        shown = g_steal_pointer(&names);
    } while (worker_sleep(worker, INTERVAL));
    metric_forget(METRIC_UNLISTED_REPLICA);
}

Worker *replica_watch_start(const MysqlConfig *config)
{
    return config->lists_all_replicas ? NULL : worker_start("replicas", watch, (void *)config);
}
