#include "incidents.h"

#include "agenda.h"
#include "cachetail/binlog/visibility.h"
#include "cachetail/source/checkpoint.h"
#include "cachetail/target/stored.h"
#include "drive_commands.h"
#include "drive_source.h"
#include "drive_target.h"
#include "model_journal.h"
#include "model_mysql.h"
#include "model_readers.h"
#include "model_redis.h"
#include "story.h"

#define DRAWN_AMBUSHES 4
#define MOST_AMBUSHES (DRAWN_AMBUSHES + 3)
#define MOST_WAITS 3
#define LONGEST_OUTAGE (16 * SECOND)

typedef struct {
    void (*happen)(void);
    unsigned chance; /* in percent, that a history has this kind */
} IncidentKind;

typedef struct {
    Sight sight;
    const IncidentKind *kind;
    unsigned shots; /* that are left */
} Ambush;

static struct {
    int64_t lull_until; /* no rows change */
    bool has_backup;    /* that may be restored */
} common;

static struct {
    bool is_running;               /* not before the target is added, nor after it is removed */
    const IncidentKind *kinds[64]; /* of this history */
    unsigned kind_count;
    int64_t pause;
    Ambush ambushes[MOST_AMBUSHES];
    const WaitReport *waits[MOST_WAITS];
    bool has_evicted;
    bool has_replaced_server;
    bool has_rebalanced;
    bool has_restarted;
    bool has_edited; /* the file, which only the journal remembers */
    /* After the journal is lost, only the old watermarks, or the source's mark, show that this is
     * not the first start. */
    bool needs_watermarks;
} incidents_of[MOST_TARGETS];
#define incidents (incidents_of[agenda_target])

static void happen(void *kind)
{
    if (incidents.is_running)
        ((const IncidentKind *)kind)->happen();
}

static int64_t draw_outage(void)
{
    return dice_span(100 * MILLISECOND, LONGEST_OUTAGE);
}

/* ---- Redis ---- */

static CacheServer *draw_server(void)
{
    promise_note_redis_fault();
    return cache_server(dice_below(setup.cache_servers));
}

static void allow_recovery(void)
{
    promise_allow_rewinds();
    promise_allow_sweeps(PB__SWEEP__CAUSE__RECOVERY);
}

/* A server that hides its identity cannot be told from another on a new connection. */
static void note_reconnection(void)
{
    if (setup.hides_identity)
        allow_recovery();
}

static CacheServer *afflict(const char *how, size_t until_offset)
{
    CacheServer *server = draw_server();
    int64_t duration = draw_outage();
    tell("FAULT: Redis %u %s for %.3f", server->number, how, (double)duration / SECOND);
    G_STRUCT_MEMBER(int64_t, server, until_offset) = agenda_now() + duration;
    note_reconnection();
    return server;
}

static void cut_off_node(void)
{
    afflict("cannot be reached", offsetof(CacheServer, down_until))->connections++;
}

static void hang_node(void)
{
    afflict("hangs", offsetof(CacheServer, hung_until));
}

static void slow_node(void)
{
    afflict("is slow", offsetof(CacheServer, slow_until));
}

static void occupy_node(void)
{
    afflict("is busy", offsetof(CacheServer, busy_until));
}

static void drop_trackers(void)
{
    afflict("drops its trackers", offsetof(CacheServer, full_until));
}

static void drop_connections(void)
{
    CacheServer *server = draw_server();
    tell("FAULT: Redis %u drops its connections", server->number);
    server->connections++;
    note_reconnection();
}

static void allow_keys(void *data)
{
    CacheServer *server = data;
    tell("Redis %u denies no key any more", server->number);
    server->denied = 0;
    server->denies_ballast = server->denies_sets = false;
}

static void deny_keys(void)
{
    CacheServer *server = draw_server();
    server->denied = 0;
    for (unsigned i = 0; i < keyspace_count_mapped(); i++) {
        const CacheName *name = keyspace_at(i);
        bool denies = name->first_field == name ? dice_percent(40)
                                                : name_set_has(server->denied, name->first_field);
        server->denied |= (NameSet)denies << i;
    }
    server->denies_ballast = true;
    server->denies_sets = dice_percent(30);
    tell("FAULT: Redis %u denies some keys (%#x)", server->number, server->denied);
    agenda_after(draw_outage(), allow_keys, server);
}

