#include "sink.h"

#include "cachetail/base/backoff.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/journal/publish.h"

bool sink_publish(const Sink *sink, Worker *worker, Batch *batch, const Cover *cover)
{
    if (cover->kind == PB__RECORD__KIND__CHANGES && batch_is_empty(batch))
        return true;
    if (sink->journal == NULL) {
        if (cover->kind != PB__RECORD__KIND__START) /* whose sweeps are only in case */
            tally_add(sink->tally, batch);
        return true;
    }
    Pb__Position *position = cover->position != NULL ? position_to_pb(cover->position) : NULL;
    Backoff backoff = {0};
    bool published = false;
    do {
        metric_set(METRIC_LAG, "publish", NULL, cover->time);
        g_autoptr(GError) error = NULL;
        published = batch_publish(batch, sink->journal, cover->kind, position, cover->time, &error);
        metric_add(METRIC_RETRIES, "journal", NULL, !published);
        if (!published && !worker_stopping(worker))
            log_error("the tail waits for the journal: %s", error->message);
    } while (!published && worker_sleep(worker, backoff_next(&backoff)));
    metric_set(METRIC_LAG, "publish", NULL, 0);
    g_clear_pointer(&position, position_pb_free);
    return published;
}
