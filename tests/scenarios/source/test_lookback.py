"""A snapshot gives the rows that the binlog leaves out."""

import threading

import pytest

from stack import MySQL, mapping, until
from support import on_servers

SERVERS = on_servers("mysql-8.4", "mariadb")
ORDERS = mapping("orders", "order:{id}")
CACHED = {"order:10", "order:20", "order:30"}
TABLES = (
    "CREATE TABLE users (id INT PRIMARY KEY)",
    "CREATE TABLE orders (id INT PRIMARY KEY, user INT, FOREIGN KEY (user)"
    " REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE)",
    "INSERT INTO users VALUES (1), (2), (3)",
    "INSERT INTO orders VALUES (10, 1), (20, 2)",
)


@pytest.fixture
def shop(mysql, redis, cachetail):
    mysql.sql(*TABLES)
    service = cachetail.start(ORDERS)
    redis.plant(*CACHED)
    return service


def snapshots_begun(mysql):
    name = "Com_begin" if mysql.is_mariadb else "Com_savepoint"
    return int(mysql.sql(f"SHOW GLOBAL STATUS LIKE '{name}'")[0][1])


def await_renewals(mysql, count):
    """The binlog must move for a snapshot to be renewed soon."""
    mysql.sql("CREATE TABLE IF NOT EXISTS ticks (n INT)")
    goal = snapshots_begun(mysql) + count
    until(lambda: mysql.sql("INSERT INTO ticks VALUES (1)") or snapshots_begun(mysql) >= goal)


@on_servers("mysql-5.7", "mysql-8.4", "mariadb")
def test_a_cascade_takes_only_its_own_rows(mysql, redis, cachetail, shop):
    mysql.sql("DELETE FROM users WHERE id = 3")
    cachetail.wait()
    assert redis.keys() == CACHED
    mysql.sql("DELETE FROM users WHERE id = 1")
    cachetail.wait()
    assert redis.keys() == CACHED - {"order:10"}
    assert "snapshot gives those rows" in cachetail.run("check").stdout


@SERVERS
def test_a_key_that_is_updated_and_then_deleted(mysql, redis, cachetail, shop):
    mysql.sql("UPDATE users SET id = 9 WHERE id = 1")
    cachetail.wait()
    redis.plant(*CACHED)
    mysql.sql("DELETE FROM users WHERE id = 9")
    cachetail.wait()
    assert redis.keys() == CACHED - {"order:10"}


@on_servers("mysql-8.4+gtids", "mariadb")
def test_a_child_that_stays_prepared_over_renewals(mysql, redis, cachetail, shop):
    with mysql.connect() as session:
        for text in (
            "XA START 'x'",
            "INSERT INTO orders VALUES (30, 3)",
            "XA END 'x'",
            "XA PREPARE 'x'",
        ):
            session.query(text)
        await_renewals(mysql, 3)
        session.query("XA COMMIT 'x'")
    cachetail.wait()
    redis.plant(*CACHED)

    mysql.sql("DELETE FROM users WHERE id = 3")
    cachetail.wait()

    assert redis.keys() == CACHED - {"order:30"}


@SERVERS
def test_a_move_that_is_rolled_back_after_its_prepare(mysql, redis, cachetail, shop):
    move = "UPDATE orders SET user = 2 WHERE id = 10"
    mysql.sql("XA START 'x'", move, "XA END 'x'", "XA PREPARE 'x'", "XA ROLLBACK 'x'")
    cachetail.wait()
    redis.plant(*CACHED)
    mysql.sql("DELETE FROM users WHERE id = 1")
    cachetail.wait()
    assert not redis.client.exists("order:10")


def test_a_child_that_is_logged_before_a_snapshot_and_shows_after(own, redis, new_cachetail):
    plugin = "--plugin-load-add=semisync_source.so"
    mysql = own(MySQL(gtids=True, flags=[plugin, "--rpl-semi-sync-source-timeout=600000"]))
    mysql.sql(*TABLES)
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    cachetail.start(ORDERS)
    redis.plant(*CACHED)
    mysql.sql("SET GLOBAL rpl_semi_sync_source_enabled = ON")
    with mysql.connect() as session:
        goal = snapshots_begun(mysql) + 1
        writer = threading.Thread(target=session.query, args=["INSERT INTO orders VALUES (30, 3)"])
        writer.start()
        until(lambda: not redis.client.exists("order:30") and snapshots_begun(mysql) >= goal)
        mysql.sql("SET GLOBAL rpl_semi_sync_source_enabled = OFF")
        writer.join()
    cachetail.wait()
    redis.plant(*CACHED)

    mysql.sql("DELETE FROM users WHERE id = 3")
    cachetail.wait()

    assert redis.keys() == CACHED - {"order:30"}


