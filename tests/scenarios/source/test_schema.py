"""Schema changes, cascades and XA, also when the tail is behind or is restarted in between."""

import pytest

from stack import mapping, until
from support import on_servers

SERVERS = on_servers("mysql-8.4", "mariadb")
TAGS = mapping("t", "k:{tag}")
CACHED = {"k:ash", "k:birch", "k:cedar", "k:fir"}


@pytest.fixture
def behind(mysql, redis, cachetail):
    """behind(*statements) runs them while cachetail is down, and gives the keys that go."""
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, tag VARCHAR(20), note VARCHAR(20), n INT)",
        "INSERT INTO t VALUES (1, 'ash', 'x', 1), (2, 'birch', 'y', 2), (3, 'cedar', 'z', 3)",
    )

    def run(*statements, using=TAGS):
        cachetail.start(using)
        cachetail.stop()
        redis.plant(*CACHED)
        mysql.sql(*statements)
        cachetail.start()
        cachetail.wait()
        return CACHED - redis.keys()

    return run


@SERVERS
def test_harmless_changes_evict_nothing_however_far_behind(behind):
    gone = behind(
        "ALTER TABLE t ADD a VARCHAR(20) DEFAULT 'cedar' FIRST",
        "UPDATE t SET tag = 'fir' WHERE id = 1",
        "ALTER TABLE t ADD b VARCHAR(20) DEFAULT 'cedar' AFTER id, ADD INDEX (n)",
        "ALTER TABLE t MODIFY n BIGINT, MODIFY tag VARCHAR(40) AFTER note",
        "DELETE FROM t WHERE id = 2",
        "ALTER TABLE t ADD c INT",
    )
    assert gone == {"k:ash", "k:fir", "k:birch"}


@SERVERS
@pytest.mark.parametrize(
    "statements",
    [
        ["DROP TABLE t"],
        ["RENAME TABLE t TO u", "UPDATE u SET n = 0", "RENAME TABLE u TO t"],
        ["ALTER TABLE t MODIFY n TINYINT", "ALTER TABLE t MODIFY n INT"],
        ["ALTER TABLE t DROP n"],
        ["ALTER TABLE t CHANGE tag label VARCHAR(20)"],
        ["ALTER TABLE t CHANGE tag note VARCHAR(20), CHANGE note tag VARCHAR(20)"],
        [
            "SET sql_log_bin = 0",
            "ALTER TABLE t ADD a INT FIRST",
            "SET sql_log_bin = 1",
            "TRUNCATE t",
        ],
    ],
    ids=["drop", "away", "narrowed", "no-column", "no-key-column", "swap", "unlogged"],
)
def test_changes_that_can_alter_values_sweep(behind, statements):
    assert behind(*statements) == CACHED


@SERVERS
def test_ddl_kept_out_of_the_binlog_is_found_by_its_rows(behind):
    unlogged = ("SET sql_log_bin = 0", "ALTER TABLE t ADD a INT FIRST", "SET sql_log_bin = 1")
    assert behind(*unlogged, "DELETE FROM t WHERE id = 2") == {"k:birch"}


@SERVERS
def test_an_unlogged_column_that_leaves_the_types_in_place_is_found(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 1), (2, 2)")
    cachetail.start(mapping("t", "k:{id}"))
    for place, row, kept in [("", 1, {"k:2"}), ("FIRST", 2, set())]:
        redis.plant("k:1", "k:2")
        mysql.sql("SET sql_log_bin = 0", f"ALTER TABLE t ADD x{row} INT {place}")
        mysql.sql("SET sql_log_bin = 1", f"DELETE FROM t WHERE id = {row}")
        cachetail.wait()
        assert redis.keys() == kept


