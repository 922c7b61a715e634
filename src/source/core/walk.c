#include "walk.h"

#define MOST_REMEMBERED_BYTES ((size_t)64 << 20)
#define MOST_TUPLES 1000 /* in one read */
#define PAGE_ROWS 5000
/* Of the rows that a walk has met on a cycle of foreign keys. */
#define MOST_VISITED 500000

typedef uint64_t ColumnMask;

/* A row of the event. Values that its images lack are unknown. */
typedef struct {
    RowVersion *before;
    RowVersion *after; /* NULL if it is deleted */
    ColumnMask absent; /* from `before` */
    ColumnMask set;    /* in `after` */
    uint64_t skipped;  /* a bit for each route that its change does not trigger */
} LoggedRow;

/* Reads the children of some rows through one link, or with no link the event's own rows. */
typedef struct {
    PastTable *table;
    const PastLink *link;
    GPtrArray *parents;  /* RowVersions, which `tuples` points into */
    GArray *tuples;      /* of Value */
    RowVersion *becomes; /* what the one parent is updated to; NULL if they are deleted */
    ColumnMask changed;  /* of that parent */

    bool has_matched_memory;
    size_t next_tuple;
    size_t tuples_at_once;
    bool is_paging;    /* through one tuple's rows */
    RowVersion *after; /* the last row of the last page */

    /* A step that reads ahead only keeps the children here, for the steps of single parents. */
    RowMemory *kept;
} WalkStep;

struct Walk {
    Past *past;
    PastTable *table;
    bool is_exact;
    bool cascades;
    bool has_partial_rows;
    const char *failure;
    const PastLink *overflowed_at;
    bool has_overflowed;

    GArray *rows; /* of LoggedRow */
    size_t next_row;
    GPtrArray *steps; /* a stack */
    GPtrArray *ahead; /* steps that have read ahead, for the rows before `ahead_end` */
    size_t ahead_end;
    size_t ahead_bytes;
    GHashTable *visited; /* a set of GBytes */
    GString *scratch[MOST_PAST_COLUMNS];
    const RouteInput *inputs[MOST_PAST_COLUMNS]; /* where the event has each column */
};

static ColumnMask bit(size_t place)
{
    return UINT64_C(1) << place;
}

static const TableColumn *column_at(const PastTable *table, size_t place)
{
    return table->columns->pdata[place];
}

static void logged_row_clear(void *data)
{
    row_version_unref(((LoggedRow *)data)->before);
    row_version_unref(((LoggedRow *)data)->after);
}

static void step_free(void *data)
{
    WalkStep *step = data;
    g_ptr_array_unref(step->parents);
    g_array_unref(step->tuples);
    row_version_unref(step->becomes);
    row_version_unref(step->after);
    g_clear_pointer(&step->kept, row_memory_free);
    g_free(step);
}

Walk *walk_new(void)
{
    Walk *walk = g_new(Walk, 1);
    *walk = (Walk){.rows = g_array_new(false, false, sizeof(LoggedRow)),
                   .steps = g_ptr_array_new_with_free_func(step_free),
                   .ahead = g_ptr_array_new_with_free_func(step_free),
                   .visited = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                    (GDestroyNotify)g_bytes_unref, NULL)};
    g_array_set_clear_func(walk->rows, logged_row_clear);
    for (size_t i = 0; i < G_N_ELEMENTS(walk->scratch); i++)
        walk->scratch[i] = g_string_new(NULL);
    return walk;
}

void walk_free(Walk *walk)
{
    g_array_unref(walk->rows);
    g_ptr_array_unref(walk->steps);
    g_ptr_array_unref(walk->ahead);
    g_hash_table_unref(walk->visited);
    for (size_t i = 0; i < G_N_ELEMENTS(walk->scratch); i++)
        g_string_free(walk->scratch[i], true);
    g_free(walk);
}

void walk_end(Walk *walk)
{
    g_array_set_size(walk->rows, 0);
    g_ptr_array_set_size(walk->steps, 0);
    g_ptr_array_set_size(walk->ahead, 0);
    g_hash_table_remove_all(walk->visited);
}

