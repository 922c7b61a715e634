"""The index of keys, which turns a change under {*} into exact deletes."""

import json

import pytest

from stack import Authority, Cluster, Redis, Sentinels, mapping, until
from stack.cachetail import PLAIN_BINARY
from stack.redis import Migration
from support.target import allow, await_index, calls, change, users_table  # noqa: F401

PAGES = mapping("users", "u:{id}:page:{*}")


def fill(redis, first, last, options=""):
    """Keys of 24 bytes."""
    script = f"""for n = ARGV[1], ARGV[2] do
        redis.call('SET', string.format('u:%d:page:%09d', 1e6 + n, 1), 'x'{options}) end"""
    for start in range(first, last + 1, 20000):
        redis.client.eval(script, 0, start, min(start + 19999, last))


@pytest.mark.parametrize(
    "version",
    [
        "redis-6.2",
        "redis",
        *(pytest.param(v, marks=pytest.mark.matrix) for v in ("redis-8", "valkey")),
    ],
)
def test_a_change_takes_its_keys_and_leases_with_no_scan(mysql, own, new_cachetail, version):
    redis = own(Redis(version))
    kept = {"u:11:page:1", "u:1:pages", "u:1:page:pinned", "l:7:of:11:x", "l:of:2:1"}
    redis.plant("u:1:page:old", *kept)
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    keys = ["u:{id}:page:{*}", "l:{*}:of:{id}:{*}"]
    cachetail.start(mapping("users", keys, spare=["u:*:pinned"]))
    await_index(cachetail)
    scans = calls(redis, "scan")
    redis.plant("u:1:page:new", "l:of:2:of:1:x", "cachetail:{u:1:page:leased}")

    change(mysql, [1])
    cachetail.wait()

    assert redis.keys() == kept
    assert not redis.client.exists("cachetail:{u:1:page:leased}")
    assert calls(redis, "scan") == scans
    assert "sweep" not in cachetail.log


