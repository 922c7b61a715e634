/* What has become of the mappings since the tail last ran. A key that it has followed before, and
 * for which it may have missed a change since, is swept. One that it has never followed is not.
 *
 * Names do not decide: keys are the same if their skeletons are. */
#include "schema_private.h"

#define MOST_RETIRED 1000

#define MAPPING_CHANGE(text) ((SweepReason){PB__SWEEP__CAUSE__MAPPING_CHANGE, text})

/* A stored definition that has the skeleton of the key under review. */
typedef struct {
    const Pb__Definition *was;
    TablePattern *pattern;
    bool covers; /* the last run followed it, and it did all that the key needs on its tables */
    bool is_namesake;
    bool goes_on; /* as another mapping, which still has the key */
} Precedent;

static void precedent_clear(void *data)
{
    table_pattern_free(((Precedent *)data)->pattern);
}

static const Pb__Definition *find_current(const Schema *schema, const char *name)
{
    const GPtrArray *mappings = schema->config->mappings;
    for (unsigned i = 0; i < mappings->len; i++)
        if (g_str_equal(((const Mapping *)mappings->pdata[i])->name, name))
            return schema_of_mapping(schema, mappings->pdata[i])->definition;
    return NULL;
}

static GArray *find_precedents(const Schema *schema, const Pb__Definition *is, size_t key)
{
    GArray *precedents = g_array_new(FALSE, FALSE, sizeof(Precedent));
    g_array_set_clear_func(precedents, precedent_clear);
    for (unsigned i = 0; i < schema->definitions->len; i++) {
        const Pb__Definition *was = schema->definitions->pdata[i];
        if (!definition_has_skeleton(was, is->skeletons[key]))
            continue;
        const Pb__Definition *now = was->retired ? NULL : find_current(schema, was->name);
        Precedent precedent = {
            .was = was,
            .pattern = table_pattern_parse(was->table, NULL),
            .covers = !was->retired && definition_covers(was, is, key),
            .is_namesake = g_str_equal(was->name, is->name),
            .goes_on = now != NULL && now != is && definition_has_skeleton(now, is->skeletons[key]),
        };
        g_array_append_val(precedents, precedent);
    }
    return precedents;
}

/* A NULL `table` is the whole of the mapping's pattern. */
static bool had_table(const Schema *schema, const Precedent *precedent, const Mapping *mapping,
                      const Table *table)
{
    if (g_str_equal(precedent->was->table, mapping->table->text))
        return true;
    return table != NULL && precedent->pattern != NULL &&
           table_pattern_match(precedent->pattern, table->database, table->name,
                               schema->folds_names, NULL);
}

/* The definition under which the key's present values were written, if it gave other ones. */
static const Pb__Definition *find_other_value(const GArray *precedents, const Pb__Definition *is)
{
    const Pb__Definition *other = NULL;
    for (unsigned i = 0; *is->value != '\0' && i < precedents->len; i++) {
        const Precedent *precedent = &g_array_index(precedents, Precedent, i);
        bool is_same = g_str_equal(precedent->was->value, is->value);
        if (is_same && !precedent->was->retired)
            return NULL;
        if (!is_same && *precedent->was->value != '\0' && !precedent->goes_on && other == NULL)
            other = precedent->was;
    }
    return other;
}

/* A Bloom filter is kept under the mapping's name, and is dropped for being turned off only while
 * a mapping of that name has a value. Otherwise it may still be there, and lack rows. */
static const Pb__Definition *find_left_filter(const GArray *precedents, const Pb__Definition *is)
{
    const Pb__Definition *left = NULL;
    for (unsigned i = 0; is->bloom && i < precedents->len; i++) {
        const Precedent *precedent = &g_array_index(precedents, Precedent, i);
        if (precedent->is_namesake && !precedent->was->retired && *precedent->was->value != '\0')
            return NULL;
        if (precedent->is_namesake && precedent->was->bloom)
            left = precedent->was;
    }
    return left;
}

static bool is_covered(const Schema *schema, const GArray *precedents, const Mapping *mapping,
                       const Table *table)
{
    for (unsigned i = 0; i < precedents->len; i++) {
        const Precedent *precedent = &g_array_index(precedents, Precedent, i);
        if (precedent->covers && had_table(schema, precedent, mapping, table))
            return true;
    }
    return false;
}

/* The definition that the mapping takes the key over from. NULL if the key is new, or if the
 * mapping only brings one more table to a key that others go on following. */
static const Pb__Definition *find_forerunner(const Schema *schema, const GArray *precedents,
                                             const Mapping *mapping, const Table *table)
{
    bool is_followed = false;
    for (unsigned i = 0; i < precedents->len; i++)
        is_followed |= g_array_index(precedents, Precedent, i).goes_on;
    for (unsigned i = 0; i < precedents->len; i++) {
        const Precedent *precedent = &g_array_index(precedents, Precedent, i);
        if (!precedent->goes_on && (!is_followed || precedent->is_namesake ||
                                    had_table(schema, precedent, mapping, table)))
            return precedent->was;
    }
    return NULL;
}

