"""What rows become, and which keys are filled at all."""

import json

import pytest

from stack import mapping
from support import on_every_server, on_servers
from support.value import cached, create_products, product


def warm(cachetail, *mappings):
    cachetail.start(*mappings).stop()
    return [cachetail.json("warm", each["name"]) for each in mappings]


TYPES = {
    "big": ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
    "money": ("DECIMAL(40, 5)", "-12345678901234567890123.1", "-12345678901234567890123.10000"),
    "padded": ("INT(5) ZEROFILL", "42", "42"),
    "ratio": ("DOUBLE", "1.5e300", "1.5e300"),
    "bits": ("BIT(10)", "513", "513"),
    "moment": ("DATETIME(3)", "'2024-02-29 01:02:03.5'", '"2024-02-29 01:02:03.500"'),
    "latin": ("VARCHAR(9) CHARSET latin1", "'é\"\\\\\\n\\0'", r'"é\"\\\n\u0000"'),
    "raw": ("VARBINARY(9)", "X'ff00fe01'", '"/wD+AQ=="'),
    "label": ("ENUM('a', 'b')", "'b'", '"b"'),
    "nothing": ("INT", "NULL", "null"),
}


@on_every_server
def test_json_keeps_every_digit_and_byte(mysql, redis, cachetail):
    columns = ", ".join(f"{name} {kind}" for name, (kind, _, _) in TYPES.items())
    mysql.sql(
        f"CREATE TABLE t (id INT PRIMARY KEY, {columns})",
        f"INSERT INTO t VALUES (1, {', '.join(value for _, value, _ in TYPES.values())})",
    )
    warm(cachetail, mapping("t", "t:{id}", fields=list(TYPES)))

    members = ",".join(f'"{name}":{text}' for name, (_, _, text) in TYPES.items())
    assert redis.client.get("t:1") == f"{{{members}}}"


@on_servers("mysql-8.4")
def test_a_json_column_is_embedded(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, j JSON)", "INSERT INTO t VALUES (1, '[1, {}]')")
    warm(cachetail, mapping("t", "t:{id}", fields=["j"]))
    assert cached(redis) == {"t:1": {"j": [1, {}]}}


def test_each_format(mysql, redis, cachetail):
    create_products(mysql, 2)
    mysql.sql("UPDATE products SET name = NULL WHERE id = 2")
    redis.client.hset("hash:1", "old", "field")
    results = warm(
        cachetail,
        mapping("products", "text:{id}", "text", fields=["name"], format="text", ttl="never"),
        mapping("products", "hash:{id}", "hash", fields=["id", "name"], format="hash"),
        mapping("products", "all", "list", fields=["id"], format="json-array", ttl_jitter=0),
        mapping("products", "price:{price}", "many", fields=["id"]),
    )

    assert redis.keys() == {"text:1", "hash:1", "hash:2", "all"}
    assert (redis.client.get("text:1"), redis.client.ttl("text:1")) == ("p1", -1)
    assert redis.client.hgetall("hash:1") == {"id": "1", "name": "p1"}
    assert redis.client.hgetall("hash:2") == {"id": "2"}
    assert redis.client.ttl("hash:1") > 3000
    assert redis.client.get("all") == '[{"id":1},{"id":2}]'
    assert [result["skipped"] for result in results] == [1, 0, 0, 1]
    assert cachetail.json("audit")["checked"] == 4


KEY_TYPES = {
    "a": ("BIGINT", "-9223372036854775808", "{a}", "-9223372036854775808"),
    "b": ("INT(4) ZEROFILL", "7", "{b}", "0007"),
    "c": ("DECIMAL(5, 2)", "1.5", "{c}", "1.50"),
    "d": ("DATE", "'2024-02-29'", "{d}", "2024-02-29"),
    "e": ("TIMESTAMP(2) NULL", "FROM_UNIXTIME(86400.5)", "{e}", "1970-01-02 00:00:00.50"),
    "f": ("TIME", "'-100:00:01'", "{f}", "-100:00:01"),
    "g": ("ENUM('2', '1')", "'1'", "{g}", "1"),
    "h": ("BINARY(16)", "REPEAT(X'ab', 16)", "{h|uuid}", "abababab-abab-abab-abab-abababababab"),
    "i": ("VARCHAR(9)", "'MiXed'", "{i|lower}", "mixed"),
    "j": ("INT", "NULL", "{j|default:none}:{a}", "none:-9223372036854775808"),
    "k": ("BIT(9)", "257", "{k|hex}:{c}", "0101:1.50"),
    "l": ("YEAR", "2024", "{l}", "2024"),
}


@on_servers("mysql-8.4", "mysql-5.7", "mariadb")
def test_rows_are_found_by_keys_of_every_type(mysql, redis, cachetail):
    columns = ", ".join(f"{name} {about[0]}" for name, about in KEY_TYPES.items())
    mysql.sql(
        f"CREATE TABLE t (id INT PRIMARY KEY, {columns})",
        f"INSERT INTO t VALUES (1, {', '.join(about[1] for about in KEY_TYPES.values())})",
    )
    keys = [f"{name}:{about[2]}" for name, about in KEY_TYPES.items()]
    warm(cachetail, mapping("t", keys, fields=["id"]))

    assert cached(redis) == {f"{name}:{about[3]}": {"id": 1} for name, about in KEY_TYPES.items()}
    redis.plant("d:2024-13-01", "d:2023-02-29", "f:10:61:00", "a:007", "a:1 OR 1=1")
    assert cachetail.json("audit")["checked"] == len(keys)


