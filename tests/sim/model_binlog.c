#include "model_binlog.h"

#include "agenda.h"
#include "model_mysql.h"

/* Each commit takes this much of the file, and each of its events but the last a little of that. */
#define COMMIT_SIZE 100000
#define EVENT_SIZE 40
#define ROWS_OF_EVENT 500

struct ShopDump {
    unsigned source_number;
    GtidSet *skipped;
    unsigned next_commit; /* in the log */
    GArray *events;       /* of the commit that is being sent */
    unsigned next_event;
    GStringChunk *bytes; /* that those point to */
    char *file;
    Event heartbeat;
};

static char *name_file(void)
{
    return g_strdup_printf("binlog.%06u", shop_source_number() % 3 + 1);
}

static char *name_server(void)
{
    return g_strdup_printf("server-%u", shop_source_number());
}

static uint32_t offset_after(unsigned commits)
{
    return commits * COMMIT_SIZE;
}

/* ---- The dump ---- */

static Bytes keep_bytes(ShopDump *dump, const GString *bytes)
{
    return bytes_of(g_string_chunk_insert_len(dump->bytes, bytes->str, (gssize)bytes->len),
                    bytes->len);
}

static void add_event(ShopDump *dump, Event event)
{
    event.size = EVENT_SIZE;
    event.end_position = offset_after(dump->next_commit) + (dump->events->len + 1) * EVENT_SIZE;
    g_array_append_val(dump->events, event);
}

G_GNUC_PRINTF(2, 3) static void add_query(ShopDump *dump, const char *format, ...)
{
    g_autoptr(GString) text = g_string_new(NULL);
    va_list arguments;
    va_start(arguments, format);
    g_string_vprintf(text, format, arguments);
    va_end(arguments);
    add_event(dump, (Event){.kind = EVENT_QUERY,
                            .query = {.database = bytes_of_text("shop"),
                                      .text = keep_bytes(dump, text),
                                      .charset = "utf8mb4"}});
}

static void append_repeated(GString *out, int byte, size_t count)
{
    while (count-- > 0)
        g_string_append_c(out, (char)byte);
}

static size_t bitmap_size(size_t columns)
{
    return (columns + 7) / 8;
}

static bool has_text(ShopTable table)
{
    return table == SHOP_PRODUCTS && setup.has_spellings;
}

static void append_image(GString *out, const ShopRow *row, size_t columns, ShopTable table)
{
    if (!row->exists)
        return;
    append_repeated(out, 0, bitmap_size(columns)); /* none is NULL */
    append_repeated(out, 0, (columns - SHOP_COLUMNS) * sizeof(int32_t));
    int32_t cells[] = {GINT32_TO_LE(row->id), GINT32_TO_LE(row->parts[0]),
                       GINT32_TO_LE(row->parts[1]), GINT32_TO_LE(row->v)};
    if (has_text(table))
        memcpy(&cells[2], (char[]){3, 'B', 'o', (char)('0' + row->parts[0])}, sizeof cells[2]);
    g_string_append_len(out, (const char *)cells, sizeof cells);
}

static RowsAction action_of(const RowChange *change)
{
    if (!change->before.exists)
        return ROWS_INSERT;
    return change->after.exists ? ROWS_UPDATE : ROWS_DELETE;
}

static void add_table_map(ShopDump *dump, ShopTable table, uint64_t id, size_t columns)
{
    g_autoptr(GString) body = g_string_new(NULL);
    g_string_append_c(body, (char)columns);
    append_repeated(body, WIRE_LONG, columns);
    if (has_text(table)) {
        body->str[body->len - 2] = WIRE_VARCHAR;
        g_string_append_len(body, "\2\3\0", 3);
    } else {
        g_string_append_c(body, 0); /* no metadata */
    }
    append_repeated(body, 0, bitmap_size(columns)); /* none may be NULL */
    add_event(dump, (Event){.kind = EVENT_TABLE_MAP,
                            .table_map = {id, bytes_of_text("shop"),
                                          bytes_of_text(shop_table_names[table]),
                                          keep_bytes(dump, body)}});
}

