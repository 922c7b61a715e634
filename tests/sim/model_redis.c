#include "model_redis.h"

#include "agenda.h"
#include "cachetail/target/stored.h"
#include "census.h"
#include "model_mysql.h"
#include "story.h"

#include <fnmatch.h>

/* A server's snapshots. Most are taken by chance, and replace each other in turn. */
enum {
    SNAPSHOT_OLD,     /* is seldom replaced */
    SNAPSHOT_HARMFUL, /* from just before the last delete of a key that had long been stale */
    SNAPSHOT_RECENT,
    SNAPSHOTS = SNAPSHOT_RECENT + 3,
};

#define MOST_MIGRATIONS 2
/* A cursor is the count of births at which its scan began, above the place that it has come to. */
#define CURSOR_PLACE_BITS 16

static const char moved_reply[] = "MOVED 1 cache:1";
static const char ask_reply[] = "ASK 1 cache:1";
static const char denied_reply[] = "NOPERM No permissions to access a key";
static const char busy_reply[] = "BUSY Redis is busy running a script";

typedef struct {
    unsigned count;
    unsigned migrations; /* how many had been opened */
    CacheValue values[MOST_NAMES];
} CacheSnapshot;

typedef struct {
    bool is_open;
    unsigned number;
    unsigned slot;
    CacheServer *from;
    CacheServer *to;
    int64_t pace;
} Migration;

static struct {
    CacheServer servers[MOST_CACHE_SERVERS];
    CacheSnapshot snapshots[MOST_CACHE_SERVERS][SNAPSHOTS];
    int64_t loaded_at[MOST_CACHE_SERVERS]; /* when old data was last loaded into it, or 0 */
    int16_t owners[SLOT_COUNT];
    unsigned slot_counts[MOST_CACHE_SERVERS];
    Migration *migrations[MOST_MIGRATIONS];
    const CacheName *half_read_set; /* or NULL */
    Topology *topology;             /* NULL after a change */
    unsigned topology_version;
    unsigned next_port;
    unsigned runs;
    unsigned births;
    uint64_t epoch;
    GPtrArray *watermarks; /* every text that was written */
    unsigned migrations_opened;
    unsigned snapshot_chance;
    bool is_newcomer[MOST_CACHE_SERVERS]; /* to a cluster, and not yet seen with its watermarks */
    bool is_healed;
} caches[MOST_TARGETS];
#define cache (caches[agenda_target])

static bool is_cluster(void)
{
    return setup.config->redis.mode == REDIS_CLUSTER;
}

CacheServer *cache_server(unsigned number)
{
    return &cache.servers[number];
}

/* ---- The topology ---- */

static Topology *build_topology(void)
{
    const RedisConfig *config = &setup.config->redis;
    Endpoint masters[MOST_CACHE_SERVERS];
    for (unsigned i = 0; i < setup.cache_servers; i++)
        masters[i] = (Endpoint){.host = "cache", .port = cache.servers[i].port};
    if (config->mode == REDIS_CLUSTER)
        return topology_of_slots(masters, cache.owners);
    if (config->mode == REDIS_SENTINEL)
        return topology_of_master(config->master, masters);
    return topology_of_config(config);
}

static Topology *present_topology(void)
{
    if (cache.topology == NULL)
        cache.topology = agenda_adopt(build_topology(), (GDestroyNotify)topology_unref);
    return cache.topology;
}

static void change_topology(void)
{
    cache.topology = NULL;
    cache.topology_version++;
}

Topology *cache_topology(void)
{
    return topology_ref(present_topology());
}

unsigned cache_topology_version(void)
{
    return cache.topology_version;
}

CacheServer *cache_server_at(const Endpoint *endpoint)
{
    for (unsigned i = 0; i < setup.cache_servers; i++)
        if (cache.servers[i].port == endpoint->port)
            return &cache.servers[i];
    return NULL;
}

bool cache_answers(const CacheServer *server)
{
    return agenda_now() >= MAX(server->down_until, server->hung_until);
}

static Migration *find_migration(unsigned slot)
{
    for (size_t i = 0; i < MOST_MIGRATIONS; i++)
        if (cache.migrations[i] != NULL && cache.migrations[i]->slot == slot)
            return cache.migrations[i];
    return NULL;
}

CacheServer *cache_importer(const CacheServer *server, unsigned slot)
{
    const Migration *migration = find_migration(slot);
    return migration != NULL && migration->from == server ? migration->to : NULL;
}

