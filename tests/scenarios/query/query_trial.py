"""Drawn queries in one running service, against what SELECT shows before and after each change."""

import contextlib
import random
from collections import Counter

import pymysql
from drawn_queries import Author
from drawn_tables import Schema, Writer

KEYS_PER_TABLE = 20
# Of one query, for all its parameters.
MOST_ROWS = 20000
# An ambiguous column, an unknown one, and collations that do not mix.
REFUSALS = {1052, 1054, 1267, 1270, 1271}
BYSTANDERS = {"q0:other:1", "other:result:1"}
FOLDED = str.maketrans("éÉ", "ee")


def as_text(value):
    return value.decode() if isinstance(value, bytes) else value


def fold(value):
    value = as_text(value)
    return value.translate(FOLDED).lower().rstrip() if isinstance(value, str) else value


def query_mapping(query):
    return [{"name": query.name, "key": query.key, "database": "app", "query": query.sql}]


class Trial:
    """`stale` gets a report for each query that kept a key whose result changed. `tally` counts
    keys of the queries that are joined to a parameter, while the service keeps up."""

    def __init__(self, mysql, redis, cachetail, seed, count):
        self.mysql, self.redis, self.cachetail, self.seed = mysql, redis, cachetail, seed
        self.rng = random.Random(f"{seed} {mysql.version}")
        self.schema = Schema(self.rng, KEYS_PER_TABLE)
        self.writer = Writer(self.rng, self.schema)
        self.stale, self.tally = {}, Counter()
        if mysql.version != "mariadb":  # 8.4 gets some EXISTS in an outer join wrong
            mysql.sql("SET optimizer_switch = 'semijoin=off'")
        self.fill()
        self.queries, self.results = [], {}
        for number in range(count):
            self.add_query(f"q{number}", is_joined=number % 2 == 0)

    def attempt(self, statement):
        """Whether the server took it."""
        with contextlib.suppress(pymysql.IntegrityError):
            self.mysql.sql(statement)
            return True
        return False

    def read(self, table):
        """Whether it has changed."""
        rows = sorted(self.mysql.sql(f"SELECT * FROM {table.name}"), key=repr)
        rows = [dict(zip(table.columns, map(as_text, row), strict=True)) for row in rows]
        before, self.writer.rows[table] = self.writer.rows[table], rows
        return rows != before

    def fill(self):
        for table in self.schema.tables:
            self.mysql.sql(table.definition())
            for _ in range(KEYS_PER_TABLE * len(table.key) - 3):
                self.attempt(*self.writer.insert(table))
                self.read(table)

    def run_query(self, query):
        results = {}
        for key, sql in query.instances():
            rows = self.mysql.sql(sql)
            if query.is_loose:
                rows = [tuple(map(fold, row)) for row in rows]
            results[key] = rows if query.is_ordered else sorted(rows, key=repr)
        return results

    def add_query(self, name, is_joined):
        """Draws until the server takes one, and it gives some rows."""
        for _ in range(50):
            query = Author(self.rng, self.schema, name, is_joined).write()
            try:
                for view in query.views:
                    self.mysql.sql(view)
                results = self.run_query(query)
            except pymysql.MySQLError as error:
                if error.args[0] in REFUSALS:
                    continue
                error.add_note(self.story(query, self.writer.rows, []))
                raise
            if 0 < sum(map(len, results.values())) < MOST_ROWS:
                self.queries.append(query)
                self.results[query.name] = results
                return
        raise AssertionError(f"seed {self.seed} draws no query")

    def start(self, mappings_of=query_mapping):
        mappings = [mapping for query in self.queries for mapping in mappings_of(query)]
        self.service = self.cachetail.start(*mappings)
        self.cachetail.wait()
        self.redis.plant(*BYSTANDERS, *(key for keys in self.results.values() for key in keys))
        self.cachetail.wait()

    def transact(self):
        self.mysql.sql("BEGIN")
        statements = list(filter(self.attempt, self.writer.transaction()))
        self.mysql.sql("COMMIT")
        return ["BEGIN", *statements, "COMMIT"]

    def round(self, state="running"):
        """One transaction while the service runs, or several while it is paused or stopped."""
        rows, statements, tables = dict(self.writer.rows), [], set()
        if state != "running":
            (self.service.pause if state == "paused" else self.service.stop)()
        while not tables or (state != "running" and statements.count("COMMIT") < 3):
            statements += self.transact()
            tables |= set(filter(self.read, self.schema.tables))
        if state != "running":
            (self.service.resume if state == "paused" else self.service.start)()
        before = dict(self.results)
        for query in self.queries:
            if query.tables & tables:
                self.results[query.name] = self.run_query(query)
        self.cachetail.wait()

        left = self.redis.keys()
        assert left >= BYSTANDERS
        for query in self.queries:
            old, new = before[query.name], self.results[query.name]
            changed = {key for key in new if old[key] != new[key]}
            for key in sorted(changed & left)[:1]:
                story = self.story(query, rows, statements)
                problem = f"{key} stayed ({state})\nbefore: {old[key]}\nafter:  {new[key]}"
                self.stale.setdefault(query.name, f"{story}\n{problem}")
            if query.is_joined and state == "running":
                self.count(query, changed, new.keys() - left, tables)
        self.redis.plant(*{key for keys in self.results.values() for key in keys} - left)

    def count(self, query, changed, gone, tables):
        by_table = len(self.results[query.name]) if query.tables & tables else 0
        self.tally.update(changed=len(changed), gone=len(gone), by_table=by_table)

    def story(self, query, rows, statements):
        lines = [f"-- seed {self.seed} on {self.mysql.version}"]
        for table in self.schema.tables:
            lines.append(table.definition())
            if table in query.tables:
                lines.append(f"-- {[tuple(row.values()) for row in rows[table]]}")
        return "\n".join([*lines, *query.views, f"-- {query.key}", query.sql, *statements])
