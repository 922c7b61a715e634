"""The second pass: it comes after every server that readers read shows the change."""

import threading

import pytest

from stack import MySQL, mapping, until
from support import on_servers
from support.target import USERS, assert_quiet, change, keys_of, users_table  # noqa: F401


def cache_again(redis, key):
    """Plays a reader that reloads the old row as soon as the first pass has removed it."""
    until(lambda: not redis.client.exists(key), what="the first pass")
    redis.plant(key)


def source_like(own, mysql, *flags):
    source = own(MySQL(mysql.version, gtids=mysql.gtids, flags=flags))
    source.sql(mysql.sql("SHOW CREATE TABLE users")[0][1])
    return source


def test_a_key_cached_between_the_passes_goes_again(mysql, redis, cachetail, journal):
    cachetail.start(USERS, settle="2s")
    redis.plant("user:1", "user:2")

    change(mysql, [1])
    cache_again(redis, "user:1")
    cachetail.wait()

    assert redis.keys() == {"user:2"}


@on_servers("mysql-8.4", "mysql-8.4+gtids", "mariadb")
def test_a_key_cached_while_a_commit_waits_on_semi_sync(mysql, redis, own, new_cachetail):
    if mysql.is_mariadb:
        source = source_like(own, mysql, "--rpl-semi-sync-master-wait-point=AFTER_SYNC")
        switch = "rpl_semi_sync_master"
    else:
        source = source_like(own, mysql, "--plugin-load-add=semisync_source.so")
        switch = "rpl_semi_sync_source"
    cachetail = new_cachetail(mysql=source, redis=redis)
    cachetail.start(USERS)
    redis.plant("user:1", "user:2")
    source.set_globals(**{f"{switch}_timeout": 600000, f"{switch}_enabled": "ON"})

    with source.connect() as writer:
        commit = threading.Thread(target=writer.query, args=["INSERT INTO users VALUES (1, 0)"])
        commit.start()
        cache_again(redis, "user:1")
        cachetail.wait(timeout=2, status=1)
        assert source.sql("SELECT * FROM users") == []
        redis.plant("user:1")
        source.set_globals(**{f"{switch}_enabled": "OFF"})
        commit.join()
    cachetail.wait()

    assert redis.keys() == {"user:2"}


@pytest.mark.parametrize(
    ("mysql", "delay"),
    [("mysql-8.4", 2), ("mysql-8.4+gtids", 10), ("mariadb", 2)],
    indirect=["mysql"],
)
def test_a_key_cached_from_a_replica_that_is_behind(mysql, redis, own, new_cachetail, delay):
    source = source_like(own, mysql)
    replica = own(source.replica())
    replica.catch_up(source)
    cachetail = new_cachetail(mysql=source.settings(replicas=[replica.address]), redis=redis)
    cachetail.start(USERS)
    cachetail.wait()
    replica.replication_sql("STOP REPLICA")
    replica.replication_sql(f"CHANGE REPLICATION SOURCE TO SOURCE_DELAY = {delay}")
    replica.replication_sql("START REPLICA")
    redis.plant("user:1", "user:2")

    change(source, [1])
    cache_again(redis, "user:1")
    cachetail.wait()

    assert replica.sql("SELECT id FROM users") == [(1,)]
    assert redis.keys() == {"user:2"}
    assert "left out" not in cachetail.log


@on_servers("mariadb")
def test_a_stopped_replica_is_left_out_and_made_up_to(mysql, redis, own, new_cachetail, journal):
    source = source_like(own, mysql)
    replica = own(source.replica())
    replica.catch_up(source)
    settings = source.settings(replicas=[replica.address], replica_timeout="2s")
    cachetail = new_cachetail(mysql=settings, redis=redis, settle="500ms")
    cachetail.start(USERS)
    cachetail.wait()
    replica.replication_sql("STOP REPLICA")
    redis.plant("user:1")

    change(source, [1])
    cache_again(redis, "user:1")
    until(lambda: not redis.keys(), what="the settle pass, without the replica")

    # The debt outlives the process, and the replica is not waited for again.
    cachetail.stop()
    cachetail.start(mysql={"replica_timeout": "1h"})
    redis.plant("user:2")
    change(source, range(2, 10))
    cache_again(redis, "user:2")
    until(lambda: not redis.keys(), what="the settle pass, without the replica")
    assert f"replica {replica.address}" in cachetail.wait(timeout=2, status=1).stderr

    redis.plant(*keys_of(range(1, 11)))
    replica.replication_sql("START REPLICA")
    cachetail.wait()

    assert redis.keys() == {"user:10"}
    assert_quiet(cachetail, redis)


