"""Everything that a mapping can say, from a statement to the keys that it removes."""

import hashlib
import json
import threading

import pytest
from confluent_kafka.admin import AdminClient

from stack import MySQL, mapping, until
from support import on_servers

USERS = mapping("users", "user:{id}")


@pytest.fixture
def expect(mysql, redis, cachetail):
    """expect(statement..., gone=keys, kept=keys) plants both, and checks what the change leaves."""

    def check(*statements, gone=(), kept=()):
        redis.plant(*gone, *kept)
        mysql.sql(*statements)
        cachetail.wait()
        assert redis.keys() & {*gone, *kept} == set(kept), statements

    return check


@pytest.fixture
def users(mysql):
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(40), visits INT DEFAULT 0)",
        "INSERT INTO users (id, email) VALUES (1, 'Ada@x.org'), (2, NULL)",
    )


def test_a_list_of_tables(mysql, cachetail, users, expect):
    mysql.sql(*(f"CREATE TABLE {name} LIKE users" for name in ("old_1", "old_2", "others")))
    listed = {
        "name": "all",
        "table": ["app.users", "app.old_*", "app.old_1"],
        "key": "{@table}:{id}",
    }
    cachetail.start(listed)

    inserts = [f"INSERT INTO {name} (id) VALUES (5)" for name in ("users", "old_1", "others")]
    expect(*inserts, gone=["users:5", "old_1:5"], kept=["others:5", "old_2:5", "users:1"])
    expect("TRUNCATE old_2", gone=["old_2:5"], kept=["users:5", "old_1:5"])

    cachetail.configure(listed | {"table": ["app.users", "app.othres"]})
    assert 'did you mean "app.others"?' in cachetail.run("check", status=2).stdout


def test_each_kind_of_change_removes_every_key_of_the_row(cachetail, users, expect):
    cachetail.start(mapping("users", ["user:{ID}", "email:{email|lower}", "users:count"]))

    expect(
        "INSERT INTO users VALUES (3, 'c@x.org', 0)",
        gone=["user:3", "email:c@x.org", "users:count"],
        kept=["user:1", "email:ada@x.org"],
    )
    expect(
        "UPDATE users SET id = 4, email = 'd@x.org' WHERE id = 3",
        gone=["user:3", "user:4", "email:c@x.org", "email:d@x.org", "users:count"],
        kept=["user:1"],
    )
    expect(
        "DELETE FROM users WHERE id = 1",
        gone=["user:1", "email:ada@x.org", "users:count"],
        kept=["user:4", "email:Ada@x.org", "Email:ada@x.org"],
    )
    expect("BEGIN", "DELETE FROM users", "ROLLBACK", kept=["user:2", "users:count"])


def test_filters(mysql, cachetail, expect):
    mysql.sql("CREATE TABLE things (name VARCHAR(20), id BINARY(16), made DATETIME)")
    spellings = {
        "lower:{name|lower}": "lower:é b",
        "upper:{name|upper}": "upper:É B",
        "hex:{name|hex|upper}": "hex:C3892062",
        "md5:{name|lower|md5}": "md5:" + hashlib.md5("é b".encode()).hexdigest(),
        "sha1:{name|sha1}": "sha1:" + hashlib.sha1("É b".encode()).hexdigest(),
        "slug:{name|replace: :-}": "slug:É-b",
        "uuid:{id|uuid}": "uuid:00112233-4455-6677-8899-aabbccddeeff",
        "day:{{{made|date}}}": "day:{2024-02-29}",
    }
    cachetail.start(mapping("things", list(spellings)))

    expect(
        "INSERT INTO things"
        " VALUES ('É b', 0x00112233445566778899aabbccddeeff, '2024-02-29 23:59:59')",
        gone=spellings.values(),
        kept=["lower:other", "day:{2024-03-01}"],
    )


def test_null_gives_no_key_but_its_default(cachetail, users, expect):
    cachetail.start(mapping("users", ["email:{email}", "by:{email|default:nobody}", "user:{id}"]))

    expect(
        "DELETE FROM users WHERE id = 2",
        gone=["user:2", "by:nobody"],
        kept=["email:", "email:NULL", "email:Ada@x.org", "by:"],
    )


