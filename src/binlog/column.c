#include "cachetail/binlog/column.h"

enum {
    NUMBER_LIMIT = 1 << 20, /* far above any length that a server takes */
    DISPLAY_WIDTH_LIMIT = 255,
    FLOAT_DISPLAY_WIDTH = 12,
    DOUBLE_DISPLAY_WIDTH = 22,
};

static const struct {
    const char *name;
    ColumnType type;
    unsigned length;
} types[] = {
    {"tinyint", COLUMN_INTEGER, 1},
    {"smallint", COLUMN_INTEGER, 2},
    {"mediumint", COLUMN_INTEGER, 3},
    {"int", COLUMN_INTEGER, 4},
    {"bigint", COLUMN_INTEGER, 8},
    {"decimal", COLUMN_DECIMAL, 0},
    {"float", COLUMN_FLOAT, 0},
    {"double", COLUMN_DOUBLE, 0},
    {"bit", COLUMN_BIT, 1},
    {"year", COLUMN_YEAR, 4},
    {"date", COLUMN_DATE, 0},
    {"time", COLUMN_TIME, 0},
    {"datetime", COLUMN_DATETIME, 0},
    {"timestamp", COLUMN_TIMESTAMP, 0},
    {"char", COLUMN_CHAR, 1},
    {"varchar", COLUMN_VARCHAR, 0},
    {"tinytext", COLUMN_TEXT, 1},
    {"text", COLUMN_TEXT, 2},
    {"mediumtext", COLUMN_TEXT, 3},
    {"longtext", COLUMN_TEXT, 4},
    {"binary", COLUMN_BINARY, 1},
    {"varbinary", COLUMN_VARBINARY, 0},
    {"tinyblob", COLUMN_BLOB, 1},
    {"blob", COLUMN_BLOB, 2},
    {"mediumblob", COLUMN_BLOB, 3},
    {"longblob", COLUMN_BLOB, 4},
    {"enum", COLUMN_ENUM, 0},
    {"set", COLUMN_SET, 0},
    {"uuid", COLUMN_UUID, 0},
    {"inet4", COLUMN_INET4, 0},
    {"inet6", COLUMN_INET6, 0},
    {"json", COLUMN_JSON, 0},
    {"vector", COLUMN_VECTOR, 0},
    {"geometry", COLUMN_GEOMETRY, 0},
    {"point", COLUMN_GEOMETRY, 0},
    {"linestring", COLUMN_GEOMETRY, 0},
    {"polygon", COLUMN_GEOMETRY, 0},
    {"multipoint", COLUMN_GEOMETRY, 0},
    {"multilinestring", COLUMN_GEOMETRY, 0},
    {"multipolygon", COLUMN_GEOMETRY, 0},
    {"geometrycollection", COLUMN_GEOMETRY, 0},
    {"geomcollection", COLUMN_GEOMETRY, 0},
};

/* The read_ functions return where they stopped, or NULL at text that they do not understand. */

static const char *read_type_name(Column *column, const char *at)
{
    size_t len = strcspn(at, "( ");
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if (strlen(types[i].name) == len && g_ascii_strncasecmp(at, types[i].name, len) == 0) {
            column->type = types[i].type;
            column->length = types[i].length;
            return at + len;
        }
    }
    return NULL;
}

static char unescape(char letter)
{
    return (char)(letter == '0' ? '\0' : letter == 'n' ? '\n' : letter == 'r' ? '\r' : letter);
}

static const char *read_quoted(const char *at, GString *text)
{
    if (*at++ != '\'')
        return NULL;
    for (; *at; at++) {
        if (*at == '\'' && *++at != '\'')
            return at;
        g_string_append_c(text, *at == '\\' && at[1] ? unescape(*++at) : *at);
    }
    return NULL;
}

/* The catalog is in utf8mb3, and shows '?' for what that cannot hold. */
static bool may_be_mangled(const Column *column, const GString *label)
{
    bool binary = !column->charset || g_str_equal(column->charset, "binary");
    bool wide = binary || !column->encoding || charset_max_bytes(column->encoding) == 4;
    for (size_t i = 0; i < label->len; i++) {
        char byte = label->str[i];
        if ((wide && byte == '?') || (binary && (byte == '\\' || byte & 0x80)))
            return true;
    }
    return false;
}

