"""Servers that allow too few connections, or whose binlog cannot be followed."""

import contextlib
import re

import pytest

from stack import MySQL, Proxy, mapping
from stack.mysql import USER
from support import on_servers

USERS = mapping("users", "user:{id}")


@pytest.fixture
def limit(mysql):
    yield lambda most: mysql.sql(f"ALTER USER {USER} WITH MAX_USER_CONNECTIONS {most}")
    mysql.sql(f"ALTER USER {USER} WITH MAX_USER_CONNECTIONS 0")


def finding(cachetail, status):
    findings = cachetail.json("check", status=status)["findings"]
    [found] = [finding for finding in findings if finding["code"] == "connections"]
    return found["level"], int(re.search(r"up to (\d+)", found["message"])[1]), found["fix"]


@on_servers("mysql-8.4", pytest.param("mariadb", marks=pytest.mark.matrix))
def test_the_connections_that_check_asks_for_are_enough(mysql, redis, cachetail, limit):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY, name TEXT)")
    limit(4)
    level, plain, fix = finding(cachetail.configure(USERS), 2)
    assert (level, plain) == ("error", 13)
    assert fix.endswith("WITH MAX_USER_CONNECTIONS 13;")

    limit(plain)
    cachetail.configure(USERS | {"fields": ["name"], "action": "refresh"})
    level, needed, _ = finding(cachetail, 0)
    assert (level, needed) == ("warning", 24)

    limit(needed)
    assert finding(cachetail, 0)[0] == "ok"
    cachetail.start()
    redis.plant("user:1")
    mysql.sql("INSERT INTO users VALUES (1, 'Ada')")
    cachetail.wait()
    cachetail.run("status")
    assert "Ada" in redis.client.get("user:1")
    assert "max_user_connections" not in cachetail.log


class BinlogInInnoDB(Proxy):
    """Stands in for MariaDB 12.3, by adding its variable to those that are asked for."""

    def _pump(self, source, sink):
        if source.getsockname()[1] != self.port:
            return super()._pump(source, sink)
        with contextlib.suppress(OSError), source.makefile("rb") as packets:
            while head := packets.read(4):
                body = packets.read(int.from_bytes(head[:3], "little"))
                if asked := re.fullmatch(rb"\x03SHOW GLOBAL VARIABLES (WHERE .*)", body):
                    body = (
                        b"\x03SELECT * FROM (SELECT LOWER(variable_name) AS variable_name,"
                        b" variable_value FROM information_schema.global_variables"
                        b" UNION SELECT 'binlog_storage_engine', 'innodb') AS v " + asked[1]
                    )
                sink.sendall(len(body).to_bytes(3, "little") + head[3:] + body)


@on_servers("mariadb")
def test_a_binlog_in_innodb_is_refused_by_name(mysql, redis, new_cachetail, own):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY)")
    link = own(BinlogInInnoDB(mysql.port))
    cachetail = new_cachetail(mysql=mysql.settings(port=link.port), redis=redis).configure(USERS)
    assert "binlog_storage_engine = innodb" in cachetail.run("check", status=2).stdout
    assert "binlog_storage_engine = innodb" in cachetail.run("run", status=2).stderr


@pytest.mark.matrix
@pytest.mark.parametrize("name", ["TiDB", "Vitess"])
def test_a_server_that_only_speaks_the_protocol_is_refused_by_name(name, redis, new_cachetail, own):
    mysql = own(MySQL("mariadb", flags=[f"--version=8.0.11-{name}"]))
    cachetail = new_cachetail(mysql=mysql, redis=redis).configure(USERS)
    assert f"is {name}, whose changes" in cachetail.run("run", status=2).stderr
