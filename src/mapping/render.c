/* From a row to its exact key, which is the hot path, or else to the sweep of its keys. */
#include "cachetail/mapping/glob.h"
#include "cachetail/mapping/members.h"
#include "cachetail/mapping/sweep.h"
#include "cachetail/sql/names.h"
#include "form.h"

static const Value unknown = {.state = VALUE_UNKNOWN};

static inline Value known(Bytes text)
{
    return (Value){.state = VALUE_KNOWN, .text = text};
}

static void free_text(void *text)
{
    g_string_free(text, TRUE);
}

/* The text lasts until this thread's next call. */
static Value compose(const Template *template, const TableMatch *table, const Value *values)
{
    static GPrivate own = G_PRIVATE_INIT(free_text);
    GString *text = g_private_get(&own);
    if (!text)
        g_private_set(&own, text = g_string_new(NULL));
    g_string_truncate(text, 0);
    bool is_known = true;
    for (size_t i = 0; i < template->count; i++) {
        Value value = segment_spell(&template->segments[i], table, values,
                                    MAX_KEY_BYTES - MIN(text->len, MAX_KEY_BYTES));
        if (value.state == VALUE_NULL)
            return value;
        if (value.state == VALUE_KNOWN)
            bytes_append(text, value.text);
        is_known &= value.state == VALUE_KNOWN;
    }
    return is_known ? known(bytes_of_string(text)) : unknown;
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
    case SEGMENT_COMPOSED:
        return compose(segment->composed, table, values);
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

/* ---- Spellings ---- */

static bool hides_spelling(const Segment *segment)
{
    return segment_has_filter(segment, FILTER_HEX) || segment_has_digest(segment);
}

bool template_hides_spelling(const Template *template, size_t input)
{
    for (const Segment *at = template->segments; at < template->segments + template->count; at++)
        if (segment_uses(at, input) &&
            (hides_spelling(at) || segment_has_filter(at, FILTER_REPLACE)))
            return true;
    return false;
}

bool template_folds_case(const Template *template, size_t input)
{
    for (const Segment *at = template->segments; at < template->segments + template->count; at++) {
        bool folds = at->filter_count > 0 &&
                     (at->filters[0].kind == FILTER_LOWER || at->filters[0].kind == FILTER_UPPER);
        if (segment_uses(at, input) && !folds &&
            !(at->composed && template_folds_case(at->composed, input)))
            return false;
    }
    return true;
}

static Folding segment_folding(const Segment *segment, const Column *const *columns)
{
    const Column *column =
        segment->kind == SEGMENT_COLUMN && columns ? columns[segment->index] : NULL;
    if (!column || column->folding == 0 || hides_spelling(segment))
        return 0;
    if (segment_has_filter(segment, FILTER_UUID) || segment_has_filter(segment, FILTER_DATE) ||
        segment_has_filter(segment, FILTER_BOOL))
        return 0; /* they give one spelling */
    /* A key in the other case is then none of the mapping's. */
    bool has_one_case =
        segment_has_filter(segment, FILTER_LOWER) || segment_has_filter(segment, FILTER_UPPER);
    return has_one_case ? column->folding & ~FOLD_CASE : column->folding;
}

/* Whether spaces before the segment can only be the end of a value. */
static bool is_divider(const Segment *segment)
{
    return segment->kind == SEGMENT_LITERAL && g_ascii_ispunct(segment->literal->str[0]);
}

static Folding folding_at(const Template *template, size_t i, const Column *const *columns)
{
    Folding own = segment_folding(&template->segments[i], columns);
    bool runs_on = (own & FOLD_PADDING) != 0 && i + 1 < template->count &&
                   !is_divider(&template->segments[i + 1]);
    return runs_on ? own | FOLD_SPACES : own;
}

/* What stands for NULL has one spelling. */
static Folding folding_of_value(const Template *template, size_t i, const Value *values,
                                const Column *const *columns)
{
    Folding own = folding_at(template, i, columns);
    return own != 0 && values[template->segments[i].index].state == VALUE_KNOWN ? own : 0;
}

Folding template_folding(const Template *template, const Column *const *columns)
{
    Folding all = 0;
    for (size_t i = 0; i < template->count; i++)
        all |= folding_at(template, i, columns);
    return all;
}

Folding mapping_folding(const Mapping *mapping, size_t key, const Column *const *columns)
{
    const Template *template = mapping->keys[key];
    if (columns == NULL || folding_at(template, 0, columns) != 0)
        return 0;
    return template_folding(template, columns);
}

/* ---- Exact keys ---- */

/* With `columns`, it folds those that are text. */
static inline Rendered render(const Template *template, const TableMatch *table,
                              const Value *values, const Column *const *columns, GString *out)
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
        Folding folding = folding_of_value(template, i, values, columns);
        if (folding != 0)
            fold_text(folding, value.text, out);
        else
            bytes_append(out, value.text);
        room -= MIN(room, value.text.len);
    }
    return rendered;
}

Rendered mapping_render(const Mapping *mapping, size_t key, const TableMatch *table,
                        const Value *values, GString *out, size_t *key_len)
{
    return mapping_render_folded(mapping, key, table, values, NULL, out, key_len);
}

