"""Redis goes back in time, or only seems to."""

import shutil
import threading

import pytest

from stack import Cluster, Redis, Sentinels, mapping, until
from stack.redis import Migration
from support.target import (  # noqa: F401
    USERS,
    allow,
    assert_quiet,
    calls,
    change,
    keys_of,
    users_table,
)

EVERYONE = range(200)
CHANGED = range(100)
UNTOUCHED = keys_of(range(100, 200))


def go_back_to_snapshot(redis):
    redis.kill()
    redis.start()


def cut_off(replica, master):
    """The replica keeps its data and its place, and gets nothing more."""
    until(lambda: replica.keys() == master.keys() and replica.client.keys("cachetail*"))
    replica.client.config_set("masterauth", "wrong")
    master.client.client_kill_filter(_type="replica")


def test_starts_and_restarts_evict_nothing(mysql, redis, cachetail, journal):
    redis.plant("user:1")
    cachetail.start(USERS)
    change(mysql, [2])
    cachetail.wait()
    redis.plant("user:2")

    # On Kafka a killed process keeps its partitions until its session times out.
    for end in [cachetail.stop, cachetail.kill] if journal == "sqlite" else [cachetail.stop]:
        end()
        cachetail.start()
        cachetail.wait()
    redis.client.save()
    go_back_to_snapshot(redis)
    cachetail.wait()

    assert redis.keys() == {"user:1", "user:2"}
    assert "warning: sweeping" not in cachetail.log


@pytest.mark.parametrize(
    ("journal", "how"),
    [("kafka", "restart")]
    + [("sqlite", how) for how in ("restart", "while-stopped", "same-process", "without-info")],
)
def test_an_old_snapshot(mysql, own, new_cachetail, journal, how):
    redis = own(Redis(options=["enable-debug-command yes", "user tail on >pw ~* +@all -info"]))
    user = {"user": "tail", "password": "pw"} if how == "without-info" else {}
    cachetail = new_cachetail(mysql=mysql, redis=redis.settings(**user))
    cachetail.start(USERS)
    cachetail.wait()
    redis.plant(*keys_of(EVERYONE))
    redis.client.save()
    change(mysql, CHANGED)
    cachetail.wait()

    if how == "same-process":
        redis.client.execute_command("DEBUG", "RELOAD", "NOSAVE")
    elif how == "while-stopped":
        cachetail.stop()
        go_back_to_snapshot(redis)
        cachetail.start()
    else:
        go_back_to_snapshot(redis)
    cachetail.wait()

    assert redis.keys() == UNTOUCHED
    assert_quiet(cachetail, redis)


