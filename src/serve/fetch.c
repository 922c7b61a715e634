/* A key is looked for in the local cache, then in Redis, then in its guard, and then loaded. */
#include "cachetail/redis/guard.h"
#include "cachetail/value/fill.h"
#include "event_loop.h"

/* A key is read from Redis at least this often, or Redis would take it for unused and evict it. */
#define LONGEST_LOCAL_LIFE MINUTE
#define PARKED_MICROSECONDS 5000
#define LONGEST_PARK (100 * MILLISECOND)

static void count(const ServedMapping *served, ServeCounter kind)
{
    series_add(served->counts[kind], 1);
}

bool fetch_local(Serve *serve, Bytes key, Answer *answer)
{
    ServedMapping *served = NULL;
    if (!local_cache_find(serve->cache, key, serve->now, answer, &served))
        return false;
    count(served, COUNT_LOCAL_HITS);
    return true;
}

void fetch_refuse(Serve *serve, KeyRequest *request, const char *error)
{
    count(request->served, request->has_fallback ? COUNT_STALE : COUNT_REFUSALS);
    if (!request->has_fallback)
        request_set_answer(request, answer_error(error));
    client_finish(serve, request);
}

static void read_redis(Serve *serve, KeyRequest *request, ReadKind read)
{
    request->read = read;
    request->has_fallback = false;
    upstreams_read(serve->upstreams, request);
}

/* A column may have been widened, or a shard added, so a key that nearly fits is absent only by
 * columns that were read after it was asked for. */
static void finish_stray(Serve *serve, KeyRequest *request)
{
    request->served =
        served_mappings_recheck(&serve->mappings, request_key(request), request->began);
    if (request->served == NULL) {
        series_add(serve->strays, 1);
        client_finish(serve, request);
    } else if (request->served->read_at <= request->began) {
        request_queue_push(&serve->unsure, request);
    } else {
        fetch_refuse(
            serve, request,
            "ERR the key fits its mapping in more than one way, so its row cannot be found");
    }
}

static void route(Serve *serve, KeyRequest *request)
{
    Bytes key = request_key(request);
    request->served = served_mappings_find(&serve->mappings, key);
    if (request->served == NULL) {
        finish_stray(serve, request);
        return;
    }
    const Content *content = request->served->mapping->content;
    if (request->served->plan == NULL)
        fetch_refuse(serve, request, "ERR a mapping's table could not be read yet; see the log");
    else if (local_cache_wants(serve->cache, key))
        read_redis(serve, request, READ_TRACKED);
    else if (content->format == FORMAT_HASH || content->grace > 0)
        read_redis(serve, request, READ_TIMED);
    else
        read_redis(serve, request, READ_VALUE);
}

void fetch_start(Serve *serve, KeyRequest *request)
{
    request->began = serve->now;
    request->has_fallback = false;
    route(serve, request);
}

void fetch_retry_unsure(Serve *serve)
{
    RequestQueue unsure = request_queue_take(&serve->unsure);
    for (KeyRequest *request; (request = request_queue_pop(&unsure)) != NULL;) {
        if (request->served->read_at > request->began)
            route(serve, request);
        else if (serve->now - request->began > fill_lease_life(serve->config))
            fetch_refuse(serve, request, "ERR MySQL has not said in time what its tables can hold");
        else
            request_queue_push(&serve->unsure, request);
    }
}

static void count_miss(KeyRequest *request)
{
    if (!request->missed)
        count(request->served, COUNT_MISSES);
    request->missed = true;
}

static void finish_hit(Serve *serve, KeyRequest *request)
{
    if (!request->missed)
        count(request->served, request->kind == ANSWER_ERROR ? COUNT_REFUSALS : COUNT_REDIS_HITS);
    client_finish(serve, request);
}

void fetch_without_redis(Serve *serve, KeyRequest *request)
{
    count_miss(request);
    load_queue_request(serve->loads, request, LOADS_ALONE);
}

static void load(Serve *serve, KeyRequest *request)
{
    count_miss(request);
    LoadsKind kind = serve->now < request->trusted_until ? LOADS_SHARED : LOADS_AFRESH;
    load_queue_request(serve->loads, request,
                       request->served->is_followed ? kind : LOADS_UNFOLLOWED);
}

/* Until when what Redis has answered may be handed out. */
static int64_t answer_lasts(const Serve *serve, const KeyRequest *request)
{
    if (serve->now < request->trusted_until || !request->served->is_followed)
        return request->trusted_until;
    return staleness_reload_lasts(serve, request);
}

/* Redis has a value, or says that there is no such row. */
static void take_answer(Serve *serve, KeyRequest *request)
{
    if (serve->now < answer_lasts(serve, request)) {
        finish_hit(serve, request);
        return;
    }
    request->has_fallback = request->kind != ANSWER_ERROR;
    load(serve, request);
}

void fetch_take_value(Serve *serve, KeyRequest *request)
{
    if (request->kind != ANSWER_ABSENT)
        take_answer(serve, request);
    else if (guard_exists(request_key(request)))
        read_redis(serve, request, READ_GUARD);
    else
        fetch_without_redis(serve, request);
}

void fetch_take_timed(Serve *serve, KeyRequest *request, int64_t ttl)
{
    if (request->kind == ANSWER_STRING || request->kind == ANSWER_HASH) {
        int64_t grace = request->served->mapping->content->grace;
        /* How long it stays fresh. Redis keeps it for `grace` longer; -1 is no TTL. */
        int64_t life = ttl == -1 ? NEVER : MIN(ttl, NEVER / MILLISECOND) * MILLISECOND - grace;
        int64_t lasts = answer_lasts(serve, request);
        if (request->read == READ_TRACKED)
            local_cache_confirm(serve->cache, request_key(request),
                                MIN(request->read_at + MIN(life, LONGEST_LOCAL_LIFE), lasts));
        if (grace > 0 && life <= 0 && serve->now < lasts && request->served->is_followed &&
            guard_exists(request_key(request)))
            load_queue_renew(serve->loads, request->served, request_key(request));
    }
    fetch_take_value(serve, request);
}

void fetch_take_guard(Serve *serve, KeyRequest *request, Bytes guard)
{
    if (guard_says_absent(request_key(request), guard))
        take_answer(serve, request);
    else
        load(serve, request);
}

void fetch_again(Serve *serve, KeyRequest *request)
{
    /* Long enough for a dead holder's lease to run out, and for a load of our own after that. */
    if (serve->now - request->began > 2 * fill_lease_life(serve->config))
        fetch_refuse(serve, request,
                     "ERR others have held the key's lease for too long; try again");
    else if (request->client == NULL)
        client_finish(serve, request);
    else
        read_redis(serve, request, READ_TIMED);
}

void fetch_park(Serve *serve, KeyRequest *request)
{
    if (serve->parked.count == 0)
        evtimer_add(serve->unpark, &(struct timeval){.tv_usec = PARKED_MICROSECONDS});
    request_queue_push(&serve->parked, request);
}

void fetch_unpark(Serve *serve)
{
    RequestQueue parked = request_queue_take(&serve->parked);
    for (KeyRequest *request; (request = request_queue_pop(&parked)) != NULL;) {
        /* The longer it has waited for another's load, the less often it asks Redis. */
        int64_t pause = MIN((serve->now - request->began) / 4, LONGEST_PARK);
        if (serve->now - request->read_at < pause)
            fetch_park(serve, request);
        else
            fetch_again(serve, request);
    }
}