def test_a_locked_table_holds_up_no_other(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE log (n INT)")
    cachetail.start(mapping("t", "k:{id}"), mapping("log", "log:{n}", name="log"))
    cachetail.stop()
    redis.plant("k:1")
    mysql.sql("ALTER TABLE log ADD x INT", "INSERT INTO t VALUES (1)", "LOCK TABLES log WRITE")
    cachetail.start()
    cachetail.wait()
    assert redis.keys() == set()


@SERVERS
def test_dropping_a_column_that_is_not_watched_evicts_nothing(behind):
    watching = mapping("t", "k:{tag}", watch=["n"])
    gone = behind("ALTER TABLE t DROP note", "UPDATE t SET n = 0 WHERE id = 3", using=watching)
    assert gone == {"k:cedar"}


@SERVERS
def test_a_key_column_that_is_gone_keeps_its_shape(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 1)")
    cachetail.start(mapping("t", "k:{id}"))
    mysql.sql("ALTER TABLE t CHANGE id ident INT")
    cachetail.await_log('has no column "id"')
    cachetail.wait()
    redis.plant("k:1", "k:1:session")
    mysql.sql("UPDATE t SET n = 2")
    cachetail.wait()
    assert redis.keys() == {"k:1:session"}


def test_a_stop_does_not_forget_rows_that_could_not_be_applied(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE t (n INT)")
    cachetail.start(mapping("t", "k:{id}"))
    mysql.sql("INSERT INTO t VALUES (1)")
    cachetail.wait()
    cachetail.stop()
    redis.plant("k:0", "k:0:session")

    mysql.sql("SET sql_log_bin = 0", "ALTER TABLE t ADD id INT NOT NULL")
    cachetail.start()
    cachetail.wait()

    assert redis.keys() == {"k:0:session"}


@SERVERS
@pytest.mark.parametrize("end", ["ALTER TABLE t MODIFY id INT", "DROP TABLE t"])
def test_a_key_type_that_came_and_went_is_swept_too(mysql, redis, cachetail, end):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    cachetail.start(mapping("t", "k:{id}"))
    cachetail.stop()
    mysql.sql("ALTER TABLE t MODIFY id VARCHAR(3)", "INSERT INTO t VALUES ('ash')")
    redis.plant("k:1", "k:ash", "k:1:session")

    mysql.sql("DELETE FROM t", end)
    cachetail.start()
    cachetail.wait()

    assert redis.keys() == {"k:1:session"}


TEXT_KEYED = "(id VARCHAR(3) PRIMARY KEY)"
SWAP = "RENAME TABLE t TO x, u TO t, x TO u"


@SERVERS
@pytest.mark.parametrize(
    ("earlier", "arrival", "departure"),
    [
        ([], ["DROP TABLE t", f"CREATE TABLE t {TEXT_KEYED}"], "DROP TABLE t"),
        ([], [f"CREATE TABLE u {TEXT_KEYED}", SWAP], SWAP),
        (
            [],
            [f"CREATE TABLE u {TEXT_KEYED}", "DROP TABLE t", "CREATE TABLE t LIKE u"],
            "DROP TABLE t",
        ),
        ([], ["CREATE TABLE u LIKE t", "ALTER TABLE u MODIFY id CHAR(3)", SWAP], "DROP TABLE t"),
        ([f"CREATE TABLE u {TEXT_KEYED}"], [SWAP], SWAP),
        (
            [],
            [
                "ALTER TABLE t ADD code CHAR(3)",
                "ALTER TABLE t RENAME COLUMN id TO n",
                "ALTER TABLE t RENAME COLUMN code TO id",
            ],
            "DROP TABLE t",
        ),
    ],
    ids=["created", "swapped-in", "like", "ghost-table", "older-than-the-first-start", "column"],
)
def test_a_key_type_that_came_and_went_with_its_table(
    mysql, redis, cachetail, earlier, arrival, departure
):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY)", *earlier)
    cachetail.start(mapping("t", "k:{id}"))
    cachetail.wait()
    cachetail.stop()
    mysql.sql(*arrival)
    redis.plant("k:1", "k:ash", "k:1:session")

    mysql.sql(departure, "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY)")
    cachetail.start()
    cachetail.wait()

    assert redis.keys() == {"k:1:session"}


def test_a_view_that_keys_from_reads_is_read_again_when_it_is_redefined(
    mysql, redis, cachetail, grant_views
):
    grant_views()
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY)",
        "CREATE VIEW v AS SELECT id, id AS tag FROM t",
        "INSERT INTO t VALUES (1)",
    )
    cachetail.start(mapping("t", "k:{tag}", keys_from="SELECT tag FROM v WHERE id = {id}"))
    mysql.sql("CREATE OR REPLACE VIEW v AS SELECT id, 'ash' AS tag FROM t")
    cachetail.wait()
    redis.plant("k:ash")

    cachetail.run("sweep", "start", "t")
    cachetail.wait()

    assert redis.keys() == set()


