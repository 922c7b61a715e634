"""cachetail as a program and as a service: usage, notifications and stopping."""

import re
import signal
import subprocess

import pytest

from stack import Proxy, mapping, until
from stack.cachetail import BINARY
from support import on_kafka

USERS = mapping("users", "user:{id}")
# Half the unit's TimeoutStopSec.
PROMPTLY = 15


def execute(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture
def users(mysql):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY)")


def test_version():
    assert re.fullmatch(r"cachetail \d+\.\d+\.\d+\n", execute(BINARY, "--version").stdout)


def test_every_command_has_help_and_refuses_an_unknown_option():
    listing = execute(BINARY, "--help").stdout.partition("Commands:\n")[2]
    commands = re.findall(r"^  (\w+) ", listing, re.MULTILINE)
    assert {"run", "wait", "dlq", "sweep"} <= set(commands)
    for command in commands:
        assert f"cachetail {command}" in execute(BINARY, command, "--help").stdout
        assert "--bogus" in execute(BINARY, command, "--bogus", status=2).stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "Usage:"),
        (["rnu"], 'did you mean "run"'),
        (["-c", "x", "run"], "options go after the command"),
        (["run", "extra"], 'unexpected argument "extra"'),
        (["run", "-c", "/nonexistent.conf"], "/nonexistent.conf"),
    ],
)
def test_wrong_usage_exits_2(words, complaint):
    done = execute(BINARY, *words, status=2)
    assert complaint in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["run", "--role", "both"], "expected tail or apply"),
        (["run", "--role", "apply", "--dry-run"], "dry run"),
        (["wait", "--timeout", "30"], "30s"),
        (["wait", "--mapping", "user"], "users"),
        (["dlq", "lsit"], "list"),
        (["sweep", "start", "user"], "users"),
    ],
)
def test_a_wrong_argument_exits_2(cachetail, words, complaint):
    assert complaint in cachetail.configure(USERS).run(*words, status=2).stderr


def await_heartbeats(service, count=5):
    wanted = service.notifications.count("WATCHDOG=1") + count
    until(lambda: service.notifications.count("WATCHDOG=1") >= wanted, what="WATCHDOG=1")


@pytest.fixture
def links(mysql, redis, own, cachetail):
    """Proxies through which cachetail reaches MySQL and Redis."""
    to_mysql, to_redis = own(Proxy(mysql.port)), own(Proxy(redis.port))
    cachetail.configure(USERS, mysql={"port": to_mysql.port}, redis={"port": to_redis.port})
    return to_mysql, to_redis


@pytest.mark.parametrize("outage", [Proxy.cut, Proxy.black_hole])
def test_the_watchdog_is_fed_through_an_outage(mysql, redis, cachetail, users, links, outage):
    cachetail.environment["WATCHDOG_USEC"] = "300000"
    service = cachetail.start()
    await_heartbeats(service, 2)
    redis.plant("user:1", "user:2")

    for link in links:
        outage(link)
    mysql.sql("INSERT INTO users VALUES (1)")
    await_heartbeats(service, 10)
    for link in links:
        link.heal()
    cachetail.wait()

    assert redis.keys() == {"user:2"}
    assert "STOPPING=1" not in service.notifications
    service.stop()
    assert "STOPPING=1" in service.notifications
    assert service.notifications.count("READY=1") == 1


def test_it_is_not_ready_until_it_has_a_position(cachetail, users, links):
    links[0].cut()
    cachetail.environment["WATCHDOG_USEC"] = "300000"
    service = cachetail.spawn("run")
    await_heartbeats(service)
    assert not service.ready()

    links[0].heal()
    service.await_ready()


def test_it_stops_promptly_while_servers_hang(mysql, redis, cachetail, users, links):
    service = cachetail.start(redis={"timeout": "1m"})
    redis.plant("user:1", "user:2", "user:3")
    mysql.sql("INSERT INTO users VALUES (1)")
    cachetail.wait()
    links[1].black_hole()
    mysql.sql("INSERT INTO users VALUES (2)")
    cachetail.wait(timeout=1, status=1)
    links[0].black_hole()

    service.signal(signal.SIGTERM)
    assert service.await_exit(PROMPTLY) == 0

    for link in links:
        link.cut()
        link.heal()
    cachetail.start()
    cachetail.wait()
    assert redis.keys() == {"user:3"}


