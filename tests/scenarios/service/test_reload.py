"""SIGHUP, the watchdog, and the log of a repeating error."""

import ctypes
import os
import re
import signal
import threading
from pathlib import Path

import pytest

from stack import Kafka, Port, Proxy, mapping, until
from support.monitoring import USERS, Metrics, reload, status_line

USER = mapping("users", "user:{id}", "user")
TEAM = mapping("teams", "team:{id}", "team")


def test_a_reload_swaps_the_mappings(mysql, redis, cachetail, journal):
    mysql.sql(*USERS, "CREATE TABLE teams (id INT)")
    service = cachetail.start(USER)
    redis.plant("user:1", "user:2", "team:7", "team:8")

    cachetail.configure(TEAM)
    assert "reloaded" in reload(service)
    mysql.sql("DELETE FROM users WHERE id = 1", "INSERT INTO teams VALUES (7)")
    cachetail.wait()

    assert redis.keys() == {"user:1", "user:2", "team:8"}


def test_reloads_under_traffic_lose_nothing_and_evict_nothing_else(
    mysql, redis, cachetail, journal
):
    mysql.sql(*USERS)
    service = cachetail.start(USER)
    keys = {f"user:{number}" for number in range(10, 20000)}
    redis.plant(*keys)
    written, done = set(), threading.Event()

    def write():
        with mysql.connect() as connection:
            for number in range(10, 19000):
                if done.wait(0.002):
                    return
                connection.cursor().execute(f"INSERT INTO users (id) VALUES ({number})")
                written.add(f"user:{number}")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for rate in (1000, 2000, 3000):
            cachetail.configure(sweep_rate=rate)
            assert "not reloaded" not in reload(service)
    finally:
        done.set()
        writer.join()
    cachetail.wait()

    assert written
    assert redis.keys() == keys - written


def test_a_reload_applies_a_new_settle_to_what_is_waiting(mysql, redis, cachetail):
    mysql.sql(*USERS)
    service = cachetail.start(USER, settle="1h")
    redis.plant("user:1")
    mysql.sql("DELETE FROM users WHERE id = 1")
    until(lambda: not redis.keys())
    redis.plant("user:1")

    cachetail.configure(settle="1ms")
    reload(service)
    cachetail.wait()

    assert not redis.keys()


def test_a_bad_file_leaves_the_old_settings_running(mysql, redis, cachetail, own):
    mysql.sql(*USERS)
    metrics, closed = own(Metrics()), Port()
    service = cachetail.start(USER, metrics=metrics.address)
    good = dict(cachetail.settings)
    for change, why in [
        ({"setle": "1s"}, 'did you mean "settle"'),
        ({"setle": "1s"}, 'did you mean "settle"'),
        ({"name": "other"}, 'a change to "name" needs a restart'),
        ({"kafka": {"brokers": f"127.0.0.1:{closed.number}"}}, '"kafka.brokers" needs a restart'),
        ({"metrics": None}, 'a change to "metrics" needs a restart'),
        ({"mysql": {"password": "wrong"}}, "Access denied"),
        ({"redis": {"port": closed.number}}, "Connection refused"),
    ]:
        cachetail.settings = dict(good)
        cachetail.configure(TEAM, **change)
        assert re.search(f"not reloaded.*{why}", reload(service))
        assert why in status_line(service)
        assert metrics["last_reload_successful"] == 0
    closed.release()

    cachetail.settings = good
    cachetail.configure()
    redis.plant("user:1")
    mysql.sql("DELETE FROM users")
    cachetail.wait()
    assert not redis.keys()
    assert service.log.count("following the binlog") == 1

    reload(service)
    assert metrics["last_reload_successful"] == 1
    assert "not reloaded" not in status_line(service)


def test_a_reload_goes_ahead_during_an_outage(mysql, redis, cachetail, own):
    mysql.sql(*USERS, "CREATE TABLE teams (id INT)")
    link = own(Proxy(mysql.port))
    service = cachetail.start(USER, mysql={"port": link.port})
    redis.plant("user:1", "user:2", "team:7")
    link.cut()
    mysql.sql("DELETE FROM users WHERE id = 1")

    cachetail.configure(USER, TEAM)
    assert "not reloaded" not in reload(service)
    mysql.sql("INSERT INTO teams VALUES (7)")
    link.heal()
    cachetail.wait()

    assert redis.keys() == {"user:2"}