def create_blind(mysql, *tables):
    """The settings of an account that may SELECT only from these."""
    mysql.sql(
        "DROP USER IF EXISTS blind",
        "CREATE USER blind IDENTIFIED BY 'pw'",
        "GRANT PROCESS, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO blind",
        *(f"GRANT SELECT ON app.{table} TO blind" for table in tables),
    )
    return {"user": "blind", "password": "pw"}


def test_wait_fails_for_a_load_whose_table_may_not_be_read(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE u (id INT PRIMARY KEY)")
    joined = mapping("t", "k:{id}", load="SELECT id FROM t JOIN u USING (id) WHERE id = {id}")
    cachetail.start(joined, mysql=create_blind(mysql, "u"))
    redis.plant("k:1", "k:1:session")

    mysql.sql("INSERT INTO u VALUES (1)")
    assert "`app`.`t`" in cachetail.wait(timeout=1, status=1).stderr

    mysql.sql("GRANT SELECT ON app.t TO blind")
    until(lambda: redis.keys() == {"k:1:session"}, 30, "a sweep")
    cachetail.wait()


def test_a_prepared_transaction_reaches_a_table_that_was_granted_since(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE u (id INT PRIMARY KEY)")
    cachetail.start(mapping("t", "k:{id}"), mysql=create_blind(mysql, "u"))
    with mysql.connect() as session:
        for text in ("XA START 'x'", "INSERT INTO t VALUES (1)", "XA END 'x'", "XA PREPARE 'x'"):
            session.query(text)
        until(lambda: "may not SELECT" in cachetail.wait(timeout=1, status=1).stderr)
        mysql.sql("GRANT SELECT ON app.t TO blind")
        until(lambda: cachetail.wait(timeout=1, status=None).returncode == 0, 30, "the grant")
        redis.plant("k:1", "k:1:session")
        session.query("XA COMMIT 'x'")
    cachetail.wait()

    assert redis.keys() == {"k:1:session"}


@pytest.mark.parametrize("statement", ["DELETE FROM t", "TRUNCATE t"])
def test_wait_fails_for_changes_to_a_table_that_may_not_be_read(mysql, redis, cachetail, statement):
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY)",
        "CREATE TABLE u (id INT PRIMARY KEY)",
        "INSERT INTO t VALUES (1)",
    )
    mappings = mapping("t", "k:{id}"), mapping("t", "slip:{di}", "slip"), mapping("u", "u:{id}")
    cachetail.start(*mappings, mysql=create_blind(mysql, "u"))
    cachetail.wait()
    redis.plant("k:1", "k:1:session")

    mysql.sql(statement)
    cachetail.run("wait", "--mapping", "u")
    cachetail.kill()
    cachetail.start()
    until(lambda: "may not SELECT" in cachetail.wait(timeout=1, status=1).stderr)

    cachetail.stop()
    mysql.sql("GRANT SELECT ON app.t TO blind")
    cachetail.start()
    cachetail.wait()
    assert redis.keys() == {"k:1:session"}


