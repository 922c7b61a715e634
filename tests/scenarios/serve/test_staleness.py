"""The proof of freshness, and what `serve` does once it has lapsed."""

import signal

import pytest

from stack import Cluster, Proxy, Redis, Serve, mapping, until
from support.monitoring import Metrics
from support.serve import (
    add_users,
    attempt,
    counting_selects,
    create_users,
    make_local,
    name_of,
    users,
)
from support.target import allow

CARDS = mapping("users", "card:{id}", "card", fields=["id", "name"], format="hash")
RENAME = "UPDATE users SET name = 'new'"


def await_lapse(serve, mappings=1):
    until(lambda: serve.client.info()["unproved_mappings"] == mappings, what="the proof to lapse")


@pytest.mark.parametrize("role", ["tail", "apply"])
def test_values_are_loaded_again_while_a_role_is_stopped(mysql, redis, cachetail, own, role):
    create_users(mysql)
    cachetail.configure(
        users(bloom=True), CARDS, serve={"listen": "/unused", "max_staleness": "2s"}
    )
    roles = {each: cachetail.start(role=each) for each in ("tail", "apply")}
    serve = own(Serve(cachetail, max_staleness="2s"))
    cachetail.await_log("built the Bloom filter")
    make_local(serve, "user:1")
    assert serve.client.hgetall("card:1")["name"] == "name1"
    assert serve.client.hgetall("card:4") == {}

    roles[role].stop()
    mysql.sql(RENAME)
    add_users(mysql, [4])
    await_lapse(serve, 2)

    assert name_of(serve.client.get("user:1")) == "new"
    assert serve.client.hgetall("card:1")["name"] == "new"
    assert name_of(serve.client.get("user:4")) == "name4"
    assert serve.client.hgetall("card:4")["name"] == "name4"
    assert name_of(redis.client.get("user:1")) == "new"
    mysql.sql("UPDATE users SET name = 'newer'")
    until(lambda: name_of(serve.client.get("user:1")) == "newer")

    roles[role].start()
    serve.await_proof()


def test_a_hot_key_is_loaded_once_without_a_proof(mysql, redis, cachetail, own):
    create_users(mysql)
    cachetail.start(users()).stop()
    redis.client.set("user:1", '{"name": "old"}')
    key = f"cachetail/fresh/{cachetail.name}"
    redis.client.expire(key, redis.client.ttl(key) - 3600)
    serve = own(Serve(cachetail, alone=True, local_megabytes=0))

    with counting_selects(mysql) as selects:
        for _ in range(50):
            assert [*map(name_of, serve.client.mget("user:1", "user:9"))] == ["name1", None]
        assert selects() <= 2


def test_never_takes_what_redis_has_and_still_stores_nothing(mysql, redis, cachetail, own):
    create_users(mysql)
    redis.client.set("user:1", '{"name": "old"}')
    serve = own(Serve(cachetail.configure(users()), alone=True, max_staleness="never"))

    assert [*map(name_of, serve.client.mget("user:1", "user:2"))] == ["old", "name2"]
    assert redis.keys() == {"user:1"}


@pytest.mark.parametrize("outage", ["cut", "black_hole"])
def test_without_mysql_it_answers_with_what_it_has(mysql, redis, new_cachetail, own, outage):
    create_users(mysql)
    link = own(Proxy(mysql.port))
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    cachetail.configure(users(), mysql={"port": link.port})
    serve = own(Serve(cachetail, max_staleness="1s"))
    assert [*map(name_of, serve.client.mget("user:1", "user:9"))] == ["name1", None]

    getattr(link, outage)()
    mysql.sql(RENAME)
    await_lapse(serve)
    assert [*map(name_of, serve.client.mget("user:1", "user:9"))] == ["name1", None]
    for _ in range(5):
        assert name_of(serve.client.get("user:1")) == "name1"
    assert serve.client.info()["stale_answers"] == 7
    assert serve.counts("user")["refusals"] == 0

    link.cut()
    link.heal()
    until(lambda: attempt(serve, "user:1") == "new")


def test_nothing_is_stored_before_run_follows_the_mapping(mysql, redis, cachetail, own):
    create_users(mysql)
    run = cachetail.start(users())
    serve = own(Serve(cachetail.configure(users(), CARDS), alone=True))
    assert serve.client.hgetall("card:1")["name"] == "name1"
    assert serve.client.hgetall("card:4") == {}
    assert name_of(serve.client.get("user:1")) == "name1"
    assert redis.client.keys("*card*") == []
    assert redis.keys() == {"user:1"}

    mysql.sql(RENAME)
    add_users(mysql, [4])
    run.signal(signal.SIGHUP)
    serve.await_proof()

    assert serve.client.hgetall("card:1")["name"] == "new"
    assert serve.client.hgetall("card:4")["name"] == "name4"
    assert {"card:1", "card:4"} <= redis.keys()


