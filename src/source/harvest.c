#include "harvest.h"

#include "lookup_job.h"
#include "stale.h"

#include <stdatomic.h>

typedef struct {
    Value values[MAX_INPUTS];
    GString *scratch[MAX_INPUTS];
} Image;

struct Reaper {
    Image before;
    Image after;
    GString *text;
};

void harvest_init(Harvest *harvest, bool with_lookups)
{
    *harvest = (Harvest){.batch = batch_new(), .lookups = with_lookups ? lookup_jobs_new() : NULL};
    harvest_reset(harvest);
}

void harvest_reset(Harvest *harvest)
{
    static atomic_uint_fast64_t serial;
    batch_reset(harvest->batch);
    if (harvest->lookups != NULL)
        g_hash_table_remove_all(harvest->lookups);
    harvest->serial = ++serial;
    harvest->coarse = false;
}

void harvest_clear(Harvest *harvest)
{
    batch_free(harvest->batch);
    g_clear_pointer(&harvest->lookups, g_hash_table_unref);
}

bool harvest_is_empty(const Harvest *harvest)
{
    return batch_is_empty(harvest->batch) &&
           (harvest->lookups == NULL || g_hash_table_size(harvest->lookups) == 0);
}

Reaper *reaper_new(void)
{
    Reaper *reaper = g_new0(Reaper, 1);
    for (size_t i = 0; i < MAX_INPUTS; i++) {
        reaper->before.scratch[i] = g_string_new(NULL);
        reaper->after.scratch[i] = g_string_new(NULL);
    }
    reaper->text = g_string_new(NULL);
    return reaper;
}

void reaper_free(Reaper *reaper)
{
    for (size_t i = 0; i < MAX_INPUTS; i++) {
        g_string_free(reaper->before.scratch[i], TRUE);
        g_string_free(reaper->after.scratch[i], TRUE);
    }
    g_string_free(reaper->text, TRUE);
    g_free(reaper);
}

