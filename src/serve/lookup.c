/* A key is looked for in the local tier, then in Redis, then in its guard, and then loaded. */
#include "cachetail/redis/guard.h"
#include "cachetail/value/fill.h"
#include "server.h"

/* Reading it again shows Redis's eviction that the key is in use. */
#define LONGEST_LOCAL_LIFE MINUTE
#define PARKED_MICROSECONDS 5000
#define LONGEST_PARK (100 * MILLISECOND)

static void count(const Owner *owner, Count kind)
{
    series_add(owner->counts[kind], 1);
}

bool lookup_local(Serve *serve, Bytes key, Answer *answer)
{
    Owner *owner = NULL;
    if (!tier_find(serve->tier, key, serve->now, answer, &owner))
        return false;
    count(owner, COUNT_LOCAL_HITS);
    return true;
}

void lookup_refuse(Serve *serve, Ask *ask, const char *error)
{
    count(ask->owner, COUNT_REFUSALS);
    ask_set_answer(ask, answer_error(error));
    client_finish(serve, ask);
}

static void read_redis(Serve *serve, Ask *ask, ReadKind read)
{
    ask->read = read;
    links_read(serve->links, ask);
}

/* A column may have been widened, or a shard added, so a key that nearly fits is absent only by
 * columns that were read after it was asked for. */
static void finish_stray(Serve *serve, Ask *ask)
{
    ask->owner = owners_doubt(serve->owners, ask_key(ask), ask->began);
    if (ask->owner != NULL) {
        ask_queue_push(&serve->doubtful, ask);
        return;
    }
    ask->owner = owners_find_ambiguous(serve->owners, ask_key(ask));
    if (ask->owner != NULL) {
        lookup_refuse(
            serve, ask,
            "ERR the key fits its mapping in more than one way, so its row cannot be found");
        return;
    }
    series_add(owners_strays(serve->owners), 1);
    client_finish(serve, ask);
}

static void route(Serve *serve, Ask *ask)
{
    Bytes key = ask_key(ask);
    ask->owner = owners_find(serve->owners, key);
    if (ask->owner == NULL) {
        finish_stray(serve, ask);
        return;
    }
    const Content *content = ask->owner->mapping->content;
    if (ask->owner->screen == NULL)
        lookup_refuse(serve, ask, "ERR a mapping's table could not be read yet; see the log");
    else if (tier_wants(serve->tier, key))
        read_redis(serve, ask, READ_TRACKED);
    else if (content->format == FORMAT_HASH || content->grace > 0)
        read_redis(serve, ask, READ_TIMED);
    else
        read_redis(serve, ask, READ_VALUE);
}

void lookup_start(Serve *serve, Ask *ask)
{
    ask->began = serve->now;
    route(serve, ask);
}

void lookup_resolve_doubts(Serve *serve)
{
    AskQueue doubtful = ask_queue_take(&serve->doubtful);
    for (Ask *ask; (ask = ask_queue_pop(&doubtful)) != NULL;) {
        if (ask->owner->read_at > ask->began)
            route(serve, ask);
        else if (serve->now - ask->began > fill_lease_life(serve->config))
            lookup_refuse(serve, ask, "ERR MySQL has not said in time what its tables can hold");
        else
            ask_queue_push(&serve->doubtful, ask);
    }
}

static void count_miss(Ask *ask)
{
    if (!ask->missed)
        count(ask->owner, COUNT_MISSES);
    ask->missed = true;
}

static void finish_hit(Serve *serve, Ask *ask)
{
    if (!ask->missed)
        count(ask->owner, ask->kind == ANSWER_ERROR ? COUNT_REFUSALS : COUNT_REDIS_HITS);
    client_finish(serve, ask);
}

void lookup_without_redis(Serve *serve, Ask *ask)
{
    count_miss(ask);
    loads_request(serve->loads, ask, false);
}

void lookup_take_value(Serve *serve, Ask *ask)
{
    if (ask->kind != ANSWER_ABSENT)
        finish_hit(serve, ask);
    else if (guard_exists(ask_key(ask)))
        read_redis(serve, ask, READ_GUARD);
    else
        lookup_without_redis(serve, ask);
}

void lookup_take_timed(Serve *serve, Ask *ask, int64_t ttl)
{
    if (ask->kind == ANSWER_STRING || ask->kind == ANSWER_HASH) {
        int64_t grace = ask->owner->mapping->content->grace;
        int64_t life = ttl == -1 ? NEVER : MIN(ttl, NEVER / MILLISECOND) * MILLISECOND - grace;
        if (ask->read == READ_TRACKED)
            tier_confirm(serve->tier, ask_key(ask), ask->read_at + MIN(life, LONGEST_LOCAL_LIFE));
        if (grace > 0 && life <= 0 && guard_exists(ask_key(ask)))
            loads_renew(serve->loads, ask->owner, ask_key(ask));
    }
    lookup_take_value(serve, ask);
}

void lookup_take_guard(Serve *serve, Ask *ask, Bytes guard)
{
    if (guard_says_absent(ask_key(ask), guard)) {
        finish_hit(serve, ask);
        return;
    }
    count_miss(ask);
    loads_request(serve->loads, ask, true);
}

void lookup_again(Serve *serve, Ask *ask)
{
    /* Long enough for a dead holder's lease to run out, and for a load of our own after that. */
    if (serve->now - ask->began > 2 * fill_lease_life(serve->config))
        lookup_refuse(serve, ask, "ERR others have held the key's lease for too long; try again");
    else if (ask->client == NULL)
        client_finish(serve, ask);
    else
        read_redis(serve, ask, READ_TIMED);
}

void lookup_park(Serve *serve, Ask *ask)
{
    if (serve->parked.count == 0)
        evtimer_add(serve->unpark, &(struct timeval){.tv_usec = PARKED_MICROSECONDS});
    ask_queue_push(&serve->parked, ask);
}

void lookup_unpark(Serve *serve)
{
    AskQueue parked = ask_queue_take(&serve->parked);
    for (Ask *ask; (ask = ask_queue_pop(&parked)) != NULL;) {
        /* The longer a herd has waited for another process, the less often it asks Redis. */
        int64_t pause = MIN((serve->now - ask->began) / 4, LONGEST_PARK);
        (serve->now - ask->read_at < pause ? lookup_park : lookup_again)(serve, ask);
    }
}
