"""The apply role and what may befall its journal."""

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from stack import mapping, until
from stack.cachetail import PLAIN_BINARY
from support import on_kafka
from support.journal import Admin, done
from support.target import USERS, assert_quiet, change, keys_of, users_table  # noqa: F401


@pytest.fixture
def append(request, cachetail, journal):
    """append(bytes) writes a record to partition 0, as a stranger would."""

    def to_kafka(record):
        producer = Producer({"bootstrap.servers": request.getfixturevalue("kafka").bootstrap()})
        producer.produce(f"{cachetail.name}.invalidations", record, partition=0)
        assert producer.flush(30) == 0

    def to_sqlite(record):
        with cachetail.open_sqlite() as db:
            insert = "INSERT INTO records SELECT max(offset) + 1, max(total), ? FROM records"
            db.execute(insert, [record])

    return to_kafka if journal == "kafka" else to_sqlite


def test_a_malformed_record_stops_nothing(mysql, redis, cachetail, append):
    cachetail.start(USERS)
    redis.plant("user:1", "user:2", "session:1")

    # It is cut short, so it may have named any key.
    append(b"\x12\x20\x0a\x05users\x12\x06use")
    cachetail.wait()

    assert redis.keys() == {"session:1"}
    assert "set aside" in cachetail.log
    assert len(cachetail.dead_letters()) == 1

    redis.plant("user:1", "user:2")
    change(mysql, [1])
    cachetail.wait()

    assert redis.keys() == {"user:2", "session:1"}
    assert_quiet(cachetail, redis)


@on_kafka
def test_retention_overtakes_a_cursor(mysql, redis, kafka, cachetail, journal):
    cachetail.configure(USERS)
    cachetail.start(role="tail")
    worker = cachetail.start(role="apply")
    cachetail.wait()
    worker.stop()
    redis.plant("user:1", "session:1")
    change(mysql, [1])
    cachetail.wait(timeout=2, status=1)

    admin, topic = Admin(kafka), f"{cachetail.name}.invalidations"
    done(admin.client.delete_records([TopicPartition(topic, n, -1) for n in range(4)]))
    cachetail.start(role="apply")
    cachetail.wait()

    assert redis.keys() == {"session:1"}
    assert_quiet(cachetail, redis)


@pytest.mark.parametrize("lost", ["checkpoint", "progress"])
def test_a_lost_place_causes_a_sweep(mysql, redis, cachetail, lost):
    cachetail.start(USERS)
    cachetail.wait()
    cachetail.stop()
    redis.plant("user:1", "session:1")

    with cachetail.open_sqlite() as db:
        db.execute("DELETE FROM shelves WHERE CAST(name AS TEXT) LIKE ?", [f"{lost}%"])
        db.execute("DELETE FROM records WHERE offset = 0")
    cachetail.start()
    cachetail.wait()

    assert redis.keys() == {"session:1"}
    assert_quiet(cachetail, redis)


@on_kafka
def test_two_workers_share_the_partitions_and_survive_a_kill(mysql, redis, cachetail, journal):
    cachetail.configure(USERS, settle="1s")
    cachetail.start(role="tail")
    doomed, survivor = cachetail.start(role="apply"), cachetail.start(role="apply")
    until(lambda: "applying partition" in doomed.log and "applying partition" in survivor.log)
    cachetail.wait()
    redis.plant(*keys_of(range(201)))

    change(mysql, range(100))
    until(lambda: len(redis.keys()) == 101, what="both workers' first pass")
    doomed.kill()
    redis.plant(*keys_of(range(100)))
    change(mysql, range(100, 200))
    cachetail.wait(timeout=60)

    assert redis.keys() == {"user:200"}


@on_kafka
def test_by_default_a_second_worker_stands_by_until_it_has_a_partition(
    mysql, redis, kafka, cachetail, journal
):
    cachetail.configure(USERS, kafka={"partitions": None})
    topic, admin = f"{cachetail.name}.invalidations", Admin(kafka)
    cachetail.start(role="tail")
    first = cachetail.start(role="apply")
    cachetail.wait()
    assert len(admin.topics()[topic].partitions) == 1
    second = cachetail.start(role="apply")
    redis.plant(*keys_of(range(201)))
    change(mysql, range(100))
    cachetail.wait(timeout=60)
    assert redis.keys() == set(keys_of(range(100, 201)))

    done(admin.client.create_partitions([NewPartitions(topic, 2)]))
    until(lambda: "applying partition 1" in first.log + second.log, 60)
    until(lambda: "applying partition" in second.log, 60)
    change(mysql, range(100, 200))
    cachetail.wait(timeout=60)

    assert redis.keys() == {"user:200"}
    assert "applying partition" in first.log and "applying partition" in second.log


def test_a_kill_between_the_passes_loses_nothing(mysql, redis, cachetail):
    cachetail.start(USERS, settle="1h")
    redis.plant("user:1", "user:2")
    change(mysql, [1])
    until(lambda: redis.keys() == {"user:2"})

    cachetail.kill()
    redis.plant("user:1")
    cachetail.start(settle="50ms")
    cachetail.wait()

    assert redis.keys() == {"user:2"}


def test_a_settle_pass_that_is_far_behind_costs_no_memory(mysql, redis, new_cachetail, journal):
    padding = "x" * 200
    cachetail = new_cachetail(mysql=mysql, redis=redis, binary=PLAIN_BINARY, settle="1h")
    cachetail.configure(mapping("users", f"user:{{id}}:{padding}"))
    cachetail.start(role="tail")
    worker = cachetail.start(role="apply")
    redis.plant(f"user:0:{padding}")

    # 100 MB of keys.
    change(mysql, range(1, 1001))
    mysql.sql(
        "INSERT INTO users (id) SELECT a.id * 1000 + b.id FROM users a, users b WHERE a.id <= 500"
    )
    change(mysql, [0])
    until(lambda: not redis.keys(), 60, "the first pass")

    assert worker.peak_memory() < 48 << 20
