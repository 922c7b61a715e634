"""Random foreign keys and transactions, against what SELECT shows before and after."""

import contextlib
import random
from collections import defaultdict

import pymysql
import pytest

from stack import mapping
from support import on_servers

ROWS = 24
ACTIONS = ["CASCADE", "CASCADE", "SET NULL"]


class Family:
    """Tables whose rows each have a `serial` that never changes, and a history."""

    def __init__(self, mysql, rng):
        self.mysql, self.rng = mysql, rng
        self.count = rng.randint(3, 5)
        self.is_text = [rng.random() < 0.3 for _ in range(self.count)]
        # `a` makes a chain, and `b` leads anywhere: to the table itself, or round a cycle.
        self.parents = [
            {"a": max(table - 1, 0), "b": rng.randrange(self.count)} for table in range(self.count)
        ]
        self.serials = iter(range(10**6))
        self.session = mysql.connect()
        self.keys = defaultdict(set)
        self.children = defaultdict(set)
        self.changed = set()
        self.create()

    def type_of(self, table):
        return "VARCHAR(8)" if self.is_text[table] else "INT"

    def create(self):
        sql = self.mysql.sql
        for table, parents in enumerate(self.parents):
            links = "".join(f"{name} {self.type_of(to)}, " for name, to in parents.items())
            columns = f"id {self.type_of(table)} PRIMARY KEY, {links} tag INT, n INT, serial INT"
            sql(f"CREATE TABLE t{table} ({columns})")
            for number in range(ROWS):
                sql(self.insert(table, number))
        for table, parents in enumerate(self.parents):
            for name, to in parents.items():
                on_delete, on_update = self.rng.choices(ACTIONS, k=2)
                sql(
                    f"ALTER TABLE t{table} ADD FOREIGN KEY ({name}) REFERENCES t{to} (id)"
                    f" ON DELETE {on_delete} ON UPDATE {on_update}"
                )

    def mappings(self):
        keys = ["t{table}:{{id}}", "t{table}:tag:{{tag}}:{{b|default:none}}"]
        return [
            mapping(f"t{table}", [key.format(table=table) for key in keys])
            for table in range(self.count)
        ]

    def draw_id(self, table, number=None):
        number = self.rng.randrange(ROWS + 4) if number is None else number
        return f"'{self.rng.choice('kK')}{number}'" if self.is_text[table] else str(number)

    def next_id(self, table):
        return "CONCAT('k', SUBSTR(id, 2) + 4)" if self.is_text[table] else "id + 4"

    def draw_link(self, table, name):
        to = self.parents[table][name]
        is_null = self.rng.random() < (0.1 if name == "a" and table > 0 else 0.7)
        return "NULL" if is_null else self.draw_id(to, self.rng.randrange(ROWS))

    def insert(self, table, number=None):
        serial = next(self.serials)
        links = f"{self.draw_link(table, 'a')}, {self.draw_link(table, 'b')}"
        values = f"{self.draw_id(table, number)}, {links}, {serial}, 0, {serial}"
        return f"INSERT INTO t{table} VALUES ({values})"

    def draw_statement(self):
        table, name = self.rng.randrange(self.count), self.rng.choice("ab")
        one = f"id = {self.draw_id(table)}"
        some = f"id IN ({self.draw_id(table)}, {self.draw_id(table)})"
        return self.rng.choice(
            [
                *[self.insert(table)] * 4,
                f"DELETE FROM t{table} WHERE {one}",
                f"UPDATE t{table} SET id = {self.draw_id(table)} WHERE {one}",
                f"UPDATE t{table} SET id = {self.next_id(table)} WHERE {some} ORDER BY id DESC",
                f"UPDATE t{table} SET {name} = {self.draw_link(table, name)} WHERE {some}",
                f"UPDATE t{table} SET tag = {next(self.serials)} WHERE {one}",
                f"UPDATE t{table} SET n = n + 1 WHERE {some}",
            ]
        )

    def read(self):
        """Every row by its serial, which goes into the history too."""
        rows, serials = {}, {}
        with self.session.cursor() as cursor:
            for table in range(self.count):
                cursor.execute(f"SELECT serial, id, a, b, tag, n FROM t{table}")
                for serial, *row in cursor.fetchall():
                    rows[serial] = (table, *row)
                    serials[table, str(row[0]).lower()] = serial
        for serial, (table, _, *links, _, _) in rows.items():
            self.keys[serial] |= keys_of(rows[serial])
            for link, to in zip(links, self.parents[table].values(), strict=True):
                self.children[serials.get((to, str(link).lower()))].add(serial)
        return rows

    def transact(self):
        is_xa = self.rng.random() < 0.2
        self.session.query("XA START 'x'" if is_xa else "BEGIN")
        rows = self.read()
        for _ in range(self.rng.randint(1, 6)):
            with contextlib.suppress(pymysql.IntegrityError, pymysql.OperationalError):
                self.session.query(self.draw_statement())
            before, rows = rows, self.read()
            self.changed |= differing(before, rows)
        for statement in ["XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"] if is_xa else ["COMMIT"]:
            self.session.query(statement)

    def keys_that_may_go(self):
        serials, more = set(), self.changed
        while more:
            serials |= more
            more = set().union(*(self.children[serial] for serial in more)) - serials
        return set().union(*(self.keys[serial] for serial in serials))


def keys_of(row):
    table, number, _, link, tag, _ = row
    return {f"t{table}:{number}", f"t{table}:tag:{tag}:{'none' if link is None else link}"}


def differing(before, after):
    return {serial for serial in before | after if before.get(serial) != after.get(serial)}


def disturb(mysql, rng, family):
    table = f"t{rng.randrange(family.count)}"
    mysql.sql(
        *rng.choice(
            [
                [
                    "SET binlog_format = STATEMENT",
                    f"UPDATE {table} SET tag = tag + 1000000",
                    "SET binlog_format = ROW",
                ],
                [f"RENAME TABLE {table} TO away", f"RENAME TABLE away TO {table}"],
                [f"ALTER TABLE {table} FORCE"],
            ]
        )
    )


def cases(seeds):
    return [(seed, image) for seed in seeds for image in ("FULL", "MINIMAL")]


@on_servers("mysql-8.4", "mysql-8.4+gtids", "mariadb")
@pytest.mark.parametrize(
    ("seed", "image"),
    cases([1]) + [pytest.param(*case, marks=pytest.mark.matrix) for case in cases(range(2, 13))],
)
def test_exactly_what_a_cascade_may_have_changed_goes(mysql, redis, cachetail, seed, image):
    rng = random.Random(f"{seed} {image} {mysql.version} {mysql.gtids}")
    isolation = "tx_isolation" if mysql.is_mariadb else "transaction_isolation"
    mysql.set_globals(binlog_row_image=image, **{isolation: "READ-COMMITTED"})
    mysql.sql("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    family = Family(mysql, rng)
    cachetail.start(*family.mappings())

    with family.session:
        for number in range(18):
            is_calm = number < 14
            before = family.read()
            # The keys that rows are about to get may be cached too, as "not found".
            redis.plant(*set().union(*family.keys.values()))
            planted = redis.keys()
            for _ in range(3):
                if not is_calm and rng.random() < 0.4:
                    disturb(mysql, rng, family)
                family.transact()
            after = family.read()
            cachetail.wait()

            left = redis.keys()
            for serial in differing(before, after):
                for rows in before, after:
                    assert serial not in rows or not keys_of(rows[serial]) & left
            if is_calm:
                assert "sweep" not in cachetail.log
                assert planted - left <= family.keys_that_may_go()
