"""Backlogs. Each changes rows 1 to `rows` of a table of its own, whose keys are `prefix` + id."""

from dataclasses import dataclass
from typing import ClassVar

from stack import MySQL, Redis

# Rows past the changed ones, whose keys must stay.
SPARE_ROWS = 1000
CHUNK = 100_000
PLANT = "for id = ARGV[2], ARGV[3] do redis.call('SET', ARGV[1] .. id, 'cached') end"


@dataclass
class Workload:
    name: ClassVar[str]
    title: ClassVar[str]
    full_size: ClassVar[int]
    rows: int

    @property
    def prefix(self) -> str:
        return f"{self.name}:"

    @property
    def commits(self) -> int:
        raise NotImplementedError

    def write(self, mysql: MySQL) -> None:
        """Makes the backlog."""
        raise NotImplementedError

    def create(self, mysql: MySQL) -> None:
        """Makes the table, with rows of about 160 bytes."""
        mysql.sql(
            "SET sql_log_bin = 0",
            f"SET cte_max_recursion_depth = {CHUNK}",
            f"CREATE TABLE {self.name} (id BIGINT PRIMARY KEY, visits INT, email VARCHAR(60),"
            " name VARCHAR(60), about VARCHAR(200), seen DATETIME)",
        )
        for first, last in self._chunks():
            mysql.sql(
                f"INSERT INTO {self.name} WITH RECURSIVE ids (id) AS"
                f" (SELECT {first} UNION ALL SELECT id + 1 FROM ids WHERE id < {last})"
                " SELECT id, 0, CONCAT('user', id, '@example.com'), SHA1(id), SHA2(id, 256), NOW()"
                " FROM ids"
            )
        mysql.end_session()

    def _chunks(self) -> list[tuple[int, int]]:
        total = self.rows + SPARE_ROWS
        return [(start + 1, min(start + CHUNK, total)) for start in range(0, total, CHUNK)]

    def bystanders(self) -> set[str]:
        return {f"{self.prefix}1:session", f"{self.prefix}admins"}

    def plant(self, redis: Redis) -> None:
        for first, last in self._chunks():
            redis.client.eval(PLANT, 0, self.prefix, first, last)
        redis.plant(*self.bystanders())

    def spare_keys(self) -> set[str]:
        return {f"{self.prefix}{self.rows + 1 + number}" for number in range(SPARE_ROWS)}

    def verify(self, redis: Redis) -> None:
        """Fails unless the changed rows' keys are gone, and no others."""
        self.check(redis.keys(), self.spare_keys() | self.bystanders())

    @staticmethod
    def check(left: set[str], expected: set[str]) -> None:
        if left != expected:
            raise RuntimeError(
                f"{len(left - expected)} keys are stale, and {len(expected - left)} others are gone"
            )


class SingleRows(Workload):
    name = "single"
    title = "A backlog of single-row transactions"
    full_size = 1_000_000

    @property
    def commits(self) -> int:
        return self.rows

    def write(self, mysql: MySQL) -> None:
        # Unlogged, and so before the backlog as far as any reader can tell.
        mysql.sql(
            "SET sql_log_bin = 0",
            f"CREATE PROCEDURE visit() BEGIN DECLARE n INT DEFAULT 1; WHILE n <= {self.rows} DO"
            f" UPDATE {self.name} SET visits = visits + 1 WHERE id = n; SET n = n + 1;"
            " END WHILE; END",
            "SET sql_log_bin = 1",
            "CALL visit()",
        )


class BulkUpdate(Workload):
    name = "bulk"
    title = "One bulk UPDATE"
    full_size = 2_000_000

    @property
    def commits(self) -> int:
        return 1

    def write(self, mysql: MySQL) -> None:
        mysql.sql(f"UPDATE {self.name} SET visits = visits + 1 WHERE id <= {self.rows}")
