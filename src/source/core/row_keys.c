#include "row_keys.h"

#include "cachetail/mysql/literal.h"
#include "cachetail/schema/lookback_plan.h"

struct RowBuffers {
    Value before[MAX_INPUTS];
    Value after[MAX_INPUTS];
    GString *scratch[2 * MAX_INPUTS]; /* for each of those */
    GString *text;
};

static inline Bytes field_in(const Mapping *mapping, const GString *text, size_t key_len)
{
    return mapping->field != NULL ? bytes_of(text->str + key_len, text->len - key_len) : NO_FIELD;
}

/* Adds the exact key of one template, if the row has one, and its folded form, which no index
 * holds. False if it takes a sweep. `name` is the mapping's, and `text` is scratch. */
static inline bool batch_add_rendered(Batch *batch, GQuark name, const Mapping *mapping, size_t key,
                                      const TableMatch *table, const Value *values,
                                      const Column *const *columns, GString *text)
{
    size_t len = 0;
    text->len = 0;
    Rendered rendered = mapping_render(mapping, key, table, values, text, &len);
    if (rendered != RENDERED_KEY || text->len > RECORD_KEY_LIMIT)
        return rendered == RENDERED_NONE;
    if (mapping->members != NULL)
        batch_mark_sets(batch, name, mapping->members);
    Folding folding = mapping_folding(mapping, key, columns);
    batch_add_spellings(batch, name, bytes_of(text->str, len), field_in(mapping, text, len),
                        folding);
    if (folding == 0 && (mapping->field == NULL || template_folding(mapping->field, columns) == 0))
        return true;
    size_t own = text->len;
    rendered = mapping_render_folded(mapping, key, table, values, columns, text, &len);
    Bytes folded = bytes_of(text->str + own, text->len - own);
    if (rendered == RENDERED_KEY && folded.len <= RECORD_KEY_LIMIT &&
        !bytes_equal(folded, bytes_of(text->str, own)))
        batch_add_key(batch, name, bytes_of(folded.data, len), field_in(mapping, text, own + len));
    return true;
}

/* ---- Lookups ---- */

struct RowLookup {
    const Mapping *mapping;
    GString *identity; /* the statement, and then all else that the keys depend on */
    size_t statement_len;
    char *database;
    TableMatch match;
    Value *values;
    GStringChunk *storage;
    Column **columns;
};

/* Copies the row's values, with those that the result would give as unknown. */
static void row_lookup_mask(const Route *route, const Value *values, Value *masked)
{
    for (size_t i = 0; i < route->use->mapping->input_count; i++)
        masked[i] = route->inputs[i].from_result ? (Value){.state = VALUE_UNKNOWN} : values[i];
}

void row_lookup_free(void *data)
{
    RowLookup *lookup = data;
    for (size_t i = 0; i < lookup->mapping->input_count; i++)
        column_free(lookup->columns[i]);
    g_free(lookup->columns);
    g_free(lookup->values);
    g_string_chunk_free(lookup->storage);
    g_string_free(lookup->identity, TRUE);
    g_free(lookup);
}

