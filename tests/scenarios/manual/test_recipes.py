"""Runs the configurations of docs/recipes.md on planted keys. tests/apps runs the applications."""

import tomllib
from pathlib import Path

import pytest

from support.recipes import add_recipe

STORIES = tomllib.loads(Path(__file__).with_name("recipes.toml").read_text())


def create_schema(mysql, story):
    database = story["database"]
    mysql.sql(f"CREATE DATABASE {database}", f"USE {database}", *story["schema"])


@pytest.mark.parametrize("heading", STORIES)
def test_a_recipe_removes_its_keys_and_no_others(mysql, redis, cachetail, heading):
    story = STORIES[heading]
    create_schema(mysql, story)
    db = story.get("redis_db", 0)
    cache = redis.connect(db=db)
    add_recipe(cachetail.configure(redis={"db": db}), heading).start()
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
    add_recipe(cachetail, heading).start()
    redis.client.hset("stock:1", mapping={"7": "0", "8": "0"})

    mysql.sql("INSERT INTO stock VALUES (1, 7, 100)")
    cachetail.wait()

    assert redis.client.hkeys("stock:1") == ["8"]
