"""`init` and `coverage` learn mappings from what the cache holds."""

import json
import os

import pytest

from stack import mapping
from stack.generated import Generated
from support import on_servers
from support.learning import adopt, doubts, entries

SEEDS = range(1, 1 + int(os.environ.get("CACHES", 4)))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cache_whose_names_say_nothing(seed, mysql, redis, cachetail):
    made = Generated(seed)
    made.add_families(13)
    made.add_others()
    made.create_tables(mysql)
    made.fill(redis)

    text = adopt(cachetail)

    cachetail.run("check")
    cachetail.start()
    changed = range(0, 400, 7)
    for table in made.tables:
        emails = [row["email"] for row in table.rows[:: changed.step]]
        mysql.sql(f"UPDATE {table.name} SET price = 0 WHERE email IN {tuple(emails)}")
    cachetail.wait()
    left = redis.keys()
    missed = [
        (family.kind, next(iter(family.keys.values())))
        for family in made.families
        if any(key in left for number, key in family.keys.items() if number in changed)
        or not left & set(family.keys.values())
    ]
    print(text, f"\nmissed {len(missed)} of {len(made.families)}: {missed}")
    mysql.sql(*(f"TRUNCATE {table.name}" for table in made.tables))
    cachetail.wait()
    assert {made.others[key] for key in made.others.keys() - redis.keys()} == set()
    assert len(missed) <= len(made.families) / 10
    assert [key for key in made.cache if key in text] == []
    texts = (
        row[name] for table in made.tables for row in table.rows for name in ("title", "email")
    )
    assert [value for value in texts if value in text] == []


def make_shop(mysql, redis):
    """Returns a right file's mappings."""
    names = [
        f"{first} {last}" for first in ("Ann", "Bob", "Cy", "Dee") for last in ("Lee", "Ray", "Fox")
    ]
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, login VARCHAR(40) UNIQUE, name VARCHAR(40))",
        "CREATE TABLE profiles (user_id INT PRIMARY KEY, motto TEXT)",
        "CREATE TABLE coupons (id INT PRIMARY KEY, code VARCHAR(20))",
        "INSERT INTO coupons VALUES (7, 'SPRINGTIME')",
    )
    for id, name in enumerate(names, 1):
        login, motto = name.replace(" ", "").lower(), f"Ever onward, {name[::-1]}"
        mysql.sql(
            f"INSERT INTO users VALUES ({id}, '{login}', '{name}')",
            f"INSERT INTO profiles VALUES ({id}, '{motto}')",
        )
        redis.client.set(f"card:{id}", json.dumps({"name": name, "motto": motto}))
        redis.client.set(f"user:{login}", json.dumps({"id": id, "name": name}))
        redis.client.set(f"user:{login}:session", json.dumps({"id": id, "name": name}))
    redis.client.set("coupon:7", '{"code": "SPRINGTIME"}')
    return [
        mapping("users", "card:{id}", "cards"),
        mapping("users", "user:{login}", spare="user:*:session"),
        mapping("coupons", "coupon:{id}"),
    ]


@on_servers("mysql-5.7", "mysql-8.4", "mariadb")
def test_coverage_proposes_a_mapping_that_was_taken_out(mysql, redis, cachetail):
    right = make_shop(mysql, redis)
    cachetail.configure(*right, unmapped="user:*:session").run("coverage", "--all")

    for gone, shape in zip(
        right, ["card:<integer>", "user:<text>", "coupon:<integer>"], strict=True
    ):
        cachetail.configure(*(kept for kept in right if kept is not gone))
        lines = cachetail.run("coverage", "--all", "--json", status=1).stdout.splitlines()
        (found,) = (
            line for line in map(json.loads, lines) if not line["mapping"] and not line["unmapped"]
        )
        assert found["shape"] == shape
        assert f'table = "{gone["table"]}"; key = "{gone["key"]}";' in found["proposal"]
        assert ('spare = ["user:*:session"]' in found["proposal"]) == ("spare" in gone)
        assert found["proposal"].split(",\n")[0] in cachetail.run("coverage", status=1).stdout


