"""What the scenarios of the read side share."""

import contextlib
import json

import redis

from stack import mapping, until


def users(**more):
    return mapping("users", "user:{id}", "user", fields=["id", "name"], **more)


def create_users(mysql, count=3):
    """Users 1 to `count`, each named "name" and its id."""
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(40))")
    add_users(mysql, range(1, count + 1))


def add_users(mysql, ids):
    mysql.sql("INSERT INTO users VALUES " + ", ".join(f"({i}, 'name{i}')" for i in ids))


def name_of(value):
    return value and json.loads(value)["name"]


@contextlib.contextmanager
def counting_selects(mysql):
    """Gives a function that counts the SELECTs on `users` since, in the server's own log."""
    mysql.sql("SET sql_log_bin = 0", "TRUNCATE mysql.general_log", "SET sql_log_bin = 1")
    mysql.set_globals(log_output="TABLE", general_log=1)
    yield lambda: mysql.value(
        "SELECT COUNT(*) FROM mysql.general_log WHERE argument LIKE '%SELECT%FROM `app`.`users`%'"
        " AND argument NOT LIKE '%general_log%'"
    )
    mysql.set_globals(general_log=0)


@contextlib.contextmanager
def loads_held(mysql):
    """Loads of `users` wait until the end. Gives a function that waits until one does."""
    waiting = (
        "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE 'Waiting for t%'"
    )
    with mysql.connect() as holder, holder.cursor() as cursor:
        cursor.execute("LOCK TABLES users WRITE")
        yield lambda: until(lambda: mysql.value(waiting + " AND info LIKE 'SELECT%'"))


def make_local(serve, key, name="user"):
    """Reads a key until the local tier answers."""

    def hit():
        before = serve.counts(name)["local_hits"]
        serve.client.get(key)
        return serve.counts(name)["local_hits"] > before

    until(hit, what=f"{key} to be in the local tier")


def read_to_end(link):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while chunk := link.recv(1 << 16):
            received += chunk
    return received


def attempt(serve, key):
    """The name in the key's value, or the error."""
    try:
        return name_of(serve.client.get(key))
    except redis.ResponseError as error:
        return str(error)
