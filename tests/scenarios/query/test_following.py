"""SQL in a mapping: its tables are followed through rows, DDL, restarts and edits."""

import json

import pytest

from stack import mapping, until
from support import on_every_server, on_servers

SHOP = [
    "CREATE TABLE brands (id INT PRIMARY KEY, name VARCHAR(20), note TEXT)",
    "CREATE TABLE products (id INT PRIMARY KEY, category_id INT, brand_id INT, active INT,"
    " name VARCHAR(20), note TEXT, KEY (brand_id))",
    "INSERT INTO brands VALUES (1, 'a', ''), (2, 'b', ''), (3, 'c', '')",
    "INSERT INTO products VALUES (1, 1, 1, 1, 'p', ''), (2, 2, 1, 1, 'q', ''),"
    " (3, 3, 2, 1, 'r', ''), (4, 4, 1, 0, 's', '')",
]
JOIN = (
    "SELECT p.name, b.name AS brand FROM products p JOIN brands b ON b.id = p.brand_id"
    " WHERE p.category_id = {category} AND p.active = 1"
)
KEYS = {f"top:{category}" for category in (1, 2, 3, 4)}
BYSTANDER = "top:1:session"


def query(sql=JOIN, key="top:{category}", name="top", **more):
    return {"name": name, "key": key, "database": "app", "query": sql} | more


@pytest.fixture
def evicted(mysql, redis, cachetail):
    """Runs statements on a full cache, and gives the keys that went."""

    def run(*statements, keys=KEYS):
        cachetail.wait()
        redis.plant(BYSTANDER, *keys)
        mysql.sql(*statements)
        cachetail.wait()
        assert redis.client.exists(BYSTANDER)
        return keys - redis.keys()

    return run


@on_every_server
def test_a_change_to_any_table_of_a_join_evicts_just_its_keys(mysql, cachetail, evicted):
    mysql.sql(*SHOP)
    cachetail.start(query())

    assert evicted("UPDATE brands SET name = 'x' WHERE id = 1") == {"top:1", "top:2"}
    assert evicted("UPDATE brands SET note = 'x'", "UPDATE products SET note = 'x'") == set()
    assert evicted("UPDATE products SET name = 'x' WHERE id IN (3, 4)") == {"top:3"}
    assert evicted("UPDATE products SET category_id = 4 WHERE id = 2") == {"top:2", "top:4"}
    both = ["BEGIN", "DELETE FROM brands WHERE id = 2", "DELETE FROM products WHERE id = 3"]
    assert evicted(*both, "COMMIT") == {"top:3"}
    assert evicted("TRUNCATE brands") == KEYS


STOCK = [
    *SHOP,
    "ALTER TABLE products ADD stock INT DEFAULT 5",
    "ALTER TABLE brands ADD stars INT DEFAULT 3",
]


def test_a_column_that_is_only_compared_counts_when_an_answer_changes(mysql, cachetail, evicted):
    mysql.sql(*STOCK)
    cachetail.start(query(JOIN + " AND p.stock > 0 AND (b.stars BETWEEN 2 AND 4 OR b.name < 'a')"))

    def restock(*amounts):
        return evicted(*(f"UPDATE products SET stock = {n} WHERE id = 1" for n in amounts))

    assert restock(4, 1, 9) == set()
    assert restock(0) == {"top:1"}
    assert restock(-1, "NULL") == set()
    assert restock(2) == {"top:1"}
    assert evicted("UPDATE products SET stock = 7, name = 'x' WHERE id = 2") == {"top:2"}
    assert evicted("UPDATE brands SET stars = 4", "UPDATE brands SET stars = 2") == set()
    assert evicted("UPDATE brands SET stars = 5 WHERE id = 2") == {"top:3"}
    mysql.sql("SET binlog_row_image = MINIMAL")
    assert "top:1" in restock(0), "the old value is not logged"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT stock FROM products WHERE category_id = {category} AND stock > 0",
        JOIN + " AND p.stock > 0 ORDER BY p.stock",
        JOIN + " AND p.stock > 0 AND p.stock > b.stars",
        JOIN + " AND p.stock > 0 AND p.stock % 2",
        JOIN + " AND p.stock > 0 AND (p.stock > 4 OR p.name = 'x')",
        "SELECT id FROM products WHERE category_id = {category} AND stock > 0 UNION"
        " SELECT stock FROM products WHERE category_id = {category} AND stock > 0",
    ],
    ids=["shown", "sorted", "joined", "computed", "second test", "second use"],
)
def test_a_compared_column_still_counts_for_its_other_uses(mysql, cachetail, evicted, sql):
    mysql.sql(*STOCK)
    cachetail.start(query(sql))

    assert evicted("UPDATE products SET stock = 2 WHERE id = 1") == {"top:1"}


