"""Deletes that fail: retries, dead letters, and their replay."""

import pytest

from stack import Redis, mapping, until
from stack.cachetail import PLAIN_BINARY
from support import on_kafka
from support.journal import RANGE
from support.target import USERS, allow, calls, change, keys_of, users_table  # noqa: F401

CAP = 10000  # on letters for single keys
ONLY_USER_1 = ("~cachetail*", "~user:1")


def letter_keys(cachetail):
    return sorted(letter["key"] for letter in cachetail.dead_letters())


def test_denied_keys_become_letters_until_replayed(mysql, redis, cachetail, journal):
    cachetail.start(USERS, redis=allow(redis, *ONLY_USER_1), retry={"auto_replay": "never"})
    redis.plant("user:1", "user:2", "user:3", "user:4")

    change(mysql, [1, 2, 3])
    change(mysql, [2])

    assert "2 dead letters" in cachetail.wait(timeout=600, status=1).stderr
    assert redis.keys() == {"user:2", "user:3", "user:4"}
    assert letter_keys(cachetail) == ["user:2", "user:3"]
    cachetail.run("dlq", "replay", status=1)
    assert letter_keys(cachetail) == ["user:2", "user:3"]

    allow(redis, *ONLY_USER_1, "~user:2")
    cachetail.run("dlq", "replay", "--key", "user:2")
    assert letter_keys(cachetail) == ["user:3"]

    cachetail.stop()
    allow(redis, "~*")
    cachetail.start()
    cachetail.run("dlq", "replay")

    assert redis.keys() == {"user:4"}
    assert cachetail.dead_letters() == []
    cachetail.wait()


@on_kafka
def test_wait_counts_the_letters_of_every_partition(mysql, redis, cachetail, journal):
    cachetail.start(USERS, redis=allow(redis, "~cachetail*"), retry={"auto_replay": "never"})

    change(mysql, range(10000))

    assert " 10000 dead letters" in cachetail.wait(timeout=600, status=1).stderr


def test_a_replay_clears_a_range_that_the_last_owner_filed_late(mysql, cachetail, open_journal):
    cachetail.start(USERS, retry={"auto_replay": "never"})
    change(mysql, [1])
    cachetail.wait()
    open_journal(cachetail).put_letters([[RANGE, 0, 0, "down", "main"]])
    assert len(cachetail.dead_letters()) == 1

    cachetail.run("dlq", "replay")

    assert cachetail.dead_letters() == []


def test_a_later_change_clears_a_letter_and_a_dropped_one_stays_away(mysql, redis, cachetail):
    cachetail.start(USERS, redis=allow(redis, *ONLY_USER_1), retry={"auto_replay": "never"})
    redis.plant("user:2", "user:3")
    change(mysql, [2, 3])
    cachetail.wait(status=1)

    allow(redis, "~*")
    change(mysql, [2])
    cachetail.wait(status=1)
    assert letter_keys(cachetail) == ["user:3"]

    cachetail.run("dlq", "drop", "--key", "user:3")
    cachetail.wait()
    assert redis.keys() == {"user:3"}


def test_letters_that_keep_failing_do_not_fill_the_journal(mysql, redis, cachetail):
    cachetail.start(USERS, redis=allow(redis, *ONLY_USER_1), retry={"auto_replay": "10ms"})
    redis.plant("user:2")
    change(mysql, [2])

    def refusals():
        return redis.client.info("errorstats").get("errorstat_NOPERM", {"count": 0})["count"]

    until(lambda: refusals() > 400)
    [letter] = cachetail.dead_letters()
    assert 1 < letter["attempts"] < 20

    allow(redis, "~*")
    cachetail.wait()
    assert redis.keys() == set()
    assert cachetail.dead_letters() == []


