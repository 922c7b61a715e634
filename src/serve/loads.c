/* One load for each key, however many ask; a cap on all of them; a breaker for each mapping. Keys
 * wait here until a porter is idle, so batches grow with the load. */
#include "cachetail/base/log.h"
#include "porter.h"

#define FAILURES_TO_BREAK 3
#define BREAK_FOR SECOND

static const char failed[] = "ERR the key could not be loaded from MySQL; see the log";
static const char broken[] = "ERR loads from MySQL are failing, and are paused; try again";
static const char crowded[] = "ERR too many keys wait to be loaded from MySQL; try again";

typedef struct {
    Bytes key;
    GList link;
    int64_t began;
    bool sent;
    /* Only those who asked before the load began get its result. It may be older than a change that
     * the others have already seen, so they look in Redis again. */
    AskQueue early;
    AskQueue late;
    uint8_t bytes[];
} Flight;

typedef struct {
    GQueue waiting[2]; /* by whether they are shared */
    unsigned away;     /* porters */
    unsigned failures; /* in a row */
    int64_t paused_until;
} Gate;

typedef struct {
    Porter *porter;
    GQueue flights; /* in the order of its job's items */
} Seat;

struct Loads {
    Serve *serve;
    GHashTable *flights;
    Gate *gates; /* one for each owner */
    size_t turn;
    size_t waiting;
    Seat *seats;
    size_t seat_count;
};

Loads *loads_new(Serve *serve)
{
    Loads *loads = g_new(Loads, 1);
    size_t seats = serve->config->serve.max_loads;
    *loads = (Loads){.serve = serve,
                     .flights = key_table_new(NULL),
                     .gates = g_new0(Gate, owners_count(serve->owners)),
                     .seats = g_new0(Seat, seats),
                     .seat_count = seats};
    for (size_t i = 0; i < seats; i++)
        loads->seats[i].porter = porter_new(serve, i);
    return loads;
}

static void free_flight(void *data, void *unused G_GNUC_UNUSED, void *nothing G_GNUC_UNUSED)
{
    Flight *flight = data;
    ask_free_all(&flight->early);
    ask_free_all(&flight->late);
    g_free(flight);
}

void loads_free(Loads *loads)
{
    for (size_t i = 0; i < loads->seat_count; i++)
        porter_free(loads->seats[i].porter);
    g_hash_table_foreach(loads->flights, free_flight, NULL);
    g_hash_table_unref(loads->flights);
    g_free(loads->seats);
    g_free(loads->gates);
    g_free(loads);
}

/* After a pause, one batch at a time tries whether MySQL is back. */
static bool is_broken(const Loads *loads, const Gate *gate)
{
    return gate->failures >= FAILURES_TO_BREAK &&
           (loads->serve->now < gate->paused_until || gate->away > 0);
}

/* The key's flight, or NULL and why not. */
static Flight *board(Loads *loads, Owner *owner, Bytes key, bool shared, const char **refusal)
{
    Gate *gate = &loads->gates[owner->index];
    Flight *flight = g_hash_table_lookup(loads->flights, &key);
    *refusal = is_broken(loads, gate) ? broken : crowded;
    if (*refusal == broken)
        return NULL;
    if (flight != NULL || loads->waiting >= loads->serve->config->serve.max_waiting)
        return flight;
    flight = g_malloc(sizeof *flight + key.len);
    *flight = (Flight){
        .key = bytes_of(flight->bytes, key.len), .link.data = flight, .began = loads->serve->now};
    memcpy(flight->bytes, key.data, key.len);
    g_hash_table_add(loads->flights, flight);
    g_queue_push_tail_link(&gate->waiting[shared], &flight->link);
    loads->waiting++;
    return flight;
}

void loads_request(Loads *loads, Ask *ask, bool shared)
{
    const char *refusal = NULL;
    Flight *flight = board(loads, ask->owner, ask_key(ask), shared, &refusal);
    if (flight == NULL)
        lookup_refuse(loads->serve, ask, refusal);
    else
        ask_queue_push(flight->sent ? &flight->late : &flight->early, ask);
}

void loads_renew(Loads *loads, Owner *owner, Bytes key)
{
    const char *refusal = NULL;
    board(loads, owner, key, true, &refusal);
}

