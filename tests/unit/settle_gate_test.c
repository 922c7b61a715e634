#include "../../src/target/core/settle_gate.h"
#include "cachetail/base/clock.h"

#define SETTLE SECOND
#define TIMEOUT (10 * SECOND)
#define REPLICA 0

/* Record n is the transaction that ends at offset n + 1 of one binlog. */
typedef struct {
    SettleGate *gate;
    bool left_out;
    uint64_t shown[2]; /* by the source and the replica */
    int64_t now;
} World;

static int64_t shown_since(void *data, size_t server, const Position *position,
                           G_GNUC_UNUSED int64_t logged_at, G_GNUC_UNUSED int64_t read_at)
{
    const World *world = data;
    return position->offset <= world->shown[server] ? world->now : NEVER;
}

static void set_up(World *world, const void *replicas)
{
    world->gate = settle_gate_new(&(SettleGateSetup){SETTLE, TIMEOUT, GPOINTER_TO_SIZE(replicas),
                                                     &world->left_out, shown_since, world},
                                  0);
}

static void tear_down(World *world, G_GNUC_UNUSED const void *data)
{
    settle_gate_free(world->gate);
}

static Position *at(int64_t end)
{
    return position_new(FLAVOR_MYSQL, "source", "binlog.000001", end);
}

static void add(World *world, int64_t end, Position *position, int64_t now)
{
    settle_gate_add(world->gate, end, position, now, now);
}

static int64_t advance(World *world, int64_t now)
{
    return settle_gate_advance(world->gate, world->now = now);
}

static int64_t open_at(World *world, int64_t now)
{
    advance(world, now);
    return settle_gate_open(world->gate);
}

static void survey(World *world, int64_t most)
{
    ReplicaLag lag = settle_gate_lag(world->gate, REPLICA);
    for (int64_t end = lag.unread + 1; lag.wants_unread && end <= lag.to && most-- > 0; end++)
        settle_gate_add_reread(world->gate, REPLICA, end, at(end));
}

static void delay_starts_when_visible(World *world, G_GNUC_UNUSED const void *data)
{
    add(world, 1, at(1), 0);
    g_assert_cmpint(advance(world, DAY), ==, NEVER);
    world->shown[0] = 1;
    g_assert_cmpint(advance(world, 2 * DAY), ==, 2 * DAY + SETTLE);
    g_assert_cmpint(open_at(world, 2 * DAY + SETTLE - 1), ==, 0);
    g_assert_cmpint(open_at(world, 2 * DAY + SETTLE), ==, 1);
}

static void barrier_has_no_delay_of_its_own(World *world, G_GNUC_UNUSED const void *data)
{
    settle_gate_add_barrier(world->gate, 1, 0);
    g_assert_cmpint(open_at(world, 0), ==, 1);
    add(world, 2, NULL, 0);
    g_assert_cmpint(open_at(world, 0), ==, 1);
    settle_gate_add_barrier(world->gate, 3, SETTLE - 1);
    g_assert_cmpint(open_at(world, SETTLE - 1), ==, 1);
    g_assert_cmpint(open_at(world, SETTLE), ==, 3);
}

static void record_without_position_keeps_its_place(World *world, G_GNUC_UNUSED const void *data)
{
    add(world, 1, at(1), 0);
    add(world, 2, NULL, SECOND);
    g_assert_cmpint(open_at(world, SECOND), ==, 0);
    g_assert_cmpint(open_at(world, HOUR), ==, 0);
    world->shown[0] = 1;
    g_assert_cmpint(open_at(world, HOUR), ==, 0);
    g_assert_cmpint(open_at(world, HOUR + SETTLE), ==, 2);
}

static void replica_is_not_blamed_for_the_source(World *world, G_GNUC_UNUSED const void *data)
{
    add(world, 1, at(1), 0);
    g_assert_cmpint(open_at(world, 0), ==, 0);
    world->shown[0] = 1;
    g_assert_cmpint(advance(world, HOUR), ==, HOUR + TIMEOUT);
    g_assert_false(world->left_out);
}

static void stopped_replica_is_left_out_and_repaid(World *world, G_GNUC_UNUSED const void *data)
{
    world->shown[0] = 3;
    add(world, 1, at(1), 0);
    g_assert_cmpint(advance(world, 0), ==, TIMEOUT);
    g_assert_cmpint(open_at(world, TIMEOUT), ==, 0);
    g_assert_cmpint(open_at(world, TIMEOUT + SETTLE), ==, 1);

    add(world, 2, at(2), HOUR);
    g_assert_cmpint(open_at(world, HOUR), ==, 1);
    g_assert_cmpint(open_at(world, HOUR + SETTLE), ==, 2);
    survey(world, 10);
    advance(world, DAY);
    ReplicaLag lag = settle_gate_lag(world->gate, REPLICA);
    g_assert_true(world->left_out && lag.from == 0 && lag.to == 2 && lag.ripe == 0);

    world->shown[1] = 2;
    g_assert_cmpint(advance(world, DAY), ==, DAY + SETTLE);
    advance(world, DAY + SETTLE);
    g_assert_cmpint(settle_gate_lag(world->gate, REPLICA).ripe, ==, 2);
    settle_gate_caught_up(world->gate, REPLICA, 2);

    /* It counts again once it has shown something promptly. */
    world->shown[1] = 3;
    add(world, 3, at(3), 2 * DAY);
    advance(world, 2 * DAY);
    lag = settle_gate_lag(world->gate, REPLICA);
    g_assert_true(!world->left_out && lag.from == lag.to);
}

