"""Several caches on one Kafka journal."""

import pytest
from confluent_kafka.admin import AdminClient

from stack import Redis, mapping, until
from support import on_kafka, on_servers
from support.monitoring import USERS, Metrics

USER = mapping("users", "user:{id}")
KEYS = {"user:1", "user:2", "user:3"}


@pytest.fixture
def abroad(own):
    return own(Redis())


@pytest.fixture
def eu(mysql, cachetail, new_cachetail, abroad):
    """A second target, not yet started. The first, which has no name, runs both roles."""
    mysql.sql(*USERS)
    cachetail.start(USER)
    instance = new_cachetail(mysql=mysql, redis=abroad, name=cachetail.name, target="eu")
    yield instance.configure(USER)
    instance.stop()


@on_kafka
def test_a_new_target_starts_at_the_end_and_then_keeps_its_own_cursors(
    mysql, redis, cachetail, own, eu, abroad, journal
):
    mysql.sql("TRUNCATE users", USERS[1])
    cachetail.wait()
    assert "for the target eu" in eu.run("status", status=1).stdout
    for cache in redis, abroad:
        cache.plant(*KEYS)
    metrics = own(Metrics())
    service = eu.start(role="apply", metrics=metrics.address)
    eu.wait()
    assert abroad.keys("user:*") == KEYS

    mysql.sql("DELETE FROM users WHERE id = 1")
    eu.wait()
    assert abroad.keys("user:*") == KEYS - {"user:1"}
    assert 'cachetail_healthy{target="eu"} 1' in metrics.request("/metrics")[1]
    assert eu.json("status", status=None)["target"] == "eu"

    service.stop()
    mysql.sql("DELETE FROM users WHERE id = 2")
    cachetail.wait()
    assert (redis.keys("user:*"), abroad.keys("user:*")) == ({"user:3"}, {"user:2", "user:3"})
    service.start()
    eu.wait()
    assert abroad.keys("user:*") == {"user:3"}


@on_kafka
def test_sweeps_and_dead_letters_are_one_targets_own(mysql, redis, cachetail, eu, abroad, journal):
    abroad.client.execute_command("ACL", "SETUSER", "eu", "on", ">pw", "~cachetail*", "+@all")
    retry = {"auto_replay": "never"}
    eu.start(role="apply", redis=abroad.settings(user="eu", password="pw"), retry=retry)
    for cache in redis, abroad:
        cache.plant(*KEYS)

    mysql.sql("DELETE FROM users WHERE id = 1")
    until(eu.dead_letters, what="a dead letter")
    cachetail.wait()
    assert cachetail.dead_letters() == []

    redis.plant("user:1")
    abroad.client.execute_command("ACL", "SETUSER", "eu", "~*")
    eu.run("dlq", "replay")
    cachetail.run("sweep", "pause")
    eu.run("sweep", "start", "users")
    eu.wait()
    cachetail.run("sweep", "resume")
    cachetail.wait()
    assert (redis.keys("user:*"), abroad.keys("user:*")) == (KEYS, set())


@on_kafka
@pytest.mark.parametrize("lost", [["progress", "dead-letters"], ["dead-letters"]])
def test_a_target_that_has_lost_its_topics_is_swept_alone(
    redis, cachetail, kafka, eu, abroad, journal, lost
):
    service = eu.start(role="apply")
    eu.wait()
    service.stop()
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap()})
    topics = {f"{eu.name}.{table}.eu" for table in lost}
    for deletion in admin.delete_topics(list(topics)).values():
        deletion.result()
    until(lambda: not topics & admin.list_topics(timeout=30).topics.keys())
    for cache in redis, abroad:
        cache.plant(*KEYS)

    service.start()
    eu.wait()
    cachetail.wait()

    assert (redis.keys("user:*"), abroad.keys("user:*")) == (KEYS, set())


@on_kafka
@on_servers("mysql-8.4+gtids")
def test_a_target_waits_for_its_own_replicas_alone(mysql, own, cachetail, eu, abroad, journal):
    replica = own(mysql.replica())
    replica.catch_up(mysql)
    eu.start(role="apply", mysql={"replicas": [replica.address], "replica_timeout": "1h"})
    replica.sql("STOP REPLICA SQL_THREAD")
    abroad.plant(*KEYS)

    mysql.sql("DELETE FROM users WHERE id = 1")
    cachetail.wait()
    # The tail's shortcut has deleted it only in the other cache.
    until(lambda: not abroad.client.exists("user:1"), what="the first pass")
    abroad.plant("user:1")
    eu.wait(timeout=1, status=1)
    replica.sql("START REPLICA SQL_THREAD")
    eu.wait()

    assert abroad.keys("user:*") == KEYS - {"user:1"}


@on_kafka
def test_a_new_target_is_warmed_only_with_what_the_tail_follows(cachetail, eu, abroad, journal):
    until(lambda: cachetail.json("status", status=None)["processes"]["tail"], what="its claim")
    eu.configure(USER, mapping("users", "card:{id}", "card", fields=["id"]))

    assert "has not loaded it" in eu.run("warm", "card", status=1).stderr
    assert abroad.keys("card:*") == set()


@on_kafka
def test_a_named_target_may_run_the_tail(mysql, redis, cachetail, journal):
    mysql.sql(*USERS)
    redis.plant(*KEYS)
    cachetail.start(USER, target="eu")

    mysql.sql("DELETE FROM users WHERE id = 1")
    cachetail.wait()

    assert redis.keys("user:*") == KEYS - {"user:1"}


def test_a_target_needs_kafka(cachetail):
    cachetail.configure(USER, target="eu")

    assert '"target" needs a journal' in cachetail.run("check", "--offline", status=2).stderr
