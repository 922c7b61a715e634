"""The binlog is purged, reset, damaged or taken over by another server."""

from pathlib import Path

import pytest

from stack import MySQL, UnavailableError, mapping, until
from support import on_servers

KINDS = pytest.mark.parametrize(
    ("version", "gtids"), [("mysql-8.4", False), ("mysql-8.4", True), ("mariadb", True)]
)
USERS = mapping("users", "user:{id}")
CHECKPOINT = "name = CAST('checkpoint' AS BLOB)"
CACHED = {"user:1", "user:2", "user:3", "user:1:session"}


def create_users(mysql):
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, tag VARCHAR(20))",
        "INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c')",
        "CREATE TABLE other (n INT)",
    )


def touch(mysql, user):
    mysql.sql(f"UPDATE users SET tag = LEFT(MD5(tag), 20) WHERE id = {user}")


def reset_binlog(mysql):
    old = mysql.version in ("mysql-5.7", "mysql-8.0", "mariadb")
    mysql.sql("RESET MASTER" if old else "RESET BINARY LOGS AND GTIDS")


def purge_binlog(mysql):
    mysql.sql("FLUSH BINARY LOGS")
    newest, _ = mysql.position()

    def purged():  # a file that a dump or a commit still uses is left
        mysql.sql(f"PURGE BINARY LOGS TO '{newest}'")
        return len(mysql.sql("SHOW BINARY LOGS")) == 1

    until(purged)


@pytest.fixture
def source(own, version, gtids):
    server = own(MySQL(version, gtids=gtids))
    create_users(server)
    return server


@pytest.fixture
def tail(source, redis, new_cachetail):
    instance = new_cachetail(mysql=source, redis=redis)
    instance.start(USERS)
    return instance


def assert_swept_and_carries_on(source, redis, tail):
    tail.wait()
    assert redis.keys() == {"user:1:session"}
    redis.plant(*CACHED)
    touch(source, 2)
    tail.wait()
    assert redis.keys() == CACHED - {"user:2"}
    redis.plant(*CACHED)


@pytest.mark.matrix
def test_an_encrypted_binlog_is_recognised(own, redis, new_cachetail, tmp_path):
    # The installer leaves that package out, as it sets up a server for the whole system.
    if not Path("/usr/lib/mysql/plugin/file_key_management.so").exists():
        raise UnavailableError(
            "MariaDB's file_key_management plugin, of the package mariadb-server"
        )
    (tmp_path / "keys").write_text(f"1;{'ab' * 32}\n")
    flags = [
        "--plugin-load-add=file_key_management",
        f"--file-key-management-filename={tmp_path}/keys",
        "--encrypt-binlog",
    ]
    source = own(MySQL("mariadb", flags=flags))
    create_users(source)
    tail = new_cachetail(mysql=source, redis=redis)
    tail.start(USERS)
    redis.plant(*CACHED)
    touch(source, 1)
    tail.wait()
    tail.stop()
    tail.start()
    tail.wait()
    assert redis.keys() == CACHED - {"user:1"}


@KINDS
def test_lost_history_sweeps_and_carries_on(source, redis, tail):
    redis.plant(*CACHED)
    tail.stop()
    touch(source, 1)
    purge_binlog(source)
    tail.start()
    assert_swept_and_carries_on(source, redis, tail)
    assert tail.log.count("history was lost on MySQL") == 1

    tail.stop()
    touch(source, 1)
    reset_binlog(source)
    assert "timed out" in tail.wait(timeout=1, status=1).stderr
    tail.start()
    assert_swept_and_carries_on(source, redis, tail)

    # The new log grows past the checkpoint, with the same file name, offsets and GTIDs.
    tail.stop()
    reset_binlog(source)
    for _ in range(3):
        touch(source, 3)
    tail.start()
    assert_swept_and_carries_on(source, redis, tail)
    assert tail.log.count("history was lost on MySQL") == 3


@pytest.mark.parametrize(("version", "gtids"), [("mysql-8.4", False), ("mysql-5.7", True)])
def test_a_reset_under_a_running_tail(source, redis, tail):
    touch(source, 1)
    tail.wait()
    redis.plant(*CACHED)
    reset_binlog(source)
    touch(source, 1)
    assert_swept_and_carries_on(source, redis, tail)


