#include "cachetail/base/error.h"
#include "cachetail/mapping/content.h"
#include "cachetail/mapping/derived.h"
#include "cachetail/mapping/members.h"
#include "cachetail/sql/names.h"
#include "segment.h"

Mapping *mapping_new(const char *name, TablePattern *table, const char *file, unsigned line)
{
    Mapping *mapping = g_atomic_rc_box_new0(Mapping);
    mapping->name = g_strdup(name);
    mapping->table = table;
    mapping->file = g_strdup(file);
    mapping->line = line;
    mapping->feeds = g_ptr_array_new();
    return mapping;
}

int mapping_find_input(const Mapping *mapping, const char *column)
{
    for (size_t i = 0; i < mapping->input_count; i++)
        if (name_equal(column, mapping->inputs[i].name))
            return (int)i;
    return -1;
}

bool mapping_names_table(const Mapping *mapping)
{
    bool names = mapping->field && template_names_table(mapping->field);
    for (size_t i = 0; i < mapping->key_count; i++)
        names |= template_names_table(mapping->keys[i]);
    return names;
}

bool mapping_add_input(Mapping *mapping, const char *column, size_t *index, GError **error)
{
    int found = mapping_find_input(mapping, column);
    *index = found >= 0 ? (size_t)found : mapping->input_count;
    if (*index == MAX_INPUTS)
        return error_config(error, "the mapping uses more columns than the limit of %d; split it",
                            MAX_INPUTS);
    if (found < 0)
        mapping->inputs[mapping->input_count++].name = g_strdup(column);
    return true;
}

static bool bind_columns(Mapping *mapping, Template *template, GError **error)
{
    for (size_t i = 0; i < template->count; i++) {
        Segment *segment = &template->segments[i];
        if (segment->composed && !bind_columns(mapping, segment->composed, error))
            return false;
        if (segment->kind != SEGMENT_COLUMN)
            continue;
        if (!mapping_add_input(mapping, segment->column, &segment->index, error))
            return false;
        mapping->inputs[segment->index].in_key = true;
    }
    return true;
}

static Template *bind_template(Mapping *mapping, const char *text, TemplateRole role,
                               GError **error)
{
    g_autoptr(Template) template = template_parse(text, role, mapping->table->stars, error);
    return template && bind_columns(mapping, template, error) ? g_steal_pointer(&template) : NULL;
}

bool mapping_add_key(Mapping *mapping, const char *template, GError **error)
{
    Template *key = bind_template(mapping, template, TEMPLATE_KEY, error);
    if (!key)
        return false;
    mapping->keys = g_renew(Template *, mapping->keys, mapping->key_count + 1);
    mapping->keys[mapping->key_count++] = key;
    return true;
}

bool mapping_set_field(Mapping *mapping, const char *template, GError **error)
{
    mapping->field = bind_template(mapping, template, TEMPLATE_FIELD, error);
    return mapping->field != NULL;
}

bool mapping_set_query(Mapping *mapping, const char *select, GError **error)
{
    g_autoptr(UserStatement) query = user_statement_parse_query(select, error);
    if (!query)
        return false;
    for (size_t i = 0; i < query->count; i++) {
        int input = mapping_find_input(mapping, query->columns[i]);
        if (input < 0)
            return error_config(error,
                                "{%s} is no part of the key; write ? for a parameter that the "
                                "key does not show",
                                query->columns[i]);
        query->inputs[i] = (size_t)input;
    }
    mapping->query = g_steal_pointer(&query);
    return true;
}

const UserStatement *mapping_query(const Mapping *mapping)
{
    if (mapping->table->count > 0)
        return NULL;
    return mapping->content ? mapping->content->load : mapping->query;
}

Mapping *mapping_share(const Mapping *mapping)
{
    return g_atomic_rc_box_acquire((Mapping *)mapping);
}

