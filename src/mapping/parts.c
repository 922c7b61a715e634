#include "cachetail/mapping/parts.h"

#include "cachetail/base/error.h"
#include "form.h"

/* A segment of the template: a column, or a text that is the same in all of the table's keys. */
typedef struct {
    const Segment *segment;
    Pb__Part *part;
    Matcher matcher;
    bool is_hex;  /* the column's bytes are written as hex digits */
    bool is_text; /* SELECT would return valid UTF-8 */
} Piece;

struct KeySplitter {
    const Mapping *mapping;
    Piece *pieces;
    size_t count;
    bool has_aliases;
};

static bool can_undo(Piece *piece, const Filter *filter, const Column *column)
{
    bool was_hex = piece->is_hex;
    switch (filter->kind) {
    case FILTER_DEFAULT:
        return true;
    case FILTER_LOWER:
    case FILTER_UPPER:
        return was_hex || column->type == COLUMN_INTEGER || column->type == COLUMN_UUID ||
               column_ignores_case(column);
    case FILTER_HEX:
        piece->is_hex = true;
        return !was_hex;
    case FILTER_UUID:
        /* A text column may hold a UUID with dashes or without. */
        piece->is_hex = column->type == COLUMN_BINARY || column->type == COLUMN_VARBINARY;
        return !was_hex && (column->type == COLUMN_UUID || (piece->is_hex && column->length == 16));
    default:
        return false;
    }
}

static bool prepare_column(Piece *piece, const Column *column, GError **error)
{
    const Segment *segment = piece->segment;
    piece->part = form_of_column(column);
    piece->is_text = column_is_text(column);
    for (size_t i = 0; i < segment->filter_count; i++) {
        if (!can_undo(piece, &segment->filters[i], column))
            return error_config(error, "the filters on {%s} lose part of its value",
                                segment->column);
        form_filter(piece->part, &segment->filters[i]);
    }
    return true;
}

/* Whether each value fits the piece in just one way. A number or a date in hex does not: the form
 * then checks only how many digits there are, and not what they stand for. */
static bool has_one_spelling(const Piece *piece, const Column *column)
{
    switch (column->type) {
    case COLUMN_BINARY:
    case COLUMN_VARBINARY:
    case COLUMN_BLOB:
    case COLUMN_BIT:
        return true;
    case COLUMN_INTEGER:
    case COLUMN_DATE:
    case COLUMN_DATETIME:
    case COLUMN_TIMESTAMP:
    case COLUMN_UUID:
        return !piece->is_hex;
    default:
        return false;
    }
}

static bool prepare_fixed(Piece *piece, const TableMatch *table, GError **error)
{
    if (piece->segment->kind == SEGMENT_WILDCARD)
        return error_config(error, "only the application knows what {*} stands for");
    if (segment_has_column(piece->segment))
        return error_config(error, "the digest of \"%s\" loses its columns",
                            piece->segment->composed->text);
    Value value = segment_spell(piece->segment, table, NULL, MAX_KEY_BYTES);
    if (value.state != VALUE_KNOWN)
        return error_config(error, "the key names its table in a way that cannot be spelled");
    piece->part = form_new(PB__PART__KIND__LITERAL);
    form_append_literal(piece->part, value.text);
    return true;
}

KeySplitter *parts_splitter(const Mapping *mapping, size_t key, const TableMatch *table,
                            const Column *const *columns, GError **error)
{
    const Template *template = mapping->keys[key];
    g_autoptr(KeySplitter) splitter = g_new(KeySplitter, 1);
    *splitter = (KeySplitter){mapping, g_new0(Piece, template->count), template->count, false};
    for (size_t i = 0; i < template->count; i++) {
        Piece *piece = &splitter->pieces[i];
        piece->segment = &template->segments[i];
        bool prepared = piece->segment->kind == SEGMENT_COLUMN
                            ? prepare_column(piece, columns[piece->segment->index], error)
                            : prepare_fixed(piece, table, error);
        if (!prepared || !matcher_init(&piece->matcher, piece->part, error))
            return NULL;
        splitter->has_aliases |= piece->segment->kind == SEGMENT_COLUMN &&
                                 !has_one_spelling(piece, columns[piece->segment->index]);
    }
    return g_steal_pointer(&splitter);
}

bool parts_have_aliases(const KeySplitter *splitter)
{
    return splitter->has_aliases;
}

void parts_splitter_free(KeySplitter *splitter)
{
    if (!splitter)
        return;
    for (size_t i = 0; i < splitter->count; i++)
        if (splitter->pieces[i].part)
            pb__part__free_unpacked(splitter->pieces[i].part, NULL);
    g_free(splitter->pieces);
    g_free(splitter);
}

