#include "promise.h"

#include "agenda.h"
#include "cachetail/binlog/visibility.h"
#include "census.h"
#include "model_mysql.h"
#include "model_redis.h"
#include "story.h"

static struct {
    int64_t cart_left_at;
    GHashTable *to_undo; /* a set of ShopCommits */
    GHashTable *excused; /* from a ShopCommit to a NameSet */
} promise;

static struct {
    uint32_t allowed_causes;
    bool allows_rewinds;
    bool had_redis_fault;
    unsigned passed_over; /* the serial of the last commit that does not count */
    int64_t last_work;
} targets[MOST_TARGETS];
#define ours (targets[agenda_target])

void promise_begin(void)
{
    memset(&promise, 0, sizeof promise);
    memset(targets, 0, sizeof targets);
    promise.to_undo =
        agenda_adopt(g_hash_table_new(NULL, NULL), (GDestroyNotify)g_hash_table_unref);
    promise.excused =
        agenda_adopt(g_hash_table_new(NULL, NULL), (GDestroyNotify)g_hash_table_unref);
    if (setup.has_table[SHOP_PRODUCTS])
        promise_allow_sweeps(PB__SWEEP__CAUSE__PARTIAL_KEY);
    if (setup.has_cascades) {
        promise_allow_sweeps(PB__SWEEP__CAUSE__CASCADE);
        promise_allow_sweeps(PB__SWEEP__CAUSE__SCHEMA_CHANGE); /* a TRUNCATE under a snapshot */
    }
}

void promise_pass_over_commits(void)
{
    ours.passed_over = shop_count_commits() - 1;
}

WaitScope promise_scope_now(void)
{
    return (WaitScope){agenda_now(), shop_last_shown(VISIBILITY_SOURCE)->serial,
                       .only_users = false};
}

static NameSet excused_names(const ShopCommit *commit)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(promise.excused, commit));
}

static NameSet names_of_record(const Pb__Record *record)
{
    NameSet names = record->n_sweeps > 0 ? UINT32_MAX : 0;
    for (RecordKeys keys = {.record = record}; record_next_key(&keys);)
        for (const CacheName *name = keyspace_find(keys.key); name != NULL; name = name->next_field)
            names |= name->kind == NAME_MAPPED ? 1U << name->index : keyspace_named_by(name);
    return names;
}

void promise_note_dropped(const Pb__Record *record)
{
    if (record->position == NULL)
        return;
    g_autoptr(Position) position = position_from_pb(record->position, NULL);
    unsigned shown_by_all = UINT_MAX;
    FOR_EACH_TARGET
        for (size_t server = 0; server <= setup.replicas; server++)
            shown_by_all = MIN(shown_by_all, shop_last_shown(server)->serial);
    for (const ShopCommit *commit = shop_last_logged(); commit->serial > shown_by_all;
         commit = commit->parent) {
        g_autoptr(GtidSet) own = gtid_set_new(FLAVOR_MYSQL);
        gtid_set_add(own, &commit->gtid);
        if (gtid_set_contains(position->gtids, own))
            g_hash_table_insert(promise.excused, (void *)commit,
                                GUINT_TO_POINTER(excused_names(commit) | names_of_record(record)));
    }
}

/* A lookup sees the present. If a later commit has taken the admin out of the role, the lookup may
 * not find the key, which is then that commit's to delete. */
static bool may_elude_lookup(const ShopCommit *commit, const CacheName *name)
{
    if (!name_set_has(commit->looked_up, name))
        return false;
    for (unsigned serial = commit->serial + 1; serial < shop_count_commits(); serial++) {
        const ShopCommit *later = shop_commit(serial);
        for (int role = 1; role <= ROLE_COUNT; role++)
            if (name_set_has(shop_admins_of(&later->parent->state, role), name) &&
                !name_set_has(shop_admins_of(&later->state, role), name))
                return true;
    }
    return false;
}

/* A sweep that asks MySQL is one of its readers, and may have seen a row that a failover has lost.
 */
static bool may_have_fooled_sweep(const ShopCommit *commit, const CacheName *name)
{
    for (unsigned serial = commit->serial + 1; serial < shop_count_commits(); serial++)
        if (shop_commit(serial)->lost_in != 0 && name_set_has(shop_commit(serial)->inserted, name))
            return census_has_seen(SAW_ROW_CHECK);
    return false;
}

/* A commit in the scope whose change the value lacks, or NULL. */
static const ShopCommit *find_missed_commit(WaitScope scope, const CacheName *name,
                                            const CacheValue *value)
{
    NameSet users = shop_users_of(&shop_last_logged()->state);
    for (const ShopCommit *commit = shop_last_logged(); commit->serial > value->version;
         commit = commit->parent) {
        if (commit->serial > scope.last_commit || commit->serial <= ours.passed_over)
            continue;
        NameSet promised = commit->touched & ~excused_names(commit);
        if (name->kind == NAME_BLOOM
                ? (promised & commit->inserted & users & ~value->added) != 0
                : name_set_has(promised, name) && !may_elude_lookup(commit, name) &&
                      !may_have_fooled_sweep(commit, name))
            return commit;
    }
    return NULL;
}

