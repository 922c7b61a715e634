"""How sweeps run, and the commands that control them."""

import json

import pytest

from stack import Cluster, Redis, Sentinels, mapping, until
from support.target import await_index, calls

USERS = mapping("users", "user:{id}")
ORDERS = mapping("orders", "order:{id}")


@pytest.fixture(autouse=True)
def tables(mysql):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY)", "CREATE TABLE orders (id INT PRIMARY KEY)")


def users(count):
    return [f"user:{n}" for n in range(count)]


def pending(cachetail):
    lines = cachetail.run("sweep", "list", "--json").stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_a_truncate_takes_a_million_keys_while_deletes_stay_prompt(mysql, redis, cachetail):
    others = {"user:42:session", "user:admins", "user:007"}
    cachetail.start(USERS, ORDERS, sweep_rate=300000)
    redis.client.eval("for n = 1, 1e6 do redis.call('SET', 'user:' .. n, 'x') end", 0)
    redis.plant(*others, "order:1")

    mysql.sql("TRUNCATE users")
    until(lambda: redis.client.dbsize() < 1000000)
    mysql.sql("INSERT INTO orders VALUES (1)")
    until(lambda: not redis.client.exists("order:1"))
    assert redis.client.dbsize() > 1000
    cachetail.wait(timeout=120)

    assert redis.keys() == others
    assert "1000000 deleted" in cachetail.log


