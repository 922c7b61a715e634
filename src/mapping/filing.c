#include "cachetail/mapping/filing.h"

#include "form.h"

/* Where {*} stands next to the first column, the next fixed text that a column follows serves. */
static Bytes find_anchor(const Template *template)
{
    bool follows_wildcard = false;
    for (size_t i = 0; i < template->count; i++) {
        const Segment *segment = &template->segments[i];
        if (segment->kind == SEGMENT_COLUMN && !follows_wildcard)
            break;
        if (segment->kind == SEGMENT_COLUMN && segment[-1].kind == SEGMENT_LITERAL)
            return bytes_of_string(segment[-1].literal);
        follows_wildcard |= segment->kind == SEGMENT_WILDCARD;
    }
    return bytes_of_text("");
}

static char **list_prefixes(const Mapping *mapping, const Template *template, const Shape *shape)
{
    const Segment *first = template->segments;
    if (first->kind == SEGMENT_CAPTURE && first->filter_count == 0 &&
        table_pattern_has_number(mapping->table, first->index))
        return g_strsplit("0 1 2 3 4 5 6 7 8 9", " ", 0);
    Bytes prefix = shape_prefix(shape);
    char **prefixes = g_new0(char *, 2);
    if (prefix.len > 0)
        prefixes[0] = g_strndup((const char *)prefix.data, prefix.len);
    return prefixes;
}

static void filing_free(void *data)
{
    Filing *filing = data;
    key_owner_free(filing->keys);
    g_string_free(filing->fixed, true);
    g_strfreev(filing->prefixes);
    g_free(filing);
}

GPtrArray *filings_new(const GPtrArray *mappings)
{
    GPtrArray *filings = g_ptr_array_new_with_free_func(filing_free);
    for (size_t i = 0; i < mappings->len; i++) {
        const Mapping *mapping = mappings->pdata[i];
        for (size_t key = 0; key < mapping->key_count; key++) {
            KeyOwner *keys = key_owner_of_template(mapping, key, NULL, NULL, mappings);
            if (keys == NULL)
                continue;
            Filing filing = {mapping,
                             mapping->keys[key],
                             keys,
                             find_anchor(mapping->keys[key]),
                             g_string_new(NULL),
                             list_prefixes(mapping, mapping->keys[key], keys->key)};
            for (size_t part = 0; part < keys->sweep->key->n_parts; part++)
                if (keys->sweep->key->parts[part]->kind == PB__PART__KIND__LITERAL)
                    bytes_append(filing.fixed,
                                 bytes_of_binary(keys->sweep->key->parts[part]->literal));
            g_ptr_array_add(filings, g_memdup2(&filing, sizeof filing));
        }
    }
    return filings;
}

const char *filing_obstacle(const Filing *filing)
{
    if (filing->prefixes[0] == NULL)
        return "the key does not start with fixed text";
    if (filing->prefixes[0][0] == '\0')
        return "the key starts with a zero byte";
    const Template *field = filing->mapping->field;
    return field != NULL && template_has_wildcard(field) ? "the field has {*}" : NULL;
}

static bool is_narrower(const GPtrArray *filings, size_t index, int best)
{
    return best < 0 || ((const Filing *)filings->pdata[index])->fixed->len >
                           ((const Filing *)filings->pdata[best])->fixed->len;
}

int filings_find(const GPtrArray *filings, const KeyOwner *keys)
{
    int best = -1;
    for (size_t i = 0; i < filings->len; i++) {
        const Filing *filing = filings->pdata[i];
        if (is_narrower(filings, i, best) &&
            g_str_equal(filing->mapping->name, keys->sweep->mapping) &&
            shape_covers(filing->keys->key, keys->key))
            best = (int)i;
    }
    return best;
}

int filings_find_key(const GPtrArray *filings, const char *mapping, Bytes key)
{
    int best = -1;
    for (size_t i = 0; i < filings->len; i++) {
        const Filing *filing = filings->pdata[i];
        if (is_narrower(filings, i, best) && g_str_equal(filing->mapping->name, mapping) &&
            !template_has_wildcard(filing->template) && shape_fits(filing->keys->key, key))
            best = (int)i;
    }
    return best;
}

