"""The kinds of mapping, each as a workload with a table of its own.

A row of an exact or a refreshed mapping has one key. The others have three, which cachetail must
find: in a child table, a joined table, a set or its index. A key is the prefix, the row's id, and
then one of the kind's endings.
"""

import re
from typing import ClassVar

from stack import Cachetail, MySQL, Redis, mapping

from .workloads import Workload

DIGITS = ("0", "1", "2")
FIELDS = ["id", "visits", "email", "name", "about", "seen"]
ADD_MEMBERS = (
    "for id = ARGV[2], ARGV[3] do local key = ARGV[1] .. id"
    " redis.call('SADD', 'tag:' .. id, key .. 0, key .. 1, key .. 2) end"
)


class Kind(Workload):
    endings: ClassVar[tuple[str, ...]] = DIGITS
    statement: ClassVar[str] = "UPDATE {} SET visits = visits + 1"
    # What the new value holds, if a key is not deleted.
    new_value: ClassVar[str | None] = None
    tables: ClassVar[tuple[str, ...]] = ("{}",)

    @property
    def change(self) -> str:
        """It lacks only a WHERE on `id`."""
        return self.statement.format(self.name)

    def mapping(self) -> dict[str, object]:
        return mapping(self.name, self.prefix + "{id}")

    def bare_job(self, rows_per_commit: int) -> list[str]:
        """The program that sends the same queries and commands, and its job."""
        raise NotImplementedError

    def keys(self, rows: range) -> list[str]:
        return [f"{self.prefix}{row}{ending}" for row in rows for ending in self.endings]

    def cache(self, redis: Redis, rows: range) -> None:
        redis.plant(*self.keys(rows), *self.bystanders())

    def drop(self, mysql: MySQL) -> None:
        mysql.sql(f"DROP TABLE {', '.join(self.tables).replace('{}', self.name)}")

    def check_change(self, redis: Redis, before: set[str], rows: range) -> None:
        """Fails unless these rows' keys are gone or new, and all others as they were."""
        changed, left = set(self.keys(rows)), redis.keys()
        self.check(left, before if self.new_value else before - changed)
        if self.new_value and not all(self.new_value in v for v in redis.client.mget(changed)):
            raise RuntimeError("some keys have an old value")


class Exact(Kind):
    name = "exact"
    title = "An exact key"
    endings = ("",)


class WithChildren(Kind):
    tables = ("{}_children", "{}")
    constraint: ClassVar[str]

    def create(self, mysql: MySQL) -> None:
        super().create(mysql)
        mysql.sql(
            "SET sql_log_bin = 0",
            f"CREATE TABLE {self.name}_children (id BIGINT PRIMARY KEY, parent BIGINT,"
            f" owner BIGINT NOT NULL, {self.constraint.format(self.name)})",
            f"INSERT INTO {self.name}_children SELECT 10 * id + n, id, 10 * id + n"
            f" FROM {self.name}, (SELECT 0 AS n UNION SELECT 1 UNION SELECT 2) d ORDER BY 1",
            f"ANALYZE TABLE {self.name}, {self.name}_children",
        )
        mysql.end_session()


class Cascade(WithChildren):
    name = "orphans"
    title = "ON DELETE CASCADE"
    statement = "DELETE FROM {}"
    constraint = "FOREIGN KEY (parent) REFERENCES {} (id) ON DELETE CASCADE ON UPDATE CASCADE"

    def mapping(self) -> dict[str, object]:
        return mapping(f"{self.name}_children", self.prefix + "{id}")

    def bare_job(self, rows_per_commit: int) -> list[str]:
        select = f"SELECT id, parent FROM app.{self.name}_children WHERE parent IN"
        return ["bare_find", "look-back", select, str(rows_per_commit)]


class UpdateCascade(Cascade):
    name = "renumber"
    title = "ON UPDATE CASCADE"
    statement = "UPDATE {} SET id = -id"


class Join(WithChildren):
    name = "joined"
    title = "A join"
    constraint = "KEY (parent)"

    def mapping(self) -> dict[str, object]:
        query = (
            f"SELECT p.visits FROM app.{self.name}_children c JOIN app.{self.name} p"
            " ON p.id = c.parent WHERE c.owner = {owner}"
        )
        return {"name": self.name, "key": self.prefix + "{owner}", "query": query}

    def bare_job(self, rows_per_commit: int) -> list[str]:
        select = f"SELECT DISTINCT owner FROM app.{self.name}_children WHERE parent IN"
        return ["bare_find", "select", select, str(self.rows)]


class TagSet(Kind):
    name = "tagged"
    title = "A tag set"

    def mapping(self) -> dict[str, object]:
        return mapping(self.name, "tag:{id}", members=self.prefix + "{*}")

    def cache(self, redis: Redis, rows: range) -> None:
        super().cache(redis, rows)
        redis.client.eval(ADD_MEMBERS, 0, self.prefix, rows[0], rows[-1])

    def bare_job(self, rows_per_commit: int) -> list[str]:
        return ["bare_find", "members", "tag:"]


class Wildcard(Kind):
    name = "pages"
    title = "`{*}`"
    endings = tuple(f":{digit}" for digit in DIGITS)

    def mapping(self) -> dict[str, object]:
        return mapping(self.name, self.prefix + "{id}:{*}")

    def bystanders(self) -> set[str]:
        return {f"{self.prefix}admins:1"}

    def bare_job(self, rows_per_commit: int) -> list[str]:
        return ["bare_find", "known"]


class Refresh(Exact):
    name = "fresh"
    title = "A refresh"
    new_value = '"visits":1,'

    def mapping(self) -> dict[str, object]:
        return super().mapping() | {"fields": FIELDS, "action": "refresh"}

    def bare_job(self, rows_per_commit: int) -> list[str]:
        return ["bare_fill", "refresh"]


INDIRECT = (Cascade, UpdateCascade, Join, TagSet, Wildcard, Refresh)


def refuse_sweeps(instance: Cachetail) -> None:
    if re.search(r"sweep \d+ of mapping|deleting keys instead", instance.log):
        raise RuntimeError(f"a sweep or a fallback did the work:\n{instance.log[-4000:]}")