/* NULL if the row lacks a value that the statement or the keys need. */
static RowLookup *row_lookup_new(const Route *route, const Value *values)
{
    const Mapping *mapping = route->use->mapping;
    const UserStatement *keys_from = mapping->keys_from;
    g_autoptr(GString) statement = g_string_new(keys_from->sql[0]);
    for (size_t i = 0; i < keys_from->count; i++) {
        size_t input = keys_from->inputs[i];
        if (!sql_append_value(statement, &values[input], route->inputs[input].column))
            return NULL;
        g_string_append(statement, keys_from->sql[i + 1]);
    }
    RowLookup *lookup = g_new(RowLookup, 1);
    *lookup = (RowLookup){.mapping = mapping,
                          .statement_len = statement->len,
                          .values = g_new(Value, mapping->input_count),
                          .storage = g_string_chunk_new(64),
                          .columns = g_new0(Column *, mapping->input_count)};
    lookup->identity = g_steal_pointer(&statement);
    lookup->database = g_string_chunk_insert(lookup->storage, route->table->database);
    const char *table = g_string_chunk_insert(lookup->storage, route->table->name);
    table_pattern_match(mapping->table, lookup->database, table, schema_folds_names(route->schema),
                        &lookup->match);
    g_string_append_printf(lookup->identity, "\n%s %zu %s%s", mapping->name,
                           strlen(lookup->database), lookup->database, table);
    row_lookup_mask(route, values, lookup->values);
    for (size_t i = 0; i < mapping->input_count; i++) {
        Value *value = &lookup->values[i];
        if (route->key_columns[i] != NULL)
            lookup->columns[i] = column_copy(route->key_columns[i]);
        if (value->state == VALUE_KNOWN && value->text.len > 0)
            value->text.data = (uint8_t *)g_string_chunk_insert_len(
                lookup->storage, (const char *)value->text.data, (gssize)value->text.len);
        if (!mapping->inputs[i].in_key)
            continue;
        g_string_append_printf(lookup->identity, " %d", value->state);
        if (value->state == VALUE_KNOWN)
            sql_append_literal(lookup->identity, value->text);
    }
    return lookup;
}

static guint row_lookup_hash(const void *lookup)
{
    return g_string_hash(((const RowLookup *)lookup)->identity);
}

static gboolean row_lookup_equal(const void *a, const void *b)
{
    return g_string_equal(((const RowLookup *)a)->identity, ((const RowLookup *)b)->identity);
}

LookupQuery row_lookup_query(const RowLookup *lookup)
{
    return (LookupQuery){lookup->mapping, lookup->database,
                         bytes_of(lookup->identity->str, lookup->statement_len)};
}

void row_lookup_add_keys(const RowLookup *lookup, const LookupRows *rows, Batch *batch)
{
    const Mapping *mapping = lookup->mapping;
    size_t fields[MAX_INPUTS]; /* that gives each input, or else their count */
    Value values[MAX_INPUTS];
    for (size_t i = 0; i < mapping->input_count; i++) {
        for (fields[i] = 0; fields[i] < rows->field_count; fields[i]++)
            if (name_equal(rows->names[fields[i]], mapping->inputs[i].name))
                break;
        values[i] = lookup->values[i];
    }
    g_autoptr(GString) text = g_string_new(NULL);
    GQuark name = g_quark_from_string(mapping->name);
    for (size_t row = 0; row < rows->row_count; row++) {
        for (size_t i = 0; i < mapping->input_count; i++) {
            if (fields[i] == rows->field_count)
                continue;
            Bytes cell = rows->cells[row * rows->field_count + fields[i]];
            values[i] = (Value){cell.data != NULL ? VALUE_KNOWN : VALUE_NULL, cell};
        }
        for (size_t key = 0; key < mapping->key_count; key++)
            if (!batch_add_rendered(batch, name, mapping, key, &lookup->match, values,
                                    (const Column *const *)lookup->columns, text))
                sweep_template(batch, mapping, key, &lookup->match, values,
                               (const Column *const *)lookup->columns,
                               (SweepReason){PB__SWEEP__CAUSE__PARTIAL_KEY,
                                             "keys_from does not give every part of the key"});
    }
}

void row_lookup_give_up(const RowLookup *lookup, Batch *batch)
{
    for (size_t key = 0; key < lookup->mapping->key_count; key++)
        sweep_template(
            batch, lookup->mapping, key, &lookup->match, lookup->values,
            (const Column *const *)lookup->columns,
            (SweepReason){PB__SWEEP__CAUSE__LOOKUP_FAILED,
                          "keys_from failed, returned too much, or fell too far behind"});
}

/* ---- Change sets ---- */

void change_set_init(ChangeSet *changes, bool with_lookups)
{
    *changes = (ChangeSet){.batch = batch_new(), .buffers = g_new0(RowBuffers, 1)};
    changes->buffers->text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(changes->buffers->scratch); i++)
        changes->buffers->scratch[i] = g_string_new(NULL);
    if (with_lookups)
        changes->lookups =
            g_hash_table_new_full(row_lookup_hash, row_lookup_equal, row_lookup_free, NULL);
}