def test_wait_for_one_mapping_ignores_the_others(mysql, redis, cachetail, journal):
    mysql.sql("CREATE TABLE orders (id INT PRIMARY KEY)", "CREATE TABLE tags (id INT PRIMARY KEY)")
    cachetail.start(
        USERS,
        mapping("orders", "order:{id}"),
        mapping("tags", "tag:{id}"),
        mapping("users", "order:{version}", "buyers", when={"id": 2}),
        redis=allow(redis, "~cachetail*", "~user:*", "~tag:*"),
    )
    redis.plant("user:1", "order:1", "tag:1")
    cachetail.run("sweep", "pause")

    change(mysql, [1])
    mysql.sql("INSERT INTO orders VALUES (1)", "TRUNCATE tags")

    cachetail.run("wait", "--mapping", "users")
    assert redis.keys() == {"order:1", "tag:1"}
    for sharer in "orders", "buyers":
        assert "1 dead letter" in cachetail.run("wait", "--mapping", sharer, status=1).stderr
    paused = cachetail.run("wait", "--mapping", "tags", "--timeout", "2s", status=1)
    assert '"tags" is paused' in paused.stderr


def test_a_short_outage_leaves_no_letters(mysql, redis, cachetail):
    cachetail.start(USERS, redis={"timeout": "200ms"}, retry={"auto_replay": "never"})
    redis.plant("user:1", "user:2")
    cachetail.wait()
    redis.client.save()
    redis.kill()

    change(mysql, [1])
    cachetail.await_log("trying again")
    assert "Redis" in cachetail.wait(timeout=1, status=1).stderr
    redis.start()
    cachetail.wait()

    assert redis.keys() == {"user:2"}


@pytest.mark.parametrize("count", [3, 60000])
def test_a_long_outage_mends_itself(mysql, redis, cachetail, journal, count):
    cachetail.start(USERS, retry={"give_up_after": "300ms", "auto_replay": "1h"})
    redis.plant(*keys_of(range(count + 1)))
    cachetail.wait()
    redis.client.save()
    redis.kill()

    for start in range(0, count, 5000):
        change(mysql, range(start, min(start + 5000, count)))
    until(cachetail.dead_letters)
    assert "dead letter" in cachetail.wait(timeout=3, status=1).stderr
    assert len(cachetail.dead_letters()) <= min(count, 10004)
    redis.start()
    cachetail.wait()

    assert redis.keys() == keys_of([count])
    assert cachetail.dead_letters() == []
    assert calls(redis, "scan") == 0


def test_a_hung_node_delays_no_other(mysql, own, new_cachetail, journal):
    nodes = hung, *others = [own(Redis()) for _ in range(3)]
    cachetail = new_cachetail(
        mysql=mysql,
        redis={"all": [node.address for node in nodes], "timeout": "10m"},
        retry={"give_up_after": "10m"},
        settle="1s",
    )
    padding = "x" * 200
    cachetail.start(mapping("users", f"user:{{id}}:{padding}"))
    first, last, untouched = (f"user:{n}:{padding}" for n in (0, 29999, 30000))
    for node in nodes:
        node.plant(first, last, untouched)
    cachetail.wait()
    hung.pause()

    # Several times what a node's queue holds.
    for start in range(0, 30000, 3000):
        change(mysql, range(start, start + 3000))
    until(lambda: all(node.keys() == {untouched} for node in others))
    others[0].plant(last)
    until(lambda: others[0].keys() == {untouched}, what="the settle pass")

    hung.resume()
    cachetail.wait()
    assert hung.keys() == {untouched}
    assert cachetail.dead_letters() == []


def test_a_letter_stays_until_every_node_has_deleted_its_key(mysql, own, new_cachetail):
    willing, unwilling = own(Redis()), own(Redis())
    allow(willing, "~*")
    allow(unwilling, "~cachetail*")
    nodes = {"all": [willing.address, unwilling.address], "user": "tail", "password": "pw"}
    cachetail = new_cachetail(mysql=mysql, redis=nodes, retry={"auto_replay": "never"})
    cachetail.start(USERS)
    unwilling.plant("user:1")

    change(mysql, [1])
    cachetail.wait(status=1)
    cachetail.run("dlq", "replay", status=1)
    allow(unwilling, "~*")
    cachetail.run("dlq", "replay")

    assert unwilling.keys() == set()


