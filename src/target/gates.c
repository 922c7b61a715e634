#include "gates.h"

#include "cachetail/base/clock.h"

/* Neighbouring records that wait together. */
typedef struct {
    int64_t end;
    Position *position; /* or NULL */
    bool barrier;
    int64_t first_at;
    int64_t last_at; /* while it waits, when it was read; afterwards, when it was seen */
} Gate;

/* Gates wait to be seen, then for the delay, and then are open. */
typedef struct {
    GQueue waiting;
    GQueue seen;
    int64_t open;
} Line;

typedef struct {
    int64_t from;
    int64_t to;
    int64_t surveyed;
    GQueue read_times; /* gates without positions, for what is not yet surveyed */
    Line line;
} Replica;

struct Gates {
    GatesSetup setup;
    Line line;
    int64_t seen_end;
    int64_t history_start;
    bool source_behind;
    int64_t source_caught_up_at;
    Replica *replicas;
};

static void gate_free(void *data)
{
    Gate *gate = data;
    position_free(gate->position);
    g_free(gate);
}

static void line_clear(Line *line)
{
    g_queue_clear_full(&line->waiting, gate_free);
    g_queue_clear_full(&line->seen, gate_free);
}

/* The longer the queue, the more a gate takes in: a day of records makes 3,000 gates. */
static bool join(Gate *last, size_t queued, Position **position, int64_t at)
{
    int64_t window = 2 * MILLISECOND + 10 * (int64_t)queued * (int64_t)queued;
    if (last == NULL || last->barrier || at - last->first_at >= window)
        return false;
    if (last->position == NULL)
        last->position = g_steal_pointer(position);
    return *position == NULL || position_merge(last->position, *position);
}

static Gate *push(GQueue *queue, int64_t end, Position *position, int64_t at)
{
    Gate *gate = g_new(Gate, 1);
    *gate = (Gate){.end = end, .position = position, .first_at = at, .last_at = at};
    g_queue_push_tail(queue, gate);
    return gate;
}

static void enqueue(Gates *gates, GQueue *queue, int64_t end, Position *position, int64_t at)
{
    if (end <= gates->history_start)
        g_clear_pointer(&position, position_free);
    Gate *last = g_queue_peek_tail(queue);
    if (!join(last, queue->length, &position, at)) {
        push(queue, end, position, at);
        return;
    }
    position_free(position);
    last->end = end;
    last->last_at = at;
}

/* Starts the delay of the first gate that waits. Gates share one if that adds under 3% to it. */
static void start_delay(const Gates *gates, Line *line, int64_t now)
{
    Gate *gate = g_queue_pop_head(&line->waiting);
    Gate *last = g_queue_peek_tail(&line->seen);
    if (gate->barrier) {
        *(last != NULL ? &last->end : &line->open) = gate->end;
    } else if (last != NULL && now - last->first_at <= gates->setup.settle / 32) {
        last->end = gate->end;
        last->last_at = now;
    } else {
        push(&line->seen, gate->end, NULL, now);
    }
    gate_free(gate);
}

static int64_t open_ripe(const Gates *gates, Line *line, int64_t now)
{
    for (Gate *gate; (gate = g_queue_peek_head(&line->seen)) != NULL;) {
        if (now < gate->last_at + gates->setup.settle)
            return gate->last_at + gates->setup.settle;
        line->open = gate->end;
        gate_free(g_queue_pop_head(&line->seen));
    }
    return NEVER;
}

Gates *gates_new(const GatesSetup *setup, int64_t start)
{
    Gates *gates = g_new(Gates, 1);
    *gates = (Gates){.setup = *setup, .line.open = start, .seen_end = start};
    gates->replicas = g_new0(Replica, setup->replicas);
    return gates;
}

static void forgive(Replica *replica)
{
    line_clear(&replica->line);
    g_queue_clear_full(&replica->read_times, gate_free);
    *replica = (Replica){0};
}

void gates_free(Gates *gates)
{
    if (gates == NULL)
        return;
    for (size_t i = 0; i < gates->setup.replicas; i++)
        forgive(&gates->replicas[i]);
    line_clear(&gates->line);
    g_free(gates->replicas);
    g_free(gates);
}

void gates_add(Gates *gates, int64_t end, Position *position, int64_t now)
{
    enqueue(gates, &gates->line.waiting, end, position, now);
}

void gates_add_barrier(Gates *gates, int64_t end, int64_t now)
{
    push(&gates->line.waiting, end, NULL, now)->barrier = true;
}

static void forget_positions(Line *line, int64_t offset)
{
    for (GList *link = line->waiting.head; link != NULL; link = link->next) {
        Gate *gate = link->data;
        if (gate->end <= offset)
            g_clear_pointer(&gate->position, position_free);
    }
}

