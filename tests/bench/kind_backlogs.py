"""Backlogs of each kind of mapping, beside a bare client that sends the same queries and commands.

The service, on default settings, is stopped by SIGSTOP while the backlog is written. So it has its
index and its snapshot, as a service that has fallen behind does. The time runs from SIGCONT until
the last key is gone, or has its new value. The bare client makes one pass, reads no binlog, and is
told the keys under `{*}`, for which it also sends the EXISTS that keeps an index. It asks about 500
rows at a time, but for a cascade about those of one transaction at most; cachetail asks about those
of one binlog event. Both read a cascade's rows from a snapshot that is older than the change, which
costs MySQL its undo log. Each has rows of its own. Each round fails unless just the right keys
went, without a sweep.
"""

import contextlib
import subprocess
import time
from dataclasses import dataclass
from statistics import median

from stack import Cachetail, MySQL, Redis, until

from .contestants import POLL, PROGRAMS, TIMEOUT, Sample, Stage, cpu_seconds
from .kinds import INDIRECT, Cascade, Kind, Wildcard, refuse_sweeps
from .report import spread, table
from .setting import Setting, Suite, progress
from .workloads import SPARE_ROWS

ROWS = 15_000
# Each takes a query, and cachetail sweeps once it has spent three seconds on those.
SINGLE_CASCADES = 5_000
HAVE_VALUE = (
    "for _, key in ipairs(KEYS) do"
    " if not string.find(redis.call('GET', key), ARGV[1], 1, true) then return 0 end end return 1"
)
# So many keys at the end of a backlog are watched for their new values.
LAST_KEYS = 100


@dataclass(frozen=True)
class Case:
    title: str
    is_bulk: bool = False
    on_kafka: bool = False


CASES = [
    Case("Single-row transactions on SQLite"),
    Case("Single-row transactions through Kafka", on_kafka=True),
    Case("One bulk statement on SQLite", is_bulk=True),
]


def write(mysql: MySQL, kind: Kind, rows: range, is_bulk: bool) -> None:
    if is_bulk:
        mysql.sql(f"{kind.change} WHERE id BETWEEN {rows[0]} AND {rows[-1]}")
        return
    mysql.sql(
        "SET sql_log_bin = 0",
        "DROP PROCEDURE IF EXISTS change_rows",
        f"CREATE PROCEDURE change_rows() BEGIN DECLARE n INT DEFAULT {rows[0]};"
        f" WHILE n < {rows.stop} DO {kind.change} WHERE id = n; SET n = n + 1; END WHILE; END",
        "SET sql_log_bin = 1",
        "CALL change_rows()",
    )


def plant(redis: Redis, kind: Kind, rows: range) -> set[str]:
    redis.client.flushall()
    redis.client.script_flush()
    kind.cache(redis, range(rows[0], rows.stop + SPARE_ROWS))
    return redis.keys()


def time_bare(stage: Stage, instance: Cachetail, kind: Kind, rows: range, is_bulk: bool) -> float:
    before = plant(stage.redis, kind, rows)
    program, job, *more = kind.bare_job(len(rows) if is_bulk else 1)
    amounts = (kind.name, str(rows[0]), str(len(rows)))
    command = (PROGRAMS / program, instance.config_file, job, *amounts, *more)
    if job != "look-back":
        write(stage.mysql, kind, rows, is_bulk=True)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        if job == "look-back" and client.stdout.readline():
            write(stage.mysql, kind, rows, is_bulk)
        printed, _ = client.communicate()
    if client.returncode != 0:
        raise RuntimeError(f"{program} has failed")
    kind.check_change(stage.redis, before, rows)
    return float(printed)


def time_ours(stage: Stage, instance: Cachetail, kind: Kind, rows: range, is_bulk: bool) -> Sample:
    redis = stage.redis
    before = plant(redis, kind, rows)
    service = instance.start()
    if isinstance(kind, Wildcard):
        until(lambda: "indexed" in instance.run("status", status=None).stdout, TIMEOUT)
    instance.wait()
    service.pause()
    write(stage.mysql, kind, rows, is_bulk)
    to_stay = stage.count_keys() - len(rows) * len(kind.endings)
    last = kind.keys(rows[-LAST_KEYS:])

    def is_drained() -> bool:
        if kind.new_value:
            return bool(redis.client.eval(HAVE_VALUE, len(last), *last, kind.new_value))
        return stage.count_keys() <= to_stay

    idle, began = cpu_seconds(service), time.monotonic()
    service.resume()
    while not is_drained():
        if time.monotonic() > began + TIMEOUT:
            raise RuntimeError(f"the backlog was not drained:\n{service.latest_log}")
        time.sleep(POLL / 5)
    sample = Sample(time.monotonic() - began)
    instance.wait(TIMEOUT)
    sample.cpu, sample.memory = cpu_seconds(service) - idle, service.peak_memory()
    service.stop()
    kind.check_change(redis, before, rows)
    refuse_sweeps(instance)
    return sample


def measure_kind(setting: Setting, case: Case, kind_of: type[Kind]) -> list[str]:
    asks_for_each = issubclass(kind_of, Cascade) and not case.is_bulk
    size = setting.size(SINGLE_CASCADES if asks_for_each else ROWS)
    turns = len(list(setting.turns(long=True)))
    kind, ours, bare = kind_of(2 * size * turns), [], []
    with contextlib.ExitStack() as cleanup:
        kind.create(setting.mysql)
        cleanup.callback(kind.drop, setting.mysql)
        stage = Stage(setting.mysql, setting.redis, setting.kafka, kind, cleanup)
        for turn in range(turns):
            first = 1 + 2 * turn * size
            bare_rows, rows = range(first, first + size), range(first + size, first + 2 * size)
            instance = stage.instance(kafka=setting.kafka if case.on_kafka else None)
            instance.configure(kind.mapping())
            bare.append(size / time_bare(stage, instance, kind, bare_rows, case.is_bulk))
            ours.append(time_ours(stage, instance, kind, rows, case.is_bulk))
            progress(f"{case.title}: {kind.name} {ours[-1].drain:.3f} s")
    rates = [size / sample.drain for sample in ours]
    return [
        kind.title,
        f"{size:,}",
        spread(rates, 1000, ",.1f"),
        spread(bare, 1000, ",.1f"),
        f"{median(rates) / median(bare):.0%}",
        spread([sample.cpu for sample in ours], size / 1e6, ".1f"),
        spread([sample.memory for sample in ours], 1e6, ".1f"),
    ]


def measure(setting: Setting) -> str:
    head = ["", "Rows", "1,000 rows/s", "A bare client", "Of that", "CPU, µs a row", "Peak MB"]
    return "".join(
        table(case.title, [head, *(measure_kind(setting, case, kind) for kind in INDIRECT)])
        for case in CASES
    )


SUITES: dict[str, Suite] = {"kind-backlogs": measure}
