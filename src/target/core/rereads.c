#include "rereads.h"

#include "actions.h"

/* A seek is costly, so a reread keeps the cursor for this long, also while its node is busy. */
#define TURN (500 * MILLISECOND)

typedef struct Rereads {
    GQueue unread;
    Reread *current;
    int64_t turn_ends_at; /* NEVER until its first record has come, however long the seek takes */
} Rereads;

void rereads_start(Target *target)
{
    target->rereads = g_new0(Rereads, 1);
}

void rereads_free(Target *target)
{
    g_assert(target->rereads->unread.length == 0);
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
