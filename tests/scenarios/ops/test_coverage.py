"""`coverage` groups the keys of Redis, says which nothing covers, and shows none of those."""

import base64
import json
import random

import pytest

from stack import Cluster, Redis, Sentinels, mapping, until
from support.monitoring import Metrics
from support.target import allow

USER = mapping("users", "user:{id}", "user")


@pytest.fixture(autouse=True)
def users(mysql):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY)")


def families(cachetail, *options, status=1):
    lines = cachetail.run("coverage", "--json", *options, status=status).stdout.splitlines()
    return {family["shape"]: family for family in map(json.loads, lines)}


def test_families_are_mapped_listed_or_named(redis, cachetail):
    tokens = (base64.urlsafe_b64encode(random.Random(seed).randbytes(24)) for seed in range(50))
    sessions = [f"sess:{token.decode()}" for token in tokens]
    redis.plant(*(f"user:{n}" for n in range(40)), *sessions, "swordfish", value="a private value")
    redis.plant("cachetail/watermark/other")
    for n in range(10):
        redis.client.rpush(f"user:{n}:inbox", "a private value")
    for n in range(4):
        redis.client.expire(f"user:{n}:inbox", 600)
    cachetail.configure(USER, mapping("missing", "user:{id}:inbox"))
    writes = redis.client.info()["rdb_changes_since_last_save"]

    found = families(cachetail)

    wanted = ("keys", "type", "no_ttl", "mapping", "proposal")
    assert {shape: tuple(map(family.get, wanted)) for shape, family in found.items()} == {
        "user:<integer>": (40, "string", 40, "user", None),
        "user:<integer>:inbox": (10, "list", 6, None, None),
        "sess:<text>": (50, "string", 50, None, None),
        "<text>": (1, "string", 1, None, None),
    }
    text = cachetail.run("coverage", status=1).stdout
    checked = cachetail.configure(USER).run("check").stdout
    assert "all 102 keys" in text and "3 families are not covered" in text
    assert "nothing covers user:<integer>:inbox (10 keys)" in checked
    assert "Ready to run, but 3 families of keys are not covered" in checked
    for secret in *sessions, "swordfish", "private":
        assert secret not in text + checked + json.dumps(found)
    assert redis.client.info()["rdb_changes_since_last_save"] == writes

    cachetail.configure(unmapped=["sess:*", "user:*", "swordfish"])
    found = families(cachetail, status=0)
    assert (found["user:*"]["keys"], found["user:<integer>"]["keys"]) == (10, 40)
    assert "\nReady to run: " in cachetail.run("check").stdout


def test_an_empty_cache_and_a_dead_one_are_not_called_covered(redis, cachetail):
    cachetail.configure(USER)
    assert "empty" in cachetail.run("coverage").stdout
    assert "Ready to run, but an empty cache" in cachetail.run("check").stdout
    redis.stop()
    done = cachetail.run("coverage", status=1)
    assert redis.address in done.stderr and not done.stdout


def test_a_large_cache_is_sampled_and_all_finds_the_rare_family(own, new_cachetail, mysql):
    redis = own(Redis(options=["enable-debug-command yes"]))
    redis.client.execute_command("DEBUG", "POPULATE", 200_000, "user")
    redis.client.execute_command("DEBUG", "POPULATE", 400_000, "hit")
    redis.plant("coupon:7")
    cachetail = new_cachetail(mysql=mysql, redis=redis).configure(USER)

    sampled = families(cachetail)
    assert redis.client.info("commandstats")["cmdstat_scan"]["calls"] <= 501
    assert sampled["hit:<integer>"]["keys"] == pytest.approx(400_000, rel=0.03)
    assert sampled["hit:<integer>"]["sampled"]

    counts = {shape: family["keys"] for shape, family in families(cachetail, "--all").items()}
    assert counts == {"user:<integer>": 200_000, "hit:<integer>": 400_000, "coupon:<integer>": 1}


@pytest.mark.parametrize("kind", ["cluster", "sentinels", "all"])
def test_every_node_is_seen(kind, own, new_cachetail, mysql):
    keys = [f"{word}:{n}" for word in ("user", "cart") for n in range(30)]
    if kind == "all":
        nodes = [own(Redis()), own(Redis())]
        nodes[0].plant(*keys[:40])
        nodes[1].plant(*keys[40:])
        redis = {"all": [node.address for node in nodes]}
    else:
        redis = own(Cluster(3) if kind == "cluster" else Sentinels())
        redis.plant(*keys)

    found = families(new_cachetail(mysql=mysql, redis=redis).configure(USER))

    assert {shape: (f["keys"], f["no_ttl"]) for shape, f in found.items()} == {
        "user:<integer>": (30, 30),
        "cart:<integer>": (30, 30),
    }


def test_shards_own_only_their_own_names_and_a_denied_key_has_no_type(mysql, redis, cachetail):
    mysql.sql(*(f"CREATE TABLE t_{n} (id INT PRIMARY KEY)" for n in range(8)))
    redis.plant(*(f"t_{n}:1" for n in range(8)), "rl:1", "rl:2")
    cachetail.configure(mapping("t_*", "{@table}:{id}", "shards"), redis=allow(redis, "~t_*"))

    stray, shards = families(cachetail).values()

    assert (stray["shape"], stray["type"], stray["no_ttl"]) == ("rl:<integer>", None, None)
    assert (shards["mapping"], shards["keys"]) == ("shards", 8)


def test_a_family_is_covered_if_a_mapped_set_names_its_keys(redis, cachetail):
    redis.plant("app:page:1", "app:page:2", "app:feed:1")
    redis.client.zadd("tag:1", {"page:1": 0, "gone:1": 0})
    cachetail.configure(mapping("users", "tag:{id}", "tags", members="{*}", member_prefix="app:"))

    assert {shape: (f["mapping"], f["keys"]) for shape, f in families(cachetail).items()} == {
        "tag:<integer>": ("tags", 1),
        "app:page:<integer>": ("tags", 2),
        "app:feed:<integer>": (None, 1),
    }


def test_the_service_counts_what_nothing_covers(redis, cachetail, own):
    metrics = own(Metrics())
    redis.plant("user:1", "sess:1")
    cachetail.start(USER, metrics=metrics.address, coverage_every="100ms", unmapped="sess:*")
    until(lambda: metrics.samples().get("uncovered_families") == 0)

    redis.plant("order:1", "order:2")

    until(lambda: (metrics["uncovered_families"], metrics["uncovered_keys"]) == (1, 2))
    cachetail.await_log("nothing covers 1 family of keys, such as order:<integer>")
