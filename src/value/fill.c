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

static uint64_t draw_ttl(const Content *content)
{
    if (content->ttl == NEVER)
        return 0;
    int64_t cut = (int64_t)(g_random_double() * (double)content->ttl_jitter);
    return MAX((content->ttl - cut + content->grace) / MILLISECOND, 1);
}

static LeaseWrite write_of(const FillCall *call, const Load *load)
{
    const Content *content = call->mapping->content;
    if (load->state == LOAD_FOUND)
        return (LeaseWrite){content->format == FORMAT_HASH ? WRITE_HSET : WRITE_SET,
                            draw_ttl(content), load->value};
    bool reads = call->mode == LEASE_READ || call->mode == LEASE_REREAD;
    uint64_t mark_life = (reads ? content->missing_ttl : refresh_mark_life(call)) / MILLISECOND;
    if (load->state == LOAD_NO_ROW && mark_life > 0)
        return (LeaseWrite){reads ? WRITE_ABSENT : WRITE_WRITTEN, .ttl = mark_life};
    return (LeaseWrite){.verb = load->state == LOAD_FOREIGN ? WRITE_KEEP : WRITE_DEL};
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
                (LeaseKey){.key = load->key, .write = write_of(call, load), .index = i};
    }
    bool done = lease_fill(&call->leaser, call->mode == LEASE_CACHED, call->keys, count, error);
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