bool cache_holds_whole(const CacheServer *server, unsigned slot)
{
    return !is_cluster() ||
           (cache.owners[slot] == (int)server->number && find_migration(slot) == NULL);
}

bool cache_is_at_rest(const Topology *topology)
{
    if (topology != present_topology() && !topology_equal(topology, present_topology()))
        return false;
    for (size_t i = 0; i < MOST_MIGRATIONS; i++)
        if (cache.migrations[i] != NULL)
            return false;
    for (size_t i = 0; i < topology_count(topology); i++)
        if (!cache_answers(cache_server_at(&topology_node(topology, i)->endpoint)))
            return false;
    return true;
}

/* ---- Keys ---- */

bool cache_has_key(const CacheServer *server, const CacheName *name)
{
    for (name = name != NULL ? name->first_field : NULL; name != NULL; name = name->next_field)
        if (server->values[name->index].exists)
            return true;
    return false;
}

CacheServer *cache_locate(const CacheName *name)
{
    switch (setup.config->redis.mode) {
    case REDIS_CLUSTER: {
        CacheServer *owner = &cache.servers[cache.owners[name->slot]];
        CacheServer *importer = cache_importer(owner, name->slot);
        return importer != NULL && !cache_has_key(owner, name) ? importer : owner;
    }
    case REDIS_RING:
        return &cache.servers[topology_route(present_topology(), bytes_of_text(name->key))];
    default:
        return &cache.servers[name->slot % setup.cache_servers];
    }
}

static bool starts_with(Bytes key, const char *prefix)
{
    return key.len >= strlen(prefix) && memcmp(key.data, prefix, strlen(prefix)) == 0;
}

static bool is_denied(const CacheServer *server, Bytes key, const CacheName *name)
{
    if (setup.denies_own_keys && starts_with(key, "cachetail"))
        return true;
    if (server->denies_ballast && starts_with(key, "b0"))
        return true;
    if (server->denies_sets && starts_with(key, "tag:"))
        return true;
    return name != NULL && name_set_has(server->denied, name);
}

/* `name` is the key's, or NULL. */
static const char *object(const CacheServer *server, Bytes key, const CacheName *name,
                          bool is_asking)
{
    if (is_denied(server, key, name))
        return denied_reply;
    if (agenda_now() < server->busy_until)
        return busy_reply;
    if (!is_cluster())
        return NULL;
    unsigned slot = name != NULL ? name->slot : slot_of(key);
    const Migration *migration = find_migration(slot);
    if (cache.owners[slot] == (int)server->number)
        return migration != NULL && !cache_has_key(server, name) ? ask_reply : NULL;
    return is_asking && migration != NULL && migration->to == server ? NULL : moved_reply;
}

const char *cache_objection(const CacheServer *server, Bytes key, bool is_asking)
{
    return object(server, key, keyspace_find(key), is_asking);
}

static void take_snapshot(const CacheServer *server, unsigned place)
{
    CacheSnapshot *snapshot = &cache.snapshots[server->number][place];
    snapshot->count = keyspace_count();
    snapshot->migrations = cache.migrations_opened;
    memcpy(snapshot->values, server->values, snapshot->count * sizeof(CacheValue));
}

static void perhaps_take_snapshot(const CacheServer *server)
{
    if (dice_percent(cache.snapshot_chance))
        take_snapshot(server, dice_percent(5) ? SNAPSHOT_OLD
                                              : dice_between(SNAPSHOT_RECENT, SNAPSHOTS - 1));
}

void cache_report(CacheServer *server, const CacheName *name)
{
    server->written[name->first_field->index] = ++server->writes;
}

void cache_set(CacheServer *server, const CacheName *name, CacheValue value)
{
    CacheValue *old = &server->values[name->index];
    value.exists = true;
    value.written_at = agenda_instant().wall;
    value.birth = old->exists ? old->birth : ++cache.births;
    if (name->kind == NAME_BLOOM)
        perhaps_take_snapshot(server);
    *old = value;
    cache_report(server, name);
    server->offset++;
    if (name->member != NULL)
        cache_set(cache_locate(name->member), name->member, (CacheValue){0});
}

static bool is_anywhere(const CacheName *name)
{
    for (unsigned i = 0; i < setup.cache_servers; i++)
        for (CacheServer *copy = &cache.servers[i]; copy != NULL; copy = copy->lagging_replica)
            if (copy->values[name->index].exists)
                return true;
    return false;
}

