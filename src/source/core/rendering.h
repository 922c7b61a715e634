/* From the values of a row to its keys in a batch. */
#pragma once

#include "cachetail/journal/batch.h"
#include "cachetail/mapping/mapping.h"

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