/* A rollback costs a sweep only if it leaves no watermark, or one whose term has been forgotten. */
static void weigh_rollbacks(void)
{
    if (incidents.has_replaced_server &&
        (incidents.has_evicted || incidents.has_rebalanced || !cache_has_all_watermarks()))
        allow_recovery();
}

/* Until that is stored, a crash makes it take its own mark of the source for an earlier run's. */
static bool has_stored_its_nodes(void)
{
    g_autofree char *name = progress_name(0);
    g_autoptr(Pb__Progress) progress = progress_unpack(broker_get(name), broker_id());
    bool has = progress != NULL && progress->n_nodes > 0;
    for (size_t i = 0; has && i < progress->n_nodes; i++)
        has = !progress->nodes[i]->is_new;
    return has;
}

static void evict_watermarks(void)
{
    if (incidents.needs_watermarks && !cache_has_source_mark())
        return;
    CacheServer *server = draw_server();
    cache_evict(server, dice_percent(20));
    incidents.has_evicted = true;
    if (!has_stored_its_nodes() || setup.hidden_shards > 0)
        allow_recovery();
    weigh_rollbacks();
}

static void note_rollback(void)
{
    incidents.has_replaced_server = true;
    promise_allow_rewinds();
    weigh_rollbacks();
}

static void roll_back_node(void)
{
    CacheServer *server = draw_server();
    if (incidents.needs_watermarks || !cache_roll_back(server, dice_percent(50)))
        return;
    if (dice_percent(40))
        server->down_until = agenda_now() + dice_span(10 * MILLISECOND, 4 * SECOND);
    note_rollback();
}

static void move_name(void)
{
    if (!incidents.needs_watermarks && cache_move_name(draw_server()))
        note_rollback();
}

static void load_silently(void)
{
    CacheServer *server = draw_server();
    if (cache_answers(server))
        cache_load_silently(server);
}

static void change_replid(void)
{
    CacheServer *server = draw_server();
    if (!incidents.needs_watermarks && cache_change_replid(server, dice_percent(50)))
        note_rollback();
}

static void hold_cache_replica(void)
{
    CacheServer *server = draw_server();
    cache_hold_replica(server, draw_outage());
}

static int64_t settled_of(const char *watermark)
{
    const char *space = strchr(watermark, ' ');
    return space != NULL && g_str_has_prefix(watermark, broker_id())
               ? g_ascii_strtoll(space + 1, NULL, 10)
               : -1;
}

/* Old data is noticed only if it brings an older watermark than the one that cachetail knows of,
 * which after a crash is the one in the stored progress. */
static bool is_older_watermark(unsigned partition, const char *loaded, const char *present)
{
    g_autofree char *name = progress_name(partition);
    g_autoptr(Pb__Progress) progress = progress_unpack(broker_get(name), broker_id());
    if (progress == NULL || progress->n_nodes == 0)
        return false;
    if (loaded == NULL)
        return progress->nodes[0]->copy[0] != '\0';
    if (settled_of(loaded) < 0)
        return false;
    int64_t known = settled_of(present);
    for (size_t i = 0; i < progress->n_nodes; i++)
        known = MIN(known, settled_of(progress->nodes[i]->watermark));
    return settled_of(loaded) < known;
}

static void load_old_data(void)
{
    if (cache_load_old_data(draw_server(), is_older_watermark))
        note_rollback();
}

static void disturb_shard(void)
{
    if (setup.hidden_shards == 0 || incidents.needs_watermarks)
        return;
    if (dice_percent(20)) {
        cache_evict_one(cache_server(0));
        incidents.has_evicted = true;
        weigh_rollbacks();
    } else if (cache_roll_back_shard(cache_server(0), dice_percent(70), is_older_watermark)) {
        note_rollback();
    }
}