static bool is_known(const Pb__Part *part)
{
    return part->kind == PB__PART__KIND__LITERAL || part->kind == PB__PART__KIND__SPELLING;
}

bool sweep_lacks_only_wildcards(const Pb__Sweep *sweep)
{
    bool fits =
        sweep->cause == PB__SWEEP__CAUSE__PARTIAL_KEY || sweep->cause == PB__SWEEP__CAUSE__CASCADE;
    for (size_t i = 0; sweep->field != NULL && i < sweep->field->n_parts; i++)
        fits &= sweep->field->parts[i]->kind == PB__PART__KIND__LITERAL;
    bool has_wildcard = false;
    for (size_t i = 0; i < sweep->key->n_parts; i++) {
        const Pb__Part *part = sweep->key->parts[i];
        has_wildcard |= part->kind == PB__PART__KIND__ANY;
        fits &= is_known(part) || part->kind == PB__PART__KIND__ANY;
    }
    return fits && has_wildcard;
}

/* Whether a space in the fixed text goes depends on the key, so none is counted there. */
bool filing_is_folded(const Filing *filing, Folding folding, Bytes key, GString *scratch)
{
    size_t changes = fold_text(folding, key, g_string_truncate(scratch, 0));
    return changes == 0 || changes == fold_text(folding & ~(FOLD_PADDING | FOLD_SPACES),
                                                bytes_of_string(filing->fixed), scratch);
}

/* ---- Places ---- */

static void fold_piece(Folding folding, Bytes text, GString *out)
{
    if (folding == 0)
        bytes_append(out, text);
    else
        fold_text(folding & FOLD_PADDING ? folding | FOLD_SPACES : folding, text, out);
}

/* Puts the folded anchor in `scratch`, and returns its length. */
static size_t fold_anchor(const Filing *filing, Folding folding, GString *scratch)
{
    g_string_truncate(scratch, 0);
    if (filing != NULL)
        fold_piece(folding, filing->anchor, scratch);
    return scratch->len;
}

KeyPlaces filing_places(const Filing *filing, Folding folding, Bytes key, GString *scratch)
{
    size_t anchor = fold_anchor(filing, folding, scratch);
    fold_piece(folding, key, scratch);
    return (KeyPlaces){.anchor = bytes_of(scratch->str, anchor),
                       .rest = bytes_of(scratch->str + anchor, scratch->len - anchor)};
}

bool filing_next_place(KeyPlaces *places)
{
    Bytes rest = places->rest;
    const uint8_t *start = memmem(rest.data, rest.len, places->anchor.data, places->anchor.len);
    if (start == NULL || places->has_ended)
        return false;
    size_t length = rest.data + rest.len - start;
    places->place = bytes_of(start, MIN(length, LONGEST_PLACE));
    places->has_ended = places->anchor.len == 0;
    if (!places->has_ended)
        places->rest = bytes_of(start + 1, length - 1);
    return true;
}

/* Any stretch of known parts that has the anchor will do, and the longest finds the fewest keys. */
void filing_place_shape(const Filing *filing, Folding folding, const Pb__Shape *shape,
                        GString *place)
{
    g_autoptr(GString) text = g_string_new(NULL);
    size_t anchor = fold_anchor(filing, folding, text);
    g_string_truncate(place, 0);
    for (size_t i = 0; i < shape->n_parts && (i == 0 || anchor > 0); i++) {
        g_string_truncate(text, anchor);
        for (; i < shape->n_parts && is_known(shape->parts[i]); i++)
            fold_piece(folding, bytes_of_binary(shape->parts[i]->literal), text);
        KeyPlaces places = {.anchor = bytes_of(text->str, anchor),
                            .rest = bytes_of(text->str + anchor, text->len - anchor)};
        if (filing_next_place(&places) && places.place.len > place->len)
            bytes_append(g_string_truncate(place, 0), places.place);
    }
}
