"""The whole service, while its journal fails."""

import resource
import shutil

import pytest

from stack import Kafka, mapping, until
from stack.cachetail import PLAIN_BINARY
from support import on_kafka
from support.journal import KEY, STATE, WRITE, Admin

USERS = mapping("users", "user:{id}")
MB = 1 << 20


@pytest.fixture(autouse=True)
def users(mysql):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY)", "INSERT INTO users VALUES (1), (2), (3)")


def insert_thousands(mysql, thousands):
    """The ids from 1000 on."""
    rows = ",".join(f"({n})" for n in range(1000))
    mysql.sql("CREATE TABLE numbers (n INT PRIMARY KEY)", f"INSERT INTO numbers VALUES {rows}")
    mysql.sql(
        "INSERT INTO users SELECT 1000 * (a.n + 1) + b.n FROM numbers a, numbers b "
        f"WHERE a.n < {thousands}"
    )


def test_a_kafka_outage_stalls_the_tail_in_bounded_memory(mysql, redis, own, new_cachetail):
    kafka = own(Kafka())
    cachetail = new_cachetail(mysql=mysql, redis=redis, kafka=kafka, binary=PLAIN_BINARY)
    stem = "user:" + "x" * 400
    service = cachetail.start(mapping("users", stem + ":{id}"))
    redis.plant(f"{stem}:1", f"{stem}:1000", f"{stem}:400999")

    kafka.kill()
    insert_thousands(mysql, 400)  # 160 MB of keys
    cachetail.await_log("cannot write to")
    kafka.start()
    cachetail.wait(timeout=120)

    assert redis.keys() == {f"{stem}:1"}
    assert service.peak_memory() < 64 * MB
    cachetail.stop()


def see_a_sweep_after(lose, cachetail, redis, when):
    service = cachetail.start(USERS)
    cachetail.wait()
    redis.plant("user:1", "user:1:session")

    if when == "stopped":
        service.stop()
    lose()
    if when == "stopped":
        service.start()
    until(lambda: redis.keys() == {"user:1:session"})


@on_kafka
@pytest.mark.parametrize("topic", ["invalidations", "checkpoint", "dead-letters"])
@pytest.mark.parametrize("when", ["stopped", "running"])
def test_a_lost_topic_leads_to_a_sweep(mysql, redis, kafka, cachetail, journal, topic, when):
    see_a_sweep_after(
        lambda: Admin(kafka).delete(f"{cachetail.name}.{topic}"), cachetail, redis, when
    )

    cachetail.wait()
    redis.plant("user:2", "user:3")
    mysql.sql("DELETE FROM users WHERE id = 2")
    cachetail.wait()
    assert redis.keys() == {"user:1:session", "user:3"}


@pytest.mark.parametrize("when", ["stopped", "running"])
def test_a_lost_state_folder_leads_to_a_sweep(redis, cachetail, when):
    see_a_sweep_after(lambda: shutil.rmtree(cachetail.state_dir), cachetail, redis, when)
    cachetail.wait()


def test_a_lost_checkpoint_leads_to_a_sweep(mysql, redis, cachetail, open_journal, journal):
    service = cachetail.start(USERS)
    cachetail.wait()
    service.stop()
    redis.plant("user:1", "user:1:session")
    mysql.sql("DELETE FROM users WHERE id = 1")
    command = open_journal(cachetail, WRITE)
    assert command.get("checkpoint")
    command.put(STATE, [("checkpoint", None)])

    service.start()
    cachetail.wait()
    assert redis.keys() == {"user:1:session"}


def test_a_backlog_larger_than_the_disk_gets_through(mysql, redis, cachetail):
    stem = "user:" + "x" * 200
    service = cachetail.start(mapping("users", stem + ":{id}"))
    resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (3 * MB, 3 * MB))
    redis.plant(f"{stem}:1", f"{stem}:1000", f"{stem}:40999")

    insert_thousands(mysql, 40)  # 8 MB of keys
    until(lambda: redis.keys() == {f"{stem}:1"}, 90)


def test_a_second_service_on_one_state_folder_is_refused(mysql, redis, cachetail):
    cachetail.start(USERS)
    assert "already running" in cachetail.run("run", status=2).stderr
    redis.plant("user:1", "user:2")
    mysql.sql("DELETE FROM users WHERE id = 1")
    cachetail.wait()
    assert redis.keys() == {"user:2"}


@on_kafka
def test_a_standby_takes_over_from_a_killed_service(mysql, redis, cachetail, journal):
    active = cachetail.start(USERS)
    cachetail.wait()
    cachetail.start()
    redis.plant("user:1", "user:2")

    active.kill()
    assert active.await_exit() == -9
    mysql.sql("DELETE FROM users WHERE id = 1")
    until(lambda: redis.keys() == {"user:2"})
    cachetail.wait()
    assert redis.keys() == {"user:2"}


def test_a_dropped_letter_is_not_replayed(mysql, redis, cachetail, open_journal, journal):
    cachetail.configure(USERS, retry={"auto_replay": "100ms"})
    open_journal(cachetail).put_letters(
        [[KEY, 0, 0, "refused", "users", key] for key in ["user:1", "user:2"]]
    )
    redis.plant("user:1", "user:2")
    cachetail.run("dlq", "drop", "--key", "user:2")

    cachetail.start()
    until(lambda: not cachetail.dead_letters())
    assert redis.keys() == {"user:2"}
