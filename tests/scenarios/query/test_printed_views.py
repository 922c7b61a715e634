"""Each server stores a view in its own words, and those are what is compiled."""

import json

from support import on_servers

TABLES = [
    "CREATE TABLE products (id INT PRIMARY KEY, category INT, name VARCHAR(20), stock INT,"
    " added DATETIME, details JSON)",
    "CREATE TABLE reviews (id INT PRIMARY KEY, product INT NOT NULL, stars INT, KEY (product))",
]
OF_PRODUCT = "FROM reviews r WHERE r.product = p.id"
EXACT = {("app.products", "row"), ("app.reviews", "lookup")}
# What follows `SELECT p.category` in each view.
VIEWS = {
    ", r.stars FROM reviews r RIGHT JOIN products p ON r.product = p.id WHERE p.stock": EXACT,
    ", r.stars FROM products p STRAIGHT_JOIN reviews r USE KEY (product) ON product = p.id": EXACT,
    f" FROM products p WHERE NOT EXISTS (SELECT * {OF_PRODUCT} AND stars < 3)": EXACT,
    " FROM products p WHERE p.id NOT IN (SELECT product FROM reviews)": EXACT,
    " FROM products p WHERE p.id = ANY (SELECT product FROM reviews)": EXACT,
    " FROM products p WHERE p.id NOT IN (SELECT stars FROM reviews)": {
        ("app.products", "row"),
        ("app.reviews", "unknown"),
    },
    f", (SELECT GROUP_CONCAT(DISTINCT stars ORDER BY stars) {OF_PRODUCT}) FROM products p": EXACT,
    ", COUNT(*) FROM products p, reviews r WHERE product = p.id GROUP BY 1 HAVING COUNT(*)": EXACT,
    ", SUM(stock) FROM products p GROUP BY 1 WITH ROLLUP": {("app.products", "unknown")},
    ", TRIM(LEADING 'a' FROM name) a, CAST(stock AS CHAR) b, CONVERT(name USING latin1) c,"
    " added + INTERVAL 1 WEEK d, TIMESTAMPDIFF(DAY, added, NOW()) e, EXTRACT(YEAR FROM added) f,"
    " JSON_UNQUOTE(JSON_EXTRACT(details, '$.a')) g, POSITION('it''s' IN name) h, stock DIV 2 i,"
    " name COLLATE utf8mb4_bin NOT LIKE 'é%' ESCAPE '!' j, name REGEXP 'a{2}' k, BINARY name l,"
    " CASE stock WHEN 1 THEN x'61' END m, DATE(added) > DATE '2020-01-01' n, NOT stock o,"
    " WEEK(added) p, LOWER(name) q, stock MOD 2 r, ISNULL(name) s, CURRENT_DATE t, -1e3 u,"
    " name SOUNDS LIKE 'a' v, stock NOT BETWEEN 1 AND 2 w, stock IS NOT TRUE x,"
    " INTERVAL(stock, 1) y FROM products p": {("app.products", "row")},
}


@on_servers("mysql-5.7", "mysql-8.4", "mariadb")
def test_a_view_compiles_as_the_server_prints_it(mysql, cachetail, grant_views):
    grant_views()
    mysql.sql(*TABLES)
    for rest, expected in VIEWS.items():
        mysql.sql(f"CREATE OR REPLACE VIEW shown AS SELECT p.category{rest}")
        query = "SELECT * FROM app.shown WHERE category = {category}"
        cachetail.configure({"name": "shown", "key": "shown:{category}", "query": query})

        lines = cachetail.run("explain", "--mapping", "shown", "--json").stdout.splitlines()

        found = {(one["table"], one["parts"]["category"]) for one in map(json.loads, lines)}
        assert found == expected, rest
