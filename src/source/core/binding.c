#include "binding.h"

#include "cachetail/mapping/content.h"

/* A server gives a table a new id whenever it opens it again, so there is no end to them. */
#define MOST_BYTES (4 << 20)
/* About what each takes. */
#define ENTRY_BYTES 300
#define BINDING_BYTES 500
#define COLUMN_BYTES 80
#define ROUTE_BYTES 500

typedef enum {
    FIT_NONE,
    FIT_PREFIX, /* the row has more columns at its end, as hidden ones are */
    FIT_EXACT,
} RowFit;

static RowFit binding_fit(const Table *table, const TableMap *map)
{
    if (table->access != TABLE_READABLE || table->columns->len > map->count)
        return FIT_NONE;
    for (unsigned i = 0; i < table->columns->len; i++) {
        const TableColumn *column = table->columns->pdata[i];
        const WireColumn *wire = &map->columns[i];
        if (map->has_names && !name_equal(column->name, wire->name))
            return FIT_NONE;
        if (column->type != NULL && !column->doubted && !column_fits_wire(column->type, wire))
            return FIT_NONE;
    }
    return table->columns->len == map->count ? FIT_EXACT : FIT_PREFIX;
}

/* The table whose rows are logged, and how they are laid out. */
typedef struct {
    const Table *table;
    const TableMap *map;
    RowFit fit;
    const Column **columns; /* for each of the map's: its type, if that is known and fits */
} LoggedTable;

static int find_wire(const LoggedTable *root, const char *name)
{
    if (root->fit != FIT_NONE)
        return columns_index(root->table->columns, name);
    for (size_t i = 0; root->map->has_names && i < root->map->count; i++)
        if (name_equal(root->map->columns[i].name, name))
            return (int)i;
    return -1;
}

/* A column that cannot be found may be the one that changed, so then every UPDATE counts. */
static void add_trigger(Route *route, const LoggedTable *root, const char *name)
{
    int wire = find_wire(root, name);
    if (wire < 0)
        g_clear_pointer(&route->triggers, g_array_unref);
    else if (route->triggers != NULL)
        g_array_append_val(route->triggers, wire);
}

/* The column's tests, if it has any, take the place of its trigger. */
static void watch_column(Route *route, const LoggedTable *root, const char *name)
{
    for (unsigned i = 0; route->tests != NULL && i < route->tests->len; i++)
        if (name_equal(g_array_index(route->tests, RouteTest, i).test->column, name))
            return;
    add_trigger(route, root, name);
}

static void set_tests(Route *route, const LoggedTable *root)
{
    const Derivation *derivation = route->use->mapping->derivation;
    if (derivation == NULL || derivation->tests->len == 0 || route->cascade != NULL)
        return;
    route->tests = g_array_new(FALSE, FALSE, sizeof(RouteTest));
    route->scratch = g_string_new(NULL);
    for (unsigned i = 0; i < derivation->tests->len; i++) {
        const ColumnTest *test = &g_array_index(derivation->tests, ColumnTest, i);
        int wire = find_wire(root, test->column);
        if (wire >= 0 && root->columns[wire] != NULL)
            g_array_append_val(route->tests,
                               ((RouteTest){test, {wire, .column = root->columns[wire]}}));
    }
}

static TestAnswer answer_test(const Binding *binding, const Route *route, const RouteTest *test,
                              const Cell *cells)
{
    return column_test_answer(test->test,
                              binding_spell(binding, &test->input, cells, route->scratch),
                              test->input.column);
}

bool route_tests_may_change(const Binding *binding, const Route *route)
{
    for (unsigned i = 0; i < route->tests->len; i++) {
        const RouteTest *test = &g_array_index(route->tests, RouteTest, i);
        if (!cell_changed(&binding->before[test->input.wire], &binding->after[test->input.wire]))
            continue;
        TestAnswer before = answer_test(binding, route, test, binding->before);
        if (before == ANSWER_UNKNOWN || before != answer_test(binding, route, test, binding->after))
            return true;
    }
    return false;
}