/* Adds a statement for the first changes, and returns how many it has taken. */
static size_t add_rows(ShopDump *dump, const ShopCommit *commit, const RowChange *changes,
                       size_t count)
{
    ShopTable table = changes[0].table;
    RowsAction action = action_of(&changes[0]);
    size_t columns = SHOP_COLUMNS + commit->state.added_columns[table];
    uint64_t id = columns * SHOP_TABLE_COUNT + table;
    add_table_map(dump, table, id, columns);

    g_autoptr(GString) data = g_string_new(NULL);
    size_t taken = 0;
    for (; taken < MIN(count, ROWS_OF_EVENT) && changes[taken].table == table &&
           action_of(&changes[taken]) == action;
         taken++) {
        append_image(data, &changes[taken].before, columns, table);
        append_image(data, &changes[taken].after, columns, table);
    }
    g_autoptr(GString) bitmap = g_string_new(NULL);
    append_repeated(bitmap, 0xff, bitmap_size(columns));
    Bytes all = keep_bytes(dump, bitmap);
    add_event(dump, (Event){.kind = EVENT_ROWS,
                            .rows = {.action = action,
                                     .table_id = id,
                                     .column_count = columns,
                                     .before_columns = action != ROWS_INSERT ? all : (Bytes){0},
                                     .after_columns = action != ROWS_DELETE ? all : (Bytes){0},
                                     .data = keep_bytes(dump, data)}});
    return taken;
}

static void add_changes(ShopDump *dump, const ShopCommit *commit)
{
    for (size_t done = 0; done < commit->changes->len;)
        done += add_rows(dump, commit, &g_array_index(commit->changes, RowChange, done),
                         commit->changes->len - done);
}

static void add_commit(ShopDump *dump, const ShopCommit *commit)
{
    Event start = {.kind = EVENT_GTID,
                   .gtid = {.kind = GTID_EVENT_MYSQL,
                            .number = commit->gtid.number,
                            .tag = "",
                            .commit_time = commit->wall}};
    memcpy(start.gtid.uuid, commit->gtid.uuid, sizeof start.gtid.uuid);
    add_event(dump, start);

    const char *table = shop_table_names[commit->table];
    char xid[32];
    g_snprintf(xid, sizeof xid, "X'%08x',X'',1", commit->xid);
    switch (commit->kind) {
    case COMMIT_ROWS:
        add_query(dump, "BEGIN");
        add_changes(dump, commit);
        add_event(dump, (Event){.kind = EVENT_XID});
        break;
    case COMMIT_STATEMENT:
        add_query(dump, "BEGIN");
        add_query(dump, "UPDATE %s SET v = v + 1", table);
        add_event(dump, (Event){.kind = EVENT_XID});
        break;
    case COMMIT_TRUNCATE:
        add_query(dump, "TRUNCATE TABLE %s", table);
        break;
    case COMMIT_ADD_COLUMN:
        add_query(dump, "ALTER TABLE %s ADD COLUMN added%u INT NOT NULL FIRST", table,
                  commit->state.added_columns[commit->table]);
        break;
    case COMMIT_XA_PREPARE:
        add_query(dump, "XA START %s", xid);
        add_changes(dump, commit);
        add_query(dump, "XA END %s", xid);
        add_event(dump, (Event){.kind = EVENT_XA_PREPARE,
                                .xa_prepare.xid = g_string_chunk_insert(dump->bytes, xid)});
        break;
    case COMMIT_XA_COMMIT:
        add_query(dump, "XA COMMIT %s", xid);
        break;
    case COMMIT_XA_ROLLBACK:
        add_query(dump, "XA ROLLBACK %s", xid);
        break;
    }
    g_array_index(dump->events, Event, dump->events->len - 1).end_position =
        offset_after(dump->next_commit + 1);
}

ShopDump *shop_dump_new(const Position *from)
{
    ShopDump *dump = g_new(ShopDump, 1);
    *dump = (ShopDump){.source_number = shop_source_number(),
                       .skipped = gtid_set_copy(from->gtids),
                       .events = g_array_new(false, false, sizeof(Event)),
                       .bytes = g_string_chunk_new(512),
                       .file = name_file()};
    Event opening[] = {
        {.kind = EVENT_ROTATE,
         .artificial = true,
         .position = {bytes_of_text(dump->file), FIRST_EVENT_OFFSET}},
        {.kind = EVENT_FORMAT, .size = EVENT_SIZE, .end_position = FIRST_EVENT_OFFSET + EVENT_SIZE},
    };
    g_array_append_vals(dump->events, opening, G_N_ELEMENTS(opening));
    return dump;
}

void shop_dump_free(ShopDump *dump)
{
    gtid_set_free(dump->skipped);
    g_array_unref(dump->events);
    g_string_chunk_free(dump->bytes);
    g_free(dump->file);
    g_free(dump);
}

