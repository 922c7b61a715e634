/* One load for each key, however many ask; a cap on all of them; a breaker for each mapping. Keys
 * wait here until a porter is idle, so batches grow with the load. */
#include "cachetail/base/hash.h"
#include "cachetail/base/log.h"
#include "load_worker.h"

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
    RequestQueue early;
    RequestQueue late;
    uint8_t bytes[];
} PendingLoad;

typedef struct {
    GQueue waiting[2]; /* by whether they are shared */
    unsigned away;     /* porters */
    unsigned failures; /* in a row */
    int64_t paused_until;
} MappingLoads;

typedef struct {
    LoadWorker *self;
    GQueue flights; /* in the order of its job's items */
} Seat;

struct LoadQueue {
    Serve *serve;
    GHashTable *flights;
    MappingLoads *gates; /* one for each owner */
    size_t turn;
    size_t waiting;
    Seat *seats;
    size_t seat_count;
};

LoadQueue *load_queue_new(Serve *serve)
{
    LoadQueue *loads = g_new(LoadQueue, 1);
    size_t seats = serve->config->serve.max_loads;
    *loads = (LoadQueue){.serve = serve,
                         .flights = bytes_table_new(NULL, NULL),
                         .gates = g_new0(MappingLoads, served_mappings_count(serve->mappings)),
                         .seats = g_new0(Seat, seats),
                         .seat_count = seats};
    for (size_t i = 0; i < seats; i++)
        loads->seats[i].self = porter_new(serve, i);
    return loads;
}

static void free_flight(void *data, void *unused G_GNUC_UNUSED, void *nothing G_GNUC_UNUSED)
{
    PendingLoad *flight = data;
    request_free_all(&flight->early);
    request_free_all(&flight->late);
    g_free(flight);
}

void load_queue_free(LoadQueue *loads)
{
    for (size_t i = 0; i < loads->seat_count; i++)
        porter_free(loads->seats[i].self);
    g_hash_table_foreach(loads->flights, free_flight, NULL);
    g_hash_table_unref(loads->flights);
    g_free(loads->seats);
    g_free(loads->gates);
    g_free(loads);
}

/* After a pause, one batch at a time tries whether MySQL is back. */
static bool is_broken(const LoadQueue *loads, const MappingLoads *gate)
{
    return gate->failures >= FAILURES_TO_BREAK &&
           (loads->serve->now < gate->paused_until || gate->away > 0);
}

/* The key's flight, or NULL and why not. */
static PendingLoad *board(LoadQueue *loads, ServedMapping *served, Bytes key, bool shared,
                          const char **refusal)
{
    MappingLoads *gate = &loads->gates[served->index];
    PendingLoad *flight = g_hash_table_lookup(loads->flights, &key);
    *refusal = is_broken(loads, gate) ? broken : crowded;
    if (*refusal == broken)
        return NULL;
    if (flight != NULL || loads->waiting >= loads->serve->config->serve.max_waiting)
        return flight;
    flight = g_malloc(sizeof *flight + key.len);
    *flight = (PendingLoad){
        .key = bytes_of(flight->bytes, key.len), .link.data = flight, .began = loads->serve->now};
    memcpy(flight->bytes, key.data, key.len);
    g_hash_table_add(loads->flights, flight);
    g_queue_push_tail_link(&gate->waiting[shared], &flight->link);
    loads->waiting++;
    return flight;
}

void load_queue_request(LoadQueue *loads, KeyRequest *request, bool shared)
{
    const char *refusal = NULL;
    PendingLoad *flight = board(loads, request->served, request_key(request), shared, &refusal);
    if (flight == NULL)
        fetch_refuse(loads->serve, request, refusal);
    else
        request_queue_push(flight->sent ? &flight->late : &flight->early, request);
}

void load_queue_renew(LoadQueue *loads, ServedMapping *served, Bytes key)
{
    const char *refusal = NULL;
    board(loads, served, key, true, &refusal);
}