void change_set_reset(ChangeSet *changes)
{
    batch_reset(changes->batch);
    if (changes->lookups != NULL)
        g_hash_table_remove_all(changes->lookups);
    changes->resets++;
    changes->swept_all_at = 0;
    changes->coarse = false;
}

void change_set_clear(ChangeSet *changes)
{
    for (size_t i = 0; i < G_N_ELEMENTS(changes->buffers->scratch); i++)
        g_string_free(changes->buffers->scratch[i], TRUE);
    g_string_free(changes->buffers->text, TRUE);
    g_free(changes->buffers);
    batch_free(changes->batch);
    g_clear_pointer(&changes->lookups, g_hash_table_unref);
}

bool change_set_is_empty(const ChangeSet *changes)
{
    return batch_is_empty(changes->batch) &&
           (changes->lookups == NULL || g_hash_table_size(changes->lookups) == 0);
}

void batch_add_packed(Batch *batch, GBytes *packed)
{
    g_autoptr(Pb__Record) record = record_unpack(bytes_of_block(packed), NULL);
    if (record != NULL)
        batch_add_record(batch, record);
}

/* ---- Rows ---- */

/* Whether the route's last sweep was of these values, and is still in `changes`. */
static bool was_just_swept(ChangeSet *changes, Route *route, const Value *values)
{
    GString *text = g_string_truncate(changes->buffers->text, 0);
    uint64_t contents[] = {(uintptr_t)changes, changes->resets};
    bytes_append(text, bytes_of(contents, sizeof contents));
    for (size_t i = 0; values != NULL && i < route->use->mapping->input_count; i++) {
        size_t head[] = {values[i].state, values[i].state == VALUE_KNOWN ? values[i].text.len : 0};
        bytes_append(text, bytes_of(head, sizeof head));
        bytes_append(text, bytes_of(values[i].text.data, head[1]));
    }
    if (g_string_equal(text, route->last_swept))
        return true;
    bytes_append(g_string_truncate(route->last_swept, 0), bytes_of_string(text));
    return false;
}

/* Templates past the 64th share bits with earlier ones, which can only sweep more. */
static uint64_t template_bit(size_t key)
{
    return UINT64_C(1) << (key % 64);
}

/* Of the templates whose bits are set in `keys`. NULL `values` are all unknown. */
static void sweep(ChangeSet *changes, Route *route, const Value *values, uint64_t keys)
{
    if (!route->typed) {
        schema_mark_missed(route->schema, route->table);
        return;
    }
    if (was_just_swept(changes, route, values))
        return;
    const Use *use = route->use;
    for (size_t key = 0; key < use->mapping->key_count; key++) {
        if ((keys & template_bit(key)) == 0)
            continue;
        g_autofree Pb__RowCheck *check =
            route->cascade != NULL
                ? cascade_plan_check(route->cascade, use->mapping, key, changes->server)
                : NULL;
        sweep_template_checked(changes->batch, use->mapping, key, &use->match, values,
                               route->key_columns, (SweepReason){route->cause, route->reason},
                               check);
    }
}

static void add_lookup(ChangeSet *changes, Route *route, const Value *values)
{
    RowLookup *lookup =
        changes->lookups != NULL && route->typed ? row_lookup_new(route, values) : NULL;
    if (lookup != NULL) {
        g_hash_table_add(changes->lookups, lookup);
        return;
    }
    Value known[MAX_INPUTS];
    row_lookup_mask(route, values, known);
    sweep(changes, route, known, UINT64_MAX);
}

static void add_keys(ChangeSet *changes, Route *route, const Value *values)
{
    const Mapping *mapping = route->use->mapping;
    if (G_UNLIKELY(mapping->keys_from != NULL)) {
        add_lookup(changes, route, values);
        return;
    }
    uint64_t partial = 0;
    for (size_t key = 0; key < mapping->key_count; key++)
        if (!batch_add_rendered(changes->batch, route->mapping_name, mapping, key,
                                &route->use->match, values, route->key_columns,
                                changes->buffers->text))
            partial |= template_bit(key);
    if (G_UNLIKELY(partial != 0))
        sweep(changes, route, values, partial);
}

