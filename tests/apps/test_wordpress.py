import random
import tomllib
from pathlib import Path

import pytest

from support import on_servers
from support.recipes import add_recipe
from wordpress_site import WordPress

pytestmark = pytest.mark.slow_app

CHANGES = tomllib.loads(Path(__file__).with_name("wordpress_changes.toml").read_text())
PREFIXES = {"table_prefix": "_my_2_", "key_prefix": "shop {1}*"}
# Which of two rows that share one of these WordPress finds depends on the order of its lookups.
UNIQUE = ("user_login", "user_nicename", "user_email", "path", "term_id")
single_and_network = pytest.mark.parametrize("site", [None, 2], ids=["single", "network"])


@pytest.fixture
def start(mysql, redis, cachetail, own, trial):
    def start(site, **prefixes):
        wordpress = own(WordPress(mysql, redis, site, **prefixes))
        if prefixes:
            cachetail.start({"preset": "wordpress", "database": "wordpress"} | prefixes)
        else:
            add_recipe(cachetail, "WordPress").start()
        return trial(wordpress)

    return start


@pytest.mark.parametrize(
    ("site", "prefixes"),
    [(None, {}), (None, PREFIXES), (1, {}), (2, {}), (2, PREFIXES)],
    ids=["single", "single-prefixed", "main", "second", "second-prefixed"],
)
def test_changes_by_sql_leave_no_stale_page(start, site, prefixes):
    blog = start(site, **prefixes)
    names = {"t": blog.application.tables, "g": blog.application.constants["TABLE_PREFIX"]}
    for change in (CHANGES["network"] if site else []) + CHANGES["site"]:
        statements = [change] if isinstance(change, str) else change
        blog.change(*(statement.format(**names) for statement in statements))


def random_changes(mysql, table, choices):
    """Pairs of a statement and its undoing: for each column another value, then a row's removal."""
    key, *_ = columns = [name for name, *_ in mysql.sql(f"SHOW COLUMNS FROM {table}")]
    rows = mysql.sql(f"SELECT * FROM {table} ORDER BY 1, 2")
    with mysql.connect(None) as connection:
        quote = connection.escape

        def restore(*ids):
            kept = ", ".join(quote(row) for row in rows if row[0] in ids)
            return [
                f"DELETE FROM {table} WHERE {key} IN {quote(ids)}",
                f"REPLACE {table} VALUES {kept}",
            ]

        for index, column in enumerate(columns):
            row = choices.choice([row for row in rows if row[0] > 100] or rows)
            others = [other[index] for other in rows if other[index] != row[index]]
            value = choices.choice(others) if others and column not in (key, *UNIQUE) else 201
            update = f"UPDATE IGNORE {table} SET {column} = {quote(value)} WHERE {key} = {row[0]}"
            yield update, restore(row[0], 201)
        for row in choices.sample(rows, min(3, len(rows))):
            yield f"DELETE FROM {table} WHERE {key} = {row[0]}", restore(row[0])


@single_and_network
def test_a_change_to_any_column_leaves_no_stale_page(start, mysql, site):
    blog = start(site)
    own = "posts postmeta options comments commentmeta links"
    own += " terms term_taxonomy term_relationships termmeta"
    shared = "users usermeta" + (" blogs blogmeta site sitemeta" if site else "")
    tables = [blog.application.tables + name for name in own.split()]
    tables += [f"wp_{name}" for name in shared.split()]
    choices = random.Random(site or 0)
    for table in tables:
        for statement, undoing in random_changes(mysql, table, choices):
            blog.change(statement, must_matter=False)
            blog.change(*undoing, must_matter=False)


@single_and_network
def test_a_change_takes_only_its_own_keys(start, cachetail, site):
    blog = start(site)
    tables, prefix = blog.application.tables, site or "wp"

    removed = blog.change(f"UPDATE {tables}posts SET post_title = 'Latter' WHERE ID = 102")
    assert removed - {f"{prefix}:posts:post_parent-102"} == {
        f"{prefix}:posts:102",
        f"{prefix}:posts:last_changed",
    }
    removed = blog.change(
        f"UPDATE {tables}options SET option_value = 1 WHERE option_name = 'shop:colour'"
    )
    assert removed == {f"{prefix}:options:shop-colour"}
    removed = blog.change(f"UPDATE {tables}terms SET name = 'Yellow' WHERE term_id = 104")
    assert {key.split(":")[-1] for key in removed if "_relationships" in key} == {"101"}
    assert "sweep" not in cachetail.log
    print(
        cachetail.run(
            "explain", "--mapping", f"wordpress.{'sites.' if site else ''}object-terms"
        ).stdout
    )


def test_a_block_theme_shows_changes_to_its_templates_and_styles(start, cachetail, trial):
    site = start(None).application
    site.use_block_theme()
    blog = trial(site)
    cachetail.run("coverage")

    edit = "UPDATE wp_posts SET post_content = REPLACE(post_content, '{}', '{}') WHERE ID > 200"
    blog.change(edit.format("#111111", "#222222"))
    blog.change(edit.format("Shop", "Store"))
    blog.change(edit.format("Open", "Closed"))
    blog.change(edit.format("post-title", "post-date"))
    blog.change("DELETE FROM wp_term_relationships WHERE object_id = 203")
    blog.change("DELETE FROM wp_term_relationships WHERE object_id = 201")
    blog.change("DELETE FROM wp_posts WHERE post_type = 'wp_template'")


def test_a_site_that_joins_the_network_is_followed(start, mysql, cachetail, trial):
    network = start(1).application
    network.install("more-sites", "/", "four")
    network.pages = ["/", "/four/"]
    blog = trial(network)

    blog.change("UPDATE wp_4_posts SET post_title = 'Welcome' WHERE ID = 1")
    blog.change("DELETE FROM wp_terms WHERE term_id = 103", "DELETE FROM wp_4_terms")
    tables = ", ".join(name for (name,) in mysql.sql(r"SHOW TABLES LIKE 'wp\_4\_%'"))
    blog.change("DELETE FROM wp_blogs WHERE blog_id = 4", f"DROP TABLE {tables}")
    cachetail.run("status")


@on_servers("mariadb")
@single_and_network
def test_a_stock_installation_gives_no_warning(start, redis, cachetail, site):
    start(site)
    cachetail.run("coverage")
    assert "0 errors, 0 warnings" in cachetail.run("check").stdout

    cached = redis.keys()
    cachetail.stop()
    cachetail.start()
    cachetail.wait()
    assert redis.keys() == cached
    assert "warning" not in cachetail.log
    cachetail.run("status")