@SERVERS
def test_a_table_that_is_swapped_before_the_tail_reads_it(mysql, redis, cachetail):
    mysql.sql(
        *TABLES,
        "CREATE TABLE ghost (id INT PRIMARY KEY, user INT)",
        "CREATE TABLE items (id INT PRIMARY KEY, `order` INT, FOREIGN KEY (`order`)"
        " REFERENCES orders (id) ON DELETE CASCADE)",
        "INSERT INTO items VALUES (100, 10)",
    )
    service = cachetail.start(mapping("items", "item:{id}"))
    redis.plant("item:100")

    service.pause()
    mysql.sql("DELETE FROM users WHERE id = 1", "RENAME TABLE orders TO old, ghost TO orders")
    service.resume()
    cachetail.wait()

    assert redis.keys() == set()


@SERVERS
@pytest.mark.parametrize(("engine", "left"), [("InnoDB", {"email:bo"}), ("MyISAM", set())])
def test_a_minimal_image_gets_its_old_values(mysql, redis, cachetail, engine, left):
    mysql.set_globals(binlog_row_image="MINIMAL")
    mysql.sql(
        f"CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(20), n INT) ENGINE = {engine}",
        "INSERT INTO users VALUES (1, 'ann', 0), (2, 'bo', 0), (3, 'cy', 0)",
    )
    cachetail.start(mapping("users", "email:{email}"))
    redis.plant("email:ann", "email:anne", "email:bo", "email:cy")

    with mysql.connect() as session:
        session.query("UPDATE users SET email = 'anne' WHERE id = 1")
        session.query("DELETE FROM users WHERE id = 3")
    cachetail.wait()

    assert redis.keys() == left
    assert ("row-image" in cachetail.run("check", "--json").stdout) == (engine != "InnoDB")


@SERVERS
def test_a_cascade_of_many_pages(mysql, redis, cachetail):
    mysql.sql(*TABLES, "INSERT INTO orders VALUES (100, 3)")
    for doubling in range(14):
        mysql.sql(f"INSERT INTO orders SELECT id + {2**doubling}, 3 FROM orders WHERE user = 3")
    cachetail.start(ORDERS)
    redis.plant(*CACHED, *(f"order:{100 + n}" for n in range(2**14)))

    mysql.sql("DELETE FROM users WHERE id >= 2")
    cachetail.wait()

    assert redis.keys() == CACHED - {"order:20"}


@SERVERS
def test_one_read_serves_many_updated_parents(mysql, redis, cachetail):
    def selects():
        return int(mysql.sql("SHOW GLOBAL STATUS LIKE 'Com_select'")[0][1])

    users = range(100, 1100)
    mysql.sql(*TABLES, f"INSERT INTO users VALUES {', '.join(f'({n})' for n in users)}")
    mysql.sql("INSERT INTO orders SELECT id, id FROM users WHERE id >= 100")
    cachetail.start(mapping("orders", "order:{id}:{user}"))
    # Each user takes the id that the one before has just left.
    redis.plant(*(f"order:{n}:{n - step}" for n in users for step in (0, 1)), "order:10:1")
    before = selects()

    mysql.sql("UPDATE users SET id = id - 1 WHERE id >= 100 ORDER BY id")
    cachetail.wait()

    assert redis.keys() == {"order:10:1"}
    assert selects() - before < len(users) / 2


@SERVERS
@pytest.mark.parametrize("is_stalled", [False, True])
def test_ddl_is_not_held_up(mysql, redis, cachetail, shop, is_stalled):
    mysql.sql("DELETE FROM users WHERE id = 1")
    until(lambda: not redis.client.exists("order:10"))
    if is_stalled:
        shop.pause()
    with mysql.connect() as session:
        session.query("SET lock_wait_timeout = 10")
        session.query("ALTER TABLE orders ADD note INT")
    shop.resume()

    mysql.sql("DELETE FROM users WHERE id = 2")
    cachetail.wait()
    assert not redis.client.exists("order:20")


def in_backlog(mysql, cachetail, *statements):
    """No snapshot is older than these."""
    cachetail.wait()
    cachetail.stop()
    mysql.sql(*statements)
    cachetail.start()
    cachetail.wait()


@SERVERS
@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_a_cascade_in_the_backlog_takes_only_its_own_rows(mysql, redis, cachetail, action):
    mysql.sql(*(statement.replace("DELETE CASCADE", f"DELETE {action}") for statement in TABLES))
    cachetail.start(ORDERS)
    redis.plant(*CACHED)
    in_backlog(mysql, cachetail, "DELETE FROM users WHERE id = 1")
    assert redis.keys() == {"order:20"}