def test_delete_rate_paces_deletes(mysql, redis, cachetail):
    cachetail.start(USERS, delete_rate=1000)
    redis.plant(*keys_of(range(1001)))

    change(mysql, range(1000))

    until(lambda: 200 < len(redis.keys()) < 800, what="a backfill that is part done")
    cachetail.wait()
    assert redis.keys() == {"user:1000"}
    assert calls(redis, "unlink") >= 2 * 1000 / 50


def test_refused_keys_take_little_memory(mysql, redis, new_cachetail):
    cachetail = new_cachetail(mysql=mysql, redis=allow(redis, "~cachetail*"), binary=PLAIN_BINARY)
    empty = cachetail.start(USERS, retry={"auto_replay": "never"})
    cachetail.wait()
    baseline = empty.peak_memory()
    count = 100_000
    change(mysql, range(count))
    assert f"{CAP + 1} dead letters" in cachetail.wait(timeout=600, status=1).stderr
    cachetail.stop()

    loaded = cachetail.start()
    cachetail.wait(timeout=600, status=1)
    assert loaded.peak_memory() - baseline < 800 * CAP


@pytest.mark.parametrize(
    ("journal", "cause", "replay"),
    [("kafka", "rows", "by hand"), ("sqlite", "rows", "auto"), ("sqlite", "sweep", "auto")],
)
def test_refused_keys_past_the_cap_share_a_letter(mysql, redis, cachetail, journal, cause, replay):
    mysql.sql("CREATE TABLE orders (id INT PRIMARY KEY)")
    refused = range(CAP + 2000)
    cachetail.start(
        USERS,
        mapping("orders", "order:{id}"),
        redis=allow(redis, "~cachetail*", "~order:*"),
        retry={"auto_replay": "never"},
    )
    redis.plant(*keys_of(refused))
    mysql.sql("INSERT INTO orders VALUES (1)")
    if cause == "rows":
        change(mysql, refused)
    else:
        mysql.sql("TRUNCATE users")
    mysql.sql("INSERT INTO orders VALUES (2)")

    cachetail.run("wait", "--mapping", "orders")
    cachetail.wait(timeout=600, status=1)
    until(lambda: "No sweeps" in cachetail.run("sweep", "list").stdout, 60)
    letters = cachetail.dead_letters()
    ranges = [letter for letter in letters if letter["kind"] == "range"]
    assert len(letters) - len(ranges) == CAP
    assert {(letter["mapping"], letter["node"]) for letter in ranges} == {("users", None)}

    # A replay that fails again must leave a letter that stands for the same keys.
    cachetail.run("dlq", "replay", status=1)
    cachetail.wait(timeout=600, status=1)
    until(lambda: "No sweeps" in cachetail.run("sweep", "list").stdout, 60)

    redis.plant("order:1", "order:2")
    allow(redis, "~*")
    if replay == "auto":
        cachetail.stop()
        cachetail.start(retry={"auto_replay": "1h"})
    else:
        cachetail.run("dlq", "replay", "--mapping", "users")
    cachetail.wait(timeout=60)

    assert redis.keys() == {"order:1", "order:2"}
    assert cachetail.dead_letters() == []


def test_a_refused_key_that_is_too_long_for_a_letter_holds_up_its_sweep(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE tags (id INT PRIMARY KEY, name MEDIUMTEXT)")
    cachetail.start(mapping("tags", "tag:{name}"), redis=allow(redis, "~cachetail*"))
    redis.plant("tag:" + "x" * 70000)

    mysql.sql("TRUNCATE tags")
    until(lambda: "is held up" in cachetail.wait(timeout=1, status=1).stderr)
    allow(redis, "~*")
    cachetail.wait()

    assert redis.keys() == set()