def test_a_join_maps_both_tables_and_a_session_is_not_even_read(mysql, redis, cachetail):
    make_shop(mysql, redis)
    with redis.client.monitor() as monitor:
        text = adopt(cachetail)
        redis.client.echo("the end")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO the end"))

    assert (
        '"app.users"; key = "card:{id}"' in text
        and '"app.profiles"; key = "card:{user_id}"' in text
    )
    assert len(entries(text)) == 4 and doubts(text) == []
    assert '# "user:*:session",  # user:<text>:session, 12 keys: looks like sessions' in text
    assert {command.split()[0] for command in commands if ":session" in command} == {"TYPE", "PTTL"}
    cachetail.config_file.write_text(
        cachetail.config_file.read_text().replace('# "user:', '"user:')
    )
    cachetail.run("coverage")


def test_shards_and_a_key_of_two_columns_in_a_large_table(mysql, redis, cachetail):
    rows = "WITH RECURSIVE n (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n WHERE n < 1000)"
    rows += " SELECT {} FROM n, n AS m WHERE m.n <= {}"
    mysql.sql(
        "CREATE TABLE docs (tenant INT, id INT, title VARCHAR(40), PRIMARY KEY (tenant, id))",
        "INSERT INTO docs " + rows.format("m.n, n.n, LEFT(MD5(n.n * 99 + m.n), 9)", 30),
    )
    for shard in range(4):
        mysql.sql(
            f"CREATE TABLE orders_{shard} (id INT PRIMARY KEY, note VARCHAR(40))",
            f"INSERT INTO orders_{shard} "
            + rows.format(f"n.n * 4 + {shard}, LEFT(SHA1(n.n * 4 + {shard}), 9)", 1),
        )
        for id, note in mysql.sql(f"SELECT * FROM orders_{shard} WHERE id < 99"):
            redis.client.set(f"a:{id}", f"<p>{note}</p>")
    for tenant, id, title in mysql.sql("SELECT * FROM docs WHERE id > 990"):
        redis.client.set(f"b:{id}:{tenant}", f"<p>{title}</p>")

    def scanned():
        return int(mysql.sql("SHOW GLOBAL STATUS LIKE 'Innodb_rows_read'")[0][1])

    before = scanned()
    text = adopt(cachetail)

    assert [entry[entry.index("table") :] for entry in entries(text)] == [
        'table = "app.docs"; key = "b:{id}:{tenant}"; }',
        'table = "app.orders_{#}"; key = "a:{id}"; }',
    ]
    assert scanned() - before < 30_000, "the large table was never read in full"


def test_a_name_that_was_taken_for_data_is_told_apart(mysql, redis, cachetail):
    made = Generated(1, tables=3)
    made.create_tables(mysql)
    for number, table in enumerate(made.tables, 1):
        for row in table.rows[:30]:
            redis.client.set(f"c:{number}:{row['owner']}:{row['line']}", row["title"])

    text = adopt(cachetail)

    assert len(entries(text)) == 3
    for number, table in enumerate(made.tables, 1):
        assert f'"app.{table.name}"; key = "c:{number}:{{owner}}:{{line}}"' in text


def test_a_locked_table_is_told_of_and_with_nothing_sure_init_fails(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, name TEXT)",
        "INSERT INTO users VALUES (1, 'Ann Lee')",
    )
    redis.client.set("user:1", "Ann Lee")
    mysql.sql("LOCK TABLES users WRITE")

    done = cachetail.run("init", status=1)

    mysql.sql("UNLOCK TABLES")
    assert "1 of the tables could not be searched" in done.stdout and '# "user:*"' in done.stdout
    assert "no mapping is sure" in done.stderr and "guesses" not in done.stdout
    assert len(entries(cachetail.run("init").stdout)) == 1
    redis.stop()
    assert cachetail.run("init", status=1).stdout == ""


def test_names_and_keys_stay_data(mysql, redis, cachetail):
    table, prefix = '`a"b {c}`', 'x"\\{*}$\x1b[2J\n'
    mysql.sql(f"CREATE TABLE {table} (`k|}}` VARCHAR(40) PRIMARY KEY, `v\nw` TEXT)")
    keys = {f"{prefix}:it's {word}": word for word in ("one", "two", "six", "ten", "red")}
    for word in keys.values():
        mysql.sql(f"INSERT INTO {table} VALUES ('it''s {word}', 'A {word} of note')")
    redis.client.mset({key: f"A {word} of note" for key, word in keys.items()})

    text = adopt(cachetail)

    assert "\x1b" not in text
    cachetail.start()
    mysql.sql(f"DELETE FROM {table} WHERE `k|}}` LIKE '%one'")
    cachetail.wait()
    assert redis.keys() == set(list(keys)[1:])
