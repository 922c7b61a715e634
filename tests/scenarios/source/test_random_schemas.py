"""Random schemas and statements on real servers, compared with SELECT before and after.

A failure names its seed, and its statements are in the captured output.
"""

import random
from collections import defaultdict

import pymysql
import pytest

from stack import VERSIONS, mapping

TYPES = {
    "INT": ["-7", "0", "3", "2147483647"],
    "BIGINT UNSIGNED": ["0", "3", "18446744073709551615"],
    "SMALLINT(4) ZEROFILL": ["0", "3", "65535"],
    "DECIMAL(8,2)": ["-1.5", "0", "3", "1234.56"],
    "DECIMAL(6,0)": ["-2", "3", "1235"],
    "DOUBLE": ["0.1", "3", "1e20"],
    "VARCHAR(30)": ["''", "'3'", "'a*'", "'A*'", "'é [x]'"],
    "VARCHAR(60) CHARACTER SET latin1": ["'3'", "'€'", "'a?'"],
    "CHAR(12)": ["'3'", "'pad  '", "'ü'"],
    "TEXT": ["'3'", "'two words'"],
    "ENUM('3', 'no', 'it''s')": ["1", "2", "3"],
    "DATE": ["'2024-02-29'", "'1999-12-31'"],
    "DATETIME(3)": ["'2024-02-29 01:02:03.004'", "'1999-12-31'"],
    "TIME(2)": ["'-00:00:01.5'", "'100:00:00'"],
}
KEYS = {"id": ["id"], "first": ["a"], "pair": ["owner", "b"], "owner": ["owner"]}
ACTIONS = ["CASCADE", "CASCADE", "SET NULL", "RESTRICT"]


class World:
    """A parent table `p`, and a mapped table `t` that refers to it."""

    def __init__(self, mysql, seed):
        self.mysql, self.random = mysql, random.Random(seed)
        self.columns = {name: self.random.choice(list(TYPES)) for name in "abcd"}
        self.added = 0
        definitions = [f"{name} {kind}" for name, kind in self.columns.items()]
        definitions += ["id INT PRIMARY KEY", "owner INT"]
        self.random.shuffle(definitions)
        on_delete, on_update = self.random.choices(ACTIONS, k=2)
        self.run(
            "SET sql_mode = '', time_zone = '+00:00'",
            "CREATE TABLE p (id INT PRIMARY KEY, n INT)",
            f"CREATE TABLE t ({', '.join(definitions)}, FOREIGN KEY (owner) REFERENCES p (id)"
            f" ON DELETE {on_delete} ON UPDATE {on_update})",
            *self.refill(),
        )

    def run(self, *statements):
        for statement in statements:
            print(statement)
            try:
                self.mysql.sql(statement)
            except pymysql.DatabaseError as error:  # a duplicate, a constraint, a bad conversion
                print("  refused:", error)

    def value(self, column):
        return self.random.choice([*TYPES[self.columns[column]], "NULL"])

    def insert(self, verb="INSERT IGNORE"):
        values = [self.random.randint(1, 12), self.random.randint(1, 5)]
        values += [self.value(column) for column in self.columns]
        names = ", ".join(["id", "owner", *self.columns])
        return f"{verb} INTO t ({names}) VALUES ({', '.join(map(str, values))})"

    def refill(self):
        parents = "INSERT IGNORE INTO p (id) VALUES (1), (2), (3), (4), (5)"
        return [parents, *(self.insert() for _ in range(8))]

    def place(self):
        return self.random.choice(["", "FIRST", "AFTER id", "AFTER owner"])

    def plain_change(self):
        """One whose keys can all be known."""
        pick, column = self.random, self.random.choice(list(self.columns))
        where = pick.choice([f"id = {pick.randint(1, 12)}", f"owner = {pick.randint(1, 5)}"])
        return pick.choice(
            [
                [self.insert()],
                [self.insert("REPLACE")],
                [f"UPDATE t SET {column} = {self.value(column)} WHERE {where}"],
                [f"UPDATE t SET id = id + 20 WHERE {where}"],
                [f"DELETE FROM t WHERE {where}"],
                ["BEGIN", f"DELETE FROM t WHERE {where}", self.insert(), "COMMIT"],
                ["UPDATE p SET n = id"],
                ["FLUSH BINARY LOGS"],
            ]
        )

    def column_change(self):
        pick, column = self.random, self.random.choice(list(self.columns))
        kind, choice = pick.choice(list(TYPES)), pick.randrange(5)
        if choice == 0:
            self.added += 1
            self.columns[f"x{self.added}"] = kind
            return [f"ALTER TABLE t ADD x{self.added} {kind} {self.place()}"]
        if choice == 1 and column not in "ab":
            del self.columns[column]
            return [f"ALTER TABLE t DROP {column}"]
        if choice == 2:
            a, b = self.columns["a"], self.columns["b"]
            self.columns |= {"a": b, "b": a}
            return [f"ALTER TABLE t CHANGE a b {a}, CHANGE b a {b}"]
        if choice == 3:
            self.columns[column] = kind
        return [f"ALTER TABLE t MODIFY {column} {self.columns[column]} {self.place()}"]

    def hard_change(self):
        pick, parent = self.random, self.random.randint(1, 5)
        setting, default = pick.choice(
            [("binlog_row_image = 'MINIMAL'", "FULL"), ("binlog_format = 'STATEMENT'", "ROW")]
        )
        restore = f"SET {setting.split()[0]} = '{default}'"
        return pick.choice(
            [
                lambda: [f"DELETE FROM p WHERE id = {parent}"],
                lambda: [f"UPDATE p SET id = id + 100 WHERE id = {parent}"],
                lambda: [f"SET {setting}", *self.plain_change(), restore],
                lambda: ["TRUNCATE t", *self.refill()],
                lambda: ["RENAME TABLE t TO u", "DELETE FROM u LIMIT 1", "RENAME TABLE u TO t"],
                self.column_change,
                self.column_change,
                self.column_change,
            ]
        )()

    def read(self):
        """What each key would cache: its rows, as SELECT spells them."""
        with self.mysql.connect(conv={}, init_command="SET time_zone = '+00:00'") as connection:
            cursor = connection.cursor(pymysql.cursors.DictCursor)
            cursor.execute("SELECT * FROM t ORDER BY id")
            cache = defaultdict(list)
            for row in cursor:
                for name, columns in KEYS.items():
                    if all(row[column] is not None for column in columns):
                        cache[":".join([name, *(row[column] for column in columns)])].append(row)
        return cache


