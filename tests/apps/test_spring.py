from pathlib import Path

import pytest

from application import Application
from stack.downloads import maven, program, run
from support.recipes import add_recipe

SOURCES = Path(__file__).with_name("spring")


class SpringShop(Application):
    pages = (
        "/countries",
        *(f"/user?id={id}" for id in (1, 2, 3)),
        *(f"/named?name={name}" for name in ("ada", "ADA", "bob", "ida")),
        *(f"/price?productId=7&currency={currency}" for currency in ("EUR", "USD")),
        *(f"/directory?page={page}&size=1" for page in (0, 1, 2)),
    )

    def __init__(self, mysql, redis):
        jars = maven("spring", SOURCES / "pom.xml") / "*"
        super().__init__("spring")
        mysql.sql(
            "CREATE DATABASE shop",
            "USE shop",
            "CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(50), country CHAR(2))",
            "CREATE TABLE countries (code CHAR(2) PRIMARY KEY, title VARCHAR(50))",
            "CREATE TABLE prices (product_id BIGINT, currency CHAR(3), amount DECIMAL(9, 2))",
            "INSERT INTO users VALUES (1, 'ada', 'PT'), (2, 'bob', 'PT')",
            "INSERT INTO countries VALUES ('PT', 'Portugal')",
            "INSERT INTO prices VALUES (7, 'EUR', 1), (7, 'USD', 2)",
        )
        run(
            program("javac"),
            "-parameters",
            "-cp",
            jars,
            "-d",
            self.directory,
            SOURCES / "Shop.java",
        )
        properties = {
            "server.address": self.host,
            "server.port": self.port,
            "spring.datasource.url": f"jdbc:mariadb://{mysql.address}/shop?user=root",
            "spring.data.redis.url": f"redis://{redis.address}",
        }
        self.command = [program("java"), "-XX:TieredStopAtLevel=1", "-cp", f".:{jars}", "shop.Shop"]
        self.command += [f"--{name}={value}" for name, value in properties.items()]


@pytest.mark.slow_app
def test_spring_cache(mysql, redis, cachetail, own, trial):
    site = own(SpringShop(mysql, redis))
    add_recipe(cachetail, "Spring Cache").start()
    shop = trial(site)

    shop.change("INSERT INTO countries VALUES ('ES', 'Spain')")
    shop.change("UPDATE users SET country = 'ES' WHERE id = 1")
    shop.change("UPDATE countries SET title = 'España' WHERE code = 'ES'")
    shop.change("UPDATE users SET name = 'ida' WHERE id = 1")
    shop.change("INSERT INTO users VALUES (3, 'Ada', 'PT')")
    shop.change("DELETE FROM users WHERE id = 2")
    assert len(shop.change("UPDATE prices SET amount = 3 WHERE currency = 'EUR'")) == 1
    shop.change("TRUNCATE prices")
