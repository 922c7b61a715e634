#include "model_mysql.h"

#include "agenda.h"
#include "cachetail/binlog/visibility.h"
#include "census.h"
#include "story.h"

#define FIRST_BULK_ID 1000

const char *const shop_table_names[] = {"users", "products", "cart", "rights", "members"};

const char *const shop_column_names[][SHOP_COLUMNS] = {
    [SHOP_USERS] = {"id", "product_id", "rank", "v"},
    [SHOP_PRODUCTS] = {"id", "category", "price", "v"},
    [SHOP_CART] = {"id", "user_id", "product_id", "v"},
    [SHOP_RIGHTS] = {"id", "role_id", "level", "v"},
    [SHOP_MEMBERS] = {"id", "admin_id", "role_id", "v"},
};

/* How many values each of a table's `parts` takes. */
static const int part_ranges[][2] = {
    [SHOP_USERS] = {3, 1},
    [SHOP_PRODUCTS] = {CATEGORY_COUNT, 1},
    [SHOP_CART] = {CART_COUNT, PRODUCT_COUNT},
    [SHOP_RIGHTS] = {ROLE_COUNT, 1},
    [SHOP_MEMBERS] = {ADMIN_COUNT, ROLE_COUNT},
};

typedef struct {
    unsigned shown; /* the last commit that it was seen to show, as an index in the log */
    int64_t down_until;
    int64_t lag;
    int64_t lags_until;
} ShopServer;

static struct {
    GPtrArray *commits; /* by serial */
    GPtrArray *log;
    ShopServer servers[MOST_MYSQL_SERVERS];
    unsigned source_number;
    unsigned source_connections;
    uint64_t last_gtid_number;
    int next_bulk_id;
    void (*watcher)(void);
} shop;

unsigned shop_log_length(void)
{
    return shop.log->len;
}

const ShopCommit *shop_log_at(unsigned index)
{
    return shop.log->pdata[index];
}

const ShopCommit *shop_last_logged(void)
{
    return shop_log_at(shop.log->len - 1);
}

const ShopCommit *shop_commit(unsigned serial)
{
    return shop.commits->pdata[serial];
}

unsigned shop_count_commits(void)
{
    return shop.commits->len;
}

unsigned shop_source_number(void)
{
    return shop.source_number;
}

unsigned shop_source_connections(void)
{
    return shop.source_connections;
}

void shop_watch_log(void (*call)(void))
{
    shop.watcher = call;
}

/* Its index among the servers of all targets. */
static size_t place_of(size_t server)
{
    return server == VISIBILITY_SOURCE ? server : setup.earlier_replicas + server;
}

bool shop_answers(size_t server)
{
    return agenda_now() >= shop.servers[place_of(server)].down_until;
}

static unsigned find_shown(size_t place)
{
    unsigned *shown = &shop.servers[place].shown;
    while (*shown + 1 < shop.log->len && shop_log_at(*shown + 1)->shows_at[place] <= agenda_now())
        ++*shown;
    return *shown;
}

const ShopCommit *shop_last_shown(size_t server)
{
    return shop_log_at(find_shown(place_of(server)));
}

int64_t shop_stale_for(const CacheName *name, unsigned version)
{
    int64_t age = -1;
    for (const ShopCommit *commit = shop_last_logged(); commit->serial > version;
         commit = commit->parent)
        if (name_set_has(commit->touched, name))
            age = agenda_instant().wall - commit->wall;
    return age;
}

/* ---- Which keys a row has, worked out with none of cachetail's code ---- */

NameSet shop_admins_of(const ShopState *state, int role)
{
    NameSet admins = 0;
    for (size_t i = 0; i < ROWS_OF_TABLE; i++) {
        const ShopRow *member = &state->rows[SHOP_MEMBERS][i];
        if (member->exists && member->parts[1] == role)
            admins |= keyspace_select(SHOP_RIGHTS, member->parts[0], ANY_PART);
    }
    return admins;
}

NameSet shop_users_of(const ShopState *state)
{
    NameSet users = 0;
    for (int id = 1; id <= ROWS_OF_TABLE; id++)
        if (state->rows[SHOP_USERS][id - 1].exists)
            users |= keyspace_select(SHOP_USERS, id, ANY_PART);
    return users;
}

static NameSet names_of_row(const ShopState *state, ShopTable table, const ShopRow *row)
{
    if (!row->exists)
        return 0;
    switch (table) {
    case SHOP_USERS:
        return keyspace_select(SHOP_USERS, row->id, ANY_PART);
    case SHOP_PRODUCTS:
        return keyspace_select(SHOP_PRODUCTS, row->parts[0], ANY_PART);
    case SHOP_CART:
        return keyspace_select(SHOP_CART, row->parts[0], row->parts[1]);
    case SHOP_RIGHTS:
        return shop_admins_of(state, row->parts[0]);
    default:
        return keyspace_select(SHOP_RIGHTS, row->parts[0], ANY_PART);
    }
}

