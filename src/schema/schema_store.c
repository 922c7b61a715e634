/* The schema as a pb.Catalog. Messages that follow each other read as one, so the tables are
 * packed and unpacked one at a time: as structs, thousands of them would take tens of megabytes. */
#include "schema_private.h"

#include "cachetail/base/message.h"
#include "checkpoint.pb-c.h"

#define TABLE_TAG 0x0a /* field 1, with a length */

/* Messages borrow their strings. The rest of their memory goes into `owned`. */
#define ALLOCATE(owned, type, count) ((type *)keep(owned, g_new0(type, count)))

static void *keep(GPtrArray *owned, void *memory)
{
    g_ptr_array_add(owned, memory);
    return memory;
}

static Pb__Column **pack_columns(const GPtrArray *columns, GPtrArray *owned)
{
    Pb__Column **packed = ALLOCATE(owned, Pb__Column *, columns->len);
    Pb__Column *messages = ALLOCATE(owned, Pb__Column, columns->len);
    for (unsigned i = 0; i < columns->len; i++) {
        const TableColumn *column = columns->pdata[i];
        Pb__Column *message = packed[i] = &messages[i];
        pb__column__init(message);
        message->name = (char *)column->name;
        message->nullable = column->nullable;
        message->generated = column->generated;
        message->auto_increment = column->auto_increment;
        message->invisible = column->invisible;
        message->primary = column->primary;
        message->is_sole_key = column->is_sole_key;
        message->doubted = column->doubted;
        if (column->type != NULL) {
            message->type = column->type->column_type;
            message->charset = column->type->charset;
            message->collation = column->type->collation;
        }
    }
    return packed;
}

static Pb__ForeignKey *pack_key(const ForeignKey *key, GPtrArray *owned)
{
    Pb__ForeignKey *packed = ALLOCATE(owned, Pb__ForeignKey, 1);
    pb__foreign_key__init(packed);
    packed->n_columns = packed->n_parent_columns = g_strv_length(key->columns);
    packed->columns = key->columns;
    packed->parent_columns = key->parent_columns;
    packed->parent_database = key->parent_database;
    packed->parent_table = key->parent_table;
    packed->on_delete = (Pb__ForeignKey__Action)key->on_delete;
    packed->on_update = (Pb__ForeignKey__Action)key->on_update;
    return packed;
}

static Pb__Table *pack_with_columns(char *name, const GPtrArray *columns, GPtrArray *owned)
{
    Pb__Table *packed = ALLOCATE(owned, Pb__Table, 1);
    pb__table__init(packed);
    packed->name = name;
    packed->n_columns = columns->len;
    packed->columns = pack_columns(columns, owned);
    return packed;
}

static Pb__Table *pack_table(const Table *table, GPtrArray *owned)
{
    Pb__Table *packed = pack_with_columns(table->name, table->columns, owned);
    packed->database = table->database;
    packed->n_former = table->former->len;
    packed->former = pack_columns(table->former, owned);
    packed->n_declared = table->declared->len;
    packed->declared = pack_columns(table->declared, owned);
    packed->n_foreign_keys = table->foreign_keys->len;
    packed->foreign_keys = ALLOCATE(owned, Pb__ForeignKey *, packed->n_foreign_keys);
    for (size_t i = 0; i < packed->n_foreign_keys; i++)
        packed->foreign_keys[i] = pack_key(table->foreign_keys->pdata[i], owned);
    packed->versioned = table->versioned;
    packed->problem = (char *)table_access_text(table->access);
    packed->doubted = table->order_doubted;
    packed->keys_doubted = table->keys_doubted;
    packed->missed = table->missed;
    packed->unseen_cascade = table->unseen_cascade;
    packed->was_database = table->was_database;
    packed->was_name = table->was_name;
    packed->view = table->view;
    return packed;
}

