"""Several caches on one Kafka journal."""

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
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


def read_checkpoint(kafka, name):
    consumer = Consumer({"bootstrap.servers": kafka.bootstrap(), "group.id": f"{name}.test"})
    place = TopicPartition(f"{name}.checkpoint", 0, 0)
    first, end = consumer.get_watermark_offsets(place, timeout=30)
    consumer.assign([place])
    values = {message.key(): message.value() for message in consumer.consume(end - first, 30)}
    consumer.close()
    return values[b"checkpoint"]


def write_checkpoint(kafka, name, value):
    producer = Producer({"bootstrap.servers": kafka.bootstrap()})
    producer.produce(f"{name}.checkpoint", value, b"checkpoint", partition=0)
    assert producer.flush(30) == 0


@on_kafka
@on_servers("mysql-8.4+gtids")
def test_a_target_may_be_added_just_as_history_is_lost(mysql, cachetail, kafka, eu, journal):
    """The tail has said so in the journal, and its checkpoint is still the old one."""
    cachetail.wait()
    cachetail.stop()
    lost = read_checkpoint(kafka, cachetail.name)
    mysql.sql("RESET BINARY LOGS AND GTIDS")
    cachetail.start()
    cachetail.wait()
    cachetail.stop()
    present = read_checkpoint(kafka, cachetail.name)

    write_checkpoint(kafka, cachetail.name, lost)
    eu.start(role="apply")
    write_checkpoint(kafka, cachetail.name, present)
    cachetail.start()

    eu.wait()


@on_kafka
def test_processes_that_begin_a_target_together_evict_nothing(eu, abroad, journal):
    abroad.plant(*KEYS)

    for service in [eu.spawn("run", "--role", "apply") for _ in range(3)]:
        service.await_ready()
    eu.wait()

    assert abroad.keys("user:*") == KEYS
    assert "begun anew" not in eu.log


@on_kafka
def test_what_is_for_another_target_has_no_settle_delay(cachetail, eu, journal):
    eu.start(role="apply")
    eu.wait()
    eu.stop()
    eu.start(role="apply", settle="1h")

    cachetail.wait()

    eu.wait()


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
    eu.configure(USER, mapping("users", "card:{id}", "card", fields=["id"]))

    assert "has not loaded it" in eu.run("warm", "card", status=1).stderr
    assert abroad.keys("card:*") == set()


@on_kafka
def test_warm_waits_for_a_tail_that_has_not_joined_its_group_yet(mysql, redis, cachetail, journal):
    """Such a tail runs, but looks like none. Here one that starts late stands in for it."""
    mysql.sql(*USERS)
    cachetail.start(USER).stop()
    without = cachetail.config_file.read_text()
    warm = cachetail.configure(USER, mapping("users", "card:{id}", "card", fields=["id"])).spawn(
        "warm", "card"
    )
    cachetail.await_log("whether a tail is starting")

    cachetail.config_file.write_text(without)
    cachetail.start()

    cachetail.await_log("has not loaded it")
    assert warm.await_exit() == 1
    assert redis.keys("card:*") == set()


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