def test_a_compared_column_counts_where_an_index_on_it_could_pick_the_rows(
    mysql, cachetail, evicted
):
    mysql.sql(*STOCK)
    rows = " FROM products WHERE category_id = {category} AND stock > 0"
    open_to_choice = {
        "unsorted": f"SELECT id{rows} LIMIT 5",
        "tied": f"SELECT id{rows} ORDER BY name LIMIT 5",
        "joined": JOIN + " AND p.stock > 0 ORDER BY b.id LIMIT 5",
        "outside": f"SELECT * FROM (SELECT id{rows}) AS d LIMIT 5",
        "listed": f"SELECT GROUP_CONCAT(id){rows}",
        "packed": f"SELECT JSON_ARRAYAGG(id){rows}",
        "numbered": f"SELECT id, ROW_NUMBER() OVER (){rows}",
    }
    settled = {
        "sorted": f"SELECT id{rows} ORDER BY name, id LIMIT 5",
        "counted": f"SELECT COUNT(*){rows}",
    }
    queries = open_to_choice | settled
    cachetail.start(*(query(sql, name + ":{category}", name) for name, sql in queries.items()))

    gone = evicted("UPDATE products SET stock = 2 WHERE id = 1", keys={f"{q}:1" for q in queries})

    assert gone == {f"{name}:1" for name in open_to_choice}


def test_rows_that_each_give_a_part_may_be_deleted_together(mysql, cachetail, evicted):
    mysql.sql(*SHOP)
    sql = JOIN + " AND b.name = {brand}"
    cachetail.start(query(sql, "in:{category}:by:{brand}:list"))
    keys = {f"in:{category}:by:{brand}:list" for category in (1, 2, 3) for brand in "ab"}

    assert evicted("UPDATE products SET name = 'x' WHERE id IN (1, 3)", keys=keys) == {
        "in:1:by:a:list",
        "in:3:by:b:list",
    }
    both = ["BEGIN", "DELETE FROM brands WHERE id = 2", "DELETE FROM products WHERE id = 3"]
    assert evicted(*both, "COMMIT", keys=keys) == {"in:3:by:a:list", "in:3:by:b:list"}


def test_a_result_that_is_too_large_is_asked_for_in_parts(mysql, cachetail, evicted):
    mysql.sql(
        *SHOP,
        "CREATE TABLE hundred (n INT)",
        f"INSERT INTO hundred VALUES {', '.join(f'({n})' for n in range(100))}",
        "INSERT INTO products SELECT 10 + b.id * 10000 + x.n * 100 + y.n,"
        " b.id * 10000 + x.n * 100 + y.n, b.id, 1, '', '' FROM hundred x, hundred y, brands b"
        " WHERE x.n < 60 AND b.id < 3",
    )
    cachetail.start(query())
    keys = {"top:10000", "top:25999", "top:30000"}

    assert evicted("UPDATE brands SET name = 'x'", keys=keys) == keys - {"top:30000"}


@on_servers("mysql-8.4", "mariadb")
def test_ddl_has_the_query_compiled_again(mysql, cachetail, evicted):
    mysql.sql(*SHOP)
    sql = (
        "SELECT b.* FROM products p JOIN brands b ON b.id = brand_id WHERE category_id = {category}"
    )
    cachetail.start(query(sql))

    assert evicted("ALTER TABLE products ADD weight INT, MODIFY category_id BIGINT") == set()
    assert evicted("ALTER TABLE brands ADD country VARCHAR(2)") == KEYS
    assert evicted("UPDATE brands SET country = 'se' WHERE id = 2") == {"top:3"}
    assert evicted("ALTER TABLE brands MODIFY name VARCHAR(20) COLLATE utf8mb4_bin") == KEYS
    swap = "RENAME TABLE brands TO old, ghost TO brands"
    ghost = ["CREATE TABLE ghost LIKE brands", "INSERT INTO ghost SELECT * FROM brands"]
    assert evicted(*ghost, swap) == KEYS
    assert evicted("UPDATE old SET name = 'x'", "DELETE FROM brands WHERE id = 2") == {"top:3"}
    assert evicted("DROP TABLE brands") == KEYS
    assert "app.brands does not exist" in cachetail.run("status", status=None).stdout
    assert evicted("RENAME TABLE old TO brands") == KEYS
    assert evicted("UPDATE brands SET name = 'y' WHERE id = 2") == {"top:3"}


