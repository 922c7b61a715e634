"""Backlogs of unusual shapes. Each makes `changes` row changes, to `rows` mapped rows."""

import itertools
from collections.abc import Iterable
from typing import ClassVar

from stack import MySQL, Redis, mapping

from .workloads import SPARE_ROWS, Workload


def repeat(mysql: MySQL, count: int, body: str) -> None:
    """Runs `body` on the server for each n from 1 to `count`."""
    mysql.sql(
        "SET @logged = @@sql_log_bin, sql_log_bin = 0",
        "DROP PROCEDURE IF EXISTS repeated",
        f"CREATE PROCEDURE repeated() BEGIN DECLARE n INT DEFAULT 1; WHILE n <= {count} DO"
        f" {body}; SET n = n + 1; END WHILE; END",
        "SET sql_log_bin = @logged",
        "CALL repeated()",
    )


class Backlog(Workload):
    """Updates each row of one table once."""

    name = "plain"
    title = "Single-row transactions"
    full_size = 70_000
    smallest: ClassVar[int] = 1000
    per_commit: ClassVar[int] = 1
    tls: ClassVar[bool] = False
    # Each column beside `id` and `visits`, and its value.
    columns: ClassVar[dict[str, str]] = {
        "email VARCHAR(60)": "CONCAT('user', id, '@example.com')",
        "name VARCHAR(60)": "SHA1(id)",
        "about VARCHAR(200)": "SHA2(id, 256)",
        "seen DATETIME": "NOW()",
    }

    @property
    def changes(self) -> int:
        return self.rows

    @property
    def commits(self) -> int:
        return -(-self.changes // self.per_commit)

    @property
    def definition(self) -> str:
        return f"(id BIGINT PRIMARY KEY, visits INT, {', '.join(self.columns)})"

    def mappings(self) -> list[dict[str, object]]:
        return [mapping(self.name, self.prefix + "{id}")]

    def fill(self, mysql: MySQL, table: str, rows: int) -> None:
        mysql.sql(
            f"SET sql_log_bin = 0, cte_max_recursion_depth = {rows}",
            f"CREATE TABLE {table} {self.definition}",
            f"INSERT INTO {table} WITH RECURSIVE ids (id) AS"
            f" (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < {rows})"
            f" SELECT id, 0, {', '.join(self.columns.values())} FROM ids",
        )
        mysql.end_session()

    def create(self, mysql: MySQL) -> None:
        self.fill(mysql, self.name, self.rows)

    def visit(self, where: str, table: str = "") -> str:
        return f"UPDATE {table or self.name} SET visits = visits + 1 WHERE id {where}"

    def write(self, mysql: MySQL) -> None:
        size = self.per_commit
        where = "= n" if size == 1 else f"BETWEEN (n - 1) * {size} + 1 AND n * {size}"
        repeat(mysql, self.commits, self.visit(where))


class Tls(Backlog):
    name = "tls"
    title = "The same over TLS"
    tls = True


class Compressed(Backlog):
    name = "compressed"
    title = "The same, compressed"
    full_size = 150_000

    def write(self, mysql: MySQL) -> None:
        mysql.sql("SET binlog_transaction_compression = ON")
        super().write(mysql)


class HotRow(Backlog):
    name = "hot"
    title = "The same, all to one row"

    def __init__(self, changes: int) -> None:
        super().__init__(rows=2)
        self._changes = changes

    @property
    def changes(self) -> int:
        return self._changes

    def write(self, mysql: MySQL) -> None:
        # The second row's key shows that the end has been reached.
        repeat(mysql, self.changes, self.visit(f"= 1 + (n = {self.changes})"))


class Unmapped(Backlog):
    name = "rare"
    title = "The same, 99% to unmapped tables"

    def __init__(self, changes: int) -> None:
        super().__init__(rows=changes // 100)

    @property
    def changes(self) -> int:
        return self.rows * 100

    def create(self, mysql: MySQL) -> None:
        for table in self.name, *(f"unmapped_{number}" for number in range(99)):
            self.fill(mysql, table, self.rows)

    def write(self, mysql: MySQL) -> None:
        others = (self.visit("= n", f"unmapped_{number}") for number in range(99))
        repeat(mysql, self.rows, "; ".join([*others, self.visit("= n")]))


class Texts(Backlog):
    name = "utf8mb4"
    title = "Keys of text in utf8mb4, 1,000 rows a transaction"
    full_size = 150_000
    per_commit = 1000
    text: ClassVar[str] = "crème brûlée à l'été "

    @property
    def prefix(self) -> str:
        return f"{self.name}:{self.text}"

    def __init__(self, rows: int) -> None:
        super().__init__(rows)
        label = f"""CONCAT("{self.text}", id)"""
        self.columns = Backlog.columns | {f"label VARCHAR(60) CHARSET {self.name}": label}

    def mappings(self) -> list[dict[str, object]]:
        return [mapping(self.name, self.name + ":{label}")]


class Latin1(Texts):
    name = "latin1"
    title = "The same in latin1"


class ShiftJis(Texts):
    name = "sjis"
    title = "The same in Shift JIS"
    text = "東京都千代田区丸の内一丁目"


class Wide(Backlog):
    name = "wide"
    title = "Rows of 200 columns, 100 a transaction"
    full_size = 30_000
    per_commit = 100
    kinds = (
        ("INT", "id"),
        ("VARCHAR(40)", "LEFT(SHA1(id), 4 + id % 9)"),
        ("DECIMAL(10, 2)", "id / 7"),
        ("DATETIME", "NOW()"),
        ("TINYINT", "NULLIF(id % 3, 0)"),
    )
    columns = {  # noqa: RUF012
        f"c{number} {kind}": value
        for number, (kind, value) in zip(range(198), itertools.cycle(kinds))
    }


class Large(Backlog):
    name = "large"
    title = "Rows of 64 KB, one a transaction"
    full_size = 4000
    smallest = 100
    columns = {"body MEDIUMTEXT": "REPEAT(SHA2(id, 256), 1024)"}  # noqa: RUF012


class Crowd(Backlog):
    """Each mapping has ten shards, and the backlog goes round all of them more than once."""

    name = "crowd"
    full_size = 60_000
    shards = 10
    per_visit = 4

    def __init__(self, rows: int, mapping_count: int) -> None:
        super().__init__(rows)
        self.mapping_count, self.table_count = mapping_count, mapping_count * self.shards
        self.title = f"{mapping_count:,} mappings over {self.table_count:,} tables"

    def table(self, number: int) -> str:
        return f"crowd_{number // self.shards}_{number % self.shards}"

    def mappings(self) -> list[dict[str, object]]:
        return [mapping(f"crowd_{n}_*", f"crowd{n}:{{id}}") for n in range(self.mapping_count)]

    def create(self, mysql: MySQL) -> None:
        """Adds to the tables of a smaller crowd."""
        mysql.sql("SET sql_log_bin = 0")
        for table in map(self.table, range(self.table_count)):
            mysql.sql(f"CREATE TABLE IF NOT EXISTS {table} {self.definition}")
        mysql.end_session()

    def write(self, mysql: MySQL) -> None:
        number = f"((n - 1) DIV {self.per_visit} % {self.table_count})"
        table = f"'crowd_', {number} DIV {self.shards}, '_', {number} % {self.shards}"
        values = ", ".join(self.columns.values())
        repeat(
            mysql,
            self.rows,
            f"""SET @text = CONCAT("REPLACE ", {table}, " VALUES (", n, ", 0, {values})");"""
            " PREPARE change_row FROM @text; EXECUTE change_row",
        )

    def _keys(self, ids: Iterable[int]) -> set[str]:
        visits = ((n, (n - 1) // self.per_visit) for n in ids)
        return {f"crowd{visit % self.table_count // self.shards}:{n}" for n, visit in visits}

    def plant(self, redis: Redis) -> None:
        redis.plant(*self._keys(range(1, self.rows + SPARE_ROWS + 1)))

    def verify(self, redis: Redis) -> None:
        if redis.keys() != self._keys(range(self.rows + 1, self.rows + SPARE_ROWS + 1)):
            raise RuntimeError("some keys are stale, or others are gone")
