#include "keyspace.h"

#include "agenda.h"
#include "cachetail/base/hash.h"
#include "cachetail/redis/guard.h"
#include "cachetail/redis/slot.h"
#include "cachetail/target/stored.h"

#define PAGES_OF_CATEGORY 2

/* Most of these nearly fit a template. */
static const char *const foreign_keys[] = {
    "user:1:session",
    "user:007",
    "user:admins",
    "user:",
    "user:999999999999999999999",
    "users:1",
    "cat:x:page:1",
    "cat:1:pages",
    "cat:1:page:pinned",
    "Brand:Bo1",
    "cart:9",
    "app:session",
    "app:view:pinned",
    "view:1:1",
    "admin:1:rights:old",
    "cachetail:{user:1:session}",
    "cachetail:{cat:1:page:pinned}",
    "cachetail/watermark/other/0",
};

static struct {
    CacheName names[MOST_NAMES];
    Bytes keys[MOST_NAMES];
    unsigned count;
    unsigned mapped;
    GHashTable *by_key; /* from a member of `keys` to the key's first name */
    GStringChunk *texts;
    const CacheName *bloom;
} keyspace;

static CacheName *add_name(NameKind kind, const char *key, const char *field)
{
    g_assert(keyspace.count < MOST_NAMES);
    unsigned index = keyspace.count++;
    CacheName *name = &keyspace.names[index];
    key = g_string_chunk_insert(keyspace.texts, key);
    keyspace.keys[index] = bytes_of_text(key);
    *name = (CacheName){.kind = kind,
                        .index = index,
                        .key = key,
                        .text = key,
                        .slot = slot_of(keyspace.keys[index]),
                        .first_field = name};
    if (field != NULL) {
        g_autofree char *text = g_strconcat(key, " field ", field, NULL);
        name->field = g_string_chunk_insert(keyspace.texts, field);
        name->text = g_string_chunk_insert(keyspace.texts, text);
    }
    CacheName *first = g_hash_table_lookup(keyspace.by_key, &keyspace.keys[index]);
    if (first == NULL) {
        g_hash_table_insert(keyspace.by_key, &keyspace.keys[index], name);
        return name;
    }
    name->first_field = first;
    name->next_field = first->next_field;
    first->next_field = name;
    return name;
}

/* `format` takes both parts, or only the first. */
static void add_mapped(ShopTable table, const char *format, int firsts, int seconds)
{
    for (int first = 1; setup.has_table[table] && first <= firsts; first++) {
        for (int second = 1; second <= seconds; second++) {
            char key[32];
            char field[] = {(char)('0' + second), '\0'};
            g_snprintf(key, sizeof key, format, first, second);
            CacheName *name = add_name(NAME_MAPPED, key, table == SHOP_CART ? field : NULL);
            name->table = table;
            name->parts[0] = first;
            name->parts[1] = second;
        }
    }
}

