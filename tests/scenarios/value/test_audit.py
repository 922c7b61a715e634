"""`cachetail audit`, and audit_every."""

import json

import pytest

from stack import Redis, mapping, until
from support.value import cached, create_products, product, products, unlogged, writers


@pytest.mark.parametrize("rows", [5000, pytest.param(1_000_000, marks=pytest.mark.matrix)])
def test_just_the_unlogged_changes_are_found_under_load(mysql, redis, cachetail, rows):
    create_products(mysql, rows)
    cachetail.start(product(action="refresh"), settle="300ms")
    cachetail.run("warm", "product")
    hidden = range(rows, 100, -(rows // 51))[:50]
    unlogged(mysql, f"UPDATE products SET name = 'x' WHERE id IN {tuple(hidden)}")

    # These rows return to the values that they had, which fools an audit that only looks twice.
    with writers(mysql, 4, 100, "price = 1 - price"):
        report = cachetail.json("audit", status=1)
        assert cachetail.json("audit", "--repair", status=1)["repaired"] == 50
        assert cachetail.json("audit")["stale"] == 0

    assert (report["checked"], report["stale"], report["repaired"]) == (rows, 50, 0)
    assert {(each["key"], each["field"]) for each in report["keys"]} == {
        (f"product:{i}", "name") for i in hidden
    }
    assert json.loads(redis.client.get(f"product:{rows}"))["name"] == "x"


def test_a_change_on_its_way_is_not_reported(mysql, redis, cachetail):
    create_products(mysql, 1)
    service = cachetail.start(product(action="refresh"))
    cachetail.run("warm", "product")
    cachetail.wait()
    service.stop()
    mysql.sql("UPDATE products SET price = 1")

    audit = cachetail.spawn("audit")
    until(lambda: redis.client.exists("cachetail:{product:1}"))
    service.start()

    assert audit.await_exit() == 0


def test_values_that_the_application_wrote(mysql, redis, cachetail):
    create_products(mysql, 8)
    cachetail.start(product())
    values = {
        1: '{ "extra": [1], "price": 0.00, "name": "\\u00701", "id": "1" }',
        2: '{"id": 2, "name": "p2", "price": 1}',
        3: '{"id": 3, "price": 0}',
        4: "a:1:{i:0;i:4;}",
        99: "null",
        100: '{"id": 100}',
    }
    for number, value in values.items():
        redis.client.set(f"product:{number}", value, ex=None if number == 1 else 999)
    redis.client.rpush("product:5", "x")
    redis.client.expire("product:5", 999)
    redis.plant("product:6:session", "product:007", "other")

    lines = cachetail.run("audit", "product", "--repair", status=1).stdout.splitlines()

    assert sorted(lines[:5]) == [
        "stale: product:100 has no row",
        "stale: product:2 differs in price",
        "stale: product:3 lacks name",
        "stale: product:4 is not JSON",
        "stale: product:5 is not a string",
    ]
    assert lines[5:] == [
        "Checked 7 keys: 5 stale, 28.571% consistent.",
        "1 key has no TTL: product:1",
        "Repaired 5 keys.",
    ]
    assert redis.keys() == {"product:1", "product:99", "product:6:session", "product:007", "other"}
    assert redis.client.keys("cachetail:{*") == []


def test_hashes_and_texts(mysql, redis, cachetail):
    create_products(mysql, 2)
    cachetail.start(
        mapping("products", "h:{id}", "h", fields=["name", "deleted_at"], format="hash"),
        mapping("products", "t:{id}", "t", fields=["price"], format="text"),
    )
    redis.client.hset("h:1", mapping={"name": "p1", "own": "x"})
    redis.client.hset("h:2", mapping={"name": "p2", "deleted_at": "2020"})
    redis.client.mset({"t:1": "0", "t:2": "1"})

    found = cachetail.json("audit", status=1)["keys"]

    assert [(each["key"], each["field"]) for each in found] == [
        ("h:2", "deleted_at"),
        ("t:2", "price"),
    ]


def test_a_sample(mysql, redis, cachetail):
    create_products(mysql, 2000)
    cachetail.start(product())
    cachetail.run("warm", "product")
    redis.plant(*(f"product:{i}:session" for i in range(2000)))

    assert cachetail.json("audit", "--sample", "700")["checked"] == 700
    assert cachetail.json("audit", "--sample", "9000")["checked"] == 2000
    cachetail.run("audit", "--sample", "0", status=2)


def test_without_the_service_it_says_so(mysql, redis, cachetail):
    create_products(mysql, 2)
    cachetail.configure(product())
    redis.plant("product:1")
    mysql.sql("DELETE FROM products WHERE id = 1")

    report = cachetail.json("audit", status=1)

    assert (report["stale"], report["confirmed"]) == (1, False)
    assert "cannot repair" in cachetail.run("audit", "--repair", status=None).stderr


def test_every_node_is_audited_where_sharding_is_unknown(mysql, redis, own, new_cachetail):
    create_products(mysql, 1)
    other = own(Redis())
    cachetail = new_cachetail(mysql=mysql, redis={"all": [redis.address, other.address]})
    cachetail.start(product())
    other.plant("product:1")

    assert cachetail.json("audit", "--repair", status=1)["repaired"] == 1
    assert other.keys() == set()
    assert "redis.all" in cachetail.run("warm", "product", status=2).stderr


def test_the_service_audits_on_a_schedule(mysql, redis, cachetail):
    create_products(mysql, 10)
    cachetail.start(product(action="refresh", audit_every="200ms"))
    cachetail.run("warm", "product")

    unlogged(mysql, "UPDATE products SET price = 9 WHERE id = 3")

    cachetail.await_log("10 keys, 1 stale, 1 repaired")
    assert "product:3 differs in price" in cachetail.log
    assert cached(redis) == products(mysql)