const Event *shop_dump_next(ShopDump *dump)
{
    for (; dump->next_event == dump->events->len; dump->next_commit++) {
        if (dump->next_commit == shop_log_length())
            return NULL;
        const ShopCommit *commit = shop_log_at(dump->next_commit);
        if (commit->gtid.uuid[0] > dump->source_number)
            return NULL;
        if (commit->is_unlogged || gtid_set_contains(dump->skipped, commit->executed))
            continue;
        g_array_set_size(dump->events, 0);
        g_string_chunk_clear(dump->bytes);
        dump->next_event = 0;
        add_commit(dump, commit);
    }
    return &g_array_index(dump->events, Event, dump->next_event++);
}

const Event *shop_dump_heartbeat(ShopDump *dump)
{
    dump->heartbeat =
        (Event){.kind = EVENT_HEARTBEAT,
                .artificial = true,
                .position = {bytes_of_text(dump->file), offset_after(dump->next_commit)}};
    return &dump->heartbeat;
}

/* ---- Queries ---- */

static Position *add_shown(Position *position, size_t server)
{
    position->has_gtids = true;
    gtid_set_union(position->gtids, shop_last_shown(server)->executed);
    return position;
}

Position *shop_end(void)
{
    g_autofree char *server = name_server();
    g_autofree char *file = name_file();
    return add_shown(position_new(FLAVOR_MYSQL, server, file, offset_after(shop_log_length())),
                     VISIBILITY_SOURCE);
}

Unlogged shop_unlogged(void)
{
    g_autofree char *server = name_server();
    Position *applied = position_new(FLAVOR_MYSQL, server, NULL, 0);
    applied->has_gtids = true;
    for (unsigned i = 0; i < shop_log_length(); i++)
        if (shop_log_at(i)->is_unlogged)
            gtid_set_add(applied->gtids, &shop_log_at(i)->gtid);
    return (Unlogged){applied, .mark = 1};
}

HistoryFacts *shop_history_facts(void)
{
    g_autoptr(Position) end = shop_end();
    HistoryFacts *facts = history_facts_new(position_copy(end));
    position_move(facts->applied, "", 0);
    history_facts_add_file(facts, end->file, end->offset);
    facts->unlogged = shop_unlogged();
    return facts;
}

ServerView *shop_view(size_t server, int64_t taken_at)
{
    if (!shop_answers(server))
        return NULL;
    ServerView *view = server_view_new(taken_at);
    g_ptr_array_add(view->positions, add_shown(position_new(FLAVOR_MYSQL, NULL, NULL, 0), server));
    return view;
}

static Column *integer_column(const char *name)
{
    return column_new(name, "int", NULL, NULL, false);
}

static CatalogTable *read_table(const char *name)
{
    ShopTable table = 0;
    while (!g_str_equal(shop_table_names[table], name))
        table++;
    CatalogTable *definition = catalog_table_new();
    for (unsigned added = shop_last_logged()->state.added_columns[table]; added > 0; added--) {
        g_autofree char *column = g_strdup_printf("added%u", added);
        columns_add(definition->columns, column, integer_column(column));
    }
    for (size_t i = 0; i < SHOP_COLUMNS; i++)
        columns_add(definition->columns, shop_column_names[table][i],
                    i == 2 && has_text(table)
                        ? column_new("price", "varchar(3)", "latin1", "latin1_swedish_ci", false)
                        : integer_column(shop_column_names[table][i]));
    TableColumn *id = columns_find(definition->columns, "id");
    definition->is_innodb = id->primary = id->is_sole_key = true;
    if (setup.has_cascades && table == SHOP_USERS) {
        ForeignKey key = {g_strsplit("product_id", ",", 0), g_strdup("shop"), g_strdup("products"),
                          g_strsplit("id", ",", 0), .on_delete = FOREIGN_KEY_CASCADE};
        g_ptr_array_add(definition->foreign_keys, g_memdup2(&key, sizeof key));
    }
    return definition;
}

SchemaAnswer shop_answer_schema(const SchemaQuery *query)
{
    SchemaAnswer answer = {0};
    switch (query->kind) {
    case SCHEMA_LIST_TABLES:
        answer.names = table_names_new();
        for (ShopTable table = 0; table < SHOP_TABLE_COUNT; table++)
            table_names_add(answer.names, "shop", shop_table_names[table]);
        break;
    case SCHEMA_READ_RESULT: {
        g_autoptr(Column) column = integer_column("admin_id");
        answer.result = columns_new();
        columns_put(answer.result, column->name, column);
        break;
    }
    case SCHEMA_READ_TABLES:
        answer.tables = catalog_tables_new();
        for (size_t i = 0; i < query->table_count; i++)
            g_ptr_array_add(answer.tables, read_table(query->tables[i]->name));
        break;
    case SCHEMA_READ_END:
        answer.end = shop_end();
        break;
    }
    return answer;
}