void cache_prune(const CacheName *name)
{
    CacheServer *server = cache_locate(name->member);
    if (is_anywhere(name) || !cache_answers(server))
        return;
    server->values[name->member->index] = (CacheValue){0};
    cache_report(server, name->member);
}

void cache_expire_views(void)
{
    tell("the keys that the sets name expire");
    for (unsigned i = 0; i < keyspace_count_mapped(); i++) {
        const CacheName *name = keyspace_at(i);
        if (name->member == NULL)
            continue;
        cache_locate(name)->values[i] = (CacheValue){0};
        cache_report(cache_locate(name), name);
        cache_prune(name);
    }
}

/* A key that its set has lost is out of reach, for the application too. That is among the limits in
 * docs/tags.md, so the set is taken to have had it all along. */
static void mend_sets(void)
{
    for (unsigned i = 0; i < keyspace_count_mapped(); i++) {
        const CacheName *member = keyspace_at(i)->member;
        if (member == NULL || !is_anywhere(keyspace_at(i)))
            continue;
        CacheServer *server = cache_locate(member);
        server->values[member->index] = (CacheValue){.exists = true};
        cache_report(server, member);
    }
}

static unsigned remove_name(CacheServer *server, const CacheName *name)
{
    if (!server->values[name->index].exists)
        return 0;
    if (name->kind == NAME_FOREIGN || name->kind == NAME_MEMBER)
        story_fail("the foreign key %s is deleted", name->text);
    perhaps_take_snapshot(server);
    if (shop_stale_for(name, server->values[name->index].version) >= setup.config->settle) {
        take_snapshot(server, SNAPSHOT_HARMFUL);
        census_count(SAW_LATE_DELETE);
    }
    tell("Redis %u deletes %s", server->number, name->text);
    server->values[name->index] = (CacheValue){0};
    cache_report(server, name);
    server->offset++;
    return 1;
}

/* One UNLINK or HDEL. Returns the error reply, or NULL. */
static const char *unlink_key(CacheServer *server, Bytes key, Bytes field, unsigned *removed)
{
    const CacheName *first = keyspace_find(key);
    const char *reply = object(server, key, first, false);
    if (reply == ask_reply) {
        census_count(SAW_ASK);
        server = cache_importer(server, slot_of(key));
        reply = cache_answers(server) ? object(server, key, first, true)
                                      : "the target of a migration does not answer";
    }
    for (const CacheName *name = first; reply == NULL && name != NULL; name = name->next_field)
        if (field.data == NULL ||
            (name->field != NULL && bytes_equal(field, bytes_of_text(name->field))))
            *removed += remove_name(server, name);
    return reply;
}

unsigned cache_invalidate(CacheServer *server, Invalidation *item)
{
    unsigned removed = 0;
    const CacheName *name = keyspace_find(item->key);
    item->message = NULL;
    if (!item->alone && item->field.data == NULL && name != NULL && name->guard != NULL)
        item->message = unlink_key(server, bytes_of_text(name->guard->key), NO_FIELD, &removed);
    if (item->message == NULL || item->message == denied_reply)
        item->message = unlink_key(server, item->key, item->field, &removed);

    if (item->message == NULL) {
        item->outcome = OUTCOME_DONE;
    } else if (item->message == denied_reply) {
        item->outcome = OUTCOME_REFUSED;
        census_count(SAW_REFUSAL);
    } else if (item->message == moved_reply) {
        item->outcome = OUTCOME_MOVED;
        census_count(SAW_MOVED);
    } else {
        item->outcome = OUTCOME_RETRY;
    }
    return removed;
}

static const char *text_of_watermark(CacheValue value)
{
    return value.exists ? cache.watermarks->pdata[value.version] : "";
}

const char *cache_watermark(const CacheServer *server, const CacheName *name)
{
    return text_of_watermark(server->values[name->index]);
}

void cache_set_watermark_copy(CacheServer *server, const CacheName *copy, const char *text)
{
    GPtrArray *texts = cache.watermarks;
    if (texts->len == 0 || !g_str_equal(texts->pdata[texts->len - 1], text))
        g_ptr_array_add(texts, g_strdup(text));
    cache_set(server, copy, (CacheValue){.version = texts->len - 1});
}

