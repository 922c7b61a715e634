"""`members`: the keys that a set names are deleted, and the set stays."""

import pytest

from stack import Cluster, Redis, Sentinels, mapping, until
from stack.cachetail import PLAIN_BINARY
from stack.twemproxy import Twemproxy
from support import on_kafka
from support.target import USERS, allow, await_index, calls, change, users_table  # noqa: F401


def tags(key="tag:{id}", **more):
    return mapping("users", key, "tags", members="page:{*}", member_prefix="app:") | more


def pages(tag, count):
    return {f"app:page:{tag}:{n}" for n in range(count)}


def fill(client, tag, count=3, *, name=None, is_sorted=False):
    """Caches pages under a tag, and returns their keys together with that of the set."""
    name, keys = name or f"tag:{tag}", sorted(pages(tag, count))
    for start in range(0, count, 5000):
        some = keys[start : start + 5000]
        members = [key.removeprefix("app:") for key in some]
        if is_sorted:
            client.zadd(name, dict.fromkeys(members, -1))
        else:
            client.sadd(name, *members)
        getattr(client, "mset_nonatomic", client.mset)(dict.fromkeys(some, "cached"))
    return {name, *keys}


def test_only_the_members_that_fit_go(mysql, redis, cachetail, journal):
    cachetail.start(tags(members="{*}", member_prefix=None, spare=["kept:*"]))
    named = ["a", "", "with \0 and \r\n", "\udcff", "*", "k" * 60_000]
    redis.plant(*named, "kept:1", "cachetail-other", "unnamed")
    redis.client.sadd("tag:1", *named, "kept:1", "cachetail-other", "expired", "tag:1")
    before = redis.client.dump("tag:1")

    change(mysql, [1, 2])
    cachetail.wait()

    assert redis.keys() == {"tag:1", "kept:1", "unnamed"}
    assert redis.client.exists("cachetail-other")
    assert redis.client.dump("tag:1") == before
    assert cachetail.dead_letters() == []


@pytest.mark.parametrize("kind", ["sentinel", "cluster", "ring", "all"])
def test_changes_and_sweeps_on_each_kind_of_redis(mysql, own, new_cachetail, kind):
    if kind == "cluster":
        settings = cluster = own(Cluster(2))
        nodes, clients = cluster.nodes, [cluster.connect()]
    elif kind == "sentinel":
        settings = own(Sentinels(replicas=0))
        nodes, clients = settings.nodes, [settings.master().client]
    else:
        nodes = [own(Redis()), own(Redis())]
        settings, clients = {"all": [n.address for n in nodes]}, [n.client for n in nodes]
    if kind == "ring":
        settings = own(Twemproxy([f"{node.address}:1" for node in nodes], hash="md5"))
        clients = [settings.connect()]
    cachetail = new_cachetail(mysql=mysql, redis=settings)
    cachetail.start(tags())
    left = {"app:session", "page:1:1"}
    for client in clients:
        left |= fill(client, 1, 2500) | fill(client, 2, 1500, is_sorted=True)
        left |= fill(client, 3, 1500) | fill(client, 4, is_sorted=True) | fill(client, "x")
        client.sadd("tag:1", "session")
        client.set("app:session", "kept")
        client.set("page:1:1", "kept")
    assert all(node.keys("app:page:1:*") for node in nodes)

    change(mysql, [1, 2])
    cachetail.wait()
    left -= pages(1, 2500) | pages(2, 1500)
    assert set().union(*(node.keys() for node in nodes)) == left

    mysql.sql("TRUNCATE users")
    cachetail.wait()
    left -= pages(3, 1500) | pages(4, 3)
    assert set().union(*(node.keys() for node in nodes)) == left
    assert (clients[0].scard("tag:1"), clients[0].zcard("tag:2")) == (2501, 1500)


def test_a_set_is_found_in_a_slot_that_is_moving(mysql, own, new_cachetail):
    cluster = own(Cluster(2))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(tags())
    client = cluster.connect()
    fill(client, 1, 2500, is_sorted=True)
    cluster.begin_migration("tag:1").move("tag:1")

    change(mysql, [1])
    cachetail.wait()
    assert cluster.keys() == {"tag:1"}

    cluster.plant(*pages(1, 2500))
    mysql.sql("TRUNCATE users")
    cachetail.wait()
    assert cluster.keys() == {"tag:1"}


def test_a_node_that_goes_back_in_time_loses_keys_that_another_names(mysql, own, new_cachetail):
    nodes = [own(Redis()), own(Redis())]
    proxy = own(Twemproxy([f"{node.address}:1" for node in nodes], hash="md5"))
    cachetail = new_cachetail(mysql=mysql, redis=proxy)
    cachetail.start(tags())
    cachetail.wait()
    fill(proxy.connect(), 1, 100)
    untouched = fill(proxy.connect(), 2, 100)
    other = next(node for node in nodes if not node.client.exists("tag:1"))
    assert other.keys("app:page:1:*")
    other.client.save()
    change(mysql, [1])
    cachetail.wait()

    other.kill()
    other.start()
    cachetail.wait()

    assert nodes[0].keys() | nodes[1].keys() == untouched | {"tag:1"}