static const char *read_labels(Column *column, const char *at)
{
    GArray *labels = g_array_new(false, false, sizeof(Bytes));
    g_autoptr(GString) text = g_string_new(NULL);
    while (at && *at == (labels->len == 0 ? '(' : ',')) {
        bool hex = at[1] == 'x'; /* MySQL's form for some binary labels */
        at = read_quoted(at + 1 + hex, g_string_truncate(text, 0));
        Bytes label = {0};
        if (!hex && !may_be_mangled(column, text))
            label = bytes_of(g_memdup2(text->str, text->len + 1), text->len);
        g_array_append_val(labels, label);
    }
    column->label_count = labels->len;
    column->labels = (void *)g_array_free(labels, false);
    return at && *at == ')' ? at + 1 : NULL;
}

static const char *read_number(const char *at, unsigned *number)
{
    char *end;
    guint64 value = g_ascii_strtoull(at, &end, 10);
    *number = value;
    return end > at && value <= NUMBER_LIMIT ? end : NULL;
}

/* Reads "(M)" or "(M,D)". */
static const char *read_numbers(Column *column, const char *at, unsigned *display_width)
{
    unsigned first;
    at = read_number(at + 1, &first);
    if (at && *at == ',')
        at = read_number(at + 1, &column->scale);
    if (!at || *at != ')')
        return NULL;
    switch (column->type) {
    case COLUMN_INTEGER:
        *display_width = first;
        break;
    case COLUMN_DECIMAL:
    case COLUMN_FLOAT:
    case COLUMN_DOUBLE:
        column->precision = first;
        *display_width = first + (column->type == COLUMN_DECIMAL && column->scale > 0);
        break;
    case COLUMN_TIME:
    case COLUMN_DATETIME:
    case COLUMN_TIMESTAMP:
        column->scale = first;
        break;
    default:
        column->length = first;
    }
    return at + 1;
}

static bool read_column_type(Column *column)
{
    const char *at = read_type_name(column, column->column_type);
    unsigned display_width = column->type == COLUMN_FLOAT    ? FLOAT_DISPLAY_WIDTH
                             : column->type == COLUMN_DOUBLE ? DOUBLE_DISPLAY_WIDTH
                                                             : 0;
    if (at && (column->type == COLUMN_ENUM || column->type == COLUMN_SET))
        at = read_labels(column, at);
    else if (at && *at == '(')
        at = read_numbers(column, at, &display_width);
    if (!at)
        return false;
    column->is_unsigned = strstr(at, "unsigned");
    column->compressed = column->mariadb && strstr(at, "COMPRESSED");
    if (!strstr(at, "zerofill"))
        return true;
    column->zerofill = display_width;
    return display_width > 0 && display_width <= DISPLAY_WIDTH_LIMIT;
}

/* ---- Equal columns are one object ---- */

static GMutex lock;
static GHashTable *columns; /* all that exist */

static guint hash_column(const void *data)
{
    const Column *column = data;
    return g_str_hash(column->name) * 31 + g_str_hash(column->column_type);
}

static gboolean equal_columns(const void *first, const void *second)
{
    const Column *a = first, *b = second;
    return g_str_equal(a->name, b->name) && g_str_equal(a->column_type, b->column_type) &&
           g_strcmp0(a->charset, b->charset) == 0 && g_strcmp0(a->collation, b->collation) == 0 &&
           a->mariadb == b->mariadb;
}

static char *unless_empty(const char *text)
{
    return text && *text ? (char *)text : NULL;
}

Column *column_new(const char *name, const char *column_type, const char *charset,
                   const char *collation, bool mariadb)
{
    return column_copy(&(Column){.name = (char *)name,
                                 .column_type = (char *)column_type,
                                 .charset = unless_empty(charset),
                                 .collation = unless_empty(collation),
                                 .mariadb = mariadb});
}

Column *column_copy(const Column *column)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    if (!columns)
        columns = g_hash_table_new(hash_column, equal_columns);
    Column *shared = g_hash_table_lookup(columns, column);
    if (!shared) {
        shared = g_new(Column, 1);
        *shared = (Column){.name = g_strdup(column->name),
                           .column_type = g_strdup(column->column_type),
                           .charset = g_strdup(column->charset),
                           .collation = g_strdup(column->collation),
                           .mariadb = column->mariadb,
                           .encoding = charset_find(column->charset)};
        if (!read_column_type(shared))
            shared->type = COLUMN_OTHER;
        shared->folding = column_is_text(shared) ? folding_of_collation(shared->collation) : 0;
        g_hash_table_add(columns, shared);
    }
    shared->references++;
    return shared;
}

void column_free(Column *column)
{
    if (!column)
        return;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
    if (--column->references > 0)
        return;
    g_hash_table_remove(columns, column);
    for (size_t i = 0; i < column->label_count; i++)
        g_free((void *)column->labels[i].data);
    g_free(column->labels);
    g_free(column->name);
    g_free(column->column_type);
    g_free(column->charset);
    g_free(column->collation);
    g_free(column);
}