/* A label that begins has no history, so a slot that moves may cost a rewind or a sweep. */
static void migrate(bool (*open_migration)(void))
{
    if (incidents.needs_watermarks || !open_migration())
        return;
    promise_note_redis_fault();
    allow_recovery();
}

static void migrate_slot(void)
{
    migrate(cache_migrate_slot);
}

static void migrate_set(void)
{
    migrate(cache_migrate_set);
}

static void blind_appliers(void)
{
    promise_note_redis_fault();
    appliers_blind(dice_span(SECOND, 6 * SECOND));
}

/* ---- MySQL ---- */

static void allow_all_sweeps_everywhere(void)
{
    FOR_EACH_TARGET
        promise_allow_all_sweeps();
}

static void take_down_database(void)
{
    size_t server = dice_below(1 + setup.replicas);
    shop_take_down(server, draw_outage());
}

static void delay_source(void)
{
    int64_t lag = dice_span(200 * MILLISECOND, 6 * SECOND);
    shop_delay(VISIBILITY_SOURCE, lag, dice_span(200 * MILLISECOND, 2 * SECOND));
}

static void delay_replica(void)
{
    if (setup.replicas == 0)
        return;
    size_t replica = dice_between(1, setup.replicas);
    int64_t lag =
        dice_span(setup.config->mysql.replica_timeout / 2, 4 * setup.config->mysql.replica_timeout);
    shop_delay(replica, lag, draw_outage());
}

static void let_replicas_catch_up(void)
{
    tell("the writes stop for a while, and the replicas catch up");
    common.lull_until = agenda_now() + 5 * SECOND;
    shop_heal();
}

static bool source_has(const Position *position)
{
    return gtid_set_contains(shop_last_logged()->executed, position->gtids);
}

static void fail_over_database(void)
{
    if (!shop_fail_over())
        return;
    allow_all_sweeps_everywhere();
    common.has_backup = false; /* it would not know that lost commits had ever been read */
    g_autoptr(Checkpoint) checkpoint = checkpoint_unpack(broker_get(CHECKPOINT_NAME));
    if (checkpoint != NULL && !source_has(checkpoint->position))
        promise_expect_undoing();
}

static void switch_over_database(void)
{
    tailer_leave_behind(dice_span(100 * MILLISECOND, 6 * SECOND));
    shop_switch_over();
}

static void apply_unlogged(void)
{
    if (shop_apply_unlogged())
        allow_all_sweeps_everywhere();
}

static void slow_dump(void)
{
    tailer_slow_dump(dice_span(500 * MILLISECOND, 8 * SECOND));
}

static void spoil_lookups(void)
{
    promise_allow_sweeps(PB__SWEEP__CAUSE__LOOKUP_FAILED);
    tailer_spoil_lookups(draw_outage());
}

/* ---- The journal ---- */

static void take_down_journal(void)
{
    int64_t duration = dice_span(100 * MILLISECOND, 8 * SECOND);
    bool is_whole = dice_percent(50);
    for (unsigned i = 0; i <= setup.partitions; i++)
        if (is_whole || dice_percent(50))
            broker_take_down(i < setup.partitions ? i : BROKER_TABLES, duration);
}

static void spoil_journal(void)
{
    broker_make_flaky(draw_outage());
}

static void slow_journal(void)
{
    broker_make_slow(dice_span(500 * MILLISECOND, 4 * SECOND));
}

static void drop_records(void)
{
    FOR_EACH_TARGET
        allow_recovery();
    broker_drop_records(dice_below(setup.partitions));
}

static int64_t draw_downtime(void)
{
    return dice_span(10 * MILLISECOND, 4 * SECOND);
}

static void lose_checkpoint(void)
{
    tailer_restart(false, draw_downtime());
    tell("FAULT: the checkpoint is lost");
    allow_all_sweeps_everywhere();
    broker_put(CHECKPOINT_NAME, NULL);
}

/* The tail has the first target's file. */
static void crash_target(void)
{
    if (agenda_target == 0)
        tailer_restart(false, draw_downtime());
    for (unsigned i = 0; incidents.is_running && i < setup.appliers; i++)
        applier_restart(i, false, draw_downtime());
    promise_allow_all_sweeps();
    promise_allow_rewinds();
}

