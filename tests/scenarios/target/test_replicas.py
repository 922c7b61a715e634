"""Replicas that come and go: names with several addresses, networks, and those nobody listed."""

import os
import select
import socket

import pytest

from stack import HOST, MySQL, Proxy, until
from stack.cachetail import PLAIN_BINARY
from support import on_servers
from support.monitoring import Metrics, status
from support.target import USERS, change, users_table  # noqa: F401

LOOPBACK = "127.0.0.0/29"


@pytest.fixture
def source(mysql, own):
    source = own(MySQL(mysql.version, gtids=mysql.gtids))
    source.sql(mysql.sql("SHOW CREATE TABLE users")[0][1])
    return source


def attach(own, source, *flags):
    replica = own(source.replica(flags=flags))
    replica.catch_up(source)
    return replica


def assert_waits_for(replica, source, redis, cachetail):
    replica.replication_sql("STOP REPLICA")
    change(source, [1])
    cachetail.wait(timeout=2, status=1)
    redis.plant("user:1", "user:2")
    replica.replication_sql("START REPLICA")
    cachetail.wait()
    assert redis.keys() == {"user:2"}


@on_servers("mysql-8.4", "mariadb")
def test_a_network_covers_the_replicas_that_come_and_go(source, redis, own, new_cachetail):
    cachetail = new_cachetail(mysql=source.settings(replicas=[LOOPBACK]), redis=redis)
    if source.is_mariadb:  # only with this does it tell their ports
        source.sql("GRANT REPLICATION MASTER ADMIN ON *.* TO cachetail")
    cachetail.start(USERS)
    change(source, [3])
    cachetail.wait()

    replica = attach(own, source)
    change(source, [3])
    cachetail.wait()
    assert_waits_for(replica, source, redis, cachetail)
    assert status(cachetail)["unlisted_replicas"] == []

    replica.stop()
    source.sql("FLUSH BINARY LOGS", "FLUSH BINARY LOGS")  # so that it notices
    change(source, [3])
    cachetail.wait()


@on_servers("mariadb")
def test_a_network_gives_the_port_that_the_source_does_not(source, redis, own, new_cachetail):
    replica = attach(own, source)
    servers = source.settings(replicas=[f"{LOOPBACK}:{replica.port}"])
    cachetail = new_cachetail(mysql=servers, redis=redis)
    cachetail.start(USERS)
    change(source, [3])
    cachetail.wait()

    assert_waits_for(replica, source, redis, cachetail)


def test_no_login_goes_to_an_address_outside_the_network(source, redis, own, new_cachetail):
    with socket.create_server(("127.0.0.9", 0)) as outside:
        port = outside.getsockname()[1]
        attach(own, source, "--report-host=127.0.0.9", f"--report-port={port}")
        cachetail = new_cachetail(mysql=source.settings(replicas=[LOOPBACK]), redis=redis)
        cachetail.start(USERS)
        change(source, [1])
        cachetail.wait()
        assert status(cachetail)["unlisted_replicas"] == [f"127.0.0.9:{port}"]
        assert not select.select([outside], [], [], 0)[0]

        cachetail.stop()
        cachetail.start(mysql={"replicas": ["127.0.0.0/28"]})
        assert select.select([outside], [], [], 30)[0]

    # With no server behind it, it is some other reader of the binlog.
    change(source, [1])
    cachetail.wait()


def test_a_name_counts_for_all_of_its_addresses(source, redis, own, new_cachetail, tmp_path):
    first, second = attach(own, source), attach(own, source)
    own(Proxy(second.port, at=("127.0.0.2", first.port)))
    hosts = tmp_path / "hosts"
    hosts.write_text(f"{HOST} readers.test\n")
    os.utime(hosts, (1, 1))  # the library reads it again only if that second changes
    servers = source.settings(replicas=[f"readers.test:{first.port}"])
    cachetail = new_cachetail(mysql=servers, redis=redis, binary=PLAIN_BINARY)
    cachetail.environment |= {"LD_PRELOAD": "libnss_wrapper.so", "NSS_WRAPPER_HOSTS": str(hosts)}
    cachetail.start(USERS)
    change(source, [3])
    cachetail.wait()

    hosts.write_text(f"{HOST} readers.test\n127.0.0.2 readers.test\n")

    def is_polled():
        change(source, [3])
        return second.value("SELECT COUNT(*) FROM sys.session WHERE user LIKE 'cachetail@%'")

    until(is_polled)
    assert_waits_for(second, source, redis, cachetail)


@on_servers("mysql-8.4", "mariadb")
def test_a_replica_that_nobody_listed_is_named(source, redis, own, new_cachetail):
    metrics = own(Metrics())
    cachetail = new_cachetail(mysql=source, redis=redis, metrics=metrics.address)
    cachetail.start(USERS)
    cachetail.wait()
    assert status(cachetail)["unlisted_replicas"] == []

    replica = attach(own, source)
    [name] = status(cachetail)["unlisted_replicas"]
    until(lambda: metrics.samples().get(f'unlisted_replica{{replica="{name}"}}'))
    until(lambda: cachetail.run("status", status=None).returncode == 0)
    assert f"replica {name} is not in mysql.replicas" in cachetail.run("status", status=None).stdout

    for listed in [replica.address], []:
        cachetail.configure(mysql={"replicas": listed})
        assert status(cachetail)["unlisted_replicas"] == []


def test_init_writes_down_the_replicas_that_it_sees(source, redis, own, new_cachetail):
    replica = attach(own, source, f"--report-host={HOST}")
    cachetail = new_cachetail(mysql=source, redis=redis).configure(USERS)

    text = cachetail.run("init").stdout

    assert f'\n  replicas = ["{replica.address}"];\n}};' in text