void cache_set_watermark(CacheServer *server, const CacheName *name, const char *text)
{
    tell("Redis %u sets %s to \"%s\"", server->number, name->key, text);
    cache_set_watermark_copy(server, name, text);
    perhaps_take_snapshot(server);
    census_count(SAW_WATERMARK);
}

/* ---- Scans ---- */

/* What a scan lists for this name, or NULL. */
static const char *listed_text(const CacheServer *server, const CacheName *name,
                               const CacheName *hash, unsigned births_at_start)
{
    const CacheValue *value = &server->values[name->index];
    if (hash == NULL && name->field != NULL)
        return name->first_field == name && cache_has_key(server, name) ? name->key : NULL;
    if (!value->exists || (hash != NULL && name->first_field != hash))
        return NULL;
    /* Only what is there throughout a scan is sure to be listed. */
    if (value->birth > births_at_start && dice_percent(80))
        return NULL;
    return hash != NULL ? name->field : name->key;
}

ScanPage *cache_scan(const CacheServer *server, RedisScan *scan, bool is_asking,
                     const char **refusal)
{
    const CacheName *hash = NULL;
    *refusal = agenda_now() < server->busy_until ? busy_reply : NULL;
    if (scan->of.data != NULL) {
        hash = keyspace_find(scan->of);
        *refusal = object(server, scan->of, hash, is_asking);
        if (*refusal == NULL && cache_has_key(server, hash) && hash->field == NULL)
            *refusal = "WRONGTYPE Operation against a key holding the wrong kind of value";
    }
    if (*refusal != NULL)
        return NULL;
    if (scan->of.data != NULL && hash == NULL) {
        scan->cursor = 0;
        return scan_page_new(NULL, 0);
    }

    unsigned births = scan->cursor == 0 ? cache.births : scan->cursor >> CURSOR_PLACE_BITS;
    unsigned from = scan->cursor % (1 << CURSOR_PLACE_BITS);
    unsigned pages = hash == NULL ? setup.scan_pages : scan->kind == SCAN_OF_HASH ? 1 : 4;
    unsigned to = from + dice_between(1, 2 * MOST_NAMES / pages);
    if (from > 0 && dice_percent(10)) /* after the table has shrunk, some come again */
        from /= 2;
    g_autofree char *pattern = scan->pattern.data != NULL
                                   ? g_strndup((const char *)scan->pattern.data, scan->pattern.len)
                                   : g_strdup("*");
    Bytes listed[MOST_NAMES];
    size_t count = 0;
    for (unsigned place = from; place < MIN(to, MOST_NAMES); place++) {
        /* Each run of a server has an order of its own. */
        unsigned index = (place * (14 * server->run + 37) + 101 * server->run) % MOST_NAMES;
        const char *text =
            index < keyspace_count() ? listed_text(server, keyspace_at(index), hash, births) : NULL;
        if (text != NULL && fnmatch(pattern, text, 0) == 0)
            listed[count++] = bytes_of_text(text);
    }
    scan->cursor = to >= MOST_NAMES ? 0 : (uint64_t)births << CURSOR_PLACE_BITS | to;
    if (hash != NULL && hash->kind == NAME_MEMBER && scan->cursor != 0)
        cache.half_read_set = hash;
    return scan_page_new(listed, count);
}

/* ---- Migrations ---- */

static void give_slot(unsigned slot, CacheServer *server)
{
    cache.owners[slot] = (int16_t)server->number;
    cache.slot_counts[server->number]++;
    slot_set_put(&server->holding.owned, slot, true);
}

static void close_migration(Migration *migration)
{
    migration->is_open = false;
    slot_set_put(&migration->from->holding.leaving, migration->slot, false);
    for (size_t i = 0; i < MOST_MIGRATIONS; i++)
        if (cache.migrations[i] == migration)
            cache.migrations[i] = NULL;
}

static void finish_migration(Migration *migration)
{
    CacheServer *from = migration->from;
    tell("slot %u now belongs to Redis %u", migration->slot, migration->to->number);
    close_migration(migration);
    slot_set_put(&from->holding.owned, migration->slot, false);
    if (--cache.slot_counts[from->number] == 0)
        cache.is_newcomer[from->number] = true;
    give_slot(migration->slot, migration->to);
    migration->to->holding.epoch = ++cache.epoch;
    change_topology();
    census_count(SAW_SLOT_MOVED);
}

