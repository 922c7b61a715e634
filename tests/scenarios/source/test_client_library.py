"""`make test-oracle-client` runs this again, with a binary built on Oracle's client library."""

from stack import mapping
from support import on_servers


@on_servers("mysql-8.4", "mysql-8.4+gtids", "mariadb")
def test_a_changed_row_loses_its_key(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20))",
        "INSERT INTO users VALUES (1, 'Ada'), (2, 'Bob')",
    )
    cachetail.start(mapping("users", "user:{id}"))
    redis.plant("user:1", "user:2")

    mysql.sql("UPDATE users SET name = 'Ann' WHERE id = 1")
    cachetail.wait()

    assert redis.keys() == {"user:2"}
