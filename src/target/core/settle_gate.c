#include "settle_gate.h"

#include "cachetail/base/clock.h"

/* Neighbouring records that wait together. */
typedef struct {
    int64_t end;
    Position *position; /* or NULL */
    bool barrier;
    int64_t logged_at;
    int64_t first_at;
    int64_t last_at; /* while it waits, when it was read; afterwards, when it was seen */
} RecordGroup;

/* Groups wait to be seen, then for the delay, and then are open. */
typedef struct {
    GQueue waiting;
    GQueue seen;
    int64_t open;
    int64_t visible_at; /* of all that is open */
} GroupLine;

typedef struct {
    int64_t from;
    int64_t to;
    int64_t unread;
    GQueue read_times; /* groups without positions, for what is not yet read again */
    GroupLine line;
} LeftOutRecords;

struct SettleGate {
    SettleGateSetup setup;
    GroupLine line;
    int64_t seen_end;
    int64_t history_start;
    bool source_behind;
    int64_t source_caught_up_at;
    LeftOutRecords *replicas;
};

static void group_free(void *data)
{
    RecordGroup *group = data;
    position_free(group->position);
    g_free(group);
}

static void line_clear(GroupLine *line)
{
    g_queue_clear_full(&line->waiting, group_free);
    g_queue_clear_full(&line->seen, group_free);
}

/* The longer the queue, the more a group takes in: a day of records makes 3,000 groups. */
static bool join(RecordGroup *last, size_t queued, Position **position, int64_t at)
{
    int64_t window = 2 * MILLISECOND + 10 * (int64_t)queued * (int64_t)queued;
    if (last == NULL || last->barrier || at - last->first_at >= window)
        return false;
    if (last->position == NULL)
        last->position = g_steal_pointer(position);
    return *position == NULL || position_merge(last->position, *position);
}

static RecordGroup *push(GQueue *queue, int64_t end, Position *position, int64_t at)
{
    RecordGroup *group = g_new(RecordGroup, 1);
    *group = (RecordGroup){
        .end = end, .position = position, .logged_at = at, .first_at = at, .last_at = at};
    g_queue_push_tail(queue, group);
    return group;
}

/* A group stands for all the records since the group before it. So those of a lost history need
 * none: they wait with the record that follows them. */
static void enqueue(SettleGate *gate, GQueue *queue, int64_t end, Position *position,
                    int64_t logged_at, int64_t at)
{
    if (end <= gate->history_start) {
        position_free(position);
        return;
    }
    RecordGroup *last = g_queue_peek_tail(queue);
    if (!join(last, queue->length, &position, at)) {
        push(queue, end, position, at)->logged_at = logged_at;
        return;
    }
    position_free(position);
    last->end = end;
    last->logged_at = MAX(last->logged_at, logged_at);
    last->last_at = at;
}

/* Starts the delay of the first group that waits. Groups share one if that adds under 3% to it. */
static void start_delay(const SettleGate *gate, GroupLine *line, int64_t since)
{
    RecordGroup *group = g_queue_pop_head(&line->waiting);
    RecordGroup *last = g_queue_peek_tail(&line->seen);
    if (group->barrier) {
        int64_t *end = last != NULL ? &last->end : &line->open;
        *end = group->end;
    } else if (last != NULL && since - last->first_at <= gate->setup.settle / 32) {
        last->end = group->end;
        last->last_at = MAX(last->last_at, since);
    } else {
        push(&line->seen, group->end, NULL, since);
    }
    group_free(group);
}

static int64_t open_ripe(const SettleGate *gate, GroupLine *line, int64_t now)
{
    for (RecordGroup *group; (group = g_queue_peek_head(&line->seen)) != NULL;) {
        if (now < group->last_at + gate->setup.settle)
            return group->last_at + gate->setup.settle;
        line->open = group->end;
        line->visible_at = MAX(line->visible_at, group->last_at);
        group_free(g_queue_pop_head(&line->seen));
    }
    return NEVER;
}

SettleGate *settle_gate_new(const SettleGateSetup *setup, int64_t start)
{
    SettleGate *gate = g_new(SettleGate, 1);
    *gate = (SettleGate){.setup = *setup, .line.open = start, .seen_end = start};
    gate->replicas = g_new0(LeftOutRecords, setup->replicas);
    return gate;
}

static void clear_left_out(LeftOutRecords *replica)
{
    line_clear(&replica->line);
    g_queue_clear_full(&replica->read_times, group_free);
    *replica = (LeftOutRecords){0};
}

void settle_gate_free(SettleGate *gate)
{
    if (gate == NULL)
        return;
    for (size_t i = 0; i < gate->setup.replicas; i++)
        clear_left_out(&gate->replicas[i]);
    line_clear(&gate->line);
    g_free(gate->replicas);
    g_free(gate);
}

void settle_gate_add(SettleGate *gate, int64_t end, Position *position, int64_t logged_at,
                     int64_t now)
{
    enqueue(gate, &gate->line.waiting, end, position, logged_at, now);
}

void settle_gate_add_barrier(SettleGate *gate, int64_t end, int64_t now)
{
    if (end > gate->history_start)
        push(&gate->line.waiting, end, NULL, now)->barrier = true;
}

static void forget_groups(GroupLine *line, int64_t offset)
{
    for (RecordGroup *group;
         (group = g_queue_peek_head(&line->waiting)) != NULL && group->end <= offset;)
        group_free(g_queue_pop_head(&line->waiting));
}