def test_watch_skips_only_updates_of_other_columns(cachetail, users, expect):
    cachetail.start(mapping("users", "user:{id}", watch=["email"]))

    expect("UPDATE users SET visits = 1", kept=["user:1", "user:2"])
    expect("UPDATE users SET visits = 2, email = 'Ada@x.org'", gone=["user:2"], kept=["user:1"])
    expect("UPDATE users SET email = 'ada@x.org' WHERE id = 1", gone=["user:1"])
    expect("UPDATE users SET id = 3 WHERE id = 2", gone=["user:2", "user:3"], kept=["user:1"])
    expect("DELETE FROM users WHERE id = 1", gone=["user:1"])


def test_shards_name_their_keys(mysql, cachetail, expect):
    mysql.sql("CREATE TABLE orders_1 (id INT PRIMARY KEY)", "CREATE TABLE orders LIKE orders_1")
    cachetail.start(mapping("app*.orders_*", ["{@database}:{@table}:{id}", "shard:{@2}:{id}"]))

    expect(
        "INSERT INTO orders_1 VALUES (7)",
        "INSERT INTO orders VALUES (8)",
        gone=["app:orders_1:7", "shard:1:7"],
        kept=["app:orders:8", "shard::8", "shard:2:7"],
    )
    expect("CREATE DATABASE app_eu", "CREATE TABLE app_eu.orders_2 LIKE orders", kept=["shard:1:7"])
    expect(
        "INSERT INTO app_eu.orders_2 VALUES (7)",
        gone=["app_eu:orders_2:7", "shard:2:7"],
        kept=["shard:1:7", "shard:2:8"],
    )
    expect("TRUNCATE orders_1", gone=["shard:1:9"], kept=["shard:2:9", "app_eu:orders_2:9"])


def test_when_looks_at_the_old_row_and_the_new(mysql, cachetail, expect):
    mysql.sql("CREATE TABLE options (id INT PRIMARY KEY, value INT, autoload VARCHAR(9))")
    cachetail.start(mapping("options", "options:all", when={"autoload": ["yes", "on"]}))
    key = ["options:all"]

    expect("INSERT INTO options VALUES (1, 0, 'no'), (2, 0, NULL)", kept=key)
    expect("UPDATE options SET autoload = 'ON' WHERE id = 1", gone=key)
    expect("UPDATE options SET autoload = 'no' WHERE id = 1", gone=key)
    expect("UPDATE options SET value = 1", kept=key)
    # This image leaves autoload out, so the row might match.
    expect("SET binlog_row_image = MINIMAL", "UPDATE options SET value = 2", gone=key)