@on_servers("mysql-8.4", "mariadb")
def test_a_value_has_only_rows_that_spell_its_key(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9), kind INT, KEY (a))",
        "INSERT INTO t VALUES (1, 'Ines', 'x', 1), (2, 'ines', 'x', 1), (3, 'Inés', 'y:z', 1),"
        " (4, 'Ines', 'x', 2)",
    )
    count = "SELECT COUNT(*) FROM t WHERE a = {a}"
    warm(
        cachetail,
        mapping("t", "k:{a}", "k", fields=["id"], format="json-array", when={"kind": [1]}),
        mapping("t", "n:{a}", "n", load=count, format="text"),
        mapping("t", "two:{a}:{b}", "two", fields=["id"], when={"kind": [1]}),
    )

    assert cached(redis) == {
        "k:Ines": [{"id": 1}],
        "k:ines": [{"id": 2}],
        "k:Inés": [{"id": 3}],
        "n:Ines": 2,
        "n:ines": 1,
        "n:Inés": 1,
        "two:Ines:x": {"id": 1},
        "two:ines:x": {"id": 2},
    }


@on_servers("mysql-8.4", "mysql-5.7", "mariadb")
def test_a_load_counts_no_row_whose_changes_would_miss_its_key(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9) COLLATE latin1_swedish_ci, KEY (a))",
        "INSERT INTO t VALUES (1, 'ines'), (2, 'ines '), (4, 'Inés'), (8, 'INES')",
    )
    loads = {
        "plain:{a}": "SELECT SUM(id) FROM t WHERE a={a}",
        "turned:{a}": "SELECT SUM(id) FROM t WHERE id > 0 AND {a} <=> app.`t`.a LIMIT 1",
        "lower:{a|lower}": "SELECT SUM(id) FROM t WHERE (LOWER(a) = {a})",
        "upper:{a|upper}": "SELECT SUM(IF(a = {a}, id, 0)) FROM t",
        "rest:{a}": "SELECT 15 - SUM(id) FROM t WHERE NOT a = {a}",
        "locked:{a}": "SELECT SUM(id) FROM t WHERE id > 0 && a = {a} LOCK IN SHARE MODE",
        "cut:{a}": "SELECT SUM(id) FROM t WHERE {a} = BINARY LEFT(a, 9) && a = {a} && id > 0",
        "tested:{a}": "SELECT SUM(id) FROM t WHERE a = {a} AND (a IS NOT NULL = {a}) IS NOT NULL",
        "joined:{a}": "SELECT SUM(id) FROM t WHERE CONCAT(a, '.') = CONCAT({a}, '.')",
    }
    mappings = (mapping("t", k, k.split(":")[0], load=v, format="text") for k, v in loads.items())
    warm(cachetail, *mappings)

    unfolded = [key.split(":")[0] for key in loads if "|" not in key]
    exact = {"ines": 1, "ines ": 2, "Inés": 4, "INES": 8}
    folded = {"ines": 9, "ines ": 2, "inés": 4}
    assert cached(redis) == {
        **{f"{k}:{a}": n for k in unfolded for a, n in exact.items()},
        **{f"lower:{a}": n for a, n in folded.items()},
        **{f"upper:{a.upper()}": n for a, n in folded.items()},
    }


def test_a_load_runs_in_the_database_that_the_key_names(mysql, redis, cachetail):
    for shop in ("a", "b"):
        mysql.sql(
            f"CREATE DATABASE shop_{shop}",
            f"CREATE TABLE shop_{shop}.t (id INT PRIMARY KEY, v TEXT)",
            f"INSERT INTO shop_{shop}.t VALUES (1, '{shop}')",
        )
    load = "SELECT v FROM t WHERE id = {id}"
    warm(cachetail, mapping("shop_*.t", "t:{@1}:{id}", "t", load=load))
    assert cached(redis) == {"t:a:1": {"v": "a"}, "t:b:1": {"v": "b"}}


def test_a_character_is_escaped_wherever_it_lies(mysql, redis, cachetail):
    letters = [*map(chr, range(0x81)), "é", "😀"]
    texts = ["x" * at + letter + "y" * 9 for letter in letters for at in range(9)]
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
    rows = (f"({n}, _utf8mb4 X'{text.encode().hex()}')" for n, text in enumerate(texts))
    mysql.sql(f"INSERT INTO t VALUES {', '.join(rows)}")
    warm(cachetail, mapping("t", "t:{id}", fields=["v"]))
    assert cached(redis) == {f"t:{n}": {"v": text} for n, text in enumerate(texts)}


def test_large_values_go_in_several_rounds_and_huge_ones_are_left_out(mysql, redis, cachetail):
    create_products(mysql, 40)
    mysql.sql(
        "ALTER TABLE products ADD body LONGTEXT",
        "UPDATE products SET body = REPEAT('x', IF(id = 20, 5000000, 200000 + id))",
    )
    [result] = warm(cachetail, product(fields=["body"]))

    assert (result["written"], result["skipped"]) == (39, 1)
    assert json.loads(redis.client.get("product:40")) == {"body": "x" * 200040}
    redis.plant("product:20")
    report = cachetail.json("audit")
    assert (report["checked"], report["unfit"]) == (39, 1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"fields": ["nmae"]}, 'no column "nmae"; did you mean "name"?'),
        ({"where": "colour = 1"}, "colour"),
        ({"fields": None, "load": "SELECT * FROM nowhere WHERE id = {id}"}, "nowhere"),
        ({"fields": None, "load": "SELECT id, id FROM products"}, "Duplicate column"),
        ({"fields": None, "load": "SELECT 1, 2", "format": "text"}, "holds one column"),
    ],
)
def test_a_value_that_cannot_be_loaded_is_refused(mysql, cachetail, settings, cause):
    create_products(mysql, 1)
    cachetail.configure(product(**settings))
    assert cause in cachetail.run("warm", "product", status=2).stderr
    assert cause in cachetail.run("check", status=2).stdout
