"""Frameworks that tag what they cache, under the mappings of docs/tags.md."""

import re
from pathlib import Path

import pytest

from application import Application
from django_site import DjangoSite
from stack import downloads
from support.recipes import add_recipe


class TaggedShop(Application):
    """tags/shop.php, on one of the frameworks beside it."""

    pages = ("/catalog", *(f"/{view}/{pk}" for view in ("product", "pair") for pk in (1, 2, 3, 4)))

    def __init__(self, framework, mysql, redis, adapter=""):
        super().__init__(framework)
        mysql.sql(
            "CREATE DATABASE shop",
            "USE shop",
            "CREATE TABLE products (id INT PRIMARY KEY, name VARCHAR(50))",
            "INSERT INTO products VALUES (1, 'Pen'), (2, 'Ink'), (3, 'Nib')",
        )
        self.environment |= {
            "FRAMEWORK": framework,
            "ADAPTER": adapter,
            "MYSQL_SOCKET": str(mysql.socket),
            "REDIS_PORT": str(redis.port),
        }
        script = Path(__file__).with_name("tags") / "shop.php"
        self.command = [downloads.program("php"), "-S", self.address, script]


def assert_own_invalidation_works(site):
    """Each page is read at once, while cachetail's passes for this save and earlier ones run."""
    for number in range(40):
        assert site.get(f"/save/1/Name{number}")[0] == 200
        assert site.get("/product/1") == (200, f"Name{number}")
        assert site.get("/catalog")[1].startswith(f"Name{number},")


def assert_check_asks_for_members(cachetail):
    """Takes the settings out of the file, and expects `check` to give them back."""
    cachetail.run("check")
    text = cachetail.config_file.read_text()
    settings = r'members = "\{\*\}";(?: member_prefix = "[^"]*";)?'
    cachetail.config_file.write_text(re.sub(settings, "", text))
    findings = cachetail.json("check", status=2)["findings"]
    fixes = [finding["fix"] for finding in findings if finding["code"] == "tag-set"]
    assert fixes == [f"add {line}" for line in re.findall(settings, text)]
    cachetail.config_file.write_text(text)


def test_django_cacheops(mysql, redis, cachetail, own, trial):
    pages = ["/catalog", "/count", "/unbranded", "/named/Acme", "/named/Best"]
    for pk in 1, 2, 3, 4:
        pages += [f"/product/{pk}", f"/brand/{pk}", f"/brand/{pk}/active"]
    site = own(DjangoSite("cacheops_shop", mysql, redis, pages))
    mysql.sql(
        "INSERT INTO store_brand VALUES (1, 'Acme'), (2, 'Best')",
        "INSERT INTO store_product VALUES (1, 'Pen', 1, 1), (2, 'Ink', 1, 0), (3, 'Nib', 2, 1)",
    )
    add_recipe(cachetail, "django-cacheops").start()
    shop = trial(site)
    assert_check_asks_for_members(cachetail)

    cached = redis.keys("q:*") | redis.keys("as:*")
    removed = shop.change("UPDATE store_product SET name = 'Quill' WHERE id = 1")
    assert removed < cached and len(removed) == 7, "those of product 1, brand 1, or any product"
    shop.change("UPDATE store_product SET active = 1 WHERE id = 2")
    shop.change("UPDATE store_product SET brand_id = NULL WHERE id = 3")
    shop.change("INSERT INTO store_product VALUES (4, 'Pad', 2, 1)")
    shop.change("UPDATE store_brand SET name = IF(id = 1, 'Best', 'Acme')")
    shop.change("DELETE FROM store_product WHERE id = 3")
    assert_own_invalidation_works(site)
    shop.change("TRUNCATE store_product")


@pytest.mark.parametrize(
    ("framework", "adapter"),
    [("symfony", "RedisTagAwareAdapter"), ("symfony", "TagAwareAdapter"), ("laravel", "")],
)
def test_php_tags(mysql, redis, cachetail, own, trial, framework, adapter):
    site = own(TaggedShop(framework, mysql, redis, adapter))
    layout = site.get("/layout")[1]
    heading = {
        ("symfony", "sets"): "Symfony",
        ("symfony", "stamps"): "Symfony's TagAwareAdapter",
        ("laravel", "sets"): "Laravel's tags",
        ("laravel", "stamps"): "Laravel's tags before version 10",
    }[framework, layout]
    add_recipe(cachetail, heading).start()
    shop = trial(site)
    if layout == "sets":
        assert_check_asks_for_members(cachetail)

    removed = shop.change("UPDATE products SET name = 'Quill' WHERE id = 2")
    assert len(removed) == (4 if layout == "sets" else 2), "four pages, or their two stamps"
    shop.change("INSERT INTO products VALUES (4, 'Pad')")
    shop.change("DELETE FROM products WHERE id = 3")
    assert_own_invalidation_works(site)
    shop.change("TRUNCATE products")