/* ---- What follows from a type: for the log, for ALTER TABLE and for foreign keys ---- */

bool column_is_text(const Column *column)
{
    return column->type == COLUMN_CHAR || column->type == COLUMN_VARCHAR ||
           column->type == COLUMN_TEXT;
}

static bool fits_string(const Column *column, const WireColumn *wire, WireType type)
{
    if (wire->type != type)
        return false;
    if (column_is_text(column) && !column->encoding)
        return true;
    unsigned unit = column_is_text(column) ? charset_max_bytes(column->encoding) : 1;
    return wire->length == column->length * unit + column->compressed;
}

/* The log does not give the scale of an old type, and only MariaDB's can have one. */
static bool fits_temporal(const Column *column, const WireColumn *wire, WireType type, WireType old)
{
    return wire->type == type ? wire->scale == column->scale
                              : wire->type == old && (column->mariadb || column->scale == 0);
}

static unsigned set_width(size_t labels)
{
    return labels > 32 ? 8 : (labels + 7) / 8;
}

bool column_fits_wire(const Column *column, const WireColumn *wire)
{
    static const WireType integers[] = {
        [1] = WIRE_TINY, [2] = WIRE_SHORT, [3] = WIRE_INT24, [4] = WIRE_LONG, [8] = WIRE_LONGLONG,
    };
    switch (column->type) {
    case COLUMN_INTEGER:
        return wire->type == integers[column->length];
    case COLUMN_DECIMAL:
        return wire->type == WIRE_DECIMAL && wire->length == column->precision &&
               wire->scale == column->scale;
    case COLUMN_FLOAT:
        return wire->type == WIRE_FLOAT;
    case COLUMN_DOUBLE:
        return wire->type == WIRE_DOUBLE;
    case COLUMN_BIT:
        return wire->type == WIRE_BIT && wire->length == column->length;
    case COLUMN_YEAR:
        return wire->type == WIRE_YEAR;
    case COLUMN_DATE:
        return wire->type == WIRE_DATE;
    case COLUMN_TIME:
        return fits_temporal(column, wire, WIRE_TIME, WIRE_OLD_TIME);
    case COLUMN_DATETIME:
        return fits_temporal(column, wire, WIRE_DATETIME, WIRE_OLD_DATETIME);
    case COLUMN_TIMESTAMP:
        return fits_temporal(column, wire, WIRE_TIMESTAMP, WIRE_OLD_TIMESTAMP);
    case COLUMN_CHAR:
    case COLUMN_BINARY:
        return fits_string(column, wire, WIRE_CHAR);
    case COLUMN_VARCHAR:
    case COLUMN_VARBINARY:
        return fits_string(column, wire,
                           column->compressed ? WIRE_COMPRESSED_VARCHAR : WIRE_VARCHAR);
    case COLUMN_TEXT:
    case COLUMN_BLOB:
        return wire->type == (column->compressed ? WIRE_COMPRESSED_BLOB : WIRE_BLOB) &&
               wire->prefix == column->length;
    case COLUMN_ENUM:
        return wire->type == WIRE_ENUM && wire->width == (column->label_count > UINT8_MAX ? 2 : 1);
    case COLUMN_SET:
        return wire->type == WIRE_SET && wire->width == set_width(column->label_count);
    case COLUMN_UUID:
    case COLUMN_INET6:
        return wire->type == WIRE_CHAR && wire->length == 16;
    case COLUMN_INET4:
        return wire->type == WIRE_CHAR && wire->length == 4;
    case COLUMN_JSON:
        return wire->type == WIRE_JSON;
    case COLUMN_GEOMETRY:
        return wire->type == WIRE_GEOMETRY;
    case COLUMN_VECTOR:
        return wire->type == (column->mariadb ? WIRE_VARCHAR : WIRE_VECTOR);
    case COLUMN_OTHER:
        break;
    }
    return true;
}

static bool same_shape(const Column *a, const Column *b)
{
    return a->type == b->type && a->is_unsigned == b->is_unsigned && a->zerofill == b->zerofill &&
           a->length == b->length && a->precision == b->precision && a->scale == b->scale;
}

static bool labels_begin(const Column *shorter, const Column *longer)
{
    if (shorter->type != longer->type || shorter->label_count > longer->label_count)
        return false;
    for (size_t i = 0; i < shorter->label_count; i++) {
        Bytes a = shorter->labels[i];
        Bytes b = longer->labels[i];
        if (!a.data || !b.data || !bytes_equal(a, b))
            return false;
    }
    return true;
}

static bool has_length_in_prefix(const Column *column)
{
    return column->type == COLUMN_TEXT || column->type == COLUMN_BLOB;
}

