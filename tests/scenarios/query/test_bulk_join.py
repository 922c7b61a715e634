"""Changes to many rows of a table that reaches its keys only through a join."""

from support import on_servers
from support.monitoring import Metrics

ROWS = 100_000
IDLE = 1000
QUERY = """SELECT o.id, i.quantity FROM app.orders o JOIN app.items i ON i.order_id = o.id
           WHERE o.customer_id = {customer}"""


def selects(mysql):
    """Prepared ones count too."""
    return int(mysql.sql("SHOW GLOBAL STATUS LIKE 'Com_select'")[0][1])


@on_servers("mysql-8.4", "mariadb")
def test_a_bulk_update_is_neither_a_query_for_each_row_nor_a_sweep(mysql, redis, cachetail, own):
    mysql.sql(
        "CREATE TABLE thousand (n INT PRIMARY KEY)",
        f"INSERT INTO thousand VALUES {', '.join(f'({n})' for n in range(1000))}",
        "CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT, KEY (customer_id))",
        "CREATE TABLE items (id INT PRIMARY KEY, order_id INT, quantity INT, KEY (order_id))",
        "INSERT INTO orders SELECT a.n * 1000 + b.n, a.n * 500 + b.n DIV 2"
        f" FROM thousand a, thousand b WHERE a.n < {(ROWS + IDLE) // 1000}",
        "INSERT INTO items SELECT id, id, 1 FROM orders",
    )
    metrics = own(Metrics())
    cachetail.start(
        {"name": "orders", "key": "customer:{customer}:orders", "query": QUERY},
        metrics=metrics.address,
    )
    keys = [f"customer:{number}:orders" for number in range((ROWS + IDLE) // 2)]
    redis.plant(*keys)
    before = selects(mysql)

    mysql.sql(f"UPDATE items SET quantity = 2 WHERE id < {ROWS}")
    cachetail.wait(timeout=200)

    asked = selects(mysql) - before
    print(f"{asked} SELECTs")
    assert redis.keys() == set(keys[ROWS // 2 :])
    assert not any(n for name, n in metrics.samples().items() if name.startswith("sweeps_total"))
    assert asked < ROWS // 20


@on_servers("mysql-5.7", "mysql-8.4", "mariadb")
def test_a_batch_finds_rows_by_several_columns_in_another_character_set(mysql, redis, cachetail):
    place = "city VARCHAR(9) CHARACTER SET latin1, street INT"
    mysql.sql(
        f"CREATE TABLE shops (id INT PRIMARY KEY, {place})",
        f"CREATE TABLE works ({place}, days INT)",
        "INSERT INTO shops VALUES (1, 'Orléans', 1), (2, 'Köln', 2), (3, 'Köln', 1)",
        "INSERT INTO works VALUES ('Orléans', 1, 0), ('Köln', 2, 0)",
    )
    query = "SELECT days FROM app.shops JOIN app.works USING (city, street) WHERE id = {shop}"
    cachetail.start({"name": "works", "key": "shop:{shop}", "query": query})
    redis.plant("shop:1", "shop:2", "shop:3")

    mysql.sql("UPDATE works SET days = 1")
    cachetail.wait()

    assert redis.keys() == {"shop:3"}
