#include "setup.h"

#include "agenda.h"
#include "story.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

/* With keys this long, a few thousand rows fill a node's queue. */
#define BALLAST_LENGTH 120

#define CART_MAPPING                                                            \
    ",\n  { name = \"cart\"; table = \"shop.cart\"; key = \"cart:{user_id}\"; " \
    "field = \"{product_id}\"; }"

HistorySetup setups[MOST_TARGETS];

/* Both read every column of the members, and name that table only in their SQL. */
#define RIGHTS_BY_LOOKUP                                                                          \
    "table = \"shop.rights\"; "                                                                   \
    "keys_from = \"SELECT m.admin_id FROM (SELECT DISTINCT * FROM shop.members) m WHERE role_id " \
    "= {role_id}\";"
#define RIGHTS_BY_QUERY                                                               \
    "query = \"SELECT * FROM shop.members m LEFT JOIN shop.rights r USING (role_id) " \
    "WHERE m.admin_id = {admin_id}\";"

static void append_duration(GString *text, const char *name, int64_t least, int64_t most)
{
    g_string_append_printf(text, "%s = \"%" PRId64 "ms\"; ", name,
                           dice_span(least, most) / MILLISECOND);
}

static void append_servers(GString *text, const char *name, unsigned count)
{
    g_string_append_printf(text, "%s = [", name);
    for (unsigned i = 0; i < count; i++)
        g_string_append_printf(text, "%s\"cache:%u\"", i > 0 ? ", " : "", FIRST_CACHE_PORT + i);
    g_string_append(text, "]; ");
}

static void draw_redis(GString *text)
{
    static const RedisMode modes[] = {REDIS_SINGLE, REDIS_SINGLE,  REDIS_SENTINEL, REDIS_RING,
                                      REDIS_ALL,    REDIS_CLUSTER, REDIS_CLUSTER};
    RedisMode mode = modes[dice_below(G_N_ELEMENTS(modes))];
    g_string_append(text, "redis = { ");
    setup.cache_servers = 1;
    switch (mode) {
    case REDIS_SINGLE:
        g_string_append_printf(text, "host = \"cache:%u\"; ", FIRST_CACHE_PORT);
        break;
    case REDIS_SENTINEL:
        g_string_append(text, "sentinels = [\"sentinel\"]; master = \"main\"; ");
        break;
    case REDIS_RING:
    case REDIS_ALL:
        setup.cache_servers = dice_between(2, 3);
        append_servers(text, mode == REDIS_RING ? "ring" : "all", setup.cache_servers);
        break;
    case REDIS_CLUSTER:
        setup.cache_servers = dice_between(3, MOST_CACHE_SERVERS);
        append_servers(text, "cluster", 1);
        break;
    }
    append_duration(text, "timeout", 200 * MILLISECOND, 5 * SECOND);
    g_string_append(text, "};\n");
    /* The keyspace has room for the copies of only one target's watermarks. */
    if (mode == REDIS_SINGLE && setup.targets == 1 && dice_percent(25))
        setup.hidden_shards = dice_between(2, 4);
    setup.hides_identity = setup.hidden_shards > 0 || dice_percent(4);
    setup.denies_own_keys = !setup.hides_identity && dice_percent(4);
    setup.has_cache_replicas = dice_percent(20);
    setup.scan_pages = dice_percent(20) ? 40 : 3;
    setup.refuses_tracking = setup.hides_identity || setup.bulk == BULK_SWEEPS || dice_percent(15);
    setup.takes_values = mode != REDIS_ALL && !setup.denies_own_keys;
}

static void draw_mysql(GString *text)
{
    static const char *const lists[] = {"", "replicas = [\"replica1\"]; ",
                                        "replicas = [\"replica1\", \"replica2\"]; "};
    setup.replicas = dice_percent(50) ? dice_between(1, MOST_REPLICAS) : 0;
    g_string_append_printf(text, "mysql = { host = \"db\"; %s", lists[setup.replicas]);
    append_duration(text, "replica_timeout", SECOND, 8 * SECOND);
    g_string_append(text, "};\n");
}

static void draw_user_mapping(GString *text, bool may_write)
{
    bool refreshes = may_write && dice_percent(25);
    setup.has_bloom = may_write && dice_percent(20);
    g_string_append_printf(
        text, "  { name = \"user\"; table = \"shop.users\"; key = \"user:{id}\"; %s%s%s}",
        refreshes || setup.has_bloom ? "fields = [\"v\"]; " : "",
        refreshes ? "action = \"refresh\"; " : "", setup.has_bloom ? "bloom = true; " : "");
}

