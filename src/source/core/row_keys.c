#include "row_keys.h"

#include "cachetail/schema/lookback_plan.h"
#include "rendering.h"

struct RowBuffers {
    Value before[MAX_INPUTS];
    Value after[MAX_INPUTS];
    GString *scratch[2 * MAX_INPUTS]; /* for each of those */
    GString *text;
};

/* ---- Change sets ---- */

void change_set_init(ChangeSet *changes, bool with_lookups)
{
    *changes = (ChangeSet){.batch = batch_new(), .buffers = g_new0(RowBuffers, 1)};
    changes->buffers->text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(changes->buffers->scratch); i++)
        changes->buffers->scratch[i] = g_string_new(NULL);
    if (with_lookups)
        changes->lookups = lookup_set_new();
}

void change_set_reset(ChangeSet *changes)
{
    batch_reset(changes->batch);
    if (changes->lookups != NULL && changes->lookups->all->len > 0)
        g_ptr_array_unref(lookup_set_take(changes->lookups));
    changes->resets++;
    changes->swept_all_at = 0;
    changes->coarse = false;
}

void change_set_seal(ChangeSet *changes)
{
    batch_seal(changes->batch);
    changes->resets++;
}

void change_set_clear(ChangeSet *changes)
{
    for (size_t i = 0; i < G_N_ELEMENTS(changes->buffers->scratch); i++)
        g_string_free(changes->buffers->scratch[i], TRUE);
    g_string_free(changes->buffers->text, TRUE);
    g_free(changes->buffers);
    batch_free(changes->batch);
    g_clear_pointer(&changes->lookups, lookup_set_free);
}

bool change_set_is_empty(const ChangeSet *changes)
{
    return batch_is_empty(changes->batch) &&
           (changes->lookups == NULL || changes->lookups->load.statements == 0);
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
    if (changes->lookups != NULL && route->typed && lookup_set_add(changes->lookups, route, values))
        return;
    Value known[MAX_INPUTS];
    for (size_t i = 0; i < route->use->mapping->input_count; i++)
        known[i] = route->inputs[i].from_result ? (Value){.state = VALUE_UNKNOWN} : values[i];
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
    if (mapping->derivation != NULL) { /* a row that fails its conditions is in no result */
        if (second != NULL &&
            (route->takes_old_rows_only || !mapping_selects(mapping, second, route->row_columns)))
            second = NULL;
        if (!mapping_selects(mapping, first, route->row_columns))
            first = g_steal_pointer(&second);
        if (first == NULL)
            return;
    } else if (mapping->when != NULL && !mapping_selects(mapping, first, route->row_columns) &&
               !(second != NULL && mapping_selects(mapping, second, route->row_columns))) {
        return;
    }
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
    if (action == ROWS_UPDATE ? !route_is_triggered(binding, route)
                              : action == ROWS_INSERT && route->takes_old_rows_only)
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