static bool can_lose_progress(void)
{
    return !incidents.is_running || ((cache_has_all_watermarks() || cache_has_source_mark()) &&
                                     !incidents.needs_watermarks && !incidents.has_edited);
}

static void lose_progress(void)
{
    crash_target();
    incidents.needs_watermarks = incidents.is_running;
    common.has_backup = false;
}

static void perhaps_evict_watermarks(void)
{
    if (incidents.is_running && dice_percent(50))
        evict_watermarks();
}

static void lose_journal(void)
{
    bool can = true;
    FOR_EACH_TARGET
        can &= can_lose_progress();
    if (!can)
        return;
    FOR_EACH_TARGET
        lose_progress();
    broker_lose_all();
    FOR_EACH_TARGET
        perhaps_evict_watermarks();
}

static void renew_target(void)
{
    if (setup.config->target == NULL || broker_get(CHECKPOINT_NAME) == NULL || !can_lose_progress())
        return;
    lose_progress();
    tell("FAULT: the target is removed, and added again");
    broker_add_target();
    census_count(SAW_NEW_TARGET);
    perhaps_evict_watermarks();
}

static bool any_needs_watermarks(void)
{
    return incidents_of[0].needs_watermarks || incidents_of[1].needs_watermarks;
}

/* A node may go back to a watermark that is ahead of the restored journal. */
static void roll_back_later(G_GNUC_UNUSED void *data)
{
    if (incidents.is_running)
        roll_back_node();
}

/* Takes a backup, or restores the one that there is. Only that of a journal which has begun helps.
 */
static void use_backup(void)
{
    if (common.has_backup) {
        FOR_EACH_TARGET {
            crash_target();
            agenda_after(dice_between(2 * SECOND, 8 * SECOND), roll_back_later, NULL);
        }
        broker_restore();
        common.has_backup = false;
    } else if (broker_get(CHECKPOINT_NAME) != NULL && !any_needs_watermarks()) {
        broker_back_up();
        common.has_backup = true;
    }
}

/* ---- Processes ---- */

/* A run begins its pending sweeps again, and its watermarks say so before its progress does. */
static void note_restart(bool is_orderly)
{
    if (incidents.has_restarted && !is_orderly &&
        (census_has_seen(SAW_SWEEP) || setup.has_table[SHOP_PRODUCTS]))
        promise_allow_rewinds();
    incidents.has_restarted = true;
    note_reconnection();
}

void incidents_note_restart(void)
{
    note_restart(false);
}

static void restart_applier(void)
{
    bool is_orderly = dice_percent(20);
    int64_t downtime = draw_downtime();
    note_restart(is_orderly);
    applier_restart(dice_below(setup.appliers), is_orderly, downtime);
    if (setup.is_one_process)
        tailer_restart(is_orderly, downtime);
}

static void restart_tail(void)
{
    bool is_orderly = dice_percent(20);
    if (setup.is_one_process)
        restart_applier();
    else
        tailer_restart(is_orderly, draw_downtime());
}

/* The last owner may put its own, older, watermark over the new owner's. */
static void rebalance(void)
{
    if (setup.appliers < 2)
        return;
    promise_allow_rewinds();
    note_reconnection();
    allow_recovery(); /* the other owner's watermark may look like one from before a restore */
    appliers_rebalance();
    incidents.has_rebalanced = true;
    weigh_rollbacks();
}

/* ---- The application and the operator ---- */

static void run_xa(void)
{
    if (setup.has_table[SHOP_RIGHTS])
        promise_allow_sweeps(PB__SWEEP__CAUSE__PARTIAL_KEY);
    shop_run_xa();
}

static void truncate_table(void)
{
    promise_allow_sweeps(PB__SWEEP__CAUSE__TRUNCATE);
    shop_run_statement(COMMIT_TRUNCATE);
}