static void apply_change(ShopCommit *commit, const RowChange *change)
{
    NameSet names = names_of_row(&commit->state, change->table, &change->before) |
                    names_of_row(&commit->state, change->table, &change->after);
    commit->touched |= names;
    if (change->table == SHOP_RIGHTS)
        commit->looked_up |= names;
    if (change->table == SHOP_USERS && !change->before.exists)
        commit->inserted |= names;
    commit->state.rows[change->table][change->before.id - 1] = change->after;
}

static bool cascades(const RowChange *change)
{
    return setup.has_cascades && change->table == SHOP_PRODUCTS && !change->after.exists;
}

static void apply_with_cascade(ShopCommit *commit, const RowChange *change)
{
    apply_change(commit, change);
    for (size_t i = 0; cascades(change) && i < ROWS_OF_TABLE; i++) {
        RowChange child = {SHOP_USERS, commit->state.rows[SHOP_USERS][i],
                           commit->state.rows[SHOP_USERS][i]};
        child.after.exists = false;
        if (child.before.exists && child.before.parts[0] == change->before.id)
            apply_change(commit, &child);
    }
}

/* ---- Commits ---- */

static void commit_free(void *data)
{
    ShopCommit *commit = data;
    g_array_unref(commit->changes);
    gtid_set_free(commit->executed);
    g_free(commit);
}

static ShopCommit *commit_new(CommitKind kind)
{
    ShopCommit *commit = g_new0(ShopCommit, 1);
    commit->kind = kind;
    commit->serial = shop.commits->len;
    commit->wall = agenda_instant().wall;
    commit->changes = g_array_new(false, false, sizeof(RowChange));
    if (shop.log->len > 0) {
        commit->parent = shop_last_logged();
        commit->state = commit->parent->state;
    }
    g_ptr_array_add(shop.commits, commit);
    return commit;
}

static int64_t draw_lag(size_t server)
{
    const ShopServer *state = &shop.servers[server];
    if (agenda_now() < state->lags_until)
        return state->lag;
    if (dice_percent(setup.late_commits))
        return dice_span(5 * MILLISECOND, 2 * setup.config->settle);
    return dice_between(0, server == VISIBILITY_SOURCE ? MILLISECOND : 10 * MILLISECOND);
}

static void give_gtid(ShopCommit *commit)
{
    memset(commit->gtid.uuid, (int)(0x11 * (shop.source_number % 15 + 1)),
           sizeof commit->gtid.uuid);
    commit->gtid.uuid[0] = shop.source_number;
    commit->gtid.number = ++shop.last_gtid_number;
    commit->executed = commit->parent != NULL ? gtid_set_copy(commit->parent->executed)
                                              : gtid_set_new(FLAVOR_MYSQL);
    gtid_set_add(commit->executed, &commit->gtid);
}

static void tell_commit(const ShopCommit *commit)
{
    static const char *const kinds[] = {"rows",       "TRUNCATE",  "ADD COLUMN", "a statement",
                                        "XA PREPARE", "XA COMMIT", "XA ROLLBACK"};
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < keyspace_count_mapped(); i++)
        if (name_set_has(commit->touched, keyspace_at(i)))
            g_string_append_printf(text, " %s,", keyspace_at(i)->text);
    g_string_append(text, " and shows after");
    for (size_t server = 0; server <= setup.all_replicas; server++)
        g_string_append_printf(text, " %.3f",
                               (double)(commit->shows_at[server] - agenda_now()) / SECOND);
    tell("COMMIT %u (%s, GTID %u:%u) changes%s", commit->serial, kinds[commit->kind],
         shop.source_number, (unsigned)commit->gtid.number, text->str);
}

static void log_commit(ShopCommit *commit)
{
    give_gtid(commit);
    for (size_t server = 0; server <= setup.all_replicas; server++) {
        int64_t start = MAX(agenda_now(), shop.servers[server].down_until);
        int64_t lag = commit->is_unlogged && server == VISIBILITY_SOURCE ? 0 : draw_lag(server);
        commit->shows_at[server] = MAX(start + lag, commit->parent->shows_at[server]);
    }
    g_ptr_array_add(shop.log, commit);
    if (story_mode != STORY_SILENT)
        tell_commit(commit);
    shop.watcher();
    census_count(SAW_COMMIT);
    if (commit->shows_at[VISIBILITY_SOURCE] > agenda_now() + setup.config->settle)
        census_count(SAW_LATE_COMMIT);
}

static ShopTable draw_table(void)
{
    ShopTable table = dice_below(SHOP_TABLE_COUNT);
    return setup.has_table[table] ? table : SHOP_USERS;
}

