"""The first pass that a process with both roles makes before the journal."""

import pytest

from stack import Cluster, Proxy, Redis, mapping, until
from support.target import USERS, await_index, calls, change, keys_of, users_table  # noqa: F401

# With this, only a first pass can have deleted a key.
NEVER_SETTLED = "1h"


def test_a_key_goes_while_the_journal_hangs(mysql, redis, kafka, cachetail):
    cachetail.start(USERS, kafka=kafka)
    redis.plant(*keys_of([1, 2]))

    kafka.brokers[0].pause()
    try:
        change(mysql, [1])
        until(lambda: redis.keys() == {"user:2"})
        redis.plant("user:1")
    finally:
        kafka.brokers[0].resume()

    cachetail.wait(60)
    assert redis.keys() == {"user:2"}


def test_a_change_is_still_deleted_just_twice(mysql, redis, cachetail, journal):
    cachetail.start(USERS)
    counts = []
    for _ in range(5):
        before = calls(redis, "unlink")
        change(mysql, [1])
        cachetail.wait()
        counts.append(calls(redis, "unlink") - before)

    # A third comes only where Redis was slow to acknowledge the first.
    assert min(counts) == 2


def test_each_change_to_a_hot_row_has_its_own_first_pass(mysql, redis, cachetail):
    cachetail.start(USERS, settle=NEVER_SETTLED)
    for _ in range(200):
        redis.plant("user:1")
        change(mysql, [1])
        for _ in range(1000):  # quicker than `until`, so that changes share a record
            if not redis.client.exists("user:1"):
                break
        until(lambda: not redis.keys())


@pytest.mark.parametrize("fault", ["cut", "black_hole"])
def test_the_journal_makes_up_for_a_shortcut_that_fails(mysql, redis, own, cachetail, fault):
    proxy = own(Proxy(redis.port))
    cachetail.start(USERS, settle=NEVER_SETTLED, redis={"port": proxy.port})
    redis.plant(*keys_of(range(4)))
    change(mysql, [0])
    until(lambda: redis.keys() == keys_of([1, 2, 3]))

    getattr(proxy, fault)()
    change(mysql, [1])
    change(mysql, [2])
    cachetail.await_log("Redis")
    proxy.cut()
    proxy.heal()

    until(lambda: redis.keys() == {"user:3"})


@pytest.mark.parametrize("kind", ["cluster", "all"])
def test_the_shortcut_reaches_every_node(mysql, own, new_cachetail, kind):
    caches = [own(Cluster(3))] if kind == "cluster" else [own(Redis()), own(Redis())]
    redis = caches[0] if kind == "cluster" else {"all": [cache.address for cache in caches]}
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    cachetail.start(USERS, settle=NEVER_SETTLED)
    for cache in caches:
        cache.plant(*keys_of(range(101)))

    for first in range(0, 100, 20):
        change(mysql, range(first, first + 20))

    until(lambda: all(cache.keys() == {"user:100"} for cache in caches))


# Each reaches `page:1:a` from the row 1, and leaves it with that value.
OTHER_KINDS = {
    "wildcard": (mapping("users", "page:{id}:{*}"), None),
    "set": (mapping("users", "tag:{id}", members="page:{*}"), None),
    "lookup": (
        mapping("users", "page:{own}:a", keys_from="SELECT id AS own FROM users WHERE id = {id}"),
        None,
    ),
    "refresh": (mapping("users", "page:{id}:a", fields=["id"], action="refresh"), '{"id":1}'),
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_other_kinds_of_key_go_while_the_journal_hangs(mysql, redis, kafka, cachetail, kind):
    settings, outcome = OTHER_KINDS[kind]
    change(mysql, [1, 2])
    redis.plant("page:1:a", "page:2:a")
    redis.client.sadd("tag:1", "page:1:a")
    cachetail.start(settings, kafka=kafka)
    if kind == "wildcard":
        await_index(cachetail)
    cachetail.wait()

    kafka.brokers[0].pause()
    try:
        change(mysql, [1])
        until(lambda: redis.client.get("page:1:a") == outcome)
        redis.plant("page:1:a")
    finally:
        kafka.brokers[0].resume()

    cachetail.wait(60)
    assert redis.client.mget("page:1:a", "page:2:a") == [outcome, "cached"]
    assert redis.client.exists("tag:1")