static bool is_default(const Piece *piece, Bytes text)
{
    return piece->segment->if_null && bytes_equal(text, bytes_of_string(piece->segment->if_null));
}

static void step(const Piece *piece, Bytes key, const bool *starts, bool *ends)
{
    matcher_step(&piece->matcher, key, starts, ends);
    const GString *if_null = piece->segment->if_null;
    for (size_t at = 0; if_null && at + if_null->len <= key.len; at++)
        ends[at + if_null->len] |=
            starts[at] && is_default(piece, bytes_of(key.data + at, if_null->len));
}

static bool could_be_value(const Piece *piece, Bytes text)
{
    if (piece->part->kind == PB__PART__KIND__LITERAL)
        return bytes_equal(text, bytes_of_binary(piece->part->literal));
    bool starts[MAX_SPLIT_KEY + 1];
    bool ends[MAX_SPLIT_KEY + 1];
    memset(starts, false, text.len + 1);
    memset(ends, false, text.len + 1);
    starts[0] = true;
    matcher_step(&piece->matcher, text, starts, ends);
    return ends[text.len];
}

/* Moves *end back to where the piece starts, if there is just one way for it to end there. */
static bool step_back(const Piece *piece, Bytes key, const bool *starts, size_t *end)
{
    size_t ways = 0;
    size_t start = 0;
    for (size_t at = 0; at <= *end && ways < 2; at++) {
        Bytes text = bytes_of(key.data + at, *end - at);
        size_t here = starts[at] ? could_be_value(piece, text) + is_default(piece, text) : 0;
        start = here > 0 ? at : start;
        ways += here;
    }
    *end = start;
    return ways == 1;
}

/* Text that is not hex is not refused here: it fails later, when the key is rendered again. */
static Bytes decode_hex(Bytes text, GString *scratch)
{
    size_t start = scratch->len;
    bytes_append_unhexed(scratch, text);
    return bytes_of(scratch->str + start, scratch->len - start);
}

static bool take_value(const Piece *piece, Bytes text, Value *values, GString *scratch)
{
    Value *value = &values[piece->segment->index];
    /* A column that comes twice takes its value from one place, and must then render the other. */
    if (value->state == VALUE_UNKNOWN && is_default(piece, text))
        value->state = VALUE_NULL;
    else if (value->state == VALUE_UNKNOWN)
        *value = (Value){VALUE_KNOWN, piece->is_hex ? decode_hex(text, scratch) : text};
    if (value->state == VALUE_KNOWN && piece->is_text && !bytes_is_utf8(value->text))
        return false;
    Value again = segment_spell(piece->segment, NULL, values, MAX_KEY_BYTES);
    return again.state == VALUE_KNOWN && bytes_equal(again.text, text);
}

typedef enum {
    WAYS_NONE,
    WAYS_ONE,
    WAYS_SEVERAL,
} Ways;

static Ways split(const KeySplitter *splitter, Bytes key, Value *values, GString *scratch)
{
    if (key.len == 0 || key.len > MAX_SPLIT_KEY || mapping_spares(splitter->mapping, key))
        return WAYS_NONE;
    /* Row i marks the places where piece i can start. */
    size_t places = key.len + 1;
    size_t marks = (splitter->count + 1) * places;
    /* The decoded values follow the marks, and must not move while they are appended. */
    g_string_truncate(g_string_set_size(scratch, marks + key.len), marks);
    bool *starts = memset(scratch->str, false, marks);
    starts[0] = true;
    for (size_t i = 0; i < splitter->count; i++)
        step(&splitter->pieces[i], key, starts + i * places, starts + (i + 1) * places);
    if (!starts[marks - 1])
        return WAYS_NONE;

    for (size_t i = 0; i < splitter->mapping->input_count; i++)
        values[i] = (Value){.state = VALUE_UNKNOWN};
    for (size_t i = splitter->count, start = key.len; i-- > 0;) {
        const Piece *piece = &splitter->pieces[i];
        size_t end = start;
        if (!step_back(piece, key, starts + i * places, &start))
            return WAYS_SEVERAL;
        if (piece->segment->kind == SEGMENT_COLUMN &&
            !take_value(piece, bytes_of(key.data + start, end - start), values, scratch))
            return WAYS_NONE;
    }
    return WAYS_ONE;
}

bool parts_split(const KeySplitter *splitter, Bytes key, Value *values, GString *scratch)
{
    return split(splitter, key, values, scratch) == WAYS_ONE;
}

bool parts_are_ambiguous(const KeySplitter *splitter, Bytes key, GString *scratch)
{
    Value values[MAX_INPUTS];
    return split(splitter, key, values, scratch) == WAYS_SEVERAL;
}