/* False if none is left. */
static bool move_one_key(Migration *migration)
{
    unsigned start = dice_below(keyspace_count());
    for (unsigned i = 0; i < keyspace_count(); i++) {
        const CacheName *name = keyspace_at((start + i) % keyspace_count());
        if (name->slot != migration->slot || !migration->from->values[name->index].exists)
            continue;
        tell("%s moves to Redis %u", name->key, migration->to->number);
        for (name = name->first_field; name != NULL; name = name->next_field) {
            CacheValue *value = &migration->from->values[name->index];
            if (value->exists)
                cache_set(migration->to, name, *value);
            *value = (CacheValue){0};
            cache_report(migration->from, name);
        }
        migration->from->offset++;
        return true;
    }
    return false;
}

static void go_on_migrating(void *data)
{
    Migration *migration = data;
    if (!migration->is_open)
        return;
    bool can_go_on = cache_answers(migration->from) && cache_answers(migration->to);
    if (can_go_on && !move_one_key(migration)) {
        finish_migration(migration);
        return;
    }
    int64_t pace = cache.is_healed || !can_go_on ? 100 * MILLISECOND : migration->pace;
    agenda_after(dice_between(0, pace), go_on_migrating, migration);
}

/* Only slots that hold something matter: those of the mapped keys, of the sets, and of the
 * watermarks. */
static unsigned choose_slot(void)
{
    if (setup.has_sets && dice_percent(40))
        return keyspace_at(keyspace_count_mapped() - 1 - dice_below(VIEW_COUNT))->member->slot;
    if (dice_percent(70))
        return keyspace_at(dice_below(keyspace_count_mapped()))->slot;
    if (setup.has_bloom && dice_percent(30))
        return keyspace_bloom()->slot;
    const Topology *topology = present_topology();
    g_autofree char *key = topology_own_key(topology, dice_below(topology_count(topology)), "");
    return slot_of(bytes_of_text(key));
}

static bool open_migration(unsigned slot, int64_t slowest_pace)
{
    Migration **place = &cache.migrations[dice_below(MOST_MIGRATIONS)];
    CacheServer *from = &cache.servers[cache.owners[slot]];
    CacheServer *to = &cache.servers[dice_below(setup.cache_servers)];
    if (*place != NULL || find_migration(slot) != NULL || from == to)
        return false;
    tell("slot %u begins to migrate from Redis %u to Redis %u", slot, from->number, to->number);
    *place = agenda_new(Migration);
    **place = (Migration){true, ++cache.migrations_opened,           slot, from,
                          to,   dice_span(MILLISECOND, slowest_pace)};
    slot_set_put(&from->holding.leaving, slot, true);
    agenda_after(dice_between(0, (*place)->pace), go_on_migrating, *place);
    return true;
}

bool cache_migrate_slot(void)
{
    return is_cluster() && open_migration(choose_slot(), 8 * SECOND);
}

bool cache_migrate_set(void)
{
    const CacheName *set = g_steal_pointer(&cache.half_read_set);
    return is_cluster() && set != NULL && open_migration(set->slot, MILLISECOND);
}

/* ---- Going back in time ---- */

/* The names of the server's watermarks, one for each partition. False if it is not in use. */
static bool find_watermarks(const CacheServer *server, const CacheName *names[MOST_PARTITIONS])
{
    const Topology *topology = present_topology();
    for (size_t node = 0; node < topology_count(topology); node++) {
        if (cache_server_at(&topology_node(topology, node)->endpoint) != server)
            continue;
        for (unsigned i = 0; i < setup.partitions; i++) {
            g_autofree char *key = progress_watermark_key(setup.config, i, topology, node);
            names[i] = keyspace_watermark(key);
        }
        return true;
    }
    return false;
}

static bool has_watermarks(const CacheServer *server)
{
    const CacheName *names[MOST_PARTITIONS];
    bool has_all = find_watermarks(server, names);
    for (unsigned i = 0; has_all && i < setup.partitions; i++)
        for (unsigned copy = 0; copy <= (names[i]->copies != NULL ? WATERMARK_COPIES : 0); copy++)
            has_all &= server->values[names[i]->index + copy].exists;
    return has_all;
}

bool cache_has_all_watermarks(void)
{
    for (unsigned i = 0; i < setup.cache_servers; i++)
        if ((!is_cluster() || cache.slot_counts[i] > 0) && !has_watermarks(&cache.servers[i]))
            return false;
    return true;
}