def test_a_stop_overtakes_a_reload_that_waits_for_a_server(mysql, redis, cachetail):
    mysql.sql(*USERS)
    service = cachetail.start(USER, redis={"timeout": "10m"})
    redis.pause()
    service.signal(signal.SIGHUP)
    until(lambda: "RELOADING=1" in service.notifications)
    service.stop()
    assert "STOPPING=1" in service.notifications


def test_a_repeating_error_is_logged_once_with_a_count(mysql, redis, cachetail, own):
    mysql.sql(*USERS)
    metrics = own(Metrics())
    service = cachetail.start(USER, metrics=metrics.address)
    redis.kill()
    mysql.sql("DELETE FROM users")
    until(lambda: metrics['retries_total{server="redis"}'] > 8)
    assert service.log.count("Connection refused") == 1

    service.stop()
    assert re.search(r"Connection refused.* \(\d+ times since it was last logged\)", service.log)


def is_fed(service):
    told = len(service.notifications)
    return until(lambda: service.notifications[told:].count("WATCHDOG=1") >= 3)


def test_the_watchdog_is_fed_while_the_servers_are_gone(mysql, redis, cachetail, own):
    mysql.sql(*USERS)
    link = own(Proxy(mysql.port))
    cachetail.environment["WATCHDOG_USEC"] = "300000"
    service = cachetail.start(USER, mysql={"port": link.port})
    link.cut()
    redis.kill()
    cachetail.await_log("trying again")
    assert is_fed(service)


def test_a_manager_that_does_not_read_holds_nothing_up(mysql, cachetail):
    mysql.sql(*USERS)
    cachetail.environment["WATCHDOG_USEC"] = "3000"
    service = cachetail.start(USER)
    for count in (1, 2):
        cachetail.wait()
        service.signal(signal.SIGHUP)
        until(lambda count=count: service.log.count("reloaded") == count)
    service.stop()


def trace(request, thread):
    libc = ctypes.CDLL(None, use_errno=True)
    assert libc.ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())


SEIZE, INTERRUPT, DETACH, ALL_THREADS = 0x4206, 0x4207, 17, 0x40000000


@pytest.mark.matrix
def test_a_stuck_thread_starves_the_watchdog_and_a_hanging_server_does_not(
    mysql, redis, new_cachetail, own
):
    """The instance that gets stuck last is the clock for the others' outages."""
    mysql.sql(*USERS)
    to_mysql, to_redis, kafka = own(Proxy(mysql.port)), own(Proxy(redis.port)), own(Kafka())
    metrics = own(Metrics())

    def start(**settings):
        instance = new_cachetail(mysql=mysql, redis=redis)
        instance.environment["WATCHDOG_USEC"] = "3000000"
        return instance.start(USER, **settings)

    waiting = [
        start(mysql={"port": to_mysql.port}),
        start(redis={"port": to_redis.port}),
        start(kafka=kafka),
    ]
    stuck = start(metrics=metrics.address)
    to_mysql.black_hole()
    to_redis.black_hole()
    kafka.pause()
    mysql.sql("DELETE FROM users")
    until(lambda: all(re.search("error: |warning: ", service.log) for service in waiting), 60)

    tasks = Path(f"/proc/{stuck.pid}/task").iterdir()
    [tail] = [int(task.name) for task in tasks if (task / "comm").read_text() == "tail\n"]
    trace(SEIZE, tail)
    trace(INTERRUPT, tail)
    os.waitpid(tail, ALL_THREADS)
    try:
        until(lambda: "is stuck" in stuck.log, 200)
        fed = stuck.notifications.count("WATCHDOG=1")
        assert 'the thread "tail" is stuck' in stuck.log
        assert metrics.request("/health")[0] == 503
        assert all(is_fed(service) and "is stuck" not in service.log for service in waiting)
        assert stuck.notifications.count("WATCHDOG=1") == fed
    finally:
        trace(DETACH, tail)
    assert is_fed(stuck)
    for service in waiting:
        lines = [line.split(" ", 1)[1] for line in service.log.splitlines()]
        assert len(lines) < 40, "an outage of two minutes floods the log:\n" + "\n".join(lines)
    to_mysql.heal()
    to_redis.heal()
    kafka.resume()
