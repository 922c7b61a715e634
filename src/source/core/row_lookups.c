#include "row_lookups.h"

#include "cachetail/mapping/keys_from.h"
#include "cachetail/query/lookup.h"
#include "rendering.h"

/* Of one statement. If the rows give parts of the key too, the server compares each row of its
 * result with all of them, so there are fewer. */
#define MOST_ROWS 512
#define MOST_ROWS_WITH_PARTS 64
#define MOST_VALUE_BYTES ((size_t)128 * 1024)
/* After a result that is this small, a statement may be for more rows again. */
#define SMALL_RESULT 1000
/* About what each takes, beside its values. */
#define LOOKUP_BYTES 1000
#define ROW_BYTES 32

struct RowLookup {
    Mapping *mapping;
    UserStatement *statement; /* NULL if the table's names make none */
    char *database;
    GBytes *identity; /* which those that could share a statement have in common */
    TableMatch match;
    GStringChunk *storage;
    Column *row_columns[MAX_INPUTS], *key_columns[MAX_INPUTS];
    bool from_result[MAX_INPUTS];
    bool has_own_parts; /* the rows give parts of the key */
    size_t most_rows;   /* for one statement: as it can be, and as results have allowed */
    size_t rows_now;
    KeySet rows; /* each is a StoredValue and its text, for each input that is needed */
};

typedef struct {
    uint32_t state, len;
} StoredValue;

static bool is_needed(const RowLookup *lookup, size_t input)
{
    const MappingInput *it = &lookup->mapping->inputs[input];
    return it->in_lookup || (it->in_key && !lookup->from_result[input]);
}

static void keep_name(RowLookup *lookup, Bytes *name)
{
    *name = bytes_keep(lookup->storage, *name);
}

static RowLookup *row_lookup_new(const Route *route)
{
    const Mapping *mapping = route->use->mapping;
    RowLookup *lookup = g_new(RowLookup, 1);
    *lookup =
        (RowLookup){mapping_share(mapping), mapping_keys_from(mapping, &route->use->match, NULL),
                    g_strdup(route->table->database), .match = route->use->match,
                    .storage = g_string_chunk_new(64)};
    keep_name(lookup, &lookup->match.database);
    keep_name(lookup, &lookup->match.table);
    for (size_t i = 0; i < mapping->table->stars; i++)
        keep_name(lookup, &lookup->match.captures[i]);
    for (size_t i = 0; i < mapping->input_count; i++) {
        if (route->row_columns[i] != NULL)
            lookup->row_columns[i] = column_copy(route->row_columns[i]);
        if (route->key_columns[i] != NULL)
            lookup->key_columns[i] = column_copy(route->key_columns[i]);
        lookup->from_result[i] = route->inputs[i].from_result;
        lookup->has_own_parts |= mapping->inputs[i].in_key && !lookup->from_result[i];
    }
    lookup->most_rows = lookup->has_own_parts ? MOST_ROWS_WITH_PARTS : MOST_ROWS;
    if (lookup->statement == NULL || !lookup_is_batchable(lookup->statement))
        lookup->most_rows = 1;
    lookup->rows_now = lookup->most_rows;
    return lookup;
}

void row_lookup_free(void *data)
{
    RowLookup *lookup = data;
    for (size_t i = 0; i < lookup->mapping->input_count; i++) {
        column_free(lookup->row_columns[i]);
        column_free(lookup->key_columns[i]);
    }
    key_set_clear(&lookup->rows);
    g_string_chunk_free(lookup->storage);
    g_free(lookup->database);
    g_bytes_unref(lookup->identity);
    user_statement_free(lookup->statement);
    mapping_free(lookup->mapping);
    g_free(lookup);
}

size_t row_lookup_count(const RowLookup *lookup)
{
    return lookup->rows.count;
}

static void read_row(const RowLookup *lookup, size_t row, Value *values)
{
    const uint8_t *at = key_set_at(&lookup->rows, row).data;
    for (size_t i = 0; i < lookup->mapping->input_count; i++) {
        StoredValue stored = {.state = VALUE_UNKNOWN};
        if (is_needed(lookup, i)) {
            memcpy(&stored, at, sizeof stored);
            at += sizeof stored + stored.len;
        }
        values[i] = (Value){stored.state, stored.len > 0 ? bytes_of(at - stored.len, stored.len)
                                                         : bytes_of_text("")};
    }
}