static void lost_history_releases_gates_and_debts(World *world, G_GNUC_UNUSED const void *data)
{
    world->shown[0] = 2;
    add(world, 2, at(2), 0);
    add(world, 3, at(3), SECOND);
    advance(world, TIMEOUT);
    survey(world, 1);
    g_assert_cmpint(open_at(world, HOUR), ==, 2);

    /* Record 3 says that history was lost. The source has its position, and the replica not yet. */
    settle_gate_forget_history(world->gate, 3, HOUR);
    add(world, 4, at(2), HOUR);
    advance(world, HOUR);
    survey(world, 1);
    settle_gate_add_reread(world->gate, REPLICA, 4, at(2));
    g_assert_cmpint(open_at(world, HOUR + SETTLE), ==, 4);
    g_assert_cmpint(settle_gate_lag(world->gate, REPLICA).ripe, ==, 0);

    world->shown[1] = 2;
    advance(world, DAY);
    advance(world, DAY + SETTLE);
    g_assert_cmpint(settle_gate_lag(world->gate, REPLICA).ripe, ==, 4);
}

/* Whatever the replica does, each record's last settle pass comes a whole delay after both servers
 * showed it, and a replica that stays behind holds the others back only once. */
static void every_record_is_settled_late_enough(World *world, const void *seed)
{
    enum {
        RECORDS = 3000,
        STEP = 50 * MILLISECOND
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(GPOINTER_TO_UINT(seed));
    int64_t lag = (int64_t[]){0, 3 * SECOND, TIMEOUT, 4 * TIMEOUT}[GPOINTER_TO_UINT(seed) % 4];
    static int64_t read_at[RECORDS], shown_at[RECORDS], settled_at[RECORDS];
    int64_t read = 0, settled = 0;
    for (int64_t now = 0;; now += STEP) {
        for (int i = g_rand_int_range(random, 0, 3); i > 0 && read < RECORDS; i--, read++) {
            read_at[read] = now;
            add(world, read + 1, at(read + 1), now);
        }
        world->shown[0] = g_rand_boolean(random) ? (uint64_t)read : world->shown[0];
        while (world->shown[1] < world->shown[0] && now >= read_at[world->shown[1]] + lag &&
               g_rand_int_range(random, 0, 4) != 0)
            shown_at[world->shown[1]++] = now;
        survey(world, 20);
        for (int64_t open = open_at(world, now); settled < open; settled++) {
            settled_at[settled] = now;
            if (lag > 2 * TIMEOUT && read_at[settled] > 2 * TIMEOUT)
                g_assert_cmpint(now - read_at[settled], <, 2 * SETTLE);
        }
        ReplicaLag behind = settle_gate_lag(world->gate, REPLICA);
        for (int64_t offset = behind.from; offset < behind.ripe; offset++)
            settled_at[offset] = now;
        if (behind.from < behind.ripe)
            settle_gate_caught_up(world->gate, REPLICA, behind.ripe);
        else if (settled == RECORDS && behind.from == behind.to)
            break;
        g_assert_cmpint(now, <, HOUR);
    }
    g_assert_cmpuint(world->shown[1], ==, RECORDS);
    for (size_t i = 0; i < RECORDS; i++)
        g_assert_cmpint(settled_at[i], >=, shown_at[i] + SETTLE);
}

static void set_up_one_replica(World *world, G_GNUC_UNUSED const void *data)
{
    set_up(world, GSIZE_TO_POINTER(1));
}

#define ADD(test, replicas) \
    g_test_add("/settle-gate/" #test, World, GSIZE_TO_POINTER(replicas), set_up, test, tear_down)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD(delay_starts_when_visible, 0);
    ADD(barrier_has_no_delay_of_its_own, 0);
    ADD(record_without_position_keeps_its_place, 0);
    ADD(replica_is_not_blamed_for_the_source, 1);
    ADD(stopped_replica_is_left_out_and_repaid, 1);
    ADD(lost_history_releases_gates_and_debts, 1);
    for (unsigned seed = 0; seed < 16; seed++) {
        g_autofree char *name = g_strdup_printf("/settle-gate/random/%u", seed);
        g_test_add(name, World, GUINT_TO_POINTER(seed), set_up_one_replica,
                   every_record_is_settled_late_enough, tear_down);
    }
    return g_test_run();
}