void settle_gate_forget_history(SettleGate *gate, int64_t offset, int64_t now)
{
    gate->history_start = MAX(gate->history_start, offset);
    forget_groups(&gate->line, offset);
    for (size_t i = 0; i < gate->setup.replicas; i++) {
        LeftOutRecords *behind = &gate->replicas[i];
        forget_groups(&behind->line, offset);
        if (behind->from < behind->to && behind->to <= offset) {
            behind->to = offset + 1;
            enqueue(gate, &behind->read_times, behind->to, NULL, now, now);
        }
    }
}

int64_t settle_gate_history_start(const SettleGate *gate)
{
    return gate->history_start;
}

void settle_gate_leave_out(SettleGate *gate, size_t replica, int64_t from, int64_t to, int64_t now)
{
    LeftOutRecords *behind = &gate->replicas[replica];
    if (behind->from == behind->to)
        behind->from = behind->unread = behind->line.open = from;
    gate->setup.left_out[replica] = true;
    behind->to = MAX(behind->to, to);
    enqueue(gate, &behind->read_times, behind->to, NULL, now, now);
}

static int64_t shown_since(const SettleGate *gate, size_t server, const RecordGroup *group)
{
    return gate->setup.shown_since(gate->setup.data, server, group->position, group->logged_at,
                                   group->last_at);
}

/* Showing old records proves nothing, since a delayed replica does that all the time. */
static bool replica_shows(SettleGate *gate, size_t replica, const RecordGroup *group, int64_t now)
{
    if (shown_since(gate, replica + 1, group) == NEVER)
        return false;
    if (now - group->last_at <= gate->setup.replica_timeout / 2)
        gate->setup.left_out[replica] = false;
    return true;
}

/* If NEVER, *deadline is when to stop waiting for the replicas. Every server is asked each time, so
 * that they all look at once. */
static int64_t visible_since(SettleGate *gate, const RecordGroup *group, int64_t now,
                             int64_t *deadline)
{
    int64_t since = shown_since(gate, 0, group);
    bool on_source = since != NEVER;
    if (on_source && gate->source_behind)
        gate->source_caught_up_at = now;
    gate->source_behind = !on_source;

    /* A replica is not to blame for the time that the source took. */
    int64_t limit = MAX(group->last_at, gate->source_caught_up_at) + gate->setup.replica_timeout;
    bool awaited = false;
    for (size_t i = 0; i < gate->setup.replicas; i++)
        awaited |= !replica_shows(gate, i, group, now) && !gate->setup.left_out[i];
    if (!on_source)
        return NEVER;
    if (awaited && now < limit) {
        *deadline = limit;
        return NEVER;
    }
    for (size_t i = 0; i < gate->setup.replicas; i++) {
        int64_t on_replica = shown_since(gate, i + 1, group);
        if (on_replica == NEVER)
            settle_gate_leave_out(gate, i, gate->seen_end, group->end, group->last_at);
        since = MAX(since, MIN(on_replica, now));
    }
    return since;
}

static int64_t advance_left_out(SettleGate *gate, size_t replica, int64_t now)
{
    GroupLine *line = &gate->replicas[replica].line;
    for (RecordGroup *group; (group = g_queue_peek_head(&line->waiting)) != NULL;) {
        if (group->position != NULL && !replica_shows(gate, replica, group, now))
            break;
        start_delay(gate, line, now);
    }
    return open_ripe(gate, line, now);
}

int64_t settle_gate_advance(SettleGate *gate, int64_t now)
{
    int64_t deadline = NEVER;
    for (RecordGroup *group; (group = g_queue_peek_head(&gate->line.waiting)) != NULL;) {
        int64_t since = group->position != NULL ? visible_since(gate, group, now, &deadline) : now;
        if (since == NEVER)
            break;
        gate->seen_end = group->end;
        start_delay(gate, &gate->line, since);
    }
    int64_t ripe = open_ripe(gate, &gate->line, now);
    deadline = MIN(deadline, ripe);
    for (size_t i = 0; i < gate->setup.replicas; i++) {
        ripe = advance_left_out(gate, i, now);
        deadline = MIN(deadline, ripe);
    }
    return deadline;
}

int64_t settle_gate_open(const SettleGate *gate)
{
    return gate->line.open;
}

int64_t settle_gate_visible_at(const SettleGate *gate)
{
    return gate->line.visible_at;
}

ReplicaLag settle_gate_lag(const SettleGate *gate, size_t replica)
{
    const LeftOutRecords *behind = &gate->replicas[replica];
    return (ReplicaLag){.from = behind->from,
                        .to = behind->to,
                        .ripe = behind->line.open,
                        .unread = behind->unread,
                        .wants_unread =
                            behind->unread < behind->to && behind->line.waiting.length == 0};
}

void settle_gate_add_reread(SettleGate *gate, size_t replica, int64_t end, Position *position)
{
    LeftOutRecords *behind = &gate->replicas[replica];
    g_assert(end > behind->unread && end <= behind->to);
    RecordGroup *read = NULL;
    while ((read = g_queue_peek_head(&behind->read_times))->end < end)
        group_free(g_queue_pop_head(&behind->read_times));
    enqueue(gate, &behind->line.waiting, end, position, read->last_at, read->last_at);
    behind->unread = end;
}

void settle_gate_caught_up(SettleGate *gate, size_t replica, int64_t offset)
{
    LeftOutRecords *behind = &gate->replicas[replica];
    behind->from = offset;
    if (behind->from >= behind->to)
        clear_left_out(behind);
}