@pytest.mark.matrix
@on_kafka
@pytest.mark.parametrize("hangs_from_the_start", [False, True])
def test_it_stops_promptly_while_kafka_hangs(
    mysql, cachetail, users, journal, kafka, hangs_from_the_start
):
    cachetail.environment["WATCHDOG_USEC"] = "300000"
    service = None if hangs_from_the_start else cachetail.start(USERS)
    kafka.pause()
    try:
        service = service or cachetail.configure(USERS).spawn("run")
        mysql.sql("INSERT INTO users VALUES (1)")
        await_heartbeats(service, 1)
        service.signal(signal.SIGTERM)
        assert service.await_exit(PROMPTLY) == 0
    finally:
        kafka.resume()


def test_it_stops_promptly_while_it_connects(cachetail, users, links):
    for link in links:
        link.black_hole()
    cachetail.environment["WATCHDOG_USEC"] = "300000"
    service = cachetail.spawn("run")
    await_heartbeats(service, 2)

    service.signal(signal.SIGINT)

    assert service.await_exit(PROMPTLY) == 0


def test_a_stop_does_not_wait_for_the_journal_to_open(cachetail, users, links):
    links[1].black_hole()
    cachetail.environment["WATCHDOG_USEC"] = "300000"
    service = cachetail.configure(kafka={"brokers": links[1].address}).spawn("run")
    await_heartbeats(service, 2)

    service.signal(signal.SIGTERM)

    assert service.await_exit(PROMPTLY) == 0
    assert "Kafka: cannot reach" not in service.log


def test_a_clean_restart_evicts_only_what_is_new(mysql, redis, cachetail, users, journal):
    service = cachetail.start(USERS)
    mysql.sql("TRUNCATE users", "INSERT INTO users VALUES (1)")
    cachetail.wait()
    service.stop()
    redis.plant("user:1", "user:2", "user:3")
    mysql.sql("INSERT INTO users VALUES (2)")

    service.start()
    cachetail.wait()

    assert redis.keys() == {"user:1", "user:3"}


def test_the_roles_run_as_separate_processes(mysql, redis, cachetail, users, journal):
    tail = cachetail.start(USERS, role="tail")
    redis.plant("user:1", "user:2", "user:3")
    mysql.sql("INSERT INTO users VALUES (1)")
    cachetail.wait(timeout=1, status=1)
    assert redis.client.exists("user:1")

    cachetail.start(role="apply")
    cachetail.wait()
    assert redis.keys() == {"user:2", "user:3"}

    tail.restart()
    mysql.sql("INSERT INTO users VALUES (2)")
    cachetail.wait()
    assert redis.keys() == {"user:3"}


@pytest.mark.parametrize("binlog_format", ["STATEMENT", "MIXED"])
def test_a_server_without_a_row_binlog_is_refused(mysql, cachetail, users, binlog_format):
    mysql.set_globals(binlog_format=binlog_format)

    complaint = cachetail.configure(USERS).run("run", status=2).stderr

    assert f"binlog_format = {binlog_format}" in complaint
    assert "SET GLOBAL binlog_format = 'ROW'" in complaint


def test_a_wrong_password_is_never_printed(redis, cachetail, users):
    secret = "hunter2-is-wrong"
    redis.client.config_set("requirepass", "right")
    cachetail.start(USERS, redis={"password": secret})
    cachetail.await_log("WRONGPASS")
    cachetail.stop()

    cachetail.configure(mysql={"password": secret})
    printed = [cachetail.log, cachetail.run("run", status=2).stderr]
    assert "Access denied" in printed[1]
    for words in ["check"], ["check", "--json"], ["wait", "--timeout", "1s"]:
        done = cachetail.run(*words, status=None)
        printed.append(done.stdout + done.stderr)
        assert "Access denied" in printed[-1]

    assert secret not in "".join(printed)


def test_a_start_gets_more_time_only_while_it_reads_tables(mysql, own, cachetail, users):
    proxy = own(Proxy(mysql.port))
    proxy.cut()
    service = cachetail.configure(USERS, mysql={"port": proxy.port}).spawn("run")
    cachetail.await_log("trying again")
    until(lambda: service.notifications)
    assert "EXTEND_TIMEOUT_USEC=60000000" not in service.notifications

    proxy.heal()
    until(service.ready)

    said = service.notifications
    assert "EXTEND_TIMEOUT_USEC=60000000" in said[: said.index("READY=1")]