@on_servers("mariadb")
def test_watch_does_not_hide_a_delete_from_a_versioned_table(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING",
        "INSERT INTO t VALUES (1, 1), (2, 2)",
    )
    cachetail.start(mapping("t", "k:{id}", watch=["n"]))
    redis.plant("k:1", "k:2")
    mysql.sql("DELETE FROM t WHERE id = 1")
    cachetail.wait()
    assert redis.keys() == {"k:2"}


FAMILY = (
    "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20) UNIQUE, n INT)",
    "CREATE TABLE carts (user_id INT PRIMARY KEY, CONSTRAINT owner FOREIGN KEY (user_id)"
    " REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE)",
    "CREATE TABLE items (id INT PRIMARY KEY, cart INT, FOREIGN KEY (cart)"
    " REFERENCES carts (user_id) ON DELETE SET NULL ON UPDATE CASCADE)",
    "INSERT INTO users VALUES (1, 'Ann', 0), (2, 'Bo', 0), (3, 'Cy', 0)",
    "INSERT INTO carts VALUES (1), (2), (3)",
    "INSERT INTO items VALUES (10, 1), (20, 2), (30, 3)",
)
BY_CART = mapping("items", "cart:{cart|default:none}")
CARTS = {"cart:1", "cart:2", "cart:3", "cart:9", "cart:none"}


@on_servers("mysql-5.7", "mysql-8.4", "mysql-9.6", "mariadb")
@pytest.mark.parametrize(
    ("statement", "gone"),
    [
        ("DELETE FROM users WHERE id = 1", {"cart:1", "cart:none"}),
        ("UPDATE users SET id = 9 WHERE id = 2", {"cart:2", "cart:9"}),
        ("UPDATE users SET n = 1", set()),
    ],
    ids=["delete", "update", "harmless"],
)
def test_a_cascade_gives_exact_keys_where_the_parent_has_them(
    mysql, redis, cachetail, statement, gone
):
    mysql.sql(*FAMILY)
    cachetail.start(BY_CART)
    redis.plant(*CARTS)
    mysql.sql(statement)
    cachetail.wait()
    assert redis.keys() == CARTS - gone


@SERVERS
@pytest.mark.parametrize(
    "statements",
    [
        ["DELETE FROM users WHERE id = 1", "ALTER TABLE carts DROP FOREIGN KEY owner"],
        ["RENAME TABLE users TO b", "DELETE FROM b WHERE id = 1", "RENAME TABLE b TO c"],
        [
            "CREATE TABLE shops (id INT PRIMARY KEY)",
            "INSERT INTO shops VALUES (10), (20), (30)",
            "ALTER TABLE items ADD CONSTRAINT shop FOREIGN KEY (id) REFERENCES shops (id)"
            " ON DELETE CASCADE",
            "DELETE FROM shops WHERE id = 10",
            "ALTER TABLE items DROP FOREIGN KEY shop",
        ],
    ],
    ids=["dropped-later", "parent-renamed-twice", "came-and-went"],
)
def test_a_cascade_by_a_foreign_key_that_has_changed_since(mysql, redis, cachetail, statements):
    mysql.sql(*FAMILY)
    cachetail.start(BY_CART)
    cachetail.stop()
    redis.plant("cart:1")
    mysql.sql(*statements)
    cachetail.start()
    cachetail.wait()
    assert redis.keys() == set()


@SERVERS
def test_wait_fails_for_a_cascade_that_may_pass_through_a_hidden_table(mysql, redis, cachetail):
    mysql.sql(*FAMILY, "CREATE TABLE apart (id INT PRIMARY KEY)")
    cachetail.start(
        BY_CART, mapping("apart", "a:{id}"), mysql=create_blind(mysql, "items", "apart")
    )
    assert "GRANT SELECT ON app.carts" in cachetail.run("check", status=2).stdout
    mysql.sql("INSERT INTO users VALUES (4, 'Di', 0)")
    cachetail.wait()
    redis.plant("cart:1", "a:1")

    mysql.sql("DELETE FROM users WHERE id = 1")
    cachetail.run("wait", "--mapping", "apart")
    for hidden in "carts", "users":
        grant = f"GRANT SELECT ON app.{hidden}"
        until(lambda grant=grant: grant in cachetail.wait(timeout=1, status=1).stderr)
        cachetail.kill()
        mysql.sql(f"{grant} TO blind")
        cachetail.start()

    cachetail.wait()
    assert redis.keys() == {"a:1"}