static void set_triggers(Route *route, const LoggedTable *root)
{
    const Mapping *mapping = route->use->mapping;
    char *const *names = route->cascade != NULL ? route->cascade->triggers : mapping->watch;
    if (names == NULL || (root->table->versioned && route->cascade == NULL))
        return;
    route->triggers = g_array_new(FALSE, FALSE, sizeof(int));
    set_tests(route, root);
    for (; *names != NULL; names++)
        watch_column(route, root, *names);
    /* A column that the definition lacks may be one that a value reads. */
    if (mapping->feeds->len > 0 && root->fit != FIT_EXACT)
        g_clear_pointer(&route->triggers, g_array_unref);
    for (unsigned i = 0; route->cascade == NULL && i < root->table->columns->len; i++) {
        const TableColumn *column = root->table->columns->pdata[i];
        if (content_may_read(mapping, column->name))
            add_trigger(route, root, column->name);
    }
    for (size_t i = 0; route->cascade == NULL && i < mapping->input_count; i++) {
        const MappingInput *input = &mapping->inputs[i];
        if (!route->inputs[i].from_result || input->in_when || input->in_lookup)
            watch_column(route, root, input->name);
    }
}

static void set_reason(Route *route, const LoggedTable *root)
{
    const char *database = root->table->database, *name = root->table->name;
    if (route->cascade == NULL && root->fit != FIT_NONE)
        return;
    g_free(route->reason);
    route->cause =
        route->cascade != NULL ? PB__SWEEP__CAUSE__CASCADE : PB__SWEEP__CAUSE__UNREADABLE;
    route->reason = g_strdup_printf(
        route->cascade != NULL ? "a foreign key cascades from %s.%s to rows that are not logged"
                               : "rows of %s.%s do not fit its definition",
        database, name);
}

Route *route_new_unlogged(Schema *schema, Table *table, const Use *use)
{
    const Mapping *mapping = use->mapping;
    size_t count = mapping->input_count;
    Route *route = g_malloc0(sizeof(Route) + count * (sizeof(RouteInput) + 2 * sizeof(Column *)));
    route->row_columns = (const Column **)(route->inputs + count);
    route->key_columns = route->row_columns + count;
    route->schema = schema;
    route->table = table;
    route->use = use;
    route->mapping_name = g_quark_from_string(mapping->name);
    route->typed = schema_key_columns(schema, table, mapping, route->key_columns);
    route->takes_old_rows_only =
        mapping->derivation != NULL && mapping->derivation->takes_old_rows_only;
    route->cause = PB__SWEEP__CAUSE__PARTIAL_KEY;
    route->reason = g_strdup_printf("a row of %s.%s does not give every part of the key",
                                    table->database, table->name);
    route->last_swept = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        const char *name = mapping->inputs[i].name;
        const TableColumn *column = columns_find(table->columns, name);
        route->row_columns[i] = column != NULL ? column->type : NULL;
        route->inputs[i] =
            (RouteInput){.wire = -1,
                         .column = route->row_columns[i],
                         .from_result = columns_find(schema_result(schema, mapping), name) != NULL};
    }
    return route;
}

static Route *route_new(Schema *schema, const LoggedTable *root, Table *table, const Use *use,
                        const Cascade *cascade)
{
    Route *route = route_new_unlogged(schema, table, use);
    route->cascade = cascade;
    set_reason(route, root);
    for (size_t i = 0; i < use->mapping->input_count; i++) {
        const char *name = use->mapping->inputs[i].name;
        const CascadeLink *link = cascade != NULL ? cascade_find_link(cascade, name) : NULL;
        const char *logged = link != NULL ? link->root : cascade == NULL ? name : NULL;
        int wire = logged != NULL ? find_wire(root, logged) : -1;
        RouteInput *input = &route->inputs[i];
        input->column = wire >= 0 ? root->columns[wire] : NULL;
        input->wire = input->column != NULL ? wire : -1;
        input->becomes = link != NULL ? link->becomes : BECOMES_ROOT;
    }
    set_triggers(route, root);
    return route;
}