/* The same, with those that the result would give as unknown. */
static void read_parts(const RowLookup *lookup, size_t row, Value *values)
{
    read_row(lookup, row, values);
    for (size_t i = 0; i < lookup->mapping->input_count; i++)
        if (lookup->from_result[i])
            values[i].state = VALUE_UNKNOWN;
}

/* ---- Statements and their results ---- */

LookupQuery row_lookup_query(const RowLookup *lookup, RowRange *range, GString *text)
{
    size_t width = lookup->mapping->input_count, bytes = 0;
    size_t most = MIN(lookup->rows_now, lookup->rows.count - range->first);
    g_autofree Value *values = g_new(Value, most * width);
    for (range->count = 0; range->count < most && bytes < MOST_VALUE_BYTES; range->count++) {
        read_row(lookup, range->first + range->count, values + range->count * width);
        bytes += key_set_at(&lookup->rows, range->first + range->count).len;
    }
    LookupInputs rows = {(const Column *const *)lookup->row_columns, width, values, range->count};
    lookup_append(g_string_truncate(text, 0), lookup->statement, &rows, lookup->has_own_parts);
    return (LookupQuery){lookup->mapping, lookup->database, bytes_of_string(text)};
}

/* The rows that a statement found, on their way to being keys. */
typedef struct {
    const RowLookup *lookup;
    size_t fields[MAX_INPUTS]; /* that gives each input, or SIZE_MAX */
    GQuark name;
    GString *text;
    Batch *batch;
} LookupFinds;

static void add_found(const LookupFinds *keys, size_t row, const Bytes *cells)
{
    const RowLookup *lookup = keys->lookup;
    const Mapping *mapping = lookup->mapping;
    const Column *const *columns = (const Column *const *)lookup->key_columns;
    Value values[MAX_INPUTS];
    read_parts(lookup, row, values);
    for (size_t i = 0; i < mapping->input_count; i++) {
        const Bytes *cell = keys->fields[i] != SIZE_MAX ? &cells[keys->fields[i]] : NULL;
        if (cell != NULL)
            values[i] = (Value){cell->data != NULL ? VALUE_KNOWN : VALUE_NULL, *cell};
    }
    for (size_t key = 0; key < mapping->key_count; key++)
        if (!batch_add_rendered(keys->batch, keys->name, mapping, key, &lookup->match, values,
                                columns, keys->text))
            sweep_template(keys->batch, mapping, key, &lookup->match, values, columns,
                           (SweepReason){PB__SWEEP__CAUSE__PARTIAL_KEY,
                                         "keys_from does not give every part of the key"});
}

void row_lookup_add_keys(RowLookup *lookup, RowRange range, const LookupRows *found, Batch *batch)
{
    const Mapping *mapping = lookup->mapping;
    g_autoptr(GString) text = g_string_new(NULL);
    LookupFinds keys = {lookup, .name = g_quark_from_string(mapping->name), text, batch};
    for (size_t i = 0; i < mapping->input_count; i++) {
        keys.fields[i] = SIZE_MAX;
        for (size_t field = found->field_count; field-- > 0;)
            if (name_equal(found->names[field], mapping->inputs[i].name))
                keys.fields[i] = field;
    }
    bool tells_rows = lookup->has_own_parts && range.count > 1;
    for (size_t row = 0; row < found->row_count; row++) {
        const Bytes *cells = found->cells + row * found->field_count;
        Bytes marks = cells[found->field_count - 1];
        for (size_t i = 0; i < (tells_rows ? range.count : 1); i++)
            if (!tells_rows || marks.len != range.count || marks.data[i] != '0')
                add_found(&keys, range.first + i, cells);
    }
    if (found->row_count < SMALL_RESULT)
        lookup->rows_now = MIN(2 * lookup->rows_now, lookup->most_rows);
}

bool row_lookup_narrow(RowLookup *lookup, RowRange range)
{
    lookup->rows_now = MAX(range.count / 4, 1);
    return range.count > 1;
}

