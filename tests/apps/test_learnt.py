"""Real applications under nothing but the file that `init` learns from their caches."""

import pytest

from django_site import DjangoSite
from support.learning import adopt, entries
from test_go_zero import GoZeroShop
from test_laravel import LaravelShop
from test_spring import SpringShop
from test_tags import TaggedShop
from wordpress_site import WordPress


@pytest.fixture
def learnt(cachetail, trial):
    """Returns the trial of the application, and the file. `apart` is a page that no row spells."""

    def learnt(site, apart=None):
        site.show()
        text = adopt(cachetail)
        print(text)
        cachetail.run("check")
        cachetail.start()
        site.pages = [page for page in site.pages if not apart or not page.startswith(apart)]
        return trial(site), text

    return learnt


def test_django_with_its_own_cache(mysql, redis, own, learnt):
    pages = ["/catalog", *(f"/{view}/{pk}" for view in ("product", "card") for pk in (1, 2, 3, 4))]
    site = own(DjangoSite("shop", mysql, redis, pages))
    mysql.sql("INSERT INTO store_product VALUES (1, 'Pen'), (2, 'Ink'), (3, 'Nib')")

    shop, text = learnt(site, apart="/catalog")

    assert len(shop.change("UPDATE store_product SET name = 'Quill' WHERE id = 1")) == 2
    shop.change("INSERT INTO store_product VALUES (4, 'Pad')")
    assert len(entries(text)) == 2


def test_cachalot(mysql, redis, cachetail, own, learnt):
    site = DjangoSite("cachalot_shop", mysql, redis, ["/brands", "/products"])
    site.environment["CACHE_OPTIONS"] = "{}"
    own(site)
    mysql.sql(
        "INSERT INTO store_brand VALUES (1, 'Acme')",
        "INSERT INTO store_product VALUES (1, 'Pen', 1)",
    )

    shop, text = learnt(site)

    assert entries(text) == ['{ preset = "django-cachalot"; database = "shop"; }']
    shop.change("UPDATE store_brand SET name = 'Apex'")
    cachetail.run("coverage")


@pytest.mark.parametrize("mode", ["default", pytest.param("insideout", marks=pytest.mark.slow_app)])
def test_cacheops(mysql, redis, cachetail, own, learnt, mode):
    pages = ["/catalog", "/count", "/unbranded", "/named/Acme"]
    pages += [
        page for pk in (1, 2) for page in (f"/product/{pk}", f"/brand/{pk}", f"/brand/{pk}/active")
    ]
    site = DjangoSite("cacheops_shop", mysql, redis, pages)
    site.environment["MODE"] = mode
    own(site)
    mysql.sql(
        "INSERT INTO store_brand VALUES (1, 'Acme'), (2, 'Best')",
        "INSERT INTO store_product VALUES (1, 'Pen', 1, 1), (2, 'Ink', 1, 0), (3, 'Nib', 2, 1)",
    )

    shop, text = learnt(site)

    shop.change("UPDATE store_product SET active = 1 WHERE id = 2")
    shop.change("UPDATE store_product SET brand_id = NULL WHERE id = 3")
    shop.change("UPDATE store_brand SET name = IF(id = 1, 'Best', 'Acme')")
    assert len(entries(text)) == 2 and "store_product:{*}" not in text
    cachetail.run("coverage")


def test_laravel(mysql, redis, cachetail, own, learnt):
    site = own(LaravelShop(mysql, redis))
    mysql.sql("INSERT INTO settings VALUES ('theme', 'dark')")
    cachetail.configure(redis={"db": 1})

    shop, _ = learnt(site)

    assert len(shop.change("UPDATE users SET name = 'Ida' WHERE id = 1")) == 1
    shop.change("INSERT INTO users VALUES (3, 'Eve')")
    shop.change("UPDATE settings SET value = 'light'")


@pytest.mark.parametrize(
    ("framework", "adapter"),
    [("symfony", "RedisTagAwareAdapter"), ("symfony", "TagAwareAdapter"), ("laravel", "")],
)
def test_php_tags(mysql, redis, own, learnt, framework, adapter):
    shop, _ = learnt(own(TaggedShop(framework, mysql, redis, adapter)))

    shop.change("UPDATE products SET name = 'Quill' WHERE id = 2")
    shop.change("INSERT INTO products VALUES (4, 'Pad')")
    shop.change("DELETE FROM products WHERE id = 3")


@pytest.mark.slow_app
def test_go_zero(mysql, redis, own, learnt):
    site = own(GoZeroShop(mysql, redis))
    mysql.sql(
        "INSERT INTO user VALUES (1, '100', 'Ada'), (2, '200', 'Bob')",
        "INSERT INTO order_item VALUES (1, 7, 2, 5), (2, 7, 1, 6)",
    )

    shop, text = learnt(site)

    shop.change("UPDATE user SET name = 'Ida' WHERE id = 1")
    shop.change("UPDATE user SET mobile = '300' WHERE id = 1")
    shop.change("UPDATE order_item SET amount = 9 WHERE id = 1")
    shop.change("UPDATE order_item SET product_id = 3 WHERE id = 1")
    assert len(entries(text)) == 4


@pytest.mark.slow_app
def test_spring_cache(mysql, redis, own, learnt):
    shop, text = learnt(own(SpringShop(mysql, redis)), apart="/directory")

    shop.change("INSERT INTO countries VALUES ('ES', 'Spain')")
    shop.change("UPDATE users SET country = 'ES' WHERE id = 1")
    shop.change("UPDATE users SET name = 'ida' WHERE id = 1")
    shop.change("UPDATE prices SET amount = 3 WHERE currency = 'EUR'")
    assert len(entries(text)) == 4 and '# "directory::' in text


@pytest.mark.slow_app
@pytest.mark.parametrize("site", [None, 2], ids=["single", "network"])
def test_wordpress(mysql, redis, cachetail, own, learnt, site):
    blog, text = learnt(own(WordPress(mysql, redis, site, table_prefix="my_", key_prefix="a:")))

    assert len(entries(text)) == 1 and 'preset = "wordpress"' in entries(text)[0]
    blog.change(f"UPDATE {blog.application.tables}posts SET post_title = 'Latter' WHERE ID = 102")
    cachetail.run("coverage")
