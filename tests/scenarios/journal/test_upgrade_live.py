"""An earlier binary leaves work of every kind pending, and today's binary finishes it."""

import json

from stack import MySQL, Proxy, history, mapping, until
from stack.cachetail import BINARY
from support.target import allow

TABLES = ("users", "orders", "posts", "accounts", "tags")
ALL_BUT_ORDERS = ("~cachetail*", "~users:*", "~posts:*", "~accounts:*", "~tags:*")
# Enough that the keys past the first 10,000 become a range.
OUTAGE_ROWS = range(100, 30_000)


def listed(cachetail, command):
    lines = cachetail.run(command, "list", "--json").stdout.splitlines()
    return sorted(map(json.loads, lines), key=lambda item: json.dumps(item, sort_keys=True))


def status(cachetail):
    return cachetail.json("status", status=None)


def await_passes(cachetail):
    """`wait` cannot say when both passes are done, while there is more that is pending."""
    until(lambda: status(cachetail)["lag"] == {"tail": 0, "first": 0, "settle": 0}, 120)


def test_what_an_earlier_binary_left_pending_is_taken_up_whole(
    own, mysql_version, redis, new_cachetail, journal
):
    earlier = history.binary_of(history.BEFORE_THE_CORES)
    source = own(MySQL(mysql_version, gtids=True))
    replica = own(source.replica())
    for table in TABLES:
        source.sql(f"CREATE TABLE {table} (id INT PRIMARY KEY)")
    replica.catch_up(source)
    link = own(Proxy(redis.port))
    cachetail = new_cachetail(
        binary=earlier,
        mysql=source.settings(replicas=[replica.address], replica_timeout="2s"),
        redis=allow(redis, *ALL_BUT_ORDERS) | {"port": link.port},
        retry={"give_up_after": "200ms", "auto_replay": "never"},
    )
    cachetail.start(*(mapping(table, table + ":{id}") for table in TABLES))

    # History that is settled, and a prepared transaction.
    source.sql(*(f"INSERT INTO {table} VALUES (1), (2)" for table in TABLES if table != "orders"))
    prepared = own(source.connect()).cursor()
    for statement in "XA START 'x'", "DELETE FROM accounts WHERE id = 1", "XA END 'x'":
        prepared.execute(statement)
    prepared.execute("XA PREPARE 'x'")
    cachetail.wait()

    # Letters for a node that is down, and then for keys that it refuses.
    link.cut()
    source.sql(f"INSERT INTO users VALUES {', '.join(f'({n})' for n in OUTAGE_ROWS)}")
    until(lambda: any(letter["kind"] == "range" for letter in cachetail.dead_letters()), 120)
    await_passes(cachetail)
    link.heal()
    cachetail.await_log("answers again")
    source.sql("INSERT INTO orders VALUES (1), (2)")
    until(lambda: len(cachetail.dead_letters("--mapping", "orders", "--key", "orders:*")) == 2)

    # A paused sweep, and a change that the replica has yet to show.
    cachetail.run("sweep", "pause")
    source.sql("TRUNCATE posts")
    replica.catch_up(source)
    await_passes(cachetail)
    replica.replication_sql("STOP REPLICA")
    source.sql("INSERT INTO tags VALUES (3)")
    until(lambda: status(cachetail)["owed_replicas"])
    await_passes(cachetail)
    cachetail.stop()

    letters, sweeps = listed(cachetail, "dlq"), listed(cachetail, "sweep")
    assert {(sweep["mapping"], sweep["state"]) for sweep in sweeps} == {("posts", "paused")}
    lettered = {letter["key"] for letter in letters if letter["kind"] == "key"}
    outage = {f"users:{n}" for n in OUTAGE_ROWS}
    assert outage - lettered, "some keys must be known only to a range"
    owed = status(cachetail)["owed_replicas"]
    cached = outage | {f"{table}:{n}" for table in TABLES for n in (1, 2, 3)} | {"posts:new"}
    redis.plant(*cached)

    def assert_gone(*keys):
        cached.difference_update(keys)
        assert redis.keys() == cached

    cachetail.binary = BINARY
    assert (listed(cachetail, "dlq"), listed(cachetail, "sweep")) == (letters, sweeps)
    cachetail.start()
    source.sql("INSERT INTO users VALUES (3)")
    until(lambda: not redis.client.exists("users:3"))
    await_passes(cachetail)
    assert_gone("users:3")
    assert (listed(cachetail, "dlq"), listed(cachetail, "sweep")) == (letters, sweeps)
    assert status(cachetail)["dead_letters"] == len(letters)
    assert status(cachetail)["owed_replicas"] == owed

    replica.replication_sql("START REPLICA")
    until(lambda: status(cachetail)["owed_replicas"] == {})
    assert_gone("tags:3")

    allow(redis, "~*")
    cachetail.run("dlq", "replay")
    assert cachetail.dead_letters() == []
    assert_gone("orders:1", "orders:2", *outage)

    cachetail.run("sweep", "resume")
    cachetail.wait()
    assert_gone("posts:1", "posts:2", "posts:3")

    prepared.execute("XA COMMIT 'x'")
    cachetail.wait()
    assert_gone("accounts:1")
    cachetail.stop()