static void add_column(void)
{
    /* A tail that is behind reads a definition which its rows do not fit yet. */
    promise_allow_sweeps(PB__SWEEP__CAUSE__SCHEMA_CHANGE);
    promise_allow_sweeps(PB__SWEEP__CAUSE__UNREADABLE);
    shop_run_statement(COMMIT_ADD_COLUMN);
}

static void write_by_statement(void)
{
    promise_allow_sweeps(PB__SWEEP__CAUSE__STATEMENT);
    shop_run_statement(COMMIT_STATEMENT);
}

static void restore_mapping(G_GNUC_UNUSED void *data)
{
    tailer_drop_cart(false);
}

static void drop_mapping(void)
{
    if (setup.without_cart == NULL || any_needs_watermarks())
        return;
    FOR_EACH_TARGET
        incidents.has_edited = true;
    promise_allow_sweeps(PB__SWEEP__CAUSE__MAPPING_CHANGE);
    tailer_drop_cart(true);
    agenda_after(draw_outage(), restore_mapping, NULL);
}

static void change_ring(void)
{
    if (setup.other_ring == NULL || incidents.needs_watermarks)
        return;
    incidents.has_edited = true;
    crash_target();
    promise_note_redis_fault();
    cache_change_ring();
}

static void resume_sweeps(G_GNUC_UNUSED void *data)
{
    if (!command_pause_sweeps(false))
        agenda_after(SECOND, resume_sweeps, NULL);
}

static void pause_sweeps(void)
{
    command_pause_sweeps(true);
    agenda_after(draw_outage(), resume_sweeps, NULL);
}

static void start_wait(void)
{
    const WaitReport **place = &incidents.waits[dice_below(MOST_WAITS)];
    if (*place != NULL && (*place)->outcome == WAIT_RUNNING)
        return;
    int64_t timeout = dice_span(2 * SECOND, 16 * SECOND);
    *place = command_wait(timeout, dice_percent(15));
}

static void wait_later(G_GNUC_UNUSED void *data)
{
    if (incidents.is_running)
        start_wait();
}

/* No other change hides what the cascade leaves stale. */
static void delete_products(G_GNUC_UNUSED void *data)
{
    if (!incidents.is_running)
        return;
    shop_set_rows(SHOP_PRODUCTS, false);
    common.lull_until = MAX(common.lull_until, agenda_now() + 3 * SECOND);
    agenda_after(50 * MILLISECOND, wait_later, NULL);
}

static void end_long_xa(G_GNUC_UNUSED void *data)
{
    if (!incidents.is_running)
        return;
    if (shop_last_logged()->state.xid != 0)
        run_xa();
    common.lull_until = MAX(common.lull_until, agenda_now() + SECOND);
    agenda_after(dice_between(100 * MILLISECOND, SECOND), delete_products, NULL);
}

/* It stays prepared while snapshots come and go, and then its rows may be a cascade's. */
static void begin_long_xa(void)
{
    if (!setup.has_cascades || shop_last_logged()->state.xid != 0)
        return;
    shop_set_rows(SHOP_PRODUCTS, true);
    shop_set_rows(SHOP_USERS, false);
    run_xa();
    agenda_after(5 * SECOND, end_long_xa, NULL);
}

static void put_users_back(G_GNUC_UNUSED void *data)
{
    if (!incidents.is_running)
        return;
    tailer_restart(false, 5 * SECOND);
    shop_set_rows(SHOP_USERS, true);
    resume_sweeps(NULL);
}

/* A cascade's rows return while the tail is away, and before a sweep has asked about them. */
static void outrun_row_check(void)
{
    if (!setup.has_cascades || setup.is_one_process)
        return;
    pause_sweeps();
    tailer_restart(false, 100 * MILLISECOND);
    delete_products(NULL);
    agenda_after(SECOND, put_users_back, NULL);
}

static void happen_after(int64_t delay, void (*incident)(void))
{
    IncidentKind *kind = agenda_new(IncidentKind);
    kind->happen = incident;
    agenda_after(delay, happen, kind);
}

static void truncate_products(void)
{
    readers_load_views();
    promise_allow_sweeps(PB__SWEEP__CAUSE__TRUNCATE);
    shop_run_statement_on(COMMIT_TRUNCATE, SHOP_PRODUCTS);
}