def test_a_field_goes_alone_also_when_swept(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE items (cart INT, product INT)")
    cachetail.start(mapping("items", "cart:{cart}", field="p{product}"))
    for key in "cart:1", "cart:2", "cart:settings":
        redis.client.hset(key, mapping={"p7": 1, "p8": 1, "owner": "ada"})

    def fields():
        return [set(redis.client.hkeys(key)) for key in ("cart:1", "cart:2", "cart:settings")]

    mysql.sql("INSERT INTO items VALUES (1, 7)")
    cachetail.wait()
    assert fields() == [{"p8", "owner"}, {"p7", "p8", "owner"}, {"p7", "p8", "owner"}]

    mysql.sql("TRUNCATE items")
    cachetail.wait()
    assert fields() == [{"owner"}, {"owner"}, {"p7", "p8", "owner"}]


def test_spared_keys_outlive_deletes_and_sweeps(cachetail, users, expect):
    cachetail.start(mapping("users", "user:{email}", spare=["user:*:session"]))

    expect(
        "INSERT INTO users VALUES (3, 'ada:session', 0), (4, 'bo', 0)",
        gone=["user:bo"],
        kept=["user:ada:session"],
    )
    expect("TRUNCATE users", gone=["user:bo", "user:ada:cart"], kept=["user:ada:session"])


def test_a_star_takes_every_page_of_one_row(cachetail, users, expect):
    cachetail.start(mapping("users", "user:{id}:page:{*}"))

    expect(
        "DELETE FROM users WHERE id = 1",
        gone=["user:1:page:1", "user:1:page:2:by-date"],
        kept=["user:11:page:1", "user:2:page:1", "user:1:session"],
    )


def test_a_key_changed_many_times_is_deleted_once_in_each_pass(redis, cachetail, users, expect):
    cachetail.start(USERS)
    redis.client.config_set("slowlog-max-len", 10000, "slowlog-log-slower-than", 0)

    visit = "UPDATE users SET visits = visits + 1 WHERE id = 1"
    expect("BEGIN", *[visit] * 200, "COMMIT", gone=["user:1"])

    commands = [entry[3] for entry in redis.client.execute_command("SLOWLOG", "GET", -1)]
    assert sum(words.count("user:1") for words in commands if words[0] == "UNLINK") == 2


def test_a_missing_table_or_column_is_reported_and_picked_up(mysql, cachetail, users, expect):
    cachetail.start(USERS, mapping("users", "nick:{nick}", "nicks"), mapping("later", "later:{id}"))
    cachetail.await_log('mapping "later" cannot be applied')
    cachetail.await_log('no column "nick"')
    expect("DELETE FROM users WHERE id = 2", gone=["user:2"], kept=["user:1", "later:1"])

    expect("CREATE TABLE later (id INT)", "ALTER TABLE users ADD nick VARCHAR(9)")

    expect(
        "INSERT INTO later VALUES (1)",
        "UPDATE users SET nick = 'ada'",
        gone=["later:1", "nick:ada"],
        kept=["later:2", "nick:bo"],
    )


ADMINS_OF_ROLE = "SELECT admin FROM app.admin_roles WHERE role = {role}"


def rights(select=ADMINS_OF_ROLE):
    return mapping("role_rights", "rights:{admin}", keys_from=select)


@pytest.fixture
def roles(mysql):
    mysql.sql(
        "CREATE TABLE role_rights (role VARCHAR(40), name VARCHAR(20))",
        "CREATE TABLE admin_roles (admin INT, role VARCHAR(40))",
        "INSERT INTO admin_roles VALUES (1, 'sales'), (2, 'sales'), (3, 'stock'), (4, 'tax')",
    )


GRANT_TO_SALES = "INSERT INTO role_rights VALUES ('sales', 'refund')"


@on_servers("mysql-8.4", "mariadb")
def test_keys_from_follows_the_old_row_and_the_new(cachetail, roles, expect):
    cachetail.start(rights())

    expect(GRANT_TO_SALES, gone=["rights:1", "rights:2"], kept=["rights:3"])
    expect("UPDATE role_rights SET role = 'tax'", gone=["rights:1", "rights:4"], kept=["rights:3"])
    expect("INSERT INTO role_rights VALUES (NULL, ''), ('new', '')", kept=["rights:1"])


def test_keys_from_reads_the_changed_table_s_database(mysql, cachetail, roles, expect):
    mysql.sql(
        "CREATE DATABASE app_eu",
        "CREATE TABLE app_eu.role_rights LIKE role_rights",
        "CREATE TABLE app_eu.admin_roles SELECT 9 AS admin, 'sales' AS role",
    )
    select = "SELECT admin FROM admin_roles WHERE role = {role}"
    cachetail.start(mapping("app*.role_rights", "rights:{admin}", keys_from=select))

    expect(GRANT_TO_SALES, gone=["rights:1"], kept=["rights:3", "rights:9"])
    expect("USE app_eu", GRANT_TO_SALES, gone=["rights:9"], kept=["rights:1"])
    report = cachetail.run("check").stdout
    assert "rights:1" in report or "rights:9" in report


def test_keys_from_picks_up_a_table_that_was_missing(mysql, cachetail, roles, expect):
    mysql.sql("RENAME TABLE admin_roles TO soon")
    cachetail.start(rights())
    cachetail.await_log("keys_from fails")

    expect("RENAME TABLE soon TO admin_roles")

    expect(GRANT_TO_SALES, gone=["rights:1"], kept=["rights:3"])


@pytest.mark.parametrize("joined", ["admin_roles", "admin_view"])
def test_keys_from_sweeps_in_the_shape_that_a_joined_column_has_now(
    mysql, cachetail, roles, expect, joined, grant_views
):
    grant_views()
    mysql.sql("CREATE VIEW admin_view AS SELECT * FROM admin_roles")
    cachetail.start(rights(f"SELECT admin FROM {joined} WHERE role = {{role}}"))

    expect("ALTER TABLE admin_roles MODIFY admin BIGINT", kept=["rights:1"])
    expect(
        "ALTER TABLE admin_roles MODIFY admin DECIMAL(4, 1) ZEROFILL",
        gone=["rights:1", "rights:001.0"],
        kept=["rights:ann"],
    )
    expect("TRUNCATE role_rights", gone=["rights:001.0"], kept=["rights:1", "rights:ann"])


def test_keys_from_learns_its_shape_once_a_lock_is_gone(mysql, redis, cachetail, roles):
    cachetail.start(rights())
    cachetail.stop()
    mysql.sql("ALTER TABLE admin_roles MODIFY admin CHAR(3)", "LOCK TABLES admin_roles WRITE")
    redis.plant("rights:ann", "rights:other")
    cachetail.start()

    mysql.sql("UNLOCK TABLES")

    until(lambda: redis.keys() == {"rights:other"})


def test_keys_from_takes_values_as_data(mysql, redis, cachetail, roles):
    names = ["o'clock", "x' OR '1'='1", "x\\", '"; DROP TABLE admin_roles; --', "%s{role}\0é", ""]
    for admin, name in enumerate(names, 10):
        mysql.sql("INSERT INTO admin_roles VALUES (%s, %s)", args=[admin, name])
    cachetail.start(rights())
    redis.plant("rights:1", *(f"rights:{admin}" for admin, _ in enumerate(names, 10)))

    for name in names:
        mysql.sql("INSERT INTO role_rights VALUES (%s, '')", args=[name])
    cachetail.wait()

    assert redis.keys() == {"rights:1"}


@on_servers("mysql-8.4", "mariadb")
def test_keys_from_cannot_write(mysql, cachetail, roles):
    mysql.sql(
        "CREATE FUNCTION purge_roles() RETURNS INT DETERMINISTIC"
        " BEGIN DELETE FROM admin_roles; RETURN 1; END",
        "GRANT EXECUTE ON FUNCTION purge_roles TO cachetail",
    )
    cachetail.start(rights("SELECT app.purge_roles() AS admin"))

    mysql.sql(GRANT_TO_SALES)
    until(lambda: "may be stale" in cachetail.wait(timeout=1, status=1).stderr)

    assert mysql.value("SELECT COUNT(*) FROM admin_roles") == 4
    assert "keys_from fails" in cachetail.log
    assert "READ ONLY" in cachetail.log


def test_a_failing_keys_from_sweeps(cachetail, roles, expect):
    cachetail.start(rights(f"SELECT CAST(({ADMINS_OF_ROLE}) AS SIGNED) AS admin"))

    expect("INSERT INTO role_rights VALUES ('tax', '')", gone=["rights:4"], kept=["rights:3"])
    expect(GRANT_TO_SALES, gone=["rights:1", "rights:3"], kept=["rights:all"])
    assert "more than 1 row" in cachetail.log


def test_too_large_a_result_sweeps_and_the_next_is_exact(mysql, cachetail, roles, expect):
    crowd = ", ".join(f"({admin}, 'sales')" for admin in range(10, 10010))
    mysql.sql(f"INSERT INTO admin_roles VALUES {crowd}")
    cachetail.start(rights())

    expect(GRANT_TO_SALES, gone=["rights:10009", "rights:3"], kept=["rights:all"])
    expect("INSERT INTO role_rights VALUES ('tax', '')", gone=["rights:4"], kept=["rights:3"])


@on_servers("mariadb")
@pytest.mark.parametrize("crash", [False, True])
def test_keys_from_runs_at_once_and_again_when_visible(mysql, redis, cachetail, roles, crash):
    # This mapping of admin_roles evicts nothing, so only the lookup can find a new admin.
    never = mapping("admin_roles", "rights:{admin}", when={"role": "none"})
    service = cachetail.start(
        rights(ADMINS_OF_ROLE.replace("admin ", "admin + 0 AS admin ", 1)), never
    )
    redis.plant("rights:1", "rights:3", "rights:4")
    # With no replica to acknowledge it, a commit is in the binlog and stays invisible.
    mysql.set_globals(
        rpl_semi_sync_master_timeout=600000,
        rpl_semi_sync_master_wait_point="AFTER_SYNC",
        rpl_semi_sync_master_enabled=1,
    )
    with mysql.connect(autocommit=False) as session:
        session.query("INSERT INTO admin_roles VALUES (3, 'sales')")
        session.query(GRANT_TO_SALES)
        commit = threading.Thread(target=session.commit, daemon=True)
        commit.start()
        try:
            until(lambda: not redis.client.exists("rights:1"))
            assert redis.client.exists("rights:3")
            if crash:
                cachetail.wait(timeout=1, status=1)
                service.kill()
        finally:
            mysql.set_globals(rpl_semi_sync_master_enabled=0)
            commit.join()
    if crash:
        service.start()
    cachetail.wait()

    assert redis.keys() == {"rights:4"}


def kafka_traces(kafka, name):
    """The instance's topics and consumer groups."""
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap()})
    groups = [group.group_id for group in admin.list_consumer_groups().result().valid]
    return [found for found in [*admin.list_topics(timeout=30).topics, *groups] if name in found]


