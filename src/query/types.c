#include "types.h"

#include "cachetail/base/error.h"

static bool is_integer(const Column *type)
{
    return type->type == COLUMN_INTEGER && type->zerofill == 0;
}

static bool is_exact_number(const Column *type)
{
    return type->type == COLUMN_INTEGER || type->type == COLUMN_DECIMAL;
}

static bool is_bytes(const Column *type)
{
    return type->type == COLUMN_BINARY || type->type == COLUMN_VARBINARY ||
           type->type == COLUMN_BLOB;
}

static bool is_text(const Column *type)
{
    return column_is_text(type) || type->type == COLUMN_ENUM;
}

static bool share_collation(const Column *a, const Column *b)
{
    return is_text(a) && is_text(b) && g_strcmp0(a->collation, b->collation) == 0;
}

/* Other character sets lose characters on their way through a lookup. */
static bool can_be_looked_up(const Column *type)
{
    const char *charset = type->charset != NULL ? type->charset : "";
    return g_str_has_prefix(charset, "utf8") || g_str_equal(charset, "latin1") ||
           g_str_equal(charset, "ascii");
}

static bool is_number_and_text(const Column *number, const Column *text)
{
    return number->type == COLUMN_INTEGER && column_is_text(text) && can_be_looked_up(text);
}

Likeness types_compare(const Column *a, const Column *b)
{
    if (a == NULL || b == NULL)
        return LIKENESS_NONE;
    bool has_labels = a->label_count > 0; /* which = compares as text */
    if ((is_integer(a) && is_integer(b)) || (is_bytes(a) && is_bytes(b)) ||
        (!has_labels && column_same_spelling(a, b)))
        return LIKENESS_SPELLED;
    if ((share_collation(a, b) && can_be_looked_up(a)) ||
        (is_exact_number(a) && is_exact_number(b)))
        return LIKENESS_EQUAL;
    return is_number_and_text(a, b) || is_number_and_text(b, a) ? LIKENESS_LOOSE : LIKENESS_NONE;
}

bool types_unite(const Column *a, const Column *b)
{
    return (is_integer(a) && is_integer(b)) || share_collation(a, b) ||
           (a->label_count == 0 && column_same_spelling(a, b));
}

bool type_keeps_extremes(const Column *type)
{
    return type != NULL && type->type != COLUMN_BIT && types_unite(type, type);
}

bool type_takes_constant(const Column *type, const Expression *constant)
{
    if (type == NULL || type->type == COLUMN_TIMESTAMP || type->type == COLUMN_SET ||
        type->type == COLUMN_JSON)
        return false;
    if (constant->kind == EXPRESSION_INTEGER)
        return type->type != COLUMN_ENUM;
    /* What other characters are as bytes depends on the connection. */
    bool is_ascii = true;
    for (const char *at = constant->name; *at != '\0'; at++)
        is_ascii &= (uint8_t)*at < 0x80;
    return is_ascii || (is_text(type) && g_str_has_prefix(type->charset, "utf8"));
}

bool type_orders_constant(const Column *type, const Expression *constant)
{
    if (!type_takes_constant(type, constant))
        return false;
    if (constant->kind == EXPRESSION_INTEGER) /* past this, it may be compared as a DOUBLE */
        return is_exact_number(type) && strlen(constant->name) < 16;
    return is_text(type) || type->type == COLUMN_DATE || type->type == COLUMN_DATETIME;
}

/* ---- The parts of a key ---- */

static bool spell_alike(const Column *a, const Column *b)
{
    return (is_text(a) && is_text(b)) || types_compare(a, b) == LIKENESS_SPELLED;
}

/* An application writes a price or a time into its key as it was asked for: 9.5 or 9.50. */
static bool has_one_spelling(const Column *type)
{
    return is_integer(type) || is_text(type) || is_bytes(type) || type->type == COLUMN_DATE ||
           type->type == COLUMN_YEAR || type->type == COLUMN_UUID || type->type == COLUMN_INET4;
}

static const char *find_vagueness(const Mapping *mapping, const PartUse *use)
{
    if (use->types->len == 0)
        return "no column is compared with it by = or IN";
    const Column *first = use->types->pdata[0];
    bool is_alike = (!use->is_text || is_text(first)) && (!use->is_count || is_integer(first));
    for (unsigned i = 1; i < use->types->len; i++)
        is_alike &= spell_alike(first, use->types->pdata[i]);
    if (!is_alike)
        return "it is compared as values of different types, which spell it differently";
    bool is_ours = mapping->content != NULL;
    if (is_ours ? !spell_alike(first, first) : !has_one_spelling(first))
        return "its column has a type that keys may spell in many ways";
    return NULL;
}