def differs(before, after):
    """A column that is new does not make a cached row wrong."""
    return len(before) != len(after) or any(
        old.items() - new.items() for old, new in zip(before, after, strict=True)
    )


def play(mysql, redis, cachetail, seed, rounds):
    world = World(mysql, seed)
    templates = {name: name + "".join(f":{{{c}}}" for c in cs) for name, cs in KEYS.items()}
    cachetail.start(*(mapping("t", key, name=name) for name, key in templates.items()))
    for _ in range(rounds):
        plain, behind = world.random.random() < 0.4, world.random.random() < 0.5
        if behind:
            cachetail.stop()
        states = [world.read()]
        strangers = {"id:1:session", "id:admins", "id:9999", "owner:007"}
        redis.plant(*states[0], *strangers)
        for _ in range(world.random.randint(1, 5)):
            hard = not plain and world.random.random() < 0.6
            for statement in world.hard_change() if hard else world.plain_change():
                world.run(statement)
                if plain:
                    states.append(world.read())
        states.append(world.read())
        if behind:
            cachetail.start()
        cachetail.wait()

        left, before = redis.keys(), states[0]
        assert not {key for key in before if differs(before[key], states[-1].get(key, []))} & left
        assert strangers - {"id:9999"} <= left
        if plain:
            # A row's key goes in each spelling that its collation allows.
            changed = {
                k.lower() for s in states for k in {*s, *before} if s.get(k) != before.get(k)
            }
            untouched = {key for key in before if key.lower() not in changed}
            assert untouched | {"id:9999"} <= left
        redis.connect().delete(*left)


@pytest.mark.parametrize(("seed", "version"), list(enumerate(VERSIONS)))
def test_no_key_is_left_stale(seed, version, shared_mysql, redis, new_cachetail):
    mysql = shared_mysql(version)
    play(mysql, redis, new_cachetail(mysql=mysql, redis=redis), seed, rounds=10)


@pytest.mark.matrix
@pytest.mark.parametrize("seed", range(100, 106))
@pytest.mark.parametrize("version", VERSIONS)
def test_no_key_is_left_stale_at_length(seed, version, shared_mysql, redis, new_cachetail):
    seed = seed * 10 + VERSIONS.index(version)
    mysql = shared_mysql(version, gtids=seed % 20 >= 10)
    if seed % 3 == 0 and version != "mysql-5.7":
        mysql.set_globals(binlog_row_metadata="FULL")
    play(mysql, redis, new_cachetail(mysql=mysql, redis=redis), seed, rounds=20)