def test_a_dry_run_reports_and_touches_nothing(request, mysql, redis, cachetail, users, journal):
    mysql.sql("CREATE TABLE orders (id INT PRIMARY KEY)")
    redis.plant("user:1", "user:10", "order:1")
    redis.client.config_resetstat()
    run = cachetail.configure(USERS, mapping("orders", "order:{id}")).spawn(
        "run", "--dry-run", "--json"
    )
    run.await_ready()

    def reports():
        return [json.loads(line) for line in run.log.split("\n")[:-1] if line.startswith("{")]

    mysql.sql(
        *(f"INSERT INTO users (id) VALUES ({n})" for n in range(10, 110)),
        "TRUNCATE orders",
        *(f"INSERT INTO users (id) VALUES ({n})" for n in range(110, 210)),
    )
    until(lambda: any(report["mappings"]["users"]["keys"] == 200 for report in reports()))
    run.stop()

    last = reports()[-1]
    assert last["final"]
    assert last["mappings"]["users"] == {"keys": 200, "sweeps": 0, "reasons": {}}
    assert last["mappings"]["orders"]["sweeps"] == 1
    assert "TRUNCATE" in str(last["mappings"]["orders"]["reasons"]).upper()
    assert set(redis.client.info("commandstats")) == {"cmdstat_config|resetstat"}
    assert not cachetail.state_dir.exists()
    if journal == "kafka":
        assert kafka_traces(request.getfixturevalue("kafka"), cachetail.name) == []


