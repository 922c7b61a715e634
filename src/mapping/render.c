/* From a row to its exact key: the hot path. */
#include "cachetail/mapping/glob.h"
#include "segment.h"

static const Value unknown = {.state = VALUE_UNKNOWN};

static inline Value known(Bytes text)
{
    return (Value){.state = VALUE_KNOWN, .text = text};
}

static inline Value source_of(const Segment *segment, const TableMatch *table, const Value *values)
{
    switch (segment->kind) {
    case SEGMENT_COLUMN:
        return values ? values[segment->index] : unknown;
    case SEGMENT_DATABASE:
        return table ? known(table->database) : unknown;
    case SEGMENT_TABLE:
        return table ? known(table->table) : unknown;
    case SEGMENT_CAPTURE:
        return table ? known(table->captures[segment->index]) : unknown;
    default:
        return unknown;
    }
}

Value segment_spell(const Segment *segment, const TableMatch *table, const Value *values,
                    size_t room)
{
    if (segment->kind == SEGMENT_LITERAL)
        return known(bytes_of_string(segment->literal));
    Value value = source_of(segment, table, values);
    if (value.state == VALUE_NULL && segment->if_null)
        value = known(bytes_of_string(segment->if_null));
    else if (value.state == VALUE_KNOWN && segment->filter_count > 0 &&
             !filters_apply(segment->filters, segment->filter_count, &value.text))
        return unknown;
    return value.state == VALUE_KNOWN && value.text.len > room ? unknown : value;
}

static Rendered render(const Template *template, const TableMatch *table, const Value *values,
                       GString *out)
{
    Rendered rendered = RENDERED_KEY;
    size_t room = MAX_KEY_BYTES;
    for (size_t i = 0; i < template->count; i++) {
        Value value = segment_spell(&template->segments[i], table, values, room);
        if (value.state == VALUE_NULL)
            return RENDERED_NONE;
        if (value.state == VALUE_UNKNOWN) {
            rendered = RENDERED_PARTIAL;
            continue;
        }
        bytes_append(out, value.text);
        room -= MIN(room, value.text.len);
    }
    return rendered;
}

Rendered mapping_render(const Mapping *mapping, size_t key, const TableMatch *table,
                        const Value *values, GString *out, size_t *key_len)
{
    size_t start = out->len;
    Rendered rendered = render(mapping->keys[key], table, values, out);
    size_t len = out->len - start;
    if (rendered == RENDERED_KEY && mapping_spares(mapping, bytes_of(out->str + start, len)))
        rendered = RENDERED_NONE;
    if (rendered != RENDERED_NONE && mapping->field) {
        Rendered field = render(mapping->field, table, values, out);
        rendered = field == RENDERED_KEY ? rendered : field;
    }
    if (rendered == RENDERED_KEY)
        *key_len = len;
    else
        g_string_truncate(out, start);
    return rendered;
}

bool mapping_spares(const Mapping *mapping, Bytes key)
{
    size_t reserved = strlen(OWN_KEY_PREFIX);
    if (key.len >= reserved && memcmp(key.data, OWN_KEY_PREFIX, reserved) == 0)
        return true;
    for (char **glob = mapping ? mapping->spare : NULL; glob && *glob; glob++)
        if (glob_match(bytes_of_text(*glob), key))
            return true;
    return false;
}