/* ---- Keys and memory ---- */

static void give_keys(const Walk *walk, ChangeSet *changes, Route *route, const RowVersion *before,
                      const RowVersion *after)
{
    Value old[MAX_INPUTS], new[MAX_INPUTS];
    for (size_t i = 0; walk->is_exact && i < route->use->mapping->input_count; i++) {
        int place = route->inputs[i].wire;
        old[i] = place >= 0 ? before->values[place] : (Value){.state = VALUE_UNKNOWN};
        new[i] = place >= 0 && after != NULL ? after->values[place] : old[i];
    }
    if (walk->is_exact)
        change_set_add_values(changes, route, old, after != NULL ? new : NULL);
}

static bool has_known_key(const PastTable *table, const RowVersion *version)
{
    for (size_t i = 0; i < table->key.count; i++)
        if (version->values[table->key.places[i]].state != VALUE_KNOWN)
            return false;
    return true;
}

/* A snapshot that may be newer than the event may be newer than the version too, and then both are
 * kept. */
static void remember(Walk *walk, PastTable *table, RowVersion *version, bool is_only)
{
    if (table->memory == NULL)
        return;
    if (!has_known_key(table, version))
        walk->failure = "a row does not give its primary key";
    else if (walk->past->bytes < MOST_REMEMBERED_BYTES)
        row_memory_put(table->memory, version, is_only && walk->is_exact, walk->past->generation);
    else
        walk->has_overflowed = true;
}

/* ---- Steps ---- */

static const ColumnSet *columns_of(const WalkStep *step)
{
    return step->link != NULL ? &step->link->child_columns : &step->table->key;
}

static size_t count_tuples(const WalkStep *step)
{
    return step->tuples->len / columns_of(step)->count;
}

static void append_values(GByteArray *out, const Value *values, const ColumnSet *columns)
{
    for (size_t i = 0; i < columns->count; i++) {
        Bytes text = values[columns->places[i]].text;
        g_byte_array_append(out, (const uint8_t *)&text.len, sizeof text.len);
        g_byte_array_append(out, text.data, text.len);
    }
}

static bool visit(Walk *walk, const PastLink *link, const RowVersion *parent,
                  const RowVersion *becomes)
{
    GByteArray *id = g_byte_array_new();
    g_byte_array_append(id, (const uint8_t *)&(uintptr_t){(uintptr_t)link}, sizeof(uintptr_t));
    append_values(id, parent->values, &link->parent_columns);
    if (becomes != NULL)
        append_values(id, becomes->values, &link->parent_columns);
    if (g_hash_table_size(walk->visited) == MOST_VISITED)
        walk->failure = "a cascade has too many rows on a cycle of foreign keys";
    return g_hash_table_add(walk->visited, g_byte_array_free_to_bytes(id));
}

/* A parent with a NULL in these columns has no children. */
static void add_parent(Walk *walk, WalkStep *step, RowVersion *parent, const ColumnSet *columns)
{
    Value tuple[MOST_KEY_PARTS];
    for (size_t i = 0; i < columns->count; i++)
        if ((tuple[i] = parent->values[columns->places[i]]).state == VALUE_NULL)
            return;
    for (size_t i = 0; i < columns->count; i++)
        if (tuple[i].state == VALUE_UNKNOWN)
            walk->failure = "a row does not give a column that others refer to";
    if (step->link != NULL && step->link->is_cyclic && step->kept == NULL &&
        !visit(walk, step->link, parent, step->becomes))
        return;
    g_ptr_array_add(step->parents, row_version_ref(parent));
    g_array_append_vals(step->tuples, tuple, columns->count);
}

static WalkStep *step_new(PastTable *table, const PastLink *link)
{
    WalkStep *step = g_new(WalkStep, 1);
    *step = (WalkStep){.table = table,
                       .link = link,
                       .parents = row_versions_new(),
                       .tuples = g_array_new(false, false, sizeof(Value)),
                       .tuples_at_once = MOST_TUPLES};
    return step;
}

