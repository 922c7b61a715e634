/* Shows what the binlog decoder makes of its input, for scenarios to compare with real servers.
 *
 *   binlog read FILE COLUMNS   a JSON object for each event. COLUMNS is a JSON file that maps a
 *                              table's name to [name, column type, character set, collation] lists.
 *   binlog convert CHARSET     the most bytes of a character; then each line of hexadecimal
 *                              input in UTF-8 hexadecimal, or "unknown"
 *   binlog collations          each collation id, and its character set */
#include "cachetail/binlog/value.h"

#include <jansson.h>
#include <stdio.h>

enum {
    MAGIC_SIZE = 4,
    SIZE_OFFSET = 9,
    COLUMN_LIMIT = 4096,
};

typedef struct {
    json_t *catalog;
    bool mariadb;
    GHashTable *tables; /* by id */
} Reading;

typedef struct {
    TableMap *map;
    Column **columns; /* NULL for hidden ones */
} Table;

static void table_free(void *data)
{
    Table *table = data;
    for (size_t i = 0; i < table->map->count; i++)
        column_free(table->columns[i]);
    g_free(table->columns);
    table_map_free(table->map);
    g_free(table);
}

static json_t *hex(Bytes bytes)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < bytes.len; i++) {
        g_string_append_c(text, "0123456789abcdef"[bytes.data[i] >> 4]);
        g_string_append_c(text, "0123456789abcdef"[bytes.data[i] & 15]);
    }
    return json_string(text->str);
}

static json_t *printable(Bytes bytes)
{
    g_autofree char *text = bytes_printable(bytes);
    return json_string(text);
}

static json_t *show_table_map(Reading *reading, const TableMapEvent *event)
{
    g_autoptr(GError) error = NULL;
    Table *table = g_new(Table, 1);
    table->map = table_map_parse(event->body, reading->mariadb, &error);
    g_assert_no_error(error);
    table->columns = g_new0(Column *, table->map->count);
    g_hash_table_insert(reading->tables, GSIZE_TO_POINTER(event->table_id), table);

    json_t *described = json_object_get(reading->catalog, (const char *)event->table.data);
    json_t *names = json_array();
    for (size_t i = 0; i < table->map->count; i++) {
        if (table->map->has_names)
            json_array_append_new(names, json_string(table->map->columns[i].name));
        const char *name, *type, *charset, *collation;
        if (json_unpack(json_array_get(described, i), "[ssss]", &name, &type, &charset, &collation))
            continue;
        table->columns[i] = column_new(name, type, charset, collation, reading->mariadb);
        if (!column_fits_wire(table->columns[i], &table->map->columns[i]))
            g_error("column %s, %s, does not fit its table map", name, type);
    }
    return json_pack("{so so so}", "database", printable(event->database), "table",
                     printable(event->table), "names", names);
}

static json_t *show_cell(const Cell *cell, const WireColumn *wire, const Column *column)
{
    if (cell->state == CELL_ABSENT || cell->state == CELL_PARTIAL)
        return json_string(cell->state == CELL_ABSENT ? "absent" : "partial");
    g_autoptr(GString) scratch = g_string_new(NULL);
    Value value = value_spell(cell, wire, column, scratch);
    if (value.state == VALUE_KNOWN)
        return hex(value.text);
    return value.state == VALUE_NULL ? json_null() : json_string("unknown");
}

static json_t *show_image(const Table *table, const Cell *cells)
{
    json_t *image = json_array();
    for (size_t i = 0; i < table->map->count && table->columns[i]; i++)
        json_array_append_new(image,
                              show_cell(&cells[i], &table->map->columns[i], table->columns[i]));
    return image;
}

static json_t *show_rows(const Reading *reading, const RowsEvent *event)
{
    static Cell before[COLUMN_LIMIT], after[COLUMN_LIMIT];
    const Table *table = g_hash_table_lookup(reading->tables, GSIZE_TO_POINTER(event->table_id));
    g_autoptr(RowLayout) layout = row_layout_new(table->map, (const Column **)table->columns);
    json_t *befores = json_array();
    json_t *afters = json_array();
    RowReader reader;
    row_reader_start(&reader, layout, event);
    while (row_reader_next(&reader, before, after)) {
        if (event->action != ROWS_INSERT)
            json_array_append_new(befores, show_image(table, before));
        if (event->action != ROWS_DELETE)
            json_array_append_new(afters, show_image(table, after));
    }
    return json_pack("{so so ss? sb sb}", "before", befores, "after", afters, "problem",
                     reader.problem, "no_foreign_key_checks", event->no_foreign_key_checks,
                     "cascades_logged", event->cascades_logged);
}