static bool has_moved_since(const CacheServer *server, int64_t time)
{
    return server->left != NULL && server->moved_at >= time;
}

static char *find_stale_copy(WaitScope scope, const CacheName *name)
{
    if (name->member != NULL && has_moved_since(cache_locate(name->member), scope.began))
        return NULL;
    for (unsigned copy = 0; copy < 2 * setup.cache_servers; copy++) {
        unsigned i = copy / 2;
        const CacheServer *server =
            copy % 2 == 0 ? cache_server(i) : cache_server(i)->lagging_replica;
        if (server == NULL || (copy % 2 == 1 && scope.only_masters) ||
            has_moved_since(server, scope.began))
            continue;
        /* A cluster's replica redirects for a slot that its master has given away. */
        bool is_routed = setup.config->redis.mode == REDIS_RING ||
                         (setup.config->redis.mode == REDIS_CLUSTER && copy % 2 == 1);
        if (is_routed && cache_server(i) != cache_locate(name))
            continue;
        const CacheValue *value = &server->values[name->index];
        if (!value->exists || value->restored_at >= scope.began ||
            (value->is_slow && !scope.all_passes))
            continue;
        const ShopCommit *missed = find_missed_commit(scope, name, value);
        if (missed != NULL)
            return g_strdup_printf("%s on Redis %u%s is as of commit %u, and lacks commit %u",
                                   name->text, i, copy % 2 == 0 ? "" : "'s replica", value->version,
                                   missed->serial);
    }
    return NULL;
}

char *promise_find_stale(WaitScope scope)
{
    char *stale = setup.has_bloom ? find_stale_copy(scope, keyspace_bloom()) : NULL;
    for (unsigned i = 0; stale == NULL && i < keyspace_count_mapped(); i++)
        if ((!scope.only_users || keyspace_at(i)->table == SHOP_USERS) &&
            (keyspace_at(i)->table != SHOP_CART || scope.began > promise.cart_left_at))
            stale = find_stale_copy(scope, keyspace_at(i));
    return stale;
}

void promise_note_cart_left(void)
{
    promise.cart_left_at = agenda_now();
}

void promise_expect_undoing(void)
{
    for (unsigned serial = 0; serial < shop_count_commits(); serial++)
        if (shop_commit(serial)->lost_in == shop_source_number())
            g_hash_table_add(promise.to_undo, (void *)shop_commit(serial));
}

char *promise_find_lost_value(void)
{
    for (unsigned i = 0; i < keyspace_count_mapped(); i++) {
        const CacheName *name = keyspace_at(i);
        const CacheValue *value = &cache_locate(name)->values[i];
        for (const ShopCommit *commit = shop_commit(value->version);
             value->exists && commit->lost_in != 0; commit = commit->parent)
            if (name_set_has(commit->touched, name) &&
                g_hash_table_contains(promise.to_undo, commit))
                return g_strdup_printf("%s holds what the lost commit %u wrote", name->text,
                                       commit->serial);
    }
    return NULL;
}

void promise_note_redis_fault(void)
{
    ours.had_redis_fault = true;
}

void promise_check_first_pass(const Pb__Record *record)
{
    for (RecordKeys keys = {.record = record}; !ours.had_redis_fault && record_next_key(&keys);) {
        const CacheName *name = keyspace_find(keys.key);
        if (name == NULL || name->kind != NAME_MAPPED || name->field != NULL ||
            !record->keys[keys.group]->deleted)
            continue;
        const CacheValue *value = &cache_locate(name)->values[name->index];
        if (value->exists && value->written_at < record->time)
            story_fail("the first pass has left %s, which only another target has deleted",
                       name->text);
        census_count(SAW_FOREIGN_MARK);
    }
}

void promise_allow_sweeps(Pb__Sweep__Cause cause)
{
    bool is_own = cause == PB__SWEEP__CAUSE__RECOVERY || cause == PB__SWEEP__CAUSE__REQUESTED;
    for (unsigned i = 0; i < MOST_TARGETS; i++)
        if (!is_own || i == agenda_target)
            targets[i].allowed_causes |= 1U << cause;
}

void promise_allow_all_sweeps(void)
{
    ours.allowed_causes = UINT32_MAX;
}

void promise_allow_rewinds(void)
{
    ours.allows_rewinds = true;
    if (setup.drops_released) /* a sweep takes the place of records that are gone */
        promise_allow_sweeps(PB__SWEEP__CAUSE__RECOVERY);
}

void promise_check_sweep(Pb__Sweep__Cause cause, const char *reason)
{
    if ((ours.allowed_causes >> cause & 1) == 0)
        story_fail("a needless sweep, of cause %d: %s", (int)cause, reason);
}

void promise_check_scan(void)
{
    if (ours.allowed_causes == 0)
        story_fail("a needless sweep: nothing has happened that calls for one");
}

void promise_check_rewind(const char *message)
{
    if (!ours.allows_rewinds)
        story_fail("a needless rewind: %s", message);
}

void promise_note_work(void)
{
    ours.last_work = agenda_now();
}

int64_t promise_last_work(void)
{
    return ours.last_work;
}
