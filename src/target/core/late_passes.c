#include "late_passes.h"

#include "rereads.h"

/* A stretch takes in the records of this share of its delay, and so is that much late at most. */
#define STRETCHES_PER_DELAY 16

/* The records from `from` up to `to`, which every server showed at `visible_at`. */
typedef struct {
    int64_t after; /* no record from here up to `from` deletes anything */
    int64_t from;
    int64_t to;
    int64_t first_visible_at;
    int64_t visible_at;
} LateStretch;

typedef struct LatePasses {
    GQueue opened; /* of LateStretch: what the gate has let through; only their ends count */
    int64_t open;
    int64_t deleting_end;        /* after the last settled record that deletes something */
    GQueue waiting[MOST_DELAYS]; /* of LateStretch, by the delay that they wait for */
    LateStretch *current;        /* is being read; or NULL */
    size_t next_pass;            /* of that one */
    int64_t lowest;              /* of all that wait or are being read; or NEVER */
} LatePasses;

static const Delays *delays(const Target *target)
{
    return &target->config->delays;
}

/* The first late pass that a pass which starts then does not count as; perhaps one past the last.
 */
static size_t next_pass(const Target *target, int64_t visible_at, int64_t began_at)
{
    size_t pass = 1;
    while (pass < delays(target)->count && visible_at + delays(target)->items[pass] <= began_at)
        pass++;
    return pass;
}

static void join(LateStretch *stretch, const LateStretch *next)
{
    stretch->to = next->to;
    stretch->visible_at = MAX(stretch->visible_at, next->visible_at);
}

static void enqueue(const Target *target, LatePasses *late, size_t pass, LateStretch stretch)
{
    if (pass == delays(target)->count)
        return;
    late->lowest = MIN(late->lowest, stretch.from);
    LateStretch *last = g_queue_peek_tail(&late->waiting[pass]);
    int64_t width = delays(target)->items[pass] / STRETCHES_PER_DELAY;
    stretch.first_visible_at = stretch.visible_at;
    if (last != NULL && last->to == stretch.after &&
        stretch.visible_at - last->first_visible_at <= width)
        join(last, &stretch);
    else
        g_queue_push_tail(&late->waiting[pass], g_memdup2(&stretch, sizeof stretch));
}

/* When they became visible is not stored, so their delays start anew. */
void late_passes_take_up(Target *target, Partition *partition, const Pb__Progress *stored)
{
    partition->late = g_new(LatePasses, 1);
    *partition->late = (LatePasses){.open = stored->settled, .lowest = NEVER};
    int64_t from = MAX(progress_late(stored), 0);
    if (from < stored->settled)
        late_passes_add_range(target, partition, from, stored->settled);
}

void late_passes_drop(Partition *partition)
{
    LatePasses *late = g_steal_pointer(&partition->late);
    g_queue_clear_full(&late->opened, g_free);
    for (size_t pass = 0; pass < MOST_DELAYS; pass++)
        g_queue_clear_full(&late->waiting[pass], g_free);
    g_free(late->current);
    g_free(late);
}

/* ---- What comes in ---- */

void late_passes_follow_gate(Target *target, Partition *partition, int64_t visible_at)
{
    LatePasses *late = partition->late;
    int64_t open = settle_gate_open(partition->gate);
    if (delays(target)->count == 1 || open <= late->open)
        return;
    LateStretch stretch = {.to = late->open = open, visible_at, visible_at};
    LateStretch *last = g_queue_peek_tail(&late->opened);
    if (last != NULL &&
        visible_at - last->first_visible_at <= delays(target)->items[1] / STRETCHES_PER_DELAY)
        join(last, &stretch);
    else
        g_queue_push_tail(&late->opened, g_memdup2(&stretch, sizeof stretch));
    /* Those that need no late pass any more are all alike, however long the backlog is. */
    for (const LateStretch *second;
         (second = g_queue_peek_nth(&late->opened, 1)) != NULL &&
         next_pass(target, second->visible_at, target->time.now) == delays(target)->count;)
        g_free(g_queue_pop_head(&late->opened));
}

void late_passes_add_record(Target *target, Partition *partition, int64_t offset, int64_t began_at)
{
    LatePasses *late = partition->late;
    if (delays(target)->count == 1)
        return;
    g_assert(offset < late->open);
    while (((LateStretch *)g_queue_peek_head(&late->opened))->to <= offset)
        g_free(g_queue_pop_head(&late->opened));
    int64_t visible_at = ((LateStretch *)g_queue_peek_head(&late->opened))->visible_at;
    enqueue(target, late, next_pass(target, visible_at, began_at),
            (LateStretch){late->deleting_end, offset, offset + 1, .visible_at = visible_at});
    late->deleting_end = offset + 1;
}

void late_passes_add_range(Target *target, Partition *partition, int64_t from, int64_t to)
{
    int64_t visible_at = target->time.now - target->config->settle;
    enqueue(target, partition->late, 1, (LateStretch){from, from, to, .visible_at = visible_at});
}

/* ---- The passes ---- */

static void end_pass(Target *target, const Reread *reread)
{
    Partition *partition = reread->work.partition;
    LatePasses *late = partition->late;
    g_autofree LateStretch *stretch = g_steal_pointer(&late->current);
    late->lowest = NEVER;
    for (size_t pass = 1; pass < MOST_DELAYS; pass++)
        for (const GList *link = late->waiting[pass].head; link != NULL; link = link->next)
            late->lowest = MIN(late->lowest, ((LateStretch *)link->data)->from);
    enqueue(target, late, late->next_pass, *stretch);
    partition->repayments_ended++;
}

/* The first of those that wait for the pass, if it is due. */
static LateStretch *find_due(Target *target, LatePasses *late, size_t pass)
{
    LateStretch *first = g_queue_peek_head(&late->waiting[pass]);
    return first != NULL && is_due(target, first->visible_at + delays(target)->items[pass]) ? first
                                                                                            : NULL;
}

static void begin_pass(Target *target, Partition *partition, size_t pass)
{
    LatePasses *late = partition->late;
    LateStretch *stretch = late->current = g_queue_pop_head(&late->waiting[pass]);
    for (LateStretch *next;
         (next = find_due(target, late, pass)) != NULL && next->after == stretch->to;) {
        join(stretch, next);
        g_free(g_queue_pop_head(&late->waiting[pass]));
    }
    late->next_pass = next_pass(target, stretch->visible_at, target->time.now);
    partition->repayments_begun++;
    rereads_add(
        target, partition, NULL,
        (RereadPlan){
            .kind = REREAD_LATE, .from = stretch->from, .to = stretch->to, .on_end = end_pass});
}

/* The last delay goes first, since the earlier ones keep adding to it. */
void late_passes_tend(Target *target, Partition *partition)
{
    LatePasses *late = partition->late;
    for (size_t pass = delays(target)->count - 1; pass > 0; pass--)
        if (late->current == NULL && partition->is_saved && find_due(target, late, pass) != NULL)
            begin_pass(target, partition, pass);
}

int64_t late_passes_done(const Partition *partition)
{
    return MIN(partition->late->lowest, partition_settled(partition));
}
