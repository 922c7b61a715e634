#include "lookback.h"

#include "cachetail/base/backoff.h"
#include "notices.h"
#include "walk.h"

#define RENEW_INTERVAL (2 * SECOND)
/* Of a snapshot of a server on which nothing changes. */
#define IDLE_RENEW_INTERVAL (10 * SECOND)
#define LONGEST_LIFE (30 * SECOND)
/* No key is deleted during a read. A tail that keeps up spends less on one snapshot. */
#define MOST_READING_TIME (3 * SECOND)
#define RETRY_INTERVAL (250 * MILLISECOND)
#define LOCK_CHECK_INTERVAL (200 * MILLISECOND)

typedef enum {
    SLOT_FREE,
    SLOT_OPEN,
    SLOT_ENDING,
} SlotState;

typedef struct {
    SlotState state;
    int64_t began_at;
    Position *end;    /* of the binlog, just after it began: it lacks every later transaction */
    int64_t check_at; /* NEVER unless it holds locks */
} SnapshotSlot;

typedef enum {
    LOOKBACK_OFF,         /* it has no snapshot */
    LOOKBACK_REMEMBERING, /* the tail has yet to reach the first snapshot's end */
    LOOKBACK_EXACT,
} LookbackState;

typedef enum {
    EVENT_IN_HAND_NONE,
    EVENT_IN_HAND_HELD, /* until its table is described */
    EVENT_IN_HAND_WALKED,
} EventInHand;

struct Lookback {
    const BinlogCursor *cursor;
    GQueue *notices;
    GRand *random;
    Schema *schema;
    LoggingHabits habits;
    int64_t now;

    Past *past;          /* NULL if nothing is planned */
    unsigned planned_in; /* a generation of the schema, or 0 */

    LookbackState state;
    SnapshotSlot slots[SNAPSHOT_SLOTS];
    unsigned current;     /* the other slot has the next snapshot, if any */
    SnapshotJob job;      /* the last */
    int64_t reading_time; /* of the current one */
    int64_t begin_at;
    Backoff backoff;
    /* The first snapshot has all up to here, so that need not be remembered. */
    Position *floor;
    Position *transaction; /* scratch */

    /* Where and when the memory's present generation began. The next snapshot must have all before
     * that, and then the generations before `oldest_needed` can be forgotten. */
    Position *generation_start;
    int64_t generation_began_at;
    unsigned oldest_needed;
    GHashTable *prepared; /* an xid to the generation of its rows */

    EventInHand in_hand;
    Binding *binding;
    RowsEvent event;
    Walk *walk;
    PastTable *describing; /* or NULL */

    GHashTable *doubted; /* a Table that was read, which is only compared, to the round of that */
    unsigned round;
    GBytes *checkpoint; /* that is held, or NULL */
    Position *horizon;  /* for it; NULL until that is read */
};

Lookback *lookback_new(const BinlogCursor *cursor, GQueue *notices, GRand *random)
{
    Lookback *lookback = g_new(Lookback, 1);
    *lookback = (Lookback){.cursor = cursor,
                           .notices = notices,
                           .random = random,
                           .prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                           .walk = walk_new(),
                           .doubted = g_hash_table_new(NULL, NULL)};
    return lookback;
}

static void release_slot(SnapshotSlot *slot)
{
    position_free(slot->end);
    *slot = (SnapshotSlot){.state = slot->state == SLOT_FREE ? SLOT_FREE : SLOT_ENDING};
}

void lookback_void(Lookback *lookback)
{
    walk_end(lookback->walk);
    lookback->in_hand = EVENT_IN_HAND_NONE;
    lookback->describing = NULL;
    lookback->reading_time = 0;
    lookback->state = LOOKBACK_OFF;
    lookback->planned_in = 0;
    g_clear_pointer(&lookback->past, past_free);
    for (size_t i = 0; i < SNAPSHOT_SLOTS; i++)
        release_slot(&lookback->slots[i]);
    g_clear_pointer(&lookback->floor, position_free);
    g_clear_pointer(&lookback->transaction, position_free);
    g_clear_pointer(&lookback->generation_start, position_free);
    g_hash_table_remove_all(lookback->prepared);
    lookback->oldest_needed = 0;
}

