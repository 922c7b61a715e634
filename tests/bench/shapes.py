"""The binlog's side, on inputs of unusual shape and size, and the time that commands take.

A backlog is compared with a reader that discards the binlog. That reader also unpacks compressed
transactions, each in one call, with one zstd context and one buffer for all of them.

A first start and `check` are compared with a bare client that asks information_schema once each for
the database's tables, columns, indexes and foreign keys. `check` also reads rows from both ends of
one to four tables for each mapping, and looks for their keys in Redis. So its second baseline also
sends the SELECTs for one table of each.
"""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from stack import Authority, Cachetail, MySQL, Service
from stack.downloads import run

from . import backlogs
from .backlogs import Backlog, Crowd
from .contestants import POLL, PROGRAMS, TIMEOUT, Discard, Sample, Stage, cpu_seconds
from .report import spread, table
from .setting import Setting, Suite, progress

KINDS = (
    backlogs.Backlog,
    backlogs.Tls,
    backlogs.Compressed,
    backlogs.HotRow,
    backlogs.Unmapped,
    backlogs.Texts,
    backlogs.Latin1,
    backlogs.ShiftJis,
    backlogs.Wide,
    backlogs.Large,
)
MAPPINGS = 1000
ALTERS = 8
CATALOG_QUERIES = (
    "SELECT TABLE_NAME, ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'app'",
    "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, IS_NULLABLE,"
    " EXTRA, COLUMN_KEY, ORDINAL_POSITION FROM information_schema.COLUMNS"
    " WHERE TABLE_SCHEMA = 'app'",
    "SELECT TABLE_NAME, INDEX_NAME, SEQ_IN_INDEX, NON_UNIQUE, COLUMN_NAME, SUB_PART, COLLATION,"
    " INDEX_TYPE FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = 'app'",
    "SELECT * FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = 'app'",
    "SELECT * FROM information_schema.KEY_COLUMN_USAGE"
    " WHERE TABLE_SCHEMA = 'app' AND REFERENCED_TABLE_NAME IS NOT NULL",
)
# These only make the tables and the backlogs quicker to write.
MYSQL_FLAGS = (
    "--innodb-buffer-pool-size=1G",
    "--innodb-redo-log-capacity=1G",
    "--innodb-file-per-table=OFF",
    "--performance-schema=OFF",
)


@dataclass
class ShapeStage(Stage):
    workload: Backlog
    ca_file: Path

    def instance(self, **settings: object) -> Cachetail:
        tls = {"tls": {"ca_file": self.ca_file}} if self.workload.tls else {}
        return super().instance(**settings).configure(*self.workload.mappings(), mysql=tls)