static void push(Walk *walk, WalkStep *step)
{
    if (step->parents->len > 0)
        g_ptr_array_add(walk->steps, step);
    else
        step_free(step);
}

static void cascade_deletes(Walk *walk, PastTable *table, const GPtrArray *deleted)
{
    const GPtrArray *links = past_links(walk->past, table);
    for (size_t i = 0; deleted->len > 0 && i < links->len; i++) {
        const PastLink *link = links->pdata[i];
        if (link->key->on_delete == FOREIGN_KEY_NONE)
            continue;
        WalkStep *step = step_new(link->child, link);
        for (size_t row = 0; row < deleted->len; row++)
            add_parent(walk, step, deleted->pdata[row], &link->parent_columns);
        push(walk, step);
    }
}

static bool cascades_update(const PastLink *link, ColumnMask changed)
{
    bool is_triggered = false;
    for (size_t part = 0; part < link->parent_columns.count; part++)
        is_triggered |= (changed & bit(link->parent_columns.places[part])) != 0;
    return is_triggered && link->key->on_update != FOREIGN_KEY_NONE;
}

static void cascade_update(Walk *walk, PastTable *table, RowVersion *before, RowVersion *after,
                           ColumnMask changed)
{
    const GPtrArray *links = past_links(walk->past, table);
    for (size_t i = 0; i < links->len; i++) {
        const PastLink *link = links->pdata[i];
        if (!cascades_update(link, changed))
            continue;
        WalkStep *step = step_new(link->child, link);
        step->becomes = row_version_ref(after);
        step->changed = changed;
        add_parent(walk, step, before, &link->parent_columns);
        push(walk, step);
    }
}

/* ---- The rows that a cascade reaches ---- */

static void update_child(Walk *walk, ChangeSet *changes, const WalkStep *step, RowVersion *before)
{
    PastTable *table = step->table;
    const PastLink *link = step->link;
    bool sets_null = step->becomes == NULL || link->key->on_update == FOREIGN_KEY_SET_NULL;
    Value values[MOST_PAST_COLUMNS];
    ColumnMask changed = 0;
    for (size_t i = 0; i < table->columns->len; i++)
        values[i] =
            column_at(table, i)->generated ? (Value){.state = VALUE_UNKNOWN} : before->values[i];
    for (size_t i = 0; i < link->child_columns.count; i++) {
        unsigned from = link->parent_columns.places[i], to = link->child_columns.places[i];
        if (!sets_null && (step->changed & bit(from)) == 0)
            continue;
        values[to] = sets_null ? (Value){.state = VALUE_NULL} : step->becomes->values[from];
        changed |= bit(to);
    }
    g_autoptr(RowVersion) after = row_version_new(values, table->columns->len);
    for (size_t u = 0; u < table->routes->len; u++) {
        Route *route = table->routes->pdata[u];
        bool matters = false;
        for (char **name = link->key->columns; *name != NULL; name++)
            matters |= table_column_matters(table->table, route->use->mapping, *name);
        if (matters)
            give_keys(walk, changes, route, before, after);
    }
    remember(walk, table, after, false);
    cascade_update(walk, table, before, after, changed);
}

static void reach(Walk *walk, ChangeSet *changes, const WalkStep *step, const GPtrArray *children)
{
    bool deletes = step->becomes == NULL && step->link->key->on_delete == FOREIGN_KEY_CASCADE;
    /* Another link might reach a row whose change by the first one is not remembered. */
    if (walk->has_overflowed && children->len > 0 && walk->overflowed_at != step->link)
        walk->failure = "a cascade changes more rows than can be remembered";
    for (size_t i = 0; i < children->len; i++) {
        for (size_t u = 0; deletes && u < step->table->routes->len; u++)
            give_keys(walk, changes, step->table->routes->pdata[u], children->pdata[i], NULL);
        if (!deletes)
            update_child(walk, changes, step, children->pdata[i]);
    }
    if (deletes)
        cascade_deletes(walk, step->table, children);
    if (walk->has_overflowed && walk->overflowed_at == NULL)
        walk->overflowed_at = step->link;
}