Rendered mapping_render_folded(const Mapping *mapping, size_t key, const TableMatch *table,
                               const Value *values, const Column *const *columns, GString *out,
                               size_t *key_len)
{
    size_t start = out->len;
    Rendered rendered = render(mapping->keys[key], table, values,
                               mapping_folding(mapping, key, columns) != 0 ? columns : NULL, out);
    size_t len = out->len - start;
    if (rendered == RENDERED_KEY && mapping_spares(mapping, bytes_of(out->str + start, len)))
        rendered = RENDERED_NONE;
    if (rendered != RENDERED_NONE && mapping->field) {
        Rendered field = render(mapping->field, table, values, columns, out);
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

static void add_unknown(Pb__Shape *shape, const Segment *segment, Pb__Part *part)
{
    for (size_t i = 0; i < segment->filter_count; i++)
        form_filter(part, &segment->filters[i]);
    if (segment->if_null)
        form_add_choice(part, bytes_of_string(segment->if_null));
    shape_message_add(shape, part);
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
        shape_message_add_literal(shape, text);
        if (pieces[i + 1])
            shape_message_add(shape, form_of_text(MAX_NAME_CHARACTERS));
    }
}

/* A digest says nothing of its text, so the texts are spelled if there are few: one for each table
 * that the pattern names. */
static Pb__Part *form_of_composed(const Segment *segment, const PartialRow *row)
{
    const TablePattern *pattern = row->mapping->table;
    Pb__Part *part = form_new(PB__PART__KIND__CHOICE);
    for (const TableGlob *glob = pattern->globs; glob < pattern->globs + pattern->count; glob++) {
        TableMatch table = {.database = bytes_of_text(glob->database[0]),
                            .table = bytes_of_text(glob->table[0])};
        Value text = row->table || glob->stars > 0
                         ? unknown
                         : compose(segment->composed, &table, row->values);
        if (text.state != VALUE_KNOWN) {
            pb__part__free_unpacked(part, NULL);
            return form_new(PB__PART__KIND__ANY);
        }
        form_add_choice(part, text.text);
    }
    return part;
}

static void add_segment(Pb__Shape *shape, const Segment *segment, const PartialRow *row)
{
    const TablePattern *pattern = row->mapping->table;
    if (segment->kind == SEGMENT_WILDCARD)
        shape_message_add(shape, form_new(PB__PART__KIND__ANY));
    else if (segment->kind == SEGMENT_COLUMN)
        add_unknown(shape, segment,
                    form_of_column(row->columns ? row->columns[segment->index] : NULL));
    else if (segment->composed)
        add_unknown(shape, segment, form_of_composed(segment, row));
    else if (segment->kind == SEGMENT_CAPTURE && table_pattern_has_number(pattern, segment->index))
        add_unknown(shape, segment, form_of_digits(MAX_NAME_CHARACTERS));
    else if (segment->kind == SEGMENT_CAPTURE || row->table || pattern->count != 1)
        add_unknown(shape, segment, form_of_text(MAX_NAME_CHARACTERS));
    else
        add_pattern_name(shape, segment,
                         segment->kind == SEGMENT_DATABASE ? pattern->globs->database
                                                           : pattern->globs->table);
}

static void add_spelling(Pb__Shape *shape, Bytes text, Folding folding)
{
    g_autoptr(GString) folded = g_string_new(NULL);
    fold_text(folding, text, folded);
    Pb__Part *part = form_new(PB__PART__KIND__SPELLING);
    part->folding = folding;
    form_append_literal(part, bytes_of_string(folded));
    shape_message_add(shape, part);
}

static bool has_unknown_part(const Template *template, const PartialRow *row)
{
    for (size_t i = 0; i < template->count; i++)
        if (source_of(&template->segments[i], row->table, row->values).state == VALUE_UNKNOWN &&
            template->segments[i].kind != SEGMENT_LITERAL)
            return true;
    return false;
}

/* False if a NULL leaves the row with no key. */
static bool build_shape(Pb__Shape **out, const Template *template, const PartialRow *row,
                        bool with_spellings)
{
    Pb__Shape *shape = *out = shape_message_new();
    size_t room = MAX_KEY_BYTES;
    for (size_t i = 0; i < template->count; i++) {
        Value value = segment_spell(&template->segments[i], row->table, row->values, room);
        if (value.state == VALUE_NULL)
            return false;
        if (value.state == VALUE_UNKNOWN) {
            add_segment(shape, &template->segments[i], row);
            continue;
        }
        Folding folding =
            with_spellings ? folding_of_value(template, i, row->values, row->columns) : 0;
        if (folding != 0)
            add_spelling(shape, value.text, folding);
        else
            shape_message_add_literal(shape, value.text);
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
    sweep->folding = mapping_folding(mapping, key, columns);
    /* Spellings alone are no reason for a scan. */
    bool with_spellings = sweep->folding != 0 && has_unknown_part(mapping->keys[key], &row);
    if (!build_shape(&sweep->key, mapping->keys[key], &row, with_spellings) ||
        (mapping->field && !build_shape(&sweep->field, mapping->field, &row, false)))
        return NULL;
    shape_message_set_spare(sweep->key, mapping->spare);
    sweep->members = members_copy(mapping->members);
    return g_steal_pointer(&sweep);
}
