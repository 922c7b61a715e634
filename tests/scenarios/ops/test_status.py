"""`cachetail status`: right when idle, when stalled, and when the service is down."""

import json
import time

import pytest

from stack import Cluster, Proxy, mapping, until
from support import on_servers
from support.monitoring import USERS, status, status_when
from support.target import allow

USER = mapping("users", "user:{id}")


def test_an_idle_service_has_no_lag_and_a_stopped_one_is_a_problem(mysql, cachetail, journal):
    mysql.sql(*USERS)
    cachetail.start(USER)
    mysql.sql("DELETE FROM users WHERE id = 1")
    cachetail.wait()

    idle = status_when(cachetail, lambda found: found["ok"])
    assert idle["lag"] == {"tail": 0, "first": 0, "settle": 0}
    assert idle["processes"] == {"tail": 1, "apply": 1}
    assert idle["position"] == idle["binlog_end"]
    assert [server["kind"] for server in idle["servers"]] == ["journal", "mysql", "redis"]

    cachetail.stop()
    text = cachetail.run("status", "--timeout", "30s", status=1).stdout
    assert "no process has the tail role" in text
    assert "no process has the apply role" in text
    assert "\x1b" not in text


@on_servers("mariadb", "mysql-8.4+gtids")
def test_the_tail_lags_by_the_age_of_the_first_unread_commit(mysql, cachetail):
    mysql.sql(*USERS)
    cachetail.start(USER).stop()
    mysql.sql("FLUSH BINARY LOGS")
    assert status(cachetail)["lag"]["tail"] == 0

    before = time.time()
    mysql.sql("DELETE FROM users WHERE id = 1")
    status_when(cachetail, lambda found: found["lag"]["tail"] > 2)
    mysql.sql("DELETE FROM users WHERE id = 2")

    # MariaDB logs whole seconds.
    assert 2 < status(cachetail)["lag"]["tail"] < time.time() - before + 1


def test_both_passes_lag_while_no_process_applies(mysql, cachetail, journal):
    mysql.sql(*USERS)
    cachetail.start(USER)
    cachetail.wait()
    cachetail.stop()
    cachetail.start(role="tail")
    before = time.time()
    mysql.sql("DELETE FROM users WHERE id = 1")

    lag = status_when(cachetail, lambda found: found["lag"]["first"] > 1)["lag"]

    assert lag["tail"] == 0
    assert lag["first"] == lag["settle"] < time.time() - before + 1


def test_it_is_quick_and_shows_the_first_pass_behind_while_redis_hangs(mysql, redis, cachetail):
    mysql.sql(*USERS)
    cachetail.start(USER, redis={"timeout": "10m"})
    cachetail.wait()
    redis.pause()
    mysql.sql("DELETE FROM users WHERE id = 1")

    def stalled():
        found = json.loads(cachetail.run("status", "--json", status=1, timeout=30).stdout)
        return (found["lag"]["first"] or 0) > 0 and found

    assert until(stalled)["problems"][0] == f"redis {redis.address}: no answer in time"
    redis.resume()
    cachetail.wait()


def test_the_rest_is_shown_while_mysql_hangs(mysql, cachetail, own):
    mysql.sql(*USERS)
    link = own(Proxy(mysql.port))
    cachetail.start(USER, mysql={"port": link.port})
    link.black_hole()

    found = cachetail.json("status", "--timeout", "2s", status=1)

    assert found["problems"] == [f"mysql {link.address}: no answer in time"]
    assert found["lag"]["tail"] is None
    assert found["position"]
    assert found["dead_letters"] == 0
    link.heal()


def test_letters_sweeps_and_broken_mappings_are_problems(mysql, redis, cachetail):
    mysql.sql(*USERS, "CREATE TABLE teams (id INT)")
    team, typo = mapping("teams", "team:{id}"), mapping("users", "mail:{emial}", "mail")
    cachetail.start(USER, team, typo, redis=allow(redis, "~cachetail*", "~team:*"))
    cachetail.run("sweep", "pause")
    mysql.sql("DELETE FROM users WHERE id < 3", "TRUNCATE teams")
    cachetail.configure(USER, team, typo, mapping("teams", "new:{id}", "new"))

    found = status_when(cachetail, lambda it: it["dead_letters"] and it["sweeps"]["pending"])

    assert found["dead_letters"] == 2
    assert found["sweeps"]["paused"]
    assert {item["mapping"]: item["error"] for item in found["broken_mappings"]} == {
        "mail": 'app.users has no column "emial"; did you mean "email"?',
        "new": "the service has not loaded it; reload the service",
    }
    text = cachetail.run("status", "--timeout", "30s", status=1).stdout
    assert "2 dead letters are pending" in text
    assert "sweeps are paused" in text
    assert 'mapping "mail" cannot be applied' in text


def test_it_creates_nothing_before_the_first_start(cachetail):
    found = status(cachetail.configure(USER))
    assert [server["ok"] for server in found["servers"]] == [False, True, True]
    assert not cachetail.state_dir.exists()


def test_watching_repeats_until_it_is_stopped(mysql, cachetail):
    mysql.sql(*USERS)
    cachetail.start(USER)
    watcher = cachetail.spawn("status", "--watch", "--json")
    until(lambda: watcher.log.count("\n") >= 2)
    watcher.stop()
    assert {json.loads(line)["name"] for line in watcher.log.splitlines()} == {cachetail.name}


@pytest.mark.matrix
def test_each_node_and_an_owed_replica_are_shown(mysql, new_cachetail, own):
    cluster = own(Cluster(3, 0))
    replica = own(Proxy(mysql.port))
    replica.cut()
    mysql.sql(*USERS)
    source = mysql.settings(replicas=[replica.address], replica_timeout="100ms")
    cachetail = new_cachetail(mysql=source, redis=cluster)
    cachetail.start(USER)
    mysql.sql("DELETE FROM users WHERE id = 1")

    found = status_when(cachetail, lambda it: it["owed_replicas"])

    assert list(found["owed_replicas"]) == [replica.address]
    assert [(server["kind"], server["ok"]) for server in found["servers"][2:]] == [
        ("replica", False),
        *[("redis", True)] * 3,
    ]
