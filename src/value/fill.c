#include "cachetail/value/fill.h"

#include "cachetail/base/log.h"
#include "cachetail/redis/guard.h"

/* A lease outlasts the load by this much. */
#define LEASE_SLACK (5 * SECOND)

struct Filler {
    const Config *config;
    Loader *loader;
    FillLoad *load;
    void *load_data;
    Leaser leaser;
    int64_t warned_at;
    GRand *random;

    /* The call in progress. */
    const Mapping *mapping;
    LeaseMode mode;
    Fill *fills;
    bool from_primary;
    size_t leased;
    Load loads[LOAD_BATCH];    /* of the keys whose lease is still held */
    size_t places[LOAD_BATCH]; /* of each among the fills */
    LeaseKey keys[LOAD_BATCH];
};

static bool load_plainly(Load *loads, const size_t *places G_GNUC_UNUSED, size_t count,
                         bool from_primary G_GNUC_UNUSED, void *data, GError **error)
{
    const Filler *filler = data;
    return loader_load(filler->loader, filler->mapping, loads, count, error);
}

void filler_load_through(Filler *filler, FillLoad *load, void *data)
{
    filler->load = load;
    filler->load_data = data;
}

Filler *filler_new(const Config *config, Loader *loader, NodeConnections *connections)
{
    Filler *filler = g_new0(Filler, 1);
    filler->config = config;
    filler->loader = loader;
    filler->leaser = (Leaser){.config = &config->redis, .connections = connections};
    filler->warned_at = clock_now() - MINUTE;
    filler->random = g_rand_new();
    filler_load_through(filler, load_plainly, filler);
    return filler;
}