static ShopRow draw_row(ShopTable table, int id, int v)
{
    ShopRow row = {.exists = true, .id = id, .v = v};
    for (size_t i = 0; i < 2; i++)
        row.parts[i] = (int)dice_between(1, part_ranges[table][i]);
    return row;
}

/* False if the row that it drew is locked by the prepared transaction. */
static bool draw_change(const ShopState *state, RowChange *change)
{
    ShopTable table = draw_table();
    int id = (int)dice_between(1, ROWS_OF_TABLE);
    ShopRow before = state->rows[table][id - 1];
    before.id = id;
    *change = (RowChange){table, before, draw_row(table, id, before.v + 1)};
    if (before.exists && dice_percent(setup.has_cascades && table == SHOP_PRODUCTS ? 50 : 15))
        change->after.exists = false;
    else if (before.exists && dice_percent(60))
        memcpy(change->after.parts, before.parts, sizeof before.parts);
    const RowChange *held = &state->prepared;
    return state->xid == 0 || !((held->table == table && held->before.id == id) ||
                                (held->table == SHOP_USERS && cascades(change)) ||
                                (table == SHOP_USERS && cascades(held)));
}

static void add_change(ShopCommit *commit)
{
    RowChange change;
    while (!draw_change(&commit->state, &change))
        continue;
    apply_with_cascade(commit, &change);
    g_array_append_val(commit->changes, change);
}

void shop_change_rows(void)
{
    if (!shop_answers(VISIBILITY_SOURCE))
        return;
    ShopCommit *commit = commit_new(COMMIT_ROWS);
    for (int64_t rows = dice_span(1, 4); rows > 0; rows--)
        add_change(commit);
    log_commit(commit);
}

/* It inserts rows that nobody caches, with a few changes that matter in between. */
void shop_change_in_bulk(void)
{
    if (!shop_answers(VISIBILITY_SOURCE))
        return;
    ShopCommit *commit = commit_new(COMMIT_ROWS);
    ShopTable table = setup.bulk == BULK_KEYS ? SHOP_USERS : SHOP_PRODUCTS;
    int64_t rows = setup.bulk == BULK_KEYS ? dice_between(6000, 16000) : dice_between(4200, 5000);
    tell("the next commit also inserts %d rows into %s", (int)rows, shop_table_names[table]);
    for (; rows > 0; rows--) {
        int id = shop.next_bulk_id++;
        RowChange change = {.table = table, .after = {true, id, {id, 1}, 1}};
        g_array_append_val(commit->changes, change);
        if (rows % 2000 == 1)
            add_change(commit);
    }
    log_commit(commit);
}

void shop_set_rows(ShopTable table, bool exist)
{
    if (!shop_answers(VISIBILITY_SOURCE) || shop_last_logged()->state.xid != 0)
        return;
    ShopCommit *commit = commit_new(COMMIT_ROWS);
    for (int id = 1; id <= ROWS_OF_TABLE; id++) {
        RowChange change = {table, commit->state.rows[table][id - 1], draw_row(table, id, 0)};
        change.before.id = id;
        change.after.exists = exist;
        if (change.before.exists == exist)
            continue;
        apply_with_cascade(commit, &change);
        g_array_append_val(commit->changes, change);
    }
    log_commit(commit);
}

void shop_run_xa(void)
{
    if (!shop_answers(VISIBILITY_SOURCE))
        return;
    bool is_prepared = shop_last_logged()->state.xid != 0;
    ShopCommit *commit = commit_new(!is_prepared       ? COMMIT_XA_PREPARE
                                    : dice_percent(80) ? COMMIT_XA_COMMIT
                                                       : COMMIT_XA_ROLLBACK);
    ShopState *state = &commit->state;
    if (!is_prepared) {
        draw_change(state, &state->prepared);
        g_array_append_val(commit->changes, state->prepared);
    }
    commit->xid = is_prepared ? state->xid : commit->serial;
    state->xid = is_prepared ? 0 : commit->xid;
    if (commit->kind == COMMIT_XA_COMMIT) {
        apply_with_cascade(commit, &state->prepared);
        commit->looked_up = 0; /* it sweeps instead */
        census_count(SAW_XA_COMMIT);
    }
    log_commit(commit);
}

void shop_run_statement(CommitKind kind)
{
    shop_run_statement_on(kind, draw_table());
}