static void pack_mappings(const Schema *schema, Pb__Catalog *catalog, GHashTable *broken,
                          GPtrArray *owned)
{
    const GPtrArray *mappings = schema->config->mappings;
    catalog->n_mappings = mappings->len;
    catalog->mappings = ALLOCATE(owned, Pb__MappingState *, mappings->len);
    for (unsigned i = 0; i < mappings->len; i++) {
        Pb__MappingState *state = catalog->mappings[i] = ALLOCATE(owned, Pb__MappingState, 1);
        pb__mapping_state__init(state);
        state->name = ((const Mapping *)mappings->pdata[i])->name;
        state->fingerprint = (char *)mapping_fingerprint(mappings->pdata[i]);
        state->outline = keep(owned, mapping_outline(mappings->pdata[i]));
        state->fault = keep(owned, schema_find_mapping_fault(schema, mappings->pdata[i]));
        g_autofree char *backlog = schema_find_backlog(schema, mappings->pdata[i]);
        if (backlog != NULL)
            state->backlog = keep(owned, g_utf8_make_valid(backlog, -1));
        if (state->fault != NULL)
            g_hash_table_add(broken, mappings->pdata[i]);
    }
}

/* The one whose types schema_result() has, or NULL. */
static const UserStatement *statement_of_result(const Mapping *mapping)
{
    return mapping->keys_from != NULL ? mapping->keys_from : mapping_query(mapping);
}

static void pack_results(const Schema *schema, Pb__Catalog *catalog, GPtrArray *owned)
{
    catalog->results = ALLOCATE(owned, Pb__Table *, schema->config->mappings->len);
    for (unsigned i = 0; i < schema->config->mappings->len; i++) {
        const Mapping *mapping = schema->config->mappings->pdata[i];
        const GPtrArray *columns = schema_result(schema, mapping);
        if (columns == NULL)
            continue;
        Pb__Table *packed = pack_with_columns(mapping->name, columns, owned);
        packed->statement = statement_of_result(mapping)->text;
        catalog->results[catalog->n_results++] = packed;
    }
}

/* The types that the mapping's keys have on the first of its tables that gives them all. */
static GPtrArray *find_key_types(const Schema *schema, const MappingSchema *known)
{
    const Mapping *mapping = known->mapping;
    GPtrArray *types = columns_new();
    const Column *columns[MAX_INPUTS];
    bool found =
        mapping_query(mapping) != NULL && schema_key_columns(schema, NULL, mapping, columns);
    for (unsigned i = 0; !found && i < known->tables->len; i++)
        found = schema_key_columns(schema, known->tables->pdata[i], mapping, columns);
    for (size_t i = 0; found && i < mapping->input_count; i++)
        if (mapping->inputs[i].in_key)
            columns_put(types, mapping->inputs[i].name, columns[i]);
    return types;
}

static void pack_definitions(const Schema *schema, Pb__Catalog *catalog, GPtrArray *owned)
{
    const GPtrArray *mappings = schema->config->mappings, *retired = schema->definitions;
    catalog->definitions = ALLOCATE(owned, Pb__Definition *, mappings->len + retired->len);
    for (unsigned i = 0; i < mappings->len; i++) {
        const MappingSchema *known = schema_of_mapping(schema, mappings->pdata[i]);
        Pb__Definition *packed = keep(owned, g_memdup2(known->definition, sizeof *packed));
        /* The tables hold the same Columns, so the messages outlive the array. */
        g_autoptr(GPtrArray) types = find_key_types(schema, known);
        packed->n_key_columns = types->len;
        packed->key_columns = pack_columns(types, owned);
        catalog->definitions[catalog->n_definitions++] = packed;
    }
    for (unsigned i = 0; i < retired->len; i++)
        catalog->definitions[catalog->n_definitions++] = retired->pdata[i];
}