void filler_free(Filler *filler)
{
    if (filler == NULL)
        return;
    g_rand_free(filler->random);
    g_free(filler);
}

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
static int64_t refresh_mark_life(const Filler *filler)
{
    bool is_refresh = filler->mode == LEASE_CACHED || filler->mode == LEASE_ALWAYS;
    return is_refresh && filler->mapping->primary_after_write ? fill_mark_life(filler->config) : 0;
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

static bool take_leases(Filler *filler, size_t count, GError **error)
{
    size_t asked = 0;
    for (size_t i = 0; i < count; i++) {
        Fill *each = &filler->fills[i];
        each->outcome = FILL_FOREIGN;
        if (guard_exists(each->key) && !mapping_spares(filler->mapping, each->key))
            filler->keys[asked++] = (LeaseKey){.key = each->key, .index = i};
    }
    lease_new_token(&filler->leaser);
    filler->from_primary = filler->mode != LEASE_READ;
    filler->leaser.extra =
        filler->mode == LEASE_READ ? filler->mapping->content->grace : refresh_mark_life(filler);
    bool done = lease_take(&filler->leaser, filler->mode, fill_lease_life(filler->config),
                           filler->keys, asked, error);
    filler->leased = 0;
    for (const LeaseKey *key = filler->keys; key < filler->keys + asked; key++) {
        filler->from_primary |= key->result == LEASE_DONE_AFTER_WRITE;
        /* A key whose lease runs out before it is loaded stays as busy. */
        filler->fills[key->index].outcome = outcome_of(key->result, FILL_BUSY);
        if (key->result == LEASE_DONE || key->result == LEASE_DONE_AFTER_WRITE) {
            filler->loads[filler->leased] = (Load){.key = key->key};
            filler->places[filler->leased++] = key->index;
        }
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
static uint64_t mark_life(const Filler *filler, const Load *load)
{
    if (load->state != LOAD_NO_ROW)
        return 0;
    if (filler->mode == LEASE_READ)
        return filler->mapping->content->missing_ttl / MILLISECOND;
    return refresh_mark_life(filler) / MILLISECOND;
}

/* How many queue_value() writes. */
static size_t count_words(const Filler *filler, const Load *load)
{
    if (load->state != LOAD_FOUND)
        return mark_life(filler, load) > 0 ? 2 : 1;
    return filler->mapping->content->format == FORMAT_HASH ? 3 + 2 * count_fields(load->value) : 3;
}

static uint64_t draw_ttl(Filler *filler)
{
    const Content *content = filler->mapping->content;
    if (content->ttl == NEVER)
        return 0;
    int64_t cut = (int64_t)(g_rand_double(filler->random) * (double)content->ttl_jitter);
    return MAX((content->ttl - cut + content->grace) / MILLISECOND, 1);
}

static void queue_value(RedisConnection *connection, size_t index, void *data)
{
    Filler *filler = data;
    const Load *load = &filler->loads[index];
    bool is_hash = filler->mapping->content->format == FORMAT_HASH;
    if (mark_life(filler, load) > 0) {
        redis_queue_word(connection,
                         bytes_of_text(filler->mode == LEASE_READ ? "absent" : "written"));
        redis_queue_number(connection, mark_life(filler, load));
        return;
    }
    if (load->state != LOAD_FOUND) {
        redis_queue_word(connection, bytes_of_text(load->state == LOAD_FOREIGN ? "keep" : "del"));
        return;
    }
    redis_queue_word(connection, bytes_of_text(is_hash ? "hset" : "set"));
    redis_queue_number(connection, draw_ttl(filler));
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

static FillOutcome outcome_of_load(Filler *filler, const Load *load)
{
    if (load->state == LOAD_UNFIT && clock_now() - filler->warned_at >= MINUTE) {
        filler->warned_at = clock_now();
        g_autofree char *key = bytes_printable(load->key);
        log_warning("mapping \"%s\": %s cannot be cached: %s", filler->mapping->name, key,
                    load->problem);
    }
    return load->state == LOAD_FOUND     ? FILL_WRITTEN
           : load->state == LOAD_FOREIGN ? FILL_FOREIGN
                                         : FILL_REMOVED;
}

/* Ends the leases of all but the deferred loads. */
static bool write_loads(Filler *filler, GError **error)
{
    size_t count = 0;
    for (size_t i = 0; i < filler->leased; i++) {
        const Load *load = &filler->loads[i];
        if (load->state != LOAD_DEFERRED)
            filler->keys[count++] =
                (LeaseKey){.key = load->key, .words = count_words(filler, load), .index = i};
    }
    bool done = lease_fill(&filler->leaser, filler->mode == LEASE_CACHED, queue_value, filler,
                           filler->keys, count, error);
    for (const LeaseKey *key = filler->keys; key < filler->keys + count; key++)
        filler->fills[filler->places[key->index]].outcome =
            outcome_of(key->result, outcome_of_load(filler, &filler->loads[key->index]));
    return done;
}

static void keep_deferred(Filler *filler)
{
    size_t kept = 0;
    for (size_t i = 0; i < filler->leased; i++) {
        if (filler->loads[i].state == LOAD_DEFERRED) {
            filler->loads[kept] = filler->loads[i];
            filler->places[kept++] = filler->places[i];
        }
    }
    filler->leased = kept;
}

/* Gives the leases back, so that others need not wait for them to run out. A foreign load is the
 * kind that leaves its key as it is. */
static void give_up(Filler *filler)
{
    for (size_t i = 0; i < filler->leased; i++)
        filler->loads[i].state = LOAD_FOREIGN;
    write_loads(filler, NULL);
    for (size_t i = 0; i < filler->leased; i++)
        filler->fills[filler->places[i]].outcome = FILL_FAILED;
}

bool fill(Filler *filler, Topology *topology, const Mapping *mapping, LeaseMode mode, Fill *fills,
          size_t count, GError **error)
{
    filler->leaser.topology = topology;
    filler->mapping = mapping;
    filler->mode = mode;
    filler->fills = fills;
    int64_t expiry = clock_now() + fill_lease_life(filler->config);
    bool done = take_leases(filler, count, error);
    for (; filler->leased > 0 && clock_now() < expiry; keep_deferred(filler)) {
        if (!filler->load(filler->loads, filler->places, filler->leased, filler->from_primary,
                          filler->load_data, done ? error : NULL)) {
            give_up(filler);
            return false;
        }
        done &= write_loads(filler, done ? error : NULL);
    }
    return done;
}