@on_servers("mariadb")
def test_a_replica_that_is_always_too_far_behind(mysql, redis, own, new_cachetail, journal):
    source = source_like(own, mysql)
    replica = own(source.replica(delay=3))
    settings = source.settings(replicas=[replica.address], replica_timeout="500ms")
    cachetail = new_cachetail(mysql=settings, redis=redis)
    cachetail.start(USERS)
    change(source, [1])
    cachetail.await_log("left out")

    # Traffic goes on for as long as the wait does.
    change(source, [2])
    waiting = cachetail.spawn("wait")
    while waiting.running:
        change(source, [100])
        if not replica.sql("SHOW TABLES") or not replica.sql("SELECT * FROM users WHERE id = 2"):
            redis.plant("user:2")

    assert waiting.await_exit() == 0, waiting.log
    assert redis.keys() == set()
    assert_quiet(cachetail, redis, 0)


@on_servers("mariadb")
def test_a_replica_that_is_gone_can_be_struck_off(mysql, redis, own, cachetail):
    replica = own(MySQL("mariadb"))
    replica.kill()
    cachetail.start(USERS, mysql={"replicas": [replica.address], "replica_timeout": "100ms"})
    change(mysql, [1])
    assert "still pending" in cachetail.wait(timeout=2, status=1).stderr

    cachetail.stop()
    cachetail.start(mysql={"replicas": None})

    cachetail.wait()


@on_servers("mysql-8.4+gtids")
def test_lost_history_releases_what_waits_for_it(mysql, redis, own, new_cachetail):
    source = source_like(own, mysql)
    cachetail = new_cachetail(mysql=source, redis=redis)
    cachetail.configure(USERS)
    tail = cachetail.start(role="tail")
    for n in range(5):
        change(source, [n])
    cachetail.wait(timeout=2, status=1)
    tail.stop()
    source.sql("RESET BINARY LOGS AND GTIDS")
    redis.plant("user:4")
    cachetail.start(role="apply")
    cache_again(redis, "user:4")

    cachetail.start(role="tail")
    cachetail.wait()

    assert redis.keys() == set()


def test_a_journal_that_hangs_holds_up_no_record_that_was_read(
    mysql, redis, own, kafka, new_cachetail
):
    source = source_like(own, mysql)
    source.sql("CREATE TABLE tags (id INT PRIMARY KEY)")
    replica = own(source.replica())
    replica.catch_up(source)
    cachetail = new_cachetail(
        mysql=source.settings(replicas=[replica.address], replica_timeout="1h"),
        redis=redis,
        kafka=kafka.settings(partitions=1),
    )
    cachetail.start(USERS, mapping("tags", "tag:{id}:{*}"))
    cachetail.wait()
    replica.replication_sql("STOP REPLICA")
    redis.plant("user:1", "tag:4999:page")
    # So many sweeps that their settle pass has to ask the journal what they can be merged into.
    source.sql("INSERT INTO tags VALUES " + ", ".join(f"({n})" for n in range(5000)))
    until(lambda: redis.keys() == {"user:1"})
    until(lambda: "No sweeps" in cachetail.run("sweep", "list").stdout)
    change(source, [1])
    cache_again(redis, "user:1")
    cachetail.wait(timeout=1, status=1)

    kafka.brokers[0].pause()
    try:
        replica.replication_sql("START REPLICA")
        until(lambda: not redis.keys(), what="the settle pass")
        # That is logged once the journal has been waited for in vain.
        assert "cannot merge" not in cachetail.log
    finally:
        kafka.brokers[0].resume()
    cachetail.wait(60)