/* ---- Reading the snapshot ---- */

static WalkStep *top_step(const Walk *walk)
{
    return walk->steps->pdata[walk->steps->len - 1];
}

static size_t count_asked(const WalkStep *step)
{
    return MIN(step->tuples_at_once, count_tuples(step) - step->next_tuple);
}

/* An ENUM or a SET sorts by its numbers, and compares by its labels. */
static bool can_page(const PastTable *table)
{
    for (size_t i = 0; i < table->key.count; i++) {
        ColumnType type = column_at(table, table->key.places[i])->type->type;
        if (type == COLUMN_ENUM || type == COLUMN_SET)
            return false;
    }
    return table->key.count > 0;
}

static SnapshotRead describe_read(const WalkStep *step)
{
    const PastTable *table = step->table;
    return (SnapshotRead){
        .database = table->table->database,
        .table = table->table->name,
        .index = step->link != NULL ? g_hash_table_lookup(table->indexes, step->link->key) : NULL,
        .columns = (const TableColumn *const *)table->columns->pdata,
        .column_count = table->columns->len,
        .match = columns_of(step),
        .tuples = &g_array_index(step->tuples, Value, step->next_tuple * columns_of(step)->count),
        .tuple_count = count_asked(step),
        .order = step->is_paging ? &table->key : NULL,
        .after = step->after != NULL ? step->after->values : NULL,
        .most_rows = PAGE_ROWS};
}

static RowVersion *version_of_cells(const PastTable *table, const Bytes *cells)
{
    Value values[MOST_PAST_COLUMNS];
    for (size_t i = 0; i < table->columns->len; i++)
        values[i] = (Value){!column_is_spellable(column_at(table, i)->type) ? VALUE_UNKNOWN
                            : cells[i].data == NULL                         ? VALUE_NULL
                                                                            : VALUE_KNOWN,
                            cells[i]};
    return row_version_new(values, table->columns->len);
}

/* ---- Reading ahead ----
 *
 * Updates cascade one row at a time, since each may move the children of the next. But the snapshot
 * does not change, so one read can serve them all. */

static void read_ahead(Walk *walk)
{
    static const ColumnSet no_key = {0};
    g_ptr_array_set_size(walk->ahead, 0);
    walk->ahead_end = MIN(walk->next_row + MOST_TUPLES, walk->rows->len);
    const GPtrArray *links = past_links(walk->past, walk->table);
    for (size_t i = 0; walk->cascades && i < links->len; i++) {
        const PastLink *link = links->pdata[i];
        WalkStep *step = step_new(link->child, link);
        step->kept = row_memory_new(link->child->columns, &no_key, &walk->ahead_bytes);
        step->has_matched_memory = true;
        for (size_t place = walk->next_row; place < walk->ahead_end; place++) {
            const LoggedRow *row = &g_array_index(walk->rows, LoggedRow, place);
            if (row->absent == 0 && cascades_update(link, row->set))
                add_parent(walk, step, row->before, &link->parent_columns);
        }
        if (step->parents->len == 1)
            g_ptr_array_set_size(step->parents, 0);
        push(walk, step);
    }
}

/* They are of use only if they are all there, and each can be traced to its parent. */
static void keep_ahead(Walk *walk, const Bytes *cells, size_t row_count)
{
    WalkStep *step = g_ptr_array_steal_index(walk->steps, walk->steps->len - 1);
    for (size_t i = 0; row_count < PAGE_ROWS && i < row_count; i++) {
        g_autoptr(RowVersion) version =
            version_of_cells(step->table, cells + i * step->table->columns->len);
        row_memory_put(step->kept, version, false, 0);
    }
    g_autoptr(GPtrArray) traced = row_versions_new();
    row_memory_match(step->kept, columns_of(step), (const Value *)step->tuples->data,
                     count_tuples(step), traced);
    if (traced->len == row_count)
        g_ptr_array_add(walk->ahead, step);
    else
        step_free(step);
}

