"""Many tables, whose definitions are read together."""

import threading

import pytest

from stack import MySQL, mapping, until
from stack.proxy import Proxy
from support import on_every_server, on_servers

SHARDS = [f"t{number}" for number in range(9)]
BY_TAG = mapping("t*", "k:{tag}")


def make_shards(mysql):
    mysql.sql(*(f"CREATE TABLE {name} (id INT PRIMARY KEY, tag VARCHAR(9))" for name in SHARDS))


def count_shown(mysql):
    return int(mysql.sql("SHOW GLOBAL STATUS LIKE 'Com_show_create_table'")[0][1])


@on_every_server
def test_each_of_many_tables_gets_its_own_definition(mysql, redis, cachetail):
    make_shards(mysql)
    mysql.sql(
        "CREATE TABLE tà (tag VARCHAR(9), id INT, note VARCHAR(9))",
        "CREATE TABLE ta (note VARCHAR(9), id INT, tag VARCHAR(9))",
        "CREATE TABLE tA (id INT, tag VARCHAR(9), note VARCHAR(9)) ENGINE = MyISAM",
        "CREATE TABLE parents (tag VARCHAR(9) PRIMARY KEY)",
        "CREATE TABLE tchild (id INT PRIMARY KEY, tag VARCHAR(9),"
        " FOREIGN KEY (tag) REFERENCES parents (tag) ON DELETE CASCADE)",
        "INSERT INTO parents VALUES ('child')",
        "INSERT INTO tchild VALUES (1, 'child')",
    )
    shown = count_shown(mysql)
    cachetail.start(BY_TAG)
    shown = count_shown(mysql) - shown
    redis.plant("k:0", "k:8", "k:grave", "k:small", "k:capital", "k:child", "k:note")

    mysql.sql(
        "INSERT INTO t0 VALUES (1, '0')",
        "INSERT INTO t8 VALUES (1, '8')",
        "INSERT INTO tà (tag, note) VALUES ('grave', 'note')",
        "INSERT INTO ta (tag, note) VALUES ('small', 'note')",
        "INSERT INTO tA (tag, note) VALUES ('capital', 'note')",
        "DELETE FROM parents",
    )
    cachetail.wait()

    assert redis.keys() == {"k:note"}
    assert (shown < len(SHARDS)) == (mysql.version not in ("mysql-5.7", "mariadb"))


@on_servers("mysql-8.4", "mariadb")
def test_among_many_tables_each_fault_is_told_of_its_own(mysql, cachetail):
    make_shards(mysql)
    mysql.sql(
        "CREATE VIEW t4view AS SELECT * FROM t4",
        "DROP USER IF EXISTS narrow",
        "CREATE USER narrow IDENTIFIED BY 'secret'",
        "GRANT PROCESS, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow",
        *(f"GRANT SELECT ON {name} TO narrow" for name in SHARDS if name != "t2"),
        "GRANT SELECT (tag) ON t2 TO narrow",
        "GRANT SELECT, SHOW VIEW ON t4view TO narrow",
        "GRANT SELECT, CREATE ON t6gone TO narrow",
    )
    names = [*SHARDS, "t4view", "t6gone"]
    cachetail.configure(
        *(mapping(name, name + ":{tag}") for name in names),
        mysql={"user": "narrow", "password": "secret"},
    )

    report = cachetail.run("check", status=2).stdout
    mysql.sql("DROP USER narrow")

    assert "app.t2 is a view, or mysql.user may not SELECT from it" in report
    assert "app.t4view is a view, and only" in report
    assert "app.t6gone does not exist" in report
    assert report.count("has the columns") == len(SHARDS) - 1


@pytest.mark.parametrize(
    "version",
    [
        "mysql-8.4",
        *(pytest.param(each, marks=pytest.mark.matrix) for each in ("mysql-8.0", "mysql-9.6")),
    ],
)
def test_a_first_start_waits_for_ddl_that_is_logged_and_not_visible(
    redis, own, new_cachetail, version
):
    # With GTIDs the tail would begin before the DDL, and meet it.
    mysql = own(MySQL(version, flags=["--plugin-load-add=semisync_source.so", "--gtid-mode=OFF"]))
    make_shards(mysql)
    mysql.sql(
        "INSERT INTO t5 VALUES (1, 'ash')",
        "ALTER TABLE t5 ADD note VARCHAR(9) DEFAULT 'note'",
        "SELECT UPDATE_TIME FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'app'",  # caches it
    )
    mysql.set_globals(rpl_semi_sync_source_timeout=600000, rpl_semi_sync_source_enabled="ON")
    cachetail = new_cachetail(mysql=mysql, redis=redis).configure(BY_TAG)
    waiting = "SELECT 1 FROM information_schema.PROCESSLIST WHERE STATE LIKE 'Waiting for %s%%'"

    with mysql.connect() as session:
        swap = "ALTER TABLE t5 MODIFY tag VARCHAR(9) AFTER note"
        ddl = threading.Thread(target=session.query, args=[swap], daemon=True)
        ddl.start()
        until(lambda: mysql.sql(waiting % "semi-sync"))
        service = cachetail.spawn("run")
        until(lambda: service.ready() or mysql.sql(waiting % "table metadata lock"))
        mysql.set_globals(rpl_semi_sync_source_enabled="OFF")
        ddl.join()
    service.await_ready()
    redis.plant("k:ash", "k:note")
    mysql.sql("DELETE FROM t5")
    cachetail.wait()

    assert redis.keys() == {"k:note"}


class Hider(Proxy):
    """Has the table `children` out of sight for the first read of its columns."""

    def __init__(self, mysql):
        super().__init__(mysql.port)
        self.mysql = mysql
        self.is_armed, self.is_hidden = True, False

    def before_passing(self, data):
        is_named = b"children" in data or b"children".hex().encode() in data.lower()
        if self.is_armed and is_named and b"information_schema.COLUMNS" in data:
            self.is_armed, self.is_hidden = False, True
            self.rename("app.children TO app.away")
        elif self.is_hidden and b"SHOW CREATE TABLE" in data:
            self.is_hidden = False
            self.rename("app.away TO app.children")

    def rename(self, how):
        with self.mysql.connect() as session:
            session.query("SET sql_log_bin = 0")
            session.query("RENAME TABLE " + how)


@on_servers("mysql-8.4", "mariadb")
def test_a_table_that_is_shown_without_columns_is_read_again(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE parents (id INT PRIMARY KEY)",
        "CREATE TABLE children (id INT PRIMARY KEY, parent INT,"
        " FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE)",
        "INSERT INTO parents VALUES (1)",
        "INSERT INTO children VALUES (7, 1)",
    )
    with Hider(mysql) as proxy:
        cachetail.start(mapping("children", "k:{id}"), mysql={"port": proxy.port})
        until(lambda: not proxy.is_armed and not proxy.is_hidden)
        cachetail.wait()
        redis.plant("k:7")
        mysql.sql("DELETE FROM parents")
        cachetail.wait()

    assert redis.keys() == set()


@on_every_server
def test_a_table_whose_columns_the_account_may_not_see_is_denied(mysql, cachetail):
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, tag VARCHAR(9))",
        "DROP USER IF EXISTS blind",
        "CREATE USER blind IDENTIFIED BY 'secret'",
        "GRANT PROCESS, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO blind",
        "GRANT DELETE ON t TO blind",
    )
    cachetail.configure(mapping("t", "k:{tag}"), mysql={"user": "blind", "password": "secret"})

    report = cachetail.run("check", status=2).stdout
    mysql.sql("DROP USER blind")

    assert "app.t is a view, or mysql.user may not SELECT from it" in report
