#include "cachetail/value/fill.h"

#include "cachetail/base/log.h"
#include "cachetail/redis/guard.h"

/* A lease outlasts the load by this much. */
#define LEASE_SLACK (5 * SECOND)

/* One call of fill(). */
typedef struct {
    Filler *filler;
    const Mapping *mapping;
    LeaseMode mode;
    Leaser leaser;
    bool from_primary;
    size_t leased;
    Load *loads; /* of the keys whose lease is still held */
    LeaseKey *keys;
} FillCall;

int64_t fill_lease_life(const Config *config)
{
    return config->load_timeout + LEASE_SLACK;
}

int64_t fill_mark_life(const Config *config)
{
    const MysqlConfig *mysql = &config->mysql;
    return config->settle + MAX(mysql->replica_timeout, mysql->blind_replica_delay) + LEASE_SLACK;
}

/* A refresh that leaves no value leaves the mark instead, as a delete would. */
static int64_t refresh_mark_life(const FillCall *call)
{
    bool is_refresh = call->mode == LEASE_CACHED || call->mode == LEASE_ALWAYS;
    return is_refresh && call->mapping->primary_after_write ? fill_mark_life(call->filler->config)
                                                            : 0;
}

static FillOutcome outcome_of(LeaseResult result, FillOutcome if_done)
{
    switch (result) {
    case LEASE_DONE:
    case LEASE_DONE_AFTER_WRITE:
        return if_done;
    case LEASE_UNWANTED:
        return FILL_UNWANTED;
    case LEASE_ABSENT:
        return FILL_ABSENT;
    case LEASE_BUSY:
        return FILL_BUSY;
    default:
        return FILL_FAILED;
    }
}

static bool take_leases(FillCall *call, Fill *fills, size_t count, GError **error)
{
    size_t asked = 0;
    for (size_t i = 0; i < count; i++) {
        Fill *each = &fills[i];
        each->outcome = FILL_FOREIGN;
        if (guard_exists(each->key) && !mapping_spares(call->mapping, each->key))
            call->keys[asked++] = (LeaseKey){.key = each->key, .index = i};
    }
    lease_new_token(&call->leaser);
    call->from_primary = call->mode != LEASE_READ;
    call->leaser.extra =
        call->mode == LEASE_READ ? call->mapping->content->grace : refresh_mark_life(call);
    bool done = lease_take(&call->leaser, call->mode, fill_lease_life(call->filler->config),
                           call->keys, asked, error);
    for (const LeaseKey *key = call->keys; key < call->keys + asked; key++) {
        call->from_primary |= key->result == LEASE_DONE_AFTER_WRITE;
        /* A key whose lease runs out before it is loaded stays as busy. */
        fills[key->index].outcome = outcome_of(key->result, FILL_BUSY);
        if (key->result == LEASE_DONE || key->result == LEASE_DONE_AFTER_WRITE)
            call->loads[call->leased++] = (Load){.key = key->key, .data = &fills[key->index]};
    }
    return done;
}

static size_t count_fields(Bytes value)
{
    size_t count = 0;
    for (Bytes name, text; load_next_field(&value, &name, &text);)
        count += text.data != NULL;
    return count;
}

/* In milliseconds, of the mark that a load without a value leaves; or 0 for none. */
static uint64_t mark_life(const FillCall *call, const Load *load)
{
    if (load->state != LOAD_NO_ROW)
        return 0;
    if (call->mode == LEASE_READ)
        return call->mapping->content->missing_ttl / MILLISECOND;
    return refresh_mark_life(call) / MILLISECOND;
}

/* How many queue_value() writes. */
static size_t count_words(const FillCall *call, const Load *load)
{
    if (load->state != LOAD_FOUND)
        return mark_life(call, load) > 0 ? 2 : 1;
    return call->mapping->content->format == FORMAT_HASH ? 3 + 2 * count_fields(load->value) : 3;
}

static uint64_t draw_ttl(const Content *content)
{
    if (content->ttl == NEVER)
        return 0;
    int64_t cut = (int64_t)(g_random_double() * (double)content->ttl_jitter);
    return MAX((content->ttl - cut + content->grace) / MILLISECOND, 1);
}