@on_every_server
def test_a_view_is_followed_as_it_is_redefined(mysql, cachetail, evicted, grant_views):
    grant_views()
    narrow = "VIEW shown (shelf, label) AS SELECT category_id, name FROM products"
    wide = (
        "VIEW shown (shelf, label) AS SELECT category_id, CONCAT(b.name, 'it''s') FROM products p"
        " JOIN brands b ON b.id = brand_id"
    )
    mysql.sql(*SHOP, f"CREATE {narrow}")
    service = cachetail.start(query("SELECT label FROM shown WHERE shelf = {category}"))

    assert evicted("DELETE FROM products WHERE id = 4", "UPDATE brands SET name = 'x'") == {"top:4"}
    assert evicted("CREATE VIEW other AS SELECT 1 AS one") == set()
    assert evicted(f"ALTER {wide}") == KEYS
    service.stop()
    service.start()
    assert evicted("UPDATE brands SET name = 'y' WHERE id = 2") == {"top:3"}


def test_a_prepared_transaction_reaches_a_view_that_was_redefined(
    mysql, redis, cachetail, grant_views
):
    grant_views()
    mysql.sql(*SHOP, "CREATE VIEW shown AS SELECT category_id AS shelf, name FROM products")
    cachetail.start(query("SELECT name FROM shown WHERE shelf = {category}"))
    with mysql.connect() as session:
        for text in ("XA START 'x'", "DELETE FROM brands", "XA END 'x'", "XA PREPARE 'x'"):
            session.query(text)
        mysql.sql("ALTER VIEW shown AS SELECT id AS shelf, name FROM brands")
        cachetail.wait()
        redis.plant(BYSTANDER, "top:1")
        session.query("XA COMMIT 'x'")
    cachetail.wait()

    assert redis.keys() == {BYSTANDER}


TO_TEXT = "ALTER TABLE a MODIFY owner_id VARCHAR(3)"
TO_NUMBER = "ALTER TABLE a MODIFY owner_id INT"
GHOST = [
    "CREATE TABLE ghost (owner_id VARCHAR(3), n INT)",
    "RENAME TABLE a TO kept, ghost TO a",
    "DROP TABLE a",
    "RENAME TABLE kept TO a",
]


@pytest.mark.parametrize(
    "statements",
    [[TO_TEXT, TO_NUMBER], [TO_TEXT, "DROP TABLE a"], GHOST],
    ids=["altered", "dropped", "swapped"],
)
def test_a_type_of_a_part_that_came_and_went_is_swept(mysql, redis, cachetail, statements):
    mysql.sql(*(f"CREATE TABLE {name} (owner_id INT, n INT)" for name in "ab"))
    both = "(SELECT owner_id AS o, n FROM a UNION ALL SELECT owner_id, n FROM b) AS u"
    shaped = {
        "plain": "SELECT n FROM a WHERE owner_id = {who}",
        "negated": "SELECT n FROM a WHERE NOT owner_id = {who}",
        "united": f"SELECT n FROM {both} WHERE o = {{who}}",
    }
    service = cachetail.start(
        *(query(sql, name + ":{who}", name) for name, sql in shaped.items()),
        query("SELECT owner_id FROM a WHERE n = {who}", "other:{who}", "other"),
        mapping("b", "found:{who}", keys_from="SELECT owner_id AS who FROM a WHERE n = {n}"),
    )
    cachetail.wait()
    service.stop()
    mysql.sql(*statements)
    redis.plant("other:ash", *(f"{name}:ash" for name in [*shaped, "found"]), "plain:1:session")

    service.start()
    cachetail.wait()

    assert redis.keys() == {"other:ash", "plain:1:session"}


def test_a_type_that_came_and_went_is_swept_as_widely_as_it_was_owned(mysql, redis, cachetail):
    mysql.sql("CREATE TABLE a (owner_id INT, n INT)")
    service = cachetail.start(query("SELECT n FROM a WHERE owner_id = {who}", "p:{who}"))
    cachetail.wait()
    service.stop()
    mysql.sql("ALTER TABLE a MODIFY owner_id DECIMAL(5,2)", TO_NUMBER)
    redis.plant("p:9.5", "p:9.50", "other:1")

    service.start()
    cachetail.wait()

    assert redis.keys() == {"other:1"}