/* `answer` is NULL if the key is to be looked for again. */
static void land(LoadQueue *loads, PendingLoad *flight, const Answer *answer, const char *refusal)
{
    Serve *serve = loads->serve;
    g_hash_table_remove(loads->flights, flight);
    for (KeyRequest *request; (request = request_queue_pop(&flight->early)) != NULL;) {
        if (refusal != NULL) {
            fetch_refuse(serve, request, refusal);
        } else if (answer == NULL) {
            fetch_park(serve, request);
        } else {
            request_set_answer(request, *answer);
            client_finish(serve, request);
        }
    }
    for (KeyRequest *request; (request = request_queue_pop(&flight->late)) != NULL;) {
        if (refusal != NULL)
            fetch_refuse(serve, request, refusal);
        else
            (answer != NULL ? fetch_again : fetch_park)(serve, request);
    }
    g_free(flight);
}

static void judge(LoadQueue *loads, const LoadBatch *batch)
{
    MappingLoads *gate = &loads->gates[batch->served->index];
    const char *name = batch->served->mapping->name;
    gate->away--;
    if (batch->mysql_failed) {
        gate->paused_until = loads->serve->now + BREAK_FOR;
        if (++gate->failures == FAILURES_TO_BREAK)
            log_error("mapping \"%s\": loads keep failing, so misses get an error at once", name);
    } else if (batch->asked_mysql) {
        if (gate->failures >= FAILURES_TO_BREAK)
            log_info("mapping \"%s\": loads work again", name);
        gate->failures = 0;
    }
}

void load_queue_collect(LoadQueue *loads)
{
    for (Seat *seat = loads->seats; seat < loads->seats + loads->seat_count; seat++) {
        if (seat->flights.length == 0 || !porter_is_back(seat->self))
            continue;
        const LoadBatch *batch = porter_job(seat->self);
        judge(loads, batch);
        for (const LoadItem *item = batch->items; item < batch->items + batch->count; item++) {
            Answer answer = {item->kind, item->fields,
                             bytes_of(batch->values->str + item->start, item->length)};
            land(loads, g_queue_pop_head_link(&seat->flights)->data,
                 item->outcome == OUTCOME_ANSWER ? &answer : NULL,
                 item->outcome == OUTCOME_FAILED ? failed : NULL);
        }
    }
}

static PendingLoad *next_waiting(LoadQueue *loads, GQueue *queue)
{
    loads->waiting--;
    return g_queue_pop_head_link(queue)->data;
}

static void turn_away(LoadQueue *loads, const MappingLoads *gate, GQueue *queue)
{
    int64_t too_old = loads->serve->now - loads->serve->config->load_timeout;
    bool all = is_broken(loads, gate);
    while (queue->length > 0 && (all || ((PendingLoad *)queue->head->data)->began < too_old))
        land(loads, next_waiting(loads, queue), NULL, all ? broken : crowded);
}

static Seat *find_idle(const LoadQueue *loads)
{
    for (Seat *seat = loads->seats; seat < loads->seats + loads->seat_count; seat++)
        if (seat->flights.length == 0)
            return seat;
    return NULL;
}

static void send_batch(LoadQueue *loads, Seat *seat, size_t served, bool shared)
{
    MappingLoads *gate = &loads->gates[served];
    LoadBatch *batch = porter_job(seat->self);
    batch->served = served_mappings_at(loads->serve->mappings, served);
    batch->shared = shared;
    batch->count = MIN(gate->waiting[shared].length, loader_batch(loads->serve->config));
    for (size_t i = 0; i < batch->count; i++) {
        PendingLoad *flight = next_waiting(loads, &gate->waiting[shared]);
        flight->sent = true;
        g_queue_push_tail_link(&seat->flights, &flight->link);
        batch->items[i] = (LoadItem){.key = flight->key};
    }
    gate->away++;
    porter_send(seat->self);
}

/* The queues take turns, so that a flood of one mapping's keys does not starve another's. */
void load_queue_dispatch(LoadQueue *loads)
{
    size_t queues = 2 * served_mappings_count(loads->serve->mappings);
    for (size_t at = loads->turn, passed = 0; loads->waiting > 0 && passed < queues; passed++) {
        at = (at + 1) % queues;
        MappingLoads *gate = &loads->gates[at / 2];
        turn_away(loads, gate, &gate->waiting[at % 2]);
        Seat *seat = gate->waiting[at % 2].length > 0 ? find_idle(loads) : NULL;
        if (seat != NULL) {
            send_batch(loads, seat, at / 2, at % 2);
            loads->turn = at;
            passed = SIZE_MAX; /* so that the count starts again */
        }
    }
}
