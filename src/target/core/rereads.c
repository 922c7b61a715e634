#include "rereads.h"

#include "actions.h"
#include "cachetail/base/key_set.h"

/* A seek is costly, so a reread keeps the cursor for this long, also while its node is busy. */
#define TURN (500 * MILLISECOND)
/* What is remembered of the keys that a reread has met. Hot keys come again long before that. */
#define MOST_MET_KEYS 16384
#define MOST_MET_BYTES (1 << 20)

typedef struct Rereads {
    GQueue unread;
    Reread *current;
    KeySet met;
    int64_t turn_ends_at; /* NEVER until its first record has come, however long the seek takes */
} Rereads;

void rereads_start(Target *target)
{
    target->rereads = g_new0(Rereads, 1);
}

void rereads_free(Target *target)
{
    g_assert(target->rereads->unread.length == 0);
    key_set_clear(&target->rereads->met);
    g_free(target->rereads);
}

static void finish(Target *target, Work *work)
{
    Reread *reread = (Reread *)work;
    if (!partition_is_dropped(work->partition) && reread->plan.on_end != NULL)
        reread->plan.on_end(target, reread);
    work->partition->has_changed = true;
    g_free(reread->plan.scope.label);
    g_free(reread->plan.mapping);
}

Reread *rereads_add(Target *target, Partition *partition, Work *parent, RereadPlan plan)
{
    g_assert(partition->state == PARTITION_RUNNING && plan.from < plan.to);
    plan.scope.label = g_strdup(plan.scope.label);
    plan.mapping = g_strdup(plan.mapping);
    Reread *reread = g_new(Reread, 1);
    *reread = (Reread){.plan = plan, .next = plan.from};
    work_begin(&reread->work, partition, parent, finish);
    g_queue_push_tail(&target->rereads->unread, reread);
    return reread;
}

static void move_cursor(Target *target, Reread *reread)
{
    Rereads *rereads = target->rereads;
    if (rereads->current != NULL)
        actions_add(target, (TargetAction){.kind = TARGET_UNSEEK,
                                           .cursor = PASS_REREAD,
                                           .partition = rereads->current->work.partition->number});
    if (reread != NULL)
        actions_add(target, (TargetAction){.kind = TARGET_SEEK,
                                           .cursor = PASS_REREAD,
                                           .partition = reread->work.partition->number,
                                           .offset = reread->next});
    rereads->current = reread;
    key_set_reset(&rereads->met);
    rereads->turn_ends_at = NEVER;
}

static void begin_turn(Target *target)
{
    Rereads *rereads = target->rereads;
    rereads->turn_ends_at = MIN(rereads->turn_ends_at, target->time.now + TURN);
}

void rereads_choose(Target *target, bool (*has_room)(const Target *, const Reread *))
{
    Rereads *rereads = target->rereads;
    if (rereads->current != NULL) {
        if (!has_room(target, rereads->current))
            begin_turn(target);
        if (rereads->unread.length == 1 || !is_due(target, rereads->turn_ends_at))
            return;
        g_queue_remove(&rereads->unread, rereads->current);
        g_queue_push_tail(&rereads->unread, rereads->current);
    }
    for (GList *link = rereads->unread.head; link != NULL; link = link->next) {
        if (!has_room(target, link->data))
            continue;
        if (link->data != rereads->current)
            move_cursor(target, link->data);
        return;
    }
}

Reread *rereads_current(const Target *target)
{
    return target->rereads->current;
}

void rereads_drop_repeats(Target *target, const Pb__Record *record, KeyMask *keys)
{
    KeySet *met = &target->rereads->met;
    if (met->count > MOST_MET_KEYS || key_set_text_size(met) > MOST_MET_BYTES)
        key_set_reset(met);
    RecordKeys each = {.record = record};
    for (size_t place = 0; record_next_key(&each); place++) {
        if (!key_mask_has(keys, place))
            continue;
        size_t count = met->count;
        key_set_add_member(met, &(KeyMember){each.key, each.field, each.field.data != NULL});
        if (met->count == count)
            key_mask_remove(keys, place);
    }
}

static void stop_reading(Target *target, Reread *reread)
{
    if (target->rereads->current == reread)
        move_cursor(target, NULL);
    g_queue_remove(&target->rereads->unread, reread);
    work_end_part(target, &reread->work);
}

void rereads_move(Target *target, int64_t next)
{
    Reread *reread = target->rereads->current;
    g_assert(next > reread->next);
    reread->next = next;
    begin_turn(target);
    if (next >= reread->plan.to)
        stop_reading(target, reread);
}

int64_t rereads_lowest(const Target *target, const Partition *partition)
{
    int64_t lowest = NEVER;
    for (const GList *link = target->rereads->unread.head; link != NULL; link = link->next) {
        const Reread *reread = link->data;
        if (reread->work.partition == partition)
            lowest = MIN(lowest, reread->next);
    }
    return lowest;
}

void rereads_abandon(Target *target, const Partition *partition)
{
    for (GList *link = target->rereads->unread.head, *next; link != NULL; link = next) {
        next = link->next;
        if (((Reread *)link->data)->work.partition == partition)
            stop_reading(target, link->data);
    }
}