static void drop_checkpoint(Lookback *lookback)
{
    g_clear_pointer(&lookback->checkpoint, g_bytes_unref);
    g_clear_pointer(&lookback->horizon, position_free);
}

void lookback_free(Lookback *lookback)
{
    lookback_void(lookback);
    drop_checkpoint(lookback);
    walk_free(lookback->walk);
    g_hash_table_unref(lookback->prepared);
    g_hash_table_unref(lookback->doubted);
    g_free(lookback);
}

void lookback_resume(Lookback *lookback, Schema *schema, LoggingHabits habits)
{
    lookback_void(lookback);
    drop_checkpoint(lookback); /* this server may never reach its horizon */
    for (size_t i = 0; i < SNAPSHOT_SLOTS; i++)
        lookback->slots[i].state = SLOT_FREE;
    lookback->schema = schema;
    lookback->habits = habits;
    lookback->begin_at = 0;
}

void lookback_set_time(Lookback *lookback, int64_t now)
{
    lookback->now = now;
    if (lookback->generation_began_at == NEVER)
        lookback->generation_began_at = now;
}

static void void_if_schema_changed(Lookback *lookback)
{
    if (lookback->planned_in != 0 && lookback->planned_in != schema_generation(lookback->schema))
        lookback_void(lookback);
}

/* ---- Events ---- */

/* Whether the first snapshot has the transaction that is being read. MySQL's GTIDs in the floor are
 * those that showed, while its offset may lie past others. */
static bool is_below_floor(Lookback *lookback)
{
    const Position *floor = lookback->floor;
    if (lookback->state != LOOKBACK_REMEMBERING)
        return false;
    binlog_cursor_extend(lookback->cursor, lookback->transaction, true);
    if (floor->flavor == FLAVOR_MYSQL && floor->has_gtids)
        return lookback->transaction->has_gtids &&
               gtid_set_contains(floor->gtids, lookback->transaction->gtids);
    return position_reached(floor, lookback->transaction);
}

/* Adds the keys of the routes that the walk stands in for, or of all the others. */
static void add_logged_keys(Lookback *lookback, ChangeSet *changes, bool are_walked)
{
    const GPtrArray *routes = lookback->binding->routes;
    for (size_t i = 0; i < routes->len; i++) {
        Route *route = routes->pdata[i];
        bool is_walked =
            lookback->state == LOOKBACK_EXACT &&
            (route->cascade != NULL ? g_hash_table_contains(lookback->past->plan, route->table)
                                    : walk_has_partial_rows(lookback->walk));
        route->is_skipped = is_walked != are_walked;
    }
    change_set_add_rows(changes, lookback->binding, &lookback->event);
    for (size_t i = 0; i < routes->len; i++)
        ((Route *)routes->pdata[i])->is_skipped = false;
}

static void give_up(Lookback *lookback, ChangeSet *changes, const char *why)
{
    notices_log(lookback->notices, LOG_LEVEL_WARNING,
                "cannot look back for the rows that the binlog leaves out, so they are swept: %s",
                why);
    if (lookback->in_hand == EVENT_IN_HAND_WALKED)
        add_logged_keys(lookback, changes, true);
    else if (lookback->in_hand == EVENT_IN_HAND_HELD)
        change_set_add_rows(changes, lookback->binding, &lookback->event);
    lookback_void(lookback);
    lookback->begin_at = lookback->now + backoff_draw(&lookback->backoff, lookback->random);
}

static void begin_walk(Lookback *lookback, PastTable *table, ChangeSet *changes)
{
    if (lookback->reading_time > MOST_READING_TIME) {
        give_up(lookback, changes, "they come faster than MySQL can be asked about them");
    } else if (table->is_usable) {
        walk_begin(lookback->walk, lookback->past, table, lookback->binding, &lookback->event,
                   lookback->state == LOOKBACK_EXACT);
        lookback->in_hand = EVENT_IN_HAND_WALKED;
        add_logged_keys(lookback, changes, false);
    } else if (past_links(lookback->past, table)->len > 0) {
        give_up(lookback, changes, "a table is not InnoDB, or has too many columns in its keys");
    } else {
        lookback->in_hand = EVENT_IN_HAND_NONE;
        change_set_add_rows(changes, lookback->binding, &lookback->event);
    }
}

