"""From commit to key gone for each kind of mapping, beside an exact key.

One process with both roles has all the mappings, on default settings, and its index has 100,000
other keys. The kinds take turns, for a second each, on rows that have not changed before. The time
runs from when a commit was due until a subscriber hears that the last of the row's keys is gone, or
has its new value. Each round fails unless just the right keys went, without a sweep.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from stack import Cachetail, until
from stack.downloads import run

from .contestants import TIMEOUT, Stage
from .handmade import go_program
from .kinds import INDIRECT, Exact, Kind, Wildcard, refuse_sweeps
from .report import spread, table
from .setting import Setting, Suite, progress
from .workloads import SPARE_ROWS

RATES = (100, 1000)
OTHER_KEYS = 100_000


def follow(setting: Setting, kind: Kind, rows: range) -> list[float]:
    """Changes the rows in one second, and returns p50 and p99."""
    key = f"^{kind.prefix}([0-9]+)(?:{'|'.join(map(re.escape, kind.endings))})$"
    options = ["-change", kind.change, "-key", key, "-keys", str(len(kind.endings))]
    options += ["-value", kind.new_value or ""]
    servers = [setting.mysql.socket, setting.redis.address]
    amounts = map(str, (rows[0], len(rows), len(rows)))
    printed = run(go_program("latency"), *options, *servers, kind.name, kind.prefix, *amounts)
    return [float(word) for word in printed.split()]


def run_round(
    setting: Setting, instance: Cachetail, kinds: list[Kind], rows: range
) -> dict[str, list[float]]:
    before = setting.redis.keys()
    figures = {kind.title: follow(setting, kind, rows) for kind in kinds}
    instance.wait()
    gone = {key for kind in kinds if not kind.new_value for key in kind.keys(rows)}
    for kind in kinds:
        kind.check_change(setting.redis, before - gone, rows)
    refuse_sweeps(instance)
    return figures


def measure_journal(setting: Setting, title: str, **journal: object) -> Iterator[str]:
    mysql, redis = setting.mysql, setting.redis
    total = sum(RATES) * (setting.warm_ups + setting.rounds)
    kinds = [kind(total) for kind in (Exact, *INDIRECT)]
    with contextlib.ExitStack() as cleanup:
        redis.client.flushall()
        redis.client.script_flush()
        for kind in kinds:
            kind.create(mysql)
            cleanup.callback(kind.drop, mysql)
            kind.cache(redis, range(1, total + SPARE_ROWS))
        Wildcard(0).cache(redis, range(total, total + setting.size(OTHER_KEYS) // 3))
        redis.client.config_set("notify-keyspace-events", "Eg$")
        cleanup.callback(redis.client.config_set, "notify-keyspace-events", "")
        instance = Stage(mysql, redis, setting.kafka, kinds[0], cleanup).instance(**journal)
        instance.start(*(kind.mapping() for kind in kinds))
        until(lambda: "indexed" in instance.run("status", status=None).stdout, TIMEOUT)
        instance.wait()
        rows = range(1, 1)
        for rate in RATES:
            samples = defaultdict(list)
            for counts in setting.turns():
                rows = range(rows.stop, rows.stop + rate)
                for name, figures in run_round(setting, instance, kinds, rows).items():
                    progress(f"{title}, {rate} a second: {name} {figures[0] * 1000:.2f} ms")
                    samples[name] += [figures] * counts
            yield report(f"Commit to key gone {title}, at {rate:,} commits a second", samples)


def report(title: str, samples: dict[str, list[list[float]]]) -> str:
    exact = median(p50 for p50, _ in samples[Exact.title])
    rows = [["", "p50, ms", "Times an exact key's", "p99, ms"]]
    for name, figures in samples.items():
        p50, p99 = zip(*figures, strict=True)
        times = f"{median(p50) / exact:.1f}"
        rows.append([name, spread(p50, 0.001, ".2f"), times, spread(p99, 0.001, ".2f")])
    return table(title, rows)


def measure(setting: Setting) -> str:
    on_sqlite = "".join(measure_journal(setting, "on SQLite"))
    return on_sqlite + "".join(measure_journal(setting, "through Kafka", kafka=setting.kafka))


SUITES: dict[str, Suite] = {"kind-latency": measure}