static bool was_just_swept(Harvest *harvest, Reaper *reaper, Route *route, const Value *values)
{
    GString *text = g_string_truncate(reaper->text, 0);
    bytes_append(text, bytes_of(&harvest->serial, sizeof harvest->serial));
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

/* Of the keys whose bits are set in `keys`. NULL `values` are all unknown. */
static void sweep(Harvest *harvest, Reaper *reaper, Route *route, const Value *values,
                  uint64_t keys)
{
    if (!route->typed) {
        schema_mark_missed(route->schema, route->table);
        return;
    }
    if (was_just_swept(harvest, reaper, route, values))
        return;
    const Use *use = route->use;
    for (size_t key = 0; key < use->mapping->key_count; key++)
        if (keys >> key % 64 & 1)
            batch_add_stale(harvest->batch, use->mapping, key, &use->match, values,
                            route->key_columns, route->reason);
}

static void add_lookup(Harvest *harvest, Reaper *reaper, Route *route, const Value *values)
{
    LookupJob *job =
        harvest->lookups != NULL && route->typed ? lookup_job_new(route, values) : NULL;
    if (job != NULL) {
        g_hash_table_add(harvest->lookups, job);
        return;
    }
    Value known[MAX_INPUTS];
    lookup_job_mask(route, values, known);
    sweep(harvest, reaper, route, known, UINT64_MAX);
}

static void add_keys(Harvest *harvest, Reaper *reaper, Route *route, const Value *values)
{
    const Mapping *mapping = route->use->mapping;
    if (G_UNLIKELY(mapping->keys_from != NULL)) {
        add_lookup(harvest, reaper, route, values);
        return;
    }
    uint64_t partial = 0;
    for (size_t key = 0; key < mapping->key_count; key++)
        if (!batch_add_rendered(harvest->batch, route->mapping_name, mapping, key,
                                &route->use->match, values, reaper->text))
            partial |= UINT64_C(1) << key % 64;
    if (G_UNLIKELY(partial != 0))
        sweep(harvest, reaper, route, values, partial);
}

static Value spell(const Binding *binding, const Source *source, const Cell *cells,
                   GString *scratch)
{
    if (source->wire < 0)
        return (Value){.state = VALUE_UNKNOWN};
    return value_spell(&cells[source->wire], &binding->map->columns[source->wire], source->column,
                       scratch);
}

static void spell_image(const Binding *binding, const Route *route, const Cell *cells, Image *image)
{
    for (size_t i = 0; i < route->use->mapping->input_count; i++)
        image->values[i] = spell(binding, &route->sources[i], cells, image->scratch[i]);
}

/* Fills the image after a change from the one before it. False if the two are the same. */
static bool spell_changes(const Binding *binding, const Route *route, Reaper *reaper)
{
    bool changed = false;
    for (size_t i = 0; i < route->use->mapping->input_count; i++) {
        const Source *source = &route->sources[i];
        Value *value = &reaper->after.values[i];
        if (source->becomes != BECOMES_ROOT) {
            *value = (Value){.state = source->becomes == BECOMES_NULL ? VALUE_NULL : VALUE_UNKNOWN};
            changed = true;
        } else if (source->wire >= 0 &&
                   cell_changed(&binding->before[source->wire], &binding->after[source->wire])) {
            *value = spell(binding, source, binding->after, reaper->after.scratch[i]);
            changed = true;
        } else {
            *value = reaper->before.values[i];
        }
    }
    return changed;
}

static bool is_triggered(const Binding *binding, const Route *route)
{
    for (unsigned i = 0; route->triggers != NULL && i < route->triggers->len; i++) {
        int wire = g_array_index(route->triggers, int, i);
        if (cell_changed(&binding->before[wire], &binding->after[wire]))
            return true;
    }
    return route->triggers == NULL;
}

static void follow(Harvest *harvest, Reaper *reaper, const Binding *binding, Route *route,
                   RowsAction action)
{
    if (action == ROWS_UPDATE && !is_triggered(binding, route))
        return;
    const Value *first = reaper->before.values, *second = reaper->after.values;
    spell_image(binding, route, action == ROWS_INSERT ? binding->after : binding->before,
                &reaper->before);
    bool stays = route->cascade != NULL ? !route->cascade->deleted : action == ROWS_UPDATE;
    bool both = stays && spell_changes(binding, route, reaper);

    const Mapping *mapping = route->use->mapping;
    if (mapping->when != NULL && !mapping_selects(mapping, first, route->row_columns) &&
        !(both && mapping_selects(mapping, second, route->row_columns)))
        return;
    if (G_UNLIKELY(harvest->coarse)) {
        sweep(harvest, reaper, route, NULL, UINT64_MAX);
        return;
    }
    add_keys(harvest, reaper, route, first);
    if (both)
        add_keys(harvest, reaper, route, second);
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
    if (route->cascade == NULL)
        return true;
    RowsAction cause = route->cascade->cause;
    return (cause == event->action || (cause == ROWS_DELETE && may_delete)) &&
           !event->no_foreign_key_checks && !event->cascades_logged;
}

/* An image may leave out a generated column although what it follows from has changed. */
static void doubt_generated(Binding *binding)
{
    for (unsigned i = 0; i < binding->generated->len; i++) {
        Cell *cell = &binding->after[g_array_index(binding->generated, int, i)];
        if (cell->state == CELL_ABSENT)
            cell->state = CELL_PARTIAL;
    }
}

void harvest_rows(Harvest *harvest, Reaper *reaper, Binding *binding, const RowsEvent *event)
{
    Route **routes = (Route **)binding->routes->pdata, **end = routes + binding->routes->len;
    bool versions = event->action == ROWS_UPDATE && binding->ordinary != NULL;
    RowReader reader;
    row_reader_start(&reader, binding->layout, event);
    while (row_reader_next(&reader, binding->before, binding->after)) {
        doubt_generated(binding);
        bool may_delete = versions && may_end_period(binding);
        for (Route **route = routes; route < end; route++)
            if (applies(*route, event, may_delete))
                follow(harvest, reaper, binding, *route,
                       (*route)->cascade != NULL ? (*route)->cascade->cause : event->action);
    }
    for (Route **route = routes; reader.problem != NULL && route < end; route++)
        if (applies(*route, event, versions))
            sweep(harvest, reaper, *route, NULL, UINT64_MAX);
}