def test_a_hot_key_that_nothing_follows_stays_in_the_process(mysql, redis, cachetail, own):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users(), settle="1s"), alone=True))
    make_local(serve, "user:1")
    assert redis.client.dbsize() == 0

    mysql.sql(RENAME)
    cachetail.start()
    cachetail.wait()
    assert name_of(serve.client.get("user:1")) == "new"


@pytest.mark.parametrize("kept", [mapping("users", "user:{id}", "user", fields=["id"]), None])
def test_a_serve_with_an_old_definition_writes_nothing(mysql, redis, cachetail, own, kept):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users())))
    key = f"cachetail/fresh/{cachetail.name}"
    fingerprint = redis.client.get(key).split()[0]

    cachetail.configure(kept or mapping("users", "token:{id}"))
    serve.run.signal(signal.SIGHUP)
    until(lambda: fingerprint not in redis.client.get(key))

    assert name_of(serve.client.get("user:1")) == "name1"
    assert redis.keys() == set()


def test_a_dead_letter_ages_only_its_own_mapping(mysql, redis, cachetail, own, journal):
    create_users(mysql)
    metrics = own(Metrics())
    cachetail.configure(users(), CARDS, metrics=metrics.address, retry={"give_up_after": "100ms"})
    cachetail.configure(redis=allow(redis, "~user:*", "~card:2", "~cachetail*"))
    serve = own(Serve(cachetail, max_staleness="1s"))

    mysql.sql("UPDATE users SET name = 'new' WHERE id = 1")

    def only_cards_are_old():
        ages = metrics.samples()
        user, card = (ages[f'staleness_seconds{{mapping="{name}"}}'] for name in ("user", "card"))
        return card > user + 2

    until(only_cards_are_old)
    proofs = cachetail.json("status", status=1)["staleness"]
    assert proofs["card"]["age"] > proofs["user"]["age"] + 1
    await_lapse(serve, 1)


def test_a_redis_that_goes_back_in_time_takes_its_proof_along(mysql, redis, cachetail, own):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users()), max_staleness="2s"))
    serve.client.get("user:1")
    redis.client.save()
    mysql.sql(RENAME)
    cachetail.wait()
    serve.run.stop()
    await_lapse(serve)
    assert name_of(serve.client.get("user:1")) == "new"

    redis.kill()
    redis.start()
    assert name_of(redis.client.get("user:1")) == "name1"

    def read_through_redis():
        assert name_of(serve.client.get("user:1")) == "new"
        return name_of(redis.client.get("user:1")) == "new"

    until(read_through_redis)


def test_each_node_gets_the_proof_even_if_it_hides_its_identity(mysql, new_cachetail, own):
    create_users(mysql, 20)
    for redis in (
        own(Cluster(3, 0)),
        own(Redis(options=["user default on nopass ~* &* +@all -info"])),
    ):
        serve = own(
            Serve(new_cachetail(mysql=mysql, redis=redis).configure(users()), max_staleness="4s")
        )
        keys = [f"user:{n}" for n in range(1, 21)]
        serve.client.mget(keys)
        assert redis.keys() == set(keys)


def test_the_proof_reaches_a_redis_that_is_full(mysql, redis, cachetail, own):
    create_users(mysql)
    redis.client.config_set("maxmemory", 1)
    own(Serve(cachetail.configure(users())))
    assert redis.client.exists(f"cachetail/fresh/{cachetail.name}")


def test_a_proof_for_another_ring_does_not_count(mysql, own, new_cachetail):
    create_users(mysql)
    nodes = [f"{own(Redis()).address}:1 {alias}" for alias in "ab"]
    cachetail = new_cachetail(mysql=mysql, redis={"ring": nodes[:1]})
    serve = own(Serve(cachetail.configure(users()), max_staleness="1s"))

    cachetail.configure(redis={"ring": nodes})
    serve.run.signal(signal.SIGHUP)
    cachetail.wait()

    await_lapse(serve)


def test_status_shows_the_age_of_the_proof(mysql, cachetail):
    create_users(mysql)
    cachetail.start(users())
    until(lambda: cachetail.json("status")["staleness"].get("user", {}).get("proved"))
    assert " ago\n" in cachetail.run("status").stdout


def test_warm_waits_for_a_late_sweep(mysql, redis, cachetail):
    create_users(mysql)
    cachetail.start(users(), settle=["50ms", "3s"])
    cachetail.run("sweep", "start", "user")

    assert "waiting for the sweeps" in cachetail.run("warm", "user").stderr
    cachetail.run("wait", "--all")

    assert redis.keys() == {"user:1", "user:2", "user:3"}
    assert "waiting" not in cachetail.run("warm", "user").stderr
