/* The input is a binlog file without its first four bytes. Every event is decoded, every row cut,
 * and every cell spelled as some column that fits it. */
#include "cachetail/binlog/value.h"

enum {
    HEADER_SIZE = 19,
    SIZE_OFFSET = 9,
    COLUMN_LIMIT = 256,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    GRand *chance;
    bool mariadb;
    TableMap *map;
    Column *columns[COLUMN_LIMIT];
} Table;

static const char *pick(GRand *chance, const char *const *choices)
{
    return choices[g_rand_int_range(chance, 0, (int)g_strv_length((char **)choices))];
}

#define PICK(chance, ...) pick(chance, (const char *const[]){__VA_ARGS__, NULL})

/* A column type that is likely to fit `wire`. */
static char *guess_type(GRand *chance, const WireColumn *wire, unsigned character_size)
{
    static const char *const sizes[] = {"", "tiny", "", "medium", "long"};
    static const char *const integers[] = {"", "tiny", "small", "medium", "", "", "", "", "big"};
    const char *option = PICK(chance, "", "unsigned", "unsigned zerofill");
    unsigned scale = g_rand_int_range(chance, 0, 7);
    switch (wire->type) {
    case WIRE_TINY:
    case WIRE_SHORT:
    case WIRE_INT24:
    case WIRE_LONG:
    case WIRE_LONGLONG:
        return g_strdup_printf("%sint(9) %s", integers[wire->width], option);
    case WIRE_DECIMAL:
        return g_strdup_printf("decimal(%u,%u) %s", wire->length, wire->scale, option);
    case WIRE_FLOAT:
    case WIRE_DOUBLE:
        return g_strdup_printf("%s%s %s", wire->type == WIRE_FLOAT ? "float" : "double",
                               PICK(chance, "", "(9,0)", "(9,2)", "(255,30)"), option);
    case WIRE_BIT:
        return g_strdup_printf("bit(%u)", wire->length);
    case WIRE_TIME:
    case WIRE_DATETIME:
    case WIRE_TIMESTAMP:
        scale = wire->scale;
        G_GNUC_FALLTHROUGH;
    case WIRE_OLD_TIME:
    case WIRE_OLD_DATETIME:
    case WIRE_OLD_TIMESTAMP:
        return g_strdup_printf("%s(%u)", PICK(chance, "time", "datetime", "timestamp"), scale);
    case WIRE_CHAR:
    case WIRE_VARCHAR:
        return g_strdup_printf("%s(%u)",
                               PICK(chance, "char", "varchar", "binary", "uuid", "inet4", "inet6"),
                               wire->length / character_size);
    case WIRE_COMPRESSED_VARCHAR:
        return g_strdup_printf("varchar(%u) COMPRESSED", (wire->length - 1) / character_size);
    case WIRE_BLOB:
    case WIRE_COMPRESSED_BLOB:
        return g_strdup_printf("%s%s %s", sizes[wire->prefix], PICK(chance, "text", "blob"),
                               wire->type == WIRE_BLOB ? "" : "COMPRESSED");
    default:
        return g_strdup(
            PICK(chance, "date", "year", "year(2)", "enum('a','?')", "set('a','?','')"));
    }
}

static Column *guess_column(const Table *table, const WireColumn *wire)
{
    for (int attempt = 0; attempt < 10; attempt++) {
        const char *charset =
            PICK(table->chance, "utf8mb4", "latin1", "swe7", "sjis", "ujis", "gb18030", "utf16");
        g_autofree char *type =
            guess_type(table->chance, wire, charset_max_bytes(charset_find(charset)));
        g_autoptr(Column) column = column_new("c", type, charset, NULL, table->mariadb);
        if (column_fits_wire(column, wire))
            return g_steal_pointer(&column);
    }
    return NULL;
}

static void forget_map(Table *table)
{
    for (size_t i = 0; table->map && i < table->map->count; i++)
        g_clear_pointer(&table->columns[i], column_free);
    g_clear_pointer(&table->map, table_map_free);
}

static void take_map(Table *table, Bytes body)
{
    forget_map(table);
    g_autoptr(TableMap) map = table_map_parse(body, table->mariadb, NULL);
    if (!map || map->count > COLUMN_LIMIT)
        return;
    for (size_t i = 0; i < map->count; i++)
        table->columns[i] = guess_column(table, &map->columns[i]);
    table->map = g_steal_pointer(&map);
}

/* Makes the sanitizer look at every byte. */
static void touch(Bytes bytes)
{
    g_free(g_memdup2(bytes.data, bytes.len));
}

static void spell_image(const Table *table, const Cell *cells, GString *scratch)
{
    for (size_t i = 0; i < table->map->count; i++) {
        touch(cells[i].raw);
        if (table->columns[i])
            touch(value_spell(&cells[i], &table->map->columns[i], table->columns[i], scratch).text);
    }
}

static void read_rows(const Table *table, const RowsEvent *event)
{
    static Cell before[COLUMN_LIMIT], after[COLUMN_LIMIT];
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(RowLayout) layout = row_layout_new(table->map, (const Column *const *)table->columns);
    RowReader reader;
    row_reader_start(&reader, layout, event);
    while (row_reader_next(&reader, before, after)) {
        if (event->action != ROWS_INSERT)
            spell_image(table, before, scratch);
        if (event->action != ROWS_DELETE)
            spell_image(table, after, scratch);
    }
}

static void take_event(Table *table, const Event *event)
{
    if (event->kind == EVENT_FORMAT) {
        table->mariadb = event->format.mariadb;
    } else if (event->kind == EVENT_ROTATE || event->kind == EVENT_HEARTBEAT) {
        touch(event->position.file);
    } else if (event->kind == EVENT_QUERY) {
        touch(event->query.database);
        touch(event->query.text);
    } else if (event->kind == EVENT_TABLE_MAP) {
        take_map(table, event->table_map.body);
    } else if (event->kind == EVENT_ROWS && table->map) {
        read_rows(table, &event->rows);
    }
}

static size_t first_event_size(const uint8_t *data, size_t size)
{
    uint32_t claimed = 0;
    if (size >= HEADER_SIZE)
        memcpy(&claimed, data + SIZE_OFFSET, sizeof claimed);
    return MIN(MAX(GUINT32_FROM_LE(claimed), HEADER_SIZE), size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(size);
    g_autoptr(EventDecoder) decoder = event_decoder_new(false);
    Table table = {.chance = chance};
    for (size_t at = 0, len; at < size; at += len) {
        len = first_event_size(data + at, size - at);
        /* In memory of its own, so that reading past the event is caught. */
        g_autofree void *raw = g_memdup2(data + at, len);
        event_decoder_feed(decoder, bytes_of(raw, len));
        for (Event event; event_decoder_next(decoder, &event);)
            take_event(&table, &event);
    }
    forget_map(&table);
    return 0;
}
