"""Backlogs, drained by each contestant in turn."""

import contextlib
import functools

from stack import MySQL

from . import contestants
from .contestants import Contestant, Sample, Stage
from .handmade import HandMade
from .peers import Debezium, Maxwell
from .report import report
from .setting import Setting, Suite, progress
from .workloads import BulkUpdate, SingleRows, Workload

CONTESTANTS = contestants.CONTESTANTS | {kind.name: kind for kind in (Debezium, Maxwell, HandMade)}


def write_backlog(mysql: MySQL, workload: Workload) -> None:
    workload.write(mysql)
    # A slow shutdown does now the purging and flushing that would take a core from the rounds.
    mysql.sql("SET GLOBAL innodb_fast_shutdown = 0")
    mysql.restart()


def drain(
    stage: Stage, kinds: list[type[Contestant]], setting: Setting
) -> dict[type[Contestant], list[Sample]]:
    mysql, redis, workload = stage.mysql, stage.redis, stage.workload
    progress(f"{workload.name}: writing {workload.rows:,} rows")
    redis.client.flushall()
    workload.create(mysql)
    mysql.sql("FLUSH BINARY LOGS")
    field = [
        (counts, [kind(stage) for kind in kinds if counts or not kind.warms_itself])
        for counts in setting.turns()
    ]
    write_backlog(mysql, workload)

    samples: dict[type[Contestant], list[Sample]] = {kind: [] for kind in kinds}
    for counts, entrants in field:
        for contestant in entrants:
            if contestant.deletes:
                workload.plant(redis)
            sample = contestant.drain()
            if contestant.deletes:
                workload.verify(redis)
            progress(f"{workload.name}: {contestant.name} {sample.drain:.3f} s")
            if counts:
                samples[type(contestant)].append(sample)
    return samples


def measure(kind: type[Workload], setting: Setting) -> str:
    with contextlib.ExitStack() as cleanup:
        workload = kind(setting.size(kind.full_size))
        stage = Stage(setting.mysql, setting.redis, setting.kafka, workload, cleanup)
        kinds = [CONTESTANTS[name] for name in setting.contestants if CONTESTANTS[name].drains]
        return report(workload, drain(stage, kinds, setting))


SUITES: dict[str, Suite] = {
    kind.name: functools.partial(measure, kind) for kind in (SingleRows, BulkUpdate)
}