/* `answer` is NULL if the key is to be looked for again. */
static void land(Loads *loads, Flight *flight, const Answer *answer, const char *refusal)
{
    Serve *serve = loads->serve;
    g_hash_table_remove(loads->flights, flight);
    for (Ask *ask; (ask = ask_queue_pop(&flight->early)) != NULL;) {
        if (refusal != NULL) {
            lookup_refuse(serve, ask, refusal);
        } else if (answer == NULL) {
            lookup_park(serve, ask);
        } else {
            ask_set_answer(ask, *answer);
            client_finish(serve, ask);
        }
    }
    for (Ask *ask; (ask = ask_queue_pop(&flight->late)) != NULL;) {
        if (refusal != NULL)
            lookup_refuse(serve, ask, refusal);
        else
            (answer != NULL ? lookup_again : lookup_park)(serve, ask);
    }
    g_free(flight);
}

static void judge(Loads *loads, const Job *job)
{
    Gate *gate = &loads->gates[job->owner->index];
    const char *name = job->owner->mapping->name;
    gate->away--;
    if (job->mysql_failed) {
        gate->paused_until = loads->serve->now + BREAK_FOR;
        if (++gate->failures == FAILURES_TO_BREAK)
            log_error("mapping \"%s\": loads keep failing, so misses get an error at once", name);
    } else if (job->asked_mysql) {
        if (gate->failures >= FAILURES_TO_BREAK)
            log_info("mapping \"%s\": loads work again", name);
        gate->failures = 0;
    }
}

void loads_collect(Loads *loads)
{
    for (Seat *seat = loads->seats; seat < loads->seats + loads->seat_count; seat++) {
        if (seat->flights.length == 0 || !porter_is_back(seat->porter))
            continue;
        const Job *job = porter_job(seat->porter);
        judge(loads, job);
        for (const Item *item = job->items; item < job->items + job->count; item++) {
            Answer answer = {item->kind, item->fields,
                             bytes_of(job->values->str + item->start, item->length)};
            land(loads, g_queue_pop_head_link(&seat->flights)->data,
                 item->outcome == PORTED_ANSWER ? &answer : NULL,
                 item->outcome == PORTED_FAILED ? failed : NULL);
        }
    }
}

static Flight *next_waiting(Loads *loads, GQueue *queue)
{
    loads->waiting--;
    return g_queue_pop_head_link(queue)->data;
}

static void turn_away(Loads *loads, const Gate *gate, GQueue *queue)
{
    int64_t too_old = loads->serve->now - loads->serve->config->load_timeout;
    bool all = is_broken(loads, gate);
    while (queue->length > 0 && (all || ((Flight *)queue->head->data)->began < too_old))
        land(loads, next_waiting(loads, queue), NULL, all ? broken : crowded);
}

static Seat *find_idle(const Loads *loads)
{
    for (Seat *seat = loads->seats; seat < loads->seats + loads->seat_count; seat++)
        if (seat->flights.length == 0)
            return seat;
    return NULL;
}

static void send_batch(Loads *loads, Seat *seat, size_t owner, bool shared)
{
    Gate *gate = &loads->gates[owner];
    Job *job = porter_job(seat->porter);
    job->owner = owners_at(loads->serve->owners, owner);
    job->shared = shared;
    job->count = MIN(gate->waiting[shared].length, loader_batch(loads->serve->config));
    for (size_t i = 0; i < job->count; i++) {
        Flight *flight = next_waiting(loads, &gate->waiting[shared]);
        flight->sent = true;
        g_queue_push_tail_link(&seat->flights, &flight->link);
        job->items[i] = (Item){.key = flight->key};
    }
    gate->away++;
    porter_send(seat->porter);
}

/* The queues take turns, so that a flood of one mapping's keys does not starve another's. */
void loads_dispatch(Loads *loads)
{
    size_t queues = 2 * owners_count(loads->serve->owners);
    for (size_t at = loads->turn, passed = 0; loads->waiting > 0 && passed < queues; passed++) {
        at = (at + 1) % queues;
        Gate *gate = &loads->gates[at / 2];
        turn_away(loads, gate, &gate->waiting[at % 2]);
        Seat *seat = gate->waiting[at % 2].length > 0 ? find_idle(loads) : NULL;
        if (seat != NULL) {
            send_batch(loads, seat, at / 2, at % 2);
            loads->turn = at;
            passed = SIZE_MAX; /* so that the count starts again */
        }
    }
}