void lookback_take_rows(Lookback *lookback, Binding *binding, const RowsEvent *event,
                        ChangeSet *changes)
{
    /* A session may have its own binlog_row_image. */
    if (G_UNLIKELY(!lookback->habits.has_partial_images && rows_are_partial(event))) {
        lookback->habits.has_partial_images = true;
        lookback_void(lookback);
    }
    void_if_schema_changed(lookback);
    PastTable *table =
        lookback->state != LOOKBACK_OFF ? past_table(lookback->past, binding->table) : NULL;
    if (G_LIKELY(table == NULL) || is_below_floor(lookback)) {
        change_set_add_rows(changes, binding, event);
        return;
    }
    lookback->binding = binding;
    lookback->event = *event;
    lookback->in_hand = EVENT_IN_HAND_HELD;
    if (table->is_described)
        begin_walk(lookback, table, changes);
}

/* Other DDL leaves the rows and the names as they were, or makes an older snapshot's read fail. */
static bool can_mislead(const TableChange *change)
{
    bool can = change->effect != TABLE_ALTERED ||
               change->flags & (ALTER_CHANGES_ROWS | ALTER_NOT_UNDERSTOOD);
    for (size_t i = 0; i < change->column_count; i++) {
        const ColumnOp *op = &change->columns[i];
        can |= op->kind == COLUMN_OP_DROP ||
               (op->kind != COLUMN_OP_ADD && !name_equal(op->name, op->new_name));
    }
    return can;
}

void lookback_take_ddl(Lookback *lookback, const TableChange *change, Batch *sweeps)
{
    Table *table = change->table != NULL
                       ? schema_find(lookback->schema, change->database, change->table)
                       : NULL;
    if (table == NULL)
        return; /* a dropped database's tables become due */
    if (g_hash_table_contains(lookback->doubted, table) && can_mislead(change)) {
        g_autofree char *reason = g_strdup_printf("%s.%s was replaced while a snapshot read it",
                                                  table->database, table->name);
        schema_sweep_descendants(lookback->schema, table,
                                 (SweepReason){PB__SWEEP__CAUSE__SCHEMA_CHANGE, reason}, sweeps);
    }
    if (lookback->past != NULL && g_hash_table_contains(lookback->past->plan, table))
        lookback_void(lookback);
}

/* Its rows are logged at its PREPARE, and are in no snapshot until its COMMIT shows. */
void lookback_take_xa(Lookback *lookback, const char *xid, XaTurn turn)
{
    if (lookback->state == LOOKBACK_OFF || is_below_floor(lookback))
        return;
    if (turn == XA_PREPARED)
        g_hash_table_insert(lookback->prepared, g_strdup(xid),
                            GUINT_TO_POINTER(lookback->past->generation));
    else if (g_hash_table_remove(lookback->prepared, xid) != (turn == XA_COMMITTED))
        lookback_void(lookback);
}

/* ---- Snapshots ---- */

static LookbackNeed ask(Lookback *lookback, ReadAction *action, SnapshotJob job)
{
    lookback->job = job;
    *action = (ReadAction){READ_SNAPSHOT, .snapshot = &lookback->job};
    return LOOKBACK_ASKS;
}

static LookbackNeed ask_for_table(Lookback *lookback, ReadAction *action, PastTable *table)
{
    lookback->describing = table;
    *action = (ReadAction){
        READ_QUERY_SCHEMA,
        .query = {SCHEMA_READ_TABLES, .tables = (const Table *const *)&table->table, 1}};
    return LOOKBACK_ASKS;
}

static void begin_generation(Lookback *lookback)
{
    past_trim(lookback->past, lookback->oldest_needed);
    lookback->oldest_needed = ++lookback->past->generation;
    GHashTableIter each;
    g_hash_table_iter_init(&each, lookback->prepared);
    for (void *generation; g_hash_table_iter_next(&each, NULL, &generation);)
        lookback->oldest_needed = MIN(lookback->oldest_needed, GPOINTER_TO_UINT(generation));
    position_free(lookback->generation_start);
    lookback->generation_start = position_copy(lookback->cursor->at);
    lookback->generation_began_at =
        NEVER; /* the time that is known may be before its last commit */
}

