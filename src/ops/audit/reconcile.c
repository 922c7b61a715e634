#include "cachetail/ops/reconcile.h"

#include "cachetail/base/error.h"
#include "cachetail/journal/publish.h"
#include "cachetail/ops/wait.h"
#include "cachetail/source/tail.h"

#define LARGEST_BATCH (1 << 20)

typedef struct {
    const Config *config;
    const Mapping *mapping;
    const ReconcileSetup *setup;
    ReconcileResult *result;
    Journal *journal; /* or NULL, so far */
    Batch *repairs;
} Reconciler;

void reconcile_result_clear(ReconcileResult *result)
{
    audit_tally_clear(&result->tally);
    g_clear_error(&result->doubt);
}

static bool pause_for(void *data, int64_t duration)
{
    const ReconcileSetup *setup = ((Reconciler *)data)->setup;
    if (setup->pause != NULL)
        return setup->pause(setup->data, duration);
    if (duration > 0)
        g_usleep(duration);
    return true;
}

static bool open_journal(Reconciler *self, GError **error)
{
    if (self->journal == NULL)
        self->journal = journal_open(self->config, JOURNAL_WRITE, error);
    return self->journal != NULL;
}

/* A service that has failed to catch up once is not waited for again. */
static bool await_changes(void *data, GError **error)
{
    Reconciler *self = data;
    GError **doubt = &self->result->doubt;
    int64_t start = clock_now(), deadline = start + self->setup->patience;
    if (*doubt == NULL) {
        if (open_journal(self, doubt) &&
            tail_wait(self->config, self->journal, self->mapping->name, deadline, doubt) &&
            apply_wait(self->config, self->journal, self->mapping->name, deadline, doubt))
            return true;
        g_prefix_error(doubt, "the service has not caught up, and may yet fix some stale keys: ");
    }
    int64_t delay = MIN(self->config->settle, self->setup->patience);
    return pause_for(self, start + delay - clock_now()) ||
           error_fail(error, "the audit was stopped");
}

static bool publish(Reconciler *self, GError **error)
{
    if (batch_is_empty(self->repairs))
        return true;
    if (!open_journal(self, error) ||
        !batch_publish(self->repairs, self->journal, PB__RECORD__KIND__CHANGES, NULL, clock_wall(),
                       error)) {
        g_prefix_error(error, "cannot repair: ");
        return false;
    }
    self->result->repaired += batch_count_keys(self->repairs);
    batch_reset(self->repairs);
    return true;
}

static bool take_stale(void *data, Bytes key, const Difference *difference, GError **error)
{
    Reconciler *self = data;
    self->setup->report(self->setup->data, self->mapping, key, difference);
    if (self->setup->repair)
        batch_add_key(self->repairs, g_quark_from_string(self->mapping->name), key, NO_FIELD);
    return batch_size(self->repairs) < LARGEST_BATCH || publish(self, error);
}

bool reconcile(const Config *config, const Mapping *mapping, const ReconcileSetup *setup,
               ReconcileResult *result, GError **error)
{
    g_autoptr(Batch) repairs = batch_new();
    Reconciler self = {config, mapping, setup, result, setup->journal, repairs};
    AuditSetup plan = {setup->sample, setup->threads, setup->patience, pause_for, await_changes,
                       take_stale,    &self};
    uint64_t before = result->repaired;
    bool done = audit(config, mapping, &plan, &result->tally, error);
    done &= publish(&self, done ? error : NULL);
    if (done && result->repaired > before)
        done = await_changes(&self, error);
    if (setup->journal == NULL)
        journal_close(self.journal);
    return done;
}
