"""The connection to MySQL, and the server settings that trip readers of the binlog."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from stack import Authority, MySQL, Proxy, mapping, until
from support import on_servers

USERS = mapping("users", "user:{id}")
CREATE = ("CREATE TABLE users (id INT PRIMARY KEY)", "INSERT INTO users VALUES (1), (2), (3)")
DUMPS = "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"


def test_a_dead_connection_is_noticed_and_a_quiet_one_is_kept(mysql, redis, new_cachetail, own):
    mysql.sql(*CREATE)
    link = own(Proxy(mysql.port))
    cut_off = new_cachetail(mysql=mysql.settings(port=link.port), redis=redis)
    quiet = new_cachetail(mysql=mysql, redis=redis)
    cut_off.start(USERS)
    quiet.start(mapping("users", "quiet:{id}"))
    cut_off.await_log("following the binlog")
    redis.plant("user:1", "user:2")

    link.black_hole()
    cut_off.await_log("trying again", timeout=60)  # all this while, nothing is written
    link.heal()
    mysql.sql("DELETE FROM users WHERE id = 1")
    cut_off.wait(timeout=60)

    assert redis.keys() == {"user:2"}
    assert quiet.log.count("following the binlog") == 1  # nor did the two throw each other off


@on_servers("mysql-8.4+gtids", "mysql-5.7", "mariadb")
def test_a_connection_killed_inside_a_transaction_loses_none_of_it(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, pad TEXT)", "INSERT INTO users VALUES (1, '')"
    )
    for doubling in range(14):
        mysql.sql(f"INSERT INTO users SELECT id + {2**doubling}, REPEAT('x', 500) FROM users")
    mysql.set_globals(net_write_timeout=1)
    service = cachetail.start(USERS)
    [(dump,)] = until(lambda: mysql.sql(DUMPS))
    redis.plant(*(f"user:{n}" for n in range(2**14 + 1)))

    # Held up for longer than the server's net_write_timeout, with megabytes still to send.
    service.pause()
    mysql.sql("UPDATE users SET pad = REPEAT('y', 500)", "DO SLEEP(2)")
    assert mysql.sql(DUMPS) == [(dump,)]
    mysql.sql(f"KILL {dump}")
    service.resume()
    cachetail.wait()

    assert redis.keys() == {"user:0"}


@pytest.mark.parametrize("version", ["mysql-8.4", "mariadb"])
def test_lower_case_table_names(version, own, redis, new_cachetail):
    mysql = own(MySQL(version, init_flags=["--lower-case-table-names=1"]))
    mysql.sql(*CREATE)
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    cachetail.start(mapping("App.Users", "user:{ID}"))
    redis.plant("user:1", "user:2")
    mysql.sql("DELETE FROM USERS WHERE id = 1")
    cachetail.wait()
    assert redis.keys() == {"user:2"}
    mysql.sql("TRUNCATE APP.uSERS")
    cachetail.wait()
    assert redis.keys() == set()


def test_a_tagged_gtid_in_the_set_and_a_seventh_digit_in_the_file_name(own, redis, new_cachetail):
    mysql = own(MySQL("mysql-8.4", gtids=True))
    mysql.sql("RESET BINARY LOGS AND GTIDS TO 999999", "SET gtid_next = 'AUTOMATIC:batch'", *CREATE)
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    cachetail.start(USERS)
    redis.plant("user:1", "user:2", "user:3")
    mysql.sql("FLUSH BINARY LOGS", "DELETE FROM users WHERE id = 1")
    cachetail.wait()
    cachetail.stop()
    mysql.sql("DELETE FROM users WHERE id = 2")
    cachetail.start()
    cachetail.wait()
    assert mysql.position()[0] == "binlog.1000000"
    assert redis.keys() == {"user:3"}


@pytest.mark.parametrize("version", ["mysql-8.4", "mariadb"])
def test_tls_is_verified(version, own, redis, new_cachetail, tmp_path):
    authority, stranger = Authority(tmp_path), Authority(tmp_path)
    server, client = authority.issue("server", "DNS:localhost"), authority.issue("client")
    flags = [
        f"--ssl-ca={authority.ca_file}",
        f"--ssl-cert={server.cert_file}",
        f"--ssl-key={server.key_file}",
    ]
    mysql = own(MySQL(version, flags=flags))
    mysql.sql(*CREATE, "ALTER USER cachetail REQUIRE X509")
    tls = {"ca_file": authority.ca_file, "cert_file": client.cert_file, "key_file": client.key_file}

    for host, ca_file in [("127.0.0.1", authority.ca_file), ("localhost", stranger.ca_file)]:
        settings = mysql.settings(host=host, tls=tls | {"ca_file": ca_file})
        refused = new_cachetail(mysql=settings, redis=redis).configure(USERS)
        service = refused.spawn("run")
        refused.await_log("SSL")
        assert not service.ready()
        refused.stop()

    cachetail = new_cachetail(mysql=mysql.settings(host="localhost", tls=tls), redis=redis)
    cachetail.start(USERS)
    redis.plant("user:1", "user:2")
    mysql.sql("DELETE FROM users WHERE id = 1")
    cachetail.wait()
    assert redis.keys() == {"user:2"}


@pytest.mark.parametrize("version", ["mysql-5.7", "mariadb"])
def test_a_replica_that_does_not_log_what_it_applies_is_refused(version, own, redis, new_cachetail):
    source = own(MySQL(version))
    source.sql(*CREATE)
    replica = own(source.replica(flags=["--log-slave-updates=0"]))
    replica.catch_up(source)
    cachetail = new_cachetail(mysql=replica, redis=redis).configure(USERS)
    assert "log_slave_updates" in cachetail.run("run", status=2).stderr


@on_servers("mysql-5.7", "mysql-8.4")
@pytest.mark.parametrize("explicit", [False, True], ids=["autocommit", "begin"])
def test_a_slow_commit_holds_back_the_settle_pass_without_gtids(mysql, redis, cachetail, explicit):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY, n INT)", "INSERT INTO users VALUES (1, 0)")
    cachetail.start(USERS, settle="200ms")
    # Each commit is then sent to replicas this many microseconds before it is visible.
    mysql.set_globals(binlog_group_commit_sync_delay=600_000)

    def write():
        with mysql.connect(autocommit=not explicit) as connection:
            connection.query("UPDATE users SET n = n + 1")
            connection.commit()

    def read_through(old, writing):
        if not redis.keys() and mysql.value("SELECT n FROM users") == old:
            redis.plant("user:1")
        return writing.done()

    for old in range(2):
        with ThreadPoolExecutor() as pool:
            until(partial(read_through, old, pool.submit(write)))
        cachetail.wait()
        assert redis.keys() == set()