void route_free(void *data)
{
    Route *route = data;
    g_clear_pointer(&route->triggers, g_array_unref);
    if (route->tests != NULL) {
        g_array_unref(route->tests);
        g_string_free(route->scratch, TRUE);
    }
    g_free(route->reason);
    g_string_free(route->last_swept, TRUE);
    g_free(route);
}

static void add_routes(Binding *binding, Schema *schema, const LoggedTable *root, Table *table,
                       const Cascade *cascade)
{
    for (unsigned i = 0; i < table->uses->len; i++) {
        const Use *use = &g_array_index(table->uses, Use, i);
        if (cascade == NULL || cascade_matters(cascade, use->mapping))
            g_ptr_array_add(binding->routes, route_new(schema, root, table, use, cascade));
    }
}

/* Takes the map. Valid until the schema's generation changes. */
static Binding *binding_new(Schema *schema, Table *table, TableMap *map)
{
    g_autofree const Column **columns = g_new0(const Column *, map->count);
    LoggedTable root = {table, map, binding_fit(table, map), columns};
    Binding *binding = g_new(Binding, 1);
    *binding =
        (Binding){.table = table,
                  .columns = g_new(RouteInput, table->columns->len),
                  .map = map,
                  .before = g_new0(Cell, map->count),
                  .after = g_new0(Cell, map->count),
                  .generated = g_array_new(FALSE, FALSE, sizeof(int)),
                  .ordinary = table->versioned ? g_array_new(FALSE, FALSE, sizeof(int)) : NULL,
                  .cascades = cascades_from(schema, table),
                  .routes = g_ptr_array_new_with_free_func(route_free)};
    for (unsigned i = 0; i < table->columns->len; i++) {
        const TableColumn *column = table->columns->pdata[i];
        int wire = root.fit != FIT_NONE ? (int)i : find_wire(&root, column->name);
        if (wire >= 0 && column->type != NULL &&
            column_fits_wire(column->type, &map->columns[wire]))
            columns[wire] = column->type;
        bool fits = wire >= 0 && columns[wire] != NULL;
        binding->columns[i] = (RouteInput){fits ? wire : -1, .column = column->type};
        if (wire >= 0 && column->generated)
            g_array_append_val(binding->generated, wire);
        else if (wire >= 0 && table->versioned)
            g_array_append_val(binding->ordinary, wire);
    }
    binding->layout = row_layout_new(map, columns);

    add_routes(binding, schema, &root, table, NULL);
    for (unsigned i = 0; i < binding->cascades->len; i++) {
        const Cascade *cascade = binding->cascades->pdata[i];
        add_routes(binding, schema, &root, cascade->table, cascade);
    }
    return binding;
}

static void binding_free(Binding *binding)
{
    if (binding == NULL)
        return;
    g_ptr_array_unref(binding->routes);
    g_ptr_array_unref(binding->cascades);
    g_array_unref(binding->generated);
    g_clear_pointer(&binding->ordinary, g_array_unref);
    g_free(binding->columns);
    g_free(binding->before);
    g_free(binding->after);
    row_layout_free(binding->layout);
    table_map_free(binding->map);
    g_free(binding);
}

const RouteInput *binding_find_column(const Binding *binding, const TableColumn *column)
{
    unsigned index = 0;
    g_ptr_array_find(binding->table->columns, column, &index);
    return &binding->columns[index];
}

/* ---- Table ids ---- */

typedef struct TableIdEntry {
    uint64_t id;
    char *database;
    char *name;
    GBytes *body;
    unsigned generation; /* of the schema that `bound` is for, or 0 */
    BindResult bound;
    Binding *binding;
} TableIdEntry;

static void entry_free(void *data)
{
    TableIdEntry *entry = data;
    g_free(entry->database);
    g_free(entry->name);
    g_bytes_unref(entry->body);
    binding_free(entry->binding);
    g_free(entry);
}