static void empty_products(void)
{
    if (dice_percent(30)) {
        truncate_products();
        return;
    }
    readers_load_views();
    shop_set_rows(SHOP_PRODUCTS, false);
}

/* The sets are read on a server that their name has left, where they name nothing. */
static void leave_sets_behind(void)
{
    if (incidents.needs_watermarks)
        return;
    cache_expire_views();
    cache_hand_name_over(draw_server());
    note_rollback();
    readers_load_views();
    shop_set_rows(SHOP_PRODUCTS, false);
}

static void slow_node_briefly(void)
{
    draw_server()->slow_until = agenda_now() + 2 * SECOND;
}

/* One node's scan ends late and deletes on the others, one of which then goes back in time. */
static void stagger_set_sweep(void)
{
    truncate_products();
    happen_after(setup.config->last_delay, slow_node_briefly);
    happen_after(setup.config->last_delay + 3 * SECOND, roll_back_node);
    happen_after(setup.config->last_delay + 3 * SECOND, roll_back_node);
}

/* A set's members are deleted far from where it is read, so chance would seldom bring a fault to
 * the right node at the right time, with no later change to hide it. */
static void disturb_sets(void)
{
    static void (*const faults[])(void) = {roll_back_node, roll_back_node, move_name,
                                           migrate_slot,   cut_off_node,   hang_node};
    if (!setup.has_sets || agenda_now() < common.lull_until)
        return;
    shop_set_rows(SHOP_PRODUCTS, false);
    shop_set_rows(SHOP_PRODUCTS, true);
    int64_t length = setup.config->last_delay + 2 * SECOND;
    if (redis_goes_by_name(&setup.config->redis) && dice_percent(50)) {
        bool staggers = setup.cache_servers > 1 && dice_percent(70);
        int64_t start = staggers ? setup.config->settle : length - SECOND;
        happen_after(start, staggers ? stagger_set_sweep : leave_sets_behind);
        common.lull_until = agenda_now() + start + length + 4 * SECOND;
        agenda_after(start + length + (staggers ? 3 : -3) * SECOND / 2, wait_later, NULL);
        return;
    }
    int64_t start = dice_span(10 * MILLISECOND, 2 * SECOND);
    happen_after(start, empty_products);
    common.lull_until = agenda_now() + start + length + 2 * SECOND;
    for (int i = 0; i < 3; i++) {
        int64_t at = i == 0 ? dice_between(0, start) : start + dice_between(0, length);
        happen_after(at, faults[dice_below(G_N_ELEMENTS(faults))]);
    }
    agenda_after(start + MILLISECOND, wait_later, NULL);
    agenda_after(start + length, wait_later, NULL);
}

/* A backlog that is read slowly, so that its passes merge. No later change hides what a fault among
 * them leaves stale. */
static void make_backlog(void)
{
    static void (*const faults[])(void) = {roll_back_node, roll_back_node, deny_keys, cut_off_node};
    if (agenda_now() < common.lull_until)
        return;
    note_restart(false);
    for (unsigned i = 0; i < setup.appliers; i++)
        applier_restart(i, false, SECOND);
    if (setup.is_one_process)
        tailer_restart(false, 0);
    for (int64_t at = 100 * MILLISECOND; at < SECOND; at += 100 * MILLISECOND)
        happen_after(at, shop_change_rows);
    int64_t length = setup.config->last_delay + 3 * SECOND;
    appliers_slow_down(length);
    common.lull_until = agenda_now() + length + 5 * SECOND;
    happen_after(dice_between(SECOND, length), faults[dice_below(G_N_ELEMENTS(faults))]);
    agenda_after(length, wait_later, NULL);
}

/* The target begins after a commit that a replica lacks for longer than its sweeps take. */
static void renew_behind_replica(void)
{
    if (setup.config->target == NULL || setup.replicas == 0 || agenda_now() < common.lull_until)
        return;
    int64_t lag = setup.config->last_delay + 6 * SECOND;
    shop_delay(1, lag, MILLISECOND);
    shop_change_rows();
    common.lull_until = agenda_now() + lag + 2 * SECOND;
    happen_after(SECOND / 2, renew_target);
    agenda_after(lag, wait_later, NULL);
}

