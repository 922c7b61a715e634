"""Readers find their keys on other Redis servers than cachetail last knew."""

import pytest

from stack import Cluster, Proxy, Redis, Serve, mapping, until
from support.serve import make_local, name_of
from support.target import USERS, allow, assert_quiet, change, keys_of, users_table  # noqa: F401

EVERYONE = range(300)


def promoted_copy(master, own):
    """A server with the master's data as it is now, which then goes its own way."""
    heir = own(master.replica())
    heir.await_sync()
    until(lambda: heir.keys() == master.keys())
    heir.client.replicaof("no", "one")
    return heir


@pytest.mark.parametrize("denied", ["", "-info"])
def test_a_name_moves_to_a_copy_and_back(mysql, own, new_cachetail, denied):
    old = own(Redis(options=[f"user tail on >pw ~* +@all {denied}"]))
    name = own(Proxy(old.port))
    login = {"host": name.host, "port": name.port, "user": "tail", "password": "pw"}
    cachetail = new_cachetail(mysql=mysql, redis=login)
    cachetail.start(USERS)
    cachetail.wait()
    old.plant("user:1", "user:2", "user:3")
    new = promoted_copy(old, own)
    new.client.execute_command(
        "ACL", "SETUSER", "tail", "on", ">pw", "~*", "+@all", *denied.split()
    )

    name.target = new.port
    change(mysql, [1])
    cachetail.wait()
    assert new.keys() == {"user:2", "user:3"}

    change(mysql, [2])
    cachetail.wait()
    name.target = old.port
    cachetail.wait()
    assert old.keys() == {"user:3"}


def test_a_server_that_comes_back_without_its_watermark_is_swept(mysql, own, new_cachetail):
    old, new = own(Redis()), own(Redis())
    name = own(Proxy(old.port))
    cachetail = new_cachetail(mysql=mysql, redis={"host": name.address})
    cachetail.start(USERS)
    cachetail.wait()
    name.target = new.port
    cachetail.wait()
    old.client.flushall()
    old.plant("user:1", "session:1")
    change(mysql, [1])
    cachetail.wait()

    name.target = old.port
    cachetail.wait()

    assert old.keys() == {"session:1"}


def test_wait_fails_while_a_name_leads_to_a_replica(mysql, redis, own, new_cachetail):
    name = own(Proxy(redis.port))
    cachetail = new_cachetail(mysql=mysql, redis={"host": name.address})
    cachetail.start(USERS)
    cachetail.wait()
    redis.plant("user:1", "user:2")

    name.target = own(own(Redis()).replica()).port
    change(mysql, [1])
    until(lambda: "it is a replica" in cachetail.wait(timeout=1, status=1).stderr)
    assert redis.keys() == {"user:2"}

    name.target = redis.port
    cachetail.wait()
    assert redis.keys() == {"user:2"}


def test_serve_and_refreshes_follow_a_name_unprompted(mysql, own, new_cachetail):
    mysql.sql("CREATE TABLE people (id INT PRIMARY KEY, name TEXT)")
    mysql.sql("INSERT INTO people VALUES (1, 'old')")
    old, new = own(Redis()), own(Redis())
    name = own(Proxy(old.port))
    cachetail = new_cachetail(mysql=mysql, redis={"host": name.address})
    people = mapping("people", "user:{id}", "user", fields=["id", "name"], action="refresh")
    cachetail.start(people)
    cachetail.wait()
    serve = own(Serve(cachetail))
    make_local(serve, "user:1")

    name.target = new.port
    cachetail.await_log("leads to another server")
    until(lambda: "leads to another server" in serve.process.log)
    mysql.sql("UPDATE people SET name = 'new'")
    cachetail.wait()

    assert name_of(old.client.get("user:1")) == "old"
    until(lambda: name_of(serve.client.get("user:1")) == "new" == name_of(new.client.get("user:1")))


def test_a_seed_s_name_moves_to_another_cluster(mysql, own, new_cachetail):
    old, new = own(Cluster(1)), own(Cluster(1))
    name = own(Proxy(old.nodes[0].port))
    cachetail = new_cachetail(mysql=mysql, redis={"cluster": [name.address]})
    cachetail.start(USERS)
    cachetail.wait()
    new.plant("user:1", "session:1")

    name.target = new.nodes[0].port
    change(mysql, [1])
    cachetail.wait()

    assert new.keys() == {"session:1"}


def test_wait_fails_for_a_redis_that_run_has_not_loaded(mysql, redis, own, cachetail):
    cachetail.start(USERS)
    other = own(Redis())
    for edit in redis.settings(db=1), other.settings(), ring((redis, 1, "a"), (other, 1, "b")):
        cachetail.configure(redis=None).configure(redis=edit)
        until(lambda: "reload it" in cachetail.wait(timeout=1, status=1).stderr)

    cachetail.configure(redis=None).configure(redis={"host": own(Proxy(redis.port)).address})
    cachetail.wait()


