"""The package's units under a real systemd."""

import pytest
from machine import Guest

from stack import libconfig, mapping, until

USERS = mapping("users", "user:{id}")


@pytest.fixture(scope="module")
def booted(root):
    with Guest(root) as guest:
        yield guest


@pytest.fixture
def guest(booted):
    yield booted
    print(booted.run("journalctl --no-pager --lines 60"))
    booted.run("""
        systemctl stop 'cachetail*'
        rm -rf /etc/systemd/system/cachetail* /etc/cachetail /etc/credstore /var/lib/cachetail
        systemd-tmpfiles --create cachetail.conf
        journalctl --rotate --vacuum-size=1
        systemctl daemon-reload
        systemctl reset-failed
    """)


@pytest.fixture
def configure(guest, mysql, redis):
    def write(*mappings, file="cachetail.conf", credential=None, **more):
        source = mysql.settings(host=guest.HOST)
        if credential:
            source |= {"password": None, "password_file": credential}
        servers = {"mysql": source, "redis": redis.settings(host=guest.HOST)}
        text = libconfig.dumps(servers | {"settle": "50ms", "mappings": list(mappings)} | more)
        guest.write(f"/etc/cachetail/{file}", text)

    return write


@pytest.fixture
def survivors(guest, mysql, redis):
    """Which of some cached keys outlive a change to user 1."""

    def change(*keys, file="cachetail.conf"):
        redis.plant(*keys)
        mysql.sql("UPDATE users SET visits = visits + 1 WHERE id = 1")
        guest.run(f"cachetail wait -c /etc/cachetail/{file} --timeout 3m")
        return redis.keys()

    return change


def test_it_does_not_start_before_it_is_configured(guest):
    assert guest.show("cachetail", "ActiveState") == "inactive"
    guest.run("systemctl start cachetail", status=1)
    assert guest.show("cachetail", "ActiveState") == "failed"
    assert guest.show("cachetail", "NRestarts") == "0"
    until(lambda: "mapping" in guest.run("journalctl -t cachetail -p err"))


def test_start_watchdog_and_stop(guest, configure, survivors, redis):
    configure(USERS)
    guest.write("/etc/systemd/system/cachetail.service.d/test.conf", "[Service]\nWatchdogSec=15s")
    guest.run("systemctl daemon-reload; systemctl start cachetail")
    assert survivors("user:1", "user:2") == {"user:2"}
    first = guest.show("cachetail", "MainPID")
    assert guest.run(f"stat -c %U /proc/{first}") == "cachetail"

    redis.stop()
    until(lambda: guest.run("journalctl -q -t cachetail -p warning"), 120)
    assert "ready" not in guest.run("journalctl -q -t cachetail -p warning")
    fed = guest.show("cachetail", "WatchdogTimestampMonotonic")
    until(lambda: int(guest.show("cachetail", "WatchdogTimestampMonotonic")) > int(fed) + 16e6, 120)
    assert guest.show("cachetail", "MainPID") == first
    redis.start()

    guest.run(f"kill -STOP {first}")
    until(lambda: guest.show("cachetail", "MainPID") not in (first, "0"), 180)
    assert "Watchdog timeout" in guest.run("journalctl -u cachetail")
    assert "user:1" not in survivors("user:1")

    guest.run("systemctl stop cachetail")
    assert guest.show("cachetail", "Result") == "success"


def test_reload_takes_a_good_file_and_fails_on_a_bad_one(guest, configure, survivors):
    configure(USERS)
    guest.run("systemctl start cachetail")
    pid = guest.show("cachetail", "MainPID")
    until(lambda: guest.show("cachetail", "StatusText"))

    configure(mapping("users", "{id}"))
    guest.run("systemctl reload cachetail", status=1)
    until(lambda: "cachetail.conf:" in guest.run("journalctl -t cachetail -p err"))
    configure(USERS)
    assert survivors("user:1", "card:1") == {"card:1"}

    configure(USERS, mapping("users", "card:{id}", "cards"))
    guest.run("systemctl reload cachetail")
    until(lambda: survivors("user:1", "card:1") == set(), 120)
    assert guest.show("cachetail", "MainPID") == pid


def test_root_works_beside_an_instance_with_its_credential(guest, configure, survivors, mysql):
    configure(USERS, file="one.conf", name="one", credential="mysql.pw")
    guest.write("/root/secret", mysql.settings()["password"])
    drop_in = "[Service]\nLoadCredential=mysql.pw:/root/secret"
    guest.write("/etc/systemd/system/cachetail@one.service.d/test.conf", drop_in)
    guest.run("systemctl daemon-reload; systemctl start cachetail@one")

    guest.run("""
        export CACHETAIL_CONFIG=/etc/cachetail/one.conf
        umask 077
        cachetail check; cachetail dlq replay; cachetail sweep pause; cachetail sweep resume
    """)
    assert guest.run("find /var/lib/cachetail ! -user cachetail") == ""
    guest.run("systemctl restart cachetail@one; systemctl reload cachetail@one")
    until(lambda: "reloaded /etc" in guest.run("journalctl -t cachetail@one"), 120)
    assert survivors("user:1", "user:2", file="one.conf") == {"user:2"}

    elsewhere = "cp /etc/cachetail/one.conf /srv; cachetail check --offline -c /srv/one.conf"
    assert "cannot read /srv/mysql.pw" in guest.run(elsewhere, status=2)


def test_a_trial_by_root_does_not_lock_the_unit_out(guest, configure, survivors, mysql):
    configure(USERS, credential="mysql.pw")
    guest.write("/etc/credstore/mysql.pw", mysql.settings()["password"])
    drop_in = "[Service]\nLoadCredential=mysql.pw"
    guest.write("/etc/systemd/system/cachetail.service.d/test.conf", drop_in)
    guest.run("""
        chmod 700 /etc/credstore
        umask 077
        cachetail run 2>/run/trial &
        until grep -q ready /run/trial; do kill -0 $!; sleep 0.2; done
        kill $!; wait $!
    """)
    guest.run("systemctl daemon-reload; systemctl start cachetail")
    assert survivors("user:1", "user:2") == {"user:2"}


def test_serve_answers_on_a_socket_and_reloads(guest, configure):
    socket = "/run/cachetail-serve@one/socket"
    ids = mapping("users", "id:{id}", fields=["id"], format="text")
    configure(ids, file="one.conf", name="one", serve={"listen": socket})
    guest.run("systemctl start cachetail-serve@one; systemctl reload cachetail-serve@one")

    get = rf"""perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(shift) or die $!;
        print $s "*2\r\n\$3\r\nGET\r\n\$4\r\nid:2\r\n"; <$s>; print scalar <$s>' {socket}"""
    until(lambda: guest.run(get, status=None) == "2", 120)
    guest.run("systemctl stop cachetail-serve@one")
    assert guest.show("cachetail-serve@one", "Result") == "success"


def test_an_upgrade_restarts_what_runs_and_removal_stops_it(guest, configure, survivors):
    configure(USERS, file="one.conf", name="one")
    guest.run("systemctl start cachetail@one")
    before = guest.show("cachetail@one", "MainPID")

    guest.run("dpkg --install /srv/cachetail.deb")
    assert guest.show("cachetail@one", "MainPID") not in (before, "0")
    assert guest.show("cachetail", "ActiveState") == "inactive"
    assert survivors("user:1", "user:2", file="one.conf") == {"user:2"}

    guest.run("dpkg --remove cachetail; test -e /etc/cachetail/one.conf")
    assert guest.show("cachetail@one", "ActiveState") == "inactive"
    guest.run("dpkg --install /srv/cachetail.deb")