void shop_run_statement_on(CommitKind kind, ShopTable table)
{
    const ShopState *present = &shop_last_logged()->state;
    if (!shop_answers(VISIBILITY_SOURCE) ||
        (present->xid != 0 && (present->prepared.table == table || cascades(&present->prepared))))
        return;
    ShopCommit *commit = commit_new(kind);
    commit->table = table;
    commit->state.added_columns[table] += kind == COMMIT_ADD_COLUMN;
    for (size_t i = 0; kind != COMMIT_ADD_COLUMN && i < ROWS_OF_TABLE; i++) {
        RowChange change = {table, commit->state.rows[table][i], commit->state.rows[table][i]};
        change.after.exists = kind != COMMIT_TRUNCATE;
        change.after.v++;
        if (change.before.exists)
            apply_change(commit, &change);
    }
    commit->looked_up = 0; /* it sweeps instead */
    log_commit(commit);
    if (kind != COMMIT_STATEMENT)
        census_count(kind == COMMIT_TRUNCATE ? SAW_TRUNCATE : SAW_ALTER);
}

/* ---- Faults ---- */

void shop_take_down(size_t server, int64_t duration)
{
    tell("FAULT: MySQL %zu is down for %.3f", server, (double)duration / SECOND);
    shop.servers[place_of(server)].down_until = agenda_now() + duration;
    if (server == VISIBILITY_SOURCE) {
        shop.source_connections++;
        shop.watcher();
    }
}

void shop_delay(size_t server, int64_t lag, int64_t duration)
{
    tell("FAULT: MySQL %zu lags by %.3f for %.3f", server, (double)lag / SECOND,
         (double)duration / SECOND);
    shop.servers[place_of(server)].lag = lag;
    shop.servers[place_of(server)].lags_until = agenda_now() + duration;
}

static void show_all_by(size_t server, int64_t time)
{
    for (unsigned i = 0; i < shop.log->len; i++) {
        ShopCommit *commit = shop.log->pdata[i];
        commit->shows_at[server] = MIN(commit->shows_at[server], time);
    }
}

static void replace_source(void)
{
    shop.servers[VISIBILITY_SOURCE] = (ShopServer){0};
    show_all_by(VISIBILITY_SOURCE, agenda_now());
    shop.source_number++;
    shop.last_gtid_number = 0;
}

bool shop_fail_over(void)
{
    /* With semi-sync, the successor also has all that the source has shown. */
    unsigned last_kept = shop.log->len - MIN(shop.log->len, 4);
    for (size_t server = dice_percent(60) ? 0 : 1; server <= setup.all_replicas; server++)
        last_kept = MAX(last_kept, find_shown(server));
    if (dice_percent(30))
        last_kept = dice_between(last_kept, shop.log->len - 1);
    unsigned lost = shop.log->len - 1 - last_kept;
    tell("FAULT: MySQL fails over, and loses the %u commits after commit %u", lost,
         shop_log_at(last_kept)->serial);
    for (unsigned i = last_kept + 1; i < shop.log->len; i++)
        ((ShopCommit *)shop.log->pdata[i])->lost_in = shop.source_number + 1;
    g_ptr_array_set_size(shop.log, (int)last_kept + 1);
    replace_source();
    shop_take_down(VISIBILITY_SOURCE, dice_span(MILLISECOND, SECOND));
    return lost > 0;
}

void shop_switch_over(void)
{
    tell("FAULT: MySQL's name moves, and the old source stays up");
    replace_source();
    shop.source_connections++;
    census_count(SAW_SWITCHOVER);
}

bool shop_apply_unlogged(void)
{
    if (!shop_answers(VISIBILITY_SOURCE) ||
        shop_last_shown(VISIBILITY_SOURCE) != shop_last_logged())
        return false;
    tell("FAULT: the next commit is not in the binlog");
    ShopCommit *commit = commit_new(COMMIT_ROWS);
    commit->is_unlogged = true;
    add_change(commit);
    commit->looked_up = 0; /* it sweeps instead */
    log_commit(commit);
    census_count(SAW_UNLOGGED);
    return true;
}

void shop_heal(void)
{
    for (size_t server = 0; server <= setup.all_replicas; server++) {
        shop.servers[server].down_until = shop.servers[server].lags_until = 0;
        show_all_by(server, agenda_now() + dice_between(0, SECOND));
    }
}

void shop_begin(void)
{
    memset(&shop, 0, sizeof shop);
    shop.commits = agenda_adopt(g_ptr_array_new_with_free_func(commit_free),
                                (GDestroyNotify)g_ptr_array_unref);
    shop.log = agenda_adopt(g_ptr_array_new(), (GDestroyNotify)g_ptr_array_unref);
    shop.next_bulk_id = FIRST_BULK_ID;
    ShopCommit *first = commit_new(COMMIT_ROWS);
    for (ShopTable table = 0; table < SHOP_TABLE_COUNT; table++)
        for (int id = 1; id <= ROWS_OF_TABLE / 2; id++)
            first->state.rows[table][id - 1] = draw_row(table, id, 0);
    give_gtid(first);
    g_ptr_array_add(shop.log, first);
}