static void mapping_clear(void *data)
{
    Mapping *mapping = data;
    for (size_t i = 0; i < mapping->input_count; i++)
        g_free(mapping->inputs[i].name);
    g_clear_pointer(&mapping->when, g_ptr_array_unref);
    g_ptr_array_unref(mapping->feeds);
    g_strfreev(mapping->watch);
    user_statement_free(mapping->keys_from);
    if (mapping->derivation) { /* the rest is borrowed */
        derivation_free(mapping->derivation);
        return;
    }
    for (size_t i = 0; i < mapping->key_count; i++)
        template_free(mapping->keys[i]);
    content_free(mapping->content);
    g_strfreev(mapping->spare);
    user_statement_free(mapping->query);
    g_free(mapping->keys_from_pattern);
    template_free(mapping->field);
    members_free(mapping->members);
    table_pattern_free(mapping->table);
    g_free(mapping->keys);
    g_free(mapping->file);
    g_free(mapping->name);
}

void mapping_free(Mapping *mapping)
{
    if (mapping)
        g_atomic_rc_box_release_full(mapping, mapping_clear);
}

/* ---- `when` ---- */

/* One value that `when` allows a column. */
typedef struct {
    size_t input;
    bool is_number;
    char text[];
} WhenValue;

bool mapping_add_when(Mapping *mapping, const char *column, const char *text, bool is_number,
                      GError **error)
{
    size_t input = 0;
    if (!mapping_add_input(mapping, column, &input, error))
        return false;
    mapping->inputs[input].in_when = true;
    size_t size = strlen(text) + 1;
    WhenValue *condition = g_malloc(sizeof *condition + size);
    condition->input = input;
    condition->is_number = is_number;
    memcpy(condition->text, text, size);
    if (!mapping->when)
        mapping->when = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(mapping->when, condition);
    return true;
}

const char *mapping_when_value(const Mapping *mapping, size_t input, size_t index, bool *is_number)
{
    for (size_t i = 0; mapping->when && i < mapping->when->len; i++) {
        const WhenValue *condition = mapping->when->pdata[i];
        if (condition->input == input && index-- == 0) {
            *is_number = condition->is_number;
            return condition->text;
        }
    }
    return NULL;
}

/* MySQL's "=" depends on type and collation, so the functions below ask only whether two values
 * certainly differ: a row that is wrongly left out would stay stale. */

static Bytes without_trailing_spaces(Bytes text)
{
    while (text.len > 0 && text.data[text.len - 1] == ' ')
        text.len--;
    return text;
}

/* Whether the text ends at `at`, or goes on with printable ASCII or a common ideograph, spaces
 * aside. No collation ignores one of those, or takes it for another of them. */
static bool starts_plainly(Bytes text, size_t at)
{
    while (at < text.len && text.data[at] == ' ')
        at++;
    if (at == text.len)
        return true;
    gunichar c = g_utf8_get_char_validated((const char *)text.data + at, (gssize)(text.len - at));
    return (c > ' ' && c <= '~') || (c >= 0x4E00 && c <= 0x9FFF);
}

/* These take some ASCII letters for others, such as J for I. */
static bool merges_letters(const char *collation)
{
    static const char *const marks[] = {"_roman_", "_la_",      "_lithuanian_", "_lt_",
                                        "_lv_",    "_latvian_", "_hungarian_",  "_hu_"};
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (strstr(collation, marks[i]))
            return true;
    return false;
}

static bool texts_may_equal(Bytes value, Bytes wanted, const char *collation)
{
    value = without_trailing_spaces(value);
    wanted = without_trailing_spaces(wanted);
    if (g_str_has_suffix(collation, "_bin"))
        return bytes_equal(value, wanted);
    size_t at = 0;
    while (at < value.len && at < wanted.len &&
           g_ascii_tolower((char)value.data[at]) == g_ascii_tolower((char)wanted.data[at]))
        at++;
    if (at == value.len && at == wanted.len)
        return true;
    /* Back to the start of the character in which they differ. */
    while (at > 0 && at < wanted.len && (wanted.data[at] & 0xC0) == 0x80)
        at--;
    return !starts_plainly(value, at) || !starts_plainly(wanted, at) || merges_letters(collation);
}