def test_a_rollback_is_noticed_without_traffic_and_sweeps_are_repeated(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE orders (id INT PRIMARY KEY)")
    cachetail.start(USERS, mapping("orders", "order:{id}"))
    redis.plant("user:1", "user:2", "order:1")
    # The snapshot is from after the sweep's record was settled, and before the sweep ran.
    cachetail.run("sweep", "pause")
    mysql.sql("TRUNCATE orders")
    cachetail.run("wait", "--mapping", "users")
    redis.client.save()
    cachetail.run("sweep", "resume")
    change(mysql, [1])
    cachetail.wait()

    go_back_to_snapshot(redis)

    until(lambda: redis.keys() == {"user:2"})


def test_a_snapshot_from_before_the_first_start_is_swept(mysql, redis, cachetail, journal):
    redis.plant("user:1", "session:1")
    redis.client.save()
    cachetail.start(USERS)
    change(mysql, [1])
    cachetail.wait()

    go_back_to_snapshot(redis)
    cachetail.wait()

    assert redis.keys() == {"session:1"}
    assert_quiet(cachetail, redis)


@pytest.mark.parametrize("kind", ["ring", "all"])
def test_a_rewind_touches_only_the_node_that_went_back(mysql, own, new_cachetail, kind):
    nodes = fallen, steady = own(Redis()), own(Redis())
    # With aliases, the ports do not decide which node has the keys that change.
    listed = [
        f"{node.address}:1 n{n}" if kind == "ring" else node.address for n, node in enumerate(nodes)
    ]
    cachetail = new_cachetail(mysql=mysql, redis={kind: listed})
    cachetail.start(USERS)
    cachetail.wait()
    fallen.plant(*keys_of(EVERYONE))
    fallen.client.save()
    change(mysql, CHANGED)
    cachetail.wait()
    left = fallen.keys()
    assert left < keys_of(EVERYONE)
    steady.plant(*keys_of(EVERYONE))

    go_back_to_snapshot(fallen)
    cachetail.wait()

    assert fallen.keys() == left
    assert steady.keys() == keys_of(EVERYONE)


def test_a_sentinel_failover_that_loses_deletes(mysql, own, new_cachetail, journal):
    group = own(Sentinels())
    master, replica = group.nodes
    cachetail = new_cachetail(mysql=mysql, redis=group)
    cachetail.start(USERS)
    cachetail.wait()
    group.plant(*keys_of(EVERYONE))
    cut_off(replica, master)
    change(mysql, CHANGED)
    cachetail.wait()
    assert replica.keys() == keys_of(EVERYONE)

    group.fail_over()
    cachetail.await_log("has moved")
    cachetail.wait()

    assert replica.keys() == UNTOUCHED


def test_a_cluster_failover_that_loses_deletes(mysql, own, new_cachetail):
    cluster = own(Cluster(3, 1))
    master, other, _, replica, *_ = cluster.nodes
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(USERS)
    cachetail.wait()
    cluster.plant(*keys_of(EVERYONE))
    cached_again = other.keys()
    cut_off(replica, master)
    change(mysql, CHANGED)
    cachetail.wait()
    cluster.plant(*cached_again)
    assert replica.keys() - UNTOUCHED

    master.kill()
    replica.client.execute_command("CLUSTER FAILOVER", "TAKEOVER")
    cachetail.wait()

    assert cluster.keys() == UNTOUCHED | cached_again


def start_and_half_migrate(cachetail, cluster):
    cachetail.start(USERS)
    cachetail.wait()
    cluster.plant("user:1", "other")
    migration = cluster.begin_migration("user:1")
    migration.move("user:1")
    return migration


@pytest.mark.parametrize("lost", ["delete", "sweep", "watermark"])
def test_the_target_of_an_open_migration_goes_back_in_time(mysql, own, new_cachetail, lost):
    cluster = own(Cluster(2))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    migration = start_and_half_migrate(cachetail, cluster)
    target = migration.target
    if lost == "watermark":
        cachetail.stop()
        target.client.delete(*target.client.keys("cachetail*"))
    target.client.save()
    if lost == "watermark":
        cachetail.start()
    mysql.sql("TRUNCATE users" if lost == "sweep" else "INSERT INTO users (id) VALUES (1)")
    cachetail.wait()
    assert cluster.keys() == {"other"}

    go_back_to_snapshot(target)
    cachetail.wait()

    assert cluster.keys() == {"other"}


def test_the_target_of_an_open_migration_fails_over(mysql, own, new_cachetail):
    # Redis 8.8's replica keeps no key of a slot that is being imported, and Valkey's knows of the
    # import, so that its stale key goes at once.
    cluster = own(Cluster(3, 1, version="installed"))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    migration = start_and_half_migrate(cachetail, cluster)
    heir = cluster.nodes[cluster.nodes.index(migration.target) + 3]
    cut_off(heir, migration.target)
    change(mysql, [1])
    cachetail.wait()

    migration.target.kill()
    heir.client.execute_command("CLUSTER FAILOVER", "TAKEOVER")
    cachetail.await_log("slots may be moving")
    assert heir.keys("user:*") == {"user:1"}
    Migration(migration.slot, migration.source, heir)
    cachetail.wait()

    assert cluster.keys() == {"other"}


def test_resharding_under_load(mysql, own, new_cachetail, journal):
    cluster = own(Cluster(3))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(USERS)
    cachetail.wait()
    cluster.plant(*keys_of(EVERYONE))
    watermarks = {key for node in cluster.nodes for key in node.client.keys("cachetail*/0")}
    assert len(watermarks) == 3

    for n in CHANGED[:30]:
        migration = cluster.begin_migration(f"user:{n}")
        if n % 2:
            migration.move(f"user:{n}")
        mover = threading.Thread(target=migration.finish)
        mover.start()
        change(mysql, [n])
        mover.join()
    for key in watermarks:
        until(lambda: len({str(n.client.cluster("slots")) for n in cluster.nodes}) == 1)
        migration = cluster.begin_migration(key)
        change(mysql, CHANGED[30:])
        migration.finish()
        cachetail.wait()

    assert cluster.keys() == UNTOUCHED
    assert cachetail.dead_letters() == []


def test_an_evicted_watermark_costs_nothing(mysql, redis, cachetail):
    cachetail.start(USERS)
    change(mysql, range(10))
    cachetail.wait()

    redis.client.flushall()
    assert_quiet(cachetail, redis)
    assert redis.client.keys("cachetail*")

    cachetail.stop()
    redis.client.flushall()
    cachetail.start()
    assert_quiet(cachetail, redis)


@pytest.mark.parametrize("denied", ["memory", "keys", "scripts"])
def test_a_watermark_that_is_hard_to_write_causes_no_loop(mysql, redis, cachetail, denied):
    rules = {"memory": ["~*"], "keys": ["~user:*"], "scripts": ["~*", "-@scripting"]}[denied]
    cachetail.start(USERS, redis=allow(redis, *rules))
    redis.plant("user:1", "user:20")
    if denied == "memory":
        redis.client.config_set("maxmemory", 1)

    change(mysql, range(10))
    cachetail.wait()
    assert redis.keys() == {"user:20"}
    deletes = calls(redis, "unlink")
    redis.client.client_kill_filter(user="tail")
    cachetail.wait()
    cachetail.stop()
    cachetail.start()
    cachetail.wait()

    assert (calls(redis, "unlink"), calls(redis, "scan")) == (deletes, 0)
    assert ("cannot keep the watermark" in cachetail.log) == (denied != "memory")


def test_a_paused_sweep_and_a_dead_letter_cause_no_loop(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE orders (id INT PRIMARY KEY)")
    settings = allow(redis, "~cachetail*", "~user:?", "~order:*")
    cachetail.start(USERS, mapping("orders", "order:{id}"), redis=settings)
    cachetail.run("sweep", "pause")
    mysql.sql("TRUNCATE orders")
    change(mysql, range(11))
    cachetail.wait(status=1)

    redis.client.client_kill_filter(user="tail")

    assert_quiet(cachetail, redis, 1, 1)
    assert "back in time" not in cachetail.log


def test_two_instances_with_one_name_do_not_sweep_for_ever(mysql, redis, cachetail, new_cachetail):
    twin = new_cachetail(mysql=mysql, redis=redis, name=cachetail.name)
    cachetail.start(USERS)
    cachetail.wait()
    twin.start(USERS)
    for instance in twin, cachetail:
        instance.wait()

    for instance in twin, cachetail:
        assert_quiet(instance, redis)
        assert "its own `name`" in instance.log


def test_a_lost_state_folder_causes_a_sweep(mysql, redis, cachetail):
    cachetail.start(USERS)
    cachetail.wait()
    cachetail.stop()
    redis.plant("user:1", "session:1")
    change(mysql, [1])

    shutil.rmtree(cachetail.state_dir)
    cachetail.start()
    cachetail.wait()

    assert redis.keys() == {"session:1"}
    assert_quiet(cachetail, redis)