static void sweep_now(Schema *schema, Table *table, const Mapping *mapping, size_t key,
                      SweepReason reason, Batch *sweeps)
{
    if (table != NULL)
        schema_sweep_key(schema, table, table_find_use(table, mapping), key, reason, sweeps);
    else
        schema_sweep_query(schema, mapping, reason, sweeps);
}

/* In the shape that the keys have now, and in the one that they had: no DDL was followed meanwhile.
 * With no table left, only keys that do not name one can be told to be the mapping's. */
static void sweep_since(Schema *schema, Table *table, const Mapping *mapping, size_t key,
                        const Pb__Definition *was, SweepReason reason, Batch *sweeps)
{
    sweep_now(schema, table, mapping, key, reason, sweeps);
    if (!definition_owns_as(was, schema_of_mapping(schema, mapping)->definition, key))
        return;
    g_autoptr(GPtrArray) types = columns_new();
    columns_unpack(was->key_columns, was->n_key_columns, false, types);
    if (table != NULL || !mapping_names_table(mapping))
        schema_sweep_as(schema, table, mapping, key, types, reason, sweeps);
}

static void review_key(Schema *schema, const MappingSchema *known, size_t key, Batch *sweeps,
                       Batch *unfollowed)
{
    const Mapping *mapping = known->mapping;
    g_autoptr(GArray) precedents = find_precedents(schema, known->definition, key);
    const Pb__Definition *other_value = find_other_value(precedents, known->definition);
    const Pb__Definition *left_filter = find_left_filter(precedents, known->definition);
    for (unsigned i = 0; i < MAX(known->tables->len, 1); i++) {
        Table *table = i < known->tables->len ? known->tables->pdata[i] : NULL;
        const Pb__Definition *was = left_filter;
        if (!is_covered(schema, precedents, mapping, table)) {
            const Pb__Definition *forerunner = find_forerunner(schema, precedents, mapping, table);
            was = forerunner != NULL ? forerunner : was;
            SweepReason prepared =
                MAPPING_CHANGE("an XA transaction was prepared before the mapping was loaded");
            if (unfollowed != NULL)
                sweep_now(schema, table, mapping, key, prepared, unfollowed);
        }
        if (other_value != NULL)
            sweep_since(schema, table, mapping, key, other_value,
                        MAPPING_CHANGE("the definition of its value was edited"), sweeps);
        else if (was != NULL)
            sweep_since(
                schema, table, mapping, key, was,
                MAPPING_CHANGE(
                    was->retired
                        ? "the mapping is back, and changes were missed while it was away"
                        : "the mapping was edited, and now covers changes that it passed over"),
                sweeps);
    }
}

/* Whether a current mapping will stand for it in a later review. */
static bool is_superseded(const Schema *schema, const Pb__Definition *was)
{
    const GPtrArray *mappings = schema->config->mappings;
    for (size_t key = 0; key < was->n_skeletons; key++) {
        bool has_table = false, has_value = *was->value == '\0';
        for (unsigned i = 0; i < mappings->len; i++) {
            const Pb__Definition *is = schema_of_mapping(schema, mappings->pdata[i])->definition;
            if (!definition_has_skeleton(is, was->skeletons[key]))
                continue;
            has_table |= g_str_equal(is->table, was->table) && definition_covers(is, was, key);
            has_value |= *is->value != '\0';
        }
        if (!has_table || !has_value)
            return false;
    }
    const Pb__Definition *namesake = was->bloom ? find_current(schema, was->name) : NULL;
    return !was->bloom || (namesake != NULL && *namesake->value != '\0');
}

void schema_review_mappings(Schema *schema, Batch *sweeps, Batch *unfollowed)
{
    const GPtrArray *mappings = schema->config->mappings;
    /* An older release stored none, which says nothing of what it followed. */
    for (unsigned i = 0; schema->definitions->len > 0 && i < mappings->len; i++) {
        const MappingSchema *known = schema_of_mapping(schema, mappings->pdata[i]);
        for (size_t key = 0; key < known->mapping->key_count; key++)
            review_key(schema, known, key, sweeps, unfollowed);
    }
    for (unsigned i = schema->definitions->len; i-- > 0;) {
        Pb__Definition *was = schema->definitions->pdata[i];
        was->retired = true;
        if (is_superseded(schema, was))
            g_ptr_array_remove_index(schema->definitions, i);
    }
    g_ptr_array_set_size(schema->definitions, (int)MIN(schema->definitions->len, MOST_RETIRED));
    schema->generation++;
}
