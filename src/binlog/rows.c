#include "cachetail/binlog/rows.h"

#include "cursor.h"
#include "temporal.h"

enum {
    OPTION_PARTIAL_JSON = 1,
};

typedef struct {
    uint8_t width;
    uint8_t prefix;
    bool json;
    bool unmeasurable;
} CellLayout;

struct RowLayout {
    size_t count;
    size_t json_count;
    CellLayout cell_layouts[];
};

RowLayout *row_layout_new(const TableMap *map, const Column *const *columns)
{
    RowLayout *layout = g_malloc0(sizeof *layout + map->count * sizeof(CellLayout));
    layout->count = map->count;
    for (size_t i = 0; i < map->count; i++) {
        const WireColumn *wire = &map->columns[i];
        CellLayout *cell = &layout->cell_layouts[i];
        *cell = (CellLayout){wire->width, wire->prefix, .json = wire->type == WIRE_JSON};
        layout->json_count += cell->json;
        if (map->mariadb && temporal_is_old(wire->type)) {
            const Column *column = columns ? columns[i] : NULL;
            bool known = column && column->type != COLUMN_OTHER && column_fits_wire(column, wire);
            cell->width = known ? temporal_width(wire->type, column->scale) : 0;
            cell->unmeasurable = cell->width == 0;
        }
    }
    return layout;
}

void row_layout_free(RowLayout *layout)
{
    g_free(layout);
}

/* The bits that pad the last byte may be set. */
static size_t count_bits(Bytes bitmap, size_t bits)
{
    size_t count = 0;
    for (size_t i = 0; i < bitmap.len; i++, bits -= 8)
        count += __builtin_popcount(bitmap.data[i] & ((1U << MIN(bits, 8)) - 1));
    return count;
}

void row_reader_start(RowReader *reader, const RowLayout *layout, const RowsEvent *event)
{
    *reader = (RowReader){
        .layout = layout,
        .event = event,
        .rest = event->data,
        .before_count = count_bits(event->before_columns, event->column_count),
        .after_count = count_bits(event->after_columns, event->column_count),
    };
    /* An INSERT of nothing but defaults has a MINIMAL image of no bytes at all. */
    bool no_columns = event->column_count > 0 && reader->before_count + reader->after_count == 0;
    reader->more = event->data.len > 0 || no_columns;
    if (reader->more && event->column_count != layout->count)
        reader->problem = "it has another number of columns than its table map";
    else if (no_columns && event->data.len > 0)
        reader->problem = "it has rows but no columns";
}

static inline size_t read_length(ByteCursor *in, uint8_t prefix)
{
    /* Constant sizes compile to plain loads. */
    switch (prefix) {
    case 1:
        return cursor_le(in, 1);
    case 2:
        return cursor_le(in, 2);
    case 3:
        return cursor_le(in, 3);
    default:
        return cursor_le(in, 4);
    }
}

/* The image's NULL bitmap has a bit only for each of the `count` columns that it holds. */
static void read_image(RowReader *reader, Bytes columns, size_t count, Cell *restrict cells)
{
    const CellLayout *cell_layouts = reader->layout->cell_layouts;
    size_t total = reader->layout->count;
    ByteCursor in = cursor_of(reader->rest);
    Bytes nulls = cursor_bitmap(&in, count);
    for (size_t i = 0, held = 0; i < total; i++) {
        CellLayout cell_layout = cell_layouts[i];
        if (count != total && !bitmap_has(columns, i)) {
            cells[i] = (Cell){.state = CELL_ABSENT};
        } else if (bitmap_has(nulls, held++)) {
            cells[i] = (Cell){.state = CELL_NULL};
        } else if (G_UNLIKELY(cell_layout.unmeasurable)) {
            reader->problem = "the width of a time in MariaDB's old format is not known";
            return;
        } else {
            size_t len =
                cell_layout.prefix ? read_length(&in, cell_layout.prefix) : cell_layout.width;
            cells[i] = (Cell){CELL_PRESENT, cursor_take(&in, len)};
        }
    }
    reader->rest = in.rest;
    if (in.failed)
        reader->problem = "a row runs past its end";
}

/* It starts with a bit for each JSON column of the table, whether the image holds it or not. */
static void read_partial_image(RowReader *reader, Cell *cells)
{
    const RowLayout *layout = reader->layout;
    ByteCursor in = cursor_of(reader->rest);
    uint64_t options = cursor_packed(&in);
    Bytes partial = cursor_bitmap(&in, options == OPTION_PARTIAL_JSON ? layout->json_count : 0);
    if (in.failed || options > OPTION_PARTIAL_JSON) {
        reader->problem = "a row has options that are not known";
        return;
    }
    reader->rest = in.rest;
    read_image(reader, reader->event->after_columns, reader->after_count, cells);
    for (size_t i = 0, json = 0; i < layout->count && !reader->problem; i++) {
        if (layout->cell_layouts[i].json && bitmap_has(partial, json++) &&
            cells[i].state == CELL_PRESENT)
            cells[i].state = CELL_PARTIAL;
    }
}

bool row_reader_next(RowReader *reader, Cell *before, Cell *after)
{
    const RowsEvent *event = reader->event;
    if (reader->problem || !reader->more)
        return false;
    if (event->action != ROWS_INSERT)
        read_image(reader, event->before_columns, reader->before_count, before);
    if (event->action != ROWS_DELETE && !reader->problem) {
        if (event->partial_json)
            read_partial_image(reader, after);
        else
            read_image(reader, event->after_columns, reader->after_count, after);
    }
    reader->more = reader->rest.len > 0;
    return !reader->problem;
}

static bool lacks_a_column(Bytes bitmap, uint64_t count)
{
    for (size_t i = 0; i < bitmap.len; i++) {
        unsigned wanted = count - 8 * i >= 8 ? 0xff : (1U << (count - 8 * i)) - 1;
        if ((bitmap.data[i] & wanted) != wanted)
            return true;
    }
    return false;
}

bool rows_are_partial(const RowsEvent *event)
{
    return lacks_a_column(event->before_columns, event->column_count) ||
           lacks_a_column(event->after_columns, event->column_count);
}