def test_a_part_that_was_compared_with_numbers_and_text_for_a_while(mysql, redis, cachetail):
    mysql.sql(*(f"CREATE TABLE {name} (owner_id INT, n INT)" for name in "ab"))
    sql = "SELECT n FROM a WHERE owner_id = {who} UNION SELECT n FROM b WHERE owner_id = {who}"
    service = cachetail.start(query(sql, "p:{who}"))
    cachetail.wait()
    service.stop()
    mysql.sql(
        "ALTER TABLE a MODIFY owner_id VARCHAR(3)", "INSERT INTO b VALUES (12345, 1)", TO_NUMBER
    )
    redis.plant("p:ash", "p:007", "p:12345", "other:1")

    service.start()
    cachetail.wait()

    assert redis.keys() == {"other:1"}


def test_the_types_of_two_parts_that_came_and_went_together(mysql, redis, cachetail):
    mysql.sql(*(f"CREATE TABLE {name} (owner_id INT, n INT)" for name in "ab"))
    sql = "SELECT 1 FROM a JOIN b USING (n) WHERE a.owner_id = {x} AND b.owner_id = {y}"
    service = cachetail.start(query(sql, "k:{x}:{y}"))
    cachetail.wait()
    service.stop()
    for ddl in TO_TEXT, TO_NUMBER:
        mysql.sql(ddl, ddl.replace(" a ", " b "))
    redis.plant("k:ash:fir", "k:ash:12345", "k:12345:fir", "k:birch:1")

    service.start()
    cachetail.wait()

    assert redis.keys() == {"k:birch:1"}


def test_a_view_that_came_and_went_while_the_tail_was_away(mysql, redis, cachetail, grant_views):
    grant_views()
    view = "CREATE OR REPLACE VIEW shown AS SELECT category_id FROM products WHERE active = {}"
    mysql.sql(*SHOP, view.format(1))
    service = cachetail.start(query("SELECT 1 FROM shown WHERE category_id = {category}"))
    cachetail.wait()
    service.stop()
    mysql.sql(view.format(0), view.format(1))
    redis.plant(BYSTANDER, *KEYS)

    service.start()
    cachetail.wait()

    assert redis.keys() == {BYSTANDER}


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_view_that_may_not_be_read_fails_wait_until_it_may(
    mysql, redis, cachetail, grant_views, is_stopped
):
    mysql.sql(*SHOP, "CREATE VIEW shown AS SELECT * FROM products")
    service = cachetail.start(query("SELECT name FROM shown WHERE category_id = {category}"))
    redis.plant(BYSTANDER, *KEYS)
    mysql.sql("DELETE FROM products")

    grant = "GRANT SELECT, SHOW VIEW ON `app`.`shown`"
    assert grant in cachetail.run("check", status=2).stdout
    assert grant in cachetail.wait(timeout=1, status=1).stderr
    service.stop()
    if not is_stopped:
        service.start()
    grant_views()
    if is_stopped:
        service.start()
    until(lambda: redis.keys() == {BYSTANDER}, 30, "a sweep")


def test_an_edit_of_the_query_sweeps_and_a_new_layout_does_not(mysql, redis, cachetail, evicted):
    mysql.sql(*SHOP)
    redis.plant(BYSTANDER, *KEYS)
    for sql, left in [
        (JOIN, KEYS),
        (JOIN.replace(" WHERE", "\n  /* filters */ WHERE"), KEYS),
        (JOIN.replace("active = 1", "active = 0"), set()),
    ]:
        service = cachetail.start(query(sql))
        cachetail.wait()
        service.stop()
        assert redis.keys() == left | {BYSTANDER}


def test_a_cascade_reaches_the_keys_of_a_query(mysql, cachetail, evicted):
    mysql.sql(
        *SHOP,
        "ALTER TABLE products ADD FOREIGN KEY (brand_id) REFERENCES brands (id) ON DELETE CASCADE",
    )
    cachetail.start(query("SELECT name FROM products WHERE category_id = {category}"))

    assert "top:3" in evicted("DELETE FROM brands WHERE id = 2")