static const CacheSnapshot *choose_snapshot(const CacheServer *server)
{
    unsigned place = dice_percent(40) ? SNAPSHOT_HARMFUL : dice_below(SNAPSHOTS);
    return &cache.snapshots[server->number][place];
}

/* A node of a cluster drops the keys of slots that it neither owns nor is importing. */
static bool keeps_key(const CacheServer *server, const CacheSnapshot *snapshot, unsigned slot)
{
    if (!is_cluster() || cache.owners[slot] == (int)server->number)
        return true;
    const Migration *migration = find_migration(slot);
    return migration != NULL && migration->to == server &&
           migration->number <= snapshot->migrations;
}

static void restore(CacheServer *server, const CacheSnapshot *snapshot)
{
    for (unsigned i = 0; i < keyspace_count(); i++) {
        const CacheName *name = keyspace_at(i);
        CacheValue *value = &server->values[i];
        CacheValue old = {0};
        if (i < snapshot->count && keeps_key(server, snapshot, name->slot))
            old = snapshot->values[i];
        if (old.exists == value->exists && old.version == value->version &&
            old.added == value->added)
            continue;
        *value = old;
        value->restored_at = agenda_now();
        if (name->kind == NAME_WATERMARK)
            tell("  %s is now \"%s\"", name->key, text_of_watermark(old));
        else if (old.exists)
            tell("  %s is back, as of commit %u", name->text, old.version);
    }
    server->offset++;
    mend_sets();
    census_count(SAW_ROLLBACK);
}

/* The keys that had reached the target stay there, where no client can reach them. That is among
 * the limits in docs/failures.md, so they are taken out of the history. */
static void forget_migrations_from(const CacheServer *server)
{
    for (size_t i = 0; i < MOST_MIGRATIONS; i++) {
        Migration *migration = cache.migrations[i];
        if (migration == NULL || migration->from != server)
            continue;
        tell("the migration of slot %u is forgotten", migration->slot);
        for (unsigned index = 0; index < keyspace_count(); index++)
            if (keyspace_at(index)->slot == migration->slot)
                migration->to->values[index] = (CacheValue){0};
        close_migration(migration);
    }
    mend_sets();
}

bool cache_roll_back(CacheServer *server, bool is_failover)
{
    /* Another limit: a node that is joining a cluster has had nowhere to keep a watermark. */
    if (cache.is_newcomer[server->number] && !has_watermarks(server))
        return false;
    cache.is_newcomer[server->number] = false;

    RedisMode mode = setup.config->redis.mode;
    server->run = ++cache.runs;
    server->connections++;
    server->hung_until = 0;
    server->has_source_mark = server->was_promoted = false;
    server->lagging_replica = NULL;
    server->offset = dice_below(1000);
    if (is_failover && (mode == REDIS_SENTINEL || mode == REDIS_CLUSTER)) {
        server->port = cache.next_port++;
        server->holding.epoch = ++cache.epoch;
        change_topology();
    }
    tell("FAULT: Redis %u %s, and is run %u on port %u", server->number,
         is_failover ? "fails over" : "restarts from a snapshot", server->run, server->port);
    forget_migrations_from(server);
    if (dice_percent(10)) /* it has lost nothing */
        return true;
    static const CacheSnapshot empty;
    restore(server, dice_percent(5) ? &empty : choose_snapshot(server));
    return true;
}

static CacheServer *copy_server(const CacheServer *server)
{
    CacheServer *copy = agenda_new(CacheServer);
    *copy = *server;
    return copy;
}

void cache_change_ring(void)
{
    tell("FAULT: the ring changes, for readers and in the file");
    Config *former = setup.config;
    setup.config = setup.other_ring;
    setup.other_ring = former;
    change_topology();
    /* What comes within reach is no earlier wait's fault. */
    for (unsigned i = 0; i < setup.cache_servers; i++)
        for (CacheServer *copy = &cache.servers[i]; copy != NULL; copy = copy->lagging_replica)
            for (unsigned name = 0; name < keyspace_count(); name++)
                copy->values[name].restored_at = agenda_now();
    mend_sets();
    census_count(SAW_RING_CHANGE);
}

void cache_hand_name_over(CacheServer *server)
{
    tell("FAULT: the name of Redis %u moves, and the old server stays up", server->number);
    server->left = copy_server(server);
    server->moved_at = agenda_now();
    server->run = ++cache.runs;
    server->connections++;
    server->lagging_replica = NULL;
    census_count(SAW_NAME_MOVED);
}

