"""The binlog's side, on inputs of unusual shape and size, and the time that commands take."""

import contextlib
import sqlite3
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from stack import Authority, Cachetail, MySQL, Service

from . import backlogs
from .backlogs import Backlog, Crowd
from .contestants import POLL, TIMEOUT, Discard, OnSqlite, Sample, Stage, cpu_seconds
from .drains import drain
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
ALTERS = 20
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


class Follower(OnSqlite):
    """Goes by its log, since MySQL's list of 10,000 tables would pass for the backlog's start."""

    def drain(self) -> Sample:
        service, redis = self.service, self.stage.redis.client
        keys_to_stay = redis.dbsize() - self.stage.workload.rows
        service.launch()
        began = await_moment(service, lambda: "following the binlog" in service.latest_log)
        start_up_cpu = cpu_seconds(service)
        took = await_moment(service, lambda: redis.dbsize() <= keys_to_stay) - began
        self.instance.wait(TIMEOUT)
        sample = Sample(took, cpu=cpu_seconds(service) - start_up_cpu, memory=service.peak_memory())
        service.stop()
        return sample


def measure_drain(stage: ShapeStage, setting: Setting) -> list[str]:
    backlog, mysql = stage.workload, stage.mysql
    samples = drain(stage, [Discard, Follower], setting)
    size = mysql.sql("SHOW BINARY LOGS")[-2][1]  # the restart began the last
    mysql.sql(f"PURGE BINARY LOGS TO '{mysql.position()[0]}'")
    limit, took = ([sample.drain for sample in samples[kind]] for kind in (Discard, Follower))
    return [
        backlog.title,
        f"{backlog.changes:,}",
        spread([backlog.changes / seconds for seconds in took], 1000, ",.0f"),
        f"{size / median(took) / 1e6:,.0f}",
        f"{median(limit) / median(took):.0%}",
        spread([sample.cpu for sample in samples[Follower]], backlog.changes / 1e6, ".1f"),
        spread([sample.memory for sample in samples[Follower]], 1e6, ".1f"),
    ]


def seconds(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def stored_bytes(instance: Cachetail) -> dict[bytes, int]:
    (file,) = instance.state_dir.glob("*.db")
    with contextlib.closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as journal:
        return dict(journal.execute("SELECT name, length(value) FROM shelves"))


def alter_often(stage: ShapeStage, instance: Cachetail, name: str) -> None:
    """Changes that evict nothing, and so far apart that each has a checkpoint of its own."""
    for _ in range(ALTERS):
        stage.mysql.sql(f"ALTER TABLE {name} MODIFY visits INT")
        time.sleep(0.12)
    instance.wait(TIMEOUT)


def time_commands(stage: ShapeStage, name: str, **settings: object) -> dict[str, float]:
    """One round. `name` is a mapped table's."""
    instance = stage.instance(**settings)
    taken = {"`check`, s": seconds(lambda: instance.run("check", timeout=TIMEOUT))}
    launched = time.monotonic()
    service = instance.spawn("run")
    taken["First start, s"] = await_moment(service, service.ready) - launched
    instance.wait(TIMEOUT)
    taken["`wait` with nothing due, s"] = seconds(instance.wait)
    cpu = cpu_seconds(service)
    alter_often(stage, instance, name)
    taken["CPU for an ALTER and its checkpoint, ms"] = (cpu_seconds(service) - cpu) * 1000 / ALTERS
    taken["Peak MB"] = service.peak_memory() / 1e6
    service.stop()
    if not settings:
        stored = stored_bytes(instance)
        taken["Stored with every checkpoint, KB"] = stored[b"checkpoint"] / 1000
        taken["Stored after DDL, KB"] = (stored[b"catalog"] + stored[b"shapes"]) / 1000
    launched = time.monotonic()
    service.launch()
    taken["Restart, s"] = await_moment(service, service.ready) - launched
    service.stop()
    return taken


def measure_commands(
    stage: ShapeStage, setting: Setting, name: str, **settings: object
) -> dict[str, str]:
    rounds = defaultdict(list)
    for counts in setting.turns():
        taken = time_commands(stage, name, **settings)
        progress(f"{stage.workload.name}: {taken}")
        for figure, value in taken.items() if counts else ():
            rounds[figure].append(value)
    return {figure: spread(values, 1, ".2f") for figure, values in rounds.items()}


def drain_table(rows: list[list[str]]) -> str:
    head = ["", "Rows", "1,000 rows/s", "MB/s", "Of discard", "CPU, µs a row", "Peak MB"]
    return table("Backlogs of many shapes, on SQLite", [head, *rows])


def measure_shapes(setting: Setting) -> str:
    with stages(setting) as stage_for:
        loads = [kind(setting.size(kind.full_size, kind.smallest)) for kind in KINDS]
        return drain_table([measure_drain(stage_for(load), setting) for load in loads])


def measure_crowds(setting: Setting) -> str:
    most, drains, commands = setting.size(MAPPINGS, 10), [], {}
    with stages(setting) as stage_for:
        small = stage_for(Backlog(1))
        small.workload.create(small.mysql)
        for journal, settings in ("SQLite", {}), ("Kafka", {"kafka": setting.kafka}):
            commands[f"1 table, {journal}"] = measure_commands(small, setting, "plain", **settings)
        for count in most // 10, most:
            crowd = Crowd(setting.size(Crowd.full_size), count)
            drains.append(measure_drain(stage_for(crowd), setting))
            commands[crowd.title] = measure_commands(stage_for(crowd), setting, crowd.table(0))
    figures = next(iter(commands.values()))
    rows = [[name, *(column.get(name, "") for column in commands.values())] for name in figures]
    return drain_table(drains) + table("Start-up and commands", [["", *commands], *rows])


SUITES: dict[str, Suite] = {"shapes": measure_shapes, "tables": measure_crowds}