@contextlib.contextmanager
def stages(setting: Setting) -> Iterator[Callable[[Backlog], ShapeStage]]:
    """On a server of their own, which has a certificate and need not be rid of 10,000 tables."""
    with contextlib.ExitStack() as cleanup:
        authority = Authority(Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        certificate = authority.issue()
        tls = (f"--ssl-cert={certificate.cert_file}", f"--ssl-key={certificate.key_file}")
        mysql = cleanup.enter_context(MySQL(flags=(*MYSQL_FLAGS, *tls)))
        cleanup.callback(setting.redis.client.flushall)
        yield lambda backlog: ShapeStage(
            mysql, setting.redis, setting.kafka, backlog, cleanup, authority.ca_file
        )


def await_moment(service: Service, condition: Callable[[], object]) -> float:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        if not service.running or time.monotonic() > deadline:
            raise RuntimeError(f"cachetail did not get there:\n{service.latest_log}")
        time.sleep(POLL)
    return time.monotonic()


def seconds(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def time_start(service: Service) -> float:
    launched = time.monotonic()
    service.launch()
    return await_moment(service, service.ready) - launched


class Follower:
    """An instance that serves one round. It is running once it has been made."""

    def __init__(self, stage: ShapeStage, **settings: object) -> None:
        self.stage = stage
        self.instance = stage.instance(**settings)
        launched = time.monotonic()
        self.service = self.instance.spawn("run")
        self.first_start = await_moment(self.service, self.service.ready) - launched

    def stop(self) -> None:
        self.instance.wait(TIMEOUT)
        self.service.stop()

    def drain(self) -> Sample:
        """Goes by the log: MySQL's list of 10,000 tables would pass for the backlog's start."""
        stage, service = self.stage, self.service
        stage.workload.plant(stage.redis)
        keys_to_stay = stage.count_keys() - stage.workload.rows
        service.launch()
        began = await_moment(service, lambda: "following the binlog" in service.latest_log)
        start_up_cpu = cpu_seconds(service)
        took = await_moment(service, lambda: stage.count_keys() <= keys_to_stay) - began
        self.instance.wait(TIMEOUT)
        sample = Sample(took, cpu=cpu_seconds(service) - start_up_cpu, memory=service.peak_memory())
        service.stop()
        stage.workload.verify(stage.redis)
        return sample

    def time_alters(self, table_name: str) -> float:
        """CPU for a change that evicts nothing. They are apart, so that each has a checkpoint."""
        cpu = cpu_seconds(self.service)
        for _ in range(ALTERS):
            self.stage.mysql.sql(f"ALTER TABLE {table_name} MODIFY visits INT")
            time.sleep(0.12)
        self.instance.wait(TIMEOUT)
        return (cpu_seconds(self.service) - cpu) / ALTERS

    def stored_sizes(self) -> dict[str, float]:
        if "kafka" in self.instance.settings:
            return {}
        with self.instance.open_sqlite() as journal:
            sizes = dict(journal.execute("SELECT name, length(value) / 1000.0 FROM shelves"))
        return {
            "Stored with every checkpoint, KB": sizes[b"checkpoint"],
            "Stored after DDL, KB": sizes[b"catalog"] + sizes[b"shapes"],
        }

    def time_commands(self, table_name: str) -> dict[str, float]:
        taken = {"First start, s": self.first_start, "Restart, s": time_start(self.service)}
        self.instance.wait(TIMEOUT)
        taken["`wait` with nothing due, s"] = seconds(self.instance.wait)
        taken["CPU for an ALTER and its checkpoint, ms"] = self.time_alters(table_name) * 1000
        taken["Peak MB"] = self.service.peak_memory() / 1e6
        self.stop()
        return taken | self.stored_sizes()


def prepare(stage: ShapeStage, setting: Setting, **settings: object) -> list[Follower]:
    """Makes the tables, and for each round a follower that has stopped at the binlog's end."""
    progress(f"{stage.workload.title}: making tables")
    stage.redis.client.flushall()
    stage.workload.create(stage.mysql)
    stage.mysql.sql("FLUSH BINARY LOGS")
    stage.mysql.sql(f"PURGE BINARY LOGS TO '{stage.mysql.position()[0]}'")
    followers = [Follower(stage, **settings) for _ in setting.turns()]
    for follower in followers:
        follower.stop()
    return followers


def measure_drain(followers: list[Follower], setting: Setting) -> list[str]:
    stage = followers[0].stage
    backlog, discard = stage.workload, Discard(stage)
    progress(f"{backlog.title}: writing {backlog.changes:,} rows")
    backlog.write(stage.mysql)
    stage.mysql.end_session()
    size = sum(size for _, size, *_ in stage.mysql.sql("SHOW BINARY LOGS"))
    rounds = [(discard.drain(), follower.drain()) for follower in followers]
    limits, samples = zip(*rounds[setting.warm_ups :], strict=True)
    took = median(sample.drain for sample in samples)
    return [
        backlog.title,
        f"{backlog.changes:,}",
        spread([backlog.changes / sample.drain for sample in samples], 1000, ",.0f"),
        f"{size / took / 1e6:,.0f}",
        f"{median(limit.drain for limit in limits) / took:.0%}",
        spread([sample.cpu for sample in samples], backlog.changes / 1e6, ".1f"),
        spread([sample.memory for sample in samples], 1e6, ".1f"),
    ]


def time_bare(instance: Cachetail, queries: list[str]) -> float:
    script = instance.config_file.with_name("queries.sql")
    script.write_text("\n".join(queries))
    return seconds(lambda: run(PROGRAMS / "bare_queries", instance.config_file, script))


def time_check(follower: Follower, sampled: list[str]) -> dict[str, float]:
    instance = follower.instance
    selects = [
        f"SELECT id FROM app.{name} ORDER BY id {end} LIMIT 50"
        for name in sampled
        for end in ("ASC", "DESC")
    ]
    catalog = time_bare(instance, [*CATALOG_QUERIES])
    with_rows = time_bare(instance, [*CATALOG_QUERIES, *selects])
    check = seconds(lambda: instance.run("check", timeout=TIMEOUT))
    return {
        "Bare queries for the catalog, s": catalog,
        "The same, and for the rows that `check` samples, s": with_rows,
        "`check`, s": check,
        "`check`, times the catalog": check / catalog,
        "`check`, times the catalog and rows": check / with_rows,
        "First start, times the catalog": follower.first_start / catalog,
    }


def measure_commands(
    followers: list[Follower], setting: Setting, sampled: list[str]
) -> dict[str, str]:
    """`sampled` has a table of each mapping."""
    commands = [follower.time_commands(sampled[0]) for follower in followers]
    followers[0].stage.redis.client.flushall()  # or `check` would look for the row of each key
    checks = [time_check(follower, sampled) for follower in followers]
    rounds = [a | b for a, b in zip(checks, commands, strict=True)][setting.warm_ups :]
    return {name: spread([taken[name] for taken in rounds], 1, ".2f") for name in rounds[0]}


def drain_table(rows: list[list[str]]) -> str:
    head = ["", "Rows", "1,000 rows/s", "MB/s", "Of discard", "CPU, µs a row", "Peak MB"]
    return table("Backlogs of many shapes, on SQLite", [head, *rows])


def measure_shapes(setting: Setting) -> str:
    with stages(setting) as stage_for:
        loads = [kind(setting.size(kind.full_size, kind.smallest)) for kind in KINDS]
        rows = [measure_drain(prepare(stage_for(load), setting), setting) for load in loads]
    return drain_table(rows)


def measure_crowds(setting: Setting) -> str:
    most, drains, commands = setting.size(MAPPINGS, 10), [], {}
    with stages(setting) as stage_for:
        for journal, settings in ("SQLite", {}), ("Kafka", {"kafka": setting.kafka}):
            stage = stage_for(Backlog(1))
            followers = prepare(stage, setting, **settings)
            commands[f"1 table, {journal}"] = measure_commands(followers, setting, [Backlog.name])
            stage.mysql.sql(f"DROP TABLE {Backlog.name}")
        for count in most // 10, most:
            crowd = Crowd(setting.size(Crowd.full_size), count)
            followers = prepare(stage_for(crowd), setting)
            drains.append(measure_drain(followers, setting))
            sampled = [crowd.table(number * crowd.shards) for number in range(count)]
            commands[crowd.title] = measure_commands(followers, setting, sampled)
    figures = next(iter(commands.values()))
    rows = [[name, *(column.get(name, "") for column in commands.values())] for name in figures]
    return drain_table(drains) + table("Start-up and commands", [["", *commands], *rows])


SUITES: dict[str, Suite] = {"shapes": measure_shapes, "tables": measure_crowds}