/* The step's children in the snapshot, or NULL if they are yet to be read. */
static GPtrArray *find_ahead(const Walk *walk, const WalkStep *step)
{
    for (size_t i = 0; step->becomes != NULL && i < walk->ahead->len; i++) {
        const WalkStep *ahead = walk->ahead->pdata[i];
        const Value *tuple = (const Value *)step->tuples->data;
        if (ahead->link != step->link ||
            !g_ptr_array_find(ahead->parents, step->parents->pdata[0], NULL) ||
            !row_memory_can_tell(ahead->kept, columns_of(step), tuple))
            continue;
        GPtrArray *children = row_versions_new();
        row_memory_match(ahead->kept, columns_of(step), tuple, 1, children);
        return children;
    }
    return NULL;
}

/* ---- Pages ---- */

/* The memory knows better of some. */
static void drop_whole(const PastTable *table, GPtrArray *versions)
{
    for (size_t i = versions->len; i-- > 0;)
        if (row_memory_is_whole(table->memory, ((RowVersion *)versions->pdata[i])->values))
            g_ptr_array_remove_index_fast(versions, i);
}

/* A full page in no order is asked for again: for fewer parents, or for one in the key's order. */
static void narrow(Walk *walk, WalkStep *step)
{
    step->is_paging = count_asked(step) == 1;
    step->tuples_at_once = MAX(count_asked(step) / 8, 1);
    if (step->is_paging && !can_page(step->table))
        walk->failure = "a row has thousands of children in a table with no primary key";
}

void walk_take_rows(Walk *walk, ChangeSet *changes, const Bytes *cells, size_t row_count)
{
    WalkStep *step = top_step(walk);
    PastTable *table = step->table;
    if (step->kept != NULL) {
        keep_ahead(walk, cells, row_count);
        return;
    }
    if (row_count == PAGE_ROWS && !step->is_paging) {
        narrow(walk, step);
        return;
    }
    g_autoptr(GPtrArray) found = row_versions_new();
    for (size_t i = 0; i < row_count; i++)
        g_ptr_array_add(found, version_of_cells(table, cells + i * table->columns->len));
    if (row_count == PAGE_ROWS) {
        row_version_unref(step->after);
        step->after = row_version_ref(found->pdata[PAGE_ROWS - 1]);
    }
    drop_whole(table, found);
    size_t first = step->next_tuple;
    if (row_count < PAGE_ROWS) {
        step->next_tuple += count_asked(step);
        step->is_paging = false;
        g_clear_pointer(&step->after, row_version_unref);
        if (row_count < PAGE_ROWS / 4)
            step->tuples_at_once = MIN(2 * step->tuples_at_once, MOST_TUPLES);
    }
    if (step->link != NULL) {
        reach(walk, changes, step, found);
        return;
    }
    for (size_t i = 0; i < found->len; i++)
        remember(walk, table, found->pdata[i], false);
    for (size_t i = first; i < step->next_tuple; i++)
        row_memory_mark_whole(table->memory, ((RowVersion *)step->parents->pdata[i])->values,
                              walk->past->generation);
}

/* ---- The event's own rows ---- */

/* The versions that the row may have had just before its change. */
static GPtrArray *find_old_versions(Walk *walk, const LoggedRow *row)
{
    GPtrArray *versions = row_versions_new();
    if (row->absent == 0) {
        g_ptr_array_add(versions, row_version_ref(row->before));
        return versions;
    }
    g_autoptr(GPtrArray) known = row_versions_new();
    row_memory_find(walk->table->memory, row->before->values, known);
    for (size_t v = 0; v < known->len; v++) {
        Value values[MOST_PAST_COLUMNS];
        for (size_t i = 0; i < walk->table->columns->len; i++)
            values[i] =
                (row->absent & bit(i) ? (RowVersion *)known->pdata[v] : row->before)->values[i];
        g_ptr_array_add(versions, row_version_new(values, walk->table->columns->len));
    }
    if (versions->len == 0 && walk->is_exact)
        walk->failure = "the snapshot lacks a row that has changed";
    return versions;
}