@SERVERS
def test_a_child_may_spell_its_parent_differently_and_a_tree_ends(mysql, redis, cachetail):
    mysql.sql(
        *FAMILY,
        "CREATE TABLE posts (id INT PRIMARY KEY, author VARCHAR(20), up INT,"
        " FOREIGN KEY (author) REFERENCES users (name) ON DELETE CASCADE,"
        " FOREIGN KEY (up) REFERENCES posts (id) ON DELETE CASCADE)",
        "INSERT INTO posts VALUES (1, 'ANN', NULL), (2, 'Bo', 1), (3, 'Cy', 2)",
    )
    cachetail.start(mapping("posts", "by:{author}"), mapping("posts", "under:{up}", name="under"))
    redis.plant("by:ANN", "by:Bo", "by:Cy", "under:1", "under:2", "under:1:draft")
    mysql.sql("DELETE FROM users WHERE id = 1")
    cachetail.wait()
    assert redis.keys() == {"under:1:draft"}


def prepare(mysql, statement):
    session = mysql.connect()
    for text in ("XA START 'x'", statement, "XA END 'x'", "XA PREPARE 'x'"):
        session.cursor().execute(text)
    return session


@on_servers("mysql-5.7", "mysql-8.4+gtids", "mariadb")
def test_xa_keys_go_after_the_commit_even_across_a_restart(mysql, redis, cachetail, journal):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    cachetail.start(mapping("t", "k:{id}"))
    session = prepare(mysql, "DELETE FROM t WHERE id = 1")
    cachetail.wait()
    cachetail.stop()
    cachetail.start()
    cachetail.wait()
    redis.plant("k:1", "k:2")  # readers still see the row

    session.cursor().execute("XA COMMIT 'x'")
    cachetail.wait()
    assert redis.keys() == {"k:2"}


@SERVERS
@pytest.mark.parametrize("early", [True, False], ids=["prepared-before-the-start", "too-large"])
def test_an_xa_commit_whose_keys_were_not_kept_sweeps(mysql, redis, cachetail, early):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    for doubling in range(0 if early else 15):
        mysql.sql(f"INSERT INTO t SELECT id + {2**doubling} FROM t")
    if not early:
        cachetail.start(mapping("t", "k:{id}"))
    session = prepare(mysql, "DELETE FROM t")
    if early:
        cachetail.start(mapping("t", "k:{id}"))
    cachetail.wait()
    redis.plant("k:1", f"k:{2**15}", "k:1:session")

    session.cursor().execute("XA COMMIT 'x'")
    cachetail.wait()
    assert redis.keys() == {"k:1:session"}


def test_an_optional_table_is_no_fault_and_is_followed_once_it_exists(mysql, redis, cachetail):
    cachetail.start(mapping("later", "later:{id}", optional=True))
    assert "optional" in cachetail.run("check").stdout
    redis.plant("later:1", "later:2")

    mysql.sql("CREATE TABLE later (id INT PRIMARY KEY)")
    cachetail.wait()
    redis.plant("later:1", "later:2")
    mysql.sql("INSERT INTO later VALUES (1)")
    cachetail.wait()
    assert redis.keys() == {"later:2"}

    mysql.sql("DROP TABLE later")
    cachetail.wait()
    assert redis.keys() == set()
    cachetail.run("status")
    assert "cannot be applied" not in cachetail.log