HEARTBEAT = (
    "INSERT INTO mysql.rds_heartbeat2(id, value) values (1,1700000000000)"
    " ON DUPLICATE KEY UPDATE value = 1700000000000"
)
# What pt-table-checksum does: it reads a mapped table, and writes only to its own.
CHECKSUM = (
    "REPLACE INTO `percona`.`checksums` (db, tbl, this_cnt, this_crc)"
    " SELECT 'app', 'users', COUNT(*), BIT_XOR(CRC32(CONCAT_WS('#', `id`, `email`)))"
    " FROM `app`.`users` FORCE INDEX(`PRIMARY`) WHERE `id` >= '1' /*checksum chunk*/",
    "UPDATE `percona`.`checksums` SET master_crc = '0' WHERE db = 'app' AND tbl = 'users'",
)


@on_servers("mysql-8.4", "mariadb")
def test_statements_on_ignored_tables_evict_nothing(request, mysql, cachetail, users, expect):
    mysql.sql(
        "CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT)",
        "CREATE DATABASE percona",
        "CREATE TABLE percona.checksums (db CHAR(64), tbl CHAR(64), this_cnt INT,"
        " this_crc CHAR(40), master_crc CHAR(40), PRIMARY KEY (db, tbl))",
    )
    request.addfinalizer(lambda: mysql.sql("DROP TABLE mysql.rds_heartbeat2"))
    cachetail.start(USERS)
    mysql.sql("SET binlog_format = STATEMENT")

    expect(HEARTBEAT, *CHECKSUM, kept=["user:1", "user:2"])
    expect("UPDATE users SET visits = 1 WHERE id = 1", gone=["user:1", "user:2"])


@pytest.mark.parametrize("version", ["mysql-5.7", "mariadb"])
def test_a_restart_that_empties_a_memory_table_sweeps_only_that(version, redis, own, new_cachetail):
    source = own(MySQL(version))
    source.sql(
        "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE m (id INT PRIMARY KEY) ENGINE = MEMORY"
    )
    cachetail = new_cachetail(mysql=source, redis=redis)
    cachetail.start(mapping("t", "t:{id}"), mapping("m", "m:{id}"))
    redis.plant("t:1", "m:1")
    source.restart()
    source.sql("SELECT * FROM m")
    cachetail.wait()
    assert redis.keys() == {"t:1"}
