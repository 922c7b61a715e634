"""The journal is not the one that Redis was last kept by."""

import shutil

import pytest

from stack import MySQL, Redis, until
from support import on_kafka
from support.target import USERS, assert_quiet, change, users_table  # noqa: F401


def restart_from_snapshot(redis):
    redis.kill()
    redis.start()


@pytest.mark.parametrize("backup", ["running", "stopped"])
def test_a_restore_sweeps_and_a_snapshot_from_before_it_is_not_believed(
    mysql, redis, cachetail, tmp_path, backup
):
    service = cachetail.start(USERS)
    cachetail.wait()
    (service.pause if backup == "running" else service.stop)()
    shutil.copytree(cachetail.state_dir, tmp_path / "backup")
    (service.resume if backup == "running" else service.start)()
    for _ in range(15):  # offsets that the restored journal does not reach
        cachetail.wait()
    redis.plant("user:1", "user:2", "session:1")
    redis.client.save()

    service.stop()
    shutil.rmtree(cachetail.state_dir)
    shutil.copytree(tmp_path / "backup", cachetail.state_dir)
    service.start()
    change(mysql, [1])
    cachetail.wait()
    assert redis.keys() == {"session:1"}

    restart_from_snapshot(redis)
    cachetail.wait()
    assert redis.keys() == {"session:1"}


def test_wait_does_not_wait_for_a_sweep_that_a_restore_has_forgotten(redis, cachetail, tmp_path):
    service = cachetail.start(USERS)
    cachetail.wait()
    service.stop()
    shutil.copytree(cachetail.state_dir, tmp_path / "backup")
    service.start()
    for _ in range(15):
        cachetail.wait()
    restart_from_snapshot(redis)
    cachetail.wait()
    assert "sweeping every mapping" in cachetail.log

    service.stop()
    shutil.rmtree(cachetail.state_dir)
    shutil.copytree(tmp_path / "backup", cachetail.state_dir)
    service.start()

    cachetail.wait(timeout=20)


@pytest.mark.parametrize(
    ("journal", "left"), [("sqlite", "key"), ("sqlite", "script"), ("kafka", "key")]
)
def test_a_new_name_for_the_same_source_is_swept(
    mysql, redis, cachetail, new_cachetail, journal, left
):
    cachetail.start(USERS)
    cachetail.wait()
    cachetail.stop()
    if left == "script":
        redis.client.flushall()
    redis.plant("user:1", "session:1")
    if left == "key":
        redis.client.save()
        restart_from_snapshot(redis)
    change(mysql, [1])

    renamed = new_cachetail(mysql=mysql, redis=redis)
    renamed.start(USERS)
    renamed.wait()

    assert redis.keys() == {"session:1"}
    assert "this source was followed before" in renamed.log
    renamed.stop()
    renamed.start()
    assert_quiet(renamed, redis)


@pytest.fixture
def other_source(own):
    source = own(MySQL("mariadb"))
    source.sql("CREATE TABLE users (id INT PRIMARY KEY, version INT NOT NULL DEFAULT 0)")
    return source


def test_another_shard_s_first_start_evicts_nothing(redis, cachetail, new_cachetail, other_source):
    cachetail.start(USERS)
    cachetail.wait()
    redis.plant("user:1")

    shard = new_cachetail(mysql=other_source, redis=redis)
    shard.start(USERS)
    shard.wait()

    assert redis.keys() == {"user:1"}


@on_kafka
def test_another_deployment_may_not_join_under_our_name(
    mysql, redis, own, cachetail, new_cachetail, other_source, journal
):
    cachetail.start(USERS)
    cachetail.wait()
    other_redis = own(Redis())
    strangers = {
        "MySQL has no history": new_cachetail(mysql=other_source, redis=redis, name=cachetail.name),
        "Redis has no server": new_cachetail(mysql=mysql, redis=other_redis, name=cachetail.name),
    }

    strangers["this one; give"] = new_cachetail(
        mysql=mysql, redis=redis.settings(db=1), name=cachetail.name
    )

    runs = {cause: other.configure(USERS).spawn("run") for cause, other in strangers.items()}
    for cause, other in strangers.items():
        assert cause in other.run("check", status=2).stdout
    for cause, run in runs.items():
        assert run.await_exit() == 2
        assert cause in run.log

    grown = {"ring": [f"{redis.address}:1 a", f"{other_redis.address}:1 b"]}
    rolled = new_cachetail(mysql=mysql.settings(host="localhost"), redis=grown, name=cachetail.name)
    assert "its own `name`" not in rolled.configure(USERS).run("check").stdout
    rolled.start()


@on_kafka
@pytest.mark.matrix
def test_of_two_deployments_that_start_together_one_leaves(
    mysql, redis, own, cachetail, new_cachetail, journal
):
    twin = new_cachetail(mysql=mysql, redis=own(Redis()), name=cachetail.name)
    for instance in cachetail, twin:
        instance.configure(USERS).spawn("run")

    until(lambda: "its own `name`" in cachetail.log + twin.log, 60)
