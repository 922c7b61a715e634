/* What follows from a column's type: for the log, for ALTER TABLE and for foreign keys. */
#include "cachetail/binlog/column.h"

bool column_is_text(const Column *column)
{
    return column->type == COLUMN_CHAR || column->type == COLUMN_VARCHAR ||
           column->type == COLUMN_TEXT;
}

static bool fits_integer(const Column *column, const WireColumn *wire)
{
    static const WireType by_length[] = {
        [1] = WIRE_TINY, [2] = WIRE_SHORT, [3] = WIRE_INT24, [4] = WIRE_LONG, [8] = WIRE_LONGLONG,
    };
    return wire->type == by_length[column->length];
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
    switch (column->type) {
    case COLUMN_INTEGER:
        return fits_integer(column, wire);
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

/* A CHAR drops trailing spaces on the way in, and one sql_mode adds them on the way out. */
static bool keeps_text(const Column *before, const Column *after)
{
    if (!column_is_text(after) || (before->type == COLUMN_CHAR) != (after->type == COLUMN_CHAR))
        return false;
    bool same_bytes = g_strcmp0(before->charset, after->charset) == 0;
    if (same_bytes && before->type == after->type)
        return capacity(before) <= capacity(after);
    /* SELECT was converting to utf8mb4 already. */
    if (!after->encoding || (!same_bytes && after->encoding != charset_find("utf8mb4")))
        return false;
    unsigned unit = has_length_in_prefix(after) ? charset_max_bytes(after->encoding) : 1;
    return capacity(before) * unit <= capacity(after);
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