@pytest.mark.parametrize("cause", ["row", "sweep"])
def test_wait_covers_a_replica_of_redis(mysql, redis, own, cachetail, cause):
    replica = own(redis.replica())
    replica.await_sync()
    cachetail.start(USERS, redis=allow(redis, "~*", "-role" if cause == "row" else "-info"))
    redis.plant("user:1", "other")
    until(lambda: replica.keys() == redis.keys())
    if cause == "sweep":  # its deletes come after the replica has had all the rest
        cachetail.run("sweep", "pause")
        mysql.sql("TRUNCATE users")
        waiting = cachetail.spawn("wait", "--timeout", "60s")
        cachetail.wait(timeout=2, status=1)

    replica.pause()
    if cause == "sweep":
        cachetail.run("sweep", "resume")
    else:
        change(mysql, [1])
        waiting = cachetail.spawn("wait", "--timeout", "60s")
    until(lambda: redis.keys() == {"other"})
    until(lambda: f"replica {replica.address}" in cachetail.wait(timeout=1, status=1).stderr)
    assert waiting.running

    replica.resume()
    assert waiting.await_exit() == 0
    assert replica.keys() == {"other"}


def ring(*nodes, **more):
    return {"ring": [f"{node.address}:{weight} {alias}" for node, weight, alias in nodes]} | more


def find_shares(mysql, cachetail, nodes):
    """Which keys the present routing sends to each node. It leaves every node with all of them."""
    cachetail.wait()
    for node in nodes:
        node.plant(*keys_of(EVERYONE))
    change(mysql, EVERYONE)
    cachetail.wait()
    shares = [keys_of(EVERYONE) - node.keys() for node in nodes]
    for node in nodes:
        node.plant(*keys_of(EVERYONE))
    return shares


@pytest.mark.parametrize(
    ("journal", "edit"),
    [("kafka", "removal")] + [("sqlite", edit) for edit in ("weight", "hash", "aliases", "kind")],
)
def test_after_a_change_of_ring_a_node_keeps_just_what_was_its_own(
    mysql, own, new_cachetail, journal, edit
):
    nodes = a, b = own(Redis()), own(Redis())
    cachetail = new_cachetail(mysql=mysql, redis=ring((a, 1, "a"), (b, 1, "b")))
    service = cachetail.start(USERS)
    shares = find_shares(mysql, cachetail, nodes)
    assert all(shares)

    service.stop()
    edits = {
        "removal": ring((a, 1, "a")),
        "weight": ring((a, 5, "a"), (b, 1, "b")),
        "hash": ring((a, 1, "a"), (b, 1, "b"), hash="md5"),
        "aliases": ring((a, 1, "b"), (b, 1, "a")),
        "kind": {"ring": None, "host": a.address},
    }
    cachetail.start(redis=edits[edit])
    cachetail.wait()

    assert a.keys() == shares[0]
    assert b.keys() == (keys_of(EVERYONE) if edit in ("removal", "kind") else shares[1])


def test_a_ring_s_node_under_another_address_is_not_swept(mysql, own, new_cachetail):
    a, b = own(Redis()), own(Redis())
    cachetail = new_cachetail(mysql=mysql, redis=ring((a, 1, "a"), (b, 1, "b")))
    service = cachetail.start(USERS)
    cachetail.wait()
    service.stop()
    b.plant(*keys_of(EVERYONE))

    cachetail.start(redis=ring((a, 1, "a"), (own(Proxy(b.port)), 1, "b")))
    cachetail.wait()

    assert b.keys() == keys_of(EVERYONE)


def test_the_names_of_a_ring_s_nodes_are_swapped(mysql, own, new_cachetail):
    nodes = a, b = own(Redis()), own(Redis())
    first, second = own(Proxy(a.port)), own(Proxy(b.port))
    cachetail = new_cachetail(mysql=mysql, redis=ring((first, 1, "a"), (second, 1, "b")))
    cachetail.start(USERS)
    shares = find_shares(mysql, cachetail, nodes)

    first.target, second.target = b.port, a.port
    cachetail.wait()

    assert not a.keys() & shares[1]
    assert not b.keys() & shares[0]


def test_another_database_is_another_server(mysql, redis, cachetail):
    service = cachetail.start(USERS)
    cachetail.wait()
    redis.plant("user:1", "user:2")
    with redis.connect(db=1) as other:
        other.mset({"user:3": "cached", "session:3": "cached"})

        service.stop()
        service = cachetail.start(redis={"db": 1})
        change(mysql, [1])
        cachetail.wait()
        assert other.keys("*:3") == ["session:3"]

    service.stop()
    cachetail.start(redis={"db": 0})
    cachetail.wait()
    assert not redis.client.exists("user:1")
    assert_quiet(cachetail, redis)
