"""action = "refresh": keys are rewritten in place, and deleted whenever that cannot be done."""

import json

import pytest

from stack import Cluster, Redis, mapping, until
from support import on_kafka, on_servers
from support.value import cached, create_products, product, products, repeating, writers


def refreshed(**more):
    return product(action="refresh", **more)


def await_writes(writes, more):
    goal = len(writes) + more
    until(lambda: len(writes) >= goal)


def test_only_cached_keys_are_rewritten(mysql, redis, cachetail):
    create_products(mysql, 5)
    cachetail.start(refreshed(where="deleted_at IS NULL"))
    redis.plant("product:1", "product:3", "product:4", "product:5")

    mysql.sql(
        "UPDATE products SET price = 7 WHERE id IN (1, 2)",
        "DELETE FROM products WHERE id = 3",
        "UPDATE products SET deleted_at = NOW() WHERE id = 4",
    )
    cachetail.wait()

    assert redis.keys() == {"product:1", "product:5"}
    assert redis.client.get("product:1") == '{"id":1,"name":"p1","price":7}'
    assert 3200 < redis.client.ttl("product:1") <= 3600
    assert redis.client.keys("cachetail:{*") == []


def test_watch_includes_what_the_value_reads(mysql, redis, cachetail):
    create_products(mysql, 3)
    mysql.sql("ALTER TABLE products ADD stock INT")
    cachetail.start(refreshed(where="deleted_at IS NULL", watch=["stock"]))
    redis.plant("product:1", "product:2", "product:3")

    mysql.sql(
        "UPDATE products SET views = 1 WHERE id = 1",
        "UPDATE products SET name = 'new' WHERE id = 2",
        "UPDATE products SET deleted_at = NOW() WHERE id = 3",
    )
    cachetail.wait()

    assert redis.client.mget("product:1", "product:2", "product:3") == [
        "cached",
        '{"id":2,"name":"new","price":0}',
        None,
    ]


def test_a_new_column_evicts_only_values_that_select_every_column(mysql, redis, cachetail):
    create_products(mysql, 1)
    loads = {"all": "*", "own": "p.*, 1 one", "sum": "price * views AS n, COUNT(*) c"}
    cachetail.start(
        product(),
        *(
            mapping(
                "products",
                name + ":{id}",
                name,
                load=f"SELECT {what} FROM products p WHERE id={{id}}",
            )
            for name, what in loads.items()
        ),
    )
    redis.plant("product:1", "all:1", "own:1", "sum:1")

    mysql.sql("ALTER TABLE products ADD stock INT DEFAULT 5")
    cachetail.wait()

    assert redis.keys() == {"product:1", "sum:1"}


@on_servers("mysql-8.4", "mariadb")
def test_several_tables_feed_one_key(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, name TEXT)",
        "CREATE TABLE orders (id INT PRIMARY KEY, user_id INT, total DECIMAL(9, 2), note TEXT)",
    )
    load = """SELECT name, SUM(total) AS spent FROM users u JOIN orders o ON o.user_id = u.id
              WHERE u.id = {id} GROUP BY u.id"""
    cachetail.start(
        mapping("users", "user:{id}", load=load, action="refresh", populate=True),
        mapping("orders", "user:{user_id}", action="refresh", watch=["note"]),
    )
    mysql.sql(
        "INSERT INTO users VALUES (1, 'Ann'), (2, 'Bob')",
        "INSERT INTO orders VALUES (1, 1, 1.50, ''), (2, 1, 2, '')",
    )
    cachetail.wait()
    mysql.sql("UPDATE orders SET total = 3 WHERE id = 2")
    cachetail.wait()

    assert redis.keys() == {"user:1"}
    assert redis.client.get("user:1") == '{"name":"Ann","spent":4.50}'


