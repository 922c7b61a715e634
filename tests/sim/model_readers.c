#include "model_readers.h"

#include "agenda.h"
#include "cachetail/binlog/visibility.h"
#include "census.h"
#include "model_mysql.h"
#include "story.h"

/* Readers mostly want what one of the last few commits has changed. */
#define HOT_COMMITS 4

typedef struct {
    const CacheName *name;
    unsigned version;
    unsigned token; /* of its lease, or 0 */
    bool is_slow;
} CacheFill;

static struct {
    bool has_ended;
    unsigned tokens;
    int64_t pause;
} readers_of[MOST_TARGETS];
#define readers (readers_of[agenda_target])

unsigned lease_take(CacheServer *server, const CacheName *name)
{
    cache_set(server, name->guard, (CacheValue){.version = ++readers.tokens});
    return readers.tokens;
}

bool lease_fill(CacheServer *server, const CacheName *name, unsigned token, unsigned version)
{
    CacheValue *guard = &server->values[name->guard->index];
    if (!guard->exists || guard->version != token) {
        census_count(SAW_LEASE_LOST);
        return false;
    }
    /* If a rollback has brought the lease back, what it lets in is that rollback's doing. */
    cache_set(server, name, (CacheValue){.version = version, .restored_at = guard->restored_at});
    *guard = (CacheValue){0};
    cache_report(server, name->guard);
    return true;
}

static void finish_fill(void *data)
{
    const CacheFill *fill = data;
    CacheServer *server = cache_locate(fill->name);
    const CacheName *member = fill->name->member;
    if (!cache_answers(server) || (member != NULL && !cache_answers(cache_locate(member))))
        return;
    if (fill->token == 0)
        cache_set(server, fill->name,
                  (CacheValue){.version = fill->version, .is_slow = fill->is_slow});
    else if (!cache_holds_whole(server, fill->name->slot) ||
             !lease_fill(server, fill->name, fill->token, fill->version))
        return;
    if (fill->is_slow && shop_stale_for(fill->name, fill->version) >= setup.config->settle)
        census_count(SAW_SLOW_WRITE);
    tell("a reader%s puts %s on Redis %u, as of commit %u", fill->token != 0 ? " with a lease" : "",
         fill->name->text, server->number, fill->version);
    if (shop_stale_for(fill->name, fill->version) >= 0)
        census_count(SAW_STALE_WRITE);
}

static const CacheName *choose_name(void)
{
    unsigned back = dice_below(MIN(shop_log_length(), HOT_COMMITS));
    NameSet hot = shop_log_at(shop_log_length() - 1 - back)->touched;
    unsigned index = dice_below(keyspace_count_mapped());
    if (hot != 0 && dice_percent(75))
        while (!name_set_has(hot, keyspace_at(index)))
            index = (index + 1) % keyspace_count_mapped();
    return keyspace_at(index);
}

static void read_through_cache(void)
{
    const CacheName *name = choose_name();
    CacheServer *server = cache_locate(name);
    size_t database = dice_below(1 + setup.replicas);
    if (!cache_answers(server) || server->values[name->index].exists || !shop_answers(database))
        return;
    if (name->member != NULL && dice_percent(50))
        cache_prune(name);
    CacheFill *fill = agenda_new(CacheFill);
    *fill = (CacheFill){.name = name, .version = shop_last_shown(database)->serial};
    int64_t longest = setup.config->settle - 1;
    if (name->guard != NULL && !setup.denies_own_keys && cache_holds_whole(server, name->slot) &&
        dice_percent(15)) {
        fill->token = lease_take(server, name);
        longest = 8 * SECOND;
    } else if (setup.config->delays.count > 1 && dice_percent(25)) {
        fill->is_slow = true;
        longest = setup.config->last_delay - 1;
    }
    agenda_after(dice_percent(10) ? longest : dice_span(100, longest), finish_fill, fill);
}

void readers_load_views(void)
{
    for (unsigned i = 0; shop_answers(VISIBILITY_SOURCE) && i < keyspace_count_mapped(); i++) {
        if (keyspace_at(i)->member == NULL)
            continue;
        cache_prune(keyspace_at(i));
        CacheFill *fill = agenda_new(CacheFill);
        *fill = (CacheFill){.name = keyspace_at(i),
                            .version = shop_last_shown(VISIBILITY_SOURCE)->serial,
                            .is_slow = setup.config->delays.count > 1 && dice_percent(50)};
        agenda_after((fill->is_slow ? setup.config->last_delay : setup.config->settle) - 1,
                     finish_fill, fill);
    }
}

static void build_filter(void)
{
    const CacheName *name = keyspace_bloom();
    CacheServer *server = cache_locate(name);
    if (!cache_answers(server) || !cache_holds_whole(server, name->slot) ||
        server->values[name->index].exists || !shop_answers(VISIBILITY_SOURCE))
        return;
    unsigned version = shop_last_shown(VISIBILITY_SOURCE)->serial;
    tell("the Bloom filter is built on Redis %u, as of commit %u", server->number, version);
    cache_set(server, name, (CacheValue){.version = version});
}

static void read_on(G_GNUC_UNUSED void *data)
{
    if (readers.has_ended)
        return;
    read_through_cache();
    if (setup.has_bloom && dice_percent(10))
        build_filter();
    agenda_after(dice_between(0, readers.pause), read_on, NULL);
}

void readers_begin(void)
{
    readers.has_ended = false;
    readers.tokens = 0;
    readers.pause = dice_span(20 * MILLISECOND, 160 * MILLISECOND);
    read_on(NULL);
}

void readers_end(void)
{
    readers.has_ended = true;
}
