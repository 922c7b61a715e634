from pathlib import Path

import pytest

from application import Application
from stack.clients import build
from support.recipes import add_recipe

SOURCES = Path(__file__).with_name("go_zero")


class GoZeroShop(Application):
    pages = (
        *(f"/{view}?id={id}" for view in ("user", "item") for id in (1, 2, 3)),
        *(f"/mobile?mobile={mobile}" for mobile in (100, 200, 300)),
        *(f"/line?order=7&product={product}" for product in (1, 2, 3)),
    )

    def __init__(self, mysql, redis):
        steps = "go generate main.go && go mod tidy && go build -buildvcs=false"
        folder = build("go-zero", sorted(SOURCES.iterdir()), "sh", "-c", steps)
        super().__init__("go-zero")
        tables = (SOURCES / "schema.sql").read_text().split(";")[:-1]
        mysql.sql("CREATE DATABASE shop", "USE shop", *tables)
        self.command = [folder / "shop", self.address, mysql.socket, redis.address]


@pytest.mark.slow_app
def test_go_zero(mysql, redis, cachetail, own, trial):
    site = own(GoZeroShop(mysql, redis))
    mysql.sql(
        "INSERT INTO user VALUES (1, '100', 'Ada')", "INSERT INTO order_item VALUES (1, 7, 1, 5)"
    )
    add_recipe(cachetail, "go-zero").start()
    shop = trial(site)

    assert shop.change("UPDATE user SET name = 'Ida'") == {"cache:shop:user:id:1"}
    shop.change("INSERT INTO user VALUES (2, '200', 'Bob')")
    shop.change("UPDATE user SET mobile = '300' WHERE id = 1")
    shop.change("UPDATE user SET id = 3 WHERE id = 2")
    shop.change("DELETE FROM user WHERE id = 1")
    assert shop.change("UPDATE order_item SET amount = 6") == {"cache:shop:orderItem:id:1"}
    shop.change("INSERT INTO order_item VALUES (2, 7, 2, 1)")
    shop.change("UPDATE order_item SET product_id = 3 WHERE id = 1")
    shop.change("TRUNCATE order_item")