def test_a_query_may_name_a_tag_set(mysql, redis, cachetail, evicted):
    mysql.sql(*SHOP)
    cachetail.start(query(key="tag:{category}", members="top:{*}"))
    for category in (1, 2, 3):
        redis.client.sadd(f"tag:{category}", f"top:{category}")

    assert evicted("UPDATE brands SET name = 'x' WHERE id = 2") == {"top:3"}
    assert redis.keys("tag:*") == {"tag:1", "tag:2", "tag:3"}


# ---- SQL beside a table ----


def test_the_tables_of_keys_from_are_followed(mysql, cachetail, evicted):
    mysql.sql(*SHOP)
    lookup = "SELECT category_id FROM products WHERE brand_id = {id}"
    cachetail.start(mapping("brands", "top:{category_id}", keys_from=lookup))

    both = ["BEGIN", "DELETE FROM products WHERE id = 3", "DELETE FROM brands WHERE id = 2"]
    assert evicted(*both, "COMMIT") == {"top:3"}
    assert evicted("UPDATE products SET note = 'x'") == set()


def test_keys_from_may_name_the_table(mysql, cachetail, evicted):
    def site(number):
        return [
            f"CREATE TABLE s{number}_notes (id INT PRIMARY KEY, link INT)",
            f"CREATE TABLE s{number}_links (id INT PRIMARY KEY, kind VARCHAR(20), page INT)",
            f"INSERT INTO s{number}_links VALUES (1, 's{number}_notes', 7), (1 + 1, 'other', 8)",
        ]

    mysql.sql(*site(1), *site(2))
    lookup = "SELECT page FROM {@database}.s{@1}_links WHERE id = {link} AND kind = {@table}"
    cachetail.start(mapping("s{#}_notes", "site:{@1}:{page}", "notes", keys_from=lookup))
    keys = {f"site:{number}:{page}" for number in (1, 2, 3) for page in (7, 8)}

    assert evicted("INSERT INTO s2_notes VALUES (1, 1), (2, 2)", keys=keys) == {"site:2:7"}
    assert evicted("DELETE FROM s1_links WHERE id = 1", keys=keys) == {"site:1:7"}
    assert evicted(*site(3), keys=keys) <= {"site:3:7", "site:3:8"}
    assert evicted("INSERT INTO s3_notes VALUES (1, 1)", keys=keys) == {"site:3:7"}
    assert evicted("DROP TABLE s3_notes, s3_links", keys=keys) == {"site:3:7", "site:3:8"}
    until(lambda: cachetail.run("status", status=None).returncode == 0, what="no fault")


LOAD = {"format": "json-array", "action": "refresh", "load": JOIN + " ORDER BY p.id"}
BY_BRAND = "SELECT category_id AS category FROM products WHERE brand_id = {id}"


@pytest.mark.parametrize(
    "source",
    [{"database": "app"}, {"table": "app.brands", "keys_from": BY_BRAND}],
    ids=["alone", "with-keys_from"],
)
def test_a_load_needs_no_table_that_has_the_parts(mysql, redis, cachetail, source):
    mysql.sql(*SHOP)
    cachetail.start({"name": "top", "key": "top:{category}"} | LOAD | source)
    cachetail.run("check")
    cachetail.run("warm", "top")
    assert redis.keys() == KEYS - {"top:4"}

    mysql.sql("UPDATE brands SET name = 'x' WHERE id = 2", "DELETE FROM products WHERE id = 1")
    cachetail.wait()

    assert json.loads(redis.client.get("top:3")) == [{"name": "r", "brand": "x"}]
    assert redis.keys() == {"top:2", "top:3"}
    cachetail.run("audit", "top")


@pytest.mark.parametrize(
    "value",
    [
        {"load": "SELECT b.name FROM products p, brands b WHERE p.id = {id} AND b.id = brand_id"},
        {"fields": ["name"], "where": "brand_id IN (SELECT id FROM brands WHERE name <> 'x')"},
    ],
    ids=["load", "where"],
)
def test_the_other_tables_of_a_value_are_followed(mysql, cachetail, evicted, value):
    mysql.sql(*SHOP)
    cachetail.start(mapping("products", "top:{id}", **value))

    assert evicted("UPDATE brands SET name = 'x' WHERE id = 2") == {"top:3"}


def test_a_load_that_finds_other_rows_than_its_own_is_swept(mysql, cachetail, evicted):
    mysql.sql(*SHOP)
    load = "SELECT COUNT(*) n FROM products WHERE id <= {id} AND active"
    cachetail.start(mapping("products", "top:{id}", load=load))

    assert evicted("UPDATE products SET active = 0 WHERE id = 1") == KEYS


