import json

import pytest

from django_site import DjangoSite
from support import on_servers
from support.recipes import add_recipe


def test_django_with_its_own_cache(mysql, redis, cachetail, own, trial):
    pages = ["/catalog", *(f"/{view}/{pk}" for view in ("product", "card") for pk in (1, 2, 3))]
    site = own(DjangoSite("shop", mysql, redis, pages))
    mysql.sql("INSERT INTO store_product VALUES (1, 'Pen'), (2, 'Ink')")
    add_recipe(cachetail, "Django").start()
    shop = trial(site)

    removed = shop.change("UPDATE store_product SET name = 'Quill' WHERE id = 1")
    assert len(removed) == 3, "the product, its card and the catalog"
    shop.change("INSERT INTO store_product VALUES (3, 'Nib')")
    shop.change("DELETE FROM store_product WHERE id = 2")
    shop.change("TRUNCATE store_product")


@on_servers("mariadb")
@pytest.mark.parametrize(
    "options", [{}, {"key_prefix": "a {b}", "version": 3}], ids=["stock", "prefixed"]
)
def test_cachalot(mysql, redis, cachetail, own, trial, options):
    site = DjangoSite(
        "cachalot_shop", mysql, redis, ["/brands", "/products", "/related", "/unused"]
    )
    site.environment["CACHE_OPTIONS"] = json.dumps({k.upper(): v for k, v in options.items()})
    own(site)
    mysql.sql(
        "INSERT INTO store_brand VALUES (1, 'Acme')",
        "INSERT INTO store_product VALUES (1, 'Pen', 1)",
    )
    cachetail.start({"preset": "django-cachalot", "database": "shop"} | options)
    shop = trial(site)
    assert "0 errors, 0 warnings" in cachetail.run("check").stdout

    assert len(shop.change("UPDATE store_brand SET name = 'Apex'")) == 1, "the table's key"
    shop.change("INSERT INTO store_brand VALUES (2, 'Zed')")
    shop.change("INSERT INTO store_product VALUES (2, 'Ink', 2)")
    shop.change("INSERT INTO store_product_related VALUES (1, 2, 1)")
    shop.change("TRUNCATE store_product_related")
    shop.change("DELETE FROM store_product WHERE id = 2")