def test_shards_that_appear_later_count(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE orders_1 (id INT PRIMARY KEY, user_id INT)")
    both = {"fields": ["id"], "action": "refresh", "populate": True}
    cachetail.start(
        mapping("orders_*", "user:{user_id}", "lists", format="json-array", **both),
        mapping("orders_*", "order:{@1}:{id}", "rows", **both),
    )
    mysql.sql("INSERT INTO orders_1 VALUES (2, 7), (1, 7)")
    cachetail.wait()
    mysql.sql("CREATE TABLE orders_2 LIKE orders_1")
    cachetail.wait()
    mysql.sql("INSERT INTO orders_2 VALUES (1, 7)")
    cachetail.wait()

    values = cached(redis)
    assert values["user:7"] == [{"id": 1}, {"id": 2}, {"id": 1}]
    assert values["order:2:1"] == {"id": 1}


ODD_TEXTS = [
    "it's",
    'a "quote"',
    "back\\slash\\",
    "nul\0é",
    "x' OR '1'='1",
    "1); DROP TABLE odd; --",
    "/* %s %n ? */",
    "",
]


@on_servers("mysql-8.4", "mysql-5.7", "mariadb")
def test_key_columns_are_only_ever_data(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE odd (id INT PRIMARY KEY, u VARCHAR(40) CHARSET utf8mb4,"
        " l VARCHAR(40) CHARSET latin1, b VARBINARY(40), n INT)"
    )
    rows = [(i, text, text, b"\xff" + text.encode(), 0) for i, text in enumerate(ODD_TEXTS)]
    for row in rows:
        mysql.sql("INSERT INTO odd VALUES (%s, %s, %s, %s, %s)", args=row)
    both = {"action": "refresh", "populate": True}
    mappings = []
    for c in "ulb":
        load = f"SELECT id, n FROM odd WHERE {c} = {{{c}}}"
        mappings.append(mapping("odd", f"f{c}:{{{c}}}", f"f{c}", fields=["id", "n"], **both))
        mappings.append(mapping("odd", f"l{c}:{{{c}}}", f"l{c}", load=load, **both))
    cachetail.start(*mappings)

    mysql.sql("UPDATE odd SET n = 5")
    cachetail.wait()

    assert cached(redis) == {
        f"{kind}{column}:{prefix}{text}": {"id": i, "n": 5}
        for i, text in enumerate(ODD_TEXTS)
        for kind in "fl"
        for column, prefix in [("u", ""), ("l", ""), ("b", "\udcff")]
    }


def test_a_load_that_fails_deletes_until_it_works_again(mysql, redis, cachetail):
    create_products(mysql, 1)
    load = "SELECT price FROM products JOIN rates USING (id) WHERE id = {id}"
    cachetail.start(refreshed(fields=None, load=load, populate=True))
    redis.plant("product:1")

    mysql.sql("UPDATE products SET price = 1")
    cachetail.wait()
    assert redis.keys() == set()
    assert "deleting keys instead" in cachetail.log

    mysql.sql("CREATE TABLE rates (id INT PRIMARY KEY)", "INSERT INTO rates VALUES (1)")
    until(lambda: mysql.sql("UPDATE products SET price = price + 1") or redis.keys())


def test_a_slow_load_holds_up_wait_but_no_delete(mysql, redis, cachetail):
    create_products(mysql, 2)
    mysql.sql("CREATE TABLE gate (id INT)", "INSERT INTO gate VALUES (1)")
    load = "SELECT price FROM products, gate WHERE products.id = {id}"
    cachetail.start(refreshed(fields=None, load=load), mapping("products", "plain:{id}"))
    redis.plant("product:1", "plain:1")

    with mysql.connect() as blocker:
        blocker.query("LOCK TABLES gate WRITE")
        mysql.sql("UPDATE products SET price = 1")
        until(lambda: redis.keys() == {"product:1"})
        cachetail.run("wait", "--timeout", "500ms", status=1)
    cachetail.wait()

    assert cached(redis) == {"product:1": {"price": 1}}


@pytest.mark.parametrize("limit", ["load_timeout", "refresh_lag"])
def test_the_breaker_deletes_while_mysql_is_slow(mysql, redis, cachetail, limit):
    create_products(mysql, 1)
    mysql.sql("CREATE TABLE gate (id INT)", "INSERT INTO gate VALUES (1)")
    load = "SELECT price FROM products, gate WHERE products.id = {id}"
    cachetail.start(refreshed(fields=None, load=load, populate=True), **{limit: "300ms"})
    redis.plant("product:1")

    with mysql.connect() as blocker:
        blocker.query("LOCK TABLES gate WRITE")
        mysql.sql("UPDATE products SET price = 1")
        until(lambda: not redis.keys(), timeout=4)
        assert "deleting keys instead" in cachetail.log

    until(lambda: mysql.sql("UPDATE products SET price = price + 1") or redis.keys())


def test_a_write_that_an_invalidation_overtook_is_refused(mysql, redis, cachetail):
    create_products(mysql, 1)
    load = "SELECT price, GET_LOCK('gate', 5) AS held FROM products WHERE id = {id}"
    cachetail.start(refreshed(fields=None, load=load), settle="1h")
    redis.plant("product:1")

    mysql.sql("DO GET_LOCK('gate', 5)", "UPDATE products SET price = 1")
    until(lambda: redis.client.unlink("cachetail:{product:1}"))
    mysql.sql("DO RELEASE_LOCK('gate')")

    until(lambda: not redis.keys())


def test_a_full_redis_gets_deletes(mysql, redis, cachetail):
    create_products(mysql, 1)
    cachetail.start(refreshed())
    redis.plant("product:1")
    redis.client.config_set("maxmemory", 1)

    mysql.sql("UPDATE products SET price = 1")
    cachetail.wait()

    assert redis.keys() == set()


def test_refreshes_that_a_restart_undid_become_deletes(mysql, redis, cachetail):
    create_products(mysql, 2)
    cachetail.start(refreshed())
    redis.plant("product:1", "product:2")
    cachetail.wait()
    redis.client.save()
    mysql.sql("UPDATE products SET price = 1 WHERE id = 1")
    cachetail.wait()
    assert json.loads(redis.client.get("product:1"))["price"] == 1

    redis.kill()
    redis.start()
    cachetail.wait()

    assert redis.keys() == {"product:2"}


def test_a_reader_never_misses(mysql, redis, cachetail):
    create_products(mysql, 100)
    cachetail.start(refreshed())
    cachetail.run("warm", "product")
    cachetail.wait()
    keys = list(products(mysql))

    def poll():
        assert None not in redis.client.mget(keys)

    with repeating(poll):
        with writers(mysql, 8, 100) as writes:
            await_writes(writes, 2000)
            cachetail.run("warm", "product")
            assert cachetail.json("audit")["stale"] == 0
        cachetail.wait()

    assert cached(redis) == products(mysql)


@pytest.mark.matrix
@on_kafka
def test_hot_rows_end_true_through_pauses_and_kills(mysql, redis, cachetail, journal):
    create_products(mysql, 100)
    cachetail.start(refreshed(populate=True), role="tail")
    first, second = cachetail.start(role="apply"), cachetail.start(role="apply")
    cachetail.wait(60)

    with writers(mysql, 8, 100) as writes:
        for victim in (first, redis, second):
            await_writes(writes, 500)
            victim.pause()
            await_writes(writes, 500)
            victim.resume()
        first.kill()
        await_writes(writes, 500)
        first.start()
        await_writes(writes, 500)
    cachetail.wait(90)

    assert cached(redis) == products(mysql)


def test_hot_rows_end_true_through_a_kill(mysql, redis, cachetail):
    create_products(mysql, 100)
    service = cachetail.start(refreshed(populate=True))

    with writers(mysql, 8, 100) as writes:
        until(redis.keys)
        service.kill()
        await_writes(writes, 2000)
        service.start()
        await_writes(writes, 500)
    cachetail.wait()

    assert cached(redis) == products(mysql)


def warm_and_change_all(mysql, cachetail):
    cachetail.start(refreshed())
    cachetail.run("warm", "product")
    cachetail.wait()

    mysql.sql("UPDATE products SET price = id")
    cachetail.wait()


def test_on_a_cluster(mysql, own, new_cachetail):
    create_products(mysql, 300)
    cluster = own(Cluster(3))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    warm_and_change_all(mysql, cachetail)

    assert cached(cluster) == products(mysql)
    cluster.plant("product:7")
    assert cachetail.json("audit", "--repair", status=1)["checked"] == 300
    assert cached(cluster) == products(mysql)


def test_on_a_ring_of_old_servers(mysql, own, new_cachetail):
    create_products(mysql, 300)
    nodes = [own(Redis("redis-6.2")) for _ in range(2)]
    cachetail = new_cachetail(mysql=mysql, redis={"ring": [node.address for node in nodes]})
    warm_and_change_all(mysql, cachetail)

    assert cached(nodes[0]) | cached(nodes[1]) == products(mysql)
    assert len(nodes[0].keys()) + len(nodes[1].keys()) == cachetail.json("audit")["checked"] == 300


def test_many_nodes_share_a_few_connections_to_mysql(mysql, own, new_cachetail):
    create_products(mysql, 300)
    nodes = [own(Redis()) for _ in range(20)]
    ring = {"ring": [node.address for node in nodes], "hash": "md5"}
    cachetail = new_cachetail(mysql=mysql, redis=ring)
    cachetail.start(refreshed(populate=True))
    cachetail.wait()

    def connections():
        return {row[0] for row in mysql.sql("SHOW PROCESSLIST")}

    before = connections()
    mysql.sql("UPDATE products SET price = price + 1")
    cachetail.wait()

    assert sum(len(node.keys()) for node in nodes) == 300
    # Eight for refreshes, one that asks what is visible, and perhaps that of `wait`, closing.
    assert len(connections() - before) <= 10


def test_a_node_that_is_full_costs_the_others_no_keys(mysql, own, new_cachetail):
    create_products(mysql, 300)
    nodes = full, healthy = own(Redis()), own(Redis())
    ring = {"ring": [node.address for node in nodes], "hash": "md5"}
    cachetail = new_cachetail(mysql=mysql, redis=ring, refresh_lag="1m")
    cachetail.start(refreshed())
    cachetail.run("warm", "product")
    before = healthy.keys()
    full.client.config_set("maxmemory", 1)

    mysql.sql("UPDATE products SET price = price + 1")
    cachetail.wait()

    assert full.keys() == set()
    assert healthy.keys() == before
