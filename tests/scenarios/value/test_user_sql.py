"""The SQL in `load` and `keys_from` keeps its meaning, whatever values go into it."""

import json

import pytest

from stack import mapping
from support import on_servers
from support.value import cached


@pytest.mark.parametrize(("ending", "stale"), [("", 0), (" ORDER BY id", 1)])
def test_only_order_by_makes_an_array_ordered(mysql, redis, cachetail, ending, stale):
    mysql.sql(
        "CREATE TABLE `order` (id INT PRIMARY KEY, buyer INT, KEY (buyer))",
        "INSERT INTO `order` VALUES (1, 7), (2, 7)",
    )
    load = "SELECT id FROM `order` WHERE buyer = {buyer}" + ending
    cachetail.start(mapping("order", "orders:{buyer}", load=load, format="json-array"))
    redis.client.set("orders:7", '[{"id":2},{"id":1}]')

    report = json.loads(cachetail.run("audit", "--json", status=stale).stdout)

    assert (report["checked"], report["stale"]) == (1, stale)


@on_servers("mysql-8.4", "mariadb")
def test_a_load_tests_the_spelling_beside_two_bars(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9) COLLATE latin1_swedish_ci, KEY (a))",
        "INSERT INTO t VALUES (1, 'ines'), (2, 'ines ')",
    )
    load = "SELECT SUM(id) FROM t WHERE id < 0 || a = {a}"
    cachetail.start(mapping("t", "sum:{a}", "sum", load=load, format="text"))

    cachetail.run("warm", "sum")

    assert cached(redis) == {"sum:ines": 1, "sum:ines ": 2}


@on_servers("mysql-8.4", "mariadb")
def test_a_load_keeps_the_meaning_of_between(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9))", "INSERT INTO t VALUES (1, '3')")
    load = "SELECT COUNT(*) FROM t WHERE id BETWEEN 1 AND a = {a}"
    cachetail.start(mapping("t", "n:{a}", "n", load=load, format="text"))

    cachetail.run("warm", "n")

    assert cached(redis) == {"n:3": mysql.value(load.format(a="'3'"))}


@on_servers("mysql-8.4", "mariadb")
@pytest.mark.parametrize(
    ("changed", "joined", "value", "same", "other"),
    [
        ("BIT(9)", "BIT(9)", "257", "257", "1"),
        ("DOUBLE", "DOUBLE", "0.1e0 + 0.2e0", "0.1e0 + 0.2e0", "0.3e0"),
        ("YEAR", "YEAR", "0", "0", "2000"),
        ("CHAR(1) COLLATE latin1_bin", "CHAR(1) COLLATE utf8mb4_general_ci", "'é'", "'É'", "'x'"),
    ],
    ids=["bit", "double", "year", "collation"],
)
def test_keys_from_finds_just_the_rows_with_an_equal_value(
    mysql, redis, cachetail, changed, joined, value, same, other
):
    mysql.sql(
        f"CREATE TABLE t (v {changed})",
        f"CREATE TABLE u (id INT PRIMARY KEY, v {joined})",
        f"INSERT INTO u VALUES (1, {same}), (2, {other})",
    )
    cachetail.start(mapping("t", "u:{id}", keys_from="SELECT id FROM u WHERE v={v}"))
    redis.plant("u:1", "u:2")

    mysql.sql(f"INSERT INTO t VALUES ({value})")
    cachetail.wait()

    assert redis.keys() == {"u:2"}


def test_keys_from_sweeps_for_a_float_whose_text_is_rounded(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE t (v FLOAT)",
        "CREATE TABLE u (id INT PRIMARY KEY, v FLOAT)",
        "INSERT INTO u VALUES (1, 1.1)",
    )
    cachetail.start(mapping("t", "u:{id}", keys_from="SELECT id FROM u WHERE v={v}"))
    redis.plant("u:1")

    mysql.sql("INSERT INTO t VALUES (1.1)")
    cachetail.wait()

    assert redis.keys() == set()
