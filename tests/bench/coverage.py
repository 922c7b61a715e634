"""`coverage` and `init` on a cache whose names say nothing, and on one of ten times the size."""

import json
import time
from statistics import median

from stack import Cachetail, MySQL, Redis, mapping
from stack.cachetail import PLAIN_BINARY

from .report import spread, table
from .setting import Setting, Suite, progress

KEYS, TABLES = 10_000_000, 1000
CACHED = 4  # tables, each of whose rows has two keys. Sessions and rate limits are the other half.
OTHER_ROWS = 200
DATABASE = "learning"

# ARGV: the table's name, its letter, and the first and last row.
PLANT = """
for id = tonumber(ARGV[3]), tonumber(ARGV[4]) do
    local digest = redis.sha1hex(ARGV[1] .. id)
    local email = digest:sub(1, 12) .. '@example.org'
    local row = cjson.encode({id = id, title = 'Title ' .. digest:sub(13, 20), email = email})
    redis.call('MSET', 'v3:' .. ARGV[2] .. ':' .. id, row, 'v3:' .. ARGV[2] .. 'e:' .. email, id,
               'v3:s:' .. digest, cjson.encode({who = email, csrf = digest:reverse()}),
               'v3:r' .. ARGV[2] .. ':' .. id, id % 7)
end
"""


def name_of(number: int) -> str:
    """With no digit, so that the tables are not shards of one."""
    return "t_" + "".join(chr(ord("a") + int(digit)) for digit in f"{number:04}")


def add_rows(mysql: MySQL, name: str, count: int) -> None:
    mysql.sql(
        f"CREATE TABLE {name} (id INT PRIMARY KEY, owner INT, title VARCHAR(80),"
        " email VARCHAR(80) UNIQUE, status VARCHAR(9), made DATETIME, KEY (owner))",
        f"INSERT INTO {name} WITH RECURSIVE n (id) AS"
        f" (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {count})"
        f" SELECT id, id DIV 4, CONCAT('Title ', MID(SHA1(CONCAT('{name}', id)), 13, 8)),"
        f" CONCAT(LEFT(SHA1(CONCAT('{name}', id)), 12), '@example.org'), 'active', NOW() FROM n",
    )


def fill(mysql: MySQL, redis: Redis, keys: int, tables: int) -> None:
    progress(f"coverage: making {keys:,} keys and {tables:,} tables")
    redis.client.flushall()
    mysql.sql(f"DROP DATABASE IF EXISTS {DATABASE}", f"CREATE DATABASE {DATABASE}")
    mysql.sql(f"USE {DATABASE}", "SET sql_log_bin = 0, cte_max_recursion_depth = 10000000")
    rows = keys // CACHED // 4
    cached = {name_of(tables * (n + 1) // CACHED - 1): "abcd"[n] for n in range(CACHED)}
    for name in map(name_of, range(tables)):
        add_rows(mysql, name, rows if name in cached else OTHER_ROWS)
    for name, letter in cached.items():
        for first in range(1, rows + 1, 20_000):
            redis.client.eval(PLANT, 0, name, letter, first, min(first + 19_999, rows))


def time_commands(setting: Setting) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}

    def timed(title: str, *words: str, status: int = 0) -> str:
        for counts in setting.turns():
            began = time.monotonic()
            output = instance.run(*words, status=status, timeout=600).stdout
            times.setdefault(title, []).extend([time.monotonic() - began] * counts)
        return output

    with Cachetail(binary=PLAIN_BINARY, mysql=setting.mysql, redis=setting.redis) as instance:
        instance.configure(mapping(f"{DATABASE}.{name_of(0)}", "none:{id}"))
        lines = timed("`coverage`, with nothing covered", "coverage", "--json", status=1)
        proposed = [line for line in map(json.loads, lines.splitlines()) if line["proposal"]]
        text = timed("`init`", "init")
        if not len(proposed) == text.count("\n  { name") == 2 * CACHED:
            raise RuntimeError(f"expected {2 * CACHED} mappings:\n{lines}\n{text}")
        instance.configure(mappings=None, unmapped=["v3:s:*", "v3:r?:*"])
        with instance.config_file.open("a") as file:
            file.write(text[text.index("\nmappings = (") : text.index("\nunmapped = [")])
        timed("`coverage`, with all covered", "coverage")
    return times


def measure(setting: Setting) -> str:
    sizes = [(setting.size(KEYS) // part, setting.size(TABLES, 40) // part) for part in (10, 1)]
    measured = []
    for keys, tables in sizes:
        fill(setting.mysql, setting.redis, keys, tables)
        measured.append(time_commands(setting))
    setting.redis.client.flushall()
    setting.mysql.sql(f"DROP DATABASE {DATABASE}")
    setting.mysql.end_session()
    small, large = measured
    rows = [["", *(f"{keys:,} keys, {tables:,} tables, s" for keys, tables in sizes), "Ratio"]]
    for title in small:
        ratio = median(large[title]) / median(small[title])
        rows.append(
            [title, *(spread(taken[title], 1, ".2f") for taken in measured), f"{ratio:.1f}"]
        )
    return table("Coverage and learning", rows)


SUITES: dict[str, Suite] = {"coverage": measure}
