#include "claims.h"

#include "cachetail/base/prefix_index.h"
#include "cachetail/schema/schema_fetch.h"

#define SHARDS_TYPED 4 /* of a pattern's tables; the others are taken to have the first's types */

typedef struct {
    KeyOwner *owner;
    const KeyClaim *claim;
    size_t closeness;
} ClaimOwner;

struct KeyClaims {
    const GPtrArray *mappings;
    GHashTable *claims; /* of KeyClaim, by mapping and shape */
    GHashTable *owners; /* of ClaimOwner, likewise */
    PrefixIndex *index;
};

static void claim_free(void *data)
{
    g_free(((KeyClaim *)data)->shape);
    g_free(data);
}

static void claim_owner_free(void *data)
{
    key_owner_free(((ClaimOwner *)data)->owner);
    g_free(data);
}

static char *identify(const KeyOwner *owner)
{
    return g_strconcat(owner->sweep->mapping, " ", shape_text(owner->key), NULL);
}

/* Literal text counts most, and then a type that is narrower than text. */
static size_t measure_closeness(const Pb__Shape *shape)
{
    size_t closeness = 0;
    for (size_t i = 0; i < shape->n_parts; i++) {
        Pb__Part__Kind kind = shape->parts[i]->kind;
        closeness += kind == PB__PART__KIND__LITERAL
                         ? 2 * shape->parts[i]->literal.len
                         : kind != PB__PART__KIND__ANY && kind != PB__PART__KIND__TEXT;
    }
    return closeness;
}

static const KeyClaim *find_claim(KeyClaims *claims, const Mapping *mapping, const KeyOwner *owner)
{
    g_autofree char *identity = identify(owner);
    KeyClaim *claim = g_hash_table_lookup(claims->claims, identity);
    if (claim == NULL) {
        claim = g_new(KeyClaim, 1);
        *claim = (KeyClaim){mapping, g_strdup(shape_text(owner->key)), key_claims_count(claims)};
        g_hash_table_insert(claims->claims, g_steal_pointer(&identity), claim);
    }
    return claim;
}

/* The tables of a pattern share a claim, whose shape leaves their names open. */
static void add_owners(KeyClaims *claims, const Mapping *mapping, const TableMatch *table,
                       const Column *const *columns)
{
    for (size_t key = 0; key < mapping->key_count; key++) {
        g_autoptr(KeyOwner) owner =
            key_owner_of_template(mapping, key, table, columns, claims->mappings);
        g_autofree char *identity = owner != NULL ? identify(owner) : NULL;
        if (owner == NULL || g_hash_table_contains(claims->owners, identity))
            continue;
        g_autoptr(KeyOwner) open =
            table != NULL && !table->is_named
                ? key_owner_of_template(mapping, key, NULL, columns, claims->mappings)
                : NULL;
        ClaimOwner *entry = g_new(ClaimOwner, 1);
        *entry = (ClaimOwner){owner, find_claim(claims, mapping, open != NULL ? open : owner),
                              measure_closeness(owner->sweep->key)};
        prefix_index_add(claims->index, shape_prefix(owner->key), entry);
        g_hash_table_insert(claims->owners, g_steal_pointer(&identity), entry);
        owner = NULL;
    }
}

/* A Use for each mapping of each table. */
static GArray *list_uses(const Config *config, const GPtrArray *tables, bool folds_names)
{
    g_autoptr(MappingIndex) index = mapping_index_new(config->mappings, folds_names);
    GArray *uses = g_array_new(FALSE, FALSE, sizeof(Use));
    for (unsigned i = 0; i < tables->len; i++) {
        const TableName *table = tables->pdata[i];
        mapping_index_find(index, table->database, table->name, uses);
    }
    return uses;
}

/* The names of a match are whole ones from the list of tables, and so end in a NUL. */
static Table *track(Schema *schema, const TableMatch *match)
{
    return schema_track(schema, (const char *)match->database.data,
                        (const char *)match->table.data);
}

static bool add_tables(KeyClaims *claims, const Config *config, Server *source, Schema *known,
                       const GPtrArray *tables, GError **error)
{
    g_autoptr(Schema) own = known == NULL ? schema_new(config, source->folds_names) : NULL;
    Schema *schema = known != NULL ? known : own;
    g_autoptr(GArray) uses = list_uses(config, tables, source->folds_names);
    g_autofree Table **read = g_new0(Table *, uses->len);
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < uses->len; i++) {
        const Use *use = &g_array_index(uses, Use, i);
        int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, use->mapping));
        g_hash_table_insert(counts, (void *)use->mapping, GINT_TO_POINTER(count + 1));
        read[i] = use->match.is_named || count < SHARDS_TYPED ? track(schema, &use->match) : NULL;
    }
    if (!schema_fetch_all(schema, source, error))
        return false;
    g_autoptr(GHashTable) models = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < uses->len; i++) {
        const Use *use = &g_array_index(uses, Use, i);
        const Table *table = read[i];
        if (table == NULL && mapping_names_table(use->mapping))
            table = g_hash_table_lookup(models, use->mapping);
        const Column *columns[MAX_INPUTS];
        if (table == NULL || table->access != TABLE_READABLE ||
            !schema_key_columns(schema, table, use->mapping, columns))
            continue;
        g_hash_table_insert(models, (void *)use->mapping, (void *)table);
        add_owners(claims, use->mapping, &use->match, columns);
    }
    for (unsigned i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        const Column *columns[MAX_INPUTS];
        if (mapping_query(mapping) != NULL && schema_find_sql_fault(schema, mapping) == NULL &&
            schema_key_columns(schema, NULL, mapping, columns))
            add_owners(claims, mapping, NULL, columns);
    }
    return true;
}

KeyClaims *key_claims_read(const Config *config, Server *source, Schema *known,
                           const GPtrArray *tables, GError **error)
{
    g_autoptr(KeyClaims) claims = g_new(KeyClaims, 1);
    *claims = (KeyClaims){config->mappings,
                          g_hash_table_new_full(g_str_hash, g_str_equal, g_free, claim_free),
                          g_hash_table_new_full(g_str_hash, g_str_equal, g_free, claim_owner_free),
                          prefix_index_new()};
    if (config->mappings != NULL && !add_tables(claims, config, source, known, tables, error))
        return NULL;
    return g_steal_pointer(&claims);
}

void key_claims_free(KeyClaims *claims)
{
    if (claims == NULL)
        return;
    prefix_index_free(claims->index);
    g_hash_table_unref(claims->owners);
    g_hash_table_unref(claims->claims);
    g_free(claims);
}

size_t key_claims_count(const KeyClaims *claims)
{
    return g_hash_table_size(claims->claims);
}

const KeyClaim *key_claims_find(const KeyClaims *claims, Bytes key)
{
    const ClaimOwner *best = NULL;
    for (PrefixSearch search = {.index = claims->index, .key = key}; prefix_index_next(&search);) {
        const ClaimOwner *entry = search.value;
        bool is_closer =
            best == NULL || entry->closeness > best->closeness ||
            (entry->closeness == best->closeness && entry->claim->number < best->claim->number);
        if (is_closer && key_owner_could_have(entry->owner, key))
            best = entry;
    }
    return best != NULL ? best->claim : NULL;
}