@KINDS
def test_restarts_and_purges_that_lose_nothing_evict_nothing(source, redis, tail):
    redis.plant(*CACHED)
    # The checkpoint moves on although only other tables change.
    source.sql("INSERT INTO other VALUES (1)", "FLUSH BINARY LOGS", "INSERT INTO other VALUES (2)")
    tail.wait()
    tail.kill()
    source.sql(f"PURGE BINARY LOGS TO '{source.position()[0]}'")
    tail.start()

    # After a restart, another table gets the id that `users` had.
    source.restart()
    source.sql("INSERT INTO other VALUES (2)")
    touch(source, 1)
    tail.wait()
    source.kill()
    source.start()
    touch(source, 3)
    tail.wait()

    assert redis.keys() == CACHED - {"user:1", "user:3"}
    assert "history was lost" not in tail.log


@pytest.mark.parametrize(("version", "gtids"), [("mysql-5.7", False)])
def test_a_log_renamed_to_sort_earlier_sweeps(source, redis, tail):
    redis.plant(*CACHED)
    source.command += ["--log-bin=archive", "--log-bin-index=binlog.index"]
    source.restart()
    touch(source, 1)
    tail.await_log("history was lost")
    assert_swept_and_carries_on(source, redis, tail)


def promote(replica):
    replica.replication_sql("STOP REPLICA")
    replica.replication_sql("RESET REPLICA ALL")
    replica.sql("SET GLOBAL read_only = OFF")


@pytest.fixture
def pair(own, source, redis, new_cachetail):
    replica = own(source.replica(flags=["--read-only"]))
    replica.catch_up(source)
    instance = new_cachetail(mysql=source, redis=redis)
    instance.start(USERS, mysql={"host": [replica.address, source.address], "port": None})
    return replica, instance


@pytest.mark.parametrize(("version", "gtids"), [("mysql-8.4", True), ("mariadb", True)])
def test_a_failover_that_loses_nothing_evicts_nothing(source, redis, pair):
    replica, tail = pair
    redis.plant(*CACHED)
    tail.stop()
    touch(source, 1)  # which the tail will only find on the promoted server
    replica.catch_up(source)
    source.kill()
    promote(replica)
    touch(replica, 2)
    tail.start()
    tail.wait()
    assert redis.keys() == CACHED - {"user:1", "user:2"}


@pytest.mark.parametrize(("version", "gtids"), [("mysql-8.0", True)])
def test_a_switchover_is_followed_although_the_old_source_stays_up(source, redis, pair):
    replica, tail = pair
    redis.plant(*CACHED)
    source.sql("SET GLOBAL read_only = ON")
    promote(replica)
    touch(replica, 2)
    tail.wait()
    assert redis.keys() == CACHED - {"user:2"}


@KINDS
def test_a_promoted_server_that_lacks_transactions_sweeps(source, redis, pair):
    replica, tail = pair
    replica.replication_sql("STOP REPLICA")
    touch(source, 1)
    tail.wait()
    redis.plant(*CACHED)  # user:1 now holds a value that the replica never had
    source.kill()
    promote(replica)
    for _ in range(3):  # past the old source's offset and sequence number
        replica.sql("INSERT INTO other VALUES (1)")
    assert_swept_and_carries_on(replica, redis, tail)
    assert "history was lost" in tail.log


@pytest.mark.parametrize(("version", "gtids"), [("mysql-8.4", True), ("mariadb", True)])
def test_a_lost_transaction_counts_as_seen_even_ahead_of_the_checkpoint(source, redis, pair):
    replica, tail = pair
    replica.replication_sql("STOP REPLICA")
    tail.stop()
    with tail.open_sqlite() as db:
        [older] = db.execute(f"SELECT value FROM shelves WHERE {CHECKPOINT}")
        tail.start()
        touch(source, 1)
        tail.wait()
        tail.stop()
        # As if it had been killed between publishing the key and storing the checkpoint.
        db.execute(f"UPDATE shelves SET value = ? WHERE {CHECKPOINT}", older)
    redis.plant(*CACHED)
    source.kill()
    promote(replica)
    tail.start()
    assert_swept_and_carries_on(replica, redis, tail)