def test_only_the_spelling_that_a_row_has_stays(mysql, redis, cachetail):
    mysql.sql(
        TABLES[0],
        TABLES[1].replace("id INT", "id VARCHAR(9)", 1),
        TABLES[2],
        "INSERT INTO orders VALUES ('a', 1), ('7''', 2), ('é', 2)",
    )
    cachetail.start(mapping("orders", "order:{id}:x"))
    redis.plant("order:a:x", "order:7':x", "order:7:x", "order:é:x", "order:E:x")
    in_backlog(mysql, cachetail, "DELETE FROM users WHERE id = 1")
    assert redis.keys() == {"order:7':x", "order:é:x"}


@pytest.mark.parametrize(
    "drop", ["ALTER TABLE orders DROP PRIMARY KEY", "DROP INDEX `PRIMARY` ON orders"]
)
def test_a_key_that_names_several_rows_is_not_asked_about(mysql, redis, cachetail, shop, drop):
    mysql.sql(drop, "INSERT INTO orders VALUES (10, 2)")
    cachetail.wait()
    redis.plant(*CACHED)
    in_backlog(
        mysql,
        cachetail,
        "DELETE FROM users WHERE id = 1",
        "ALTER TABLE orders ADD PRIMARY KEY (id)",
    )
    assert not redis.client.exists("order:10")


def test_a_row_that_is_put_back_outside_the_mapping(mysql, redis, cachetail):
    mysql.sql(*TABLES)
    cachetail.start(mapping("orders", "order:{id}", when={"user": 1}))
    redis.plant("order:10")
    in_backlog(
        mysql, cachetail, "DELETE FROM users WHERE id = 1", "INSERT INTO orders VALUES (10, 2)"
    )
    assert not redis.keys()


def test_rows_that_cannot_be_asked_about_are_swept(mysql, redis, cachetail, shop):
    cachetail.stop()
    mysql.sql("DELETE FROM users WHERE id = 1")
    with mysql.connect() as session:
        session.query("LOCK TABLES orders WRITE")
        cachetail.start(ORDERS, load_timeout="200ms")
        until(lambda: not redis.keys())
    assert "cannot ask which rows" in cachetail.log


@pytest.mark.parametrize("commit", ["/* app */ COMMIT", "SET autocommit = 1"])
def test_a_child_whose_commit_shows_no_state(own, redis, new_cachetail, commit):
    mysql = own(MySQL("mysql-5.7"))
    mysql.sql(*TABLES)
    mysql.sql("SET GLOBAL binlog_group_commit_sync_delay = 1000000")
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    with mysql.connect() as session:
        session.query("SET autocommit = 0")
        session.query("INSERT INTO orders VALUES (30, 3)")
        end = mysql.sql("SHOW MASTER STATUS")
        committer = threading.Thread(target=session.query, args=[commit])
        committer.start()
        until(lambda: mysql.sql("SHOW MASTER STATUS") != end)
        cachetail.start(ORDERS)
        committer.join()
    mysql.sql("SET GLOBAL binlog_group_commit_sync_delay = 0")
    redis.plant(*CACHED)

    mysql.sql("DELETE FROM users WHERE id = 3")
    cachetail.wait()

    assert not redis.client.exists("order:30")


def create_towns(mysql, collation, action):
    text = f"VARCHAR(9) COLLATE {collation}"
    mysql.sql(
        f"CREATE TABLE towns (name {text} PRIMARY KEY)",
        f"CREATE TABLE orders (id INT PRIMARY KEY, town {text},"
        f" FOREIGN KEY (town) REFERENCES towns (name) ON DELETE {action})",
        "INSERT INTO towns VALUES ('jena'), ('zürich')",
    )


def test_a_collation_that_takes_one_letter_for_another(mysql, redis, cachetail):
    create_towns(mysql, "utf8mb4_la_0900_ai_ci", "CASCADE")
    cachetail.start(ORDERS)
    mysql.sql("INSERT INTO orders VALUES (10, 'iena')")
    cachetail.wait()
    redis.plant("order:10")
    mysql.sql("DELETE FROM towns WHERE name = 'jena'")
    cachetail.wait()
    assert not redis.keys()


def test_a_row_that_may_match_any_parent_is_forgotten(mysql, redis, cachetail):
    create_towns(mysql, "utf8mb4_0900_ai_ci", "SET NULL")
    cachetail.start(ORDERS)
    mysql.sql("INSERT INTO orders VALUES (10, 'zürich')")

    def outlasts_a_delete():
        cachetail.wait()
        redis.plant("order:10")
        mysql.sql("INSERT INTO towns VALUES ('ulm')", "DELETE FROM towns WHERE name = 'ulm'")
        cachetail.wait()
        return redis.client.exists("order:10")

    until(outlasts_a_delete)
