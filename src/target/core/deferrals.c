#include "deferrals.h"

#include "cachetail/base/message.h"
#include "rereads.h"

/* A reread that has to defer again is not repeated at once. */
#define LEAST_AGE (20 * MILLISECOND)

typedef struct {
    Pb__Deferral range;
    int64_t due_at;
    const Reread *reread; /* or NULL */
} Deferral;

typedef struct Deferrals {
    GPtrArray *list;
    int64_t version;
} Deferrals;

static void deferral_free(void *data)
{
    Deferral *deferral = data;
    g_free(deferral->range.mapping);
    g_free(deferral->range.node);
    g_free(deferral);
}

static void add_range(Partition *partition, Pb__Deferral range, int64_t due_at)
{
    GPtrArray *list = partition->deferrals->list;
    partition->has_changed = true;
    for (size_t i = 0; i < list->len; i++) {
        Deferral *other = list->pdata[i];
        if (other->reread == NULL && other->range.kind == range.kind &&
            g_str_equal(other->range.mapping, range.mapping) &&
            g_str_equal(other->range.node, range.node)) {
            other->range.from = MIN(other->range.from, range.from);
            other->range.to = MAX(other->range.to, range.to);
            return;
        }
    }
    range.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pb__deferral__descriptor);
    range.mapping = g_strdup(range.mapping);
    range.node = g_strdup(range.node);
    g_ptr_array_add(list, g_memdup2(&(Deferral){range, due_at, NULL}, sizeof(Deferral)));
}

/* Records that are not settled get all their passes anew. */
void deferrals_take_up(Partition *partition, const Pb__Progress *stored)
{
    partition->deferrals = g_new(Deferrals, 1);
    *partition->deferrals = (Deferrals){.list = g_ptr_array_new_with_free_func(deferral_free)};
    for (size_t i = 0; i < stored->n_deferrals; i++) {
        Pb__Deferral range = *stored->deferrals[i];
        range.to = MIN(range.to, stored->settled);
        if (range.from >= 0 && range.from < range.to)
            add_range(partition, range, 0);
    }
}

void deferrals_drop(Partition *partition)
{
    g_ptr_array_unref(partition->deferrals->list);
    g_clear_pointer(&partition->deferrals, g_free);
}

void deferrals_add(Target *target, Partition *partition, Pb__Deferral__Kind kind,
                   const char *mapping, const char *node, int64_t offset)
{
    Pb__Deferral range = {.kind = kind,
                          .mapping = (char *)mapping,
                          .node = (char *)node,
                          .from = offset,
                          .to = offset + 1};
    add_range(partition, range, target->time.now + LEAST_AGE);
}

static void end_reread(G_GNUC_UNUSED Target *target, const Reread *reread)
{
    Deferrals *deferrals = reread->work.partition->deferrals;
    for (size_t i = deferrals->list->len; i-- > 0;)
        if (((Deferral *)deferrals->list->pdata[i])->reread == reread)
            g_ptr_array_remove_index(deferrals->list, i);
    deferrals->version++;
}

/* A large set that keeps changing is then read once at a time. */
static bool awaits_its_turn(const GPtrArray *list, const Pb__Deferral *range)
{
    for (size_t i = 0; range->kind == PB__DEFERRAL__KIND__SETS && i < list->len; i++) {
        const Deferral *other = list->pdata[i];
        if (other->reread != NULL && other->range.kind == range->kind &&
            g_str_equal(other->range.mapping, range->mapping))
            return true;
    }
    return false;
}

void deferrals_tend(Target *target, Partition *partition,
                    bool (*is_ready)(Target *, const Pb__Deferral *))
{
    const GPtrArray *list = partition->deferrals->list;
    for (size_t i = 0; i < list->len; i++) {
        Deferral *deferral = list->pdata[i];
        const Pb__Deferral *range = &deferral->range;
        if (deferral->reread != NULL || !is_due(target, deferral->due_at) ||
            awaits_its_turn(list, range) || !is_ready(target, range))
            continue;
        deferral->reread = rereads_add(target, partition, NULL,
                                       (RereadPlan){.kind = REREAD_DEFERRED,
                                                    .from = range->from,
                                                    .to = range->to,
                                                    .scope.label = range->node,
                                                    .mapping = range->mapping,
                                                    .deferred = range->kind,
                                                    .on_end = end_reread});
    }
}

int64_t deferrals_lowest(const Partition *partition)
{
    const GPtrArray *list = partition->deferrals->list;
    int64_t lowest = NEVER;
    for (size_t i = 0; i < list->len; i++)
        lowest = MIN(lowest, ((const Deferral *)list->pdata[i])->range.from);
    return lowest;
}

int64_t deferrals_version(const Partition *partition)
{
    return partition->deferrals->version;
}

void deferrals_save(const Partition *partition, GString *progress)
{
    const GPtrArray *list = partition->deferrals->list;
    for (size_t i = 0; i < list->len; i++) {
        Pb__Progress piece = PB__PROGRESS__INIT;
        piece.deferrals = &(Pb__Deferral *){&((Deferral *)list->pdata[i])->range};
        piece.n_deferrals = 1;
        message_append(progress, &piece.base);
    }
}