/* The views of each category, as far as a NameSet has room for them. */
static void add_views(void)
{
    static const int views[VIEW_COUNT][2] = {{1, 1}, {1, 2}, {1, 3}, {2, 1}, {3, 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        g_autofree char *key =
            g_strdup_printf(MEMBER_PREFIX "view:%d:%d", views[i][0], views[i][1]);
        CacheName *name = add_name(NAME_MAPPED, key, NULL);
        name->table = SHOP_PRODUCTS;
        memcpy(name->parts, views[i], sizeof name->parts);
    }
}

static const CacheName *add_member(int category, const char *member)
{
    g_autofree char *set = g_strdup_printf("tag:%s%d:all", setup.spells_sets ? "BO" : "", category);
    return add_name(NAME_MEMBER, set, member);
}

/* The last set has no other member, and so comes and goes. */
static void add_sets(void)
{
    for (CacheName *name = keyspace.names; name < keyspace.names + keyspace.mapped; name++)
        if (g_str_has_prefix(name->key, MEMBER_PREFIX))
            name->member = add_member(name->parts[0], name->key + strlen(MEMBER_PREFIX));
    for (int category = 1; category < CATEGORY_COUNT; category++) {
        add_member(category, "session");
        add_member(category, "view:pinned");
        if (setup.has_pages)
            add_member(category, "view:expired");
    }
}

void keyspace_begin(void)
{
    keyspace.count = 0;
    keyspace.by_key = agenda_adopt(bytes_table_new(NULL, NULL), (GDestroyNotify)g_hash_table_unref);
    keyspace.texts = agenda_adopt(g_string_chunk_new(2048), (GDestroyNotify)g_string_chunk_free);
    add_mapped(SHOP_USERS, "user:%d", USER_COUNT, 1);
    add_mapped(SHOP_PRODUCTS, "cat:%d:page:%d", CATEGORY_COUNT,
               setup.has_pages ? PAGES_OF_CATEGORY : 0);
    add_mapped(SHOP_CART, "cart:%d", CART_COUNT, PRODUCT_COUNT);
    add_mapped(SHOP_RIGHTS, "admin:%d:rights", ADMIN_COUNT, 1);
    if (setup.has_spellings) {
        add_mapped(SHOP_PRODUCTS, "brand:BO%d", CATEGORY_COUNT, 1);
        add_mapped(SHOP_PRODUCTS, "brand:bo%d", CATEGORY_COUNT, 1);
    }
    if (setup.has_sets)
        add_views();
    keyspace.mapped = keyspace.count;
    if (setup.has_sets)
        add_sets();

    /* No set names a key while it is leased, so leases are of no use for those. */
    g_autoptr(GString) guard = g_string_new(NULL);
    for (CacheName *name = keyspace.names; name < keyspace.names + keyspace.mapped; name++)
        if (name->field == NULL && name->member == NULL &&
            guard_name(bytes_of_text(name->key), guard))
            name->guard = add_name(NAME_GUARD, guard->str, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(foreign_keys); i++)
        add_name(NAME_FOREIGN, foreign_keys[i], NULL);
    add_name(NAME_FOREIGN, "cart:1", "total");
    add_name(NAME_FOREIGN, "cart:1", "01");
    add_name(NAME_FOREIGN, "cart:1:saved", "1");

    g_autofree char *bloom = bloom_key(setup.config, setup.config->mappings->pdata[0]);
    keyspace.bloom = add_name(NAME_BLOOM, bloom, NULL);
}

unsigned keyspace_count(void)
{
    return keyspace.count;
}

unsigned keyspace_count_mapped(void)
{
    return keyspace.mapped;
}

const CacheName *keyspace_at(unsigned index)
{
    return &keyspace.names[index];
}

const CacheName *keyspace_find(Bytes key)
{
    return g_hash_table_lookup(keyspace.by_key, &key);
}

const CacheName *keyspace_watermark(const char *key)
{
    const CacheName *name = keyspace_find(bytes_of_text(key));
    if (name != NULL)
        return name;
    CacheName *added = add_name(NAME_WATERMARK, key, NULL);
    for (unsigned i = 0; setup.hidden_shards > 0 && i < WATERMARK_COPIES; i++) {
        g_autofree char *copy = progress_watermark_copy_key(key, i);
        add_name(NAME_WATERMARK, copy, NULL);
        added->copies = added + 1;
    }
    return added;
}

const CacheName *keyspace_bloom(void)
{
    return keyspace.bloom;
}

NameSet keyspace_select(ShopTable table, int first, int second)
{
    NameSet set = 0;
    for (const CacheName *name = keyspace.names; name < keyspace.names + keyspace.mapped; name++)
        if (name->table == table && (first == ANY_PART || name->parts[0] == first) &&
            (second == ANY_PART || name->parts[1] == second))
            set |= 1U << name->index;
    return set;
}

NameSet keyspace_named_by(const CacheName *member)
{
    NameSet set = 0;
    for (unsigned i = 0; i < keyspace.mapped; i++)
        set |= (NameSet)(keyspace.names[i].member == member) << i;
    return set;
}