@pytest.mark.parametrize(("version", "gtids"), [("mysql-8.4", False), ("mariadb", True)])
def test_a_corrupt_event_sweeps(source, redis, tail):
    redis.plant(*CACHED)
    tail.stop()
    source.sql("UPDATE users SET tag = 'damage me' WHERE id = 1")
    name, _ = source.position()
    source.sql("FLUSH BINARY LOGS")
    log = source.data / name
    log.write_bytes(log.read_bytes().replace(b"damage me", b"damaged!!"))
    tail.start()
    assert_swept_and_carries_on(source, redis, tail)
    assert "corrupt" in tail.log


@on_servers("mysql-8.4", "mariadb")
def test_a_lost_checkpoint_sweeps(mysql, redis, cachetail):
    create_users(mysql)
    cachetail.start(USERS)
    cachetail.wait()
    cachetail.stop()
    redis.plant(*CACHED)
    touch(mysql, 1)
    cachetail.start(state_dir=cachetail.directory / "new-state")
    assert_swept_and_carries_on(mysql, redis, cachetail)


@pytest.fixture
def pair_with_lookups(own, source, redis, new_cachetail):
    source.sql(
        "CREATE TABLE teams (id INT PRIMARY KEY)",
        "CREATE TABLE members (team INT, member INT)",
        "INSERT INTO members VALUES (1, 7)",
    )
    replica = own(source.replica(flags=["--read-only"]))
    replica.catch_up(source)
    members = "SELECT member FROM members WHERE team = {id}"
    instance = new_cachetail(mysql=source, redis=redis)
    instance.start(
        USERS,
        mapping("teams", "member:{member}", keys_from=members),
        mysql={"host": [replica.address, source.address], "port": None},
    )
    return replica, instance


def await_blocked_lookup(source):
    blocked = "STATE LIKE 'Waiting for table%' AND INFO LIKE 'SELECT member%'"
    until(lambda: source.sql(f"SELECT 1 FROM information_schema.PROCESSLIST WHERE {blocked}"))


@pytest.mark.parametrize(("version", "gtids"), [("mysql-8.4", True)])
def test_a_lookup_of_a_lost_transaction_does_not_stop_the_settle_pass(
    source, redis, pair_with_lookups
):
    replica, tail = pair_with_lookups
    replica.replication_sql("STOP REPLICA")
    redis.plant(*CACHED, "member:7")
    with source.connect() as locker:
        locker.query("LOCK TABLES members WRITE")
        source.sql("INSERT INTO teams VALUES (1)")
        await_blocked_lookup(source)  # so its second run is still to come
        source.kill()
    promote(replica)
    tail.await_log("history was lost")
    assert_swept_and_carries_on(replica, redis, tail)


def in_journal(tail, statement, args=()):
    with tail.open_sqlite() as db:
        return db.execute(statement, args).fetchall()


@pytest.mark.parametrize(("version", "gtids"), [("mysql-8.4", True)])
def test_a_late_lookup_does_not_hide_a_lost_transaction_from_a_restart(
    source, redis, pair_with_lookups
):
    replica, tail = pair_with_lookups
    [older] = in_journal(tail, f"SELECT value FROM shelves WHERE {CHECKPOINT}")
    with source.connect() as locker:
        locker.query("LOCK TABLES members WRITE")
        source.sql("INSERT INTO teams VALUES (1)")
        await_blocked_lookup(source)
        replica.catch_up(source)
        replica.replication_sql("STOP REPLICA")
        records = in_journal(tail, "SELECT COUNT(*) FROM records")
        touch(source, 1)
        until(lambda: in_journal(tail, "SELECT COUNT(*) FROM records") > records)
    # The journal now ends with the lookup's keys, whose transaction the replica has.
    tail.wait()
    tail.stop()
    # As if it had been killed before it stored the checkpoint.
    in_journal(tail, f"UPDATE shelves SET value = ? WHERE {CHECKPOINT}", older)
    redis.plant(*CACHED)
    source.kill()
    promote(replica)
    tail.start()
    assert_swept_and_carries_on(replica, redis, tail)