/* The sets are found by their keys, or by the index, or else by sweeps. */
static void draw_set_mapping(GString *text)
{
    static const size_t limits[] = {1, 3, 16, 16, 10000};
    setup.most_members = limits[dice_below(G_N_ELEMENTS(limits))];
    setup.set_latency = dice_percent(50) ? 250 * MILLISECOND : 3 * MILLISECOND;
    setup.spells_sets = setup.has_spellings && dice_percent(30);
    g_string_append_printf(text,
                           ",\n  { name = \"tags\"; table = \"shop.products\"; key = \"tag:%s\"; "
                           "members = \"view:{*}\"; member_prefix = \"" MEMBER_PREFIX "\"; "
                           "spare = [\"*:view:pinned\"]; }",
                           setup.spells_sets  ? "{price}:all"
                           : dice_percent(40) ? "{category}:{*}"
                                              : "{category}:all");
}

static void draw_mappings(GString *text, bool may_write, bool may_track)
{
    setup.has_table[SHOP_USERS] = true;
    setup.has_table[SHOP_PRODUCTS] = dice_percent(45) || setup.bulk == BULK_SWEEPS;
    setup.has_cascades = setup.has_table[SHOP_PRODUCTS] && dice_percent(70);
    setup.has_table[SHOP_CART] = dice_percent(40);
    setup.has_table[SHOP_RIGHTS] = setup.has_table[SHOP_MEMBERS] = dice_percent(40);
    setup.has_spellings = setup.has_table[SHOP_PRODUCTS] && may_track && dice_percent(60);
    setup.has_sets = setup.has_table[SHOP_PRODUCTS] && dice_percent(50);
    setup.has_pages = setup.has_table[SHOP_PRODUCTS] &&
                      (!setup.has_sets || setup.bulk == BULK_SWEEPS || dice_percent(40));
    g_string_append(text, "mappings = (\n");
    draw_user_mapping(text, may_write);
    if (setup.bulk == BULK_KEYS)
        g_string_append_printf(
            text, ",\n  { name = \"ballast\"; table = \"shop.users\"; key = \"b%0*d:{id}\"; }",
            BALLAST_LENGTH, 0);
    if (setup.has_pages)
        g_string_append(text,
                        ",\n  { name = \"pages\"; table = \"shop.products\"; "
                        "key = \"cat:{category}:page:{*}\"; spare = [\"cat:*:page:pinned\"]; }");
    if (setup.has_spellings)
        g_string_append(
            text, ",\n  { name = \"brand\"; table = \"shop.products\"; key = \"brand:{price}\"; }");
    if (setup.has_sets)
        draw_set_mapping(text);
    if (setup.has_table[SHOP_CART])
        g_string_append(text, CART_MAPPING);
    if (setup.has_table[SHOP_RIGHTS])
        g_string_append_printf(
            text, ",\n  { name = \"rights\"; key = \"admin:{admin_id}:rights\";\n    %s }",
            dice_percent(50) ? RIGHTS_BY_LOOKUP : RIGHTS_BY_QUERY);
    g_string_append(text, "\n);");
}

static void draw_settings(GString *text)
{
    g_string_append(text, "name = \"sim\"; ");
    int64_t delay = dice_between(50, 2000);
    g_string_append_printf(text, "settle = [\"%" PRId64 "ms\"", delay);
    for (int64_t more = dice_percent(50) ? dice_between(1, MOST_DELAYS - 1) : 0; more > 0; more--)
        g_string_append_printf(text, ", \"%" PRId64 "ms\"", delay += dice_between(1, 2500));
    g_string_append(text, "]; ");
    append_duration(text, "refresh_lag", SECOND, 10 * SECOND);
    if (setup.bulk == BULK_NONE && dice_percent(10))
        g_string_append(text, "sweep_rate = 20; ");
    g_string_append(text, "retry = { ");
    append_duration(text, "give_up_after", SECOND, 8 * SECOND);
    if (dice_percent(20))
        g_string_append(text, "auto_replay = \"never\"; ");
    else
        append_duration(text, "auto_replay", SECOND, 8 * SECOND);
    g_string_append(text, "};\n");
}