bool cache_move_name(CacheServer *server)
{
    if (!redis_goes_by_name(&setup.config->redis))
        return false;
    cache_hand_name_over(server);
    return cache_roll_back(server, true);
}

static void release_replica(void *data)
{
    CacheServer *server = &cache.servers[((CacheServer *)data)->number];
    if (server->lagging_replica == data)
        server->lagging_replica = NULL;
}

void cache_hold_replica(CacheServer *server, int64_t duration)
{
    if (!setup.has_cache_replicas || server->lagging_replica != NULL)
        return;
    tell("FAULT: the replica of Redis %u lags for %.3f", server->number, (double)duration / SECOND);
    server->lagging_replica = copy_server(server);
    agenda_after(duration, release_replica, server->lagging_replica);
    census_count(SAW_CACHE_REPLICA_LAG);
}

bool cache_has_source_mark(void)
{
    for (unsigned i = 0; i < setup.cache_servers; i++)
        if (cache.servers[i].has_source_mark && (!is_cluster() || cache.slot_counts[i] > 0))
            return true;
    return false;
}

static bool is_older_snapshot(const CacheServer *server, const CacheSnapshot *snapshot,
                              const CacheName *const *names, WatermarkTest is_older)
{
    for (unsigned i = 0; i < MOST_PARTITIONS && names[i] != NULL; i++)
        if (names[i]->index >= snapshot->count ||
            !is_older(i, text_of_watermark(snapshot->values[names[i]->index]),
                      cache_watermark(server, names[i])))
            return false;
    return true;
}

bool cache_load_old_data(CacheServer *server, WatermarkTest is_older)
{
    const CacheName *names[MOST_PARTITIONS] = {0};
    if (is_cluster() || !find_watermarks(server, names))
        return false;
    for (int tries = 0; tries < SNAPSHOTS; tries++) {
        const CacheSnapshot *snapshot = choose_snapshot(server);
        if (is_older_snapshot(server, snapshot, names, is_older)) {
            tell("FAULT: old data is loaded into Redis %u while it runs", server->number);
            restore(server, snapshot);
            server->flushes++;
            cache.loaded_at[server->number] = agenda_now();
            return true;
        }
    }
    return false;
}

static unsigned shard_of(const CacheName *name)
{
    return name->slot * setup.hidden_shards / SLOT_COUNT;
}

/* Whether some copy of each watermark will show that the shard has gone back. */
static bool shows_on_shard(const CacheServer *server, const CacheSnapshot *loaded, unsigned shard,
                           WatermarkTest is_older)
{
    const CacheName *names[MOST_PARTITIONS];
    bool shows = has_watermarks(server) && find_watermarks(server, names);
    for (unsigned i = 0; shows && i < setup.partitions; i++) {
        const CacheName *copy = names[i]->copies;
        while (shard_of(copy) != shard)
            copy++;
        const CacheValue *values = &loaded->values[copy->index];
        shows = values[0].exists || values[1].exists
                    ? is_older(i, text_of_watermark(values[0]), cache_watermark(server, copy))
                    : is_older(i, NULL, cache_watermark(server, copy));
    }
    return shows;
}

bool cache_roll_back_shard(CacheServer *server, bool keeps_connections, WatermarkTest is_older)
{
    unsigned shard = dice_below(setup.hidden_shards);
    const CacheSnapshot *snapshot = choose_snapshot(server);
    CacheSnapshot mixed = {0};
    const CacheName *names[MOST_PARTITIONS];
    find_watermarks(server, names);
    for (; mixed.count < keyspace_count(); mixed.count++) {
        if (shard_of(keyspace_at(mixed.count)) != shard)
            mixed.values[mixed.count] = server->values[mixed.count];
        else if (mixed.count < snapshot->count)
            mixed.values[mixed.count] = snapshot->values[mixed.count];
    }
    if (keeps_connections && !shows_on_shard(server, &mixed, shard, is_older))
        return false;
    tell("FAULT: shard %u of %u behind Redis %u goes back in time%s", shard, setup.hidden_shards,
         server->number, keeps_connections ? ", and no connection breaks" : "");
    server->connections += !keeps_connections;
    server->lagging_replica = NULL;
    restore(server, &mixed);
    census_count(SAW_SHARD_ROLLBACK);
    return true;
}

