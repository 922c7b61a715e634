/* From a row to its exact key, which is the hot path, or else to the sweep of its keys. */
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/sweep.h"
#include "cachetail/sql/names.h"
#include "form.h"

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

/* ---- Rows with unknown parts ---- */

typedef struct {
    const Mapping *mapping;
    const TableMatch *table;
    const Value *values;
    const Column *const *columns;
} PartialRow;

static void add_part(Pb__Shape *shape, Pb__Part *part)
{
    shape->parts = g_renew(Pb__Part *, shape->parts, shape->n_parts + 1);
    shape->parts[shape->n_parts++] = part;
}

static void add_literal(Pb__Shape *shape, Bytes text)
{
    if (text.len == 0)
        return;
    if (shape->n_parts == 0 || shape->parts[shape->n_parts - 1]->kind != PB__PART__KIND__LITERAL)
        add_part(shape, form_new(PB__PART__KIND__LITERAL));
    form_append_literal(shape->parts[shape->n_parts - 1], text);
}

static void add_unknown(Pb__Shape *shape, const Segment *segment, Pb__Part *part)
{
    for (size_t i = 0; i < segment->filter_count; i++)
        form_filter(part, &segment->filters[i]);
    if (segment->if_null)
        form_add_choice(part, bytes_of_string(segment->if_null));
    add_part(shape, part);
}

/* With no table at hand, the pattern's fixed pieces still say much about its names. */
static void add_pattern_name(Pb__Shape *shape, const Segment *segment, char **pieces)
{
    bool keeps_pieces = true;
    for (size_t i = 0; i < segment->filter_count; i++)
        keeps_pieces &=
            segment->filters[i].kind == FILTER_LOWER || segment->filters[i].kind == FILTER_UPPER;
    for (size_t i = 0; pieces[i]; i++) {
        Bytes text = bytes_of_text(pieces[i]);
        if ((pieces[1] && !keeps_pieces) ||
            !filters_apply(segment->filters, segment->filter_count, &text) ||
            text.len > (size_t)4 * MAX_NAME_CHARACTERS) {
            add_unknown(shape, segment, form_of_text(MAX_NAME_CHARACTERS));
            return;
        }
        add_literal(shape, text);
        if (pieces[i + 1])
            add_part(shape, form_of_text(MAX_NAME_CHARACTERS));
    }
}

static void add_segment(Pb__Shape *shape, const Segment *segment, const PartialRow *row)
{
    const TablePattern *pattern = row->mapping->table;
    if (segment->kind == SEGMENT_WILDCARD)
        add_part(shape, form_new(PB__PART__KIND__ANY));
    else if (segment->kind == SEGMENT_COLUMN)
        add_unknown(shape, segment,
                    form_of_column(row->columns ? row->columns[segment->index] : NULL));
    else if (segment->kind == SEGMENT_CAPTURE || row->table)
        add_unknown(shape, segment, form_of_text(MAX_NAME_CHARACTERS));
    else
        add_pattern_name(shape, segment,
                         segment->kind == SEGMENT_DATABASE ? pattern->database : pattern->table);
}

/* False if a NULL leaves the row with no key. */
static bool build_shape(Pb__Shape **out, const Template *template, const PartialRow *row)
{
    Pb__Shape *shape = *out = g_new(Pb__Shape, 1);
    pb__shape__init(shape);
    size_t room = MAX_KEY_BYTES;
    for (size_t i = 0; i < template->count; i++) {
        Value value = segment_spell(&template->segments[i], row->table, row->values, room);
        if (value.state == VALUE_NULL)
            return false;
        if (value.state == VALUE_UNKNOWN) {
            add_segment(shape, &template->segments[i], row);
            continue;
        }
        add_literal(shape, value.text);
        room -= MIN(room, value.text.len);
    }
    return true;
}

Pb__Sweep *mapping_sweep(const Mapping *mapping, size_t key, const TableMatch *table,
                         const Value *values, const Column *const *columns, const char *reason)
{
    PartialRow row = {mapping, table, values, columns};
    g_autoptr(Pb__Sweep) sweep = g_new(Pb__Sweep, 1);
    pb__sweep__init(sweep);
    sweep->mapping = g_strdup(mapping->name);
    sweep->reason = g_utf8_make_valid(reason, -1);
    if (!build_shape(&sweep->key, mapping->keys[key], &row) ||
        (mapping->field && !build_shape(&sweep->field, mapping->field, &row)))
        return NULL;
    Pb__Shape *shape = sweep->key;
    shape->n_spare = mapping->spare ? g_strv_length(mapping->spare) : 0;
    shape->spare = g_new(ProtobufCBinaryData, shape->n_spare);
    for (size_t i = 0; i < shape->n_spare; i++)
        shape->spare[i] = binary_copy(bytes_of_text(mapping->spare[i]));
    return g_steal_pointer(&sweep);
}
