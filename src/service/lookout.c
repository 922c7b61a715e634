#include "lookout.h"

#include "cachetail/base/worker.h"

#include <stdatomic.h>

/* By then the groups have held their elections, and the winners have stored where they are. */
#define INTERVAL (10 * SECOND)

struct Lookout {
    DeploymentQuery query;
    Waker *waker;
    Worker *worker;
    GError *_Atomic refusal;
};

static void look_out(Worker *worker, void *data)
{
    Lookout *lookout = data;
    GError *refusal = NULL;
    DeploymentVerdict verdict = DEPLOYMENT_UNKNOWN;
    while (verdict == DEPLOYMENT_UNKNOWN && worker_sleep(worker, INTERVAL))
        verdict = deployment_judge(&lookout->query, DEPLOYMENT_PATIENCE, &refusal);
    lookout->refusal = refusal;
    waker_wake(lookout->waker);
}

Lookout *lookout_start(const DeploymentQuery *query, Waker *waker)
{
    if (query->config->kafka.brokers == NULL)
        return NULL;
    Lookout *lookout = g_new(Lookout, 1);
    *lookout = (Lookout){.query = *query, .waker = waker};
    lookout->worker = worker_start("lookout", look_out, lookout);
    return lookout;
}

void lookout_stop(Lookout *lookout)
{
    journal_interrupt(lookout->query.journal);
    worker_join(lookout->worker);
    if (lookout->refusal != NULL)
        g_error_free(lookout->refusal);
    g_free(lookout);
}

bool lookout_allows(Lookout *lookout, GError **error)
{
    const GError *refusal = lookout->refusal;
    if (refusal != NULL)
        g_propagate_error(error, g_error_copy(refusal));
    return refusal == NULL;
}