static Config *load_config(const GString *text)
{
    int file = memfd_create("sim.conf", 0);
    if (file < 0 || write(file, text->str, text->len) != (ssize_t)text->len)
        g_error("cannot write the configuration: %s", g_strerror(errno));
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    g_autoptr(GError) error = NULL;
    Config *config = config_load(path, &error);
    if (config == NULL)
        g_error("%s", error->message);
    close(file);
    config->most_sweeps = 4096;
    if (setup.has_sets)
        config->most_members = setup.most_members;
    return agenda_adopt(config, (GDestroyNotify)config_free);
}

static Config *load_edited(const GString *text, const char *from, const char *to)
{
    g_autoptr(GString) edited = g_string_new(text->str);
    return g_string_replace(edited, from, to, 1) > 0 ? load_config(edited) : NULL;
}

static void draw_target(GString *text, const char *name)
{
    setup.is_one_process = agenda_target == 0 && dice_percent(setup.targets > 1 ? 70 : 45);
    setup.appliers = setup.is_one_process ? 1 : dice_between(1, MOST_APPLIERS);
    setup.drops_released = setup.is_one_process && setup.targets == 1 && !name && dice_percent(15);
    if (name != NULL)
        g_string_append_printf(text, "target = \"%s\"; kafka = { brokers = \"broker:9092\"; };\n",
                               name);
    draw_settings(text);
    draw_mysql(text);
    draw_redis(text);
}

/* Takes over what draw_mappings() has drawn for the first target. */
static void share_mappings(void)
{
    const HistorySetup *first = &setups[0];
    memmove(setup.has_table, first->has_table, sizeof setup.has_table);
    setup.has_cascades = first->has_cascades;
    setup.has_bloom = first->has_bloom;
    setup.has_spellings = first->has_spellings;
    setup.has_pages = first->has_pages;
    setup.has_sets = first->has_sets;
    setup.spells_sets = first->spells_sets;
    setup.most_members = first->most_members;
    setup.set_latency = first->set_latency;
}

static void load_target(const GString *text)
{
    const char *limit = setup.hidden_shards > 0 ? "; Redis hides its shards"
                        : setup.hides_identity  ? "; Redis denies INFO"
                        : setup.denies_own_keys ? "; Redis denies cachetail*"
                                                : "";
    tell("partitions: %u; apply processes: %u, %s%s%s; the configuration:\n%s", setup.partitions,
         setup.appliers, setup.is_one_process ? "with the tail" : "and a tail apart", limit,
         setup.drops_released ? "; the journal drops what is released" : "", text->str);
    setup.config = load_config(text);
    setup.without_cart = agenda_target == 0 ? load_edited(text, CART_MAPPING, "") : NULL;
    setup.other_ring = load_edited(text, "ring = ", "hash = \"md5\"; ring = ");
}

static void draw_common(void)
{
    setup = (HistorySetup){.targets = dice_percent(20) ? 2 : 1};
    unsigned rarity = dice_below(600);
    setup.bulk = rarity < 2 ? BULK_KEYS : rarity < 3 ? BULK_SWEEPS : BULK_NONE;
    setup.length = dice_span(3 * SECOND, 24 * SECOND);
    setup.partitions = dice_percent(40) ? 1 : dice_between(2, MOST_PARTITIONS);
    setup.late_commits = dice_between(0, 50);
    setup.commit_gap = dice_span(200 * MILLISECOND, 4 * SECOND);
    setups[1] = setup;
    setups[1].fate = dice_below(FATE_COUNT);
}

void setup_draw(void)
{
    draw_common();
    const char *names[MOST_TARGETS] = {dice_percent(setup.targets > 1 ? 50 : 20) ? "eu" : NULL};
    names[1] = names[0] == NULL || dice_percent(60) ? "us" : NULL;
    GString *texts[MOST_TARGETS] = {0};
    bool may_write = true, may_track = true;
    unsigned replicas = 0;
    FOR_EACH_TARGET {
        draw_target(texts[agenda_target] = g_string_new(NULL), names[agenda_target]);
        may_write &= setup.takes_values;
        may_track &= !setup.refuses_tracking;
        setup.earlier_replicas = replicas;
        replicas += setup.replicas;
    }
    g_autoptr(GString) mappings = g_string_new(NULL);
    draw_mappings(mappings, may_write, may_track);
    FOR_EACH_TARGET {
        g_autoptr(GString) text = g_string_append(texts[agenda_target], mappings->str);
        setup.all_replicas = replicas;
        share_mappings();
        load_target(text);
    }
}
