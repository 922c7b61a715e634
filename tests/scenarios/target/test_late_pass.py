"""The passes after the settle pass, which remove what a slow reader has written back."""

import pytest

from stack import MySQL, Redis, mapping, until
from support.target import USERS, allow, calls, change, users_table  # noqa: F401

NOT_YET = ["50ms", "1h"]
SOON = ["50ms", "200ms"]


def wait_for_all(cachetail, timeout=60, status=0):
    return cachetail.run("wait", "--all", "--timeout", f"{timeout}s", status=status)


def restart(cachetail, **settings):
    cachetail.stop()
    cachetail.start(**settings)


def test_each_delay_is_one_more_pass(mysql, redis, cachetail, journal):
    cachetail.start(USERS, settle=["2s", "5s", "8s"])
    redis.plant("user:1", "user:2")

    change(mysql, [1])
    for _ in range(3):
        until(lambda: not redis.client.exists("user:1"), what="the next pass")
        redis.plant("user:1")
    wait_for_all(cachetail)

    assert redis.keys() == {"user:2"}


@pytest.mark.parametrize("statement", ["UPDATE users SET version = 9", "TRUNCATE users"])
def test_a_late_pass_outlasts_a_crash(mysql, redis, cachetail, journal, statement):
    change(mysql, [1])
    cachetail.start(USERS, settle=NOT_YET)
    mysql.sql(statement)
    cachetail.wait()
    redis.plant("user:1", "session:1")
    until(lambda: "late pass" in wait_for_all(cachetail, timeout=1, status=1).stderr)

    cachetail.kill()
    cachetail.start(settle=SOON)
    wait_for_all(cachetail)

    assert redis.keys() == {"session:1"}


def test_one_delay_means_no_late_pass(mysql, redis, cachetail):
    cachetail.start(USERS, settle=NOT_YET)
    change(mysql, [1])
    cachetail.wait()
    redis.plant("user:1")

    restart(cachetail, settle="50ms")
    wait_for_all(cachetail)

    assert redis.keys() == {"user:1"}


def test_a_hot_key_is_deleted_once_in_a_stretch(mysql, redis, cachetail):
    cachetail.start(USERS, settle=NOT_YET)
    for _ in range(20):
        change(mysql, [1])
        cachetail.wait()
    cachetail.stop()
    before = calls(redis, "unlink")

    cachetail.start(settle=SOON)
    wait_for_all(cachetail)

    assert calls(redis, "unlink") - before == 1


def test_a_late_pass_refreshes(mysql, redis, cachetail):
    refreshed = mapping("users", "user:{id}", fields=["version"], action="refresh")
    cachetail.start(refreshed, settle=NOT_YET)
    change(mysql, [1])
    cachetail.wait()
    redis.plant("user:1")

    restart(cachetail, settle=SOON)
    wait_for_all(cachetail)

    assert redis.client.get("user:1") == '{"version":0}'


def test_a_late_pass_that_is_refused_leaves_a_letter(mysql, redis, cachetail):
    cachetail.start(USERS, settle=NOT_YET, redis=allow(redis, "~*"), retry={"auto_replay": "never"})
    change(mysql, [1])
    cachetail.wait()
    redis.plant("user:1")
    allow(redis, "~cachetail*")

    restart(cachetail, settle=SOON)
    until(cachetail.dead_letters)
    wait_for_all(cachetail, status=1)
    allow(redis, "~*")
    cachetail.run("dlq", "replay")

    assert redis.keys() == set()


def test_a_late_pass_that_redis_has_lost_is_made_again(mysql, own, new_cachetail):
    redis = own(Redis())
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    cachetail.start(USERS, settle=NOT_YET)
    change(mysql, [1])
    cachetail.wait()
    redis.plant("user:1", "user:2")
    redis.client.save()
    restart(cachetail, settle=SOON)
    wait_for_all(cachetail)

    redis.kill()
    redis.start()
    wait_for_all(cachetail)

    assert redis.keys() == {"user:2"}


def test_a_replica_that_was_left_out_gets_its_late_pass(mysql, redis, own, new_cachetail):
    source = own(MySQL(mysql.version, gtids=True))
    source.sql(mysql.sql("SHOW CREATE TABLE users")[0][1])
    replica = own(source.replica())
    replica.catch_up(source)
    servers = source.settings(replicas=[replica.address], replica_timeout="200ms")
    cachetail = new_cachetail(mysql=servers, redis=redis)
    cachetail.start(USERS, settle=SOON)
    replica.replication_sql("STOP REPLICA")
    change(source, [1])
    until(lambda: calls(redis, "unlink") >= 3, what="the passes without the replica")
    cachetail.wait(timeout=1, status=1)
    restart(cachetail, settle=NOT_YET)
    replica.replication_sql("START REPLICA")
    cachetail.wait()
    redis.plant("user:1", "user:2")

    restart(cachetail, settle=SOON)
    wait_for_all(cachetail)

    assert redis.keys() == {"user:2"}


@pytest.mark.parametrize(("settle", "options"), [("1h", []), (NOT_YET, ["--all"])])
def test_wait_does_not_vouch_for_a_delay_that_is_not_loaded(cachetail, settle, options):
    cachetail.start(USERS)
    cachetail.wait()
    cachetail.configure(settle=settle)

    until(lambda: "reload" in cachetail.run("wait", *options, "--timeout", "1s", status=1).stderr)