static void give_own_keys(const Walk *walk, ChangeSet *changes, const LoggedRow *row,
                          const RowVersion *before, const RowVersion *after)
{
    for (size_t u = 0; walk->has_partial_rows && u < walk->table->routes->len; u++)
        if (u >= 64 || (row->skipped & bit(u)) == 0)
            give_keys(walk, changes, walk->table->routes->pdata[u], before, after);
}

static void take_update(Walk *walk, ChangeSet *changes, const LoggedRow *row)
{
    PastTable *table = walk->table;
    g_autoptr(GPtrArray) versions = find_old_versions(walk, row);
    g_hash_table_remove_all(walk->visited);
    for (size_t v = 0; v < versions->len; v++) {
        RowVersion *before = versions->pdata[v];
        Value values[MOST_PAST_COLUMNS];
        ColumnMask changed = 0;
        for (size_t i = 0; i < table->columns->len; i++) {
            values[i] = (row->set & bit(i) ? row->after : before)->values[i];
            if (row->set & bit(i) &&
                (values[i].state == VALUE_UNKNOWN || !values_alike(&values[i], &before->values[i])))
                changed |= bit(i);
        }
        g_autoptr(RowVersion) after = row_version_new(values, table->columns->len);
        give_own_keys(walk, changes, row, before, after);
        remember(walk, table, after, v == 0);
        if (walk->cascades)
            cascade_update(walk, table, before, after, changed);
    }
}

/* A deleted row stays in the memory, where it does no harm. */
static void take_deletes(Walk *walk, ChangeSet *changes)
{
    g_autoptr(GPtrArray) deleted = row_versions_new();
    for (; walk->next_row < walk->rows->len; walk->next_row++) {
        const LoggedRow *row = &g_array_index(walk->rows, LoggedRow, walk->next_row);
        GPtrArray *versions = find_old_versions(walk, row);
        for (size_t v = 0; v < versions->len; v++)
            give_own_keys(walk, changes, row, versions->pdata[v], NULL);
        g_ptr_array_extend_and_steal(deleted, versions);
    }
    if (walk->cascades)
        cascade_deletes(walk, walk->table, deleted);
}

static RowVersion *spell_image(Walk *walk, const Binding *binding, const Cell *cells)
{
    Value values[MOST_PAST_COLUMNS];
    for (size_t i = 0; i < walk->table->columns->len; i++)
        values[i] = binding_spell(binding, walk->inputs[i], cells, walk->scratch[i]);
    return row_version_new(values, walk->table->columns->len);
}

static void add_logged_row(Walk *walk, const Binding *binding, RowsAction action)
{
    LoggedRow row = {0};
    for (size_t i = 0; i < walk->table->columns->len; i++) {
        const Cell *before = &binding->before[walk->inputs[i]->wire];
        if (before->state == CELL_ABSENT)
            row.absent |= bit(i);
        if (action == ROWS_UPDATE && cell_changed(before, &binding->after[walk->inputs[i]->wire]))
            row.set |= bit(i);
    }
    bool matters = action == ROWS_UPDATE
                       ? row.set != 0
                       : walk->cascades && past_links(walk->past, walk->table)->len > 0;
    for (size_t u = 0; row.absent != 0 && u < walk->table->routes->len; u++) {
        bool is_skipped =
            action == ROWS_UPDATE && !route_is_triggered(binding, binding->routes->pdata[u]);
        row.skipped |= is_skipped && u < 64 ? bit(u) : 0;
        matters |= !is_skipped;
    }
    walk->has_partial_rows |= row.absent != 0;
    if (!matters)
        return;
    row.before = spell_image(walk, binding, binding->before);
    if (action == ROWS_UPDATE)
        row.after = spell_image(walk, binding, binding->after);
    g_array_append_val(walk->rows, row);
}

