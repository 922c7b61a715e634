"""The writes move to another server, while the one that is followed stays up."""

import pytest

from stack import MySQL, Proxy, mapping, until

USERS = mapping("users", "user:{id}")
CACHED = {"user:1", "user:2", "user:3"}
NO_LOG = ["--log-slave-updates=0"]


def touch(mysql, user):
    mysql.sql(f"UPDATE users SET n = n + 1 WHERE id = {user}")


def promote(replica):
    replica.replication_sql("STOP REPLICA")
    replica.replication_sql("RESET REPLICA ALL")
    replica.sql("SET GLOBAL read_only = OFF")


@pytest.fixture
def pair(own):
    """A source with the table, and a read-only replica that has caught up."""

    def make(version, *, gtids=True, flags=()):
        source = own(MySQL(version, gtids=gtids, flags=flags))
        source.sql(
            "CREATE TABLE users (id INT PRIMARY KEY, n INT)",
            "INSERT INTO users VALUES (1, 0), (2, 0), (3, 0)",
        )
        replica = own(source.replica(flags=["--read-only", *flags]))
        replica.catch_up(source)
        return source, replica

    return make


def test_every_connection_follows_a_name_that_moves(pair, own, redis, new_cachetail):
    old, new = pair("mariadb")
    old.sql("CREATE TABLE friends (user INT, friend INT)")
    name = own(Proxy(old.port))
    tail = new_cachetail(mysql=old.settings(port=name.port), redis=redis)
    friends = "SELECT friend FROM friends WHERE user = {id}"
    tail.start(USERS, mapping("users", "feed:{friend}", name="feed", keys_from=friends))
    touch(old, 1)  # so that the lookups and the polls have connections there too
    tail.wait()
    new.catch_up(old)
    redis.plant(*CACHED, "feed:7", "feed:8")

    promote(new)  # and the old one still takes writes
    name.target = new.port
    new.sql("INSERT INTO friends VALUES (2, 7)")
    touch(new, 2)
    tail.wait()

    assert redis.keys() == {"user:1", "user:3", "feed:8"}
    assert "leads to another server now" in tail.log


def test_a_name_that_moves_to_a_clone_sweeps(own, redis, new_cachetail):
    old, clone = (own(MySQL("mariadb", flags=["--server-id=1"])) for _ in range(2))
    old.sql("CREATE TABLE users (id INT PRIMARY KEY, n INT)", "INSERT INTO users VALUES (1, 0)")
    clone.sql("CREATE TABLE users (id INT PRIMARY KEY, n INT)")
    name = own(Proxy(old.port))
    tail = new_cachetail(mysql=old.settings(port=name.port), redis=redis)
    tail.start(USERS)
    tail.wait()
    redis.plant(*CACHED)

    name.target = clone.port
    tail.wait()

    assert redis.keys() == set()


def test_a_name_that_balances_moves_nothing(pair, own, redis, new_cachetail):
    source, replica = pair("mariadb")
    name = own(Proxy(source.port))
    tail = new_cachetail(mysql=source.settings(port=name.port), redis=redis)
    tail.start(USERS)
    tail.await_log("following the binlog")
    replica.replication_sql("STOP REPLICA")  # so that a move there would lose history
    touch(source, 1)
    tail.wait()
    redis.plant(*CACHED)

    name.others, name.target, name.accepted = [replica.port, source.port], replica.port, 0
    until(lambda: name.accepted >= 6)
    assert tail.log.count("following the binlog") == 1
    tail.stop()
    name.accepted = 0
    tail.start()
    touch(source, 2)

    until(lambda: redis.keys() == CACHED - {"user:2"})
    assert "history was lost" not in tail.log


@pytest.mark.parametrize(
    ("version", "gtids"), [("mariadb", True), ("mysql-5.7", True), ("mysql-5.7", False)]
)
def test_what_a_demoted_source_does_not_log_is_swept(version, gtids, pair, redis, new_cachetail):
    old, new = pair(version, gtids=gtids, flags=NO_LOG)
    tail = new_cachetail(mysql=old, redis=redis)
    tail.start(USERS)
    tail.wait()
    if version != "mariadb":
        tail.stop()  # so that only the checkpoint can tell
    redis.plant(*CACHED)

    promote(new)
    old.follow(new)
    touch(new, 1)
    old.catch_up(new)
    if version == "mariadb":
        until(lambda: not redis.keys())
        assert "log_slave_updates = ON" in tail.wait(timeout=1, status=1).stderr
    old.replication_sql("STOP REPLICA")
    if version != "mariadb":
        tail.start()
    tail.wait()

    assert redis.keys() == set()
    assert "changes that its binlog lacks" in tail.log


@pytest.mark.parametrize("version", ["mariadb", "mysql-5.7"])
def test_a_replica_serves_as_the_source_only_while_it_replicates(
    version, pair, redis, new_cachetail
):
    source, replica = pair(version)
    tail = new_cachetail(mysql=replica, redis=redis)
    tail.start(USERS)
    tail.wait()
    with replica.connect() as locker:
        locker.query("LOCK TABLES users READ")
        touch(source, 1)
        until(lambda: "has yet to apply" in tail.wait(timeout=1, status=None).stderr)
    tail.wait()

    source.kill()
    until(lambda: "is not replicating" in tail.run("check", status=None).stdout)
    assert "is not replicating" in tail.wait(timeout=1, status=1).stderr
    promote(replica)
    tail.wait()


@pytest.mark.parametrize("is_behind", [False, True])
def test_a_promoted_replica_without_a_log_sweeps_only_for_what_was_unread(
    is_behind, pair, redis, new_cachetail
):
    old, new = pair("mariadb", flags=NO_LOG)
    tail = new_cachetail(mysql=old, redis=redis)
    tail.start(USERS, mysql={"host": [old.address, new.address], "port": None})
    tail.wait()
    tail.stop()
    redis.plant(*CACHED)
    if is_behind:
        touch(old, 1)
        new.catch_up(old)

    old.kill()
    promote(new)
    tail.start()
    touch(new, 2)
    tail.wait()

    assert redis.keys() == (set() if is_behind else CACHED - {"user:2"})


def test_a_lost_transaction_whose_sequence_is_used_again_fails_wait(pair, redis, new_cachetail):
    old, new = pair("mariadb")
    tail = new_cachetail(mysql=old, redis=redis)
    tail.start(USERS, mysql={"host": [old.address, new.address], "port": None})
    new.replication_sql("STOP REPLICA")
    touch(old, 1)
    tail.wait()
    tail.stop()
    tail.start(role="apply")
    redis.plant(*CACHED)

    old.kill()
    promote(new)
    touch(new, 2)
    tail.wait(timeout=2, status=1)
    tail.start(role="tail")
    tail.wait()

    assert redis.keys() == set()


def test_a_replicas_own_statements_do_not_count_as_the_sources(pair, redis, new_cachetail):
    source, replica = pair("mariadb")
    tail = new_cachetail(mysql=source.settings(replicas=[replica.address]), redis=redis)
    tail.start(USERS)
    tail.wait()
    replica.sql("STOP SLAVE SQL_THREAD", *["OPTIMIZE TABLE users"] * 3)

    touch(source, 1)
    tail.wait(timeout=2, status=1)
    redis.plant(*CACHED)
    replica.sql("START SLAVE")
    tail.wait()

    assert redis.keys() == CACHED - {"user:1"}
