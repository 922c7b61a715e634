/* One key template of a mapping, and a row's values, into a batch. */
#pragma once

#include "cachetail/journal/batch.h"
#include "cachetail/mapping/mapping_index.h"

/* Adds the exact key, if the row has one. False if it takes a sweep. `text` is scratch. */
static inline bool batch_add_rendered(Batch *batch, GQuark name, const Mapping *mapping, size_t key,
                                      const TableMatch *table, const Value *values, GString *text)
{
    size_t len = 0;
    text->len = 0;
    Rendered rendered = mapping_render(mapping, key, table, values, text, &len);
    if (rendered != RENDERED_KEY || text->len > RECORD_KEY_LIMIT)
        return rendered == RENDERED_NONE;
    batch_add_key(batch, name, bytes_of(text->str, len),
                  mapping->field != NULL ? bytes_of(text->str + len, text->len - len) : NO_FIELD);
    return true;
}

/* Adds the sweep of what mapping_sweep() gives, or of all the template's keys if the values are
 * too long for a record. */
void batch_add_stale(Batch *batch, const Mapping *mapping, size_t key, const TableMatch *table,
                     const Value *values, const Column *const *columns, const char *reason);

/* Adds the sweeps of every key that the table feeds to the mapping. */
void batch_add_all_stale(Batch *batch, const Use *use, const Column *const *columns,
                         const char *reason);