GBytes *schema_pack(const Schema *schema, bool mariadb, GHashTable *broken)
{
    GString *out = g_string_new(NULL);
    g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
    for (unsigned t = 0; t < schema->tables->len; t++) {
        Table *table = schema->tables->pdata[t];
        g_assert(table->due == 0 && table->sweep_reason == NULL);
        Pb__Table *packed = pack_table(table, owned);
        Pb__Catalog part = PB__CATALOG__INIT;
        part.n_tables = 1;
        part.tables = &packed;
        message_append(out, &part.base);
        g_ptr_array_set_size(owned, 0);
    }
    Pb__Catalog rest = PB__CATALOG__INIT;
    rest.mariadb = mariadb;
    rest.has_primary_keys = true;
    rest.n_unmapped = schema->unmapped->len;
    rest.unmapped = ALLOCATE(owned, Pb__Table *, rest.n_unmapped);
    for (size_t i = 0; i < rest.n_unmapped; i++)
        rest.unmapped[i] = pack_table(schema->unmapped->pdata[i], owned);
    pack_definitions(schema, &rest, owned);
    pack_results(schema, &rest, owned);
    pack_mappings(schema, &rest, broken, owned);
    message_append(out, &rest.base);
    return g_string_free_to_bytes(out);
}

void columns_unpack(Pb__Column **messages, size_t count, bool mariadb, GPtrArray *columns)
{
    for (size_t i = 0; i < count; i++) {
        const Pb__Column *packed = messages[i];
        TableColumn *column = columns_add(columns, packed->name, NULL);
        if (*packed->type != '\0')
            column->type =
                column_new(packed->name, packed->type, packed->charset, packed->collation, mariadb);
        column->nullable = packed->nullable;
        column->generated = packed->generated;
        column->auto_increment = packed->auto_increment;
        column->invisible = packed->invisible;
        column->primary = packed->primary;
        column->is_sole_key = packed->is_sole_key;
        column->doubted = packed->doubted;
    }
}

static char **copy_names(char **names, size_t count)
{
    char **copy = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++)
        copy[i] = g_strdup(names[i]);
    return copy;
}

static ForeignKey *unpack_key(const Pb__ForeignKey *packed)
{
    size_t count = MIN(packed->n_columns, packed->n_parent_columns);
    ForeignKey *key = g_new(ForeignKey, 1);
    *key = (ForeignKey){.columns = copy_names(packed->columns, count),
                        .parent_database = g_strdup(packed->parent_database),
                        .parent_table = g_strdup(packed->parent_table),
                        .parent_columns = copy_names(packed->parent_columns, count),
                        .on_delete = (ForeignKeyAction)packed->on_delete,
                        .on_update = (ForeignKeyAction)packed->on_update};
    return key;
}

static void copy_unless_empty(char **to, const char *text)
{
    g_free(*to);
    *to = *text != '\0' ? g_strdup(text) : NULL;
}

static void unpack_table(Schema *schema, const Pb__Table *packed, bool mariadb)
{
    Table *table = schema_add(schema, packed->database, packed->name);
    columns_unpack(packed->columns, packed->n_columns, mariadb, table->columns);
    columns_unpack(packed->former, packed->n_former, mariadb, table->former);
    columns_unpack(packed->declared, packed->n_declared, mariadb, table->declared);
    GPtrArray *keys = g_ptr_array_new_with_free_func(foreign_key_free);
    for (size_t i = 0; i < packed->n_foreign_keys; i++)
        g_ptr_array_add(keys, unpack_key(packed->foreign_keys[i]));
    schema_set_foreign_keys(schema, table, keys);
    table->versioned = packed->versioned;
    table->access = table_access_parse(packed->problem);
    table->order_doubted = packed->doubted;
    table->keys_doubted = packed->keys_doubted;
    table->missed = packed->missed;
    copy_unless_empty(&table->unseen_cascade, packed->unseen_cascade);
    copy_unless_empty(&table->view, packed->view);
    copy_unless_empty(&table->was_database, packed->was_database);
    copy_unless_empty(&table->was_name, *packed->was_database != '\0' ? packed->was_name : "");
}