static json_t *show_gtid(const GtidEvent *gtid)
{
    return json_pack("{sb so ss sI sI sI sI sb sb}", "anonymous",
                     gtid->kind == GTID_EVENT_ANONYMOUS, "uuid",
                     hex(bytes_of(gtid->uuid, sizeof gtid->uuid)), "tag", gtid->tag, "number",
                     (json_int_t)gtid->number, "commit_time", (json_int_t)gtid->commit_time,
                     "domain", (json_int_t)gtid->domain, "server", (json_int_t)gtid->server,
                     "standalone", gtid->standalone, "xa_prepare", gtid->xa_prepare);
}

static json_t *show_body(Reading *reading, const Event *event)
{
    switch (event->kind) {
    case EVENT_FORMAT:
        reading->mariadb = event->format.mariadb;
        return json_object();
    case EVENT_ROTATE:
    case EVENT_HEARTBEAT:
        return json_pack("{so sI}", "file", printable(event->position.file), "offset",
                         (json_int_t)event->position.offset);
    case EVENT_GTID:
        return show_gtid(&event->gtid);
    case EVENT_QUERY:
        return json_pack("{so so ss? sb sb}", "database", printable(event->query.database), "text",
                         printable(event->query.text), "charset", event->query.charset,
                         "ansi_quotes", event->query.ansi_quotes, "no_backslash_escapes",
                         event->query.no_backslash_escapes);
    case EVENT_XA_PREPARE:
        return json_pack("{sb ss}", "one_phase", event->xa_prepare.one_phase, "xid",
                         event->xa_prepare.xid);
    case EVENT_TABLE_MAP:
        return show_table_map(reading, &event->table_map);
    case EVENT_ROWS:
        return show_rows(reading, &event->rows);
    case EVENT_CORRUPT:
        return json_pack("{ss}", "reason", event->reason);
    default:
        return json_object();
    }
}

static void print_event(Reading *reading, const Event *event)
{
    static const char *const kinds[] = {
        "unknown",    "rotate",    "format", "heartbeat", "gtid",      "query",   "xid",
        "xa_prepare", "table_map", "rows",   "incident",  "ignorable", "corrupt",
    };
    json_t *shown = show_body(reading, event);
    json_object_update_new(shown, json_pack("{ss si sI sb}", "kind", kinds[event->kind], "type",
                                            event->type, "size", (json_int_t)event->size,
                                            "in_payload", event->in_payload));
    json_dumpf(shown, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(shown);
}

static void read_file(const char *path, const char *catalog_path)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *contents = NULL;
    size_t len;
    g_file_get_contents(path, &contents, &len, &error);
    g_assert_no_error(error);
    g_autoptr(GHashTable) tables = g_hash_table_new_full(NULL, NULL, NULL, table_free);
    Reading reading = {.catalog = json_load_file(catalog_path, 0, NULL), .tables = tables};
    g_autoptr(EventDecoder) decoder = event_decoder_new(false);
    uint32_t size;
    for (size_t at = MAGIC_SIZE; at < len; at += size) {
        memcpy(&size, contents + at + SIZE_OFFSET, sizeof size);
        size = GUINT32_FROM_LE(size);
        event_decoder_feed(decoder, bytes_of(contents + at, size));
        for (Event event; event_decoder_next(decoder, &event);)
            print_event(&reading, &event);
    }
    json_decref(reading.catalog);
}

static void convert_lines(const Charset *charset)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        size_t len = strlen(line) / 2;
        for (size_t i = 0; i < len; i++)
            line[i] =
                g_ascii_xdigit_value(line[2 * i]) * 16 + g_ascii_xdigit_value(line[2 * i + 1]);
        Bytes utf8;
        bool exact = charset_to_utf8(charset, bytes_of(line, len), scratch, &utf8);
        for (size_t i = 0; exact && i < utf8.len; i++)
            printf("%02X", utf8.data[i]);
        puts(exact ? "" : "unknown");
    }
}

int main(int argc, char **argv)
{
    if (argc == 4 && g_str_equal(argv[1], "read")) {
        read_file(argv[2], argv[3]);
    } else if (argc == 3 && g_str_equal(argv[1], "convert") && charset_find(argv[2])) {
        printf("%u\n", charset_max_bytes(charset_find(argv[2])));
        convert_lines(charset_find(argv[2]));
    } else if (argc == 2 && g_str_equal(argv[1], "collations")) {
        for (unsigned id = 0; id <= UINT16_MAX; id++) {
            if (charset_of_collation(id))
                printf("%u %s\n", id, charset_of_collation(id));
        }
    } else {
        fputs("usage: binlog read FILE COLUMNS | convert CHARSET | collations\n", stderr);
        return 2;
    }
    return 0;
}