void gates_forget_history(Gates *gates, int64_t offset)
{
    gates->history_start = MAX(gates->history_start, offset);
    forget_positions(&gates->line, offset);
    for (size_t i = 0; i < gates->setup.replicas; i++)
        forget_positions(&gates->replicas[i].line, offset);
}

int64_t gates_history_start(const Gates *gates)
{
    return gates->history_start;
}

void gates_owe(Gates *gates, size_t replica, int64_t from, int64_t to, int64_t now)
{
    Replica *debtor = &gates->replicas[replica];
    if (debtor->from == debtor->to)
        debtor->from = debtor->surveyed = debtor->line.open = from;
    gates->setup.left_out[replica] = true;
    debtor->to = MAX(debtor->to, to);
    enqueue(gates, &debtor->read_times, debtor->to, NULL, now);
}

static bool shows(const Gates *gates, size_t server, const Gate *gate)
{
    return gates->setup.shows(gates->setup.data, server, gate->position, gate->last_at);
}

/* Showing old records proves nothing, since a delayed replica does that all the time. */
static bool replica_shows(Gates *gates, size_t replica, const Gate *gate, int64_t now)
{
    if (!shows(gates, replica + 1, gate))
        return false;
    if (now - gate->last_at <= gates->setup.replica_timeout / 2)
        gates->setup.left_out[replica] = false;
    return true;
}

/* If not, *deadline is when to stop waiting for the replicas. Every server is asked each time, so
 * that they all look at once. */
static bool is_visible(Gates *gates, const Gate *gate, int64_t now, int64_t *deadline)
{
    bool on_source = shows(gates, 0, gate);
    if (on_source && gates->source_behind)
        gates->source_caught_up_at = now;
    gates->source_behind = !on_source;

    /* A replica is not to blame for the time that the source took. */
    int64_t limit = MAX(gate->last_at, gates->source_caught_up_at) + gates->setup.replica_timeout;
    bool awaited = false;
    for (size_t i = 0; i < gates->setup.replicas; i++)
        awaited |= !replica_shows(gates, i, gate, now) && !gates->setup.left_out[i];
    if (!on_source)
        return false;
    if (awaited && now < limit) {
        *deadline = limit;
        return false;
    }
    for (size_t i = 0; i < gates->setup.replicas; i++)
        if (!shows(gates, i + 1, gate))
            gates_owe(gates, i, gates->seen_end, gate->end, gate->last_at);
    return true;
}

static int64_t advance_debt(Gates *gates, size_t replica, int64_t now)
{
    Line *line = &gates->replicas[replica].line;
    for (Gate *gate; (gate = g_queue_peek_head(&line->waiting)) != NULL;) {
        if (gate->position != NULL && !replica_shows(gates, replica, gate, now))
            break;
        start_delay(gates, line, now);
    }
    return open_ripe(gates, line, now);
}

int64_t gates_advance(Gates *gates, int64_t now)
{
    int64_t deadline = NEVER;
    for (Gate *gate; (gate = g_queue_peek_head(&gates->line.waiting)) != NULL;) {
        if (gate->position != NULL && !is_visible(gates, gate, now, &deadline))
            break;
        gates->seen_end = gate->end;
        start_delay(gates, &gates->line, now);
    }
    int64_t ripe = open_ripe(gates, &gates->line, now);
    deadline = MIN(deadline, ripe);
    for (size_t i = 0; i < gates->setup.replicas; i++) {
        ripe = advance_debt(gates, i, now);
        deadline = MIN(deadline, ripe);
    }
    return deadline;
}

int64_t gates_open(const Gates *gates)
{
    return gates->line.open;
}

Debt gates_debt(const Gates *gates, size_t replica)
{
    const Replica *debtor = &gates->replicas[replica];
    return (Debt){.from = debtor->from,
                  .to = debtor->to,
                  .payable = debtor->line.open,
                  .surveyed = debtor->surveyed,
                  .wants_survey =
                      debtor->surveyed < debtor->to && debtor->line.waiting.length == 0};
}

void gates_survey(Gates *gates, size_t replica, int64_t end, Position *position)
{
    Replica *debtor = &gates->replicas[replica];
    g_assert(end > debtor->surveyed && end <= debtor->to);
    Gate *read = NULL;
    while ((read = g_queue_peek_head(&debtor->read_times))->end < end)
        gate_free(g_queue_pop_head(&debtor->read_times));
    enqueue(gates, &debtor->line.waiting, end, position, read->last_at);
    debtor->surveyed = end;
}

void gates_repaid(Gates *gates, size_t replica, int64_t offset)
{
    Replica *debtor = &gates->replicas[replica];
    debtor->from = offset;
    if (debtor->from >= debtor->to)
        forgive(debtor);
}