def test_a_mapping_by_hand_takes_the_place_of_a_sweep(mysql, cachetail, evicted):
    mysql.sql(*SHOP)
    load = "SELECT COUNT(*) n FROM brands WHERE id + 0 = {id}"
    cachetail.start(mapping("products", "top:{id}", load=load), mapping("brands", "top:{id}"))

    assert evicted("DELETE FROM brands WHERE id = 2") == {"top:2"}


def test_a_mapping_by_hand_stands_only_for_the_keys_that_it_has(mysql, cachetail, evicted):
    mysql.sql(*SHOP)
    load = "SELECT COUNT(*) n FROM brands WHERE id + 0 = {id}"
    both = mapping("products", ["top:{id}", "count:{id}"], load=load)
    cachetail.start(both, mapping("brands", "top:{id}"))

    assert evicted("DELETE FROM brands WHERE id = 2", keys={"count:2"}) == {"count:2"}


def test_watch_hides_no_column_that_a_load_reads_through_a_view(
    mysql, cachetail, evicted, grant_views
):
    grant_views()
    mysql.sql(*SHOP, "CREATE VIEW shown AS SELECT id, name AS label FROM products")
    load = "SELECT label FROM shown WHERE id = {id}"
    cachetail.start(mapping("products", "top:{id}", load=load, watch=["active"]))

    assert evicted("UPDATE products SET name = 'x' WHERE id = 1") == {"top:1"}
    assert evicted("UPDATE products SET note = 'x'") == set()


def test_a_load_that_runs_and_cannot_be_followed_fails_wait(mysql, cachetail):
    mysql.sql(*SHOP)
    load = "SELECT name FROM brands WHERE id = {id} AND EXISTS (SELECT 1 FROM sys.version)"
    cachetail.start(mapping("products", "top:{id}", load=load))

    assert "not in the binlog" in cachetail.wait(timeout=1, status=1).stderr


# ---- Commands ----


def test_explain_shows_what_a_query_became(mysql, cachetail):
    mysql.sql(*SHOP)
    cachetail.configure(query(JOIN + " AND p.id > {after} LIMIT ?", "top:{category}:{after}:list"))

    lines = cachetail.run("explain", "--mapping", "top", "--json").stdout.splitlines()
    products, brands = map(json.loads, lines)
    assert (products["table"], products["when"]) == ("app.products", {"active": [1]})
    assert products["parts"] == {"category": "row", "after": "unknown"}
    assert products["watch"] == ["id", "category_id", "brand_id", "active", "name"]
    assert brands["parts"] == {"category": "lookup", "after": "unknown"}
    assert "`app`.`products`" in brands["keys_from"]
    why = "no column is compared with it by = or IN"
    assert f"{{after}}      unknown: {why}" in cachetail.run("explain", "--mapping", "top").stdout
    assert f"app.brands evicts its keys for every {{after}}: {why}" in cachetail.run("check").stdout


def test_explain_gives_the_keys_of_a_joined_row(mysql, cachetail):
    mysql.sql(*SHOP)
    cachetail.configure(query())

    for table in ("brands", "app.brands"):
        keys = cachetail.json("explain", table, "id=1")["keys"]
        assert {entry["key"] for entry in keys} == {"top:1", "top:2"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"query": JOIN + "\nAND AND"}, 'on its line 2, at "AND": expected a column or a value'),
        ({"query": JOIN + " AND p.nam"}, "no table that is called p here has a column nam"),
        ({"query": JOIN + " AND price(p.id)"}, "price() is no built-in function"),
        ({"query": JOIN + " AND p.id = {id}"}, "{id} is no part of the key; write ?"),
        ({"key": "top:{category}:{page}"}, "the SELECT has no {page}"),
        ({"key": "{@table}:{category}"}, 'need a "table"'),
        ({"database": None}, "products has no database"),
        ({"database": "other"}, "other.products does not exist"),
        ({"table": "app.products"}, '"query" takes the place of "table"'),
        ({"watch": ["name"]}, '"watch" goes with "table"'),
        ({"query": None}, '"table" is missing'),
    ],
)
def test_check_names_the_cause(mysql, cachetail, settings, cause):
    mysql.sql(*SHOP)
    cachetail.configure(query() | settings)

    done = cachetail.run("check", status=2)

    assert cause in done.stdout + done.stderr