/* Moves on to a snapshot whose end the tail has reached. */
static void adopt(Lookback *lookback)
{
    unsigned next = lookback->state == LOOKBACK_EXACT ? 1 - lookback->current : lookback->current;
    const SnapshotSlot *slot = &lookback->slots[next];
    if (slot->state != SLOT_OPEN || !binlog_cursor_has_reached(lookback->cursor, slot->end))
        return;
    if (next != lookback->current) {
        release_slot(&lookback->slots[lookback->current]);
        lookback->backoff = (Backoff){0};
    }
    lookback->current = next;
    lookback->reading_time = 0;
    lookback->state = LOOKBACK_EXACT;
    begin_generation(lookback);
}

static bool wants_snapshot(const Lookback *lookback)
{
    if (lookback->past == NULL || lookback->now < lookback->begin_at)
        return false;
    if (lookback->state != LOOKBACK_EXACT)
        return lookback->state == LOOKBACK_OFF;
    const SnapshotSlot *slot = &lookback->slots[lookback->current];
    bool is_idle = slot->check_at == NEVER && position_reached(slot->end, lookback->cursor->at);
    return lookback->slots[1 - lookback->current].state == SLOT_FREE &&
           lookback->generation_began_at != NEVER &&
           lookback->now >= slot->began_at + (is_idle ? IDLE_RENEW_INTERVAL : RENEW_INTERVAL);
}

static LookbackNeed tend_snapshots(Lookback *lookback, ReadAction *action)
{
    void_if_schema_changed(lookback);
    bool is_between = !lookback->cursor->in_transaction;
    if (is_between && lookback->state != LOOKBACK_OFF)
        adopt(lookback);
    for (unsigned i = 0; i < SNAPSHOT_SLOTS; i++)
        if (lookback->slots[i].state == SLOT_ENDING)
            return ask(lookback, action, (SnapshotJob){SNAPSHOT_END, .slot = i});
    if (!is_between)
        return LOOKBACK_IDLE;
    if (lookback->planned_in == 0 && lookback->now >= lookback->begin_at &&
        schema_horizon(lookback->schema) == NULL) {
        lookback->past = past_new(lookback->schema, lookback->habits);
        lookback->planned_in = schema_generation(lookback->schema);
    }
    if (!wants_snapshot(lookback))
        return LOOKBACK_IDLE;
    if (lookback->state == LOOKBACK_OFF)
        return ask(lookback, action,
                   (SnapshotJob){SNAPSHOT_BEGIN, lookback->current, lookback->cursor->at,
                                 .known_at = lookback->now});
    return ask(lookback, action,
               (SnapshotJob){SNAPSHOT_RENEW, 1 - lookback->current, lookback->generation_start,
                             .known_at = lookback->generation_began_at});
}

static LookbackNeed advance_event(Lookback *lookback, ChangeSet *changes, ReadAction *action)
{
    if (lookback->in_hand == EVENT_IN_HAND_HELD) {
        PastTable *table = past_table(lookback->past, lookback->binding->table);
        if (!table->is_described)
            return ask_for_table(lookback, action, table);
        begin_walk(lookback, table, changes);
        return LOOKBACK_GOES_ON;
    }
    SnapshotJob job = {SNAPSHOT_READ, .slot = lookback->current};
    switch (walk_advance(lookback->walk, changes, &job.read)) {
    case WALK_NEEDS_ROWS:
        return ask(lookback, action, job);
    case WALK_NEEDS_TABLE:
        return ask_for_table(lookback, action, walk_table(lookback->walk));
    case WALK_FAILED:
        give_up(lookback, changes, walk_failure(lookback->walk));
        break;
    case WALK_DONE:
        lookback->in_hand = EVENT_IN_HAND_NONE;
        walk_end(lookback->walk);
        if (walk_has_overflowed(lookback->walk))
            lookback_void(lookback);
        break;
    case WALK_GOES_ON:
        break;
    }
    return LOOKBACK_GOES_ON;
}

bool lookback_is_busy(const Lookback *lookback)
{
    return lookback->in_hand != EVENT_IN_HAND_NONE;
}

