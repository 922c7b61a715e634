"""Runs the configurations of docs/recipes.md, taken from the page itself."""

import http.client
import re
import socket
import sys
import tomllib
from pathlib import Path

import pytest

from stack import Server
from stack.cachetail import ROOT

HERE = Path(__file__).parent
STORIES = tomllib.loads((HERE / "recipes.toml").read_text())
RECIPES = re.findall(
    r"^##+ ([^\n]+)\n.*?^```libconfig\n(.*?)^```",
    (ROOT / "docs/recipes.md").read_text(),
    re.MULTILINE | re.DOTALL,
)


def start_recipe(cachetail, heading):
    with cachetail.config_file.open("a") as file:
        file.write(dict(RECIPES)[heading])
    cachetail.start()


def create_schema(mysql, story):
    database = story["database"]
    mysql.sql(f"CREATE DATABASE {database}", f"USE {database}", *story["schema"])


@pytest.mark.parametrize("heading", [heading for heading, _ in RECIPES])
def test_a_recipe_removes_its_keys_and_no_others(mysql, redis, cachetail, heading):
    story = STORIES[heading]
    create_schema(mysql, story)
    db = story.get("redis_db", 0)
    cache = redis.connect(db=db)
    start_recipe(cachetail.configure(redis={"db": db}), heading)
    mapped = set().union(*story["changes"].values())
    everything = mapped | set(story["never"])

    def removed_by(*statements):
        cache.mset(dict.fromkeys(everything, "cached"))
        mysql.sql(*statements)
        cachetail.wait()
        return everything - set(cache.keys())

    for statement, keys in story["changes"].items():
        assert removed_by(statement) == set(keys), statement
    cachetail.run("check")
    assert removed_by(*(f"TRUNCATE {table}" for (table,) in mysql.sql("SHOW TABLES"))) == mapped


def test_the_stock_recipe_removes_one_field(mysql, redis, cachetail):
    heading = "Joins, hashes, shared tables and neighbours"
    create_schema(mysql, STORIES[heading])
    start_recipe(cachetail, heading)
    redis.client.hset("stock:1", mapping={"7": "0", "8": "0"})

    mysql.sql("INSERT INTO stock VALUES (1, 7, 100)")
    cachetail.wait()

    assert redis.client.hkeys("stock:1") == ["8"]


class DjangoShop(Server):
    def __init__(self, mysql, redis):
        super().__init__("django")
        arguments = [str(self.port), mysql.socket, f"redis://{redis.address}"]
        self.command = [sys.executable, HERE / "django_shop.py", *arguments]

    def ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def get(self, path):
        connection = http.client.HTTPConnection(self.host, self.port, timeout=60)
        connection.request("GET", path)
        with connection.getresponse() as response:
            assert response.status == 200
            return response.read().decode()


def test_django_shows_an_update_made_behind_its_back(mysql, redis, cachetail, own):
    mysql.sql("CREATE DATABASE shop", "USE shop")
    shop = own(DjangoShop(mysql, redis))
    mysql.sql("INSERT INTO store_product VALUES (1, 'Pen'), (2, 'Ink')")

    def pages(pk):
        return [shop.get(f"/product/{pk}"), shop.get(f"/card/{pk}"), shop.get("/catalog")]

    assert pages(1) == ["Pen", "Pen", "Pen, Ink"]
    assert pages(2) == ["Ink", "Ink", "Pen, Ink"]
    mysql.sql("UPDATE store_product SET name = 'Unseen'")
    assert pages(1) == ["Pen", "Pen", "Pen, Ink"], "without cachetail the pages are stale"

    start_recipe(cachetail, "Django")
    mysql.sql("UPDATE store_product SET name = 'Quill' WHERE id = 1")
    cachetail.wait()

    assert pages(1) == ["Quill", "Quill", "Quill, Unseen"]
    assert pages(2)[:2] == ["Ink", "Ink"], "the other product's entries are still cached"
