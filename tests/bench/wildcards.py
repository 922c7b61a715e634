"""The time from a commit until its keys are gone, under {*} beside an exact key."""

import contextlib
import itertools
import threading
import time
from statistics import median, quantiles

from stack import Cachetail, MySQL, Redis, mapping, until
from stack.cachetail import PLAIN_BINARY

from .contestants import TIMEOUT
from .report import table
from .setting import Setting, Suite

PROBES = 300
PAUSE = 0.005
RATE = 1000
PAGES = 10
BUSY_ROWS = 10_000
FILL = "for n = ARGV[1], ARGV[2] do redis.call('SET', 'pages:' .. n .. ':' .. ARGV[3], 'x') end"


def probe(mysql: MySQL, redis: Redis, name: str, key: str, row: int) -> float:
    """No row comes twice, or its settle pass could pass for the next first pass."""
    redis.plant(key)
    began = time.monotonic()
    mysql.sql(f"INSERT INTO {name} (id) VALUES ({row})")
    while redis.client.exists(key):
        if time.monotonic() > began + TIMEOUT:
            raise RuntimeError(f"{key} is stale")
    seconds = time.monotonic() - began
    time.sleep(PAUSE)
    return seconds


def write(mysql: MySQL, stop: threading.Event) -> None:
    began = time.monotonic()
    with mysql.connect() as connection, connection.cursor() as cursor:
        for count in itertools.count():
            row = count % BUSY_ROWS
            cursor.execute(f"INSERT INTO pages VALUES ({row}, 0) ON DUPLICATE KEY UPDATE n = n + 1")
            if stop.wait(max(0, began + count / RATE - time.monotonic())):
                return


def compare(mysql: MySQL, redis: Redis, title: str, first_row: int) -> list[str]:
    exact, wildcard = [], []
    for row in range(first_row, first_row + PROBES):
        exact.append(probe(mysql, redis, "exact", f"exact:{row}", row))
        wildcard.append(probe(mysql, redis, "pages", f"pages:{row}:1", row))
    cells = [title]
    for figure in median, lambda times: quantiles(times, n=100)[98]:
        ours, base = figure(wildcard), figure(exact)
        cells += [f"{ours * 1000:.1f}", f"{ours / base:.1f}"]
    return cells


def measure(setting: Setting) -> str:
    mysql, users = setting.mysql, setting.size(1_000_000) // PAGES
    with contextlib.ExitStack() as cleanup:
        redis = cleanup.enter_context(Redis())
        for name in "exact", "pages":
            mysql.sql(f"CREATE TABLE {name} (id INT PRIMARY KEY, n INT)")
            cleanup.callback(mysql.sql, f"DROP TABLE {name}")
        for page in range(PAGES):
            redis.client.eval(FILL, 0, 0, users - 1, page)
        instance = cleanup.enter_context(Cachetail(mysql=mysql, redis=redis, binary=PLAIN_BINARY))
        instance.start(
            mapping("exact", "exact:{id}"), mapping("pages", "pages:{id}:{*}"), settle=None
        )
        until(lambda: "indexed" in instance.run("status", status=None).stdout, TIMEOUT)
        scans = redis.client.info("commandstats")["cmdstat_scan"]["calls"]
        rows = [["", "p50, ms", "Times an exact key's", "p99, ms", "Times an exact key's"]]
        rows.append(compare(mysql, redis, "Quiet", 2 * users + BUSY_ROWS))
        stop = threading.Event()
        writer = threading.Thread(target=write, args=[mysql, stop])
        writer.start()
        cleanup.callback(writer.join)
        cleanup.callback(stop.set)
        rows.append(compare(mysql, redis, f"{RATE:,} writes a second", 3 * users + 2 * BUSY_ROWS))
        if redis.client.info("commandstats")["cmdstat_scan"]["calls"] != scans:
            raise RuntimeError("a change has caused a scan")
    return table(f"Commit to key gone under `{{*}}`, among {users * PAGES:,} keys", rows)


SUITES: dict[str, Suite] = {"wildcard": measure}
