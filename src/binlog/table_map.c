#include "cachetail/binlog/table_map.h"

#include "cachetail/base/error.h"
#include "cursor.h"
#include "number.h"
#include "temporal.h"

enum {
    OPTIONAL_COLUMN_NAMES = 4,
};

static const uint8_t fixed_widths[UINT8_MAX + 1] = {
    [WIRE_TINY] = 1,          [WIRE_SHORT] = 2,        [WIRE_INT24] = 3, [WIRE_LONG] = 4,
    [WIRE_LONGLONG] = 8,      [WIRE_YEAR] = 1,         [WIRE_DATE] = 3,  [WIRE_OLD_TIME] = 3,
    [WIRE_OLD_TIMESTAMP] = 4, [WIRE_OLD_DATETIME] = 8,
};

static const uint8_t element_metadata_widths[UINT8_MAX + 1] = {
    [WIRE_VARCHAR] = 3,  [WIRE_DECIMAL] = 2,   [WIRE_TIME] = 1,
    [WIRE_DATETIME] = 1, [WIRE_TIMESTAMP] = 1,
};

static void set_string_length(WireColumn *column, uint32_t length)
{
    column->length = length;
    column->prefix = length > UINT8_MAX ? 2 : 1;
}

/* CHAR, ENUM and SET share a type. The real one comes first, with the two high bits of a CHAR's
 * length inverted into it. */
static bool read_char(ByteCursor *in, WireColumn *column)
{
    uint8_t first = cursor_byte(in);
    uint8_t second = cursor_byte(in);
    column->type = first | 0x30;
    if (column->type == WIRE_CHAR) {
        set_string_length(column, (~first & 0x30) << 4 | second);
        return true;
    }
    column->width = second;
    return (first == WIRE_ENUM || first == WIRE_SET) && second >= 1 && second <= 8;
}

static bool read_metadata(ByteCursor *in, WireColumn *column)
{
    switch (column->type) {
    case WIRE_NULL:
        return true;
    case WIRE_FLOAT:
    case WIRE_DOUBLE:
        column->width = cursor_byte(in);
        return column->width == (column->type == WIRE_FLOAT ? sizeof(float) : sizeof(double));
    case WIRE_DECIMAL:
        column->length = cursor_byte(in);
        column->scale = cursor_byte(in);
        column->width = number_decimal_width(column->length, column->scale);
        return column->width > 0;
    case WIRE_BIT:
        column->length = cursor_byte(in);
        column->length += 8 * cursor_byte(in);
        column->width = (column->length + 7) / 8;
        return column->length <= 64;
    case WIRE_TIME:
    case WIRE_DATETIME:
    case WIRE_TIMESTAMP:
        column->scale = cursor_byte(in);
        column->width = temporal_width(column->type, column->scale);
        return column->width > 0;
    case WIRE_CHAR:
        return read_char(in, column);
    case WIRE_VARCHAR:
    case WIRE_COMPRESSED_VARCHAR:
        set_string_length(column, cursor_le(in, 2));
        return true;
    case WIRE_BLOB:
    case WIRE_COMPRESSED_BLOB:
    case WIRE_GEOMETRY:
    case WIRE_JSON:
    case WIRE_VECTOR:
        column->prefix = cursor_byte(in);
        return column->prefix >= 1 && column->prefix <= 4;
    case WIRE_TYPED_ARRAY: /* its metadata describes the elements; its value is one JSON document */
        cursor_take(in, element_metadata_widths[cursor_byte(in)]);
        column->prefix = 4;
        return true;
    default:
        column->width = fixed_widths[column->type];
        return column->width > 0;
    }
}

static bool read_names(ByteCursor in, TableMap *map)
{
    for (size_t i = 0; i < map->count; i++) {
        Bytes name = cursor_packed_bytes(&in);
        map->columns[i].name = g_strndup((const char *)name.data, name.len);
    }
    map->has_names = true;
    return !in.failed && in.rest.len == 0;
}

static bool read_optional_metadata(ByteCursor *in, TableMap *map)
{
    while (in->rest.len > 0) {
        uint8_t field = cursor_byte(in);
        ByteCursor value = cursor_of(cursor_packed_bytes(in));
        if (field == OPTIONAL_COLUMN_NAMES && (map->has_names || !read_names(value, map)))
            return false;
    }
    return !in->failed;
}

static bool read_map(TableMap *map, Bytes body, GError **error)
{
    ByteCursor in = cursor_of(body);
    Bytes types = cursor_packed_bytes(&in);
    ByteCursor metadata = cursor_of(cursor_packed_bytes(&in));
    cursor_bitmap(&in, types.len); /* which may be NULL */

    map->count = types.len;
    map->columns = g_new0(WireColumn, map->count);
    for (size_t i = 0; i < map->count; i++) {
        WireColumn *column = &map->columns[i];
        column->type = types.data[i];
        if (!read_metadata(&metadata, column))
            return error_fail(
                error, "column %zu of the table map has type %u, in a form that is not known",
                i + 1, types.data[i]);
    }
    if (map->count == 0 || metadata.failed || metadata.rest.len > 0 ||
        !read_optional_metadata(&in, map))
        return error_fail(error, "the table map is corrupt: its lengths do not fit its %zu columns",
                          map->count);
    return true;
}

TableMap *table_map_parse(Bytes body, bool mariadb, GError **error)
{
    TableMap *map = g_new0(TableMap, 1);
    map->mariadb = mariadb;
    if (!read_map(map, body, error))
        g_clear_pointer(&map, table_map_free);
    return map;
}

void table_map_free(TableMap *map)
{
    if (!map)
        return;
    for (size_t i = 0; i < map->count; i++)
        g_free(map->columns[i].name);
    g_free(map->columns);
    g_free(map);
}