static size_t capacity(const Column *type)
{
    if (type->type == COLUMN_TEXT || type->type == COLUMN_BLOB)
        return (size_t)1 << 8 * MIN(type->length, 4);
    return type->type == COLUMN_ENUM ? 0 : type->length;
}

/* A key may have a value that only one of the columns can hold. */
static Column *find_widest(const PartUse *use)
{
    const Column *widest = use->types->pdata[0];
    bool passes_bigint = false, is_mixed = false;
    for (unsigned i = 0; i < use->types->len; i++) {
        const Column *type = use->types->pdata[i];
        passes_bigint |= type->is_unsigned && type->length == 8;
        is_mixed |= !g_str_equal(type->column_type, widest->column_type) &&
                    (type->type == COLUMN_ENUM || widest->type == COLUMN_ENUM ||
                     widest->type == COLUMN_BINARY || type->type == COLUMN_BINARY);
        widest = capacity(type) > capacity(widest) ? type : widest;
    }
    if (is_integer(widest))
        return column_new("", passes_bigint ? "decimal(20,0)" : "bigint", NULL, NULL, false);
    if (use->is_text || is_mixed)
        return column_new("", is_text(widest) ? "longtext" : "longblob", widest->charset,
                          widest->collation, widest->mariadb);
    return column_copy(widest);
}

static PartType find_part_type(const Mapping *mapping, const PartUse *use)
{
    const char *why_vague = find_vagueness(mapping, use);
    if (why_vague == NULL)
        return (PartType){find_widest(use), NULL};
    if (use->is_count && use->types->len == 0)
        return (PartType){column_new("", "bigint", NULL, NULL, false), why_vague};
    return (PartType){column_new("", "longtext", "utf8mb4", "utf8mb4_bin", false), why_vague};
}

void part_types_find(const BoundQuery *query, PartType *types)
{
    const QuerySource *source = query->source;
    for (size_t i = 0; i < source->mapping->input_count; i++)
        types[i] = source->types != NULL && source->types[i] != NULL
                       ? (PartType){column_copy(source->types[i]), NULL}
                       : find_part_type(source->mapping, &query->parts[i]);
}

Column *query_part_type(const Mapping *mapping, const Column *compared)
{
    g_autoptr(GPtrArray) types = g_ptr_array_new();
    g_ptr_array_add(types, (Column *)compared);
    return find_part_type(mapping, &(PartUse){.types = types}).type;
}

bool part_types_check(const BoundQuery *query, const PartType *types, GError **error)
{
    bool is_vague = false;
    for (size_t i = 0; i < query->source->mapping->input_count; i++)
        is_vague |= types[i].why_vague != NULL;
    for (unsigned u = 0; is_vague && query->source->types == NULL && u < query->uses->len; u++) {
        const TableUse *use = query->uses->pdata[u];
        for (unsigned i = 0; i < use->terms->len; i++) {
            const Term *term = use->terms->pdata[i];
            if (term->is_read && term->column->type == NULL)
                return error_config(error, "%s.%s lost its column %s before its type could be read",
                                    use->database, use->name, term->column->name);
        }
    }
    return true;
}

/* An output with a type has it from all that it reads: a column, an extreme, a UNION's branches. */
static void add_origins(const PartUse *use, size_t input, GArray *origins)
{
    g_autoptr(GPtrArray) terms = g_ptr_array_copy(use->terms, NULL, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < terms->len; i++) {
        Term *term = terms->pdata[i];
        if (!g_hash_table_add(seen, term))
            continue;
        if (term->use != NULL)
            g_array_append_val(
                origins, ((PartOrigin){input, g_intern_string(term->use->database),
                                       g_intern_string(term->use->name), term->column->name}));
        else if (term->source != NULL)
            g_ptr_array_add(terms, term->source);
        else if (term->type != NULL && term->reads != NULL)
            g_ptr_array_extend(terms, term->reads, NULL, NULL);
    }
}

GArray *parts_find_origins(const BoundQuery *query)
{
    GArray *origins = g_array_new(FALSE, FALSE, sizeof(PartOrigin));
    for (size_t i = 0; i < query->source->mapping->input_count; i++)
        if (query->source->types == NULL || query->parts[i].is_label)
            add_origins(&query->parts[i], i, origins);
    return origins;
}

bool part_is_given(const BoundQuery *query, const PartType *types, const Fact *fact)
{
    const Column *column = fact->left->type, *part = types[fact->part].type;
    if (column == NULL || types[fact->part].why_vague != NULL ||
        fact->is_label != query->parts[fact->part].is_label)
        return false;
    /* A type that was found from the SELECT is one that all its columns spell alike. */
    return query->source->types == NULL || fact->is_label || spell_alike(column, part);
}