/* ---- When they happen ---- */

static const IncidentKind harmless_kinds[] = {
    {start_wait, 85},
    {pause_sweeps, 15},
    {command_start_sweep, 5},
    {command_replay_letters, 25},
};

static const IncidentKind fault_kinds[] = {
    {cut_off_node, 25},     {hang_node, 15},        {slow_node, 10},
    {occupy_node, 8},       {drop_connections, 10}, {deny_keys, 25},
    {evict_watermarks, 15}, {roll_back_node, 60},   {load_old_data, 25},
    {migrate_slot, 60},     {blind_appliers, 10},   {take_down_database, 12},
    {delay_replica, 50},    {renew_target, 25},     {restart_applier, 40},
    {rebalance, 50},        {move_name, 25},        {hold_cache_replica, 60},
    {change_ring, 30},      {load_silently, 30},    {change_replid, 15},
    {drop_trackers, 50},    {disturb_sets, 60},     {renew_behind_replica, 25},
    {make_backlog, 30},
};

/* These two befall MySQL, the tail or the journal, and are drawn only for the first target. */
static const IncidentKind common_harmless_kinds[] = {
    {run_xa, 25},        {truncate_table, 25}, {add_column, 10}, {write_by_statement, 5},
    {begin_long_xa, 30},
};

static const IncidentKind common_fault_kinds[] = {
    {delay_source, 25},         {fail_over_database, 20}, {slow_dump, 8},
    {spoil_lookups, 10},        {take_down_journal, 15},  {spoil_journal, 20},
    {slow_journal, 12},         {drop_records, 8},        {lose_checkpoint, 2},
    {lose_journal, 6},          {restart_tail, 15},       {use_backup, 15},
    {switch_over_database, 20}, {apply_unlogged, 6},      {drop_mapping, 30},
    {outrun_row_check, 20},
};

static const IncidentKind shard_kind = {disturb_shard, 80};
static const IncidentKind set_kind = {disturb_sets, 100};

static void draw_kinds(const IncidentKind *kinds, size_t count)
{
    for (const IncidentKind *kind = kinds; kind < kinds + count; kind++)
        if (dice_percent(kind->chance))
            incidents.kinds[incidents.kind_count++] = kind;
}

static const IncidentKind *draw_kind(void)
{
    return incidents.kinds[dice_below(incidents.kind_count)];
}

static void happen_by_chance(G_GNUC_UNUSED void *data)
{
    if (!incidents.is_running)
        return;
    happen((void *)draw_kind());
    agenda_after(dice_between(0, incidents.pause), happen_by_chance, NULL);
}

static void commit_by_chance(G_GNUC_UNUSED void *data)
{
    if (!incidents.is_running)
        return;
    if (agenda_now() >= common.lull_until)
        shop_change_rows();
    int64_t gap = dice_percent(30) ? 20 * MILLISECOND : setup.commit_gap;
    agenda_after(dice_between(0, gap), commit_by_chance, NULL);
}

/* A cap is reached only if the keys or sweeps cannot go their way. */
static void change_in_bulk(G_GNUC_UNUSED void *data)
{
    if (setup.bulk == BULK_SWEEPS)
        pause_sweeps();
    else if (dice_percent(50))
        deny_keys();
    else
        cut_off_node();
    shop_change_in_bulk();
}

void incidents_observe(Sight sight)
{
    if (!incidents.is_running)
        return;
    for (Ambush *ambush = incidents.ambushes; ambush < incidents.ambushes + MOST_AMBUSHES;
         ambush++) {
        if (ambush->shots == 0 || ambush->sight != sight || dice_percent(50))
            continue;
        ambush->shots--;
        agenda_after(dice_span(50, 400 * MILLISECOND), happen, (void *)ambush->kind);
    }
}

