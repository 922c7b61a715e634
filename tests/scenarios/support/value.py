"""What the scenarios of refresh, warm and audit share."""

import contextlib
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from stack import mapping

FIELDS = ["id", "name", "price"]


def product(**more):
    return mapping("products", "product:{id}", "product", **{"fields": FIELDS} | more)


def create_products(mysql, count):
    """Rows 1 to `count`, each with the name "p" and its id, and the price 0."""
    mysql.sql(
        "CREATE TABLE products (id INT PRIMARY KEY, name VARCHAR(50), price INT NOT NULL DEFAULT 0,"
        " views INT NOT NULL DEFAULT 0, deleted_at DATETIME)",
        "INSERT INTO products (id, name) VALUES (1, 'p1')",
    )
    have = 1
    while have < count:
        mysql.sql(
            f"INSERT INTO products (id, name) SELECT id + {have}, CONCAT('p', id + {have})"
            f" FROM products WHERE id <= {count - have}"
        )
        have *= 2


def products(mysql):
    rows = mysql.sql("SELECT id, name, price FROM products")
    return {f"product:{row[0]}": dict(zip(FIELDS, row, strict=True)) for row in rows}


def cached(redis):
    """Every key, and its JSON."""
    keys = redis.keys()
    with contextlib.closing(redis.connect()) as client:
        return {key: json.loads(client.get(key)) for key in keys}


def unlogged(mysql, *statements):
    mysql.sql("SET sql_log_bin = 0", *statements, "SET sql_log_bin = 1")


@contextlib.contextmanager
def repeating(*steps):
    """Calls each step again and again, on a thread of its own, until the block ends."""
    stop = threading.Event()

    def repeat(step):
        while not stop.is_set():
            step()

    with ThreadPoolExecutor(len(steps)) as pool:
        futures = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            stop.set()
        for future in futures:
            future.result()


@contextlib.contextmanager
def writers(mysql, count, rows, change="price = price + 1"):
    """Updates random products among the first `rows`. Gives a list with an item for each write."""
    writes = []

    def writer(connection, seed):
        choose = random.Random(seed)

        def step():
            writes.append(choose.randint(1, rows))
            connection.query(f"UPDATE products SET {change} WHERE id = {writes[-1]}")

        return step

    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(mysql.connect()) for _ in range(count)]
        with repeating(*(writer(each, seed) for seed, each in enumerate(connections))):
            yield writes