def test_keys_that_start_with_the_number_of_a_table_are_indexed(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE s2_users LIKE users", "CREATE TABLE seo_users (other INT)")
    kept = {"12:a:user:1", "2:a:user:10", "eo:a:user:1"}
    redis.plant("2:old:user:1", *kept)
    cachetail.start(mapping("s{#}_users", "{@1}:{*}:user:{id}"))
    await_index(cachetail)
    scans = calls(redis, "scan")
    redis.plant("2:new:user:1")

    mysql.sql("INSERT INTO s2_users (id) VALUES (1)", "INSERT INTO seo_users VALUES (1)")
    cachetail.wait()

    assert redis.keys() == kept
    assert calls(redis, "scan") == scans
    cachetail.run("sweep", "start", "s-users")
    cachetail.wait()
    assert redis.keys() - {"12:a:user:1"} == {"eo:a:user:1"}


@pytest.mark.parametrize("kind", ["tls", "db", "ring", "all"])
def test_every_kind_of_deployment_is_indexed(mysql, own, new_cachetail, tmp_path, kind):
    nodes = [Redis(), Redis()]
    settings = {
        "tls": nodes[0].add_tls(Authority(tmp_path)),
        "db": nodes[0].settings(db=3),
        "ring": {"ring": [f"{node.address}:1" for node in nodes]},
        "all": {"all": [node.address for node in nodes]},
    }[kind]
    clients = [own(node).connect(db=settings.get("db", 0)) for node in nodes]
    cachetail = new_cachetail(mysql=mysql, redis=settings)
    cachetail.start(PAGES)
    await_index(cachetail)
    used = clients if kind in ("ring", "all") else clients[:1]
    for client in used:
        client.mset({"u:1:page:1": "x", "u:2:page:1": "x"})

    change(mysql, [1])
    cachetail.wait()

    # On a ring, no reader reaches the other node's copy.
    assert sum(client.exists("u:1:page:1") for client in used) == (kind == "ring")
    assert all(client.exists("u:2:page:1") for client in used)
    assert "sweep" not in cachetail.log


def test_the_first_pass_needs_no_settle_pass(mysql, redis, cachetail, journal):
    redis.plant("u:1:page:1", "u:2:page:1")
    cachetail.start(PAGES, settle="1h")
    change(mysql, [1])
    until(lambda: redis.keys() == {"u:2:page:1"})


def swap_databases(redis):
    redis.connect(db=1).set("u:1:page:1", "x")
    redis.client.set("u:1:page:other", "x")
    return lambda: redis.client.swapdb(0, 1)


def swap_and_hide_it(redis):
    swap = swap_databases(redis)
    return lambda: (swap(), redis.client.config_resetstat())


def load_a_snapshot(redis):
    redis.client.set("u:1:page:1", "x")
    redis.client.save()
    redis.client.delete("u:1:page:1")
    redis.client.set("u:1:page:other", "x")
    return lambda: redis.client.execute_command("DEBUG", "RELOAD", "NOSAVE")


def cut_the_tracker(redis):
    redis.client.set("u:1:page:other", "x")
    both = redis.client.pipeline().execute_command("CLIENT", "KILL", "TYPE", "pubsub")
    return both.set("u:1:page:1", "x").execute


@pytest.mark.parametrize(
    "prepare", [swap_databases, swap_and_hide_it, load_a_snapshot, cut_the_tracker]
)
def test_a_key_that_comes_unreported_is_found(mysql, own, new_cachetail, prepare):
    redis = own(Redis(options=["enable-debug-command local"]))
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    cachetail.start(PAGES)
    await_index(cachetail)
    happen = prepare(redis)
    change(mysql, [1])
    cachetail.wait()
    await_index(cachetail, keys=0)

    happen()
    # A snapshot brings an old watermark too, so a rewind may take the key at any moment.
    assert redis.keys() == {"u:1:page:1"} or prepare is load_a_snapshot
    change(mysql, [1])
    cachetail.wait()

    assert redis.keys() == set()
    await_index(cachetail)


@pytest.mark.matrix
def test_the_index_follows_a_failover(mysql, own, new_cachetail):
    group = own(Sentinels())
    cachetail = new_cachetail(mysql=mysql, redis=group)
    cachetail.start(PAGES)
    cachetail.wait()
    await_index(cachetail)
    group.fail_over().plant("u:1:page:1")

    change(mysql, [1])
    cachetail.wait()

    assert group.keys() == set()
    await_index(cachetail)


def test_an_open_migration_costs_no_scan(mysql, own, new_cachetail):
    cluster = own(Cluster(2))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(mapping("users", "u:{{{id}}}:{*}"))
    await_index(cachetail)
    scans = [calls(node, "scan") for node in cluster.nodes]
    cluster.plant("u:{1}:stays", "u:{1}:moves", "u:{2}:a")
    migration = cluster.begin_migration("{1}")
    migration.move("u:{1}:moves")
    cluster.plant("u:{1}:new")

    change(mysql, [1])
    cachetail.wait()
    assert cluster.keys() == {"u:{2}:a"}
    assert [calls(node, "scan") for node in cluster.nodes] == scans

    cluster.plant("u:{1}:late")
    migration.finish()
    change(mysql, [1])
    cachetail.wait()
    assert cluster.keys() == {"u:{2}:a"}


def test_a_slot_that_leaves_for_a_new_node_is_scanned(mysql, own, new_cachetail):
    cluster = own(Cluster(1))
    [source], newcomer = cluster.nodes, own(Redis(options=["cluster-enabled yes"]))
    newcomer.client.execute_command("CLUSTER MEET", source.host, source.port)
    cluster.nodes.append(newcomer)
    cluster.await_healthy()
    cluster.nodes.remove(newcomer)
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(PAGES)
    await_index(cachetail)
    Migration(source.client.execute_command("CLUSTER", "KEYSLOT", "u:1:page:1"), source, newcomer)
    asking = newcomer.client.pipeline(transaction=False).execute_command("ASKING")
    asking.set("u:1:page:1", "x").execute()

    change(mysql, [1])
    cachetail.wait()

    assert newcomer.keys() == set()
    assert await_index(cachetail, "scanned")["reason"] == "slots are moving"


@pytest.mark.parametrize("rule", ["-subscribe", "-client", "-info"])
def test_without_tracking_it_scans_and_says_why(mysql, redis, cachetail, rule):
    cachetail.start(PAGES, redis=allow(redis, "~*", "&*", rule))
    redis.plant("u:1:page:1", "u:2:page:1")

    change(mysql, [1])
    cachetail.wait()

    assert redis.keys() == {"u:2:page:1"}
    assert rule[1:].upper() in await_index(cachetail, "scanned")["reason"]
    assert "scanned: Redis" in cachetail.run("status").stdout
    assert "every change is a sweep" in cachetail.run("check", status=None).stdout


def test_past_its_memory_it_scans_and_stops_tracking(mysql, redis, cachetail):
    cachetail.start(PAGES, index_megabytes=1)
    await_index(cachetail)
    fill(redis, 1, 40000)

    assert "index_megabytes" in await_index(cachetail, "scanned", keys=0)["reason"]
    change(mysql, [1000001])
    cachetail.wait()

    assert len(redis.keys()) == 39999
    until(lambda: not redis.client.client_list("pubsub"))


def test_a_change_with_very_many_keys_is_a_paced_sweep(mysql, redis, cachetail):
    redis.plant(*(f"u:1:page:{n}" for n in range(10001)), "u:2:page:1")
    cachetail.start(PAGES)
    await_index(cachetail)
    cachetail.run("sweep", "pause")

    change(mysql, [1, 2])
    until(lambda: not redis.client.exists("u:2:page:1"))
    assert len(redis.keys()) == 10001
    cachetail.run("sweep", "resume")
    cachetail.wait()
    assert redis.keys() == set()


def test_keys_that_expire_leave_it(redis, cachetail):
    cachetail.start(PAGES)
    await_index(cachetail)
    fill(redis, 1, 3000)
    await_index(cachetail, keys=3000)

    fill(redis, 2, 6000, ", 'PX', 1")

    assert await_index(cachetail, keys=1)["bytes"] < 1000


@pytest.mark.matrix
def test_a_million_keys_fit_the_default(mysql, redis, new_cachetail):
    cachetail = new_cachetail(mysql=mysql, redis=redis, binary=PLAIN_BINARY)
    service = cachetail.start(PAGES)
    await_index(cachetail)
    before = service.peak_memory()
    fill(redis, 1, 1000000)

    assert await_index(cachetail, keys=1000000)["bytes"] < 64e6
    assert service.peak_memory() - before < 64e6


def test_a_stalled_service_costs_redis_no_key(mysql, own, new_cachetail):
    limits = ["maxmemory 80mb", "maxmemory-policy allkeys-lru"]
    redis = own(Redis(options=limits))
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    service = cachetail.start(PAGES)
    await_index(cachetail)
    redis.plant("u:1:page:1", "u:2:page:1")

    service.pause()
    for _ in range(3000):
        redis.client.set("u:3:page:" + "x" * 50000, "x")
    assert not redis.client.client_list("pubsub")
    service.resume()

    assert redis.client.info("stats")["evicted_keys"] == 0
    change(mysql, [1, 3])
    cachetail.wait()
    assert redis.keys() == {"u:2:page:1"}


@pytest.mark.matrix
def test_an_atomic_slot_migration_evicts_nothing(mysql, own, new_cachetail):
    cluster = own(Cluster(2, version="redis-8"))
    first, second = cluster.nodes
    if second.client.info("server")["redis_version"] < "8.4":
        pytest.skip("atomic migrations came with Redis 8.4")
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(PAGES)
    keys = {f"u:{n}:page:1" for n in range(100)}
    cluster.plant(*keys)
    cachetail.wait()
    before = second.client.info("replication")["master_replid"]

    first.client.execute_command("CLUSTER", "MIGRATION", "IMPORT", 8192, 12000)
    until(
        lambda: all(
            "0-12000" in n.client.execute_command("CLUSTER", "NODES") for n in cluster.nodes
        )
    )
    change(mysql, range(50))
    cachetail.wait()

    assert second.client.info("replication")["master_replid"] != before
    assert cluster.keys() == {f"u:{n}:page:1" for n in range(50, 100)}


@pytest.mark.matrix
@pytest.mark.parametrize(("megabytes", "keys", "sweeps"), [(64, 1, 0), (0, 0, 1)])
def test_a_dry_run_counts_a_sweep_only_without_an_index(mysql, cachetail, megabytes, keys, sweeps):
    cachetail.configure(PAGES, index_megabytes=megabytes)
    dry = cachetail.spawn("run", "--dry-run", "--json")

    def counted():
        change(mysql, [1])
        return [json.loads(line) for line in dry.log.splitlines() if line.startswith("{")]

    counts = until(counted)[0]["mappings"]["users"]
    assert (min(counts["keys"], 1), min(counts["sweeps"], 1)) == (keys, sweeps)


def test_check_warns_only_where_there_can_be_no_index(mysql, cachetail):
    cachetail.configure(PAGES)
    assert "{*}, and" not in cachetail.run("check", status=None).stdout
    cachetail.configure(PAGES, index_megabytes=0)
    assert "{*}, and index_megabytes is 0" in cachetail.run("check", status=None).stdout