static void queue_value(RedisConnection *connection, size_t index, void *data)
{
    FillCall *call = data;
    const Load *load = &call->loads[index];
    bool is_hash = call->mapping->content->format == FORMAT_HASH;
    if (mark_life(call, load) > 0) {
        redis_queue_word(connection,
                         bytes_of_text(call->mode == LEASE_READ ? "absent" : "written"));
        redis_queue_number(connection, mark_life(call, load));
        return;
    }
    if (load->state != LOAD_FOUND) {
        redis_queue_word(connection, bytes_of_text(load->state == LOAD_FOREIGN ? "keep" : "del"));
        return;
    }
    redis_queue_word(connection, bytes_of_text(is_hash ? "hset" : "set"));
    redis_queue_number(connection, draw_ttl(call->mapping->content));
    if (!is_hash) {
        redis_queue_word(connection, load->value);
        return;
    }
    redis_queue_number(connection, count_fields(load->value));
    for (Bytes rest = load->value, name, text; load_next_field(&rest, &name, &text);) {
        if (text.data != NULL) {
            redis_queue_word(connection, name);
            redis_queue_word(connection, text);
        }
    }
}

static FillOutcome outcome_of_load(FillCall *call, const Load *load)
{
    if (load->state == LOAD_UNFIT && clock_now() >= call->filler->quiet_until) {
        call->filler->quiet_until = clock_now() + MINUTE;
        g_autofree char *key = bytes_printable(load->key);
        log_warning("mapping \"%s\": %s cannot be cached: %s", call->mapping->name, key,
                    load->problem);
    }
    return load->state == LOAD_FOUND     ? FILL_WRITTEN
           : load->state == LOAD_FOREIGN ? FILL_FOREIGN
                                         : FILL_REMOVED;
}

/* Ends the leases of all but the deferred loads. */
static bool write_loads(FillCall *call, GError **error)
{
    size_t count = 0;
    for (size_t i = 0; i < call->leased; i++) {
        const Load *load = &call->loads[i];
        if (load->state != LOAD_DEFERRED)
            call->keys[count++] =
                (LeaseKey){.key = load->key, .words = count_words(call, load), .index = i};
    }
    bool done = lease_fill(&call->leaser, call->mode == LEASE_CACHED, queue_value, call, call->keys,
                           count, error);
    for (const LeaseKey *key = call->keys; key < call->keys + count; key++)
        ((Fill *)call->loads[key->index].data)->outcome =
            outcome_of(key->result, outcome_of_load(call, &call->loads[key->index]));
    return done;
}

static void keep_deferred(FillCall *call)
{
    size_t kept = 0;
    for (size_t i = 0; i < call->leased; i++)
        if (call->loads[i].state == LOAD_DEFERRED)
            call->loads[kept++] = call->loads[i];
    call->leased = kept;
}

/* Gives the leases back, so that others need not wait for them to run out. A foreign load is the
 * kind that leaves its key as it is. */
static void give_up(FillCall *call)
{
    for (size_t i = 0; i < call->leased; i++)
        call->loads[i].state = LOAD_FOREIGN;
    write_loads(call, NULL);
    for (size_t i = 0; i < call->leased; i++)
        ((Fill *)call->loads[i].data)->outcome = FILL_FAILED;
}

bool fill(Filler *filler, Topology *topology, const Mapping *mapping, LeaseMode mode, Fill *fills,
          size_t count, GError **error)
{
    Load loads[LOAD_BATCH];
    LeaseKey keys[LOAD_BATCH];
    Leaser leaser = {&filler->config->redis, filler->connections, .topology = topology};
    FillCall call = {filler, mapping, mode, leaser, .loads = loads, keys};
    int64_t expiry = clock_now() + fill_lease_life(filler->config);
    bool done = take_leases(&call, fills, count, error);
    for (; call.leased > 0 && clock_now() < expiry; keep_deferred(&call)) {
        GError **cause = done ? error : NULL;
        bool loaded = filler->load != NULL
                          ? filler->load(loads, call.leased, call.from_primary, filler->data, cause)
                          : loader_load(filler->loader, mapping, loads, call.leased, cause);
        if (!loaded) {
            give_up(&call);
            return false;
        }
        done &= write_loads(&call, cause);
    }
    return done;
}