void cache_evict_one(CacheServer *server)
{
    const CacheName *names[MOST_PARTITIONS];
    if (!has_watermarks(server) || !find_watermarks(server, names))
        return;
    const CacheName *name = names[dice_below(setup.partitions)];
    name += dice_percent(30) ? 0 : dice_between(1, WATERMARK_COPIES);
    tell("FAULT: Redis %u evicts %s", server->number, name->key);
    server->values[name->index] = (CacheValue){0};
}

void cache_load_silently(CacheServer *server)
{
    bool swaps = !is_cluster() && dice_percent(50);
    tell("FAULT: Redis %u gains keys after a %s", server->number, swaps ? "SWAPDB" : "flush");
    server->counts.swaps += swaps;
    server->flushes += !swaps;
    /* A reset shows only while fewer INFOs have run since than before it. */
    if (swaps && setup.appliers == 1 && dice_percent(30))
        server->counts = (CommandCounts){0};
    for (unsigned i = 0; i < keyspace_count_mapped(); i++) {
        const CacheName *name = keyspace_at(i);
        if (name->table == SHOP_PRODUCTS && cache_locate(name) == server &&
            !server->values[i].exists && shop_last_shown(0) == shop_last_logged())
            server->values[i] = (CacheValue){.exists = true, .version = shop_last_logged()->serial};
    }
    mend_sets();
    census_count(SAW_SILENT_LOAD);
}

bool cache_change_replid(CacheServer *server, bool was_replica)
{
    if (was_replica && (is_cluster() || setup.hides_identity || !has_watermarks(server)))
        return false;
    tell("FAULT: Redis %u has a new replid%s", server->number,
         was_replica ? ", and older data" : "");
    server->replid++;
    server->was_promoted |= was_replica;
    if (was_replica) {
        server->connections++;
        server->lagging_replica = NULL;
        restore(server, choose_snapshot(server));
    }
    return true;
}

void cache_evict(CacheServer *server, bool everything)
{
    server->flushes += everything;
    tell("FAULT: Redis %u %s", server->number, everything ? "is flushed" : "evicts some keys");
    for (unsigned i = 0; i < keyspace_count(); i++) {
        const CacheName *name = keyspace_at(i);
        CacheValue *value = &server->values[i];
        /* Old data that has lost its watermark cannot be noticed, which is among the limits. */
        bool may_go =
            name->kind == NAME_WATERMARK &&
            (value->restored_at == 0 || value->restored_at != cache.loaded_at[server->number]);
        if (everything || (may_go && dice_percent(70)))
            *value = (CacheValue){0};
    }
    server->offset++;
    mend_sets();
    perhaps_take_snapshot(server);
}

void cache_heal(void)
{
    cache.is_healed = true;
    for (CacheServer *server = cache.servers; server < cache.servers + setup.cache_servers;
         server++) {
        server->down_until = server->hung_until = server->slow_until = server->busy_until = 0;
        server->full_until = 0;
        server->denied = 0;
        server->lagging_replica = NULL;
        server->denies_ballast = server->denies_sets = false;
    }
}

void cache_begin(void)
{
    memset(&cache, 0, sizeof cache);
    cache.watermarks =
        agenda_adopt(g_ptr_array_new_with_free_func(g_free), (GDestroyNotify)g_ptr_array_unref);
    cache.snapshot_chance = dice_span(4, 64);
    cache.next_port = FIRST_CACHE_PORT;
    for (unsigned i = 0; i < setup.cache_servers; i++) {
        cache.servers[i].number = i;
        cache.servers[i].port = cache.next_port++;
        cache.servers[i].run = ++cache.runs;
        cache.servers[i].holding.epoch = ++cache.epoch;
    }
    if (is_cluster()) {
        unsigned masters = setup.cache_servers - 1;
        for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
            give_slot(slot, &cache.servers[slot * masters / SLOT_COUNT]);
        cache.is_newcomer[masters] = true;
    }
    for (unsigned i = 0; i < keyspace_count(); i++) {
        const CacheName *name = keyspace_at(i);
        if (name->kind == NAME_FOREIGN || name->kind == NAME_MAPPED || name->kind == NAME_MEMBER)
            cache_set(cache_locate(name), name, (CacheValue){0});
    }
    for (unsigned i = 0; i < setup.cache_servers; i++)
        for (unsigned place = 0; place < SNAPSHOTS; place++)
            take_snapshot(&cache.servers[i], place);
}
