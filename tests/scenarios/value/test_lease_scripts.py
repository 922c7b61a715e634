"""schemas/redis/lease.lua and fill.lua, as any client would call them."""

import pytest
from redis import ResponseError

from stack.cachetail import ROOT

pytestmark = pytest.mark.parametrize("redis", ["redis-6.2", "redis-8", "valkey"], indirect=True)


def call(redis, name, keys, *arguments):
    names = [each for key in keys for each in (key, f"cachetail:{{{key}}}")]
    script = (ROOT / f"schemas/redis/{name}.lua").read_text()
    return redis.client.eval(script, len(names), *names, *arguments)


def test_each_mode_of_lease(redis):
    keys = ["cold", "cached", "cold-leased", "cached-leased"]
    for mode, results, holders in [
        ("missing", [1, 0, 2, 0], ["me", None, "other", "other"]),
        ("free", [1, 1, 2, 2], ["me", "me", "other", "other"]),
        ("cached", [0, 1, 0, 1], [None, "me", None, "me"]),
        ("always", [1, 1, 1, 1], ["me"] * 4),
    ]:
        redis.client.flushall()
        redis.plant("cached", "cached-leased")
        call(redis, "lease", keys[2:], "other", 9999, "always")

        assert call(redis, "lease", keys, "me", 9999, mode) == results
        assert redis.client.mget(f"cachetail:{{{key}}}" for key in keys) == holders
    with pytest.raises(ResponseError, match="the mode must be"):
        call(redis, "lease", keys, "me", 9999, "other")


@pytest.mark.parametrize("count", [2, 1001])
def test_keys_that_are_all_cached_or_all_cold(redis, count):
    keys = [f"k{number}" for number in range(count)]
    assert call(redis, "lease", keys, "me", 9999, "cached") == [0] * count
    redis.plant(*keys)
    assert call(redis, "lease", keys, "me", 9999, "cached") == [1] * count

    redis.client.delete("k1")
    assert call(redis, "fill", keys[:2], "me", "cached", *["set", 9999, "new"] * 2) == [1, 0]
    assert redis.client.mget("k0", "k1", "cachetail:{k1}") == ["new", None, None]


def test_only_a_lease_that_stands_writes(redis):
    keys = ["lost", "text", "hash", "gone", "kept"]
    redis.plant(*keys)
    call(redis, "lease", keys, "me", 9999, "free")
    call(redis, "lease", ["lost"], "other", 9999, "always")

    writes = ["hset", 0, 1, "f", "v", "set", 0, "new", "hset", 9999, 1, "f", "v", "del", "keep"]
    assert call(redis, "fill", keys, "me", "any", *writes) == [2, 1, 1, 1, 1]

    assert redis.client.mget("lost", "text", "gone", "kept") == ["cached", "new", None, "cached"]
    assert redis.client.hgetall("hash") == {"f": "v"}
    assert redis.client.keys("cachetail*") == ["cachetail:{lost}"]
    assert call(redis, "fill", ["text"], "me", "any", "set", 0, "again") == [2]

    call(redis, "lease", ["gone"], "me2", 9999, "always")
    assert call(redis, "fill", ["gone"], "me2", "cached", "set", 0, "new") == [0]
    assert not redis.client.exists("gone", "cachetail:{gone}")


def test_a_reader_may_lease_only_the_guard_that_invalidations_remove(redis):
    def lease(key, guard):
        script = (ROOT / "schemas/redis/lease.lua").read_text()
        return redis.client.eval(script, 2, key, guard, "me", 9999, "read")

    for key, guard in [
        ("app:k", "app:cachetail:{k}"),
        ("k:{1}", "cachetail:{k:{1}}"),
        ("k}", "cachetail:{k}}"),
        ("k{}{1}", "cachetail:k{}{1}"),
    ]:
        with pytest.raises(ResponseError, match="guard"):
            lease(key, guard)
    assert redis.client.dbsize() == 0
    assert lease("k:{1}", "cachetail:k:{1}") == lease("k{", "cachetail:{k{}") == [1]
