"""In a backlog, a first pass that begins when the settle pass is due counts as both."""

import pytest

from stack import Redis, mapping, until
from support.target import allow, change, users_table  # noqa: F401

# Many times what a node's queue holds, so that most records are read long after the first.
PREFIX, ROWS = "u" * 500 + ":", 12_000
LONG_KEYS = mapping("users", PREFIX + "{id}")
PACED = {"settle": ["50ms", "200ms"], "delete_rate": ROWS // 2}
FIRST, LAST, UNCHANGED = (f"{PREFIX}{row}" for row in (0, ROWS - 1, ROWS))


def bytes_received(redis):
    return redis.client.info("stats")["total_net_input_bytes"]


@pytest.mark.parametrize("behind", ["tail", "apply", "one transaction"])
def test_most_of_a_backlog_is_applied_once(mysql, redis, cachetail, journal, behind):
    cachetail.start(LONG_KEYS, **PACED)
    cachetail.wait()
    redis.plant(FIRST, LAST, UNCHANGED)
    before = bytes_received(redis)

    if behind == "one transaction":
        change(mysql, range(ROWS))
    else:
        cachetail.stop()
        if behind == "apply":
            cachetail.start(role="tail")
        for first in range(0, ROWS, 100):
            change(mysql, range(first, first + 100))
        if behind == "apply":  # or the tail might be the one that is behind
            until(lambda: cachetail.json("explain", LAST)["history"])
        cachetail.start(role="apply" if behind == "apply" else None)
    cachetail.run("wait", "--all", "--timeout", "60s")

    one_pass = ROWS * 2 * len(PREFIX)  # a key goes with its guard
    assert 1 < (bytes_received(redis) - before) / one_pass < 2
    assert redis.keys() == {UNCHANGED}


def test_a_key_that_is_refused_in_its_one_pass_becomes_a_letter(mysql, redis, cachetail):
    all_but_the_last = [f"~{PREFIX}{pattern}" for pattern in ("?", "*[^9]", "*[^9]?", "*[^9]??")]
    rules = ("~cachetail*", f"~{PREFIX}99", f"~{PREFIX}999", f"~{PREFIX}?999", f"~{PREFIX}10999")
    cachetail.start(LONG_KEYS, redis=allow(redis, *all_but_the_last, *rules), **PACED)
    redis.plant(FIRST, LAST)

    change(mysql, range(ROWS))

    assert [letter["key"] for letter in until(cachetail.dead_letters)] == [LAST]
    assert redis.keys() == {LAST}


def test_a_pass_that_redis_has_lost_does_not_count_as_both(mysql, own, new_cachetail):
    redis = own(Redis())
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    cachetail.start(LONG_KEYS, **PACED)
    cachetail.wait()
    redis.plant(*(f"{PREFIX}{row}" for row in range(0, ROWS, 50)), LAST, UNCHANGED)
    redis.client.save()

    change(mysql, range(ROWS))
    until(lambda: not redis.client.exists(f"{PREFIX}{ROWS // 2}"))
    redis.kill()
    redis.start()
    cachetail.wait()

    assert redis.keys() == {UNCHANGED}
