#include "engine.h"

/* What a record takes in memory beyond its own bytes. */
#define RECORD_OVERHEAD 640

Delivery *delivery_new(Partition *partition, Pass pass, int64_t offset, Pb__Record *record,
                       size_t size)
{
    Delivery *delivery = g_new(Delivery, 1);
    size_t key_count = record != NULL ? record_count_keys(record) : 0;
    *delivery = (Delivery){.partition = partition_ref(partition),
                           .pass = pass,
                           .offset = offset,
                           .record = record,
                           .key_count = key_count,
                           .weight = size + key_count * sizeof(uint32_t) + RECORD_OVERHEAD,
                           .holds = 1};
    return delivery;
}

static GQueue *queue_of(const Delivery *delivery)
{
    Partition *partition = delivery->partition;
    return delivery->pass == PASS_FIRST ? &partition->undelivered : &partition->unsettled;
}

void delivery_enlist(Delivery *delivery)
{
    delivery->link.data = delivery;
    g_queue_push_tail_link(queue_of(delivery), &delivery->link);
}

static void failure_free(void *data)
{
    Failure *failure = data;
    g_free(failure->error);
    g_free(failure->keys);
    g_free(failure->node);
    g_free(failure);
}

void delivery_fail(Delivery *delivery, Failure failure)
{
    failure.error = g_strdup(failure.error);
    failure.node = g_strdup(failure.node);
    /* Records that the settle cursor has sent already cannot make up for a repeat that fails. */
    failure.offset =
        delivery->pass == PASS_REDO ? delivery->partition->settle_next : delivery->offset;
    if (delivery->failures == NULL)
        delivery->failures = g_ptr_array_new_with_free_func(failure_free);
    g_ptr_array_add(delivery->failures, g_memdup2(&failure, sizeof failure));
}

static bool concerns_letters(const Delivery *delivery)
{
    const Partition *partition = delivery->partition;
    if (delivery->is_filed || partition->is_dropped)
        return false;
    if (delivery->failures != NULL)
        return true;
    if (delivery->pass != PASS_SETTLE || delivery->record == NULL)
        return false;
    return delivery->record->replay ||
           (delivery->key_count > 0 &&
            (partition->filings > 0 ||
             clerk_letters(partition->engine->clerk, partition->number) > 0));
}

static void file(Delivery *delivery)
{
    Partition *partition = delivery->partition;
    delivery->is_filed = true;
    delivery->holds++;
    partition->filings++;
    partition->engine->filing_load += delivery->weight;
    Errand *errand = g_new(Errand, 1);
    *errand = (Errand){.kind = ERRAND_FILE,
                       .partition = partition->number,
                       .owner = delivery,
                       .filing = {.record = delivery->record,
                                  .offset = delivery->offset,
                                  .is_settle = delivery->pass == PASS_SETTLE,
                                  .skipped = delivery->skipped,
                                  .failures = delivery->failures}};
    clerk_submit(partition->engine->clerk, errand);
}

void delivery_take_errand(Errand *errand)
{
    Delivery *delivery = errand->owner;
    delivery->partition->filings--;
    delivery->partition->engine->filing_load -= delivery->weight;
    delivery_release(delivery);
}

void delivery_release(Delivery *delivery)
{
    if (--delivery->holds > 0)
        return;
    if (concerns_letters(delivery)) {
        file(delivery);
        return;
    }
    if (delivery->link.data != NULL)
        g_queue_unlink(queue_of(delivery), &delivery->link);
    delivery->partition->changed = true;
    if (delivery->redo != NULL)
        redo_release(delivery->redo);
    partition_unref(delivery->partition);
    g_clear_pointer(&delivery->record, record_free);
    g_clear_pointer(&delivery->failures, g_ptr_array_unref);
    g_free(delivery);
}