def test_sets_are_found_by_the_index_and_by_a_lookup(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE teams (user INT, team INT)", "INSERT INTO teams VALUES (1, 7)")
    lookup = "SELECT team FROM app.teams WHERE user = {id}"
    cachetail.start(tags("tag{0x00}{id}:{*}"), tags("team:{team}", name="teams", keys_from=lookup))
    await_index(cachetail)
    fill(redis.client, 1, name="tag\x001:en")
    fill(redis.client, 7, name="team:7")
    untouched = fill(redis.client, 2, name="tag\x002:en") | fill(redis.client, 8, name="team:8")
    scans = calls(redis, "scan")

    change(mysql, [1])
    cachetail.wait()

    assert redis.keys() == untouched | {"tag\x001:en", "team:7"}
    assert calls(redis, "scan") == scans
    mysql.sql("TRUNCATE users")
    cachetail.wait()
    assert redis.keys() == {"tag\x001:en", "tag\x002:en", "team:7", "team:8"}


def test_a_query_may_name_the_set(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE teams (user INT, team INT, KEY (user))")
    mysql.sql("INSERT INTO teams VALUES (1, 7), (2, 8)")
    query = "SELECT version FROM app.users JOIN app.teams ON user = id WHERE team = {team}"
    cachetail.start(tags("tag:{team}", table=None, query=query))
    fill(redis.client, 7)
    untouched = fill(redis.client, 8)
    cachetail.run("check")

    change(mysql, [1])
    cachetail.wait()
    assert redis.keys() == untouched | {"tag:7"}

    mysql.sql("TRUNCATE teams")
    cachetail.wait()
    assert redis.keys() == {"tag:7", "tag:8"}


def test_a_large_set_holds_up_nothing_else_and_outlasts_a_crash(mysql, redis, cachetail):
    cachetail.start(tags(), USERS, sweep_rate=20)
    fill(redis.client, 1, 20_000)
    change(mysql, [1])
    until(lambda: 'sets of "tags" are still being read' in cachetail.wait(1, status=1).stderr)
    fill(redis.client, 2)
    redis.plant("user:2")

    change(mysql, [2])

    cachetail.run("wait", "--mapping", "users")
    until(lambda: not redis.client.exists("user:2", *pages(2, 3)))
    assert redis.keys("app:*")
    cachetail.kill()
    cachetail.start(sweep_rate=1_000_000)
    cachetail.wait()
    assert redis.keys() == {"tag:1", "tag:2"}


@pytest.mark.matrix
def test_a_million_members_are_read_in_pages(mysql, redis, new_cachetail):
    cachetail = new_cachetail(mysql=mysql, redis=redis, binary=PLAIN_BINARY)
    service = cachetail.start(tags(), sweep_rate=1_000_000)
    cachetail.wait()
    fill(redis.client, 1, 1_000_000)
    before = service.peak_memory()

    change(mysql, [1])
    cachetail.wait(timeout=120)

    assert redis.keys() == {"tag:1"}
    assert 900 < calls(redis, "sscan") < 1200
    assert service.peak_memory() < before + 16 * 2**20


@pytest.mark.parametrize("denied", ["tag", "app"])
def test_what_redis_refuses_is_a_dead_letter(mysql, redis, cachetail, denied):
    allowed = "~app:*" if denied == "tag" else "~tag:*"
    settings = allow(redis, "~cachetail*", allowed)
    cachetail.start(tags(), redis=settings, retry={"auto_replay": "never"})
    cached = fill(redis.client, 1)

    change(mysql, [1])

    assert "dead letter" in cachetail.wait(status=1).stderr
    assert {letter["mapping"] for letter in cachetail.dead_letters()} == {"tags"}
    assert "NOPERM" in cachetail.run("dlq", "list", status=None).stdout
    cachetail.run("dlq", "replay", status=1)
    assert redis.keys() == cached
    allow(redis, "~*")
    cachetail.run("dlq", "replay")
    cachetail.wait()
    assert redis.keys() == {"tag:1"}


@on_kafka
def test_an_outage_is_made_good(mysql, redis, cachetail, journal):
    cachetail.start(tags(), retry={"give_up_after": "200ms"})
    cachetail.wait()
    fill(redis.client, 1)
    untouched = fill(redis.client, 2)
    redis.client.save()
    redis.kill()
    change(mysql, [1])
    until(cachetail.dead_letters)

    redis.start()

    until(lambda: not cachetail.dead_letters())
    cachetail.wait()
    assert redis.keys() == untouched | {"tag:1"}


def test_a_member_that_is_too_long_is_left_to_a_sweep(mysql, redis, cachetail):
    cachetail.start(tags(), retry={"auto_replay": "never"})
    fill(redis.client, 1)
    member = "page:" + "x" * 70_000
    redis.client.sadd("tag:1", member)
    redis.plant(f"app:{member}")

    change(mysql, [1])

    cachetail.wait(status=1)
    assert "over 64 kB" in cachetail.dead_letters()[0]["error"]
    assert redis.keys() == {"tag:1", f"app:{member}"}
    cachetail.run("sweep", "start", "tags")
    until(lambda: redis.keys() == {"tag:1"})


def test_a_key_of_another_type_stays(mysql, redis, cachetail):
    cachetail.start(tags())
    redis.plant("tag:1")

    change(mysql, [1])
    mysql.sql("TRUNCATE users")
    cachetail.wait()

    assert redis.keys() == {"tag:1"}
    assert "is not a set" in cachetail.log


def test_adding_members_saves_the_sets_from_what_is_in_the_journal(mysql, redis, cachetail):
    cachetail.start(mapping("users", "tag:{id}", "tags"), settle="1h")
    cachetail.run("sweep", "pause")
    redis.plant("tag:1")
    mysql.sql("TRUNCATE users")
    change(mysql, [1])
    until(lambda: not redis.keys())
    cachetail.stop()
    fill(redis.client, 1)
    fill(redis.client, 2)

    cachetail.start(tags(), settle="50ms")
    cachetail.run("sweep", "resume")
    cachetail.wait()

    assert redis.keys() == {"tag:1", "tag:2"}