LookbackNeed lookback_advance(Lookback *lookback, ChangeSet *changes, ReadAction *action)
{
    const SnapshotSlot *slot = &lookback->slots[lookback->current];
    if (lookback->state != LOOKBACK_OFF) {
        if (lookback->now >= slot->began_at + LONGEST_LIFE)
            give_up(lookback, changes, "the tail is too far behind");
        else if (lookback->now >= slot->check_at)
            return ask(lookback, action,
                       (SnapshotJob){SNAPSHOT_CHECK_LOCKS, .slot = lookback->current});
    }
    if (lookback_is_busy(lookback))
        return advance_event(lookback, changes, action);
    if (lookback->checkpoint != NULL && lookback->horizon == NULL) {
        *action = (ReadAction){READ_QUERY_SCHEMA, .query.kind = SCHEMA_READ_END};
        return LOOKBACK_ASKS;
    }
    return tend_snapshots(lookback, action);
}

void lookback_take_schema(Lookback *lookback, SchemaAnswer *answer)
{
    if (lookback->describing == NULL) {
        lookback->horizon = answer->end;
        lookback->round++;
        return;
    }
    past_describe(lookback->past, g_steal_pointer(&lookback->describing), answer->tables->pdata[0]);
    g_ptr_array_unref(answer->tables);
}

static void take_new_snapshot(Lookback *lookback, const SnapshotResult *result)
{
    if (result->end == NULL) {
        lookback->begin_at = lookback->now + RETRY_INTERVAL;
        return;
    }
    lookback->slots[lookback->job.slot] =
        (SnapshotSlot){SLOT_OPEN, lookback->now, result->end, NEVER};
    if (lookback->job.kind == SNAPSHOT_RENEW)
        return;
    lookback->state = LOOKBACK_REMEMBERING;
    lookback->floor = result->floor;
    lookback->transaction = position_new(result->floor->flavor, NULL, NULL, 0);
}

void lookback_take_snapshot(Lookback *lookback, ChangeSet *changes, SnapshotResult *result)
{
    SnapshotJobKind kind = lookback->job.kind;
    SnapshotSlot *slot = &lookback->slots[lookback->job.slot];
    g_autofree char *error = result->error;
    if (kind == SNAPSHOT_END) {
        slot->state = SLOT_FREE;
    } else if (error != NULL) {
        give_up(lookback, changes, error);
    } else if (kind == SNAPSHOT_CHECK_LOCKS) {
        slot->check_at = lookback->now + LOCK_CHECK_INTERVAL;
    } else if (kind == SNAPSHOT_READ) {
        lookback->reading_time += result->duration;
        if (result->holds_locks && slot->check_at == NEVER)
            slot->check_at = lookback->now + LOCK_CHECK_INTERVAL;
        g_hash_table_insert(lookback->doubted, walk_table(lookback->walk)->table,
                            GUINT_TO_POINTER(lookback->round));
        walk_take_rows(lookback->walk, changes, result->cells, result->row_count);
    } else {
        take_new_snapshot(lookback, result);
    }
}

/* ---- Checkpoints ---- */

bool lookback_has_doubts(const Lookback *lookback)
{
    return g_hash_table_size(lookback->doubted) > 0;
}

void lookback_hold_checkpoint(Lookback *lookback, GBytes *checkpoint)
{
    g_assert(lookback->checkpoint == NULL);
    lookback->checkpoint = g_bytes_ref(checkpoint);
}

bool lookback_holds_checkpoint(const Lookback *lookback)
{
    return lookback->checkpoint != NULL;
}

static gboolean is_of_earlier_round(G_GNUC_UNUSED void *table, void *round, void *present)
{
    return GPOINTER_TO_UINT(round) < GPOINTER_TO_UINT(present);
}

GBytes *lookback_release_checkpoint(Lookback *lookback)
{
    if (lookback->horizon == NULL ||
        !binlog_cursor_has_reached(lookback->cursor, lookback->horizon))
        return NULL;
    g_hash_table_foreach_remove(lookback->doubted, is_of_earlier_round,
                                GUINT_TO_POINTER(lookback->round));
    g_clear_pointer(&lookback->horizon, position_free);
    return g_steal_pointer(&lookback->checkpoint);
}