size_t row_lookup_give_up(const RowLookup *lookup, RowRange range, Batch *batch)
{
    for (size_t i = 0; i < (lookup->has_own_parts ? range.count : MIN(range.count, 1)); i++) {
        Value values[MAX_INPUTS];
        read_parts(lookup, range.first + i, values);
        for (size_t key = 0; key < lookup->mapping->key_count; key++)
            sweep_template(
                batch, lookup->mapping, key, &lookup->match, values,
                (const Column *const *)lookup->key_columns,
                (SweepReason){PB__SWEEP__CAUSE__LOOKUP_FAILED,
                              "keys_from failed, returned too much, or fell too far behind"});
    }
    return lookup->has_own_parts ? range.first + range.count : lookup->rows.count;
}

/* ---- Those of a batch ---- */

LookupSet *lookup_set_new(void)
{
    LookupSet *set = g_new(LookupSet, 1);
    *set =
        (LookupSet){g_ptr_array_new_with_free_func(row_lookup_free), .scratch = g_string_new(NULL)};
    return set;
}

void lookup_set_free(LookupSet *set)
{
    g_ptr_array_unref(set->all);
    key_set_clear(&set->identities);
    g_string_free(set->scratch, TRUE);
    g_free(set);
}

GPtrArray *lookup_set_take(LookupSet *set)
{
    GPtrArray *all = set->all;
    set->all = g_ptr_array_new_with_free_func(row_lookup_free);
    set->load = (LookupLoad){0};
    key_set_reset(&set->identities);
    return all;
}

static gboolean are_alike(const void *a, const void *b)
{
    return g_bytes_equal(((const RowLookup *)a)->identity, ((const RowLookup *)b)->identity);
}

void row_lookups_absorb(GPtrArray *lookups, GPtrArray *others)
{
    while (others->len > 0) {
        RowLookup *other = g_ptr_array_steal_index(others, others->len - 1);
        unsigned place = 0;
        if (!g_ptr_array_find_with_equal_func(lookups, other, are_alike, &place)) {
            g_ptr_array_add(lookups, other);
            continue;
        }
        for (size_t i = 0; i < other->rows.count; i++)
            key_set_add(&((RowLookup *)lookups->pdata[place])->rows, key_set_at(&other->rows, i));
        row_lookup_free(other);
    }
}

/* A RowLookup keeps its mapping, so no other can have that address meanwhile. */
static RowLookup *find_lookup(LookupSet *set, const Route *route)
{
    GString *identity = g_string_truncate(set->scratch, 0);
    uintptr_t head[] = {(uintptr_t)route->use->mapping, schema_generation(route->schema)};
    bytes_append(identity, bytes_of(head, sizeof head));
    g_string_append(g_string_append_c(g_string_append(identity, route->table->database), '\0'),
                    route->table->name);
    size_t number = key_set_add(&set->identities, bytes_of_string(identity));
    if (number == set->all->len) {
        RowLookup *lookup = row_lookup_new(route);
        lookup->identity = g_bytes_new(identity->str, identity->len);
        g_ptr_array_add(set->all, lookup);
        set->load.bytes += LOOKUP_BYTES;
    }
    return set->all->pdata[number];
}

bool lookup_set_add(LookupSet *set, const Route *route, const Value *values)
{
    const Mapping *mapping = route->use->mapping;
    if (!lookup_takes(mapping->keys_from, route->row_columns, values))
        return false;
    RowLookup *lookup = find_lookup(set, route);
    GString *row = g_string_truncate(set->scratch, 0);
    for (size_t i = 0; i < mapping->input_count; i++) {
        const Value *value = &values[i];
        if (lookup->most_rows > 1 && mapping->inputs[i].in_lookup && value->state == VALUE_NULL)
            return true; /* it equals nothing */
        if (!is_needed(lookup, i))
            continue;
        StoredValue stored = {value->state, value->state == VALUE_KNOWN ? value->text.len : 0};
        bytes_append(row, bytes_of(&stored, sizeof stored));
        bytes_append(row, bytes_of(value->text.data, stored.len));
    }
    size_t count = lookup->rows.count;
    if (lookup->statement != NULL && key_set_add(&lookup->rows, bytes_of_string(row)) == count) {
        set->load.statements += count % lookup->most_rows == 0;
        set->load.bytes += row->len + ROW_BYTES;
    }
    return lookup->statement != NULL;
}