void table_ids_init(TableIds *ids)
{
    *ids =
        (TableIds){.entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, entry_free)};
}

void table_ids_clear(TableIds *ids)
{
    g_hash_table_unref(ids->entries);
}

void table_ids_forget(TableIds *ids)
{
    g_hash_table_remove_all(ids->entries);
    *ids = (TableIds){.entries = ids->entries};
}

void table_ids_trim(TableIds *ids)
{
    if (ids->bytes >= MOST_BYTES)
        table_ids_forget(ids);
}

static TableIdEntry *find_entry(TableIds *ids, uint64_t id)
{
    if (ids->latest == NULL || ids->latest->id != id)
        ids->latest = g_hash_table_lookup(ids->entries, &id);
    return ids->latest;
}

void table_ids_note(TableIds *ids, const TableMapEvent *map)
{
    const char *database = (const char *)map->database.data, *name = (const char *)map->table.data;
    TableIdEntry *entry = find_entry(ids, map->table_id);
    if (entry != NULL && bytes_equal(bytes_of_block(entry->body), map->body) &&
        g_str_equal(entry->name, name) && g_str_equal(entry->database, database))
        return;
    entry = ids->latest = g_new(TableIdEntry, 1);
    *entry = (TableIdEntry){.id = map->table_id,
                            .database = g_strdup(database),
                            .name = g_strdup(name),
                            .body = g_bytes_new(map->body.data, map->body.len)};
    g_hash_table_replace(ids->entries, &entry->id, entry);
    ids->bytes += ENTRY_BYTES + map->body.len;
}

/* Rows that do not fit a definition that is not in doubt show DDL that was kept out of the binlog.
 * Further columns may only be hidden ones, so then the definition stays, and is compared with the
 * catalog's at the horizon. Each kind of row has the table read again only once. */
static unsigned find_due(Table *table, const TableIdEntry *entry, const TableMap *map)
{
    RowFit fit = binding_fit(table, map);
    if (fit == FIT_EXACT || table->order_doubted || table->reread_for == g_bytes_hash(entry->body))
        return 0;
    table->reread_for = g_bytes_hash(entry->body);
    return fit == FIT_PREFIX ? DUE_TYPES : DUE_ALL;
}

static BindResult bind_entry(TableIdEntry *entry, Schema *schema, bool mariadb)
{
    g_clear_pointer(&entry->binding, binding_free);
    Table *table = schema_track(schema, entry->database, entry->name);
    if (table == NULL)
        return BOUND_IGNORED;
    if (table->due != 0)
        return BOUND_DUE;
    g_autoptr(TableMap) map = table_map_parse(bytes_of_block(entry->body), mariadb, NULL);
    if (map == NULL)
        return BOUND_UNREADABLE;
    unsigned due = find_due(table, entry, map);
    if (due != 0) {
        schema_mark_due(schema, table, due);
        return BOUND_DUE;
    }
    entry->binding = binding_new(schema, table, g_steal_pointer(&map));
    return entry->binding->routes->len + entry->binding->cascades->len > 0 ? BOUND : BOUND_IGNORED;
}

BindResult table_ids_bind(TableIds *ids, uint64_t id, Schema *schema, bool mariadb,
                          Binding **binding)
{
    TableIdEntry *entry = find_entry(ids, id);
    if (G_UNLIKELY(entry == NULL))
        return BOUND_UNKNOWN;
    if (G_UNLIKELY(entry->generation != schema_generation(schema))) {
        entry->bound = bind_entry(entry, schema, mariadb);
        entry->generation = entry->bound == BOUND_DUE ? 0 : schema_generation(schema);
        if (entry->binding != NULL)
            ids->bytes += BINDING_BYTES + COLUMN_BYTES * entry->binding->map->count +
                          ROUTE_BYTES * entry->binding->routes->len;
    }
    *binding = entry->binding;
    return entry->bound;
}