def test_row_values_widen_no_sweep(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE tags (name VARCHAR(9) PRIMARY KEY)")
    cachetail.start(mapping("tags", "tag:{name}:page:{*}"))
    names = ["*", "?", "[a-z]", "\\"]
    redis.plant(*(f"tag:{name}:page:1" for name in names), "tag:a:page:1", "tag::page:1")

    for name in names:
        mysql.sql(f"INSERT INTO tags VALUES (0x{name.encode().hex()})")
        cachetail.wait()

    assert redis.keys() == {"tag:a:page:1", "tag::page:1"}


def test_spared_keys_and_other_keys_guards_stay(mysql, redis, cachetail):
    cachetail.start(
        mapping("users", "u:{*}", spare=["u:*:session", "u:*:orders"]),
        mapping("orders", "u:{id}:orders", spare=["u:locks:*"]),
    )
    kept = ["u:1:session", "u:locks:1", "cachetail:{u:1:session}", "cachetail:{x}"]
    redis.plant(*kept, "u:1:orders", "u:1", "u:{2}", "cachetail:{u:3}", "cachetail:u:{2}")

    mysql.sql("TRUNCATE users")
    cachetail.wait()
    assert set(redis.client.keys("*u:*")) == {*kept[:3], "u:1:orders"}

    # What one mapping spares because it is another's still goes with that one's table.
    mysql.sql("TRUNCATE orders")
    cachetail.wait()
    assert not redis.client.exists("u:1:orders")
    assert redis.client.exists(*kept) == len(kept)


def test_a_sweep_of_fields_leaves_the_others(mysql, redis, cachetail):
    cachetail.start(
        mapping("users", "users", field="{id}"), mapping("orders", "orders:{*}", field="o{id}")
    )
    await_index(cachetail)
    scans = calls(redis, "scan")
    redis.client.hset("users", mapping=dict.fromkeys([*range(3000), "count"], "x"))
    redis.client.hset("orders:a", mapping={"o1": "x", "1": "x"})
    redis.plant("orders:text")

    mysql.sql("TRUNCATE users")
    cachetail.wait()
    assert redis.client.hkeys("users") == ["count"]
    assert calls(redis, "scan") == scans

    mysql.sql("TRUNCATE orders")
    cachetail.wait()
    assert redis.client.hkeys("orders:a") == ["1"]
    assert redis.client.exists("orders:text")


def test_thousands_of_narrow_sweeps_share_scans(mysql, redis, cachetail):
    cachetail.start(mapping("users", "user:{id}:page:{*}"), index_megabytes=0)
    redis.plant(*(f"user:{n}:page:1" for n in range(501)))

    for start in range(0, 2000, 100):
        rows = ", ".join(f"({n})" for n in range(start, start + 100) if n != 500)
        mysql.sql(f"INSERT INTO users VALUES {rows}")
    cachetail.wait()

    assert redis.keys() == {"user:500:page:1"}
    assert calls(redis, "scan") < 200
    assert cachetail.log.count("\n") < 100


def pause_and_change(mysql, cachetail, rows):
    cachetail.start(mapping("users", "user:{id}:page:{*}"), sweep_rate=1000000, index_megabytes=0)
    cachetail.run("sweep", "pause")
    for start in range(0, rows, 2000):
        values = ", ".join(f"({n})" for n in range(start, start + 2000))
        mysql.sql(f"INSERT INTO users VALUES {values}")


def test_more_sweeps_than_can_be_stored_stay_apart_through_a_crash(mysql, redis, cachetail):
    redis.plant(*(f"user:{n}:page:1" for n in range(6001)))
    pause_and_change(mysql, cachetail, 6000)
    until(
        lambda: (
            "settle pass" not in (e := cachetail.wait(timeout=1, status=1).stderr) and "paused" in e
        )
    )
    assert (
        json.loads(cachetail.run("status", "--json", status=1).stdout)["sweeps"]["pending"] == 6000
    )
    assert "later sweeps are not listed" in cachetail.run("sweep", "list").stdout
    cachetail.kill()

    cachetail.start()
    cachetail.run("sweep", "resume")
    cachetail.wait(timeout=60)

    assert redis.keys() == {"user:6000:page:1"}


@pytest.mark.matrix
def test_sweeps_past_their_memory_become_one(mysql, redis, cachetail):
    redis.plant(*(f"user:{n}:page:1" for n in range(80000)), "user:admins:page:1")
    pause_and_change(mysql, cachetail, 80000)
    until(lambda: "too many narrower sweeps" in cachetail.log, 120)

    cachetail.run("sweep", "resume")
    cachetail.wait(timeout=120)

    assert redis.keys() == {"user:admins:page:1"}


@pytest.mark.parametrize("together", [False, True])
def test_a_paced_sweep_holds_up_no_other_mapping(mysql, redis, cachetail, together):
    cachetail.start(USERS, ORDERS, sweep_rate=100)
    redis.plant(*users(20000), *(f"order:{n}" for n in range(20)))
    if together:
        cachetail.run("sweep", "pause")
    mysql.sql("TRUNCATE users")
    until(lambda: pending(cachetail))

    mysql.sql("TRUNCATE orders")
    if together:
        until(lambda: len(pending(cachetail)) == 2)
        cachetail.run("sweep", "resume")
    cachetail.run("wait", "--mapping", "orders")

    assert redis.keys("order:*") == set()
    assert len(redis.keys()) > 10000


def test_pause_outlasts_a_restart_and_holds_no_delete(mysql, redis, cachetail, journal):
    cachetail.start(USERS, ORDERS)
    redis.plant("user:1", "order:1")
    cachetail.run("sweep", "pause")
    cachetail.run("sweep", "start", "users")
    until(lambda: pending(cachetail))
    cachetail.kill()
    cachetail.start()

    mysql.sql("INSERT INTO orders VALUES (1)")
    until(lambda: redis.keys() == {"user:1"})
    cachetail.wait(timeout=1, status=1)
    assert [(s["mapping"], s["state"]) for s in pending(cachetail)] == [("users", "paused")]
    assert redis.keys() == {"user:1"}

    cachetail.run("sweep", "resume")
    cachetail.wait()
    assert redis.keys() == set()
    assert "No sweeps" in cachetail.run("sweep", "list").stdout


def test_cancel_drops_both_passes_of_one_mapping(mysql, redis, cachetail, journal):
    cachetail.start(USERS, ORDERS, settle="2s")
    redis.plant("user:1", "order:1")
    cachetail.run("sweep", "pause")
    mysql.sql("TRUNCATE users", "TRUNCATE orders")
    until(lambda: len(pending(cachetail)) == 2)

    assert "Cancelled 1 " in cachetail.run("sweep", "cancel", "users").stdout
    cachetail.run("sweep", "resume")
    cachetail.wait()
    assert redis.keys() == {"user:1"}

    mysql.sql("TRUNCATE users")
    until(lambda: not redis.keys())


def test_a_paced_sweep_shows_its_counts_and_can_be_cancelled(mysql, redis, cachetail):
    cachetail.start(USERS, sweep_rate=20)
    redis.plant(*users(2000))
    mysql.sql("TRUNCATE users")

    [sweep] = until(lambda: [s for s in pending(cachetail) if s["deleted"] > 0])
    assert "TRUNCATE" in sweep["reason"].upper()
    cachetail.run("sweep", "cancel")
    cachetail.wait()
    assert len(redis.keys()) > 1000


def test_the_command_names_its_mistakes(cachetail):
    cachetail.start(USERS, mapping("absent", "absent:{id}"))
    assert "never seen" in cachetail.run("sweep", "start", "absent", status=1).stderr
    for words in [], ["start"], ["start", "nobody"], ["cancel", "nobody"], ["pause", "users"]:
        cachetail.run("sweep", *words, status=2)


def test_a_denied_scan_is_shown_and_a_denied_key_is_a_dead_letter(mysql, redis, cachetail):
    def allow(*rules):
        redis.client.execute_command("ACL SETUSER", "app", *rules)

    allow("on", ">secret", "+@all", "-scan", "~user:1*", "~cachetail*")
    cachetail.start(USERS, redis={"user": "app", "password": "secret"})
    redis.plant("user:1", "user:2")
    mysql.sql("TRUNCATE users")
    until(lambda: any("NOPERM" in (sweep["error"] or "") for sweep in pending(cachetail)))

    allow("+scan")
    until(lambda: not pending(cachetail))
    assert redis.keys() == {"user:2"}
    assert [letter["key"] for letter in cachetail.dead_letters()] == ["user:2"]


def test_a_dead_node_delays_no_other(mysql, own, new_cachetail):
    nodes = [own(Redis()), own(Redis())]
    cachetail = new_cachetail(mysql=mysql, redis={"all": [node.address for node in nodes]})
    cachetail.start(USERS)
    cachetail.wait()
    for node in nodes:
        node.plant("user:1", "other")
    nodes[0].pause()

    mysql.sql("TRUNCATE users")
    until(lambda: nodes[1].keys() == {"other"})
    cachetail.wait(timeout=1, status=1)
    nodes[0].resume()
    cachetail.wait()
    assert nodes[0].keys() == {"other"}


def test_no_key_slips_to_a_node_that_was_already_swept(mysql, own, new_cachetail):
    cluster = own(Cluster(2))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(mapping("users", "{{u}}:{id}"), settle="1h", sweep_rate=500)
    cluster.plant(*(f"{{u}}:{n}" for n in range(1500)), "{u}:kept")

    mysql.sql("TRUNCATE users")
    until(lambda: len(cluster.keys()) < 1400)
    cluster.begin_migration("{u}").finish()

    until(lambda: cluster.keys() == {"{u}:kept"})


def test_a_sweep_ends_though_a_migration_stays_open(mysql, own, new_cachetail):
    cluster = own(Cluster(3))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(mapping("users", "{{u}}:{id}"), mapping("users", "{{u}}", "all", field="{id}"))
    cluster.plant("{u}:1", "{u}:2", "{u}:kept")
    with cluster.connect() as client:
        client.hset("{u}", "1", "x")
    cluster.begin_migration("{u}").move("{u}:2", "{u}")

    mysql.sql("TRUNCATE users")
    cachetail.wait()

    assert cluster.keys() == {"{u}:kept"}


def test_a_sweep_says_that_it_waits_for_an_unserved_slot(mysql, own, new_cachetail):
    cluster = own(Cluster(1, options=["cluster-require-full-coverage no"]))
    [node] = cluster.nodes
    cluster.plant("user:1", "user:2")
    slot = node.client.execute_command("CLUSTER", "KEYSLOT", "user:2")
    node.client.execute_command("CLUSTER", "DELSLOTS", slot)
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(USERS)

    mysql.sql("TRUNCATE users")
    until(lambda: node.keys() <= {"user:2"})  # Redis 8 lists no key of a slot that it lacks
    until(lambda: any("no node serves" in (s["error"] or "") for s in pending(cachetail)))

    node.client.execute_command("CLUSTER", "ADDSLOTS", slot)
    cachetail.wait()
    assert node.keys() == set()


def test_a_sweep_starts_again_on_the_new_master(mysql, own, new_cachetail):
    group = own(Sentinels())
    cachetail = new_cachetail(mysql=mysql, redis=group)
    cachetail.start(USERS, settle="1h", sweep_rate=1000)
    group.plant(*users(3000), "other")
    until(lambda: group.nodes[1].keys() == group.keys(), what="the replica to have the keys")

    mysql.sql("TRUNCATE users")
    until(lambda: len(group.keys()) < 3000)
    group.fail_over()

    until(lambda: group.keys() == {"other"})


def test_cancel_reaches_the_sweep_of_a_node_that_lost_its_watermark(mysql, redis, cachetail):
    cachetail.start(USERS, settle="2s")
    cachetail.wait()
    cachetail.run("sweep", "pause")
    redis.restart()
    redis.plant("user:1")
    [sweep] = until(lambda: pending(cachetail))
    assert sweep["node"] == redis.address

    cachetail.run("sweep", "cancel")
    cachetail.run("sweep", "resume")
    cachetail.wait()

    assert redis.keys() == {"user:1"}


def test_a_sweep_misses_nothing_while_slots_go_back_and_forth(mysql, own, new_cachetail):
    cluster = own(Cluster(2))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(mapping("users", "u:{{t{*}}}:{id}"), settle="1h", sweep_rate=2000)
    tags = [f"{{t{n}}}" for n in range(8)]
    kept = {f"u:{tag}:kept" for tag in tags}
    cluster.plant(*(f"u:{tag}:{n}" for tag in tags for n in range(500)), *kept)

    mysql.sql("TRUNCATE users")
    until(lambda: pending(cachetail))
    for tag in tags * 4:
        cluster.begin_migration(tag).finish()
    until(lambda: not pending(cachetail))

    assert cluster.keys() == kept


def test_a_denied_hash_holds_up_only_its_own_sweep(mysql, redis, cachetail):
    rules = ["on", ">secret", "+@all", "~user:*", "~cachetail*"]
    redis.client.execute_command("ACL SETUSER", "app", *rules)
    orders = mapping("orders", "orders", field="{id}")
    cachetail.start(USERS, orders, redis={"user": "app", "password": "secret"})
    redis.plant("user:1")
    redis.client.hset("orders", "1", "x")

    mysql.sql("TRUNCATE orders", "TRUNCATE users")
    until(lambda: redis.keys() == {"orders"})
    until(
        lambda: [(s["mapping"], s["state"]) for s in pending(cachetail)] == [("orders", "retrying")]
    )

    redis.client.execute_command("ACL SETUSER", "app", "~orders")
    cachetail.wait()
    assert redis.keys() == set()


def test_a_scan_goes_on_after_its_connection_breaks(mysql, redis, cachetail):
    cachetail.start(USERS, settle="1h", sweep_rate=2000)
    redis.plant(*users(3000))
    mysql.sql("TRUNCATE users")
    until(lambda: len(redis.keys()) < 3000)

    redis.client.execute_command("CLIENT KILL", "TYPE", "normal")

    cachetail.await_log("has ended, with 3000 scanned")
    assert redis.keys() == set()