/* The first table, as a catalog of its own; or nothing. */
static Bytes take_table(Bytes *rest)
{
    uint64_t len = 0;
    size_t head = 1;
    bool more = rest->len > 0 && rest->data[0] == TABLE_TAG;
    for (; more && head < MIN(rest->len, 6); head++) {
        len |= (uint64_t)(rest->data[head] & 0x7f) << 7 * (head - 1);
        more = rest->data[head] & 0x80;
    }
    if (more || head == 1 || len > rest->len - head)
        return (Bytes){0};
    Bytes table = bytes_of(rest->data, head + len);
    *rest = bytes_of(rest->data + table.len, rest->len - table.len);
    return table;
}

Bytes schema_skip_tables(GBytes *packed)
{
    Bytes rest = bytes_of_block(packed);
    while (take_table(&rest).len > 0)
        continue;
    return rest;
}

/* Another statement's result says nothing of this one's keys. */
static void unpack_result(Schema *schema, const Pb__Table *packed, bool mariadb)
{
    const Mapping *mapping = config_find_mapping(schema->config, packed->name, NULL);
    const UserStatement *statement = mapping != NULL ? statement_of_result(mapping) : NULL;
    if (statement == NULL ||
        (*packed->statement != '\0' && !g_str_equal(packed->statement, statement->text)))
        return;
    MappingSchema *known = schema_of_mapping(schema, mapping);
    g_clear_pointer(&known->result, g_ptr_array_unref);
    known->result = columns_new();
    columns_unpack(packed->columns, packed->n_columns, mariadb, known->result);
}

/* What kept its SQL from being compiled may have been put right before it is next tried. */
static void unpack_backlog(Schema *schema, const Pb__MappingState *state)
{
    const Mapping *mapping = config_find_mapping(schema->config, state->name, NULL);
    if (mapping != NULL && *state->backlog != '\0')
        compilations_sweep_later(schema, mapping, NOT_FOLLOWED);
}

/* A part that has either flag sets it. */
static bool unpack_part(Schema *schema, Bytes part, bool *mariadb, bool *has_primary_keys)
{
    Pb__Catalog *catalog = pb__catalog__unpack(NULL, part.len, part.data);
    if (catalog == NULL)
        return false;
    *mariadb |= catalog->mariadb;
    *has_primary_keys |= catalog->has_primary_keys;
    for (size_t i = 0; i < catalog->n_tables; i++)
        unpack_table(schema, catalog->tables[i], *mariadb);
    for (size_t i = 0; i < catalog->n_results; i++)
        unpack_result(schema, catalog->results[i], *mariadb);
    for (size_t i = 0; i < catalog->n_unmapped; i++) {
        const Pb__Table *packed = catalog->unmapped[i];
        Table *table = schema_build_table(schema, packed->database, packed->name);
        columns_unpack(packed->declared, packed->n_declared, *mariadb, table->declared);
        /* If a mapping names it now, DDL will no longer be noted here. */
        if (table->uses->len == 0)
            g_ptr_array_add(schema->unmapped, table);
        else
            table_free(table);
    }
    for (size_t i = 0; i < catalog->n_definitions; i++)
        g_ptr_array_add(schema->definitions, g_steal_pointer(&catalog->definitions[i]));
    pb__catalog__free_unpacked(catalog, NULL);
    return true;
}

bool schema_unpack(Schema *schema, GBytes *packed, Batch *sweeps)
{
    bool mariadb = false, has_keys = false;
    bool intact = unpack_part(schema, schema_skip_tables(packed), &mariadb, &has_keys);
    for (Bytes rest = bytes_of_block(packed), table; intact && (table = take_table(&rest)).len > 0;)
        intact = unpack_part(schema, table, &mariadb, &has_keys);
    Bytes rest = schema_skip_tables(packed);
    Pb__Catalog *catalog = intact ? pb__catalog__unpack(NULL, rest.len, rest.data) : NULL;
    for (size_t i = 0; catalog != NULL && i < catalog->n_mappings; i++)
        unpack_backlog(schema, catalog->mappings[i]);
    pb__catalog__free_unpacked(catalog, NULL);
    compilations_run(schema, sweeps);
    if (!has_keys)
        schema_mark_all_due(schema, DUE_KEYS);
    return intact;
}