static void draw_ambushes(void)
{
    static const Sight sights[] = {
        SAW_COMMIT,         SAW_LOOKUP,    SAW_SETTLE_DELETE, SAW_LATE_DELETE, SAW_LATE_DELETE,
        SAW_REREAD_DELETE,  SAW_WATERMARK, SAW_REWIND,        SAW_REWIND,      SAW_RECOVERY,
        SAW_RECOVERY_SWEEP, SAW_SWEPT_KEY, SAW_REFUSAL,       SAW_KEY_LETTER,  SAW_LETTER_CLEARED,
        SAW_AUTO_REPLAY,    SAW_REPAYMENT, SAW_ROLLBACK,      SAW_ROLLBACK,    SAW_SLOT_MOVED,
        SAW_HISTORY_LOST,   SAW_GAP,       SAW_DOUBLE_OWNER,
    };
    for (Ambush *ambush = incidents.ambushes; ambush < incidents.ambushes + DRAWN_AMBUSHES;
         ambush++) {
        ambush->sight = sights[dice_below(G_N_ELEMENTS(sights))];
        ambush->kind = draw_kind();
        ambush->shots = dice_between(1, 3);
    }
    static const IncidentKind migration = {.happen = migrate_set};
    incidents.ambushes[DRAWN_AMBUSHES + 2] = (Ambush){SAW_SET_PAGE, &migration, dice_below(40)};
    /* A repayment that is lost shows only if no later change deletes its keys, so chance alone
     * would hardly ever come upon one. */
    static const IncidentKind catch_up = {.happen = let_replicas_catch_up};
    static const IncidentKind rollback = {.happen = roll_back_node};
    if (setup.replicas == 0 || dice_percent(70))
        return;
    incidents.ambushes[DRAWN_AMBUSHES] = (Ambush){SAW_REPLICA_LEFT_OUT, &catch_up, 1};
    incidents.ambushes[DRAWN_AMBUSHES + 1] = (Ambush){SAW_REPAYMENT, &rollback, 2};
}

void incidents_begin(void)
{
    memset(&incidents, 0, sizeof incidents);
    incidents.is_running = true;
    while (incidents.kind_count == 0)
        draw_kinds(harmless_kinds, G_N_ELEMENTS(harmless_kinds));
    /* A second target that has no faults of its own shows what the first one's do to it. */
    bool has_faults = dice_percent(agenda_target == 0 ? 95 : 60);
    if (has_faults)
        draw_kinds(fault_kinds, G_N_ELEMENTS(fault_kinds));
    for (int i = 0; setup.hidden_shards > 0 && i < 5; i++)
        draw_kinds(&shard_kind, 1);
    if (agenda_target == 0) {
        common.lull_until = 0;
        draw_kinds(common_harmless_kinds, G_N_ELEMENTS(common_harmless_kinds));
        draw_kinds(common_fault_kinds, has_faults ? G_N_ELEMENTS(common_fault_kinds) : 0);
        agenda_after(dice_between(0, setup.commit_gap), commit_by_chance, NULL);
        if (setup.bulk != BULK_NONE)
            agenda_after(dice_between(0, setup.length / 4), change_in_bulk, NULL);
    }
    /* Other faults have sets read again, which hides what these leave stale. */
    if (setup.has_sets && redis_goes_by_name(&setup.config->redis) && dice_percent(30)) {
        incidents.kind_count = 0;
        draw_kinds(&set_kind, 1);
    }
    common.has_backup = false; /* it would not know of this target */
    draw_ambushes();
    incidents.pause = dice_span(400 * MILLISECOND, 4 * SECOND);
    agenda_after(dice_between(0, incidents.pause), happen_by_chance, NULL);
}

void incidents_end(void)
{
    tell("THE FAULTS STOP");
    memset(&incidents, 0, sizeof incidents);
    setup.set_latency = MIN(setup.set_latency, 30 * MILLISECOND);
    cache_heal();
    appliers_blind(0);
    resume_sweeps(NULL);
    if (agenda_target > 0)
        return;
    shop_heal();
    broker_heal();
    tailer_drop_cart(false);
    tailer_slow_dump(0);
    tailer_spoil_lookups(0);
}