/* In characters for CHAR and VARCHAR, otherwise in bytes. */
static uint64_t capacity(const Column *column)
{
    if (!has_length_in_prefix(column))
        return column->length;
    return (UINT64_C(1) << 8 * MIN(column->length, 4)) - 1 - column->compressed;
}

static bool is_utf8(const Column *column)
{
    return g_str_has_prefix(column->charset, "utf8");
}

/* Whether it has every character of the other. Those of one byte are all in utf8mb3. */
static bool holds_all_of(const Column *wider, const Column *other)
{
    return is_utf8(wider) &&
           (charset_max_bytes(wider->encoding) == 4 || charset_max_bytes(other->encoding) == 1);
}

/* No value is longer than max_allowed_packet can be. */
#define LARGEST_PACKET (UINT64_C(1) << 30)

/* A CHAR drops trailing spaces on the way in, and one sql_mode adds them on the way out. */
static bool keeps_text(const Column *before, const Column *after)
{
    if (!column_is_text(after) || (before->type == COLUMN_CHAR) != (after->type == COLUMN_CHAR))
        return false;
    bool same_bytes = g_strcmp0(before->charset, after->charset) == 0;
    if (same_bytes && before->type == after->type)
        return capacity(before) <= capacity(after);
    /* SELECT was converting to utf8mb4 already. */
    if (!before->encoding || !after->encoding || !(same_bytes || holds_all_of(after, before)))
        return false;
    bool keeps_size = has_length_in_prefix(before) &&
                      (is_utf8(before) || before->encoding == charset_find("ascii"));
    unsigned unit =
        has_length_in_prefix(after) && !keeps_size ? charset_max_bytes(after->encoding) : 1;
    return MIN(capacity(before), LARGEST_PACKET - 1) * unit <= capacity(after);
}

static bool keeps_sign(const Column *before, const Column *after)
{
    return before->zerofill == after->zerofill && (before->is_unsigned || !after->is_unsigned);
}

bool column_keeps_values(const Column *before, const Column *after)
{
    switch (before->type) {
    case COLUMN_INTEGER:
        return after->type == COLUMN_INTEGER && keeps_sign(before, after) &&
               /* Unsigned values need a wider type if it is to be signed. */
               before->length + (before->is_unsigned != after->is_unsigned) <= after->length;
    case COLUMN_DECIMAL:
        return after->type == COLUMN_DECIMAL && keeps_sign(before, after) &&
               before->scale == after->scale && before->precision <= after->precision;
    case COLUMN_CHAR:
    case COLUMN_VARCHAR:
    case COLUMN_TEXT:
        return keeps_text(before, after);
    case COLUMN_VARBINARY:
    case COLUMN_BLOB:
        return (after->type == COLUMN_VARBINARY || after->type == COLUMN_BLOB) &&
               capacity(before) <= capacity(after);
    case COLUMN_ENUM:
    case COLUMN_SET:
        return labels_begin(before, after);
    case COLUMN_GEOMETRY:
    case COLUMN_OTHER:
        return g_str_equal(before->column_type, after->column_type) &&
               g_strcmp0(before->charset, after->charset) == 0;
    default:
        return same_shape(before, after);
    }
}

/* Other binary collations still take "a" and "a " for equal. */
static bool compares_every_byte(const Column *column)
{
    return column->collation && (g_str_has_suffix(column->collation, "_nopad_bin") ||
                                 g_str_has_suffix(column->collation, "_0900_bin"));
}

bool column_same_spelling(const Column *parent, const Column *child)
{
    if (parent->type != child->type || !column_is_spellable(parent))
        return false;
    switch (parent->type) {
    case COLUMN_FLOAT:
    case COLUMN_DOUBLE:
        return false; /* 0 equals -0 */
    case COLUMN_CHAR:
    case COLUMN_VARCHAR:
    case COLUMN_TEXT:
        return compares_every_byte(parent) && g_strcmp0(parent->collation, child->collation) == 0;
    case COLUMN_VARBINARY:
        return true;
    case COLUMN_ENUM:
    case COLUMN_SET:
        /* InnoDB compares their numbers. */
        return labels_begin(parent, child) && labels_begin(child, parent);
    default:
        return same_shape(parent, child);
    }
}

bool column_ignores_case(const Column *column)
{
    return column->collation && g_str_has_suffix(column->collation, "_ci");
}

bool column_is_spellable(const Column *column)
{
    if (column_is_text(column))
        return column->encoding != NULL;
    return column->type != COLUMN_JSON && column->type != COLUMN_GEOMETRY &&
           column->type != COLUMN_VECTOR && column->type != COLUMN_OTHER;
}