/* Fills the image after a change from the one before it. False if the two are the same. */
static bool spell_changes(const Binding *binding, const Route *route, RowBuffers *buffers)
{
    bool changed = false;
    for (size_t i = 0; i < route->use->mapping->input_count; i++) {
        const RouteInput *input = &route->inputs[i];
        Value *value = &buffers->after[i];
        if (input->becomes != BECOMES_ROOT) {
            *value = (Value){.state = input->becomes == BECOMES_NULL ? VALUE_NULL : VALUE_UNKNOWN};
            changed = true;
        } else if (input->wire >= 0 &&
                   cell_changed(&binding->before[input->wire], &binding->after[input->wire])) {
            *value =
                binding_spell(binding, input, binding->after, buffers->scratch[MAX_INPUTS + i]);
            changed = true;
        } else {
            *value = buffers->before[i];
        }
    }
    return changed;
}

static inline void add_images(ChangeSet *changes, Route *route, const Value *first,
                              const Value *second)
{
    const Mapping *mapping = route->use->mapping;
    if (mapping->when != NULL && !mapping_selects(mapping, first, route->row_columns) &&
        !(second != NULL && mapping_selects(mapping, second, route->row_columns)))
        return;
    if (G_UNLIKELY(changes->coarse)) {
        sweep(changes, route, NULL, UINT64_MAX);
        return;
    }
    add_keys(changes, route, first);
    if (second != NULL)
        add_keys(changes, route, second);
}

void change_set_add_values(ChangeSet *changes, Route *route, const Value *before,
                           const Value *after)
{
    add_images(changes, route, before, after);
}

static void follow(ChangeSet *changes, const Binding *binding, Route *route, RowsAction action)
{
    if (action == ROWS_UPDATE && !route_is_triggered(binding, route))
        return;
    const Mapping *mapping = route->use->mapping;
    RowBuffers *buffers = changes->buffers;
    Value *first = buffers->before, *second = buffers->after;
    const Cell *cells = action == ROWS_INSERT ? binding->after : binding->before;
    for (size_t i = 0; i < mapping->input_count; i++)
        first[i] = binding_spell(binding, &route->inputs[i], cells, buffers->scratch[i]);
    bool stays = route->cascade != NULL ? !route->cascade->deleted : action == ROWS_UPDATE;
    bool both = stays && spell_changes(binding, route, buffers);
    add_images(changes, route, first, both ? second : NULL);
}

/* A DELETE from a system-versioned table is logged as an UPDATE that only ends the row's period. */
static bool may_end_period(const Binding *binding)
{
    for (unsigned i = 0; i < binding->ordinary->len; i++) {
        int wire = g_array_index(binding->ordinary, int, i);
        if (binding->before[wire].state != CELL_ABSENT &&
            cell_changed(&binding->before[wire], &binding->after[wire]))
            return false;
    }
    return true;
}

static bool applies(const Route *route, const RowsEvent *event, bool may_delete)
{
    if (route->cascade == NULL || route->is_skipped)
        return !route->is_skipped;
    RowsAction cause = route->cascade->cause;
    return (cause == event->action || (cause == ROWS_DELETE && may_delete)) &&
           !event->no_foreign_key_checks && !event->cascades_logged;
}

void change_set_add_rows(ChangeSet *changes, Binding *binding, const RowsEvent *event)
{
    Route **routes = (Route **)binding->routes->pdata, **end = routes + binding->routes->len;
    bool versions = event->action == ROWS_UPDATE && binding->ordinary != NULL;
    RowReader reader;
    row_reader_start(&reader, binding->layout, event);
    while (binding_read_row(binding, &reader)) {
        bool may_delete = versions && may_end_period(binding);
        for (Route **route = routes; route < end; route++)
            if (applies(*route, event, may_delete))
                follow(changes, binding, *route,
                       (*route)->cascade != NULL ? (*route)->cascade->cause : event->action);
    }
    for (Route **route = routes; reader.problem != NULL && route < end; route++)
        if (applies(*route, event, versions))
            sweep(changes, *route, NULL, UINT64_MAX);
}