/* As MySQL reads text for a number: its numeric start, or 0. */
static bool numbers_may_equal(Bytes value, const char *wanted)
{
    char text[128] = "";
    if (value.len >= sizeof text)
        return true;
    for (size_t i = 0; i < value.len && strchr(" \t\n\r+-.eE0123456789", value.data[i]); i++)
        text[i] = (char)value.data[i];
    return g_ascii_strtod(text, NULL) == g_ascii_strtod(wanted, NULL);
}

static bool bits_may_equal(Bytes value, const char *wanted)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < value.len; i++)
        bits = bits << 8 | value.data[i];
    return !g_ascii_isdigit(*wanted) || bits == g_ascii_strtoull(wanted, NULL, 10);
}

/* MySQL reads a time in many formats, so this judges only one in the column's own format. */
static bool times_may_equal(Bytes value, Bytes wanted)
{
    if (value.len != wanted.len)
        return true;
    for (size_t i = 0; i < value.len; i++)
        if (value.data[i] != wanted.data[i] &&
            !(g_ascii_isdigit(value.data[i]) && g_ascii_isdigit(wanted.data[i])))
            return true;
    return bytes_equal(value, wanted);
}

/* A number is compared with an ENUM's index, and so is a numeric text that is no label. */
static bool is_label_number(Bytes value, const char *wanted, const Column *column)
{
    guint64 index = 0;
    if (!g_ascii_string_to_unsigned(wanted, 10, 0, column->label_count, &index, NULL))
        return false;
    if (index == 0)
        return value.len == 0;
    return !column->labels[index - 1].data || bytes_equal(value, column->labels[index - 1]);
}

static bool may_equal(Bytes value, const WhenValue *condition, const Column *column)
{
    const char *text = condition->text;
    Bytes wanted = bytes_of_text(text);
    if (!column)
        return g_ascii_isdigit(*text) || *text == '-' || texts_may_equal(value, wanted, "");
    const char *collation = column->collation ? column->collation : "_bin";
    switch (column->type) {
    case COLUMN_INTEGER:
    case COLUMN_DECIMAL:
        return numbers_may_equal(value, text);
    case COLUMN_BIT:
        return bytes_equal(value, wanted) || bits_may_equal(value, text);
    case COLUMN_YEAR:
    case COLUMN_DATE:
    case COLUMN_TIME:
    case COLUMN_DATETIME:
    case COLUMN_TIMESTAMP:
        return times_may_equal(value, wanted);
    case COLUMN_ENUM:
        return is_label_number(value, text, column) || texts_may_equal(value, wanted, collation);
    case COLUMN_SET:
        return condition->is_number || texts_may_equal(value, wanted, collation);
    case COLUMN_CHAR:
    case COLUMN_VARCHAR:
    case COLUMN_TEXT:
    case COLUMN_BINARY:
    case COLUMN_VARBINARY:
    case COLUMN_BLOB:
        return condition->is_number ? numbers_may_equal(value, text)
                                    : texts_may_equal(value, wanted, collation);
    default:
        return true;
    }
}

bool mapping_selects(const Mapping *mapping, const Value *values, const Column *const *columns)
{
    G_STATIC_ASSERT(MAX_INPUTS <= 64);
    uint64_t asked = 0;
    uint64_t met = 0;
    for (size_t i = 0; mapping->when && i < mapping->when->len; i++) {
        const WhenValue *condition = mapping->when->pdata[i];
        const Value *value = &values[condition->input];
        uint64_t bit = UINT64_C(1) << condition->input;
        asked |= bit;
        if (met & bit || value->state == VALUE_NULL)
            continue;
        if (value->state == VALUE_UNKNOWN ||
            may_equal(value->text, condition, columns ? columns[condition->input] : NULL))
            met |= bit;
    }
    return met == asked &&
           (mapping->derivation == NULL || derivation_passes(mapping->derivation, values, columns));
}
