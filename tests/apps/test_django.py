from django_site import DjangoSite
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