static void fetch_partial_rows(Walk *walk)
{
    PastTable *table = walk->table;
    WalkStep *step = step_new(table, NULL);
    for (size_t i = 0; walk->failure == NULL && i < walk->rows->len; i++) {
        RowVersion *before = g_array_index(walk->rows, LoggedRow, i).before;
        if (table->memory == NULL || table->key.count == 0 || !has_known_key(table, before))
            walk->failure = "a partial row image does not give a primary key";
        else if (!row_memory_is_whole(table->memory, before->values))
            add_parent(walk, step, before, &table->key);
    }
    push(walk, step);
}

void walk_begin(Walk *walk, Past *past, PastTable *table, Binding *binding, const RowsEvent *event,
                bool is_exact)
{
    walk->past = past;
    walk->table = table;
    walk->is_exact = is_exact;
    walk->cascades = !event->no_foreign_key_checks && !event->cascades_logged;
    walk->has_partial_rows = walk->has_overflowed = false;
    walk->failure = NULL;
    walk->overflowed_at = NULL;
    walk->next_row = walk->ahead_end = 0;
    for (size_t i = 0; i < table->columns->len; i++) {
        walk->inputs[i] = binding_find_column(binding, column_at(table, i));
        if (walk->inputs[i]->wire < 0) {
            walk->failure = "a table's rows do not fit its definition";
            return;
        }
    }
    if (event->action == ROWS_INSERT && table->memory == NULL)
        return;
    RowReader reader;
    row_reader_start(&reader, binding->layout, event);
    while (binding_read_row(binding, &reader)) {
        if (event->action != ROWS_INSERT) {
            add_logged_row(walk, binding, event->action);
            continue;
        }
        g_autoptr(RowVersion) version = spell_image(walk, binding, binding->after);
        remember(walk, table, version, true);
    }
    if (reader.problem != NULL)
        walk->failure = reader.problem;
    else if (walk->has_partial_rows)
        fetch_partial_rows(walk);
}

WalkNeed walk_advance(Walk *walk, ChangeSet *changes, SnapshotRead *read)
{
    if (walk->has_overflowed && walk->next_row < walk->rows->len)
        walk->failure = "more rows have changed than can be remembered";
    if (walk->failure != NULL)
        return WALK_FAILED;
    if (walk->steps->len == 0) {
        if (walk->next_row == walk->rows->len)
            return WALK_DONE;
        const LoggedRow *row = &g_array_index(walk->rows, LoggedRow, walk->next_row);
        if (row->after == NULL) {
            take_deletes(walk, changes);
        } else if (walk->next_row == walk->ahead_end) {
            read_ahead(walk);
        } else {
            walk->next_row++;
            take_update(walk, changes, row);
        }
        return WALK_GOES_ON;
    }
    WalkStep *step = top_step(walk);
    if (!step->table->is_described)
        return WALK_NEEDS_TABLE;
    if (!step->table->is_usable) {
        walk->failure = "a table is not InnoDB, or has too many columns in its keys";
    } else if (step->link != NULL && !step->has_matched_memory) {
        step->has_matched_memory = true;
        g_autoptr(GPtrArray) found = row_versions_new();
        row_memory_match(step->table->memory, columns_of(step), (const Value *)step->tuples->data,
                         count_tuples(step), found);
        reach(walk, changes, step, found);
    } else if (step->next_tuple == count_tuples(step)) {
        g_ptr_array_set_size(walk->steps, (int)walk->steps->len - 1);
    } else {
        g_autoptr(GPtrArray) children = step->link != NULL ? find_ahead(walk, step) : NULL;
        if (children == NULL) {
            *read = describe_read(step);
            return WALK_NEEDS_ROWS;
        }
        step->next_tuple++;
        drop_whole(step->table, children);
        reach(walk, changes, step, children);
    }
    return WALK_GOES_ON;
}

bool walk_has_partial_rows(const Walk *walk)
{
    return walk->has_partial_rows;
}

PastTable *walk_table(const Walk *walk)
{
    return top_step(walk)->table;
}

const char *walk_failure(const Walk *walk)
{
    return walk->failure;
}

bool walk_has_overflowed(const Walk *walk)
{
    return walk->has_overflowed;
}
